"""Reading which rows a finished run, or ``phenoz assign``, put in each bin."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.catalog import RowCounts
from phenoz.catalog.columns import Array, join
from phenoz.catalog.points import Rows
from phenoz.errors import InputError
from phenoz.runtime.disk import atomic


def read_assignments(folder: Path, names: list[str], *, expected: int, key: str) -> Rows:
    """Return ``row``, ``bin`` and those of `names` that there are, for the galaxies in a bin."""
    parts = sorted((folder / "assignments").glob("*.parquet"))
    try:
        stored = pq.read_schema(parts[0]).names if parts else []
        names = ["row", "bin", *(name for name in names if name in stored)]
        tables = [pq.read_table(part, columns=names) for part in parts]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{folder / 'assignments'} cannot be read: {error}", key=key) from None
    found = sum(map(len, tables))
    if found != expected:
        raise InputError(
            f"{folder / 'assignments'} holds {found:,} rows, and {expected:,} were written. "
            "Write the folder again.",
            key=key,
        )
    columns = {name: join([_array(each[name]) for each in tables], what=key) for name in names}
    rows = Rows(columns, RowCounts(found))
    return rows.drop(rows["bin"] == 0, "in_no_bin")


def _array(column: pa.ChunkedArray) -> Array:
    values = column.to_numpy()
    return values.astype(str) if values.dtype == object else values


def write_part(table: pa.Table, path: Path) -> None:
    """Write one chunk's rows."""
    # Differences pack integers tighter than dictionaries and Snappy do, in half the time.
    packed = {f.name: "DELTA_BINARY_PACKED" for f in table.schema if pa.types.is_integer(f.type)}
    codecs = {name: "none" if name in packed else "snappy" for name in table.column_names}
    with atomic(path) as partial_path:
        pq.write_table(
            table,
            partial_path,
            use_dictionary=False,
            column_encoding=packed,
            compression=codecs,
            write_page_checksum=True,
        )


def is_whole(path: Path) -> bool:
    """Return whether a chunk's file is there up to its end, as after a power cut it may not be."""
    try:
        return pq.read_metadata(path).num_rows > 0
    except (OSError, pa.ArrowException):
        return False


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read a chunk's file in the store. A damaged one is deleted, for the next run to redo."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        path.unlink(missing_ok=True)
        raise InputError(
            f"{path} was damaged ({error}). Repeat the command, which makes it again.", key="output"
        ) from None
