"""The two passes over the wide sample, which is the only catalogue that is streamed.

The first keeps a fair subsample of each label, to train maps on. In the second, each worker reads a
range of rows, assigns them, writes their cells, and returns exact sums by cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.maps import typical_errors
from phenoz.calibration.negative_weights import cancel_negative_weights
from phenoz.catalog import Chunk, RowCounts
from phenoz.catalog.columns import Array
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.points import MAX_ELLIPTICITY
from phenoz.catalog.weights import WeightSizes, refuse_outlying_weights
from phenoz.config.samples import CleaningConfig
from phenoz.errors import InputError, blaming
from phenoz.pipeline.reader import Regions, SurveyReader, WideGalaxies, all_labels, require_bands
from phenoz.pipeline.repeated_ids import are_apart, distinct_range, refuse_repeats
from phenoz.pipeline.sampling import fair_sample
from phenoz.results.assignments import is_whole, write_part
from phenoz.runtime import records
from phenoz.runtime.exact_sums import ExactSums, count_exactly, sum_exactly
from phenoz.runtime.store import Stage
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks
from phenoz.selection import Cleaning, CleaningRule, learn_cleaning
from phenoz.simd.devices import Device
from phenoz.som import SOM


@dataclass(frozen=True, eq=False)
class Subsample:
    """Wide galaxies in row order, the labels of the run's pairs of maps, and any cleaning."""

    galaxies: WideGalaxies
    labels: list[int]
    cleaning: Cleaning | None = None

    @cached_property
    def noise(self) -> FloatArray:
        """The survey's typical flux error in each band."""
        return typical_errors(self.galaxies.flux_err)

    def with_label(self, label: int) -> WideGalaxies:
        """Return the galaxies of the pair of maps with this `label`."""
        return self.galaxies.take(self.galaxies.label == label)

    def regions(self) -> list[Regions]:
        """Return how each of ``wide.regions`` splits the survey."""
        splits = []
        for index, column in enumerate(self.galaxies.regions):
            assert column is not None
            with blaming(f"wide.regions[{index}]"):
                splits.append(Regions.from_sample(column))
        return splits


@dataclass(frozen=True, eq=False)
class WideMaps:
    """The wide map of each label. Across maps, cells are numbered one map after another."""

    labels: list[int]
    maps: list[SOM]

    @property
    def starts(self) -> IntArray:
        """Where each map's cells start in that numbering, and lastly their total."""
        return np.cumsum([0, *(som.n_cells for som in self.maps)])

    def split(self, values: Array) -> list[Array]:
        """Split values by cell, in that numbering, into one array per map."""
        return np.split(values, self.starts[1:-1])

    def assign(self, galaxies: WideGalaxies, device: Device) -> tuple[IntArray, IntArray]:
        """Return each galaxy's map and its cell there. Every label must have a map."""
        map_index = galaxies.label - self.labels[0]
        cell = np.empty(len(galaxies), dtype=np.int32)
        for index, som in enumerate(self.maps):
            rows = map_index == index if len(self.maps) > 1 else slice(None)
            flux, flux_err = galaxies.flux[rows], galaxies.flux_err[rows]
            cell[rows] = som.assign(flux, flux_err, threads=1, device=device)
        return map_index, cell

    def within(self, galaxies: WideGalaxies) -> WideGalaxies:
        """Drop the galaxies whose label has no map."""
        label = galaxies.label
        outside = (label < self.labels[0]) | (label > self.labels[-1])
        return galaxies.drop(outside, "outside_tomographic_bins")


@dataclass(frozen=True, eq=False)
class ExpectedBins:
    """The `cell_bin` of `BinnedSample`, as far as it is known before the pass.

    It is no part of the pass's key, since the files are corrected if it proves wrong.
    """

    cell_bin: IntArray = field(compare=False)

    @classmethod
    def by_map(cls, maps: WideMaps) -> Self:
        """Return a bin for each of the `maps`."""
        return cls(np.repeat(np.arange(len(maps.maps)) + 1, np.diff(maps.starts)))


@dataclass(frozen=True, eq=False)
class WeightSums:
    """By cell: the number of galaxies, and the sums of their weights and of the squares."""

    count: ExactSums
    weight: ExactSums
    weight_squared: ExactSums


@dataclass(frozen=True, eq=False)
class ShearSums:
    """By cell: the sums that give a bin's effective density and its shape noise.

    Attributes
    ----------
    weight, weight_squared
        Of the shear weight, without the response.
    shape_weight_squared, shape_squared
        Over galaxies with shapes: its square, and that times the squared ellipticity.
    """

    weight: ExactSums
    weight_squared: ExactSums
    shape_weight_squared: ExactSums | None
    shape_squared: ExactSums | None


