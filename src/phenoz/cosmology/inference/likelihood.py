"""The Gaussian likelihood of a data vector, with near-linear parameters integrated out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg
from scipy.optimize import least_squares

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory.parameters import Parameters

#: Gives shape (batch, points) for parameters that are each one value or a batch of them.
Predict = Callable[[Parameters], FloatArray]

#: Finite differences take this share of a prior's deviation: enough to dwarf CAMB's own noise.
STEP = 0.05
CURVATURE_DRAWS = 1000


def derivatives(
    function: Predict, at: Mapping[str, float], priors: Mapping[str, Prior], *, step: float = STEP
) -> FloatArray:
    """Return shape (outputs, parameters), by differences that stay within the priors' limits."""
    batch = {name: np.full(2 * len(priors), float(at[name])) for name in priors}
    for index, (name, prior) in enumerate(priors.items()):
        ends = at[name] + step * prior.std * np.array([-1, 1])
        batch[name][2 * index : 2 * index + 2] = np.clip(
            ends, min(prior.low, at[name]), max(prior.high, at[name])
        )
    values = function({**at, **batch})
    steps = [
        batch[name][2 * index + 1] - batch[name][2 * index] for index, name in enumerate(priors)
    ]
    return (values[1::2] - values[::2]).T / steps


@dataclass(frozen=True, eq=False)
class Linearised:
    """A theory that is linear in some parameters, and what it takes to undo that.

    Attributes
    ----------
    offset
        The mean, over the priors, of what the linear theory leaves out.
    plain, widened, log_volume
        The data's own whitening; one that counts the scatter of what is left out as noise too; and
        the logarithm of the ratio of their determinants.
    response
        The slopes, in units of the priors' deviations, times `widened`.
    """

    priors: Mapping[str, Prior]
    offset: FloatArray
    plain: FloatArray
    widened: FloatArray
    log_volume: float
    response: FloatArray

    @classmethod
    def of(
        cls,
        predict: Predict,
        whitening: FloatArray,
        priors: Mapping[str, Prior],
        at: Mapping[str, float],
    ) -> Self:
        """Expand about the priors' peaks, by the mean slopes over a deviation, with the rest `at`.

        Clustering is quadratic in n(z), so many small modes together raise it. Draws from the
        priors measure that.
        """
        at = {**at, **{name: prior.mean for name, prior in priors.items()}}
        low, high, mean, std = np.array([(p.low, p.high, p.mean, p.std) for p in priors.values()]).T
        slopes = derivatives(predict, at, priors, step=1.0)
        scores = np.random.default_rng(0).standard_normal((CURVATURE_DRAWS, len(priors)))
        draws = np.clip(mean + std * scores, low, high)
        rest = predict({**at, **dict(zip(priors, draws.T, strict=True))}) - predict(at)
        rest -= (draws - mean) @ slopes.T
        scatter = whitening @ (rest - rest.mean(axis=0)).T / np.sqrt(len(rest))
        widened, log_volume = _with_noise(whitening, scatter)
        return cls(
            priors, rest.mean(axis=0), whitening, widened, log_volume, widened @ slopes * std
        )


