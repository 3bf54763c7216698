"""Reading which rows a finished run, or ``phenoz assign``, put in each bin."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.catalog import RowCounts
from phenoz.catalog.columns import Array, join
from phenoz.errors import InputError
from phenoz.pipeline.column_reader import Rows


def read_assignments(folder: Path, names: list[str], *, expected: int, key: str) -> Rows:
    """Return ``row``, ``bin`` and those of `names` that there are, for the galaxies in a bin."""
    parts = sorted((folder / "assignments").glob("*.parquet"))
    try:
        stored = pq.read_schema(parts[0]).names if parts else []
        names = ["row", "bin", *(name for name in names if name in stored)]
        tables = [pq.read_table(part, columns=names) for part in parts]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{key}: {folder / 'assignments'} cannot be read: {error}") from None
    found = sum(map(len, tables))
    if found != expected:
        raise InputError(
            f"{key}: {folder / 'assignments'} holds {found:,} rows, and {expected:,} were written. "
            "Write the folder again."
        )
    columns = {name: join([_array(each[name]) for each in tables], what=key) for name in names}
    rows = Rows(columns, RowCounts(found))
    return rows.drop(rows["bin"] == 0, "in_no_bin")


def _array(column: pa.ChunkedArray) -> Array:
    values = column.to_numpy()
    return values.astype(str) if values.dtype == object else values
