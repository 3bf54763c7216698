"""Streaming the positions of reference galaxies, random points and the run's own bins."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk, RowCounts, Table
from phenoz.catalog.points import ColumnReader, Rows, position_columns
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS
from phenoz.clustering.sky import Footprint, Objects
from phenoz.config.references import RandomsConfig, ReferenceConfig
from phenoz.pipeline.products import Products
from phenoz.results.assignments import read_part
from phenoz.runtime.workers import Workers


def open_positions(table: Table, position: tuple[str, str], key: str, **more: str) -> ColumnReader:
    """Check the columns of a position, and `more`, which are named as their keys are."""
    wanted = position_columns(position, key)
    return ColumnReader.open(table, wanted | {n: (f"{key}.{n}", text) for n, text in more.items()})


def open_points(settings: ReferenceConfig | RandomsConfig, key: str) -> ColumnReader:
    """Check a catalogue of reference galaxies or random points, without reading any row."""
    table = Table.open(settings, key=key)
    table.selection()
    more = {name: getattr(settings, name, None) for name in ("weight", "redshift")}
    given = {name: text for name, text in more.items() if text is not None}
    return open_positions(table, settings.position, key, **given)


def read_points(
    reader: ColumnReader, *, z_edges: FloatArray | None = None, inside: Footprint | None = None
) -> Rows:
    """Return the usable rows that are within the slices, and the reference's footprint."""
    chunks = reader.table.chunks(WHOLE_TABLE_CHUNK_ROWS)
    return _joined(_read_chunk(reader, chunk, z_edges, inside) for chunk in chunks)


def read_bins(
    products: Products, reader: ColumnReader, inside: Footprint, workers: Workers
) -> Rows:
    """Return the galaxies in a bin that lie in the footprint, with the weights of their n(z)."""
    stage, starts = products.wide_cells, products.wide_maps.starts
    tasks = [
        partial(_read_part, stage.folder / name, starts, products.cell_bin, reader, inside)
        for name in stage.value.parts
    ]
    return _joined(workers.map("Reading positions", tasks, len(tasks)))


def objects_of(rows: Rows) -> Objects:
    """Return the rows' positions, weights and any redshifts."""
    return Objects(rows["ra"], rows["dec"], rows["weight"], rows.columns.get("redshift"))


def within(rows: Rows, footprint: Footprint, reason: str = "outside_reference_footprint") -> Rows:
    """Return the rows in a footprint, counting the others under `reason`."""
    return rows.drop(~footprint.holds(objects_of(rows)), reason)


def _read_chunk(
    reader: ColumnReader, chunk: Chunk, z_edges: FloatArray | None, inside: Footprint | None
) -> Rows:
    selected, _ = reader.table.read_rows(chunk, [], reader.table.selection())
    counts = RowCounts(len(chunk), {"not_selected": len(chunk) - len(selected)})
    rows = reader.usable(Rows({"row": selected}, counts))
    del rows.columns["row"]
    if z_edges is not None and "redshift" in rows.columns:
        rows = rows.drop(~np.isfinite(rows["redshift"]), "no_redshift")
        z = rows["redshift"]
        rows = rows.drop((z < z_edges[0]) | (z >= z_edges[-1]), "outside_slices")
    return rows if inside is None else within(rows, inside)


def _read_part(
    path: Path, starts: IntArray, cell_bin: IntArray, reader: ColumnReader, inside: Footprint
) -> Rows:
    names = ["row", "map", "wide_cell", "weight"]
    table = read_part(path, names)
    row, map_index, cell, weight = (table[name].to_numpy() for name in names)
    columns = {"row": row, "bin": cell_bin[starts[map_index] + cell], "own_weight": weight}
    rows = Rows(columns, RowCounts(len(row)))
    rows = reader.usable(rows.drop(rows["bin"] == 0, "in_no_bin"))
    rows.columns["weight"] = rows.columns.pop("own_weight").astype(np.float64)
    del rows.columns["row"]
    return within(rows.drop(rows["weight"] == 0, "zero_weight"), inside)


def _joined(parts: Iterable[Rows]) -> Rows:
    held = list(parts)
    columns = {name: np.concatenate([part[name] for part in held]) for name in held[0].columns}
    return Rows(columns, sum((part.counts for part in held), RowCounts()))
