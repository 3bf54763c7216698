"""The redshifts of each cell of the two maps, for diagnostics."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.sample import CalibrationSample


@dataclass(frozen=True, eq=False)
class CellRedshifts:
    """Per cell: the galaxies with redshifts, and the mean and scatter of p(z), NaN if unknown."""

    count: IntArray
    mean: FloatArray
    sigma: FloatArray


def deep_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Summarise p(z | deep cell)."""
    count = np.bincount(sample.deep_cell[sample.has_redshift], minlength=sample.n_deep)
    moments = sample.deep_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, shown=count > 0)


def wide_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Summarise p(z | wide cell) (Campos et al. 2024, Eq 8, with p(z | deep cell))."""
    linked = sample.links[np.flatnonzero(sample.has_redshift)]
    count = np.bincount(linked.indices, minlength=sample.n_wide)
    moments = sample.wide_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, shown=sample.injected_weight > 0)


def _moments(sample: CalibrationSample) -> FloatArray:
    return np.column_stack([sample.redshifts.moment(1), sample.redshifts.moment(2)])


def _summarise(count: IntArray, moments: FloatArray, *, shown: BoolArray) -> CellRedshifts:
    mean, square = np.where(shown, moments.T, np.nan)
    return CellRedshifts(count, mean, np.sqrt(np.maximum(square - mean**2, 0)))
