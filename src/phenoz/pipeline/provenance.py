"""Every file that a configuration names: their fingerprints, and whether they have changed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from phenoz.catalog import Catalog, MemoryTable, Table
from phenoz.catalog.files import find_files
from phenoz.catalog.fingerprints import file_fingerprint, file_stamp
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.pipeline.inputs import Inputs
from phenoz.settings import PATH_KEYS

#: The sections that are catalogues of galaxies.
CATALOG_KEYS = ("wide", "deep", "injections", "spectra")
#: A file's size, times of modification and of status change, and inode.
Status = tuple[int, int, int, int]


def named_paths(config: Config) -> dict[str, str]:
    """Return each input's file, glob or folder, by its key in the configuration."""
    return {key: place for key, place in _places(config, "") if isinstance(place, str)}


def fingerprints(config: Config, inputs: Inputs) -> dict[str, str]:
    """Return a fingerprint of each of the run's catalogues by name, and of other inputs by key."""
    digests = {catalog.table.key: catalog.fingerprint() for catalog in inputs.catalogs}
    for index, catalog in enumerate(inputs.deep.redshifts):
        digests[f"redshifts[{index}]"] = catalog.table.fingerprint()
    for key, place in _places(config, ""):
        if key.partition(".")[0] in CATALOG_KEYS:
            continue
        if isinstance(place, MemoryTable):
            digests[key] = place.digest
        elif files := _files(place):
            digests[key] = hashlib.sha256(
                "".join(map(file_fingerprint, files)).encode()
            ).hexdigest()
    return digests


def has_fingerprint(catalog: Catalog, recorded: str) -> bool:
    """Say whether a run `recorded` this catalogue. Releases to 0.2.0 recorded the files' stamps."""
    table, now = catalog.table, catalog.fingerprint()
    stamps = "".join(file_stamp(path) for source in table.sources for path in source.paths())
    by_stamps = now.replace(table.fingerprint(), hashlib.sha256(stamps.encode()).hexdigest())
    return recorded in (now, by_stamps)


@dataclass(frozen=True)
class Watch:
    """The inputs of a job, by key, as they were when it began."""

    patterns: dict[str, str]
    statuses: dict[str, dict[Path, Status | None]]
    output: Path

    @classmethod
    def begin(cls, patterns: Mapping[str, str], output: Path) -> Self:
        """Look at the files. Call this before opening them."""
        statuses = {key: _statuses(_files(pattern)) for key, pattern in patterns.items()}
        for key, pattern in patterns.items():
            _refuse_shared_folder(key, Path(pattern), statuses[key], output.resolve())
        return cls(dict(patterns), statuses, output)

    def with_links(self, tables: Iterable[Table]) -> Self:
        """Also watch the files to which those of `tables` link."""
        linked = {
            table.key: _statuses(path for source in table.sources for path in source.paths()[1:])
            for table in tables
        }
        return replace(self, statuses=linked | self.statuses)

    @property
    def files(self) -> list[Path]:
        """All the files."""
        return [path for statuses in self.statuses.values() for path in statuses]

    def require_unchanged(self) -> None:
        """Raise `InputError` if a file has been edited, replaced, removed or added."""
        for key, before in self.statuses.items():
            listed = _files(self.patterns[key]) if key in self.patterns else []
            added = [path for path in listed if not path.is_relative_to(self.output)]
            for path, status in _statuses([*before, *added]).items():
                if status != before.get(path):
                    raise InputError(
                        f"{path} {'changed' if path in before else 'appeared'} during the "
                        "run, whose results would mix old and new. Run again once it is complete.",
                        key=key,
                    )


def _places(node: Any, key: str) -> Iterator[tuple[str, str | MemoryTable]]:
    """Yield the key and the path, or the table in memory, of every input under `node`."""
    if isinstance(node, BaseModel):
        for name, value in node:
            inner = f"{key}.{name}".lstrip(".")
            if inner in ("output", "compute", "tomography"):
                continue
            if name in PATH_KEYS and value and isinstance(value, str | MemoryTable):
                yield inner, value
            else:
                yield from _places(value, inner)
    elif isinstance(node, list | tuple):
        for index, value in enumerate(node):
            yield from _places(value, f"{key}[{index}]")


def _files(pattern: str) -> list[Path]:
    with suppress(InputError, OSError):  # Whatever opens them says what is wrong.
        return find_files(pattern)
    return []


def _statuses(paths: Iterable[Path]) -> dict[Path, Status | None]:
    return {path: _status(path) for path in paths}


def _status(path: Path) -> Status | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return None


def _refuse_shared_folder(key: str, folder: Path, files: Iterable[Path], output: Path) -> None:
    """A folder's tables are all its files, except those in an output folder within it."""
    if folder.is_dir() and output.is_relative_to(folder.resolve()):
        for path in files:
            if path.parent.resolve().is_relative_to(output):
                raise InputError(
                    f"{output} holds {path.name}, a file of the folder {key}, and the "
                    "next run could not tell inputs from results. Choose another output folder.",
                    key="output",
                )
