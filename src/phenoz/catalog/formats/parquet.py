"""Parquet files, read in batches so that the size of a row group does not matter."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.catalog.columns import Array
from phenoz.catalog.formats.arrow import describe_columns, to_numpy
from phenoz.catalog.formats.cursors import borrow
from phenoz.catalog.formats.source import FileSource, Source, Stamp

_BATCH_ROWS = 1 << 16
_BUFFER_BYTES = 1 << 18


def open_parquet(stamp: Stamp) -> Source:
    """Read the layout of a Parquet file."""
    with pq.ParquetFile(stamp.path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    starts = tuple(accumulate(sizes, initial=0))
    return _ParquetSource(metadata.num_rows, describe_columns(schema), stamp, starts)


@dataclass(frozen=True)
class _ParquetSource(FileSource):
    """A Parquet file. `group_starts` has each row group's first row, then the number of rows."""

    group_starts: tuple[int, ...]

    def read(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        while start < stop:
            group = bisect_right(self.group_starts, start) - 1
            first, end = self.group_starts[group : group + 2]
            new_cursor = partial(_GroupCursor, self.stamp, group, first, names)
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


class _GroupCursor:
    """A place in one row group, counted in rows of the file."""

    def __init__(self, stamp: Stamp, group: int, first_row: int, names: Sequence[str]) -> None:
        self._file = pq.ParquetFile(
            stamp.path, metadata=_footer(stamp), buffer_size=_BUFFER_BYTES, pre_buffer=False
        )
        self._batches = self._file.iter_batches(_BATCH_ROWS, [group], names, use_threads=False)
        self._unread: pa.RecordBatch | None = None
        self._position = first_row

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._file.close()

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
