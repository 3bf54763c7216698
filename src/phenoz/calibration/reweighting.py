"""Whether galaxies with redshifts resemble the rest of their cell, and weights that make them.

Spectra favour bright galaxies and some colours, even within a cell. The weights are exponential
in a few features of the deep photometry, and are the least change that gives galaxies with
redshifts their cells' mean features, on average over the sample (entropy balancing).
"""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import optimize, special

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.sample import CalibrationSample

#: The chance that a fair sample is taken for an unfair one, and reweighted.
FALSE_ALARM = 1e-3
#: Magnitude quantiles at which the preference for bright galaxies may change its slope.
KNOTS = (0.25, 0.5, 0.75)
#: Residuals within a cell are clipped at this many deviations, so that no outlier takes over.
CLIP = 3.0
#: Holds the weights back where no galaxy with a redshift is like the rest, and none would do.
RIDGE = 0.02
#: Cells' and fields' means are taken out in turn, this many times.
FIELD_PASSES = 3


@dataclass(frozen=True, eq=False)
class Resemblance:
    """How galaxies with redshifts differ from all the galaxies of their cells.

    Attributes
    ----------
    p_value
        The chance of so large a difference, had redshifts been given at random within each cell.
    offset, offset_after
        Shape (1 + colours,): the mean difference in magnitude and then in each colour, before
        and after the weights.
    scatter
        The scatter of the same within cells.
    weight
        Shape (galaxies,), and 1 where there is no redshift; or None if the sample looks fair.

    Notes
    -----
    Where galaxies with redshifts are unlike their deep cells, with p < 0.001, they are reweighted.
    A weight is the exponential of a linear function of the deep colours and a piecewise linear
    function of magnitude. Offsets between fields are taken out first, since they come from zero
    points.
    """

    p_value: float
    offset: FloatArray
    offset_after: FloatArray
    scatter: FloatArray
    weight: FloatArray | None


def resemblance(
    sample: CalibrationSample, magnitude: FloatArray, colours: FloatArray, field: IntArray
) -> Resemblance:
    """Test whether the galaxies with redshifts are a fair sample of their deep cells.

    Parameters
    ----------
    sample
        The deep galaxies on their maps.
    magnitude, colours
        Shapes (galaxies,) and (galaxies, colours), in magnitudes; NaN if unknown.
    field
        Shape (galaxies,): each one's deep field, from 0. A field's mean offset is left out, since
        it comes from zero points and not from selection.

    Returns
    -------
    Resemblance
        With weights if the p-value is under `FALSE_ALARM`.
    """
    cells = _Cells(sample, field)
    bends = (np.maximum(magnitude - knot, 0) for knot in np.nanquantile(magnitude, KNOTS))
    count = 1 + colours.shape[1] + len(KNOTS)
    # One feature at a time: at DES's size, an array of them all takes over 100 MB.
    scaled, scatter, residuals = np.empty((count, len(field))), np.empty(count), []
    for index, feature in enumerate(chain([magnitude], colours.T, bends)):
        residual = cells.residual(feature)
        scatter[index] = np.sqrt(cells.galaxy_share @ residual**2)
        residuals.append(residual[cells.known])
        scaled[index] = cells.centred(np.clip(residual / (scatter[index] or np.inf), -CLIP, CLIP))
    calibrating = scaled[:, cells.known].T

    fair = cells.shares(np.ones(len(calibrating)))
    score = fair @ calibrating
    scaled *= np.sqrt(cells.chance_variance(fair))
    covariance = scaled @ scaled.T
    # Magnitude is tested by itself too, since spectra favour bright galaxies above all.
    tests = [_p_value(score, covariance), _p_value(score[:1], covariance[:1, :1])]
    p_value = min(2 * min(tests), 1.0)

    weight, after = None, fair
    if p_value < FALSE_ALARM:
        tilt = np.exp(calibrating @ cells.balance(calibrating))
        weight, after = np.ones(len(field)), cells.shares(tilt)
        weight[cells.known] = tilt
    reported = np.transpose(residuals[: 1 + colours.shape[1]])
    return Resemblance(
        p_value, fair @ reported, after @ reported, scatter[: reported.shape[1]], weight
    )


