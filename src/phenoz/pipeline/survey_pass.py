"""The streaming pass: each worker reads a row range, assigns it, writes its cells, returns sums."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk, Galaxies, RowCounts
from phenoz.pipeline import records
from phenoz.pipeline.exact_sums import ExactSums
from phenoz.pipeline.files import atomic
from phenoz.pipeline.inputs import E1, E2, SHEAR_WEIGHT
from phenoz.pipeline.reader import LABEL, SurveyReader
from phenoz.pipeline.workers import Workers
from phenoz.som import SOM

#: Noise takes measured ellipticities past 1, but one beyond this marks a failed measurement.
MAX_ELLIPTICITY = 5.0


@dataclass(frozen=True, eq=False)
class WideMaps:
    """The wide map of each label. Across maps, cells are numbered one map after another."""

    labels: list[int]
    maps: list[SOM]

    @property
    def starts(self) -> IntArray:
        """Where each map's cells start in that numbering, and lastly their total."""
        return np.cumsum([0, *(som.n_cells for som in self.maps)])

    def split(self, values: FloatArray) -> list[FloatArray]:
        """Split values by cell, in that numbering, into one array per map."""
        return np.split(values, self.starts[1:-1])

    def assign(self, galaxies: Galaxies) -> tuple[IntArray, IntArray]:
        """Return each galaxy's map and its cell there. Every label must have a map."""
        map_index = galaxies.extra[LABEL] - self.labels[0]
        cell = np.empty(len(galaxies), dtype=np.int32)
        for index, som in enumerate(self.maps):
            rows = map_index == index if len(self.maps) > 1 else slice(None)
            cell[rows] = som.assign(galaxies.flux[rows], galaxies.flux_err[rows], threads=1)
        return map_index, cell

    def within(self, galaxies: Galaxies) -> Galaxies:
        """Drop the galaxies whose label has no map."""
        label = galaxies.extra[LABEL]
        outside = (label < self.labels[0]) | (label > self.labels[-1])
        return galaxies.drop(outside, "outside_tomographic_bins")


@dataclass(frozen=True, eq=False)
class CellSums:
    """Sums over the wide galaxies of each cell, and the files that hold their cells."""

    counts: RowCounts
    sums: dict[str, ExactSums]
    parts: list[str]

    def __add__(self, other: Self) -> Self:
        sums = {name: total + other.sums[name] for name, total in self.sums.items()}
        return type(self)(self.counts + other.counts, sums, self.parts + other.parts)

    def total(self, name: str) -> FloatArray:
        """Return one of the sums, by cell."""
        return self.sums[name].total


def assign_survey(
    reader: SurveyReader, maps: WideMaps, workers: Workers, folder: Path, *, chunk_rows: int
) -> CellSums:
    """Assign every galaxy, keeping cells in `folder`. Chunks already there are not redone."""
    chunks = reader.catalog.table.chunks(chunk_rows)
    tasks = (partial(_assign_chunk, reader, maps, chunk, folder) for chunk in chunks)
    return reduce(operator.add, workers.map("Assigning galaxies", tasks, len(chunks)))


def _assign_chunk(reader: SurveyReader, maps: WideMaps, chunk: Chunk, folder: Path) -> CellSums:
    name = f"part-{chunk.start:012d}-{chunk.stop:012d}.parquet"
    finished = (folder / name).with_suffix(".npz")
    if finished.exists():
        return records.load(finished, CellSums)

    galaxies = maps.within(reader.read(chunk))
    map_index, cell = maps.assign(galaxies)
    columns = {"row": galaxies.row} | ({} if galaxies.id is None else {"id": galaxies.id})
    columns |= {"wide_cell": cell, "bin": map_index.astype(np.int16), "weight": galaxies.weight}
    if len(galaxies):
        _write_part(pa.table(columns), folder / name)

    place, n_cells = maps.starts[map_index] + cell, int(maps.starts[-1])
    sums = {key: ExactSums.of(place, term, n_cells) for key, term in _terms(galaxies).items()}
    result = CellSums(galaxies.counts, sums, [name] if len(galaxies) else [])
    records.save(finished, result)
    return result


def _terms(galaxies: Galaxies) -> dict[str, FloatArray]:
    # The weight is the shear weight times the response.
    shear_weight = np.ones(len(galaxies))
    if SHEAR_WEIGHT in galaxies.extra:
        shear_weight = np.abs(galaxies.numbers(SHEAR_WEIGHT))
    terms = {"count": np.ones(len(galaxies)), "weight": galaxies.weight}
    terms |= {"shear_weight": shear_weight, "shear_weight_squared": shear_weight**2}
    if E1 in galaxies.extra:
        squared = galaxies.numbers(E1) ** 2 + galaxies.numbers(E2) ** 2
        measured = squared < MAX_ELLIPTICITY**2
        terms["shape_weight_squared"] = np.where(measured, shear_weight**2, 0)
        terms["shape_squared"] = np.where(measured, shear_weight**2 * squared, 0)
    return terms


def write_assignments(
    parts: list[Path], maps: WideMaps, cell_bin: IntArray, workers: Workers, folder: Path
) -> None:
    """Copy the pass's files to `folder`, with each galaxy's bin from its cell's."""
    folder.mkdir(exist_ok=True)
    tasks = (partial(_add_bins, part, maps.starts, cell_bin, folder) for part in parts)
    for _ in workers.map("Writing assignments", tasks, len(parts)):
        pass


def _add_bins(part: Path, starts: IntArray, cell_bin: IntArray, folder: Path) -> None:
    with pq.ParquetFile(part) as file:
        table = file.read(use_threads=False)
    place = starts[table["bin"].to_numpy()] + table["wide_cell"].to_numpy()
    bins = pa.array(cell_bin[place].astype(np.int16))
    _write_part(table.set_column(table.column_names.index("bin"), "bin", bins), folder / part.name)


def _write_part(table: pa.Table, path: Path) -> None:
    with atomic(path) as partial_path:
        pq.write_table(
            table,
            partial_path,
            use_dictionary=["wide_cell", "bin"],
            column_encoding={"row": "DELTA_BINARY_PACKED"},
        )
