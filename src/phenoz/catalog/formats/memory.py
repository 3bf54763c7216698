"""Tables in memory: DataFrames, Astropy and Arrow tables, structured arrays and mappings.

A column stays in the user's own NumPy or Arrow buffers, and is converted a chunk at a time to what
a Parquet file of it would give. Only Python objects, and the masks and codes of pandas' own types,
are converted ahead. Neither pandas nor polars is imported: their tables are known by their methods.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from astropy.io.fits import FITS_rec

from phenoz.catalog.columns import Array, hide
from phenoz.catalog.formats.arrow import describe_columns, describe_type, to_numpy
from phenoz.catalog.formats.source import REPEATED, Column, Source, native
from phenoz.errors import InputError

_HASHED_ROWS = 1 << 16
_KINDS = "a DataFrame, an Astropy or Arrow table, a structured array or a mapping of columns"


@dataclass(frozen=True)
class MemoryTable:
    """A table in memory, which stands where a file's path would. Equal content compares equal.

    Attributes
    ----------
    description
        What messages and ``summary.json`` call it, such as ``"5,000 rows in memory"``.
    digest
        The SHA-256 of its columns' names, units and values when it was given.
    source
        Its columns. None if only the description is left, as in a finished run's configuration.

    Notes
    -----
    The values are those that a Parquet file of the table would give. pandas' nullable and
    categorical types are read, and so is a named index. Masked values are absent. Astropy's units,
    and an Arrow field's ``unit`` metadata, count as a file's units do. In a mapping, a column may
    be an array, a masked array, a Quantity, a Series or a list, and a vector column has shape
    (rows, values). A column that holds neither numbers nor text is refused only if it is used.

    A run is resumed if its tables have the same content, so every column is hashed. Drop the
    columns that you do not need from a very wide table.
    """

    description: str
    digest: str = ""
    source: "MemorySource | None" = field(default=None, compare=False, repr=False)

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """Refer to a table's columns, without copying or changing them.

        Parameters
        ----------
        table
            A pandas or polars DataFrame, an Astropy or Arrow table, a structured array or a
            mapping of columns. A column has shape (rows,), or (rows, values) for a vector.

        Returns
        -------
        MemoryTable
            `table` itself, if it already is one.

        Raises
        ------
        InputError
            If `table` is none of those, or its columns differ in length.
        """
        if isinstance(table, cls):
            return table
        source = as_source(table)
        return cls(f"{source.n_rows:,} rows in memory", source.fingerprint(), source)

    def __str__(self) -> str:
        return f"the table of {self.description}"

    def open(self) -> "MemorySource":
        """Return the columns, to be fingerprinted anew in case they were edited in place."""
        if self.source is None:
            raise InputError("was not saved with the run's results. Give it again.")
        return replace(self.source)


@dataclass(frozen=True)
class _NumpyValues:
    """A column in any byte order, with a mask of the same shape if it has absent values."""

    values: Array
    absent: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def read(self, start: int, stop: int, name: str) -> list[Array]:
        values = native(self.values[start:stop])
        return [values if self.absent is None else hide(values, native(self.absent[start:stop]))]

    def content(self) -> Iterator[Any]:
        for array in (self.values,) if self.absent is None else (self.values, self.absent):
            yield f"{array.dtype} {array.shape}".encode()
            for start in range(0, len(array), _HASHED_ROWS):
                yield array[start : start + _HASHED_ROWS].tobytes()


@dataclass(frozen=True)
class _ArrowValues:
    """A column in Arrow's buffers."""

    values: pa.ChunkedArray

    def __len__(self) -> int:
        return len(self.values)

    def read(self, start: int, stop: int, name: str) -> list[Array]:
        return [to_numpy(piece, name) for piece in self.values[start:stop].chunks if len(piece)]

    def content(self) -> Iterator[Any]:
        # Arrow's stream format holds just the rows of a slice, and the words of a category.
        for start in range(0, len(self), _HASHED_ROWS):
            rows = pa.table({"": self.values[start : start + _HASHED_ROWS]}).combine_chunks()
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_table(rows)
            yield sink.getvalue()


_Values = _NumpyValues | _ArrowValues


@dataclass(frozen=True)
class MemorySource(Source):
    """The columns of a table in memory. `values` has those that can be read."""

    values: dict[str, _Values]

    @property
    def name(self) -> str:
        return f"the table of {self.n_rows:,} rows in memory"

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        return {name: self.values[name].read(start, stop, name) for name in names}

    def fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for name, values in self.values.items():
            digest.update(repr((name, self.columns[name].unit)).encode())
            for part in values.content():
                digest.update(part)
        return digest.hexdigest()


def as_source(table: Any) -> MemorySource:
    """Return the columns of any table that `MemoryTable.from_table` takes."""
    columns: dict[str, Column] = {}
    values: dict[str, _Values] = {}
    for name, given, declared in _named_columns(table):
        repeated = name in columns
        columns[name] = REPEATED if repeated else declared
        values.pop(name, None)
        if not columns[name].problem:
            try:
                values[name] = _as_values(given)
            except InputError as error:
                columns[name] = Column(problem=str(error))
            except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
                columns[name] = Column(problem=f"is neither all numbers nor all text ({error})")
    lengths = {len(column): name for name, column in values.items()}
    if not lengths:
        raise InputError(f"this {type(table).__name__} has no column of numbers or text.")
    if len(lengths) > 1:
        listed = " and ".join(f'"{name}" has {rows:,}' for rows, name in list(lengths.items())[:2])
        raise InputError(f"every column needs the same number of rows, but {listed}.")
    return MemorySource(next(iter(lengths)), columns, values)


