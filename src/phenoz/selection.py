"""The selection of a lens sample, as for MagLim++ (Giannini et al. 2025, Section 2.1).

There are three cuts: magnitude limits that slide with photo-z (Eq 1), a colour cut against stars,
and the cleaning, which removes the cells of a map in which the photo-z is unreliable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.nz import ONE_SIGMA_QUANTILES
from phenoz.som import SOM

__all__ = [
    "Cleaning",
    "CleaningRule",
    "clean_cells",
    "is_star",
    "learn_cleaning",
    "within_magnitude_limits",
]

#: By default the cleaning map is a square of at most this side, with this many galaxies to a cell.
CLEANING_SIDE, GALAXIES_PER_CLEANING_CELL = 32, 50


def within_magnitude_limits(
    magnitude: FloatArray, photo_z: FloatArray, *, bright: float, intercept: float, slope: float
) -> BoolArray:
    """Return which galaxies have ``bright < magnitude < intercept + slope * photo_z`` (Eq 1).

    Parameters
    ----------
    magnitude, photo_z
        Shape (galaxies,). A galaxy with NaN in either fails.
    bright, intercept
        In magnitudes. MagLim++ has 17.5 and 18, in the i band.
    slope
        In magnitudes per unit redshift. MagLim++ has 4.

    Returns
    -------
    BoolArray
        Shape (galaxies,); True for galaxies to keep.
    """
    return (magnitude > bright) & (magnitude < intercept + slope * photo_z)


def is_star(r: FloatArray, z: FloatArray, w1: FloatArray, lines: FloatArray) -> BoolArray:
    """Return which objects are no redder in z - W1 than their line in r - z.

    Parameters
    ----------
    r, z, w1
        Magnitudes in these bands, of shape (objects,). An object with a NaN is not a star.
    lines
        Shape (objects, 2): the slope of each object's line, and its intercept in magnitudes.

    Returns
    -------
    BoolArray
        Shape (objects,); True for stars.
    """
    return z - w1 <= lines[:, 0] * (r - z) + lines[:, 1]


@dataclass(frozen=True)
class CleaningRule:
    """Which cells the cleaning removes.

    Attributes
    ----------
    threshold
        Only cells that score above this many standard deviations are removed, the worst first.
    max_fraction
        The largest fraction of the galaxies that may be removed.
    min_galaxies
        A cell with fewer galaxies is not judged, and so is kept.
    """

    threshold: float = 3.0
    max_fraction: float = 0.024
    min_galaxies: int = 20


@dataclass(frozen=True, eq=False)
class Cleaning:
    """A fixed cut, which removes the galaxies in some cells of a map.

    Attributes
    ----------
    som
        The map.
    score
        Shape (cells,): how dispersed each cell's photo-z is, in standard deviations above the
        median cell's. It is NaN for a cell that was not judged.
    removed
        Shape (cells,); True for the cells that are removed.
    """

    som: SOM
    score: FloatArray
    removed: BoolArray

    def removes(self, flux: FloatArray, flux_err: FloatArray) -> BoolArray:
        """Return which galaxies lie in a removed cell.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in the units and order of the map.

        Returns
        -------
        BoolArray
            Shape (galaxies,); True for galaxies to remove.
        """
        return self.removed[self.som.assign(flux, flux_err, threads=1, device="cpu")]


def learn_cleaning(
    flux: FloatArray,
    flux_err: FloatArray,
    photo_z: FloatArray,
    *,
    photo_z_err: FloatArray | None = None,
    second_photo_z: FloatArray | None = None,
    shape: Sequence[int] | None = None,
    rule: CleaningRule = CleaningRule(),
    bands: Sequence[str] | None = None,
    seed: int = 0,
) -> Cleaning:
    """Train a map, and choose the cells to remove from it as `clean_cells` does.

    The galaxies should be a fair sample of all the tomographic bins, after the other cuts.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), in any one unit of flux. Each galaxy needs an observed band.
    photo_z
        Shape (galaxies,): the estimate of redshift that defines the bins.
    photo_z_err, second_photo_z
        Shape (galaxies,): its error, and another estimate. Negative or NaN means unknown.
    shape
        Rows and columns of the map. By default it is the largest square that has 50 galaxies to
        a cell, up to 32 x 32.
    rule
        Which cells to remove.
    bands
        Names of the bands, which the map keeps.
    seed
        Fixes the map.

    Returns
    -------
    Cleaning
        The cut, which can be applied to any number of galaxies.
    """
    side = min(max(math.isqrt(len(flux) // GALAXIES_PER_CLEANING_CELL), 1), CLEANING_SIDE)
    shape = (side, side) if shape is None else shape
    som = SOM.train(flux, flux_err, shape=shape, seed=seed, bands=bands)
    return clean_cells(
        som,
        som.assign(flux, flux_err, device="cpu"),
        photo_z,
        photo_z_err=_negative_as_nan(photo_z_err),
        second_photo_z=_negative_as_nan(second_photo_z),
        rule=rule,
    )


def clean_cells(
    som: SOM,
    cell: IntArray,
    photo_z: FloatArray,
    *,
    photo_z_err: FloatArray | None = None,
    second_photo_z: FloatArray | None = None,
    rule: CleaningRule = CleaningRule(),
) -> Cleaning:
    """Choose the cells to remove from a map that is already trained.

    Up to three measures of dispersion, each over 1 + z, are standardised across the cells: the
    spread of the photo-z, its median error, and the spread of its difference from a second
    estimate. A cell's score is the largest of them.

    Parameters
    ----------
    som
        The map.
    cell
        Shape (galaxies,): the cells of a fair sample of the galaxies, none of them `NO_CELL`.
    photo_z
        Shape (galaxies,): the estimate of redshift that defines the bins.
    photo_z_err, second_photo_z
        Shape (galaxies,): its error, and another estimate. NaN means unknown.
    rule
        Which cells to remove.

    Returns
    -------
    Cleaning
        The cut on `som`.

    Notes
    -----
    Giannini et al. name three measures without defining them, so these definitions are ours. A
    spread is the half-width of the central 68%, and a measure is standardised by its median and its
    median absolute deviation. Cells that score above the rule's threshold are removed, worst first,
    until the next would take the loss past its largest share of the galaxies.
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


def _negative_as_nan(values: FloatArray | None) -> FloatArray | None:
    return None if values is None else np.where(values >= 0, values, np.nan)


def _cell_quantiles(
    cell: IntArray, values: FloatArray, levels: tuple[float, ...], n_cells: int, least: int
) -> FloatArray:
    """Return shape (levels, cells), NaN for a cell with under `least` finite values."""
    cell, values = cell[np.isfinite(values)], values[np.isfinite(values)]
    count = np.bincount(cell, minlength=n_cells)
    if not np.any(count >= least):
        return np.full((len(levels), n_cells), np.nan)
    place = np.cumsum(count) - count + np.outer(levels, count - 1)
    quantiles = np.interp(place, np.arange(len(values)), values[np.lexsort((values, cell))])
    return np.where(count >= least, quantiles, np.nan)


def _standardised(measure: FloatArray) -> FloatArray:
    judged = measure[np.isfinite(measure)]
    scale = np.median(np.abs(judged - np.median(judged))) / ndtri(0.75) if judged.size > 1 else 0
    return (measure - np.median(judged)) / scale if scale > 0 else np.full(len(measure), np.nan)
