"""Sequential Monte Carlo from the prior to the posterior, by raising the likelihood's power β.

The prior is learnt from an ensemble's draws: each element of n(z) keeps its own distribution, and
a Gaussian copula gives them the draws' covariance. The draws themselves would not do, because
their Latin hypercube has few points, and sharp data would leave the weight on one or two.

A particle is the normal variates behind one draw. At each β the particles are reweighted,
resampled and mutated. Mutations are Crank-Nicolson steps about the Gauss-Newton approximation to
the tempered posterior, and a Metropolis test makes them exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import optimize, special

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.marginal_likelihood import ClusteringLikelihood
from phenoz.errors import InputError

#: The number of draws from which a run learns its prior.
LEARNING_DRAWS = 20_000
#: The normal scores at which the prior's quantiles are tabulated, and their step.
SCORES, SCORE_STEP = np.linspace(-10, 10, 161), 0.125
#: The largest score whose quantile is taken from the draws themselves.
MAX_SAMPLED_SCORE = 3.25
#: The terms of Mehler's series, and the halvings by which it is solved.
HERMITE_TERMS, BISECTIONS = 8, 20
PARTICLES = 1000
#: The share of accepted moves towards which the step is tuned.
TARGET_ACCEPTANCE = 0.3
#: Particles move until they keep less than this correlation with where they were.
TEMPERING_CORRELATION, BURN_IN_CORRELATION, DRAW_CORRELATION = 0.5, 0.1, 0.5
MAX_MOVES, MAX_TEMPERATURES = 60, 100
#: The fewest rounds of draws at β = 1, and the most as a multiple of what independent draws need.
MIN_ROUNDS, MAX_ROUNDS_FACTOR = 3, 30
_INCOMPATIBLE = (
    "the clustering measurements lie far outside what the photometry allows. Check that they are "
    "of these bins, in this order, and check their scales and covariance."
)


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Equally weighted draws from the posterior, and how far they can be trusted.

    Attributes
    ----------
    draws
        Shape (draws, elements), in random order: the probability in each element of each bin.
    effective_samples
        Shape (bins,): the posterior variance of mean z over the Monte Carlo variance of its
        estimate.
    calls
        How many n(z) of all the bins the likelihood was given.
    """

    draws: FloatArray
    effective_samples: FloatArray
    calls: int


@dataclass(frozen=True, eq=False)
class LearntPrior:
    """A smooth prior on n(z): a distribution for each element, joined by a Gaussian copula.

    Attributes
    ----------
    quantiles
        Shape (elements, scores): each element's probability where its normal score is `SCORES`.
    root
        Shape (elements, elements): it turns independent variates into the elements' scores.
    starts
        Shape (bins,): each bin's first element.
    """

    quantiles: FloatArray
    root: FloatArray
    starts: IntArray

    @classmethod
    def from_draws(cls, draws: FloatArray, starts: IntArray) -> Self:
        """Learn the prior from draws of it.

        Parameters
        ----------
        draws
            Shape (draws, elements), in which each bin sums to one. A run uses `LEARNING_DRAWS`.
        starts
            Shape (bins,): each bin's first element, from 0.

        Returns
        -------
        LearntPrior
            With the draws' marginal distributions and covariance.
        """
        quantiles = _quantiles(draws)
        covariance = np.atleast_2d(np.cov(draws, rowvar=False))
        variance, axes = np.linalg.eigh(_score_correlation(quantiles, covariance))
        # The symmetric root does not depend on the signs that a library gives the axes.
        root = (axes * np.sqrt(variance.clip(min=0))) @ axes.T
        return cls(quantiles, root / np.linalg.norm(root, axis=0), starts)

    def draw(self, variates: FloatArray) -> FloatArray:
        """Turn normal variates into draws of n(z).

        Parameters
        ----------
        variates
            Shape (draws, elements): independent standard normal values.

        Returns
        -------
        FloatArray
            Shape (draws, elements), in which each bin sums to one.
        """
        place = np.clip((variates @ self.root - SCORES[0]) / SCORE_STEP, 0, len(SCORES) - 1.001)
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
    table = ordered[
        :,
        (special.ndtr(SCORES.clip(-MAX_SAMPLED_SCORE, MAX_SAMPLED_SCORE)) * len(draws)).astype(int),
    ]
    for side in (-1, 1):
        inner, end = table[
            :, np.searchsorted(SCORES, side * np.array([MAX_SAMPLED_SCORE - 1, MAX_SAMPLED_SCORE]))
        ].T
        table += np.outer(end - inner, (side * SCORES - MAX_SAMPLED_SCORE).clip(min=0))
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
    correlation = (low + high) / 2 * np.outer(*[series.any(axis=1)] * 2)
    np.fill_diagonal(correlation, 1)
    return correlation


