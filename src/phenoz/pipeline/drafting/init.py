"""``phenoz init``: from the user's files to a new configuration file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from phenoz.catalog.problems import Problems
from phenoz.errors import InputError
from phenoz.pipeline.drafting.columns import File
from phenoz.pipeline.drafting.draft import Drafter
from phenoz.pipeline.drafting.roles import REDSHIFTS, ROLES, assign_roles
from phenoz.pipeline.drafting.sample import Sample

MAX_FILES = 16


@dataclass(frozen=True)
class Draft:
    """A drafted configuration: its file, what was guessed, and what the user must fill in."""

    path: Path
    guesses: list[str]
    edits: list[str]


def init(
    *files: str | PathLike[str],
    output: str | PathLike[str] = "config.yaml",
    groups: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> Draft:
    """Draft a commented configuration from the catalogues' columns, as a new file.

    Parameters
    ----------
    files
        Up to three catalogues and any lists of redshifts, in any order: files, globs or folders.
        ``wide=``, ``deep=``, ``injections=`` or ``redshifts=`` before a name states its role.
    groups
        HDF5 groups or FITS extensions. A file is read from the first of them that it has.
    columns
        The names for a text table whose header is absent or wrong.
    """
    path = Path(output)
    exists = f"{path} exists, and is left as it is. Choose another name with --output."
    if os.path.lexists(path):
        raise InputError(exists)
    opened, stated = _open([os.fspath(file) for file in files], groups, columns)
    results = "out" if path.stem == "config" else f"out-{path.stem}"
    page = Drafter(assign_roles(opened, stated), path.absolute().parent).write(results)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(page.text)
    except FileExistsError:
        raise InputError(exists) from None
    return Draft(path, page.guesses, page.edits)


def _open(
    given: list[str], groups: Sequence[str], columns: Sequence[str] | None
) -> tuple[list[File], dict[File, str]]:
    if not 0 < len(given) <= MAX_FILES:
        raise InputError(
            f"give 1 to {MAX_FILES} files, not {len(given):,}. Give a catalogue that is in many "
            "files as its folder, or as a glob in quotes."
        )
    problems, files, stated = Problems(), [], {}
    for text in dict.fromkeys(given):
        role, _, rest = text.partition("=")
        has_role = rest and role in (*ROLES, REDSHIFTS) and not Path(text).exists()
        path = Path(rest if has_role else text).expanduser()
        with problems.collecting():
            files.append(File.of(Sample.open(str(path), groups, columns)))
            if has_role:
                stated[files[-1]] = role
    problems.raise_any()
    return files, stated
