"""Parquet and Feather files, read through pyarrow in batches of the wanted columns."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.catalog.columns import Array
from phenoz.catalog.formats.arrow import describe_columns, to_numpy
from phenoz.catalog.formats.cursors import borrow
from phenoz.catalog.formats.source import FileSource, Stamp

_BATCH_ROWS = 1 << 16
_BUFFER_BYTES = 1 << 18
#: Feather's batches are mapped into memory, and not copied, if their mean size is greater.
_COPIED_BYTES = 1 << 28

_Batches = Generator[pa.RecordBatch, None, None]
_GroupReader = Callable[[Stamp, int, Sequence[str]], _Batches]


def open_parquet(stamp: Stamp) -> FileSource:
    """Read the layout of a Parquet file."""
    with pq.ParquetFile(stamp.path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return _describe(stamp, schema, sizes, _parquet_group)


def open_feather(stamp: Stamp) -> FileSource:
    """Read the layout of a Feather file, whose record batches stand for row groups."""
    with pa.OSFile(str(stamp.path)) as file:
        reader = pa.ipc.open_file(file)
        schema, groups = reader.schema, range(reader.num_record_batches)
    mapped = stamp.size > _COPIED_BYTES * len(groups)
    with _feather_reader(stamp, schema.names[:1], mapped=mapped) as reader:
        sizes = [len(reader.get_batch(group)) for group in groups]
    return _describe(stamp, schema, sizes, partial(_feather_group, mapped=mapped))


def _describe(stamp: Stamp, schema: pa.Schema, sizes: list[int], read: _GroupReader) -> FileSource:
    """Return the layout, with any named index of which pandas kept only the range."""
    starts = tuple(accumulate(sizes, initial=0))
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] is not None
    }
    # Rows that were cut from a table by another program keep the whole table's metadata.
    ranges = {name: values for name, values in ranges.items() if len(values) == starts[-1]}
    source = _ColumnarSource(starts[-1], describe_columns(schema), stamp, starts, read)
    return source.with_implied(ranges)


@dataclass(frozen=True)
class _ColumnarSource(FileSource):
    """A file of row groups. `group_starts` has each one's first row, then the number of rows."""

    group_starts: tuple[int, ...]
    read_group: _GroupReader

    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        while start < stop:
            group = bisect_right(self.group_starts, start) - 1
            first, end = self.group_starts[group : group + 2]
            new_cursor = partial(_GroupCursor, self.read_group(self.stamp, group, names), first)
            with borrow((self.stamp, group, tuple(names)), start, new_cursor, end=end) as cursor:
                for batch in cursor.read(start, min(stop, end)):
                    for name in names:
                        pieces[name].append(to_numpy(batch.column(name), name))
            start = end
        return pieces


@lru_cache(maxsize=4)
def _footer(stamp: Stamp) -> pq.FileMetaData:
    """Parse a file's footer once: it grows with the file, and a chunk's cost must not."""
    return pq.read_metadata(stamp.path)


def _parquet_group(stamp: Stamp, group: int, names: Sequence[str]) -> _Batches:
    with pq.ParquetFile(
        stamp.path, metadata=_footer(stamp), buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        yield from file.iter_batches(_BATCH_ROWS, [group], names, use_threads=False)


def _feather_group(stamp: Stamp, group: int, names: Sequence[str], *, mapped: bool) -> _Batches:
    with _feather_reader(stamp, names, mapped=mapped) as reader:
        yield reader.get_batch(group)


@contextmanager
def _feather_reader(stamp: Stamp, names: Sequence[str], *, mapped: bool) -> Iterator[Any]:
    """Open a file to copy the named columns out of each batch, or else to map whole batches."""
    with (pa.memory_map if mapped else pa.OSFile)(str(stamp.path)) as file:
        places = [n for n, name in enumerate(pa.ipc.open_file(file).schema.names) if name in names]
        options = pa.ipc.IpcReadOptions(included_fields=[] if mapped else places, use_threads=False)
        yield pa.ipc.open_file(file, options=options)


class _GroupCursor:
    """A place in one row group, counted in rows of the file."""

    def __init__(self, batches: _Batches, first_row: int) -> None:
        self._batches = batches
        self._unread: pa.RecordBatch | None = None
        self._position = first_row

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._batches.close()

    def read(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        while self._position < stop:
            batch = self._unread or next(self._batches, None)
            if batch is None:
                raise EOFError("a row group ends early")
            used = min(len(batch), stop - self._position)
            skipped = max(0, start - self._position)
            self._unread = batch.slice(used)
            self._position += used
            if skipped < used:
                yield batch.slice(skipped, used - skipped)
