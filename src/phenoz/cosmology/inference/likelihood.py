"""The Gaussian likelihood of a data vector, with near-linear parameters integrated out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory.parameters import Parameters

#: Gives shape (batch, points) for parameters that are each one value or a batch of them.
Predict = Callable[[Parameters], FloatArray]

#: Finite differences take this share of a prior's deviation: enough to dwarf CAMB's own noise.
STEP = 0.05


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
class Likelihood:
    """Data, a theory, and the matrix that turns their difference into independent unit errors.

    Attributes
    ----------
    linear, response
        The parameters that are integrated out, and the data's derivatives by them, in units of
        their priors' deviations and whitened as before the integration.
    """

    predict: Predict
    values: FloatArray
    whitening: FloatArray
    linear: Mapping[str, Prior] = field(default_factory=dict)
    response: FloatArray | None = None
    log_volume: float = 0.0
    _plain: FloatArray | None = None

    def without(self, templates: FloatArray) -> Self:
        """Return the likelihood that is blind to any multiple of each row of `templates`."""
        whitened = templates @ self.whitening.T
        size = np.linalg.norm(whitened, axis=1)
        if not size.any():
            return self
        kept = linalg.null_space(whitened[size > 0] / size[size > 0, None])
        return replace(self, whitening=kept.T @ self.whitening)

    def integrating(self, linear: Mapping[str, Prior], at: Mapping[str, float]) -> Self:
        """Return the likelihood with parameters of normal prior integrated out.

        The theory is taken as linear in them about their priors' peaks, with the mean slopes over
        one deviation that it has where the others are `at`.
        """
        if not linear:
            return self
        peaks = {name: prior.mean for name, prior in linear.items()}
        slopes = derivatives(self.predict, {**at, **peaks}, linear, step=1.0)
        response = self.whitening @ slopes * [prior.std for prior in linear.values()]
        root = linalg.cholesky(np.eye(len(response)) + response @ response.T, lower=True)
        return replace(
            self,
            whitening=linalg.solve_triangular(root, self.whitening, lower=True),
            linear=linear,
            response=response,
            log_volume=-float(np.log(np.diag(root)).sum()),
            _plain=self.whitening,
        )

    def residuals(self, parameters: Parameters) -> FloatArray:
        """Return the whitened data less theory, of shape (batch, independent points)."""
        return self._difference(parameters) @ self.whitening.T

    def log_value(self, parameters: Parameters) -> FloatArray:
        """Return the log likelihood, without the data covariance's own normalisation."""
        return self.log_volume - np.sum(self.residuals(parameters) ** 2, axis=1) / 2

    def draw_linear(
        self, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[dict[str, FloatArray], FloatArray]:
        """Draw the integrated parameters from their posterior, given each of the others.

        Also return the logarithm of the weights that undo the error of taking them as linear.
        """
        if self.response is None or self._plain is None:
            return {}, np.zeros(1)
        precision = np.eye(len(self.linear)) + self.response.T @ self.response
        residual = self._difference(parameters) @ self._plain.T
        noise = rng.standard_normal((len(residual), len(precision))) @ linalg.cholesky(precision)
        scores = np.linalg.solve(precision, (residual @ self.response + noise).T)
        drawn, allowed = {}, np.ones(len(residual), dtype=bool)
        for (name, prior), row in zip(self.linear.items(), scores, strict=True):
            drawn[name] = np.clip(prior.mean + prior.std * row, prior.low, prior.high)
            allowed &= (drawn[name] > prior.low) & (drawn[name] < prior.high)
        exact = (self.values - self.predict({**parameters, **drawn})) @ self._plain.T
        gain = np.sum((residual - (self.response @ scores).T) ** 2 - exact**2, axis=1) / 2
        return drawn, np.where(allowed, gain, -np.inf)

    def _difference(self, parameters: Parameters) -> FloatArray:
        peaks = {name: prior.mean for name, prior in self.linear.items()}
        return self.values - self.predict({**parameters, **peaks})
