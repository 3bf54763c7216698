"""Sequential Monte Carlo from the prior to the posterior, by raising the likelihood's power β.

A particle is the normal variates behind one draw. Moves are Crank-Nicolson steps about the
Gauss-Newton approximation to the tempered posterior, and a Metropolis test makes them exact.

The ensemble's hypercube has few points, and sharp data would leave the weight on one or two. So
the prior is learnt from the draws: each element keeps its own distribution, and a Gaussian copula
gives them the draws' covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import optimize, special

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.likelihood import ClusteringLikelihood
from phenoz.errors import InputError


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Equally weighted draws, and how far they can be trusted.

    Attributes
    ----------
    draws
        Shape (draws, elements), in random order.
    effective_samples
        For each bin, the posterior variance of mean z over the Monte Carlo variance of its
        estimate.
    calls
        How many n(z) of all the bins the likelihood was given.
    """

    draws: FloatArray
    effective_samples: FloatArray
    calls: int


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


PARTICLES = 1000
ACCEPTANCE = 0.3
#: Particles move until they keep less than this correlation with where they were.
WHILE_TEMPERING, BURNT_IN, BETWEEN_DRAWS = 0.5, 0.1, 0.5
MAX_MOVES, MAX_TEMPERATURES = 60, 100
#: The least rounds of draws at β = 1, and the most for each round that independent draws need.
MIN_ROUNDS, PATIENCE = 3, 30
_FAR_APART = (
    "the clustering measurements lie far outside what the photometry allows. Check that they are "
    "of these bins, in this order, and check their scales and covariance."
)


