"""An ensemble as a smooth function of normal variates, which a sampler can move continuously.

The ensemble's hypercube has few points, and sharp data would leave the weight on one or two. So
the prior is learnt from the draws: each element keeps its own distribution, and a Gaussian copula
gives them the draws' covariance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import special

from phenoz.arrays import FloatArray, IntArray

LEARNING_DRAWS = 20_000
#: The normal scores of the quantiles in the table, and the largest that the draws themselves fix.
SCORES, SURE, STEP = np.linspace(-10, 10, 161), 3.25, 0.125
HERMITE_TERMS, BISECTIONS = 8, 20


@dataclass(frozen=True, eq=False)
class LearntPrior:
    """Draws of every bin's elements.

    Attributes
    ----------
    quantiles
        Shape (elements, scores).
    root
        Shape (variates, elements): it turns independent variates into the elements' scores.
    starts
        Each bin's first element.
    """

    quantiles: FloatArray
    root: FloatArray
    starts: IntArray

    @classmethod
    def of(cls, draws: FloatArray, starts: IntArray) -> Self:
        """Learn from draws of shape (draws, elements), in which each bin sums to one."""
        quantiles = _quantiles(draws)
        covariance = np.atleast_2d(np.cov(draws, rowvar=False))
        variance, axes = np.linalg.eigh(_score_correlation(quantiles, covariance))
        # The symmetric root does not depend on the signs that a library gives the axes.
        root = (axes * np.sqrt(variance.clip(min=0))) @ axes.T
        return cls(quantiles, root / np.linalg.norm(root, axis=0), starts)

    def draw(self, variates: FloatArray) -> FloatArray:
        """Return the n(z) of standard normal variates, both of shape (draws, elements)."""
        place = np.clip((variates @ self.root - SCORES[0]) / STEP, 0, len(SCORES) - 1.001)
        below = place.astype(np.intp)
        place -= below
        below += np.arange(len(self.quantiles)) * len(SCORES)
        mass = self.quantiles.take(below)
        mass += place * (self.quantiles.take(below + 1) - mass)
        sizes = np.diff(self.starts, append=mass.shape[1])
        return mass / np.repeat(np.add.reduceat(mass, self.starts, axis=1), sizes, axis=1)


def _quantiles(draws: FloatArray) -> FloatArray:
    """Beyond the draws' reach each quantile function goes on straight, but stays positive."""
    ordered = np.sort(draws.T, axis=1).astype(np.float64)
    table = ordered[:, (special.ndtr(SCORES.clip(-SURE, SURE)) * len(draws)).astype(int)]
    for side in (-1, 1):
        inner, end = table[:, np.searchsorted(SCORES, side * np.array([SURE - 1, SURE]))].T
        table += np.outer(end - inner, (side * SCORES - SURE).clip(min=0))
    return table.clip(min=0) if draws.min() >= 0 else table


def _score_correlation(quantiles: FloatArray, covariance: FloatArray) -> FloatArray:
    """Solve Mehler's series for the correlation of scores that gives that of the elements."""
    order, weight = np.arange(1, HERMITE_TERMS + 1), np.exp(-(SCORES**2) / 2)
    hermite = hermevander(SCORES, HERMITE_TERMS)[:, 1:] / np.sqrt(special.factorial(order))
    series = (quantiles - quantiles[:, [len(SCORES) // 2]]) @ (weight[:, None] * hermite)
    series /= np.linalg.norm(series, axis=1, keepdims=True) + 1e-300
    deviation = np.sqrt(np.diag(covariance)) + 1e-150
    wanted = covariance / deviation / deviation[:, None]
    products = series.T[:, :, None] * series.T[:, None, :]
    low, high = -np.ones_like(wanted), np.ones_like(wanted)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        under = middle * np.polyval(products[::-1], middle) < wanted
        low, high = np.where(under, middle, low), np.where(under, high, middle)
    found = (low + high) / 2 * np.outer(*[series.any(axis=1)] * 2)
    np.fill_diagonal(found, 1)
    return found
