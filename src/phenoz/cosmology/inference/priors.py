"""The prior of one parameter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats

from phenoz.arrays import FloatArray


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
