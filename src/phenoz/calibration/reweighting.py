"""Whether galaxies with redshifts resemble the rest of their cell, and weights that make them.

Spectra favour bright galaxies and some colours, even within a cell. The weights are exponential
in a few features of the deep photometry, and are the least change that gives galaxies with
redshifts their cells' mean features, on average over the sample (entropy balancing).
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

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
    cells = _Cells(sample)
    knots = np.nanquantile(magnitude, KNOTS)
    features = np.column_stack([magnitude, colours, np.maximum(magnitude[:, None] - knots, 0)])
    residual, unknown = cells.residuals(features), ~np.isfinite(features)
    del features  # At DES's size, each of these arrays takes over 100 MB.
    in_field = sparse.csr_array((sample.galaxy_weight, (field, np.arange(len(field)))))
    for _ in range(FIELD_PASSES if field.any() else 0):
        offsets = ratio(in_field @ residual, in_field.sum(axis=1)[:, None])
        residual -= offsets[field]
        residual[unknown] = np.nan
        residual = cells.residuals(residual)
    scatter = np.sqrt(cells.galaxy_share @ residual**2)
    scaled = cells.residuals(np.clip(ratio(residual, scatter), -CLIP, CLIP))
    calibrating = scaled[cells.known]

    fair = cells.shares(np.ones(len(calibrating)))
    score = fair @ calibrating
    covariance = (scaled.T * cells.chance_variance(fair)) @ scaled
    # Magnitude is tested by itself too, since spectra favour bright galaxies above all.
    tests = [_p_value(score, covariance), _p_value(score[:1], covariance[:1, :1])]
    p_value = min(2 * min(tests), 1.0)

    weight, after = None, fair
    if p_value < FALSE_ALARM:
        tilt = np.exp(calibrating @ cells.balance(calibrating))
        weight, after = np.ones(len(scaled)), cells.shares(tilt)
        weight[cells.known] = tilt
    reported = residual[cells.known, : 1 + colours.shape[1]]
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

    def __init__(self, sample: CalibrationSample) -> None:
        self.sample, self.known = sample, np.flatnonzero(sample.has_redshift)
        self.cell, self.weight = sample.deep_cell[self.known], sample.galaxy_weight[self.known]
        covered = self._sum(self.weight) > 0
        weight = sample.galaxy_weight * covered[sample.deep_cell]
        self.galaxy_share = weight / weight.sum()
        self.cell_share = sample.members @ self.galaxy_share

    def _sum(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.cell, values, self.sample.n_deep).astype(np.float64)

    def residuals(self, features: FloatArray) -> FloatArray:
        """Return features less their cell's mean, or zero where unknown."""
        sample, centred = self.sample, np.empty(features.shape, order="F")
        for feature, residual in zip(features.T, centred.T, strict=True):
            measured = np.isfinite(feature)
            weight = sample.galaxy_weight * measured
            total = sample.members @ (weight * np.where(measured, feature, 0))
            means = ratio(total, sample.members @ weight)
            residual[:] = np.where(measured, feature - means[sample.deep_cell], 0)
        return centred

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
