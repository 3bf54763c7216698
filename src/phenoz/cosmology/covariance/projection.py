"""What the covariance's terms share: the points' kernels and tracers, and the survey's area."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.legendre import ARCMINUTE, bin_averaged_kernels
from phenoz.cosmology.twopoint import WTHETA, XIM, Layout, Survey
from phenoz.errors import InputError

SKY_DEG2 = 4 * np.pi * (180 / np.pi) ** 2
# Averaging damps a kernel beyond l = 1 / (the bin's width). Sums go this many times further.
REACH = 10
ELL_MAX_RANGE = (3_000, 300_000)


def steradians(survey: Survey) -> float:
    """Return the survey's solid angle."""
    if not 0 < survey.area_deg2 <= np.ceil(SKY_DEG2):
        raise InputError(
            f"the survey's area is {survey.area_deg2:g} deg2, and must be above 0 and at most "
            f"the sky's {SKY_DEG2:,.0f}"
        )
    return 4 * np.pi * min(survey.area_deg2 / SKY_DEG2, 1.0)


@dataclass(frozen=True, eq=False)
class Projection:
    """A layout as its distinct kernels and distinct pairs of tracers.

    Attributes
    ----------
    kernels
        Shape (kernels, ell_max + 1), one for each statistic and angular bin.
    pairs
        Shape (pairs, 2). Tracers count all the sources, then all the lenses.
    kernel_of, pair_of
        Each point's row of `kernels` and of `pairs`.
    """

    kernels: FloatArray
    pairs: IntArray
    kernel_of: IntArray
    pair_of: IntArray

    @classmethod
    def of(cls, layout: Layout, *, sources: int, lenses: int, described_by: str) -> Self:
        """Index the layout. `described_by` names what gave the numbers of bins."""
        if not len(layout):
            raise InputError("a covariance needs at least one point")
        bins = np.column_stack([layout.first, layout.second])
        is_lens = np.column_stack([layout.statistic > XIM, layout.statistic == WTHETA])
        for sample, own, known in (("source", ~is_lens, sources), ("lens", is_lens, lenses)):
            used = bins[own].max(initial=-1) + 1
            if used > known:
                raise InputError(
                    f"the data use {used} {sample} bins, and {described_by} has {known}"
                )
        pairs, pair_of = np.unique(np.sort(bins + sources * is_lens), axis=0, return_inverse=True)

        annuli = np.column_stack([layout.statistic, layout.angle_min, layout.angle_max])
        annuli, kernel_of = np.unique(annuli, axis=0, return_inverse=True)
        statistic, low, high = annuli.T
        ell_max = int(np.clip(REACH / (ARCMINUTE * (high - low).min()), *ELL_MAX_RANGE))
        kernels = np.empty((len(annuli), ell_max + 1))
        for index in np.unique(layout.statistic):
            rows = statistic == index
            kernels[rows] = bin_averaged_kernels(int(index), low[rows], high[rows], ell_max)
        return cls(kernels, pairs, kernel_of.ravel(), pair_of.ravel())

    @property
    def ell_max(self) -> int:
        """The last multipole of the kernels."""
        return self.kernels.shape[1] - 1

    def combine(self, angular: FloatArray, coupling: Callable[[int], FloatArray]) -> FloatArray:
        """Return the sum over nodes of an angular factor times a factor of the tracers.

        `angular` has shape (kernels, kernels, nodes). `coupling(pair)` has shape (pairs, nodes).
        """
        covariance = np.empty((len(self.pair_of), len(self.pair_of)))
        for pair in range(len(self.pairs)):
            rows = np.flatnonzero(self.pair_of == pair)
            summed = angular[self.kernel_of[rows]] @ coupling(pair).T
            covariance[rows] = summed[:, self.kernel_of, self.pair_of]
        return (covariance + covariance.T) / 2
