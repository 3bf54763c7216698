"""The hypercube of a run's zero points and redshift biases, and what each point of it does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.catalog.photometry import flux_ratio
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.deep.sample import DeepSample, Members
from phenoz.pipeline.maps import DeepMap, stream_seed
from phenoz.uncertainty.hypercube import latin_hypercube
from phenoz.uncertainty.response import FixedBins

#: The DES deep fields' zero-point errors, in magnitudes (Giannini et al. 2025, Section 4.2).
DES_SIGMA = {"u": 0.055, "j": 0.008, "h": 0.008, "k": 0.008, "ks": 0.008}
OTHER_SIGMA = 0.005


@dataclass(frozen=True, eq=False)
class Shifts:
    """For each galaxy of a pair of maps: its redshift's scatter, and its hypercube column."""

    scatter: FloatArray
    column: IntArray


@dataclass(frozen=True, eq=False)
class Perturbations:
    """The hypercube, which has one point where there is nothing to perturb.

    Attributes
    ----------
    offsets
        Shape (points, fields, bands), in magnitudes.
    normals
        Shape (points, columns): the redshift shifts, in units of their scatter.
    shifts
        For each pair of maps.
    """

    offsets: FloatArray
    normals: FloatArray
    shifts: list[Shifts]

    @classmethod
    def of(cls, config: Config, deep: DeepSample) -> Self:
        """Lay out the hypercube."""
        sigma, settings = _zero_point_sigma(config, deep), config.uncertainty
        shifts = [_shifts(config, deep, members) for members in deep.members]
        used = np.unique(np.concatenate([each.column[each.scatter > 0] for each in shifts]))
        shifts = [replace(each, column=np.searchsorted(used, each.column)) for each in shifts]
        free = int(np.count_nonzero(sigma))
        points = min(settings.points, settings.realizations) if free + len(used) else 1
        rng = np.random.default_rng(stream_seed(config.seed, 2))
        cube = latin_hypercube(points, free + len(used), rng)
        offsets = np.zeros((points, *sigma.shape))
        offsets[:, sigma > 0] = cube[:, :free] * sigma[sigma > 0]
        return cls(offsets, cube[:, free:], shifts)

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.offsets)

    def reassigned(
        self, point: int, bins: FixedBins, deep_map: DeepMap, deep: Galaxies
    ) -> FixedBins:
        """Return a pair's estimate with its deep galaxies in the cells that the offsets give."""
        offsets, field = self.offsets[point], bins.fields.index
        moved = np.flatnonzero(offsets.any(axis=1)[field])
        if not len(moved):
            return bins
        scale, rows = flux_ratio(-offsets)[field[moved]], bins.galaxies[moved]
        cell, z = bins.sample.deep_cell.copy(), bins.sample.redshifts.point[moved]
        flux, flux_err = deep.flux[rows] * scale, deep.flux_err[rows] * scale
        cell[moved] = deep_map.assign(flux, flux_err, z, threads=1)
        return replace(bins, sample=bins.sample.on_deep_cells(cell))

    def redshift_shift(self, point: int, pair: int) -> FloatArray:
        """Return how far each of a pair's redshifts moves."""
        shifts = self.shifts[pair]
        return -shifts.scatter * np.append(self.normals[point], 0)[shifts.column]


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
    else:
        sigma[names.index(str(settings.reference))] = 0
    return sigma


def _shifts(config: Config, deep: DeepSample, members: Members) -> Shifts:
    scatter, column = np.zeros(len(members.galaxies)), np.zeros(len(members.galaxies), np.int64)
    coherence, candidates, start = config.uncertainty.redshift_bias, deep.candidates, 0
    for index, bias_map in enumerate(candidates.bias_maps if coherence else []):
        if bias_map is None:
            continue
        own = np.flatnonzero((members.source == index) & (members.redshifts.point > 0))
        rows = members.galaxies[own]
        cell = bias_map.cell(candidates.magnitude[rows], candidates.z[rows, index])
        scatter[own] = bias_map.scatter.ravel()[cell]
        column[own] = start + cell * (coherence == "cell" and bias_map.measured)
        start += bias_map.scatter.size
    return Shifts(scatter, column)