def _with_noise(whitening: FloatArray, columns: FloatArray) -> tuple[FloatArray, float]:
    """Add a unit normal multiple of each whitened column. Also return the log determinant."""
    root = linalg.cholesky(np.eye(len(columns)) + columns @ columns.T, lower=True)
    return linalg.solve_triangular(root, whitening, lower=True), -float(np.log(np.diag(root)).sum())


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Data, a theory, and the matrix that turns their difference into independent unit errors.

    `linear` holds the parameters that are integrated out.
    """

    predict: Predict
    values: FloatArray
    whitening: FloatArray
    linear: Linearised | None = None
    log_volume: float = 0.0

    def without(self, templates: FloatArray) -> Self:
        """Return the likelihood that is blind to any multiple of each row of `templates`."""
        whitened = templates @ self.whitening.T
        size = np.linalg.norm(whitened, axis=1)
        if not size.any():
            return self
        kept = linalg.null_space(whitened[size > 0] / size[size > 0, None])
        return replace(self, whitening=kept.T @ self.whitening)

    def integrating(self, priors: Mapping[str, Prior], at: Mapping[str, float]) -> Self:
        """Return the likelihood with parameters of normal prior integrated out, as if linear."""
        if not priors:
            return self
        linear = Linearised.of(self.predict, self.whitening, priors, at)
        whitening, log_volume = _with_noise(linear.widened, linear.response)
        return replace(
            self, whitening=whitening, linear=linear, log_volume=log_volume + linear.log_volume
        )

    def residuals(self, parameters: Parameters) -> FloatArray:
        """Return the whitened data less theory, of shape (batch, independent points)."""
        return self._difference(parameters) @ self.whitening.T

    def log_value(self, parameters: Parameters) -> FloatArray:
        """Return the log likelihood, without the data covariance's own normalisation."""
        return self.log_volume - np.sum(self.residuals(parameters) ** 2, axis=1) / 2

    def draw_linear(
        self, parameters: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[dict[str, FloatArray], FloatArray]]:
        """Draw the integrated parameters from their posterior given the others, again and again.

        Each draw comes with the weights that undo the error of taking them as linear.
        """
        linear = self.linear
        assert linear is not None
        precision = np.eye(len(linear.priors)) + linear.response.T @ linear.response
        residual = self._difference(parameters) @ linear.widened.T
        while True:
            noise = rng.standard_normal((len(residual), len(precision)))
            pull = residual @ linear.response + noise @ linalg.cholesky(precision)
            scores = np.linalg.solve(precision, pull.T)
            drawn, allowed = {}, np.ones(len(residual), dtype=bool)
            for (name, prior), row in zip(linear.priors.items(), scores, strict=True):
                drawn[name] = np.clip(prior.mean + prior.std * row, prior.low, prior.high)
                allowed &= (drawn[name] > prior.low) & (drawn[name] < prior.high)
            exact = (self.values - self.predict({**parameters, **drawn})) @ linear.plain.T
            gain = np.sum((residual - (linear.response @ scores).T) ** 2 - exact**2, axis=1) / 2
            yield drawn, allowed * np.exp(gain - linear.log_volume)

    def _difference(self, parameters: Parameters) -> FloatArray:
        if self.linear is None:
            return self.values - self.predict(parameters)
        peaks = {name: prior.mean for name, prior in self.linear.priors.items()}
        return self.values - self.linear.offset - self.predict({**parameters, **peaks})


#: A flat prior pulls this feebly toward its middle, which settles directions that data leave free.
FLAT_PULL = 0.05


def best_fit(
    misfit: Predict, start: Mapping[str, float], priors: Mapping[str, Prior]
) -> dict[str, float]:
    """Return all of `start`, with the parameters of `priors` moved to the nearest peak.

    `misfit` gives residuals of unit variance.
    """
    centre, std, low, high = np.array([(p.centre, p.std, p.low, p.high) for p in priors.values()]).T
    pull = np.array([FLAT_PULL if p.sigma is None else p.std / p.sigma for p in priors.values()])

    def point(scores: FloatArray) -> dict[str, float]:
        values = np.clip(centre + std * scores, low, high)
        return {**start, **dict(zip(priors, values.tolist(), strict=True))}

    def residuals(scores: FloatArray) -> FloatArray:
        return np.append(misfit(point(scores))[0], pull * scores)

    def slopes(scores: FloatArray) -> FloatArray:
        return np.vstack([derivatives(misfit, point(scores), priors) * std, np.diag(pull)])

    limits = (low - centre) / std, (high - centre) / std
    first = np.clip((np.array([start[name] for name in priors]) - centre) / std, *limits)
    return point(least_squares(residuals, first, slopes, limits, ftol=1e-5, max_nfev=100).x)


def fisher_covariance(
    likelihood: Likelihood, at: Mapping[str, float], priors: Mapping[str, Prior]
) -> FloatArray:
    """Return the parameters' covariance, with each prior as a Gaussian of its own variance."""
    std = np.array([prior.std for prior in priors.values()])
    slopes = derivatives(likelihood.residuals, at, priors) * std
    return np.linalg.inv(slopes.T @ slopes + np.eye(len(std))) * np.outer(std, std)
