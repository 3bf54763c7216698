"""What a job notes about its inputs for later ones, and keeps out of results that are shared.

Results hold paths as the user wrote them, and digests of content. Where those paths start, and
which stamps had those digests, belong to one machine.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from phenoz.catalog.files import find_files
from phenoz.catalog.fingerprints import digest_files, trust
from phenoz.config.loading import read_source
from phenoz.errors import InputError
from phenoz.parallel import Progress, core_count
from phenoz.runtime.disk import MARKER, write_json

DIGESTS, ORIGIN = Path(MARKER, "digests.json"), Path(MARKER, "origin.json")


def note_digests(output: Path, files: Iterable[Path], threads: int, progress: Progress) -> None:
    """Digest those `files` whose stamps are new to `output`, so that no later job need do so."""
    recall_digests(output)
    digests = digest_files(files, threads=min(threads, core_count()), progress=progress)
    write_json(output / DIGESTS, digests)


def recall_digests(output: Path) -> None:
    """Trust the digests that the last job in `output` made."""
    trust(_read(output / DIGESTS))


def note_origin(output: Path, folder: Path) -> None:
    """Note the `folder` from which the paths in the results of `output` start."""
    relative = os.path.relpath(folder.resolve(), output.resolve())
    write_json(output / ORIGIN, {"absolute": str(folder), "relative": relative})


def origins(output: Path) -> list[Path]:
    """Return where the paths in `output` started, and where they do if both folders have moved."""
    noted = _read(output / ORIGIN).values()
    return [(output / place).resolve() for place in noted] or [Path.cwd()]


def with_paths_found(config: Mapping[str, Any], output: Path) -> dict[str, Any]:
    """Return the `config` of the results in `output`, with the paths that find most of it."""
    readings = (
        read_source({**config, "output": None}, folder=folder) for folder in origins(output)
    )
    content, _ = max(readings, key=lambda each: sum(map(_is_found, each[1].written)))
    return {key: content[key] for key in config}


def _is_found(pattern: str) -> bool:
    with suppress(InputError, OSError):
        return bool(find_files(pattern))
    return False


def _read(path: Path) -> dict[str, str]:
    """A note that is lost or damaged is empty."""
    with suppress(OSError, ValueError, TypeError):
        return {key: str(value) for key, value in dict(json.loads(path.read_bytes())).items()}
    return {}
