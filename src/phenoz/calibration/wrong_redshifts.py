"""The share of a catalogue's redshifts that are wrong, and taking them out of n(z).

Where the photometry leaves little doubt about a redshift, a wrong one stands out, which gives their
share f and their distribution g(z). If they are unrelated to their galaxies, a bin holds
(1 - f) n(z) + f g(z), which is solved for n(z). Those that follow the truth only widen the errors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize import isotonic_regression

from phenoz.arrays import FloatArray

#: The share of a catalogue, with the narrowest p(z), in which outliers are counted.
NARROWEST = 0.4
#: An outlier is this far from its prediction in ln(1 + z), or as far as half of random ones are.
OUTLIER = 0.15
#: Right redshifts scatter about their predictions as Student's t, with these degrees of freedom.
FREEDOM = 6
#: The relative error from counting only among the narrowest, which are mostly bright.
RELATIVE_ERROR = 0.25
#: The error on a share that the photometry cannot measure: about that of secure spectra.
USUAL_SHARE = 0.01
#: Fewer bands confuse one spectral break with another, so half of their outliers may be right.
ENOUGH_BANDS = 6
MIN_REDSHIFTS = 50
#: The catalogue's own n(z) is the prior for the wrong values, and counts as this many of them. That
#: lets their mean differ from the catalogue's by about a quarter of its standard deviation.
PRIOR_COUNT = 15
#: A floor on the chance that a wrong value is an outlier, so that no outlier stands for very many.
LEAST_SEEN = 0.2
#: Photometry that is fit to calibrate with leaves far fewer outliers than this, beside chance.
UNRELATED = 0.6
#: Wrong values follow the true ones if their slope on the predictions is clear by this many errors.
CLEAR_SLOPE = 3.0
#: Such values may still move a mean, by about this much of what unrelated ones would.
FOLLOWING_HARM = 0.5
#: The correction leaves a redshift this much of its weight, so that draws can give it back.
LEAST_KEPT = 0.05


@dataclass(frozen=True)
class WrongShare:
    """How many of a catalogue's redshifts are not their galaxies'.

    Attributes
    ----------
    share, error
        The share, and its standard deviation.
    least
        What the share exceeds, at about 95% confidence.
    outliers
        The rate of outliers, over that of shuffled redshifts: an upper bound on the share, which is
        near 1 if the redshifts are unrelated to the photometry. None if they are too few to tell.
    unrelated
        Whether that rate is surely over `UNRELATED`.
    following
        From 0 to 1: how far the wrong values follow the true ones, as misidentified lines do.
    """

    share: float = 0.0
    error: float = USUAL_SHARE
    least: float = 0.0
    outliers: float | None = None
    unrelated: bool = False
    following: float = 0.0

    @property
    def diluting(self) -> tuple[float, float]:
        """The share that acts as unrelated values do, and an error that allows for the rest."""
        rest = self.share * self.following
        return self.share - rest, float(np.hypot(self.error, FOLLOWING_HARM * rest))


def measure_wrong_share(
    z: FloatArray, predicted: FloatArray, width: FloatArray, bands: int, *, exchanged: bool = False
) -> tuple[WrongShare, FloatArray]:
    """Count the redshifts of one catalogue that its galaxies' photometry rules out.

    Right redshifts are outliers too, the more so the fewer the bands. Their expected number is
    taken off, and where it is large the share is corrected less and its error is wider.

    Parameters
    ----------
    z
        Shape (galaxies,): the catalogue's redshifts, all finite.
    predicted, width
        Shape (galaxies,): the median and the width of each one's p(z) in ln(1 + z), out of fold.
    bands
        The number of bands that p(z) was learnt from.
    exchanged
        Whether the wrong values are known to be other rows', so that their spread is not learnt.

    Returns
    -------
    wrong : WrongShare
        With no correction if there are under `MIN_REDSHIFTS`, or no colours.
    spread : FloatArray
        Shape (galaxies,), with a mean of one: weights under which `z` is distributed as the wrong
        values are.
    """
    if len(z) < MIN_REDSHIFTS or bands < 2:
        return WrongShare(), np.ones(len(z))
    log_z, narrow = np.log1p(z), width <= np.quantile(width, NARROWEST)
    residual = np.abs(log_z - predicted)[narrow]
    levels = (np.arange(MIN_REDSHIFTS) + 0.5) / MIN_REDSHIFTS
    typical = np.quantile(predicted[narrow], levels)
    shuffled = np.abs(np.quantile(log_z, levels) - typical[:, None])
    limit = min(OUTLIER, float(np.median(shuffled)))
    is_outlier = narrow & (np.abs(log_z - predicted) >= limit)
    chance, count = np.mean(shuffled >= limit), np.sum(is_outlier)
    outliers = count / len(residual) / chance
    scatter = np.median(residual) / special.stdtrit(FREEDOM, 0.75)
    right = 2 * special.stdtr(FREEDOM, -limit / (scatter + 1e-12)) / chance
    excess = max(outliers - right, 0)
    # A Wiener factor: the excess counts fully only if right outliers are few beside it.
    share = excess**3 / (excess**2 + right**2 + 1e-30)
    doubt = RELATIVE_ERROR * share
    if bands < ENOUGH_BANDS:
        share = doubt = share / 2
    noise = np.hypot(np.sqrt(count + 1) / len(residual) / chance, min(right, outliers))
    error = np.hypot(min(noise, max(excess, USUAL_SHARE)), doubt)
    margin = 2 * np.sqrt(count * (1 - count / len(residual))) / len(residual) / chance
    least, unrelated = max(float(share - margin), 0), bool(outliers - margin > UNRELATED)
    seen = np.mean(np.abs(log_z - typical[:, None]) >= limit, axis=0).clip(min=LEAST_SEEN)
    spread = _spread(is_outlier / seen, 0 if exchanged else share * chance * len(residual))
    # Wrong values that lie further from the predictions than shuffled ones are more often seen.
    scale = float(seen.mean() / np.mean(spread * seen))
    share, error, least = (scale * float(each) for each in (share, error, least))
    following = _following(log_z[is_outlier], predicted[is_outlier], typical, limit)
    return WrongShare(share, error, least, float(outliers), unrelated, following), spread


def _following(
    values: FloatArray, predicted: FloatArray, typical: FloatArray, limit: float
) -> float:
    """Return the outliers' slope on their predictions, beyond that of unrelated values, if clear.

    Those would have a negative slope, since only the ones past `limit` from a prediction are seen.
    """
    if len(values) < PRIOR_COUNT or not predicted.std():
        return 0.0
    seen = np.abs(values[:, None] - typical) >= limit
    pairs = np.broadcast_arrays(typical, values[:, None])
    weight = seen / seen.sum(axis=1, keepdims=True).clip(min=1)
    shuffled = np.cov(pairs[0].ravel(), pairs[1].ravel(), aweights=weight.ravel() + 1e-12)
    by_chance = min(shuffled[0, 1] / (shuffled[0, 0] + 1e-12), 0)
    (slope, _), covariance = np.polyfit(predicted - predicted.mean(), values, 1, cov=True)
    excess, error = slope - by_chance, np.sqrt(covariance[0, 0])
    return float(min(excess / (1 - by_chance), 1)) if excess > CLEAR_SLOPE * error else 0.0


def _spread(stands_for: FloatArray, count: float) -> FloatArray:
    """Return the mean of the wrong values' Dirichlet posterior, once `count` have been seen.

    `stands_for` is zero but for outliers, where it is one over the chance of seeing such a value.
    """
    found = stands_for / (stands_for.mean() or 1)
    return (PRIOR_COUNT + count * found) / (PRIOR_COUNT + count)


@dataclass(frozen=True, eq=False)
class WrongRedshifts:
    """The wrong redshifts of a sample.

    Attributes
    ----------
    share, error
        Shape (galaxies,): the `WrongShare` of the catalogue that gives each one's redshift.
    quantiles
        Shape (levels,): the distribution of the wrong values, at even levels from 0 to 1.
    """

    share: FloatArray
    error: FloatArray
    quantiles: FloatArray

    def corrected(self, weight: FloatArray, z: FloatArray, sigmas: float = 0.0) -> FloatArray:
        """Lower the weights at those redshifts of a bin that are likely to be wrong.

        The bin's cumulative distribution, less that of the wrong values, must not fall. The nearest
        that does not is found by isotonic regression, and keeps the mean wherever it can.

        Parameters
        ----------
        weight
            Shape (galaxies,): the weights in one bin, which are zero without a redshift.
        z
            Shape (galaxies,): the redshifts.
        sigmas
            Errors to add to the share, which stays at zero or more.

        Returns
        -------
        FloatArray
            Shape (galaxies,), with the same sum and the same zeros.
        """
        rows = np.flatnonzero(weight)
        share = weight @ (self.share + sigmas * self.error).clip(0, 0.9) / (weight.sum() or 1)
        if share == 0:
            return weight
        values, place = np.unique(z[rows], return_inverse=True)
        mass = np.bincount(place, weight[rows]) / weight.sum()
        levels, gaps = np.linspace(0, 1, len(self.quantiles)), np.diff(values)
        wrong_below = np.interp(values[:-1] + gaps / 2, self.quantiles, levels)
        below = (np.cumsum(mass)[:-1] - share * wrong_below) / (1 - share)
        below = isotonic_regression(below, weights=gaps).x.clip(0, 1)
        kept = np.maximum(np.diff(below, prepend=0, append=1), LEAST_KEPT * mass)
        corrected = np.zeros(len(weight))
        corrected[rows] = weight[rows] * (kept / kept.sum() / mass)[place]
        return corrected

    def slope(self, weight: FloatArray, z: FloatArray) -> FloatArray:
        """Return the change in the `corrected` weights for one error in the share.

        Parameters
        ----------
        weight, z
            As for `corrected`.

        Returns
        -------
        FloatArray
            Shape (galaxies,).
        """
        if not (error := weight @ self.error):
            return np.zeros(len(weight))
        down = min(float(weight @ self.share / error), 1.0)
        return (self.corrected(weight, z, 1.0) - self.corrected(weight, z, -down)) / (1 + down)