def _named_columns(table: Any) -> list[tuple[str, Any, Column]]:
    """Return each column's name, its values as the user holds them, and what is declared of it."""
    pairs: list[tuple[Any, Any]]
    if isinstance(table, pa.Table | pa.RecordBatch):
        declared = describe_columns(table.schema)
        return [
            (name, table.column(n), declared[name]) for n, name in enumerate(table.schema.names)
        ]
    if isinstance(table, FITS_rec):
        return [(c.name, table[c.name], Column(c.unit or None)) for c in table.columns]
    if isinstance(table, Mapping):
        pairs = list(table.items())
    elif isinstance(table, np.ndarray) and table.dtype.names:
        pairs = [(name, table[name]) for name in table.dtype.names]
    elif hasattr(type(table), "itercols"):  # Astropy
        pairs = list(table.items())
    elif hasattr(type(table), "get_columns"):  # polars
        pairs = [(column.name, column) for column in table.get_columns()]
    elif hasattr(type(table), "itertuples"):  # pandas, in which a named index is a column too
        pairs = list(table.items())
        pairs += [
            (name, table.index.get_level_values(level))
            for level, name in enumerate(table.index.names)
            if name is not None and name not in table.columns
        ]
    else:
        raise InputError(f"give {_KINDS}, not this {type(table).__name__}.")
    return [(str(name), column, Column(_unit(column))) for name, column in pairs]


def _unit(column: Any) -> str | None:
    # A pandas Series would look "unit" up among its labels.
    unit = getattr(column, "unit", None) if isinstance(column, np.ndarray) else None
    return None if unit is None else str(unit) or None


def _as_values(column: Any) -> _Values:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(column)
    if isinstance(column, list | tuple | range):
        return _from_objects(list(column))
    if isinstance(getattr(column, "dtype", None), np.dtype) and np.ndim(column):
        return _from_numpy(column)
    if hasattr(column, "to_arrow"):  # polars
        return _from_arrow(column.to_arrow())
    if hasattr(column, "isna"):  # pandas' nullable, categorical, text and Arrow types
        return _from_arrow(pa.array(column, from_pandas=True))
    raise InputError(f"is a {type(column).__name__}, and not an array of numbers or text")


def _from_numpy(column: Any) -> _Values:
    values, absent = np.asarray(getattr(column, "unmasked", column)), None
    if isinstance(column, np.ndarray) and np.any(mask := getattr(column, "mask", False)):
        absent = np.asarray(mask)
    if values.dtype.kind in "OT":
        objects = values.astype(object, copy=False)
        objects = objects if absent is None else np.where(absent, np.array(None), objects)
        return _from_objects(objects.tolist())
    if values.dtype.kind not in "biufSU":
        raise InputError(f"has the type {values.dtype}, which is neither numbers nor text")
    return _NumpyValues(values, absent)


def _from_objects(objects: list[Any]) -> _ArrowValues:
    try:
        return _from_arrow(pa.array(objects, from_pandas=True))
    except OverflowError:  # Arrow takes Python's integers for signed ones.
        return _from_arrow(pa.array(objects, pa.uint64(), from_pandas=True))


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> _ArrowValues:
    if problem := describe_type(array.type):
        raise InputError(problem)
    return _ArrowValues(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))


@dataclass(frozen=True)
class JoinedSource(Source):
    """A file or table, with further columns from memory.

    Attributes
    ----------
    base
        The file or table.
    added
        The further columns, which may cover several files.
    first_row
        The row of `added` at which those of `base` begin.
    """

    base: Source
    added: MemorySource
    first_row: int

    @classmethod
    def from_parts(cls, base: Source, added: MemorySource, first_row: int) -> Self:
        """Return `base` joined to the rows of `added` from `first_row` on.

        An added column replaces one of its name, and any mask stored beside that.
        """
        masks = {f"{name}.mask" for name in added.columns}
        kept = {name: column for name, column in base.columns.items() if name not in masks}
        return cls(base.n_rows, kept | added.columns, base, added, first_row)

    @property
    def name(self) -> str:
        return self.base.name

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        stored = [name for name in names if name not in self.added.columns]
        added = [name for name in names if name in self.added.columns]
        pieces = self.base.read(start, stop, stored) if stored else {}
        return pieces | self.added.read(self.first_row + start, self.first_row + stop, added)

    def listed(self, start: int, stop: int) -> Array:
        return self.base.listed(start, stop)

    def paths(self) -> tuple[Path, ...]:
        return self.base.paths()

    def check_unchanged(self) -> None:
        self.base.check_unchanged()

    def fingerprint(self) -> str:
        return self.base.fingerprint() + self.added.fingerprint()
