"""What every engine shares: checking the workers, and running a packed task on one."""

import os
import platform
import shutil
import socket
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import scipy.linalg  # noqa: F401  Its own BLAS must be loaded before threads are limited.
from threadpoolctl import ThreadpoolController

from phenoz.code_digest import package_digest
from phenoz.errors import InputError
from phenoz.runtime.disk import MARKER
from phenoz.runtime.parcels import PackedTask, Packer, release
from phenoz.version import __version__

Task = Callable[[], Any]
SHARED = Path(MARKER, "shared")
SAME_ENVIRONMENT = "Start every process from one Python environment."


@dataclass(frozen=True)
class Engine:
    """Processes that run tasks.

    Attributes
    ----------
    submit
        Returns a future with the methods ``result`` and ``cancel``.
    size
        Returns how many tasks can run at once just now.
    on_each
        Runs a task on every worker in reach, while they are idle, and raises any error.
    """

    submit: Callable[[Task], Future[Any]]
    size: Callable[[], int]
    on_each: Callable[[Task], object]


@contextmanager
def executor_engine(executor: Executor, count: int) -> Iterator[Engine]:
    """Yield the engine of an executor, and afterwards wait for any task that is still writing."""
    sent: weakref.WeakSet[Future[Any]] = weakref.WeakSet()

    def submit(task: Task) -> Future[Any]:
        sent.add(future := executor.submit(task))
        return future

    def on_each(task: Task) -> list[Any]:
        # mpi4py deals tasks to idle workers in turn. Any worker that another executor passes
        # over is checked by its first task.
        return [future.result() for future in [submit(task) for _ in range(count)]]

    try:
        yield Engine(submit, lambda: count, on_each)
    finally:
        wait([future for future in list(sent) if not future.cancel()])


@dataclass(frozen=True)
class Needs:
    """What a worker must have in common with the run: software, a folder, and files by size."""

    software: tuple[str, ...]
    output: Path
    folder: Path
    files: tuple[tuple[Path, int], ...]


@dataclass(frozen=True)
class Cluster:
    """An engine whose workers have been checked."""

    engine: Engine
    needs: Needs

    @contextmanager
    def series(self) -> Iterator[Callable[[Task], Future[Any]]]:
        """Yield the function that submits each of a series of tasks that share values."""
        folder = self.needs.folder / uuid.uuid4().hex
        folder.mkdir()
        packer = Packer(folder)
        yield lambda task: self.engine.submit(partial(_work, self.needs, packer.pack(task)))
        # After a failure, tasks may still be reading, so the files stay until the engine stops.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def checked(
    starting: AbstractContextManager[Engine], output: Path, inputs: Sequence[Path]
) -> Iterator[Cluster]:
    """Start an engine, and yield it if all its workers are fit. The caller has locked `output`."""
    folder = output / SHARED / uuid.uuid4().hex
    needs = Needs(software(), output, folder, tuple((p, p.stat().st_size) for p in inputs))
    try:
        folder.mkdir(parents=True)
        with starting as engine:
            with importing("a worker"):
                engine.on_each(partial(require, needs))
            yield Cluster(engine, needs)
            engine.on_each(release)
    finally:
        remove_shared(output)


def remove_shared(output: Path) -> None:
    """Delete the values that this run, or one that was killed, laid out for its workers."""
    shutil.rmtree(output / SHARED, ignore_errors=True)


@contextmanager
def importing(who: str) -> Iterator[None]:
    """Explain the failure of another process to find this module's functions."""
    try:
        yield
    except Exception as error:
        # Dask reports a failure to unpickle as a bare Exception that quotes the real one.
        named = str(error) if type(error) is Exception else type(error).__name__
        if not named.startswith(("ModuleNotFoundError", "ImportError", "AttributeError")):
            raise
        raise InputError(
            f"{who} lacks this version of phenoz ({error}). {SAME_ENVIRONMENT}", key="compute"
        ) from None


def software() -> tuple[str, ...]:
    """Return the versions on which pickles and last digits depend."""
    return (
        f"phenoz {__version__} (code {package_digest()[:8]})",
        f"Python {platform.python_version().rpartition('.')[0]}",
        *(f"{name} {import_module(name).__version__}" for name in ("numpy", "scipy", "numba")),
    )


@lru_cache(maxsize=8)
def require(needs: Needs) -> None:
    """Raise `InputError` unless this process can work for the run."""
    worker = f"a worker on {socket.gethostname()}"
    for own, wanted in zip(software(), needs.software, strict=True):
        if own != wanted:
            raise InputError(f"{worker} has {own}, not {wanted}. {SAME_ENVIRONMENT}", key="compute")
    remedy = "Put it on a file system that all the machines mount at the same path."
    if not os.access(needs.folder, os.R_OK | os.W_OK):
        raise InputError(
            f"{worker} cannot see, or write to, {needs.output}. {remedy}", key="output"
        )
    for path, size in needs.files:
        if not os.access(path, os.R_OK) or path.stat().st_size != size:
            raise InputError(f"{worker} cannot read the run's {path}. {remedy}", key="compute")


def _work(needs: Needs, packed: PackedTask) -> Any:
    require(needs)  # For a worker that joined late.
    task = packed.open()
    # The limit is left in place, since other threads of this process may be amid their tasks.
    _libraries().limit(limits=1, user_api="blas")
    return task()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # Finding them takes longer than a small task.
