"""HDF5 tables: a dataset for each column, one dataset of records, or a pandas frame."""

import pickletools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname
from typing import Any

import h5py
import numpy as np

from phenoz.arrays import BoolArray
from phenoz.catalog.columns import Array
from phenoz.catalog.formats.source import (
    Column,
    FileSource,
    Stamp,
    declared_columns,
    native,
)
from phenoz.errors import InputError, did_you_mean

_ASTROPY_HEADER = ".__table_column_meta__"

_INDEX_BLOCK = 1 << 18


def open_hdf5(stamp: Stamp, group: str | int | None, index: str | None) -> FileSource:
    """Read the layout of the table at or under `group`, and scan any `index` of rows to keep."""
    with h5py.File(stamp.path) as file:
        table = _choose_table(file, group)
        places = _find_columns(file[table], table)
        datasets = {place.dataset: file[place.dataset] for place in places.values()}
        columns = {name: _describe(file, place) for name, place in places.items()}
        n_rows, columns = _of_one_length(
            columns, {name: len(datasets[place.dataset]) for name, place in places.items()}
        )
        row_index = None if index is None else _RowIndex.scan(file, index, n_rows)
        read = [*datasets.values(), *([] if index is None else [file[index]])]
        holders = {path for dataset in read for path in _holders(dataset)}
    return _Hdf5Source(n_rows, columns, stamp, places, row_index, tuple(sorted(holders)))


@dataclass(frozen=True)
class _Place:
    """Where a column is: a dataset, perhaps a field of it, and perhaps one column of that."""

    dataset: str
    field: str | None = None
    element: int | None = None


@dataclass(frozen=True)
class _RowIndex:
    """A dataset of row numbers, with the lowest and highest in each block of it."""

    dataset: str
    ranges: tuple[tuple[int, int], ...]

    @classmethod
    def scan(cls, file: h5py.File, path: str, n_rows: int) -> "_RowIndex":
        rows = file.get(path)
        if not isinstance(rows, h5py.Dataset) or rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise InputError(f'has no list of row numbers "{path}". Correct index.')
        blocks = (rows[n : n + _INDEX_BLOCK] for n in range(0, len(rows), _INDEX_BLOCK))
        ranges = tuple((int(block.min()), int(block.max())) for block in blocks)
        if any(low < 0 or high >= n_rows for low, high in ranges):
            raise InputError(
                f'lists rows in "{path}" that its table of {n_rows:,} rows lacks. '
                "Check that index and group belong together."
            )
        if len(rows) == n_rows > 2 and max(high for _, high in ranges) <= 1:
            raise InputError(f'holds flags in "{path}", where index needs row numbers.')
        return cls(path, ranges)

    def listed(self, file: h5py.File, start: int, stop: int) -> BoolArray:
        listed = np.zeros(stop - start, dtype=bool)
        for block, (low, high) in enumerate(self.ranges):
            if low < stop and high >= start:
                first = block * _INDEX_BLOCK
                rows = file[self.dataset][first : first + _INDEX_BLOCK].astype(np.int64)
                listed[rows[(rows >= start) & (rows < stop)] - start] = True
        return listed


@dataclass(frozen=True)
class _Hdf5Source(FileSource):
    """An HDF5 table. `holders` are the files in which its datasets really lie."""

    places: dict[str, _Place]
    row_index: _RowIndex | None
    holders: tuple[Path, ...]

    def paths(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.stamp.path, *self.holders)))

    def listed(self, start: int, stop: int) -> BoolArray:
        if self.row_index is None:
            return super().listed(start, stop)
        with h5py.File(self.stamp.path) as file:
            return self.row_index.listed(file, start, stop)

    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        by_dataset: dict[str, dict[str, _Place]] = {}
        for name in names:
            by_dataset.setdefault(self.places[name].dataset, {})[name] = self.places[name]
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        with h5py.File(self.stamp.path) as file:
            for path, places in by_dataset.items():
                dataset = file[path]
                step = _rows_per_block(dataset)
                for first in range(start, stop, step):
                    rows = _read_rows(dataset, first, min(first + step, stop))
                    for name, place in places.items():
                        values = rows[place.field] if place.field else rows
                        values = values if place.element is None else values[:, place.element]
                        pieces[name].append(native(values))
        return pieces


