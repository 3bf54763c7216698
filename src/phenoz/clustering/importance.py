"""The paper's importance sampling, over any number of draws in constant memory.

Each independent group of bins is weighted and resampled by itself, as in Giannini et al. (2025).
`WeightedDraws` holds the running sums. `WeighingProblem` lays out the work for the GPU, and has
the NumPy code that defines the GPU's answer. Both need NumPy and Numba alone.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.random import normals

if TYPE_CHECKING:  # These need SciPy.
    from phenoz.clustering.marginal_likelihood import ClusteringLikelihood
    from phenoz.uncertainty.sampler import Sampler

TILE = 16
"""The slices whose sums a thread holds in registers."""

MAX_SLICES, MAX_ROWS = 1024, 64
"""A thread keeps two values per slice, and a triangle of rows × rows."""


@dataclass(frozen=True, eq=False)
class WeightedDraws:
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
    def from_batch(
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
        WeightedDraws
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
        WeightedDraws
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


class WeighingProblem(NamedTuple):
    """Lognormal draws of every bin's slices, and a model that is linear in them.

    Attributes
    ----------
    key
        The key of the random numbers.
    factor, log_centre
        Float32; shapes (slices, slices padded to whole tiles) and (slices,). Before each bin is
        normalised, a draw is ``exp(normals @ factor + log_centre)``.
    slice_z
        Shape (slices,): each one's mean redshift.
    first_slice, first_bin
        Where each bin starts among the slices, and each group among the bins; then their ends.
    data
        Shape (groups, points), whitened.
    terms
        Shape (points, slices, rows): how a slice changes its group's model per sigma of each
        nuisance parameter and, in the last row, the residual. Zeros pad the smaller groups.
    """

    key: np.uint64
    factor: FloatArray
    log_centre: FloatArray
    slice_z: FloatArray
    first_slice: IntArray
    first_bin: IntArray
    data: FloatArray
    terms: FloatArray

    @staticmethod
    def suits(sampler: "Sampler", likelihood: "ClusteringLikelihood") -> bool:
        """Return whether the kernel can make and weigh these draws."""
        rows = max(group.nuisances for group in likelihood.groups) + 1
        return not sampler.published and len(sampler.centre) <= MAX_SLICES and rows <= MAX_ROWS

    @classmethod
    def from_sampler(
        cls,
        sampler: "Sampler",
        conversion: FloatArray,
        likelihood: "ClusteringLikelihood",
        mean_z: FloatArray,
    ) -> Self:
        """Lay out a sampler and a likelihood for the kernel.

        Parameters
        ----------
        sampler, likelihood
            A pair that `suits` accepts.
        conversion
            Shape (slices, elements): it turns the sampler's draws into the likelihood's.
        mean_z
            Shape (elements, bins): it turns those into the bins' mean redshifts.
        """
        groups, parts, factor = likelihood.groups, sampler.parts, sampler.lognormal.factor
        data = np.zeros((len(groups), max(len(group.data) for group in groups)))
        terms = np.zeros((data.shape[1], len(factor), max(each.nuisances for each in groups) + 1))
        elements = likelihood.split(conversion)
        for padded, group in zip(data, groups, strict=True):
            padded[: len(group.data)] = group.data
            for index, term, rows in zip(group.bins, group.terms, group.rows, strict=True):
                converted = np.tensordot(elements[index][parts[index]], term, 1)
                terms[: len(group.data), parts[index], rows] = converted.transpose(2, 0, 1)
        with np.errstate(divide="ignore"):
            log_centre = np.log(sampler.centre) - np.sum(factor**2, axis=0) / 2
        return cls(
            key=np.uint64(sampler.key),
            factor=np.pad(factor, ((0, 0), (0, -len(factor) % TILE))).astype(np.float32, order="C"),
            log_centre=log_centre.astype(np.float32),
            slice_z=(conversion @ mean_z).sum(axis=1, dtype=np.float64),
            first_slice=np.array([0, *(part.stop for part in parts)]),
            first_bin=np.array([0, *(group.bins[-1] + 1 for group in groups)]),
            data=data,
            terms=terms,
        )

    def draw(self, numbers: IntArray) -> FloatArray:
        """Return the draws with these `numbers`, of shape (draws, slices). Each bin sums to one."""
        size, starts = len(self.factor), self.first_slice[:-1]
        exponent = normals(int(self.key), numbers, size) @ self.factor[:, :size] + self.log_centre
        mass = np.exp(exponent)
        mass /= np.repeat(np.add.reduceat(mass, starts, axis=1), np.diff(self.first_slice), axis=1)
        return mass.astype(np.float64)

    def evaluate(self, numbers: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return ln L of shape (draws, groups) and mean z of shape (draws, bins), on the CPU."""
        mass, starts, log_likelihood = self.draw(numbers), self.first_slice[:-1], []
        for data, ends in zip(self.data, pairwise(self.first_slice[self.first_bin]), strict=True):
            design = np.tensordot(mass[:, slice(*ends)], self.terms[:, slice(*ends)], (1, 1))
            design[:, :, -1] += data
            gram = design.transpose(0, 2, 1) @ design + np.eye(design.shape[2])
            diagonal = np.diagonal(np.linalg.cholesky(gram), axis1=1, axis2=2)
            chi2 = diagonal[:, -1] ** 2 - 1
            log_likelihood.append(-chi2 / 2 - np.log(diagonal[:, :-1]).sum(axis=1))
        return np.transpose(log_likelihood), np.add.reduceat(mass * self.slice_z, starts, axis=1)
