"""The streaming pass: each worker reads a row range, assigns it, writes its cells, returns sums."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk, Galaxies, RowCounts
from phenoz.catalog.points import MAX_ELLIPTICITY
from phenoz.pipeline.inputs import E1, E2, SHEAR_WEIGHT
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.pipeline.survey.regions import Regions
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.results.assignments import is_whole, write_part
from phenoz.runtime import records
from phenoz.runtime.exact_sums import ExactSums
from phenoz.runtime.workers import Workers
from phenoz.simd.devices import Device

REGION_SUMS = ("count", "weight", "weight_squared")


@dataclass(frozen=True, eq=False)
class CellSums:
    """Sums over the wide galaxies of each cell, and the files that hold their cells.

    `removed` counts what each step of the lens selection took under each label.
    """

    counts: RowCounts
    removed: IntArray
    sums: dict[str, ExactSums]
    parts: list[str]

    def __add__(self, other: Self) -> Self:
        sums = {name: total + other.sums[name] for name, total in self.sums.items()}
        return type(self)(
            self.counts + other.counts, self.removed + other.removed, sums, self.parts + other.parts
        )

    def total(self, name: str) -> FloatArray:
        """Return one of the sums, by cell."""
        return self.sums[name].total

    def by_region(self, regions: Regions, name: str) -> FloatArray:
        """Return one of `REGION_SUMS`, of shape (regions, cells)."""
        return self.total(f"{regions.key}.{name}").reshape(len(regions.names), -1)


def assign_survey(
    reader: SurveyReader,
    maps: WideMaps,
    workers: Workers,
    folder: Path,
    *,
    regions: Sequence[Regions] = (),
    chunk_rows: int,
    device: Device,
) -> CellSums:
    """Assign every galaxy, keeping cells in `folder`. Chunks already there are not redone."""
    chunks = reader.catalog.table.chunks(chunk_rows)
    tasks = (partial(_assign_chunk, reader, maps, regions, device, each, folder) for each in chunks)
    return reduce(operator.add, workers.map("Assigning galaxies", tasks, len(chunks)))


def _assign_chunk(
    reader: SurveyReader,
    maps: WideMaps,
    regions: Sequence[Regions],
    device: Device,
    chunk: Chunk,
    folder: Path,
) -> CellSums:
    name = f"part-{chunk.start:012d}-{chunk.stop:012d}.parquet"
    finished = (folder / name).with_suffix(".npz")
    stored = records.load(finished, CellSums)
    if stored is not None and all(is_whole(folder / part) for part in stored.parts):
        return stored

    galaxies, removed = reader.read_and_tally(chunk)
    galaxies = maps.within(galaxies)
    map_index, cell = maps.assign(galaxies, device)
    columns = {"row": galaxies.row} | ({} if galaxies.id is None else {"id": galaxies.id})
    columns |= {"wide_cell": cell, "map": map_index.astype(np.int16), "weight": galaxies.weight}
    if len(galaxies):
        write_part(pa.table(columns), folder / name)

    place, n_cells = maps.starts[map_index] + cell, int(maps.starts[-1])
    terms = _terms(galaxies)
    sums = {key: ExactSums.of(place, term, n_cells) for key, term in terms.items()}
    for split in regions:
        within, size = split.of(galaxies) * n_cells + place, len(split.names) * n_cells
        sums |= {
            f"{split.key}.{key}": ExactSums.of(within, terms[key], size) for key in REGION_SUMS
        }
    result = CellSums(galaxies.counts, removed, sums, [name] if len(galaxies) else [])
    records.save(finished, result)
    return result


def _terms(galaxies: Galaxies) -> dict[str, FloatArray]:
    # The weight is the shear weight times the response.
    shear_weight = np.ones(len(galaxies))
    if SHEAR_WEIGHT in galaxies.extra:
        shear_weight = np.abs(galaxies.numbers(SHEAR_WEIGHT))
    terms = {"count": np.ones(len(galaxies)), "weight": galaxies.weight}
    terms["weight_squared"] = galaxies.weight**2
    terms |= {"shear_weight": shear_weight, "shear_weight_squared": shear_weight**2}
    if E1 in galaxies.extra:
        squared = galaxies.numbers(E1) ** 2 + galaxies.numbers(E2) ** 2
        measured = squared < MAX_ELLIPTICITY**2
        terms["shape_weight_squared"] = np.where(measured, shear_weight**2, 0)
        terms["shape_squared"] = np.where(measured, shear_weight**2 * squared, 0)
    return terms
