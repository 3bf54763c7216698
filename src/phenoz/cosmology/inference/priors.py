"""The prior of one parameter.

Fits, forecasts and chains work on stand-ins, which have the parameters' names and independent
priors. The map gives the values that the theory sees, and those that are reported.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import Parameters, side_by_side


@dataclass(frozen=True)
class Prior:
    """Flat between its limits or, with a `sigma`, normal and cut off at them."""

    low: float = -np.inf
    high: float = np.inf
    mean: float = 0.0
    sigma: float | None = None

    @cached_property
    def _distribution(self) -> Any:
        if self.sigma is None:
            return stats.uniform(self.low, self.high - self.low)
        low, high = ((limit - self.mean) / self.sigma for limit in (self.low, self.high))
        return stats.truncnorm(low, high, self.mean, self.sigma)

    @cached_property
    def std(self) -> float:
        """The standard deviation."""
        return float(self._distribution.std())

    def __str__(self) -> str:
        limits = f"[{self.low:g}, {self.high:g}]"
        if self.sigma is None:
            return limits
        return f"N({self.mean:g}, {self.sigma:.3g})" + f" in {limits}" * (not self.is_normal)

    @property
    def is_normal(self) -> bool:
        """Whether this is a normal prior whose limits are too far out to matter."""
        return (
            self.sigma is not None
            and min(self.mean - self.low, self.high - self.mean) >= 3 * self.sigma
        )

    @property
    def centre(self) -> float:
        """The middle of a flat prior, or the peak of a normal one."""
        return (self.low + self.high) / 2 if self.sigma is None else self.mean

    @property
    def reach(self) -> tuple[float, float]:
        """The limits, or five deviations if those are nearer."""
        if self.sigma is None:
            return self.low, self.high
        return max(self.low, self.mean - 5 * self.sigma), min(self.high, self.mean + 5 * self.sigma)

    def quantile(self, level: FloatArray) -> FloatArray:
        """Return the values below which these shares of the prior lie."""
        return self._distribution.ppf(level)

    def log_density(self, values: FloatArray) -> FloatArray:
        """Return the logarithm of the density, which is minus infinity beyond the limits."""
        return self._distribution.logpdf(values)

    def within(self, low: float, high: float) -> tuple[Self, float]:
        """Return the prior cut to a range, and the share of it that lies there."""
        share = float(self._distribution.cdf(high) - self._distribution.cdf(low))
        return replace(self, low=max(low, self.low), high=min(high, self.high)), share


@dataclass(frozen=True, eq=False)
class GaussianCopula:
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


#: Those in which the theory is nearly linear over any reasonable prior.
CALIBRATIONS = (
    *("m", "source_mode", "source_shift", "source_stretch"),
    *("magnification", "lens_mode", "lens_shift", "lens_stretch"),
)
#: Beyond these CAMB or the non-linear models fail, or the value is in another unit.
POSSIBLE = {
    "omega_m": (0.05, 1.0),
    "omega_b": (0.005, 0.15),
    "h": (0.3, 1.2),
    "n_s": (0.6, 1.4),
    "a_s": (1e-10, 3e-8),
    "s8": (0.1, 2.0),
    "m_nu": (0.0, 3.0),
    "w": (-3.0, -0.3),
    "log_t_agn": (6.5, 9.0),
    "source_stretch": (0.1, 10.0),
    "lens_stretch": (0.1, 10.0),
    "source_shift": (-0.5, 0.5),
    "lens_shift": (-0.5, 0.5),
}


def family(name: str) -> str:
    """Return a parameter's name without the numbers of any bin and mode."""
    return re.sub(r"(_\d+){1,2}$", "", name)
