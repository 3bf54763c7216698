"""RAIL's tables and tomographic bins, as files that phenoz reads."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Table, TableSettings
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS
from phenoz.errors import InputError

#: The column of bins that RAIL's classifiers write, from 0. Older ones write class_id, from 1.
BIN_COLUMN = "tomo_bin_index"
FIRST_BIN = {"class_id": 1, BIN_COLUMN: 0}
LAYOUT_KEYS = ("path", "group", "columns")


def locate(source: Any, group: str | None, scratch: Path) -> dict[str, Any]:
    """Return the keys that find a table, after writing one that is in memory to `scratch`.

    RAIL's `group` counts wherever there is such a group.
    """
    if not isinstance(source, str | os.PathLike):
        pq.write_table(_as_arrow(source, group, scratch.stem), scratch)
        return {"path": str(scratch)}
    path = os.path.expandvars(source)
    if group and h5py.is_hdf5(path):
        with h5py.File(path, locking=False) as file:
            if group in file:
                return {"path": path, "group": group}
    return {"path": path}


def with_bins(
    section: Mapping[str, Any],
    bins: Mapping[str, Any],
    renumber: Callable[[FloatArray], IntArray],
    scratch: Path,
) -> dict[str, Any]:
    """Copy a catalogue to `scratch` with the `bins` of its rows, and return its new section."""
    tag = scratch.stem
    table, classes = (
        Table.open(TableSettings(**{k: keys[k] for k in LAYOUT_KEYS if k in keys}), key=tag)
        for keys in (section, bins)
    )
    name = next((name for name in FIRST_BIN if name in classes.columns), None)
    if name is None:
        raise InputError(f"this table needs a column {BIN_COLUMN} or class_id", key=tag)
    if classes.n_rows != table.n_rows:
        raise InputError(
            f"this table has {classes.n_rows:,} rows, and its catalogue has "
            f"{table.n_rows:,}. It needs one row for each galaxy, in the same order.",
            key=tag,
        )
    writer = None
    for chunk in table.chunks(WHOLE_TABLE_CHUNK_ROWS):
        index = np.ma.filled(classes.read_rows(chunk, [name], None)[1][name], -1).ravel()
        columns = table.read_rows(chunk, list(table.columns), None)[1]
        part = _as_arrow({**columns, BIN_COLUMN: renumber(index - 1.0 * FIRST_BIN[name])}, "", tag)
        writer = writer or pq.ParquetWriter(scratch, _with_units(part.schema, table))
        writer.write_table(part)
    if writer is not None:
        writer.close()
    return {k: v for k, v in section.items() if k not in LAYOUT_KEYS} | {"path": str(scratch)}


def _with_units(schema: pa.Schema, table: Table) -> pa.Schema:
    for index, name in enumerate(table.columns):
        unit, *others = table.units(name)
        if unit and not others:
            schema = schema.set(index, schema.field(name).with_metadata({"unit": unit}))
    return schema


def _as_arrow(table: Any, group: str | None, tag: str) -> pa.Table:
    if isinstance(table, Mapping) and group in table:
        table = table[group]
    try:
        if hasattr(table, "__arrow_c_stream__"):
            return pa.table(table)
        names = table.keys() if hasattr(table, "keys") else table.dtype.names
        return pa.table({name: _column(table[name]) for name in names})
    except (AttributeError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f'give a file, a table of columns, or a mapping that holds one under "{group}", '
            f"not this {type(table).__name__} ({error})",
            key=tag,
        ) from error


def _column(column: Any) -> pa.Array:
    values = np.asarray(column)
    values = values.astype(values.dtype.newbyteorder("=")) if not values.dtype.isnative else values
    flat = pa.array(values.ravel(), mask=np.ma.getmaskarray(np.ma.asanyarray(column)).ravel())
    if values.ndim == 0:
        raise TypeError("an entry is not a column")
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim == 2 else flat
