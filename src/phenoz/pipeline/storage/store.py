"""Stage results on disk, keyed by their inputs and settings, so a rerun redoes what changed."""

import hashlib
import json
import logging
import re
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

import phenoz
from phenoz.catalog.formats.cursors import close_idle_cursors
from phenoz.pipeline.storage import records
from phenoz.pipeline.storage.files import remove_partials

FORMAT_VERSION = 1
_ENTRY = re.compile(r"[a-z_]+-[0-9a-f]{20}")

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage(Generic[T]):
    """A stage's result, and the folder that holds it. The folder's name is its key."""

    value: T
    folder: Path


class Store:
    """The stage results of one output folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[str] = set()

    def stage(
        self, name: str, kind: type[T], depends_on: list[Any], compute: Callable[[Path], T]
    ) -> Stage[T]:
        """Return the stored result for these dependencies, or else compute and store it.

        `depends_on` holds earlier stages, settings and JSON values. `compute` may keep files in
        the folder that it is given, where it finds them again after an interruption.
        """
        text = json.dumps([FORMAT_VERSION, code_digest(), depends_on], default=_describe)
        folder = self._folder / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:20]}"
        self._used.add(folder.name)
        path = folder / "result.npz"
        if path.exists():
            try:
                stage = Stage(records.load(path, kind), folder)
                log.info("%s: reused", name)
                return stage
            except (OSError, ValueError, EOFError, zipfile.BadZipFile):
                log.warning("%s: the stored result is damaged, so it is made again", name)
                shutil.rmtree(folder)
        folder.mkdir(parents=True, exist_ok=True)
        value = compute(folder)
        close_idle_cursors()
        remove_partials(folder)
        records.save(path, value)
        log.info("%s: computed", name)
        return Stage(value, folder)

    def prune(self) -> None:
        """Delete the results that this run did not use."""
        for entry in self._folder.iterdir():
            if _ENTRY.fullmatch(entry.name) and entry.name not in self._used:
                shutil.rmtree(entry)


def _describe(dependency: object) -> Any:
    if isinstance(dependency, Stage):
        return dependency.folder.name
    if isinstance(dependency, BaseModel):
        return dependency.model_dump()
    raise TypeError(f"cannot key a stage on {dependency!r}")


@cache
def code_digest() -> str:
    """Results of other code are never reused, even from a checkout with the same version."""
    root = Path(phenoz.__file__).parent
    sources = [
        path
        for path in sorted(root.rglob("*.py"))
        if path.relative_to(root).parts[0] not in ("cli", "report", "export")
    ]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
