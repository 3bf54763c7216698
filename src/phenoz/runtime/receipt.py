"""What a finished run was made from and what it left, by which a rerun sees that it has no work.

This loads none of the science, and any doubt counts as a change: the run then goes through its
stages, each of which is reused or made again by its own key.
"""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phenoz.catalog.files import find_files
from phenoz.catalog.fingerprints import file_stamp
from phenoz.code_digest import ROOT
from phenoz.errors import InputError
from phenoz.runtime.disk import MARKER, write_json
from phenoz.runtime.lock import locked

RECEIPT = Path(MARKER, "receipt.json")


@dataclass(frozen=True)
class Request:
    """A configuration's file, and a digest of it and of the installation that is to run it."""

    config: Path
    content: bytes
    digest: str

    @classmethod
    def of(cls, config: Path, content: bytes) -> Self:
        """Look at the installation. Call this before loading the file, which has this `content`."""
        # Python and Numba write their caches there, during the very run that is to be recorded.
        sources = (path for path in _files_under(ROOT) if path.parent.name != "__pycache__")
        code = [f"{path} {_status(path)}" for path in sources]
        libraries = sorted(str(path) for place in sys.path for path in Path(place).glob("*.*-info"))
        facts = [str(config.absolute()), os.environ.get("HOME"), sys.version, code, libraries]
        return cls(
            config, content, hashlib.sha256(json.dumps(facts).encode() + content).hexdigest()
        )

    def write_receipt(
        self,
        output: Path,
        patterns: Sequence[str],
        files: Iterable[Path],
        names: Sequence[str],
        require_unchanged: Callable[[], None],
    ) -> None:
        """Record that the request is met. The job must hold `output`.

        Parameters
        ----------
        output
            The folder of the results.
        patterns, files
            The inputs as the configuration names them, and all the files that were read.
        names
            The files and folders of `output` that are the run's.
        require_unchanged
            Raises `InputError` if an input is no longer as the run read it.
        """
        watched = {"patterns": patterns, "files": [*map(str, files)], "names": names}
        with suppress(InputError, OSError):  # Without a receipt, a rerun is only slower.
            state = self._state(output, **watched)
            require_unchanged()
            if self.config.read_bytes() == self.content:
                write_json(output / RECEIPT, {"state": state, **watched})

    def is_met(self, output: Path) -> bool:
        """Say whether `output` holds this request's results, and no input or result has changed."""
        with suppress(InputError, OSError, ValueError, TypeError, KeyError):
            watched = dict(json.loads((output / RECEIPT).read_bytes()))
            with locked(output):
                return bool(watched.pop("state") == self._state(output, **watched))
        return False

    def _state(
        self, output: Path, patterns: Sequence[str], files: Sequence[str], names: Sequence[str]
    ) -> str:
        inputs = [*(path for each in patterns for path in find_files(each)), *map(Path, files)]
        # A ReadMe that appears beside a text table can change how that is read.
        notes = filter(Path.is_file, sorted({path.with_name("ReadMe") for path in inputs}))
        results = [path for name in names for path in _files_under(output / name)]
        stamps = [
            (str(path.absolute()), _status(path), file_stamp(path))
            for path in dict.fromkeys((*inputs, *notes, *results))
        ]
        return hashlib.sha256(json.dumps([self.digest, stamps]).encode()).hexdigest()


def _files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*")))


def _status(path: Path) -> tuple[int, ...]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
