"""HDF5 tables: a dataset for each column, one dataset of records, or a pandas frame."""

import pickletools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phenoz.catalog.columns import Array
from phenoz.catalog.formats.source import Column, Source, Stamp, native
from phenoz.errors import InputError, did_you_mean


@dataclass(frozen=True)
class _Place:
    """Where a column is: a dataset, perhaps a field of it, and perhaps one column of that."""

    dataset: str
    field: str | None = None
    element: int | None = None


def _open(path: Path) -> h5py.File:
    # Locks fail on the parallel file systems of clusters, and we only read.
    return h5py.File(path, "r", locking=False)


def open_hdf5(stamp: Stamp, group: str | int | None) -> Source:
    with _open(stamp.path) as file:
        places = _find_columns(_choose_table(file, group))
        lengths = {name: len(file[place.dataset]) for name, place in places.items()}
        counted = Counter(lengths.values())
        n_rows = max(counted, key=lambda length: (counted[length], length), default=0)
        columns = {name: _describe(file[at.dataset], at, n_rows) for name, at in places.items()}
    return Hdf5Source(stamp, n_rows, columns, places)


def _is_records(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(node.shape) and node.dtype.names is not None


def _plain_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {
        name: node
        for name, node in group.items()
        if isinstance(node, h5py.Dataset)
        and node.shape
        and not _is_records(node)
        and not name.endswith("__table_column_meta__")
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


def _choose_table(file: h5py.File, group: str | int | None) -> Any:
    path = "/" if group is None else "/" + str(group).strip("/")
    tables = _tables_under(file.get(path), path)
    if group is not None and path in tables:
        return file[path]
    if len(tables) == 1:
        return file[tables[0]]
    known = [table.lstrip("/") or "/" for table in tables or _tables_under(file, "/")]
    if not known:
        raise InputError("holds no table.")
    problem = "holds several tables." if tables else f'has no table "{group}".'
    hint = "" if tables else did_you_mean(str(group), known)
    raise InputError(f"{problem}{hint} Set group to one of: {', '.join(known[:30])}.")


def _find_columns(table: Any) -> dict[str, _Place]:
    if _is_records(table):
        return {name: _Place(table.name, name) for name in table.dtype.names}
    if "pandas_type" not in table.attrs:
        return {name: _Place(f"{table.name}/{name}") for name in _plain_datasets(table)}
    if _is_records(table.get("table")):
        return _pandas_table_columns(table["table"])
    places = {"index": _Place(table["axis1"].name)} if "axis1" in table else {}
    for block in range(table.attrs.get("nblocks", 0)):
        items, values = table.get(f"block{block}_items"), table[f"block{block}_values"]
        if items is None:
            raise InputError("has nested column names. Save it with DataFrame.to_parquet.")
        if "shape" in values.attrs:  # pandas stores a stand-in for an array without rows
            return {}
        for element, name in enumerate(native(items[:])):
            places[str(name)] = _Place(values.name, element=element)
    return places


def _pandas_table_columns(records: h5py.Dataset) -> dict[str, _Place]:
    """Name the columns of pandas' table format, whose names are kept in pickled lists.

    The strings are picked out of the pickle's text; it is never loaded.
    """
    places = {}
    for field in records.dtype.names:
        if not field.startswith("values_block_"):
            places[field] = _Place(records.name, field)
            continue
        steps = pickletools.genops(bytes(records.attrs[f"{field}_kind"]))
        names = [str(text) for step, text, _ in steps if "UNICODE" in step.name]
        if (len(names),) != records.dtype[field].shape:
            raise InputError("has column names that are not text. Save it as Parquet.")
        places |= {name: _Place(records.name, field, n) for n, name in enumerate(names)}
    return places


def _describe(dataset: h5py.Dataset, place: _Place, n_rows: int) -> Column:
    dtype = (dataset.dtype[place.field] if place.field else dataset.dtype).base
    if dtype.kind not in "biuf" and not h5py.check_string_dtype(dtype):
        return Column(problem="holds pickled or nested values. Save the table as Parquet")
    if len(dataset) != n_rows:
        return Column(problem=f"has {len(dataset):,} rows where the others have {n_rows:,}")
    unit = dataset.attrs.get("unit", dataset.attrs.get("units"))
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return Column(unit=unit if isinstance(unit, str) and not place.field else None)


@dataclass(frozen=True)
class Hdf5Source(Source):
    places: dict[str, _Place]

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        by_dataset: dict[str, dict[str, _Place]] = {}
        for name in names:
            by_dataset.setdefault(self.places[name].dataset, {})[name] = self.places[name]
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        with _open(self.stamp.path) as file:
            for path, places in by_dataset.items():
                dataset = file[path]
                step = _rows_per_block(dataset)
                for first in range(start, stop, step):
                    rows = dataset[first : min(first + step, stop)]
                    for name, place in places.items():
                        values = rows[place.field] if place.field else rows
                        values = values if place.element is None else values[:, place.element]
                        pieces[name].append(native(values))
        return pieces


def _rows_per_block(dataset: h5py.Dataset) -> int:
    """Bound the memory that the unwanted columns of a wide dataset take."""
    row_bytes = dataset.dtype.itemsize * int(np.prod(dataset.shape[1:]))
    return max((1 << 24) // max(row_bytes, 1), dataset.chunks[0] if dataset.chunks else 1)
