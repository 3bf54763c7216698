"""Weights that give a bin's redshifts the bin's own mean of what photometry says about redshift.

A deep cell is blind to which of its colours matter for redshift, and its few spectra may lie to one
side of it. The learnt p(z) gives every deep galaxy a predicted redshift. The weights of those with
spectra are tilted, as little as possible, until that prediction and the magnitude are distributed
as they are over the whole bin (entropy balancing; Hainmueller 2012). The estimate stays a weighted
histogram of real redshifts, and a poor prediction only makes the tilt less useful.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from phenoz.arrays import FloatArray, IntArray

#: The prediction's effect may change its slope here, in deviations: a normal's quartiles.
KNOTS = np.array([-0.674, 0.0, 0.674])
#: Holds the tilt back where no spectrum is like the rest. One over their number is added.
RIDGE = 0.003
#: In deviations, so that one wild galaxy cannot take a bin's weight.
CLIP = 6.0
#: The same for a tilt in redshift itself, which must not rest on a few outliers.
SHIFT_CLIP = 2.0


@dataclass(frozen=True, eq=False)
class Balance:
    """What one bin was balanced on.

    Attributes
    ----------
    centre, scale
        Shape (2,): the mean and deviation of the bin's predictions and magnitudes.
    ridge
        The penalty on the tilt.
    """

    centre: FloatArray
    scale: FloatArray
    ridge: float

    def features(self, proxies: FloatArray) -> FloatArray:
        """Return what is balanced, of shape (galaxies, 5), for `proxies` of shape (galaxies, 2)."""
        columns = zip(proxies.T, self.centre, self.scale, strict=True)
        scaled = [((x - centre) / scale).clip(-CLIP, CLIP) for x, centre, scale in columns]
        return np.array([*scaled, *(np.maximum(scaled[0] - knot, 0) for knot in KNOTS)]).T


def balance(
    weight: FloatArray, whole: FloatArray, proxies: FloatArray, rows: IntArray | None = None
) -> tuple[FloatArray, Balance]:
    """Tilt the weights of one bin's redshifts.

    Parameters
    ----------
    weight
        Shape (galaxies,): each one's weight in the estimate, which is zero without a redshift.
    whole
        Shape (galaxies,): each one's weight in the bin, with a redshift or not, in any unit.
    proxies
        Shape (galaxies, 2): the predicted ln(1 + z), out of fold, and a magnitude.
    rows
        The indices of the galaxies that `weight` is given for, if it is not given for all.

    Returns
    -------
    weight : FloatArray
        With the same shape, the same sum and the same zeros.
    balanced_on : Balance
        What the errors need to follow the tilt.
    """
    known, members = np.flatnonzero(weight != 0), np.flatnonzero(whole != 0)
    if not len(known):
        return weight, Balance(np.zeros(2), np.ones(2), RIDGE)
    share, prior = whole[members], weight[known] / weight.sum()
    share /= share.sum()
    in_bin = np.asfortranarray(proxies.take(members, axis=0))
    centre = share @ in_bin
    scale = np.sqrt(share @ (in_bin - centre) ** 2).clip(min=1e-6)
    balanced_on = Balance(centre, scale, RIDGE + prior @ prior)
    excess = balanced_on.features(proxies.take(known if rows is None else rows[known], axis=0))
    excess -= share @ balanced_on.features(in_bin)
    penalty, log_prior = balanced_on.ridge * np.eye(excess.shape[1]), np.log(prior)

    def loss(exponents: FloatArray) -> tuple[float, FloatArray]:
        tilt = excess @ exponents
        tilted = prior * np.exp(tilt - tilt.max())
        value = tilt.max() + np.log(tilted.sum()) + exponents @ penalty @ exponents / 2
        return value, tilted @ excess / tilted.sum() + penalty @ exponents

    def curvature(exponents: FloatArray) -> FloatArray:
        weighted = excess.T * special.softmax(log_prior + excess @ exponents)
        return weighted @ excess - np.outer(*[weighted.sum(axis=1)] * 2) + penalty

    start = np.zeros(excess.shape[1])
    best = optimize.minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-6)
    balanced = np.zeros(len(weight))
    balanced[known] = weight.sum() * special.softmax(log_prior + excess @ best.x)
    return balanced, balanced_on


def shifted(weight: FloatArray, z: FloatArray, shift: float) -> FloatArray:
    """Tilt the weights of one bin in redshift, so that its mean moves.

    Parameters
    ----------
    weight, z
        Shape (galaxies,): weights that sum to one, and redshifts, NaN only without weight.
    shift
        The change in the mean, to first order. At most half of the bin's deviation is applied.

    Returns
    -------
    FloatArray
        Shape (galaxies,), summing to one.
    """
    offset = np.nan_to_num(z - weight @ np.nan_to_num(z))
    deviation = np.sqrt(weight @ offset**2)
    if deviation == 0:
        return weight
    held = offset.clip(-SHIFT_CLIP * deviation, SHIFT_CLIP * deviation)
    shift = np.clip(shift, -deviation / 2, deviation / 2)
    tilted = weight * np.exp(shift * held / (weight @ (held * offset)))
    return tilted / tilted.sum()
