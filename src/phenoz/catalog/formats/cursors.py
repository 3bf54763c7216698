"""Reading ranges from streams that only run forwards: compressed files, and row groups.

Decoding such a stream from its start for every chunk would take time quadratic in its length.
So each process keeps the cursors that stopped part-way, and a later chunk resumes the nearest.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from phenoz.catalog.formats.source import Stamp
from phenoz.errors import InputError

MAX_IDLE_CURSORS = 16


class Cursor(Protocol):
    """A place in a stream, in bytes or rows, which can only move forwards."""

    def tell(self) -> int: ...

    def close(self) -> None: ...


CursorType = TypeVar("CursorType", bound=Cursor)


class _Pool:
    """Idle cursors, oldest first. A cursor in use belongs to one thread and is not listed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[Hashable, Any]] = []

    def take(self, stream: Hashable, position: int) -> Any:
        with self._lock:
            usable = [e for e in self._idle if e[0] == stream and e[1].tell() <= position]
            if not usable:
                return None
            nearest = max(usable, key=lambda entry: entry[1].tell())
            self._idle.remove(nearest)
            return nearest[1]

    def keep(self, stream: Hashable, cursor: Cursor) -> None:
        with self._lock:
            self._idle.append((stream, cursor))
            if len(self._idle) > MAX_IDLE_CURSORS:
                self._idle.pop(0)[1].close()

    def empty(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    # A forked child shares its parent's file offsets, so it must open its own cursors.
    os.register_at_fork(after_in_child=_POOL.reset)


def close_idle_cursors() -> None:
    """Free the buffers, tens of megabytes each, that were kept for further chunks."""
    _POOL.empty()


@contextmanager
def borrow(
    stream: Hashable, position: int, start: Callable[[], CursorType], *, end: int
) -> Iterator[CursorType]:
    """Lend a cursor at or before `position`, and keep it afterwards unless it reached `end`."""
    cursor = _POOL.take(stream, position) or start()
    resumable = False
    try:
        yield cursor
        resumable = cursor.tell() < end
    finally:
        if resumable:
            _POOL.keep(stream, cursor)
        else:
            cursor.close()


def read_bytes(stamp: Stamp, offset: int, count: int, *, end: int, keep_from: int) -> bytes:
    """Return `count` bytes of a file's content, which may be compressed and ends at `end`.

    The next read is expected to begin no earlier than `keep_from`.
    """
    if stamp.compression:
        with borrow(stamp, offset, lambda: _ByteCursor(stamp), end=end) as cursor:
            data = cursor.read(offset, count, keep_from)
    else:
        with stamp.path.open("rb") as stream:
            stream.seek(offset)
            data = stream.read(count)
    if len(data) < count:
        raise InputError("is truncated: it ends before its last row.")
    return data


class _ByteCursor:
    """A compressed stream that holds on to the bytes that two neighbouring reads share."""

    def __init__(self, stamp: Stamp) -> None:
        self._stream = stamp.open()
        self._kept = b""
        self._position = 0

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._stream.close()

    def read(self, offset: int, count: int, keep_from: int) -> bytes:
        data = self._kept[offset - self._position :]
        if len(data) < count:
            self._stream.seek(offset + len(data))
            data += self._stream.read(count - len(data))
        self._kept, self._position = data[keep_from - offset :], keep_from
        return data[:count]