def temper(
    prior: LearntPrior,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    *,
    effective_samples: int,
    seed: int,
) -> PosteriorDraws:
    """Sample the posterior of n(z) until every bin's mean redshift is known well enough.

    Parameters
    ----------
    prior
        The photometric prior.
    likelihood
        The clustering likelihood, of the same elements.
    mean_z
        Shape (elements, bins): each element's mean redshift in the column of its bin, and zeros
        elsewhere, so that ``draw @ mean_z`` gives the bins' mean redshifts.
    effective_samples
        The number that every bin's mean redshift must reach.
    seed
        Fixes the result.

    Returns
    -------
    PosteriorDraws
        At least 3,000 draws, in float32.

    Raises
    ------
    InputError
        If the measurements lie so far from the prior that the sampler does not converge.
    """
    particles = _Particles(prior, likelihood, mean_z, np.random.default_rng(seed))
    for _ in range(MAX_TEMPERATURES):
        particles.raise_beta()
        if particles.beta == 1:
            break
        particles.mutate(TEMPERING_CORRELATION)
    else:
        raise InputError(_INCOMPATIBLE)
    particles.mutate(TEMPERING_CORRELATION)
    particles.mutate(BURN_IN_CORRELATION)

    kept = []
    for _ in range(MAX_ROUNDS_FACTOR * -(-effective_samples // PARTICLES)):
        particles.mutate(DRAW_CORRELATION)
        kept.append(particles.mass.astype(np.float32))
        if len(kept) >= MIN_ROUNDS:
            reached = _effective_size(np.array([m @ mean_z for m in kept]), particles.ancestor)
            if reached.min() >= effective_samples:
                order = particles.rng.permutation(PARTICLES)
                draws = np.concatenate([mass[order] for mass in reversed(kept)])
                return PosteriorDraws(draws, reached, particles.calls)
    raise InputError(
        f"the sampler reached only {reached.min():.0f} effective samples: {_INCOMPATIBLE}"
    )


@dataclass(frozen=True, eq=False)
class _Proposal:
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


class _Particles:
    """The population. Each particle's `ancestor` is the prior draw that it descends from."""

    def __init__(
        self,
        prior: LearntPrior,
        likelihood: ClusteringLikelihood,
        mean_z: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self.prior, self.likelihood, self.mean_z, self.rng = prior, likelihood, mean_z, rng
        self.beta, self.step, self.calls = 0.0, 0.7, 0
        self.ancestor = np.arange(PARTICLES)
        self.variates = rng.standard_normal((PARTICLES, len(prior.root)))
        self.mass, self.log_likelihood = self._evaluate(self.variates)

    def raise_beta(self) -> None:
        """Raise β as far as halves the effective number of particles, and resample them."""
        spread = self.log_likelihood - self.log_likelihood.max()

        def excess_size(rise: float) -> float:
            return 1 / np.sum(special.softmax(rise * spread) ** 2) - PARTICLES / 2

        rise = _largest_rise(excess_size, 1 - self.beta)
        self.beta = 1.0 if rise == 1 - self.beta else self.beta + rise
        positions = (np.arange(PARTICLES) + self.rng.random()) / PARTICLES
        chosen = np.searchsorted(np.cumsum(special.softmax(rise * spread))[:-1], positions)
        self.variates, self.mass = self.variates[chosen], self.mass[chosen]
        self.log_likelihood, self.ancestor = self.log_likelihood[chosen], self.ancestor[chosen]

    def mutate(self, correlation: float) -> None:
        """Move until the means and ln L keep less than this `correlation` with their old values."""
        proposal, before = self._fit_proposal(), self._standardised_summaries()
        for _ in range(MAX_MOVES):
            acceptance = self._move(proposal)
            self.step = min(self.step * np.exp(acceptance - TARGET_ACCEPTANCE), 1.0)
            if np.mean(before * self._standardised_summaries(), axis=0).max() < correlation:
                return

    def _move(self, proposal: _Proposal) -> float:
        """Take one Metropolis step, and return the share of particles that moved."""
        noise = proposal.scaled(self.rng.standard_normal(self.variates.shape), proposal.widths)
        offsets = np.sqrt(1 - self.step**2) * (self.variates - proposal.centre) + self.step * noise
        variates = proposal.centre + offsets
        mass, log_likelihood = self._evaluate(variates)
        log_ratio = self.beta * (log_likelihood - self.log_likelihood)
        log_ratio += proposal.log_prior_ratio(variates) - proposal.log_prior_ratio(self.variates)
        accepted = -self.rng.exponential(size=PARTICLES) < log_ratio
        self.variates[accepted], self.mass[accepted] = variates[accepted], mass[accepted]
        self.log_likelihood[accepted] = log_likelihood[accepted]
        return float(accepted.mean())

    def _fit_proposal(self) -> _Proposal:
        """Return the Gauss-Newton approximation to the tempered posterior, about the mean."""
        centre = self.variates.mean(axis=0)
        steps = np.eye(len(centre))
        up, down = (self.likelihood.residuals(self.prior.draw(centre + s)) for s in (steps, -steps))
        self.calls += 2 * len(centre)
        _, slopes, axes = np.linalg.svd((up - down).T / 2, full_matrices=False)
        information = self.beta * slopes**2
        informed = information > 0.05
        return _Proposal(centre, axes[informed], (1 + information[informed]) ** -0.5)

    def _evaluate(self, variates: FloatArray) -> tuple[FloatArray, FloatArray]:
        mass = self.prior.draw(variates)
        self.calls += len(mass)
        return mass, self.likelihood.evaluate(mass)[1].sum(axis=1)

    def _standardised_summaries(self) -> FloatArray:
        values = np.column_stack([self.mass @ self.mean_z, self.log_likelihood])
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)


def _largest_rise(excess: Callable[[float], float], limit: float) -> float:
    """Return the rise in β, up to `limit`, at which `excess` falls to zero."""
    return limit if excess(limit) >= 0 else optimize.brentq(excess, 0, limit, xtol=1e-14)


def _effective_size(values: FloatArray, ancestor: IntArray) -> FloatArray:
    """Return each bin's effective sample size, for `values` of shape (rounds, particles, bins).

    A particle's draws are correlated, and so may be those of its relatives. The larger of the two
    variances counts: that between particles, or between families (Chan & Lai 2013).
    """
    offsets = (values - values.mean(axis=(0, 1))).mean(axis=0) / PARTICLES
    by_ancestor = np.array([np.bincount(ancestor, column) for column in offsets.T])
    lost = np.sum((np.bincount(ancestor) / PARTICLES) ** 2)  # The share that the mean itself takes.
    error = np.maximum(np.sum(offsets**2, axis=0), np.sum(by_ancestor**2, axis=1) / (1.001 - lost))
    return (values.var(axis=(0, 1)) + 1e-20) / (error + 1e-20 / values[..., 0].size)
