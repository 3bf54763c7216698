"""From a covariance of angular spectra to one of a layout's points, for every term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.legendre import ARCMINUTE, bin_averaged_kernels, spin_factor
from phenoz.cosmology.twopoint import STATISTICS, Layout, Window
from phenoz.errors import InputError

# Averaging damps a kernel beyond l = 1 / (the bin's width). Sums go this many times further.
REACH = 10
ELL_MAX_RANGE = (3_000, 300_000)


@dataclass(frozen=True, eq=False)
class Projection:
    """A layout as its distinct kernels and distinct pairs of tracers.

    Attributes
    ----------
    kernels
        Shape (kernels, ell_max + 1), one for each statistic and angular bin or band.
    pairs
        Shape (pairs, 2). Tracers count all the sources, then all the lenses.
    kernel_of, pair_of
        Each point's row of `kernels` and of `pairs`.
    harmonic
        Whether the points are bands of C_l.
    """

    kernels: FloatArray
    pairs: IntArray
    kernel_of: IntArray
    pair_of: IntArray
    harmonic: bool

    @classmethod
    def from_layout(cls, layout: Layout, *, sources: int, lenses: int, described_by: str) -> Self:
        """Index a `layout` of so many `sources` and `lenses`, which `described_by` gave."""
        if not len(layout):
            raise InputError("a covariance needs at least one point")
        if layout.harmonic.any() and not layout.harmonic.all():
            raise InputError(
                "phenoz cannot compute the covariance of correlation functions with angular "
                f"spectra, and the data have {', '.join(layout.statistic_names)}. Keep the "
                "statistics of one space, or give a covariance in a file"
            )
        bins, is_lens = np.column_stack([layout.first, layout.second]), layout.is_lens
        for sample, belongs, known in (("source", ~is_lens, sources), ("lens", is_lens, lenses)):
            used = bins[belongs].max(initial=-1) + 1
            if used > known:
                raise InputError(
                    f"the data use {used} {sample} bins, and {described_by} has {known}"
                )
        pairs, pair_of = np.unique(np.sort(bins + sources * is_lens), axis=0, return_inverse=True)
        harmonic = bool(layout.harmonic[0])
        scales, kernel_of = layout.distinct_scales()
        kernels = (_band_kernels if harmonic else _annulus_kernels)(scales)
        return cls(kernels, pairs, kernel_of, pair_of.ravel(), harmonic)

    @property
    def ell_max(self) -> int:
        """The last multipole of the kernels."""
        return self.kernels.shape[1] - 1

    def combine(self, angular: FloatArray, coupling: Callable[[int], FloatArray]) -> FloatArray:
        """Return the sum over nodes of an angular factor times a factor of the tracers.

        Parameters
        ----------
        angular
            Shape (kernels, kernels, nodes).
        coupling
            From a row of `pairs` to its factor with every pair, of shape (pairs, nodes).

        Returns
        -------
        ndarray
            Shape (points, points), and symmetric.
        """
        covariance = np.empty((len(self.pair_of), len(self.pair_of)))
        for pair in range(len(self.pairs)):
            rows = np.flatnonzero(self.pair_of == pair)
            summed = angular[self.kernel_of[rows]] @ coupling(pair).T
            covariance[rows] = summed[:, self.kernel_of, self.pair_of]
        return (covariance + covariance.T) / 2


def _annulus_kernels(annuli: Layout) -> FloatArray:
    low, high = annuli.angle_min, annuli.angle_max
    ell_max = int(np.clip(REACH / (ARCMINUTE * (high - low).min()), *ELL_MAX_RANGE))
    kernels = np.empty((len(annuli), ell_max + 1))
    for index in np.unique(annuli.statistic):
        rows = annuli.statistic == index
        kernels[rows] = bin_averaged_kernels(int(index), low[rows], high[rows], ell_max)
    return kernels


def _band_kernels(bands: Layout) -> FloatArray:
    windows = [bands.window(point) for point in range(len(bands))]
    for window, low, high in zip(windows, bands.angle_min, bands.angle_max, strict=True):
        if len(window.ell) == 1 and low == high:
            raise InputError(
                f"the C_l at multipole {low:.5g} has no band, so its number of modes is unknown. "
                "To compute a covariance, give each point its edges or its window"
            )
    spread = list(map(_on_whole_multipoles, windows))
    kernels = np.zeros((len(bands), max(ell[-1] for ell, _ in spread) + 1))
    for kernel, index, (ell, weight) in zip(kernels, bands.statistic, spread, strict=True):
        kernel[ell] = weight * spin_factor(ell) ** STATISTICS[index].tracers.count("source")
    return kernels


def _on_whole_multipoles(window: Window) -> tuple[IntArray, FloatArray]:
    """Share each weight among the multipoles nearest to it, since a window may be sampled."""
    order = np.argsort(window.ell)
    centres = window.ell[order]
    steps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    edges = np.append(centres[0] - steps[0] / 2, centres + np.append(steps, steps[-1]) / 2)
    bounds = np.arange(max(np.floor(edges[0] + 0.5), 1), max(edges[-1], 1) + 1.5) - 0.5
    below = np.interp(bounds, edges, np.append(0, np.cumsum(window.weight[order])))
    return (bounds[:-1] + 0.5).astype(int), np.diff(below)
