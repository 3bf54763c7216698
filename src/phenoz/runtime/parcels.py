"""Sending tasks to other processes, so that what they share reaches each worker once.

A task is a `functools.partial`. Each of its parts is pickled on its own, and a part that the last
task also had is neither pickled nor unpickled again. Large arrays, wherever they lie in a part, go
in files that the workers map, so that one machine's workers share one copy.
"""

import hashlib
import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.errors import InputError

#: An array or a pickle of this size goes in a file, and a smaller one in the task's message.
LARGE_BYTES = 1 << 16


@dataclass(frozen=True)
class Parcel:
    """One pickled value. `content` is the pickle, or the file that holds it."""

    name: str
    content: bytes | Path
    digest: str

    def open(self) -> Any:
        """Return the value. A file is unpickled only if it is, byte for byte, what was sent."""
        data = self.content if isinstance(self.content, bytes) else self.content.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise InputError(
                f"{self.content!s} was changed during the run. Run again.", key="output"
            )
        return pickle.loads(data)


@dataclass(frozen=True)
class PackedTask:
    """A function, then its arguments, of which the last are named by `keywords`."""

    parts: tuple[Parcel, ...]
    keywords: tuple[str, ...]

    def open(self) -> Callable[[], Any]:
        """Return the task, and keep its parts in this process for the next one."""
        with _opening:
            for name in _opened.keys() - {part.name for part in self.parts}:
                del _opened[name]
            _opened.update({p.name: p.open() for p in self.parts if p.name not in _opened})
            function, *values = (_opened[part.name] for part in self.parts)
        first = len(values) - len(self.keywords)
        named = dict(zip(self.keywords, values[first:], strict=True))
        return partial(function, *values[:first], **named)


_opened: dict[str, Any] = {}
_opening = threading.Lock()


def release() -> None:
    """Let go of what this process has kept."""
    with _opening:
        _opened.clear()


class Packer:
    """Packs one series of tasks, whose values must not change while it lasts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Both are keyed by identity, which is safe only beside a reference to the object.
        self._last: dict[int, tuple[object, Parcel]] = {}
        self._arrays: dict[int, tuple[weakref.ref[np.ndarray], Path]] = {}

    def pack(self, task: Callable[[], Any]) -> PackedTask:
        """Return what a worker needs to rebuild `task`."""
        task = partial(task)
        function: Any = task.func
        if hasattr(function, "__func__"):  # A method is made anew each time; its object is not.
            parts = [_call_method, function.__self__, function.__name__]
        else:
            parts = [function]
        parts += [*task.args, *task.keywords.values()]
        self._last = {id(p): self._last.get(id(p)) or (p, self._parcel(p)) for p in parts}
        return PackedTask(tuple(self._last[id(part)][1] for part in parts), tuple(task.keywords))

    def _parcel(self, value: object) -> Parcel:
        stream = io.BytesIO()
        _Pickler(stream, self._file_of).dump(value)
        name, data = uuid.uuid4().hex, stream.getvalue()
        digest = hashlib.sha256(data).hexdigest()
        if len(data) < LARGE_BYTES:
            return Parcel(name, data, digest)
        (self._folder / name).write_bytes(data)
        return Parcel(name, self._folder / name, digest)

    def _file_of(self, array: np.ndarray) -> Path:
        known = self._arrays.get(id(array))
        if known is None or known[0]() is not array:
            known = weakref.ref(array), self._folder / f"{uuid.uuid4().hex}.npy"
            np.save(known[1], array, allow_pickle=False)
            self._arrays[id(array)] = known
        return known[1]


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, file_of: Callable[[np.ndarray], Path]) -> None:
        super().__init__(stream, protocol=5)
        self._file_of = file_of

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.nbytes >= LARGE_BYTES and not value.dtype.hasobject:
            return _mapped, (self._file_of(value), value.flags.writeable)
        return NotImplemented


def _mapped(path: Path, writeable: bool) -> np.ndarray:
    # Numba compiles anew for read-only arrays, so a writeable one stays so, by copy on write.
    return np.asarray(np.load(path, mmap_mode="c" if writeable else "r", allow_pickle=False))


def _call_method(owner: object, name: str, /, *args: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*args, **keywords)
