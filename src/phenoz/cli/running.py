"""``phenoz run``, which has a process to itself and so can take short cuts that a library cannot.

The science is imported only once it is known to be needed, and the second process is at work.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import yaml

from phenoz.commands.head_start import give_head_start
from phenoz.parallel import Progress, core_count
from phenoz.results.summary import Summary, read_summary
from phenoz.runtime.on_mpi import launched_ranks
from phenoz.runtime.receipt import Request
from phenoz.runtime.second_process import SecondProcess

#: A larger file is not glanced at.
MAX_GLANCED_BYTES = 1 << 16
#: Arrow and sacc load these if they are installed, though a run from files has no use for them.
UNUSED_LIBRARIES = ("pandas", "qp")


def run_file(config: Path, progress: Progress) -> tuple[Summary, Path | None]:
    """Run a configuration, and return its summary and any output folder."""
    request = second = None
    with ExitStack() as stack, ExitStack() as importing:
        if glance := _glance(config):
            request, output, report = glance
            if request.is_met(output):
                return read_summary(output, needs="bins"), output
            if "numba" not in sys.modules:  # Or else another program has called the command.
                importing.enter_context(_lean_imports())
                if core_count() > 1:
                    second = stack.enter_context(SecondProcess())
                    give_head_start(second, report=report)

        from phenoz.commands.run import run_job

        importing.close()
        results = run_job(config, None, progress, second, request)
    return results.summary, results.folder


def _glance(config: Path) -> tuple[Request, Path, bool] | None:
    """Return the request, output folder and `report` of what looks like a run on this machine.

    The run itself reads the file with care, and a misreading here only costs time.
    """
    with suppress(OSError, ValueError, TypeError, AttributeError, RuntimeError, yaml.YAMLError):
        if config.is_file() and config.stat().st_size < MAX_GLANCED_BYTES:
            keys = yaml.safe_load(content := config.read_bytes())
            output = config.absolute().parent / Path(keys.get("output", "out")).expanduser()
            engine = (keys.get("compute") or {}).get("engine", "local")
            if engine == "local" and launched_ranks() == 1:
                return Request.of(config, content), output, bool(keys.get("report", True))
    return None


@contextmanager
def _lean_imports() -> Iterator[None]:
    """Never search what the block imports for cycles, which would take a seventh of a small run."""
    sys.meta_path.insert(0, _Unused())
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Unused(MetaPathFinder, Loader):
    """Fails any import of `UNUSED_LIBRARIES`, of which phenoz requires neither."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in UNUSED_LIBRARIES else None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError(f"phenoz run does without {module.__name__}")
