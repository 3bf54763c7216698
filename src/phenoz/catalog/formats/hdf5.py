"""HDF5 tables: a dataset for each column, one dataset of records, or a pandas frame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from phenoz.arrays import BoolArray
from phenoz.catalog.columns import Array
from phenoz.catalog.formats.hdf5_layout import Place, choose_table, describe, find_columns
from phenoz.catalog.formats.source import Column, Source, Stamp, native
from phenoz.errors import InputError

_INDEX_BLOCK = 1 << 18


def open_hdf5(stamp: Stamp, group: str | int | None, index: str | None) -> Source:
    with h5py.File(stamp.path) as file:
        table = choose_table(file, group)
        places = find_columns(file[table], table)
        datasets = {place.dataset: file[place.dataset] for place in places.values()}
        columns = {name: describe(file, place) for name, place in places.items()}
        n_rows, columns = _of_one_length(
            columns, {name: len(datasets[place.dataset]) for name, place in places.items()}
        )
        row_index = None if index is None else _RowIndex.scan(file, index, n_rows)
        read = [*datasets.values(), *([] if index is None else [file[index]])]
        holders = {path for dataset in read for path in _holders(dataset)}
    return Hdf5Source(stamp, n_rows, columns, places, row_index, tuple(sorted(holders)))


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
class Hdf5Source(Source):
    places: dict[str, Place]
    row_index: _RowIndex | None
    holders: tuple[Path, ...]

    def paths(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.stamp.path, *self.holders)))

    def listed(self, start: int, stop: int) -> BoolArray:
        if self.row_index is None:
            return super().listed(start, stop)
        with h5py.File(self.stamp.path) as file:
            return self.row_index.listed(file, start, stop)

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        by_dataset: dict[str, dict[str, Place]] = {}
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
