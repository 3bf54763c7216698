"""The hypercube of a run's zero points and redshift biases, and what each point of it does."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.photometry import flux_ratio
from phenoz.pipeline.deep.sample import BinSubset, DeepSample
from phenoz.pipeline.maps import DeepMap
from phenoz.runtime.workers import Workers
from phenoz.seeds import Stream, stream_seed
from phenoz.simd.devices import Device
from phenoz.som import SOMF
from phenoz.uncertainty.factored import one_hot, scale_rows
from phenoz.uncertainty.hypercube import latin_hypercube
from phenoz.uncertainty.response import FixedBins

#: The DES deep fields' zero-point errors, in magnitudes (Giannini et al. 2025, Section 4.2).
DES_SIGMA = {"u": 0.055, "j": 0.008, "h": 0.008, "k": 0.008, "ks": 0.008}
OTHER_SIGMA = 0.005
#: Galaxies times points. Fewer are assigned sooner than their table's kernel is compiled, and the
#: table of more, at about 0.7 bytes each, takes too much memory.
MIN_TABLE, MAX_TABLE = 10**6, 5 * 10**8
TASK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Moves:
    """The other cells to which some galaxies of one field move, at every point.

    Attributes
    ----------
    rows
        The galaxies' places in their sample.
    moved
        For each point, a bit for each galaxy.
    cells, starts
        The new cells, point after point, and where each point's start.
    """

    rows: IntArray
    moved: IntArray
    cells: IntArray
    starts: IntArray

    def apply(self, point: int, cell: IntArray) -> None:
        """Move the sample's galaxies in `cell`."""
        moved = np.unpackbits(self.moved[point], count=len(self.rows)).view(bool)
        cell[self.rows[moved]] = self.cells[self.starts[point] : self.starts[point + 1]]