def temper(
    prior: LearntPrior,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    *,
    effective_samples: int,
    seed: int,
) -> PosteriorDraws:
    """Draw until every bin's mean redshift has this many effective samples.

    `mean_z`, of shape (elements, bins), turns a draw into its bins' mean redshifts.
    """
    cloud = _Cloud(prior, likelihood, mean_z, np.random.default_rng(seed))
    for _ in range(MAX_TEMPERATURES):
        cloud.heat()
        if cloud.power == 1:
            break
        cloud.wander(WHILE_TEMPERING)
    else:
        raise InputError(_FAR_APART)
    cloud.wander(WHILE_TEMPERING)
    cloud.wander(BURNT_IN)

    kept = []
    for _ in range(PATIENCE * -(-effective_samples // PARTICLES)):
        cloud.wander(BETWEEN_DRAWS)
        kept.append(cloud.mass.astype(np.float32))
        if len(kept) >= MIN_ROUNDS:
            reached = _effective_size(np.array([m @ mean_z for m in kept]), cloud.family)
            if reached.min() >= effective_samples:
                order = cloud.rng.permutation(PARTICLES)
                draws = np.concatenate([mass[order] for mass in reversed(kept)])
                return PosteriorDraws(draws, reached, cloud.calls)
    raise InputError(
        f"the sampler reached only {reached.min():.0f} effective samples: {_FAR_APART}"
    )


@dataclass(frozen=True, eq=False)
class _Guide:
    """A normal distribution that is narrower than the prior, by `widths`, along some `axes`."""

    centre: FloatArray
    axes: FloatArray
    widths: FloatArray

    def scaled(self, offsets: FloatArray, factors: FloatArray) -> FloatArray:
        return offsets + (offsets @ self.axes.T * (factors - 1)) @ self.axes

    def log_prior_ratio(self, variates: FloatArray) -> FloatArray:
        """Return the logarithm of the prior's density over this one, less a constant."""
        along = (variates - self.centre) @ self.axes.T
        return along**2 @ (self.widths**-2 - 1) / 2 - variates @ self.centre


class _Cloud:
    """The particles. Each belongs to the `family` of the prior draw that it descends from."""

    def __init__(
        self,
        prior: LearntPrior,
        likelihood: ClusteringLikelihood,
        mean_z: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self.prior, self.likelihood, self.mean_z, self.rng = prior, likelihood, mean_z, rng
        self.power, self.step, self.calls = 0.0, 0.7, 0
        self.family = np.arange(PARTICLES)
        self.variates = rng.standard_normal((PARTICLES, len(prior.root)))
        self.mass, self.log_likelihood = self._evaluate(self.variates)

    def heat(self) -> None:
        """Raise β as far as halves the effective number of particles, and resample them."""
        spread = self.log_likelihood - self.log_likelihood.max()

        def surplus(rise: float) -> float:
            return 1 / np.sum(special.softmax(rise * spread) ** 2) - PARTICLES / 2

        rise = _largest(surplus, 1 - self.power)
        self.power = 1.0 if rise == 1 - self.power else self.power + rise
        marks = (np.arange(PARTICLES) + self.rng.random()) / PARTICLES
        chosen = np.searchsorted(np.cumsum(special.softmax(rise * spread))[:-1], marks)
        self.variates, self.mass = self.variates[chosen], self.mass[chosen]
        self.log_likelihood, self.family = self.log_likelihood[chosen], self.family[chosen]

    def wander(self, correlation: float) -> None:
        """Move until the means and the likelihood have forgotten where they were."""
        guide, before = self._guide(), self._watched()
        for _ in range(MAX_MOVES):
            accepted = self._move(guide)
            self.step = min(self.step * np.exp(accepted - ACCEPTANCE), 1.0)
            if np.mean(before * self._watched(), axis=0).max() < correlation:
                return

    def _move(self, guide: _Guide) -> float:
        noise = guide.scaled(self.rng.standard_normal(self.variates.shape), guide.widths)
        offsets = np.sqrt(1 - self.step**2) * (self.variates - guide.centre) + self.step * noise
        variates = guide.centre + offsets
        mass, log_likelihood = self._evaluate(variates)
        gain = self.power * (log_likelihood - self.log_likelihood)
        gain += guide.log_prior_ratio(variates) - guide.log_prior_ratio(self.variates)
        taken = -self.rng.exponential(size=PARTICLES) < gain
        self.variates[taken], self.mass[taken] = variates[taken], mass[taken]
        self.log_likelihood[taken] = log_likelihood[taken]
        return float(taken.mean())

    def _guide(self) -> _Guide:
        centre = self.variates.mean(axis=0)
        steps = np.eye(len(centre))
        up, down = (self.likelihood.residuals(self.prior.draw(centre + s)) for s in (steps, -steps))
        self.calls += 2 * len(centre)
        _, slopes, axes = np.linalg.svd((up - down).T / 2, full_matrices=False)
        information = self.power * slopes**2
        told = information > 0.05
        return _Guide(centre, axes[told], (1 + information[told]) ** -0.5)

    def _evaluate(self, variates: FloatArray) -> tuple[FloatArray, FloatArray]:
        mass = self.prior.draw(variates)
        self.calls += len(mass)
        return mass, self.likelihood.evaluate(mass)[1].sum(axis=1)

    def _watched(self) -> FloatArray:
        values = np.column_stack([self.mass @ self.mean_z, self.log_likelihood])
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)


def _largest(surplus: Callable[[float], float], limit: float) -> float:
    return limit if surplus(limit) >= 0 else optimize.brentq(surplus, 0, limit, xtol=1e-14)


def _effective_size(values: FloatArray, family: IntArray) -> FloatArray:
    """Return it for values of shape (rounds, particles, bins).

    A particle's draws are correlated, and so may be those of its relatives. The larger of the two
    variances counts: that between particles, or between families (Chan & Lai 2013).
    """
    offsets = (values - values.mean(axis=(0, 1))).mean(axis=0) / PARTICLES
    by_family = np.array([np.bincount(family, column) for column in offsets.T])
    lost = np.sum((np.bincount(family) / PARTICLES) ** 2)  # The share that the mean itself takes.
    error = np.maximum(np.sum(offsets**2, axis=0), np.sum(by_family**2, axis=1) / (1.001 - lost))
    return (values.var(axis=(0, 1)) + 1e-20) / (error + 1e-20 / values[..., 0].size)
