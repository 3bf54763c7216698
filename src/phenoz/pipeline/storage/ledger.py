"""The list of the files that phenoz wrote in a folder, which tells them from anyone else's."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phenoz.errors import InputError
from phenoz.pipeline.storage.files import MARKER, content_digest, flush, write_json

FORMAT_VERSION = 2
LEDGER = Path(MARKER, "written.json")
#: Version 1 lists only names. A file younger than the list by more than this has been edited.
LATE_SECONDS = 2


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
            if isinstance(content, list):
                content = {"format_version": 1, "files": _by_age(folder, content)}
            newer, digests = content["format_version"] > FORMAT_VERSION, dict(content["files"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"output: {path} is damaged, so phenoz cannot tell its own files from yours. "
                "Delete it and the earlier results, but not store/, and run again."
            ) from None
        if newer:
            raise InputError(f"output: a later phenoz wrote {folder}. Upgrade phenoz.")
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
                f"output: {path} was not written by phenoz, and would be overwritten. "
                "Move it, or choose another output folder."
            )
        if path.stat().st_size and content_digest(path) not in self.digests[name]:
            raise InputError(
                f"output: {path} has been edited or damaged since phenoz wrote it, and would be "
                "overwritten. Move or delete it, or choose another output folder."
            )


def _by_age(folder: Path, names: list[str]) -> dict[str, list[str]]:
    latest = (folder / LEDGER).stat().st_mtime + LATE_SECONDS

    def digests(path: Path) -> list[str]:
        return [content_digest(path)] if path.is_file() and path.stat().st_mtime <= latest else []

    return {name: digests(folder / name) for name in names}
