"""Priors: of one parameter, and of several that are correlated or not normal.

Fits, forecasts and chains work on decorrelated parameters, which have the parameters' names and
independent priors. A Gaussian copula turns them into the values that the theory sees, and that
are reported.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import Parameters, side_by_side
from phenoz.errors import InputError

#: Those in which the theory is nearly linear over any reasonable prior.
CALIBRATIONS = (
    *("m", "source_mode", "source_shift", "source_stretch"),
    *("magnification", "lens_mode", "lens_shift", "lens_stretch"),
)
#: Beyond these CAMB or the non-linear models fail, or the value is in another unit.
POSSIBLE = {
    "omega_m": (0.05, 1.0),
    "omega_b": (0.005, 0.15),
    "omega_b_h2": (0.002, 0.1),
    "omega_c_h2": (0.01, 1.0),
    "h": (0.3, 1.2),
    "n_s": (0.6, 1.4),
    "a_s": (1e-10, 3e-8),
    "s8": (0.1, 2.0),
    "sigma8": (0.1, 3.0),
    "m_nu": (0.0, 3.0),
    "w": (-3.0, -0.3),
    "wa": (-5.0, 3.0),
    "log_t_agn": (6.5, 9.0),
    "ia_mag_limit": (22.0, 30.0),
    "source_stretch": (0.1, 10.0),
    "lens_stretch": (0.1, 10.0),
    "source_shift": (-0.5, 0.5),
    "lens_shift": (-0.5, 0.5),
}
#: How far a correlation matrix that was rounded for print may be from a true one.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Prior:
    """The prior of one parameter: flat between its limits, or normal and cut off at them.

    Attributes
    ----------
    low, high
        The limits, which a flat prior needs.
    mean, sigma
        The peak and width of the normal, before it is cut off. A flat prior's `sigma` is None.
    """

    low: float = -np.inf
    high: float = np.inf
    mean: float = 0.0
    sigma: float | None = None

    @cached_property
    def _distribution(self) -> Any:
        from scipy import stats  # It is slow to load, and most runs have no use for it.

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
        """Return the values below which the shares `level` of the prior lie, in their shape."""
        return self._distribution.ppf(level)

    def log_density(self, values: FloatArray) -> FloatArray:
        """Return the log density at each of `values`, which is minus infinity beyond the limits."""
        return self._distribution.logpdf(values)

    def within(self, low: float, high: float) -> tuple[Self, float]:
        """Return the prior cut to the range `low` to `high`, and the share of it that is there."""
        share = float(self._distribution.cdf(high) - self._distribution.cdf(low))
        return replace(self, low=max(low, self.low), high=min(high, self.high)), share


@dataclass(frozen=True, eq=False)
class GaussianCopula:
    """A joint prior, under which each parameter is an increasing function of a normal score.

    Attributes
    ----------
    priors
        Each parameter's own mean and deviation, in the order of `correlation`.
    correlation
        Shape (parameters, parameters): that of their normal scores. It may be singular.
    shapes
        For a parameter that is not normal, two rows: normal scores, and its quantiles there, in
        deviations from its mean.
    """

    priors: Mapping[str, Prior] = field(default_factory=dict)
    correlation: FloatArray = field(default_factory=lambda: np.eye(0))
    shapes: Mapping[str, FloatArray] = field(default_factory=dict)

    @classmethod
    def normal(cls, names: Iterable[str], mean: FloatArray, covariance: FloatArray) -> Self:
        """Return a joint normal prior.

        Parameters
        ----------
        names
            The parameters.
        mean, covariance
            Shapes (parameters,) and (parameters, parameters).

        Returns
        -------
        GaussianCopula
            It has no limits.
        """
        sigma = np.sqrt(np.diag(covariance))
        priors = {
            name: Prior(mean=float(centre), sigma=float(width))
            for name, centre, width in zip(names, mean, sigma, strict=True)
        }
        return cls(priors, covariance / np.outer(sigma, sigma))

    @classmethod
    def from_quantiles(
        cls,
        names: Sequence[str],
        scores: FloatArray,
        quantiles: FloatArray,
        correlation: FloatArray,
    ) -> Self:
        """Return the prior of parameters of zero mean and unit variance, such as modes' amplitudes.

        Parameters
        ----------
        names
            The parameters.
        scores
            Shape (scores,): increasing values of a standard normal variable.
        quantiles
            Shape (parameters, scores): each parameter's value where its normal score is `scores`.
        correlation
            Shape (parameters, parameters): that of the normal scores.

        Returns
        -------
        GaussianCopula
            Its decorrelated parameters are standard normal.
        """
        shapes = {n: np.array([scores, row]) for n, row in zip(names, quantiles, strict=True)}
        return cls(dict.fromkeys(names, Prior(sigma=1.0)), correlation, shapes)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Return independent `parts` as one. A later part takes a parameter from an earlier."""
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
        """The symmetric root, which changes each decorrelated parameter as little as can be."""
        variance, axes = np.linalg.eigh(self.correlation)
        return axes * np.sqrt(np.maximum(variance, 0)) @ axes.T

    def values(self, decorrelated: Parameters) -> dict[str, FloatArray]:
        """Return the parameters of this prior.

        Parameters
        ----------
        decorrelated
            Values under the independent `priors`, each a scalar or of shape (batch,).

        Returns
        -------
        dict
            The correlated values, each of shape (batch or 1,), within their limits.
        """
        if not self.priors:
            return {}
        low, high, mean, sigma = np.array(
            [(p.low, p.high, p.mean, p.sigma) for p in self.priors.values()]
        ).T
        scores = (side_by_side(decorrelated, self.priors) - mean) / sigma @ self._root
        for index, name in enumerate(self.priors):
            if name in self.shapes:
                scores[:, index] = np.interp(scores[:, index], *self.shapes[name])
        return dict(zip(self.priors, np.clip(mean + sigma * scores, low, high).T, strict=True))

    def point(self, decorrelated: Mapping[str, float]) -> dict[str, float]:
        """Return all the parameters of one `decorrelated` point, this prior's or not."""
        return {**decorrelated, **{n: v.item() for n, v in self.values(decorrelated).items()}}


