"""The paper's importance sampling, over any number of draws in constant memory.

Each independent group of bins is weighted and resampled by itself, as in Giannini et al. (2025).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Weighted:
    """Sums over the draws of one group, and a sample of them taken in proportion to their weights.

    Attributes
    ----------
    scale
        The logarithm of the unit of weight.
    sums
        Shape (2, 3, bins): of the weights to the power 1 or 2, times mean z to the power 0 to 2.
    sample
        Shape (kept, ...): draws that are equally weighted, and may repeat.
    """

    scale: float
    sums: FloatArray
    sample: FloatArray

    @classmethod
    def of(
        cls,
        log_weight: FloatArray,
        mean_z: FloatArray,
        draws: FloatArray,
        kept: int,
        rng: np.random.Generator,
    ) -> Self:
        """Sum a batch of draws, and resample it.

        Parameters
        ----------
        log_weight
            Shape (draws,): each draw's ln L, with any constant added.
        mean_z
            Shape (draws, bins): each draw's mean redshifts.
        draws
            Shape (draws, ...): what to keep of each draw.
        kept
            The size of the sample.
        rng
            Chooses the sample.

        Returns
        -------
        Weighted
            The batch's sums and sample.
        """
        weight = np.exp(log_weight - log_weight.max())
        sums = np.array([[weight**i @ mean_z**j for j in range(3)] for i in (1, 2)])
        chosen = rng.choice(len(draws), kept, p=weight / weight.sum())
        return cls(float(log_weight.max()), sums, draws[chosen])

    def merged(self, other: Self, rng: np.random.Generator) -> Self:
        """Return two batches as one.

        Parameters
        ----------
        other
            Another batch, with a sample of the same size.
        rng
            Takes each member of the sample from one batch or the other, by their whole weights.

        Returns
        -------
        Weighted
            The sums over both, and a sample of that same size.
        """
        scale = max(self.scale, other.scale)
        first, second = (
            each.sums * np.exp((each.scale - scale) * np.array([1, 2]))[:, None, None]
            for each in (self, other)
        )
        sums, sample = first + second, self.sample.copy()
        replaced = rng.random(len(sample)) < second[0, 0, 0] / sums[0, 0, 0]
        sample[replaced] = other.sample[replaced]
        return type(self)(scale, sums, sample)

    @property
    def log_total(self) -> float:
        """The logarithm of the whole weight."""
        return self.scale + float(np.log(self.sums[0, 0, 0]))

    @property
    def kish_size(self) -> float:
        """The effective number of weights, (Σw)² / Σw²."""
        return float(self.sums[0, 0, 0] ** 2 / self.sums[1, 0, 0])

    @property
    def effective_samples(self) -> FloatArray:
        """Shape (bins,): the variance of mean z over the Monte Carlo variance of the sample's mean.

        A few heavy draws hide their own scatter, so the weights' own effective size caps this.
        """
        (total, first, second), squared = self.sums
        mean = first / total
        error = (squared[2] - 2 * mean * squared[1] + mean**2 * squared[0]) / total**2
        share = error / np.maximum(second / total - mean**2, 1e-14)
        return 1 / (np.maximum(share, 1 / self.kish_size) + 1 / len(self.sample))
