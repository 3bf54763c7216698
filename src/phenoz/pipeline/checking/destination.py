"""Whether a job could write to its output folder, found without touching it."""

import os
from collections.abc import Iterable
from pathlib import Path

from phenoz.catalog.problems import Problems
from phenoz.errors import InputError
from phenoz.pipeline.storage.folder import refuse_other_results, refuse_own_inputs, require_ours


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
    problems = Problems()
    with problems.collecting():
        refuse_own_inputs(folder, names, inputs)
    with problems.collecting():
        refuse_other_results(folder, needs=needs)
        require_ours(folder, names)
    problems.raise_any()