def _is_records(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(node.shape) and node.dtype.names is not None


def _plain_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {
        name: node
        for name, node in group.items()
        if isinstance(node, h5py.Dataset)
        and node.shape
        and not _is_records(node)
        and not name.endswith(_ASTROPY_HEADER)
    }


def _tables_under(node: Any, path: str, depth: int = 8) -> list[str]:
    if not isinstance(node, h5py.Group) or not depth:
        return [path] if _is_records(node) else []
    if "pandas_type" in node.attrs:
        return [path]
    below = [
        table
        for name, child in node.items()
        for table in _tables_under(child, f"{path.rstrip('/')}/{name}", depth - 1)
    ]
    return [path, *below] if _plain_datasets(node) else below


def _choose_table(file: h5py.File, group: str | int | None) -> str:
    """Return the path of the one table at or under `group`."""
    path = "/" if group is None else "/" + str(group).strip("/")
    tables = _tables_under(file.get(path), path)
    if group is not None and path in tables:
        return path
    if len(tables) == 1:
        return tables[0]
    known = [table.lstrip("/") or "/" for table in tables or _tables_under(file, "/")]
    if not known:
        raise InputError("holds no table.")
    problem = "holds several tables." if tables else f'has no table "{group}".'
    hint = "" if tables else did_you_mean(str(group), known)
    raise InputError(f"{problem}{hint} Set group to one of: {', '.join(known[:30])}.", key="group")


def _find_columns(table: Any, path: str) -> dict[str, _Place]:
    """Return the place of each column of the table at `path`."""
    if _is_records(table):
        return {name: _Place(path, name) for name in table.dtype.names}
    if "pandas_type" not in table.attrs:
        return {name: _Place(f"{path}/{name}") for name in _plain_datasets(table)}
    if _is_records(table.get("table")):
        return _pandas_table_columns(table["table"], f"{path}/table")
    places = {"index": _Place(f"{path}/axis1")} if "axis1" in table else {}
    for block in range(table.attrs.get("nblocks", 0)):
        items, values = table.get(f"block{block}_items"), table[f"block{block}_values"]
        if items is None:
            raise InputError("has nested column names. Save it with DataFrame.to_parquet.")
        if "shape" in values.attrs:  # pandas stores a stand-in for an array without rows
            return {}
        for element, name in enumerate(native(items[:])):
            places[str(name)] = _Place(f"{path}/block{block}_values", element=element)
    return places


def _pandas_table_columns(records: h5py.Dataset, path: str) -> dict[str, _Place]:
    """Name the columns of pandas' table format, whose names are kept in pickled lists.

    The strings are picked out of the pickle's text; it is never loaded.
    """
    places = {}
    for field in records.dtype.names:
        if not field.startswith("values_block_"):
            places[field] = _Place(path, field)
            continue
        steps = pickletools.genops(bytes(records.attrs[f"{field}_kind"]))
        names = [str(text) for step, text, _ in steps if "UNICODE" in step.name]
        if (len(names),) != records.dtype[field].shape:
            raise InputError("has column names that are not text. Save it as Parquet.")
        places |= {name: _Place(path, field, n) for n, name in enumerate(names)}
    return places


def _describe(file: h5py.File, place: _Place) -> Column:
    """Return a column's unit, or the reason why it cannot be read."""
    dataset = file[place.dataset]
    dtype = (dataset.dtype[place.field] if place.field else dataset.dtype).base
    if dtype.kind not in "biuf" and not h5py.check_string_dtype(dtype):
        return Column(problem="holds pickled or nested values. Save the table as Parquet")
    if place.field and f"{dirname(place.dataset)}/meta/{place.field}/meta" in file:
        return Column(problem="holds the codes of pandas' categories. Save the table as Parquet")
    layout = dataset.id.get_create_plist()
    for code, _, _, name in map(layout.get_filter, range(layout.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            method = name.decode(errors="replace")
            return Column(problem=f"needs the {method} plug-in. Save it with gzip, or as Parquet")
    if place.field:
        lines = file.get(place.dataset + _ASTROPY_HEADER, [])[:]
        declared = declared_columns(b"\n".join(lines).decode(errors="replace"))
        return Column(unit=declared.get(place.field, {}).get("unit"))
    unit = dataset.attrs.get("unit", dataset.attrs.get("units"))
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return Column(unit=unit if isinstance(unit, str) else None)


def _of_one_length(
    columns: dict[str, Column], lengths: dict[str, int]
) -> tuple[int, dict[str, Column]]:
    """Return the usual length of the readable columns, and mark those of any other."""
    readable = {name: n for name, n in lengths.items() if not columns[name].problem}
    counted = Counter((readable or lengths).values())
    n_rows = max(counted, key=lambda length: (counted[length], length), default=0)
    return n_rows, columns | {
        name: Column(problem=f"has {length:,} rows where the others have {n_rows:,}")
        for name, length in readable.items()
        if length != n_rows
    }


def _holders(dataset: h5py.Dataset) -> list[Path]:
    """Return the files that hold a dataset, which may be a link or a view of others."""
    home = Path(dataset.file.filename)
    names = {part.file_name for part in dataset.virtual_sources()} if dataset.is_virtual else set()
    parts = [home.parent / name for name in names - {"."}]
    for part in parts:
        if not part.is_file():  # HDF5 would fill the gap with zeros
            raise InputError(f"takes its data from {part}, which does not exist.")
    return [home, *parts]


def _read_rows(dataset: h5py.Dataset, start: int, stop: int) -> Array:
    stored = dataset.id.get_type()
    same_size = stored.get_size() == dataset.dtype.itemsize
    if not (stored.detect_class(h5py.h5t.BITFIELD) and same_size) or dataset.dtype.hasobject:
        return dataset[start:stop]
    # pandas stores booleans as bit fields, which h5py can copy but cannot convert.
    rows = np.empty((stop - start, *dataset.shape[1:]), dataset.dtype)
    wanted = dataset.id.get_space()
    wanted.select_hyperslab((start,) + (0,) * (dataset.ndim - 1), rows.shape)
    dataset.id.read(h5py.h5s.create_simple(rows.shape), wanted, rows, mtype=stored)
    return rows


def _rows_per_block(dataset: h5py.Dataset) -> int:
    """Bound the memory that the unwanted columns of a wide dataset take."""
    row_bytes = dataset.dtype.itemsize * int(np.prod(dataset.shape[1:]))
    return max((1 << 24) // max(row_bytes, 1), dataset.chunks[0] if dataset.chunks else 1)