@dataclass(frozen=True, eq=False)
class CellSums:
    """What the second pass gives, for one chunk or for all.

    Attributes
    ----------
    counts
        The rows read and dropped.
    sizes
        Of the weights.
    removed
        Shape (steps, labels from 0): what each step of the lens selection took.
    cells, shear
        Over the cells of all the wide maps.
    regions
        For each of ``wide.regions``, over its regions and then over those cells.
    parts
        The names of the files that hold each galaxy's cell.
    id_ranges
        The `distinct_range` of each of those files.
    """

    counts: RowCounts
    sizes: WeightSizes
    removed: IntArray
    cells: WeightSums
    shear: ShearSums
    regions: tuple[WeightSums, ...]
    parts: list[str]
    id_ranges: list[tuple[int, int] | None]


@dataclass(frozen=True, eq=False)
class BinnedSample:
    """The whole wide sample, on its maps and in its bins.

    Attributes
    ----------
    maps, regions
        The wide maps, and the splits of the survey.
    stage
        The second pass, and the folder of its files.
    cell_bin
        Shape (cells of all the maps,): each one's bin from 1, with 0 for none.
    """

    maps: WideMaps
    regions: list[Regions]
    stage: Stage[CellSums]
    cell_bin: IntArray

    @property
    def sums(self) -> CellSums:
        """The sums by cell."""
        return self.stage.value

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return int(self.cell_bin.max())

    @property
    def shared_cell_bin(self) -> IntArray | None:
        """`cell_bin` if one map holds all the bins, and otherwise None."""
        return self.cell_bin if len(self.maps.maps) == 1 else None

    @property
    def parts(self) -> list[Path]:
        """The files that hold each galaxy's cell."""
        return [self.stage.folder / name for name in self.sums.parts]

    @property
    def effective_count(self) -> FloatArray:
        """Shape (bins,): the number of equally weighted galaxies with the same noise."""
        shear = self.sums.shear
        return ratio(self.by_bin(shear.weight) ** 2, self.by_bin(shear.weight_squared))

    def by_bin(self, sums: ExactSums) -> FloatArray:
        """Return `sums` over cells as sums over bins, of shape (bins,)."""
        return np.bincount(self.cell_bin, sums.total)[1:].astype(np.float64)

    def by_region(self, sums: ExactSums) -> FloatArray:
        """Return one of the `sums` of a split, in shape (regions, cells)."""
        return sums.total.reshape(-1, len(self.cell_bin))


def draw_subsample(reader: SurveyReader, size: int, seed: int, *, workers: Workers) -> Subsample:
    """Keep a fair sample of `size` galaxies under each label, and learn any cleaning."""
    galaxies = fair_sample(reader, size, seed, workers)
    if not len(galaxies):
        read, reasons = galaxies.counts.read, why_dropped(galaxies.counts)
        raise InputError(f"no galaxy is left of {read:,} rows; {reasons}", key="wide")
    require_bands(galaxies, reader.bands, key="wide")
    refuse_outlying_weights(galaxies.weight, "wide")
    photometry = galaxies.flux, galaxies.flux_err
    weight = cancel_negative_weights(galaxies.weight, *photometry, label=galaxies.label)
    galaxies = replace(galaxies, weight=weight)
    if not weight.any():
        raise InputError("the selected galaxies have no positive weight", key="wide.weight")
    labels, cleaning = _filled_labels(galaxies, reader), reader.cleaning
    if reader.selection.cleaning is not None and cleaning is None:
        # The lowest ranks of all labels together are among the lowest of each: a fair sample.
        pooled = galaxies.take(lowest_ranks(galaxies.row, size, seed))
        cleaning = _train_cleaning(pooled, reader.selection.cleaning, reader.bands, seed)
        galaxies = galaxies.take(~cleaning.removes(galaxies.flux, galaxies.flux_err))
        labels = _filled_labels(galaxies, reader)
    return Subsample(galaxies, labels, cleaning)


def count_cells(subsample: Subsample, maps: WideMaps) -> IntArray:
    """Return how many galaxies of the `subsample` are in each cell of the one wide map.

    The process that leads a cluster does this, and it may have no GPU.
    """
    return np.bincount(maps.assign(subsample.galaxies, "cpu")[1], minlength=maps.starts[-1])


def assign_survey(
    folder: Path,
    reader: SurveyReader,
    maps: WideMaps,
    bins: ExpectedBins,
    regions: Sequence[Regions],
    device: Device,
    *,
    workers: Workers,
) -> CellSums:
    """Assign every galaxy, keeping the cells in `folder`. Chunks already there are not redone."""
    chunks = reader.catalog.table.chunks(workers.chunk_rows)
    read = partial(_read_chunk, folder, reader)
    assign = partial(_assign_chunk, folder, maps, bins, regions, device)
    by_chunk = workers.read_and_map("Assigning galaxies", read, assign, chunks)
    sums: CellSums = reduce(_added, by_chunk)
    sums.sizes.refuse_outliers("wide")
    if reader.catalog.settings.id and not are_apart(sums.id_ranges):
        parts = [folder / name for name in sums.parts]
        refuse_repeats(parts, reader.catalog.table, map=workers.mapper("Checking the IDs"))
    return sums