@dataclass(frozen=True, eq=False)
class Perturbations:
    """The hypercube, which has one point where there is nothing to perturb.

    Attributes
    ----------
    offsets
        Shape (points, fields, bands), in magnitudes.
    normals
        Shape (points, columns), for the redshifts.
    shifts
        For each pair of maps, how far each column moves each redshift.
    tables
        The moves of each pair that is `tabulated`.
    """

    offsets: FloatArray
    normals: FloatArray
    shifts: list[sparse.csr_array]
    device: Device
    tables: dict[FixedBins, list[Moves]] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, deep: DeepSample) -> Self:
        """Lay out the hypercube."""
        sigma, settings = _zero_point_sigma(config, deep), config.uncertainty
        shifts = [_shifts(config, deep, members) for members in deep.members]
        used = np.unique(np.concatenate([each.indices for each in shifts]))
        shifts = [each[:, used] for each in shifts]
        free = int(np.count_nonzero(sigma))
        points = min(settings.points, settings.realizations) if free + len(used) else 1
        rng = np.random.default_rng(stream_seed(config.seed, Stream.HYPERCUBE))
        cube = latin_hypercube(points, free + len(used), rng)
        offsets = np.zeros((points, *sigma.shape))
        offsets[:, sigma > 0] = cube[:, :free] * sigma[sigma > 0]
        return cls(offsets, cube[:, free:], shifts, config.compute.device)

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.offsets)

    def tabulated(
        self, pairs: list[FixedBins], deep_maps: list[DeepMap], deep: Galaxies, workers: Workers
    ) -> Self:
        """Find the cells at all points at once, which under SOMF is much the cheaper way."""
        tables, room, step = {}, MAX_TABLE, max(TASK_CELLS // self.points, 1)
        for bins, deep_map in zip(pairs, deep_maps, strict=True):
            fields = np.flatnonzero(self.offsets.any(axis=(0, 2)))
            members = [np.flatnonzero(bins.fields.index == index) for index in fields]
            size = self.points * sum(map(len, members))
            if not (isinstance(deep_map.som.metric, SOMF) and MIN_TABLE <= size <= room):
                continue
            tasks = [
                partial(_moves, bins, deep_map, deep, self.offsets[:, index], own[at : at + step])
                for index, own in zip(fields, members, strict=True)
                for at in range(0, len(own), step)
            ]
            tables[bins], room = workers.run("Shifting the zero points", tasks), room - size
        return replace(self, tables=tables)

    def reassigned(
        self, point: int, bins: FixedBins, deep_map: DeepMap, deep: Galaxies
    ) -> FixedBins:
        """Return a pair's estimate with its deep galaxies in the cells that the offsets give."""
        if bins in self.tables:
            cell = bins.sample.deep_cell.copy()
            for moves in self.tables[bins]:
                moves.apply(point, cell)
            return replace(bins, sample=bins.sample.on_deep_cells(cell))
        offsets, index = self.offsets[point], bins.fields.index
        moved = np.flatnonzero(offsets.any(axis=1)[index])
        if not len(moved):
            return bins
        scale, rows = flux_ratio(-offsets)[index[moved]], bins.galaxies[moved]
        cell, z = bins.sample.deep_cell.copy(), bins.sample.redshifts.point[moved]
        flux, flux_err = deep.flux[rows] * scale, deep.flux_err[rows] * scale
        cell[moved] = deep_map.assign(flux, flux_err, z, threads=1, device=self.device)
        return replace(bins, sample=bins.sample.on_deep_cells(cell))

    def redshift_shift(self, point: int, pair: int) -> FloatArray:
        """Return how far each of a pair's redshifts moves."""
        return self.shifts[pair] @ self.normals[point]


def _moves(
    bins: FixedBins, deep_map: DeepMap, deep: Galaxies, offsets: FloatArray, rows: IntArray
) -> Moves:
    galaxies, z = bins.galaxies[rows], bins.sample.redshifts.point[rows]
    flux, flux_err = deep.flux[galaxies], deep.flux_err[galaxies]
    cells = deep_map.assign_rescaled(flux, flux_err, z, flux_ratio(-offsets))
    moved = cells != bins.sample.deep_cell[rows]
    return Moves(
        rows,
        np.packbits(moved, axis=1),
        cells[moved].astype(np.min_scalar_type(-deep_map.som.n_cells)),
        np.append(0, np.cumsum(moved.sum(axis=1))),
    )


def _zero_point_sigma(config: Config, deep: DeepSample) -> FloatArray:
    settings, names = config.uncertainty.zero_points, list(config.deep.areas)
    sigma = np.zeros((len(names), len(config.deep.bands)))
    if settings is None:
        return sigma
    field = deep.candidates.field
    sigma[np.unique(field)] = [
        settings.sigma.get(band, DES_SIGMA.get(band.lower(), OTHER_SIGMA))
        for band in config.deep.bands
    ]
    if settings.reference is None:
        sigma[np.bincount(field[np.isfinite(deep.point)]).argmax()] = 0
    elif names.index(str(settings.reference)) in field:
        sigma[names.index(str(settings.reference))] = 0
    else:
        raise InputError(
            f'no galaxy in use is in "{settings.reference}"',
            key="uncertainty.zero_points.reference",
        )
    return sigma


def _shifts(config: Config, deep: DeepSample, members: BinSubset) -> sparse.csr_array:
    """Return a column for each cell of each bias map, and one for any bias that is left in."""
    coherence, candidates, count = (
        config.uncertainty.redshift_bias,
        deep.candidates,
        len(members.galaxies),
    )
    columns = [sparse.csr_array((count, 1))]
    for index, found in enumerate(candidates.bias_maps if coherence else []):
        if found is None:
            continue
        own = (members.source == index) & (members.redshifts.point > 0)
        cell = found.cell(
            candidates.magnitude[members.galaxies], candidates.z[members.galaxies, index]
        )
        column = cell * (coherence == "cell" and found.by_cell)
        columns.append(
            scale_rows(-found.scatter.ravel()[cell] * own, one_hot(column, found.scatter.size))
        )
        if not config.calibration.subtracts_bias:
            columns.append(sparse.csr_array((found.bias.ravel()[cell] * own)[:, None]))
    return sparse.hstack(columns, format="csr")
