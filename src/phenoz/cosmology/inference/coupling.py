"""Priors that are correlated, or not normal, as a map from independent normal ones.

Fits, forecasts and chains work on stand-ins, which have the parameters' names and independent
priors. The map gives the values that the theory sees, and those that are reported.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory.parameters import Parameters, side_by_side


@dataclass(frozen=True, eq=False)
class Coupling:
    """A Gaussian copula.

    Attributes
    ----------
    priors
        Each parameter's own mean and deviation, in the order of `correlation`.
    correlation
        That of the parameters' normal scores. It may be singular.
    shapes
        For a parameter that is not normal, two rows: normal scores, and its quantiles there, in
        deviations from its mean.
    """

    priors: Mapping[str, Prior] = field(default_factory=dict)
    correlation: FloatArray = field(default_factory=lambda: np.eye(0))
    shapes: Mapping[str, FloatArray] = field(default_factory=dict)

    @classmethod
    def normal(cls, names: Iterable[str], mean: FloatArray, covariance: FloatArray) -> Self:
        """Return a joint normal prior."""
        sigma = np.sqrt(np.diag(covariance))
        priors = {
            name: Prior(mean=float(centre), sigma=float(width))
            for name, centre, width in zip(names, mean, sigma, strict=True)
        }
        return cls(priors, covariance / np.outer(sigma, sigma))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Return independent parts as one. A later part takes a parameter from an earlier one."""
        whole = cls()
        for part in parts:
            rest = whole.among({n: p for n, p in whole.priors.items() if n not in part.priors})
            whole = cls(
                {**rest.priors, **part.priors},
                block_diag(rest.correlation, part.correlation),
                {**rest.shapes, **part.shapes},
            )
        return whole

    def among(self, priors: Mapping[str, Prior]) -> Self:
        """Return the marginal of those in `priors`, moved and scaled to their means and widths."""
        kept = np.array([name in priors for name in self.priors], dtype=bool)
        return replace(
            self,
            priors={name: priors[name] for name in self.priors if name in priors},
            correlation=self.correlation[np.ix_(kept, kept)],
            shapes={name: shape for name, shape in self.shapes.items() if name in priors},
        )

    @cached_property
    def _root(self) -> FloatArray:
        """The symmetric root, which keeps each stand-in as near its parameter as can be."""
        variance, axes = np.linalg.eigh(self.correlation)
        return axes * np.sqrt(np.maximum(variance, 0)) @ axes.T

    def values(self, stand_ins: Parameters) -> dict[str, FloatArray]:
        """Return the coupled parameters, each of shape (batch or 1,)."""
        if not self.priors:
            return {}
        low, high, mean, sigma = np.array(
            [(p.low, p.high, p.mean, p.sigma) for p in self.priors.values()]
        ).T
        scores = (side_by_side(stand_ins, self.priors) - mean) / sigma @ self._root
        for index, name in enumerate(self.priors):
            if name in self.shapes:
                scores[:, index] = np.interp(scores[:, index], *self.shapes[name])
        return dict(zip(self.priors, np.clip(mean + sigma * scores, low, high).T, strict=True))

    def point(self, stand_ins: Mapping[str, float]) -> dict[str, float]:
        """Return all the parameters of one point."""
        return {**stand_ins, **{n: value.item() for n, value in self.values(stand_ins).items()}}
