"""Whether a job could write to its output folder, found without touching it."""

import os
from collections.abc import Iterable
from pathlib import Path

from phenoz.catalog.problems import Problems
from phenoz.errors import InputError
from phenoz.pipeline.storage.folder import _require_ours, refuse_other_results
from phenoz.pipeline.storage.ledger import Ledger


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
        raise InputError(f"output: {base} {why}. Choose another folder.")
    problems, targets = Problems(), [(folder / name).resolve() for name in names]
    for path in (Path(path).resolve() for path in inputs):
        with problems.collecting():
            if any(map(path.is_relative_to, targets)):
                raise InputError(
                    f"output: {path} is an input, and would be replaced. Choose another folder."
                )
    with problems.collecting():
        refuse_other_results(folder, needs=needs)
        _require_ours(Ledger.read(folder), names)
    problems.raise_any()
