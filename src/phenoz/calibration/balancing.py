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

from phenoz.arrays import FloatArray

#: The prediction's effect may change its slope here, in deviations: a normal's quartiles.
KNOTS = np.array([-0.674, 0.0, 0.674])
#: Holds the tilt back where no spectrum is like the rest. One over their number is added.
RIDGE = 0.003
#: In deviations, so that one wild galaxy cannot take a bin's weight.
CLIP = 6.0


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
        scaled = ((proxies - self.centre) / self.scale).clip(-CLIP, CLIP)
        return np.hstack([scaled, np.maximum(scaled[:, :1] - KNOTS, 0)])


def balance(
    weight: FloatArray, whole: FloatArray, proxies: FloatArray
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

    Returns
    -------
    weight : FloatArray
        Shape (galaxies,), with the same sum and the same zeros.
    balanced_on : Balance
        What the errors need to follow the tilt.
    """
    known, members = np.flatnonzero(weight), np.flatnonzero(whole)
    if not len(known):
        return weight, Balance(np.zeros(2), np.ones(2), RIDGE)
    share, prior = whole[members] / whole.sum(), weight[known] / weight.sum()
    centre = share @ proxies[members]
    scale = np.sqrt(share @ (proxies[members] - centre) ** 2).clip(min=1e-6)
    balanced_on = Balance(centre, scale, RIDGE + prior @ prior)
    excess = balanced_on.features(proxies[known]) - share @ balanced_on.features(proxies[members])
    penalty, log_prior = balanced_on.ridge * np.eye(excess.shape[1]), np.log(prior)

    def tilted(exponents: FloatArray) -> FloatArray:
        return special.softmax(log_prior + excess @ exponents)

    def loss(exponents: FloatArray) -> tuple[float, FloatArray]:
        value = special.logsumexp(log_prior + excess @ exponents)
        slope = tilted(exponents) @ excess
        return value + exponents @ penalty @ exponents / 2, slope + penalty @ exponents

    def curvature(exponents: FloatArray) -> FloatArray:
        return np.cov(excess.T, aweights=tilted(exponents), ddof=0) + penalty

    start = np.zeros(excess.shape[1])
    best = optimize.minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-6)
    balanced = np.zeros(len(weight))
    balanced[known] = weight.sum() * tilted(best.x)
    return balanced, balanced_on