def _filled_labels(galaxies: WideGalaxies, reader: SurveyReader) -> list[int]:
    return all_labels(np.unique(galaxies.label[galaxies.weight > 0]).tolist(), reader.column_bins)


def _train_cleaning(
    galaxies: WideGalaxies, settings: CleaningConfig, bands: Sequence[str], seed: int
) -> Cleaning:
    return learn_cleaning(
        galaxies.flux,
        galaxies.flux_err,
        galaxies.photo_z,
        photo_z_err=galaxies.photo_z_err,
        second_photo_z=galaxies.second_photo_z,
        shape=settings.shape,
        rule=CleaningRule(settings.threshold, settings.max_fraction, settings.min_galaxies),
        bands=bands,
        seed=seed,
    )


def _record_path(folder: Path, chunk: Chunk) -> Path:
    return folder / f"part-{chunk.start:012d}-{chunk.stop:012d}.npz"


def _read_chunk(
    folder: Path, reader: SurveyReader, chunk: Chunk
) -> CellSums | tuple[WideGalaxies, IntArray]:
    """Return a finished chunk's sums, or else its galaxies and what the selection removed."""
    stored = records.load(_record_path(folder, chunk), CellSums)
    if stored is not None and all(is_whole(folder / part) for part in stored.parts):
        return stored
    return reader.read_and_tally(chunk)


def _assign_chunk(
    folder: Path,
    maps: WideMaps,
    bins: ExpectedBins,
    regions: Sequence[Regions],
    device: Device,
    chunk: Chunk,
    read: CellSums | tuple[WideGalaxies, IntArray],
) -> CellSums:
    if isinstance(read, CellSums):
        return read
    galaxies, removed = maps.within(read[0]), read[1]
    map_index, cell = maps.assign(galaxies, device)
    place, n_cells = maps.starts[map_index] + cell, int(maps.starts[-1])
    finished = _record_path(folder, chunk)
    part = finished.with_suffix(".parquet")
    if len(galaxies):
        write_part(_assignments(galaxies, cell, bins.cell_bin.astype(np.int16)[place]), part)

    by_region = []
    for split, column in zip(regions, galaxies.regions, strict=True):
        assert column is not None
        within, size = split.locate(column) * n_cells + place, len(split.names) * n_cells
        by_region.append(_weight_sums(galaxies, within, size))
    if by_region:  # Every galaxy is in one region of a split.
        cells = WeightSums(*(each.folded(n_cells) for each in vars(by_region[0]).values()))
    else:
        cells = _weight_sums(galaxies, place, n_cells)
    sums = CellSums(
        galaxies.counts,
        WeightSizes.from_weights(galaxies.weight),
        removed,
        cells,
        _shear_sums(galaxies, place, n_cells),
        tuple(by_region),
        [part.name] if len(galaxies) else [],
        [distinct_range(galaxies.id)] if len(galaxies) else [],
    )
    records.save(finished, sums)
    return sums


def _assignments(galaxies: WideGalaxies, cell: IntArray, bins: Array) -> pa.Table:
    columns = {"row": galaxies.row} | ({} if galaxies.id is None else {"id": galaxies.id})
    columns |= {"wide_cell": cell, "bin": bins, "weight": galaxies.weight}
    learnt = {name: getattr(galaxies, name) for name in ("z_photo", "z_low", "z_high", "gold")}
    columns |= {name: values for name, values in learnt.items() if values is not None}
    return pa.table(columns)


def _weight_sums(galaxies: WideGalaxies, cell: IntArray, n_cells: int) -> WeightSums:
    sums = (sum_exactly(cell, term, n_cells) for term in (galaxies.weight, galaxies.weight**2))
    return WeightSums(count_exactly(cell, n_cells), *sums)


def _shear_sums(galaxies: WideGalaxies, cell: IntArray, n_cells: int) -> ShearSums:
    total = partial(sum_exactly, cell, n_cells=n_cells)
    weight = np.ones(len(cell)) if galaxies.shear_weight is None else galaxies.shear_weight
    if galaxies.e1 is None or galaxies.e2 is None:
        return ShearSums(total(weight), total(weight**2), None, None)
    squared = galaxies.e1**2 + galaxies.e2**2
    measured = squared < MAX_ELLIPTICITY**2
    shapes = np.where(measured, weight**2, 0), np.where(measured, weight**2 * squared, 0)
    return ShearSums(*map(total, (weight, weight**2, *shapes)))


def _added(first: Any, second: Any) -> Any:
    """Add two chunks' `CellSums`, field by field."""
    if isinstance(first, CellSums | WeightSums | ShearSums):
        return type(first)(*map(_added, vars(first).values(), vars(second).values()))
    if isinstance(first, tuple):
        return tuple(map(_added, first, second))
    return None if first is None else first + second
