"""The Gaussian likelihood of a data vector, with its best fit and its Fisher matrix.

It is that of Campos et al. (2024), Eq 29-30. Parameters in which the theory is nearly linear can be
integrated out, and then drawn again with weights that make the result exact.
"""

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
#: A flat prior pulls this feebly toward its middle, which settles directions that data leave free.
FLAT_PULL = 0.05


@dataclass(frozen=True, eq=False)
class Linearised:
    """A theory that is linear in some parameters, and what it takes to undo that.

    Attributes
    ----------
    priors
        Those of these parameters, which are normal.
    offset
        Shape (points,): the mean, over the priors, of what the linear theory leaves out.
    plain, widened, log_volume
        The data's own whitening; one that counts the scatter of what is left out as noise too; and
        the logarithm of the ratio of their determinants.
    response
        Shape (independent points, parameters): the slopes, in units of the priors' deviations,
        times `widened`.
    """

    priors: Mapping[str, Prior]
    offset: FloatArray
    plain: FloatArray
    widened: FloatArray
    log_volume: float
    response: FloatArray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Data, a theory, and the matrix that turns their difference into independent unit errors.

    Attributes
    ----------
    predict
        From parameters to the theory, of shape (batch, points).
    values
        Shape (points,): the data.
    whitening
        Shape (independent points, points).
    linear
        The parameters that are integrated out, if any.
    log_volume
        What integrating them adds to the log likelihood.
    """

    predict: Predict
    values: FloatArray
    whitening: FloatArray
    linear: Linearised | None = None
    log_volume: float = 0.0

    def without(self, templates: FloatArray) -> Self:
        """Return the likelihood that is blind to any multiple of each template.

        Parameters
        ----------
        templates
            Shape (templates, points). Rows of zeros are ignored.

        Returns
        -------
        Likelihood
            It has an independent point fewer for each of the others.
        """
        whitened = templates @ self.whitening.T
        size = np.linalg.norm(whitened, axis=1)
        if not size.any():
            return self
        kept = linalg.null_space(whitened[size > 0] / size[size > 0, None])
        return replace(self, whitening=kept.T @ self.whitening)

    def integrating(self, priors: Mapping[str, Prior], at: Mapping[str, float]) -> Self:
        """Return the likelihood with some parameters integrated out, as if linear.

        Parameters
        ----------
        priors
            Their priors, which are normal.
        at
            The values of the other parameters at which the slopes are taken.

        Returns
        -------
        Likelihood
            A function of the other parameters.
        """
        if not priors:
            return self
        linear = _linearise(self.predict, self.whitening, priors, at)
        whitening, log_volume = _with_noise(linear.widened, linear.response)
        return replace(
            self, whitening=whitening, linear=linear, log_volume=log_volume + linear.log_volume
        )

    def residuals(self, parameters: Parameters) -> FloatArray:
        """Return whitened data less theory at `parameters`, as (batch, independent points)."""
        return self._difference(parameters) @ self.whitening.T

    def log_value(self, parameters: Parameters) -> FloatArray:
        """Return ln L at `parameters`, of shape (batch,), without the covariance's determinant."""
        return self.log_volume - np.sum(self.residuals(parameters) ** 2, axis=1) / 2

    def draw_linear(
        self, parameters: Parameters, rng: np.random.Generator
    ) -> Iterator[tuple[dict[str, FloatArray], FloatArray]]:
        """Draw the integrated parameters from their posterior given the others, again and again.

        Parameters
        ----------
        parameters
            The others, each a scalar or of shape (batch,).
        rng
            The source of the draws.

        Yields
        ------
        drawn : dict
            Each integrated parameter, of shape (batch,).
        weight : ndarray
            Shape (batch,): undoes the error of taking them as linear.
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


def best_fit(
    misfit: Predict, start: Mapping[str, float], priors: Mapping[str, Prior]
) -> dict[str, float]:
    """Find the nearest peak of a posterior, by least squares.

    Parameters
    ----------
    misfit
        From parameters to residuals of unit variance, of shape (batch, residuals).
    start
        A value of every parameter.
    priors
        Those of the parameters to move.

    Returns
    -------
    dict
        All of `start`, with those parameters at the peak.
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
    """Return the inverse of the Fisher matrix.

    Parameters
    ----------
    likelihood
        Gives the residuals to differentiate.
    at
        A value of every parameter.
    priors
        Those of the parameters that vary. Each counts as a Gaussian of its own variance.

    Returns
    -------
    ndarray
        Shape (parameters, parameters), in the order of `priors`.
    """
    std = np.array([prior.std for prior in priors.values()])
    slopes = derivatives(likelihood.residuals, at, priors) * std
    return np.linalg.inv(slopes.T @ slopes + np.eye(len(std))) * np.outer(std, std)


def derivatives(
    function: Predict, at: Mapping[str, float], priors: Mapping[str, Prior], *, step: float = STEP
) -> FloatArray:
    """Differentiate a function, by central differences that stay within the priors' limits.

    Parameters
    ----------
    function
        From parameters to shape (batch, outputs).
    at
        A value of every parameter.
    priors
        Those of the parameters to differentiate by.
    step
        The step each way, as a share of each prior's standard deviation.

    Returns
    -------
    ndarray
        Shape (outputs, parameters), in the order of `priors`.
    """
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


def _linearise(
    predict: Predict,
    whitening: FloatArray,
    priors: Mapping[str, Prior],
    at: Mapping[str, float],
) -> Linearised:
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
    return Linearised(
        priors, rest.mean(axis=0), whitening, widened, log_volume, widened @ slopes * std
    )


def _with_noise(whitening: FloatArray, columns: FloatArray) -> tuple[FloatArray, float]:
    """Add a unit normal multiple of each whitened column. Also return the log determinant."""
    root = linalg.cholesky(np.eye(len(columns)) + columns @ columns.T, lower=True)
    return linalg.solve_triangular(root, whitening, lower=True), -float(np.log(np.diag(root)).sum())
