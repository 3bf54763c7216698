"""Whether two samples fill a map alike, beyond shot noise and large-scale structure."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration import CalibrationSample
from phenoz.uncertainty.sample_variance import in_shells

LARGEST_EXCESS = 3.0


@dataclass(frozen=True, eq=False)
class Occupancy:
    """Each cell's share of a sample, and that share's variance per unit of share."""

    share: FloatArray
    noise: FloatArray

    @classmethod
    def of(cls, weight: FloatArray, squared: FloatArray) -> Self:
        """Take each cell's sums of weights and squared weights, over independent objects."""
        total, typical = weight.sum(), squared.sum() / weight.sum()
        # One typical object more keeps the noise of a nearly empty cell from vanishing.
        return cls(weight / total, (squared + typical**2) / (weight + typical) / total)

    @classmethod
    def of_injections(cls, sample: CalibrationSample) -> Self:
        """The independent objects are the deep galaxies, however often each was injected."""
        return cls.of(sample.injected_weight, sample.links.power(2).sum(axis=0))


@dataclass(frozen=True)
class Mismatch:
    """How unlike two occupancies are.

    Attributes
    ----------
    excess
        The rms fractional difference between cells that chance does not explain.
    significance
        How far chi-square lies above its expectation, in standard deviations.
    """

    excess: float
    significance: float


def shell_patterns(sample: CalibrationSample, variance: FloatArray) -> FloatArray:
    """Return how one deviation of each shell's density changes each wide cell, fractionally."""
    shells = sample.redshifts.mass @ in_shells(sample.redshifts.z_edges)
    by_cell = sample.wide_cell_means(shells, sample.has_redshift)
    overall = np.average(by_cell, axis=0, weights=sample.injected_weight)
    return (by_cell - overall) * np.sqrt(variance)


def mismatch(first: Occupancy, second: Occupancy, patterns: FloatArray) -> Mismatch:
    """Compare two occupancies, allowing each column of `patterns` a unit normal amplitude."""
    share = (first.share + second.share) / 2
    used = share > 0
    difference = ratio(first.share - second.share, share)[used]
    variance, patterns = ratio(first.noise + second.noise, share)[used], patterns[used]
    freedom = max(int(used.sum()) - 1, 1)

    def surplus(excess: float) -> float:
        scaled = patterns.T / (variance + excess**2)
        projection = scaled @ difference
        explained = projection @ np.linalg.solve(
            np.eye(len(scaled)) + scaled @ patterns, projection
        )
        return np.sum(difference**2 / (variance + excess**2)) - explained - freedom

    excess = optimize.brentq(surplus, 0, LARGEST_EXCESS, xtol=1e-4) if surplus(0) > 0 else 0.0
    return Mismatch(float(excess), float(surplus(0) / np.sqrt(2 * freedom)))
