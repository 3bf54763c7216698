"""Stage results on disk, under keys made of their arguments, so a rerun redoes what changed."""

import json
import logging
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, get_type_hints

from phenoz.catalog.formats.cursors import close_idle_cursors
from phenoz.errors import InputError
from phenoz.runtime import records
from phenoz.runtime.disk import content_digest, remove_partials, write_json
from phenoz.runtime.keys import StageKeys
from phenoz.runtime.memory import release_memory

#: A stage's record, and the digests of the files that it keeps beside that.
RESULT, DIGESTS = "result.npz", "result.json"
_ENTRY = re.compile(r"([a-z_]+)-[0-9a-f]{20}")

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage(Generic[T]):
    """A stage's result, its key, and the folder that holds its files."""

    value: T = field(compare=False)
    key: str
    folder: Path = field(compare=False)


class RunStage(Protocol):
    """`Store.run`, or `run_unstored`."""

    def __call__(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...


def run_unstored(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a stage, and keep nothing on the disk."""
    return function(*args, **kwargs)


class Store:
    """The stage results of one output folder.

    `require_unchanged` raises `InputError` if an input is no longer as it was when the job began.
    `begin_digests` starts on the digests of large inputs, and returns a function that awaits them.
    """

    def __init__(
        self,
        folder: Path,
        require_unchanged: Callable[[], None] = lambda: None,
        begin_digests: Callable[[], Callable[[], None]] = lambda: lambda: None,
    ) -> None:
        if folder.is_file():
            raise InputError(
                f"phenoz needs the name {folder} for a folder. Move the file.", key="output"
            )
        self.require_unchanged = require_unchanged
        self.folder = folder
        self._used: set[str] = set()
        self._keys = StageKeys()
        self._put_off: list[Callable[[], object]] = []
        self._begin_digests = begin_digests

    def run(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Return what `function` gives for these arguments, from the store if it is there.

        The function's return annotation says how to read the result back. Its arguments are
        arrays, settings, tables and frozen dataclasses of these, and the keywords `keys.UNKEYED`.
        """
        return self._stage(name, function, args, kwargs, lambda _: function(*args, **kwargs)).value

    def run_ahead(
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do as `run`, for a stage whose key needs the digests of large inputs.

        With no result of this name to reuse, it is computed at once. The digests are then made in
        the background, and `catch_up` stores it.
        """
        if any(self.folder.glob(f"{name}-*")):
            self._begin_digests()()
            return self.run(name, function, *args, **kwargs)
        value = function(*args, **kwargs)
        keep = partial(self._stage, name, function, args, kwargs, lambda _: value)
        self._put_off += [self._begin_digests(), keep]
        return value

    def catch_up(self) -> None:
        """Wait for the inputs' digests, and store what `run_ahead` has computed."""
        while self._put_off:
            self._put_off.pop(0)()

    def run_in_folder(
        self,
        name: str,
        function: Callable[Concatenate[Path, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Stage[T]:
        """Do as `run`, for a `function` that first takes a folder to keep files in.

        It finds them there again after an interruption.
        """
        return self._stage(name, function, args, kwargs, lambda own: function(own, *args, **kwargs))

    def _stage(
        self,
        name: str,
        function: Callable[..., T],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        compute: Callable[[Path], T],
    ) -> Stage[T]:
        entry = f"{name}-{self._keys.key(function, args, kwargs)[:20]}"
        kind, folder = get_type_hints(function)["return"], self.folder / entry
        self._used.add(folder.name)
        if (folder / RESULT).exists():
            stored = records.load(folder / RESULT, kind) if _keep_sound_files(folder) else None
            if stored is not None:
                log.info("%s: reused", name)
                return Stage(stored, entry, folder)
            log.warning("%s: the stored result is damaged, so it is made again", name)
            (folder / RESULT).unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        self._save(compute(folder), folder)
        release_memory()
        log.info("%s: computed", name)
        # Reading a value back can change its last digits, so a first run does as a resumed one.
        if (stored := records.load(folder / RESULT, kind)) is None:
            raise InputError(
                f"{folder / RESULT} cannot be read back. Check that disk.", key="output"
            )
        return Stage(stored, entry, folder)

    def _save(self, value: object, folder: Path) -> None:
        close_idle_cursors()
        try:
            self.require_unchanged()
        except InputError:
            shutil.rmtree(folder)
            raise
        remove_partials(folder)
        kept = [path for path in folder.iterdir() if not path.match("result.*")]
        write_json(folder / DIGESTS, {path.name: content_digest(path) for path in kept})
        records.save(folder / RESULT, value)

    def prune(self) -> None:
        """Delete the results that this run did not use. Anything else in the folder stays."""
        stages = {name.partition("-")[0] for name in self._used}
        for entry in self.folder.iterdir():
            named = _ENTRY.fullmatch(entry.name)
            stale = named and (named[1] in stages or (entry / RESULT).exists())
            if stale and entry.name not in self._used and entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)


def _keep_sound_files(folder: Path) -> bool:
    """Delete those of a finished stage's files that are damaged, and return whether none was."""
    try:
        digests = dict(json.loads((folder / DIGESTS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
    found = {path.name: content_digest(path) for path in folder.iterdir() if path.name in digests}
    for name, _ in found.items() - digests.items():
        (folder / name).unlink()
    return found == digests
