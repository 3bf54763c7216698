"""Drawing n(z) at one point of the hypercube. A draw depends only on the key and its number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.uncertainty.kernels import normals
from phenoz.uncertainty.mixture import Mixture
from phenoz.uncertainty.published import PublishedSampler

#: A slice's variance over its squared mass is held to this, where the estimate nearly vanishes.
MAX_RELATIVE_VARIANCE = 9.0
#: No correlation of positive numbers can take 1 + covariance / (mass × mass) to 0.
MIN_SECOND_MOMENT = 0.05
#: Above this mean variance of their logarithms, normalising a bin's factors takes scatter away.
STRONG_SCATTER = 0.4
PILOT_DRAWS, PILOT_PASSES, MAX_STRETCH = 4000, 3, 1.5


@dataclass(frozen=True, eq=False)
class Lognormal:
    """Positive factors of mean one, whose logarithms are normal values times `factor`."""

    factor: FloatArray

    @classmethod
    def matching(cls, covariance: FloatArray, mass: FloatArray) -> Self:
        """Return the factors that give `mass` this covariance."""
        scale = np.maximum(mass, np.sqrt(np.abs(np.diag(covariance)) / MAX_RELATIVE_VARIANCE))
        second_moment = np.maximum(1 + covariance / scale / scale[:, None], MIN_SECOND_MOMENT)
        variance, axes = np.linalg.eigh(np.log(second_moment))
        # The symmetric root does not depend on the signs that a library gives the axes.
        root = (axes * np.sqrt(variance.clip(min=0))) @ axes.T
        return cls(root.astype(np.float32))

    def draw(self, key: int, numbers: IntArray) -> FloatArray:
        """Return float32 factors of shape (draws, slices)."""
        exponent = normals(key, numbers, len(self.factor)) @ self.factor
        exponent -= np.sum(self.factor**2, axis=0) / 2
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True, eq=False)
class Sampler(Mixture):
    """Draws of the mass in each slice.

    Attributes
    ----------
    published
        With 3sDir, a sampler for each pair of maps, whose factors multiply the `lognormal` ones.
    """

    key: int
    lognormal: Lognormal
    published: Sequence[PublishedSampler] = ()

    def draw(self, numbers: IntArray) -> FloatArray:
        """Return the mass in each slice, of shape (draws, slices). Each bin's sums to one."""
        mass = self.lognormal.draw(self.key, numbers)
        mass *= self.centre.astype(np.float32)
        if self.published:
            keyed = enumerate(self.published, start=1)
            mass *= np.hstack([part.ratios(self.key ^ index, numbers) for index, part in keyed])
        for part in self.parts:
            mass[:, part] /= mass[:, part] @ np.ones((part.stop - part.start, 1), np.float32)
        return mass

    def with_errors(self, mean_variance: FloatArray) -> Self:
        """Stretch the factors of bins with very few galaxies, until their means scatter so."""
        log_variance = self.centre * np.sum(self.lognormal.factor**2, axis=0)
        strong = np.array([log_variance[part].sum() > STRONG_SCATTER for part in self.parts])
        sampler, stretch = replace(self, published=()), np.ones(len(strong))
        for _ in range(PILOT_PASSES if strong.any() else 0):
            drawn = sampler.summaries(sampler.draw(np.arange(PILOT_DRAWS)))[:, 0].var(axis=0)
            stretch = np.clip(
                stretch * np.sqrt(mean_variance / (drawn + 1e-30)),
                1,
                1 + strong * (MAX_STRETCH - 1),
            )
            by_slice = np.repeat(stretch, [len(spread) for spread in self.spreads])
            sampler = replace(
                sampler, lognormal=Lognormal(self.lognormal.factor * by_slice.astype(np.float32))
            )
        return replace(self, lognormal=sampler.lognormal)
