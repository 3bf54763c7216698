"""``assignments/``: the cell, bin and weight of each wide galaxy, in a Parquet file per chunk.

The columns are ``row``, ``id`` if the catalogue has one, ``wide_cell``, ``bin`` and ``weight``,
and then ``z_photo``, ``z_low``, ``z_high`` and ``gold`` if the run was asked for them. The
files' names sort in the order of their rows. The pass over the survey writes them in the store,
with the bins that it expects, and they are written again only if those bins change. The format
shares the version of ``summary.json``.
"""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import IntArray
from phenoz.catalog import RowCounts
from phenoz.catalog.columns import Array, join
from phenoz.catalog.points import Rows
from phenoz.errors import InputError, blaming
from phenoz.parallel import Map
from phenoz.runtime.disk import atomic


def write_assignments(
    folder: Path, parts: Sequence[Path], *, cell_bin: IntArray | None, map: Map = map
) -> None:
    """Put the files of a pass over the survey in `folder`, as hard links if their bins are right.

    Parameters
    ----------
    folder
        The path of ``assignments/``, which is made if need be.
    parts
        The files that `write_part` wrote.
    cell_bin
        Shape (wide cells,): the tomographic bin, from 1, with 0 for none. None if each bin has its
        own map, so that no galaxy's bin can have changed.
    map
        Shares out the files.
    """
    folder.mkdir(exist_ok=True)
    list(map(partial(_publish, folder, cell_bin), parts))


def _publish(folder: Path, cell_bin: IntArray | None, part: Path) -> None:
    table = read_part(part)  # Every column, so that all the checksums are tested.
    bins = final_bins(table, cell_bin)
    if not np.array_equal(bins, table["bin"].to_numpy()):
        place = table.column_names.index("bin")
        write_part(table.set_column(place, "bin", pa.array(bins)), folder / part.name)
        return
    with atomic(folder / part.name) as partial_path:
        try:
            partial_path.hardlink_to(part)
        except OSError:  # The store is on another file system, or this one has no hard links.
            shutil.copyfile(part, partial_path)


def final_bins(part: pa.Table, cell_bin: IntArray | None) -> Array:
    """Return the bin of each row of a `part`. `cell_bin` is as for `write_assignments`."""
    if cell_bin is None:
        return part["bin"].to_numpy()
    return cell_bin.astype(np.int16).take(part["wide_cell"].to_numpy())


def read_assignment_table(
    folder: Path, *, expected: int, names: Sequence[str] | None = None
) -> pa.Table:
    """Read a row for every galaxy that was used, in the catalogue's order.

    Parameters
    ----------
    folder
        The output of ``phenoz run`` or ``phenoz assign``, which holds ``assignments/``.
    expected
        The number of rows that were written.
    names
        The columns to read, of those that there are. By default, all.

    Raises
    ------
    InputError
        If a file is damaged or missing.
    """
    folder = folder / "assignments"
    try:
        tables = [_read_columns(part, names) for part in sorted(folder.glob("*.parquet"))]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{folder} cannot be read: {error}") from None
    if (count := sum(map(len, tables))) != expected:
        raise InputError(
            f"{folder} holds {count:,} rows, and {expected:,} were written. Write the folder again."
        )
    return pa.concat_tables(_with_common_ids(tables))


def _read_columns(part: Path, names: Sequence[str] | None) -> pa.Table:
    with pq.ParquetFile(part, page_checksum_verification=True) as file:
        return file.read(names and [name for name in names if name in file.schema_arrow.names])


def _with_common_ids(tables: list[pa.Table]) -> list[pa.Table]:
    """The files of one catalogue may store their IDs in different types."""
    if len({table.schema for table in tables}) == 1:
        return tables
    ids = pa.array(join([to_numpy(table["id"]) for table in tables], what="id"))
    starts = np.cumsum([0, *map(len, tables[:-1])])
    return [
        table.set_column(table.column_names.index("id"), "id", ids.slice(start, len(table)))
        for table, start in zip(tables, starts, strict=True)
    ]


def read_assignments(folder: Path, names: list[str], *, expected: int, key: str) -> Rows:
    """Read the galaxies that are in a bin, as NumPy arrays, and count the rest as dropped.

    Parameters
    ----------
    folder, expected
        As for `read_assignment_table`.
    names
        The columns to read beside ``row`` and ``bin``, of those that there are.
    key
        The setting that any `InputError` blames.

    Returns
    -------
    Rows
        Columns of shape (galaxies,).
    """
    with blaming(key):
        table = read_assignment_table(folder, expected=expected, names=["row", "bin", *names])
    rows = Rows({name: to_numpy(table[name]) for name in table.column_names}, RowCounts(expected))
    return rows.drop(rows["bin"] == 0, "in_no_bin")


def read_ids(parts: Sequence[Path], rows: IntArray) -> Array:
    """Return the IDs of some `rows` of the wide catalogue, from the `parts` that hold them."""
    tables = (read_part(part, ["row", "id"]) for part in parts)
    found = [table.filter(np.isin(table["row"].to_numpy(), rows)) for table in tables]
    table = pa.concat_tables(_with_common_ids([table for table in found if len(table)]))
    return to_numpy(table["id"])[np.searchsorted(table["row"].to_numpy(), rows)]


def to_numpy(column: pa.ChunkedArray) -> Array:
    """Return a `column` as an array of numbers or of text."""
    values = column.to_numpy()
    return values.astype(str) if values.dtype == object else values


def write_part(table: pa.Table, path: Path) -> None:
    """Write the `table` of one chunk's galaxies to `path`."""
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
    """Read `columns` of the store's chunk at `path`. A damaged one is deleted, to be made again."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        path.unlink(missing_ok=True)
        raise InputError(
            f"{path} was damaged ({error}). Repeat the command, which makes it again.", key="output"
        ) from None