def joint_calibration_prior(
    names: Sequence[str], covariance: FloatArray, mean: FloatArray | None = None
) -> GaussianCopula:
    """Check and return a joint normal prior on calibrations, such as a survey publishes.

    Parameters
    ----------
    names
        Shear calibrations, modes, shifts, stretches or magnifications, each with its number.
    covariance
        Shape (names, names), with positive variances. It may be rounded for print.
    mean
        Shape (names,). By default 0, and 1 for a stretch.

    Returns
    -------
    GaussianCopula
        What `build_analysis` takes as `joint_prior`.

    Raises
    ------
    InputError
        If a name does not belong, or the covariance is not symmetric and positive.
    """
    for name in names:
        if family(name) not in CALIBRATIONS or family(name) == name or names.count(name) > 1:
            raise InputError(
                f'"{name}" does not belong. Name, once each and with their numbers, '
                f"any of {', '.join(CALIBRATIONS)}."
            )
    if mean is None:
        mean = np.array([float(family(name).endswith("stretch")) for name in names])
    prior = GaussianCopula.normal(names, mean, covariance)
    if np.abs(prior.correlation - prior.correlation.T).max() > ROUNDING:
        raise InputError("the covariance is not symmetric. Give both of its halves.")
    if np.linalg.eigvalsh(prior.correlation)[0] < -ROUNDING:
        raise InputError(
            "the covariance has a negative eigenvalue. Check that it holds variances "
            "and covariances, in the order of the names."
        )
    return prior


def family(name: str) -> str:
    """Return a parameter's `name` without the numbers of any bin and mode."""
    return re.sub(r"(_\d+){1,2}$", "", name)


def possible_range(name: str) -> tuple[float, float]:
    """Return the lowest and highest values that the parameter `name` can have."""
    return POSSIBLE.get(family(name), (-np.inf, np.inf))
