"""What every reader gives: the layout of one file or table in memory, and any range of its rows."""

import bz2
import gzip
import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
import yaml

from phenoz.arrays import BoolArray
from phenoz.catalog.columns import Array
from phenoz.catalog.fingerprints import file_fingerprint
from phenoz.errors import InputError, Problem

_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@dataclass(frozen=True)
class Stamp:
    """A file as it was when its layout was read. Cached cursors are keyed by it.

    Attributes
    ----------
    path
        Where it is.
    size
        In bytes.
    modified_ns, changed_ns
        The times of its last modification and its last change of status, in nanoseconds.
    compression
        The signature of gzip, bzip2 or xz with which it starts; empty if it is plain.
    """

    path: Path
    size: int
    modified_ns: int
    changed_ns: int
    compression: bytes

    @classmethod
    def from_path(cls, path: Path) -> "Stamp":
        """Return the stamp of the file at `path`, as it is now."""
        status = path.stat()
        if not path.is_file():
            raise InputError("is not a regular file. Save the table to one.")
        with path.open("rb") as stream:
            head = stream.read(8)
        compression = next(filter(head.startswith, _DECOMPRESSORS), b"")
        return cls(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, compression)

    def open(self) -> IO[bytes]:
        """Return a stream of the file's content, decompressed."""
        return _DECOMPRESSORS.get(self.compression, open)(self.path, "rb")

    def check_unchanged(self) -> None:
        """Raise `InputError` if the file has been written to since."""
        status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            raise InputError("changed while it was being read. Run again once it is complete.")


@dataclass(frozen=True)
class Column:
    """A column's `unit`, if the file gives one, and the `problem` if it cannot be read."""

    unit: str | None = None
    problem: str | None = None


REPEATED = Column(problem="appears more than once")


@dataclass(frozen=True)
class Source(ABC):
    """The layout of one table, in one file or in memory. It holds nothing open.

    Attributes
    ----------
    n_rows
        The number of rows, selected or not.
    columns
        Each column, by its name.
    """

    n_rows: int
    columns: dict[str, Column]

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call it."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a text that changes whenever the content does."""

    @abstractmethod
    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        """Read a range of rows.

        Parameters
        ----------
        start, stop
            The first row, from 0, and the one after the last.
        names
            The columns, spelt as in `columns`.

        Returns
        -------
        dict
            Each column in one or more pieces, of shape (rows,) or (rows, values).
        """

    def listed(self, start: int, stop: int) -> BoolArray:
        """Return which rows from `start` to before `stop` the index lists; all, if it has none."""
        return np.ones(stop - start, dtype=bool)

    def paths(self) -> tuple[Path, ...]:
        """Return the file, and any others to which it links; nothing for a table in memory."""
        return ()

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise `InputError` if a file has been written to since its layout was read."""


@dataclass(frozen=True)
class FileSource(Source):
    """The layout of one table in one file.

    The `implied` columns are not stored: each is a range of integers, or one value for every row.
    """

    stamp: Stamp
    implied: Mapping[str, range | int | str | None] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        """Do as `read`, for columns that are not implied."""

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        stored = [name for name in names if name not in self.implied]
        pieces = self.read_stored(start, stop, stored) if stored else {}
        for name in self.implied.keys() & names:
            if isinstance(value := self.implied[name], range):
                pieces[name] = [value.start + value.step * np.arange(start, stop)]
            else:
                pieces[name] = [np.full(stop - start, np.nan if value is None else value)]
        return pieces

    def with_implied(self, values: Mapping[str, range | int | str | None]) -> Self:
        """Return the table with further columns, except those whose names it already has."""
        taken = {name.lower() for name in self.columns}
        new = {name: value for name, value in values.items() if name.lower() not in taken}
        columns = self.columns | dict.fromkeys(new, Column())
        return replace(self, columns=columns, implied={**self.implied, **new})

    @property
    def name(self) -> str:
        return str(self.stamp.path)

    def fingerprint(self) -> str:
        return "".join([*map(file_fingerprint, self.paths()), *map(repr, self.implied.items())])

    def paths(self) -> tuple[Path, ...]:
        return (self.stamp.path,)

    def check_unchanged(self) -> None:
        self.stamp.check_unchanged()


def choose_table(names: Mapping[int, str], group: str | int | None) -> int:
    """Return the number of a file's only table, or of the one that `group` numbers or names."""
    chosen = [
        number
        for number, name in names.items()
        if group is None or str(group).upper() in (str(number), name.upper())
    ]
    if len(chosen) == 1:
        return chosen[0]
    listed = ", ".join(f"{number} {name}".strip() for number, name in names.items())
    problem = "holds several tables" if chosen else f'has no table "{group}"'
    raise InputError(
        f"{problem}. Set group to the number or name of one of: {listed}.", key="group"
    )


def native(values: Array) -> Array:
    """Copy stored values into the form that every reader gives.

    Parameters
    ----------
    values
        Shape (rows, ...), in any byte order.

    Returns
    -------
    Array
        Shape (rows,), or (rows, values) if a row has several; in native byte order, with bytes as
        stripped text.
    """
    if values.ndim > 1:
        values = values.reshape(len(values), -1)
        values = values[:, 0] if values.shape[1] == 1 else values
    if values.dtype.kind in "SO":
        return np.char.strip(np.char.decode(values.astype(bytes), "utf-8", "replace"))
    return values.astype(values.dtype.newbyteorder("="), order="C")


@contextmanager
def naming_file(path: object, key: str) -> Iterator[None]:
    """Turn a reader's complaint, or its library's, into a message that names key and file.

    Parameters
    ----------
    path
        The file or table, as the message should name it.
    key
        The table's section, such as ``"wide"``. A reader that blames one of its settings, such as
        ``"group"``, gives ``"wide.group"``.

    Yields
    ------
    None
        Once, while the block reads the file.
    """
    try:
        yield
    except InputError as error:
        raise InputError.listing(
            Problem(f"{path} {each.message}", f"{key}.{each.key}" if each.key else key)
            for each in error.problems
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.", key=key) from None
    except MemoryError:
        raise
    except (
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        pa.ArrowException,
        UnicodeError,
    ) as error:
        raise InputError(
            f"{path} cannot be read, and may be truncated or damaged: {error}", key=key
        ) from error


@lru_cache(maxsize=4)
def declared_columns(header: str) -> dict[str, dict[str, str]]:
    """Return each column's ``unit``, ``datatype`` and the like, by its name."""
    if not header:
        return {}
    try:
        # This loader builds nothing but text, lists and mappings, whatever the tags ask for.
        columns = yaml.load(header, yaml.BaseLoader)["datatype"]
        return {
            column["name"]: {key: text for key, text in column.items() if isinstance(text, str)}
            for column in columns
        }
    except (yaml.YAMLError, RecursionError, KeyError, TypeError) as error:
        raise InputError("has a damaged YAML header. Save the table again.") from error
