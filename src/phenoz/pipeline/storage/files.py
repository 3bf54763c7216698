"""Writing that survives being killed, and never overwrites a user's files."""

import json
import shlex
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from phenoz.errors import InputError

#: Holds the lock on a folder that phenoz writes to, and the list of the files that it wrote.
MARKER = ".phenoz"
WRITTEN = "written.json"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete the temporary files that killed processes left under `folder`."""
    for partial in folder.rglob(".partial-*"):
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON."""
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def strict_json(content: Any) -> Any:
    """Return JSON values, with infinities as text, which the schemas read back."""
    return json.loads(json.dumps(content), parse_constant=str)


def refuse_other_results(folder: Path, *, needs: str) -> None:
    """Raise `InputError` if `folder` has another command's summary, which lacks `needs`."""
    path = folder / "summary.json"
    with suppress(OSError, json.JSONDecodeError):
        if path.name in _written(folder) and needs not in json.loads(path.read_bytes()):
            raise InputError(
                f"output: {folder} holds another command's results. Choose another folder."
            )


@contextmanager
def claim(folder: Path, names: tuple[str, ...], *, inputs: Iterable[str] = ()) -> Iterator[None]:
    """Hold `folder` for one job that will write `names` in it.

    The folder may hold other files, but none of those names unless phenoz wrote them, and
    none that are among the job's own `inputs`.
    """
    targets = [(folder / name).resolve() for name in names]
    for path in (Path(path).resolve() for path in inputs):
        if any(map(path.is_relative_to, targets)):
            raise InputError(
                f"output: {path} is an input, and would be replaced. Choose another folder."
            )
    ours = {Path(name).parts[0] for name in _written(folder)}
    for name in names:
        if name not in ours and (folder / name).exists():
            raise InputError(
                f"output: {folder / name} was not written by phenoz, and would be overwritten. "
                "Choose another output folder."
            )
    try:
        (folder / MARKER).mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / MARKER / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"output: another phenoz job is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"output: cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield


@contextmanager
def replacing(folder: Path, names: tuple[str, ...]) -> Iterator[Path]:
    """Yield a staging folder whose files replace the last job's if the block succeeds.

    The first of `names` is removed first and put in place last, so where it stands, all the others
    belong with it. Files that phenoz did not write stay where they are.
    """
    staging, record = folder / MARKER / "staging", folder / MARKER / WRITTEN
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    yield staging

    remove_partials(folder / MARKER)
    new = [str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file()]
    written = _written(folder)
    old = {name for name in written if Path(name).parts[0] in names}
    write_json(record, sorted({*written, *new}))
    for name in [names[0], *old]:
        (folder / name).unlink(missing_ok=True)
    for parent in {Path(name).parent for name in old} - {Path()}:
        with suppress(OSError):  # It holds someone else's files.
            (folder / parent).rmdir()
    for name in sorted(new, key=lambda name: name == names[0]):
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(folder / name)
    write_json(record, sorted({*(written - old), *new}))
    shutil.rmtree(staging)


@contextmanager
def writing_example(folder: Path, names: tuple[str, ...], config: str) -> Iterator[Path]:
    """Yield a staging folder for the catalogues of an example, whose `config` is `names[0]`.

    An earlier example is replaced, unless someone has edited its configuration.
    """
    path, original = folder / names[0], folder / MARKER / names[0]
    with claim(folder, names):
        unedited = {config.encode(), original.read_bytes() if original.exists() else b""}
        if path.exists() and path.read_bytes() not in unedited:
            raise InputError(
                f"{path} differs from this example's. Run it as it is with "
                f"`phenoz run {shlex.quote(str(path))}`, or choose another folder."
            )
        with replacing(folder, names) as staging:
            yield staging
            (staging / names[0]).write_bytes(config.encode())
        original.write_bytes(config.encode())


def _written(folder: Path) -> set[str]:
    record = folder / MARKER / WRITTEN
    names = json.loads(record.read_bytes()) if record.exists() else []
    return {name for name in names if ".." not in Path(name).parts}