def _p_value(score: FloatArray, covariance: FloatArray) -> float:
    variance, axes = np.linalg.eigh(covariance)
    used = variance > 1e-12
    chi_square = np.sum((score @ axes[:, used]) ** 2 / variance[used])
    return float(special.chdtrc(used.sum(), chi_square)) if used.any() else 1.0


class _Cells:
    """Weighted sums within the deep cells that have redshifts."""

    def __init__(self, sample: CalibrationSample, field: IntArray) -> None:
        self.sample, self.known = sample, np.flatnonzero(sample.has_redshift)
        self.cell, self.weight = sample.deep_cell[self.known], sample.galaxy_weight[self.known]
        covered = self._sum(self.weight) > 0
        weight = sample.galaxy_weight * covered[sample.deep_cell]
        self.galaxy_share = weight / weight.sum()
        self.cell_share = sample.members @ self.galaxy_share
        self.shape = sample.n_deep, int(field.max()) + 1
        self.place = np.ravel_multi_index((sample.deep_cell, field), self.shape)
        self.total = self._table(sample.galaxy_weight)

    def _table(self, values: FloatArray) -> FloatArray:
        """Sum over all the galaxies, by cell and field."""
        return np.bincount(self.place, values, math.prod(self.shape)).reshape(self.shape) * 1.0

    def _sum(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.cell, values, self.sample.n_deep).astype(np.float64)

    def residual(self, feature: FloatArray) -> FloatArray:
        """Return a feature less its cell's mean and its field's offset, or zero where unknown."""
        weight, unknown, total = self.sample.galaxy_weight, ~np.isfinite(feature), self.total
        if unknown.any():
            feature, total = np.where(unknown, 0, feature), self._table(weight * ~unknown)
        sums, offset = self._table(weight * feature), np.zeros(self.shape[1])
        mean = ratio(sums.sum(axis=1), total.sum(axis=1))
        for _ in range(FIELD_PASSES if len(offset) > 1 else 0):
            left = sums - total * (mean[:, None] + offset)
            offset += ratio(left.sum(axis=0), self.total.sum(axis=0))
            mean = ratio(sums.sum(axis=1) - total @ offset, total.sum(axis=1))
        residual = feature - (mean[:, None] + offset).take(self.place)
        residual[unknown] = 0
        return residual

    def centred(self, values: FloatArray) -> FloatArray:
        """Return finite `values` less their cell's mean."""
        sums = self._table(self.sample.galaxy_weight * values).sum(axis=1)
        return values - ratio(sums, self.total.sum(axis=1)).take(self.sample.deep_cell)

    def shares(self, tilt: FloatArray) -> FloatArray:
        """Share each cell out among its galaxies with redshifts."""
        weight = self.weight * tilt
        return weight * ratio(self.cell_share, self._sum(weight))[self.cell]

    def chance_variance(self, shares: FloatArray) -> FloatArray:
        """Return what each galaxy's squared residual adds to the variance of a fair mean."""
        squared_shares = self.sample.members @ self.galaxy_share**2
        excess = np.maximum(self._sum(shares**2) - squared_shares, 0)
        # A cell of n galaxies shows only 1 - 1/n of its variance.
        visible = self.cell_share - ratio(squared_shares, self.cell_share)
        per_share = ratio(excess, np.where(visible > 1e-9 * self.cell_share, visible, 0))
        return self.galaxy_share * per_share[self.sample.deep_cell]

    def balance(self, features: FloatArray) -> FloatArray:
        """Return the exponents whose weights bring the mean of `features` nearest zero."""
        covered = self.cell_share > 0

        def loss(exponents: FloatArray) -> tuple[float, FloatArray]:
            tilt = np.exp(features @ exponents)
            value = self.cell_share[covered] @ np.log(self._sum(self.weight * tilt)[covered])
            slope = self.shares(tilt) @ features
            return value + RIDGE * exponents @ exponents / 2, slope + RIDGE * exponents

        start = np.zeros(features.shape[1])
        return optimize.minimize(loss, start, jac=True, bounds=[(-3, 3)] * len(start)).x
