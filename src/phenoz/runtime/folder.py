"""An output folder: held by one job, whose results replace the last job's and no one else's."""

import json
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phenoz.errors import InputError, Problems
from phenoz.runtime.disk import (
    MARKER,
    content_digest,
    flush,
    naming_full_disk,
    remove_partials,
    write_json,
)
from phenoz.runtime.lock import locked, require_held

FORMAT_VERSION = 2
LEDGER = Path(MARKER, "written.json")


@dataclass(frozen=True)
class Ledger:
    """The digests that each file may have, by its path within `folder`.

    A file has two while results are being replaced.
    """

    folder: Path
    digests: dict[str, list[str]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the folder's list, which is empty if phenoz has written nothing there."""
        path = folder / LEDGER
        if not path.exists():
            return cls(folder, {})
        try:
            content = json.loads(path.read_bytes())
            newer, digests = content["format_version"] > FORMAT_VERSION, dict(content["files"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, so phenoz cannot tell its own files from yours. "
                "Delete it and the earlier results, but not store/, and run again.",
                key="output",
            ) from None
        if newer:
            raise InputError(f"a later phenoz wrote {folder}. Upgrade phenoz.", key="output")
        return cls(folder, {name: d for name, d in digests.items() if ".." not in Path(name).parts})

    def write(self, path: Path) -> None:
        """Write the list, through to the disk."""
        write_json(path, {"format_version": FORMAT_VERSION, "files": self.digests})
        flush(path)

    def under(self, names: tuple[str, ...]) -> list[str]:
        """Return the listed paths that are, or lie in, one of `names`."""
        return [name for name in self.digests if Path(name).parts[0] in names]

    def require_unedited(self, name: str) -> None:
        """Raise `InputError` if replacing the file `name` would lose someone's work."""
        path = self.folder / name
        if not (path.exists() or path.is_symlink()):
            return
        if name not in self.digests or path.is_symlink() or not path.is_file():
            raise InputError(
                f"{path} was not written by phenoz, and would be overwritten. "
                "Move it, or choose another output folder.",
                key="output",
            )
        if path.stat().st_size and content_digest(path) not in self.digests[name]:
            raise InputError(
                f"{path} has been edited or damaged since phenoz wrote it, and would be "
                "overwritten. Move or delete it, or choose another output folder.",
                key="output",
            )


#: A file system serves many requests to flush in the time of one.
FLUSHING_THREADS = 16


def refuse_other_results(folder: Path, *, needs: str) -> None:
    """Raise `InputError` if `folder` has another command's results, whose summary lacks `needs`."""
    other = (folder / "assigned.json").exists()
    with suppress(OSError, ValueError, TypeError):
        other = other or needs not in json.loads((folder / "summary.json").read_bytes())
    if other and Ledger.read(folder).under(("assigned.json", "summary.json")):
        raise InputError(
            f"{folder} holds another command's results. Choose another folder.", key="output"
        )


def refuse_own_inputs(folder: Path, names: tuple[str, ...], inputs: Iterable[str | Path]) -> None:
    """Raise `InputError` if one of a job's `inputs` is, or lies in, one of its `names`."""
    targets = [(folder / name).resolve() for name in (*names, MARKER)]
    for path in (Path(path).resolve() for path in inputs):
        if any(map(path.is_relative_to, targets)):
            raise InputError(
                f"{path} is an input, and would be replaced. Choose another folder.", key="output"
            )


def require_ours(folder: Path, names: tuple[str, ...]) -> None:
    """Raise `InputError` unless each of `names` is absent, or as phenoz wrote it."""
    ledger = Ledger.read(folder)
    listed = ledger.under(names)
    for name in sorted({*names} - {Path(name).parts[0] for name in listed}) + listed:
        path = folder / name
        if name not in ledger.digests or path.is_symlink() or not path.is_dir():
            ledger.require_unedited(name)


@contextmanager
def claim(
    folder: Path, names: tuple[str, ...], *, inputs: Iterable[str | Path] = ()
) -> Iterator[None]:
    """Hold `folder` for one job that will write `names` in it.

    The folder may hold other files, but none of those names unless they are as phenoz wrote
    them, and none that are among the job's own `inputs`.
    """
    refuse_own_inputs(folder, names, inputs)
    if not (folder / MARKER).exists():  # So that a refusal leaves no trace.
        require_ours(folder, names)
    with naming_full_disk(folder), locked(folder):
        require_ours(folder, names)
        yield


@contextmanager
def replacing(folder: Path, names: tuple[str, ...]) -> Iterator[Path]:
    """Yield a staging folder whose files replace the last job's if the block succeeds.

    The first of `names` is removed first and put in place last, so where it stands, all the others
    belong with it. Files that phenoz did not write stay where they are.
    """
    require_held(folder)
    staging = folder / MARKER / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        with naming_full_disk(folder):  # While the staged files still fill it.
            yield staging
            require_held(folder)
            _swap(staging, Ledger.read(folder), names)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def writing_example(folder: Path, names: tuple[str, ...], config: str) -> Iterator[Path]:
    """Yield a staging folder for the catalogues of an example, whose `config` is `names[0]`.

    An earlier example is replaced, unless someone has edited it.
    """
    path, ledger = folder / names[0], Ledger.read(folder)
    known = ledger.digests.get(names[0])
    if known is not None and path.is_file() and content_digest(path) not in known:
        raise InputError(
            f"{path} differs from this example's. Run it as it is with "
            f"`phenoz run {shlex.quote(str(path))}`, or choose another folder."
        )
    with claim(folder, names), replacing(folder, names) as staging:
        yield staging
        (staging / names[0]).write_bytes(config.encode())


def _swap(staging: Path, ledger: Ledger, names: tuple[str, ...]) -> None:
    """Move the staged files in. All that needs space is done before anything is deleted."""
    folder, new = ledger.folder, _sealed(staging)
    files = filter(ledger.digests.get, ledger.under(names))  # A folder has no digest.
    old = [name for name in files if not (folder / name).is_dir()]
    for name in sorted({*old, *new}):
        ledger.require_unedited(name)
    # Folders stay listed, since they may outlive our files by holding someone else's.
    parents = {Path(name).parent for name in (*old, *new)} - {Path()}
    kept = {name: d for name, d in ledger.digests.items() if name not in old}
    kept |= {str(parent): [] for parent in parents}
    both = {name: [*ledger.digests.get(name, []), *digests] for name, digests in new.items()}
    before, after = staging / ".before", staging / ".after"
    Ledger(folder, ledger.digests | kept | both).write(before)
    Ledger(folder, kept | new).write(after)
    before.replace(folder / LEDGER)
    flush(folder / MARKER)
    for parent in parents:
        (folder / parent).mkdir(parents=True, exist_ok=True)

    (folder / names[0]).unlink(missing_ok=True)
    flush(folder)
    for name in set(old) - set(new):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(set(new) - {names[0]}):
        (staging / name).replace(folder / name)
    for parent in parents:
        flush(folder / parent)
        with suppress(OSError):  # It is not empty.
            (folder / parent).rmdir()
    flush(folder)
    (staging / names[0]).replace(folder / names[0])
    after.replace(folder / LEDGER)


def _sealed(staging: Path) -> dict[str, list[str]]:
    """Put the staged files on the disk itself, and return their digests."""
    remove_partials(staging)
    files = sorted(path for path in staging.rglob("*") if path.is_file())

    def seal(path: Path) -> tuple[str, list[str]]:
        flush(path)
        return str(path.relative_to(staging)), [content_digest(path)]

    with ThreadPoolExecutor(FLUSHING_THREADS) as pool:
        return dict(pool.map(seal, files))


def nearest_existing(folder: Path) -> Path:
    """Return the folder, or the first of its parents that exists."""
    return next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))


def check_output(
    folder: Path, names: tuple[str, ...], inputs: Iterable[str | Path], *, needs: str
) -> None:
    """Raise `InputError` if a job whose summary has the key `needs` could not write `names`."""
    base = nearest_existing(folder)
    if not base.is_dir() or not os.access(base, os.W_OK | os.X_OK):
        why = "may not be written to" if base.is_dir() else "is not a folder"
        raise InputError(f"{base} {why}. Choose another folder.", key="output")
    problems = Problems()
    with problems.collecting():
        refuse_own_inputs(folder, names, inputs)
    with problems.collecting():
        refuse_other_results(folder, needs=needs)
        require_ours(folder, names)
    problems.raise_any()
