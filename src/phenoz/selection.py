"""The selection of a lens sample, as for MagLim++ (Giannini et al. 2025, Section 2.1)."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import median_abs_deviation

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.nz import ONE_SIGMA_QUANTILES
from phenoz.som import SOM


@dataclass(frozen=True)
class CleaningRule:
    """Cells that score above `threshold` go, worst first, up to `max_fraction` of the galaxies.

    A cell with fewer than `min_galaxies` is not judged.
    """

    threshold: float = 3.0
    max_fraction: float = 0.024
    min_galaxies: int = 20


@dataclass(frozen=True, eq=False)
class Cleaning:
    """A frozen cut: a map, each cell's score (NaN if not judged), and the cells removed."""

    som: SOM
    score: FloatArray
    removed: BoolArray

    def removes(self, flux: FloatArray, flux_err: FloatArray) -> BoolArray:
        """Return which galaxies lie in a removed cell."""
        return self.removed[self.som.assign(flux, flux_err, threads=1, device="cpu")]


def train_cleaning(
    som: SOM,
    cell: IntArray,
    photo_z: FloatArray,
    *,
    photo_z_err: FloatArray | None = None,
    second_photo_z: FloatArray | None = None,
    rule: CleaningRule = CleaningRule(),
) -> Cleaning:
    """Choose the cells to remove, from a fair sample of the galaxies and their cells on `som`.

    Up to three measures of dispersion, each over 1 + z, are standardised across the cells: the
    spread of the photo-z, its median error, and the spread of its difference from a second
    estimate. A cell's score is its largest.
    """

    def quantiles(values: FloatArray, levels: tuple[float, ...]) -> FloatArray:
        return _cell_quantiles(cell, values, levels, som.n_cells, rule.min_galaxies)

    def spread(values: FloatArray) -> FloatArray:
        low, high = quantiles(values, ONE_SIGMA_QUANTILES)
        return (high - low) / 2

    measures = [spread(np.log1p(photo_z))]
    if photo_z_err is not None:
        measures.append(quantiles(photo_z_err / (1 + photo_z), (0.5,))[0])
    if second_photo_z is not None:
        measures.append(spread((photo_z - second_photo_z) / (1 + photo_z)))
    score = np.fmax.reduce([_standardised(measure) for measure in measures])

    worst_first = np.argsort(-score, kind="stable")
    share = np.cumsum(np.bincount(cell, minlength=som.n_cells)[worst_first]) / len(cell)
    removed = np.zeros(som.n_cells, dtype=bool)
    removed[worst_first] = (score[worst_first] > rule.threshold) & (share <= rule.max_fraction)
    return Cleaning(som, score, removed)


def _cell_quantiles(
    cell: IntArray, values: FloatArray, levels: tuple[float, ...], n_cells: int, least: int
) -> FloatArray:
    """Return shape (levels, cells), NaN for a cell with under `least` finite values."""
    cell, values = cell[np.isfinite(values)], values[np.isfinite(values)]
    count = np.bincount(cell, minlength=n_cells)
    if not np.any(count >= least):
        return np.full((len(levels), n_cells), np.nan)
    place = np.cumsum(count) - count + np.outer(levels, count - 1)
    found = np.interp(place, np.arange(len(values)), values[np.lexsort((values, cell))])
    return np.where(count >= least, found, np.nan)


def _standardised(measure: FloatArray) -> FloatArray:
    judged = measure[np.isfinite(measure)]
    scale = median_abs_deviation(judged, scale="normal") if judged.size > 1 else 0
    return (measure - np.median(judged)) / scale if scale > 0 else np.full(len(measure), np.nan)


def within_magnitude_limits(
    magnitude: FloatArray, photo_z: FloatArray, *, bright: float, intercept: float, slope: float
) -> BoolArray:
    """Return which galaxies pass the cut that slides with photo-z (Eq 1). NaN does not."""
    return (magnitude > bright) & (magnitude < intercept + slope * photo_z)


def is_star(r: FloatArray, z: FloatArray, w1: FloatArray, lines: FloatArray) -> BoolArray:
    """Return which objects are no redder in z - W1 than their line in r - z.

    `lines` holds each object's slope and intercept. One with a NaN magnitude is not a star.
    """
    return z - w1 <= lines[:, 0] * (r - z) + lines[:, 1]
