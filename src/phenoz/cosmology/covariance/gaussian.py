"""The covariance of Gaussian fields, on the full sky and scaled by the observed fraction.

`Projection` takes a covariance of angular spectra to one of the points, and serves every term.
"""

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
NODES_PER_DECADE = 50
# Beyond this the spectra continue as 1 / l^2. Noise dominates wherever that matters.
LAST_SPECTRUM = 30_000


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
    def from_layout(cls, layout: Layout, *, sources: int, lenses: int, described_by: str) -> Self:
        """Index a `layout` of so many `sources` and `lenses`, which `described_by` gave."""
        if not len(layout):
            raise InputError("a covariance needs at least one point")
        bins = np.column_stack([layout.first, layout.second])
        is_lens = np.column_stack([layout.statistic > XIM, layout.statistic == WTHETA])
        for sample, belongs, known in (("source", ~is_lens, sources), ("lens", is_lens, lenses)):
            used = bins[belongs].max(initial=-1) + 1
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


def gaussian_covariance(
    layout: Layout, spectra: Callable[[IntArray], FloatArray], survey: Survey
) -> FloatArray:
    """Return the Gaussian covariance of some points.

    Cov[C_ij, C_km] = (T_ik T_jm + T_im T_jk) / ((2l + 1) f_sky), where T is signal plus noise.
    The product of two noises converges slowly in l, so it is added in closed form.

    Parameters
    ----------
    layout
        The points.
    spectra
        Called once, with multipoles from 1 to at most `LAST_SPECTRUM`. Returns noiseless spectra
        of shape (tracers, tracers, multipoles): the survey's sources, then its lenses.
    survey
        The area, densities and shape noise.

    Returns
    -------
    ndarray
        Shape (points, points), in the layout's order.
    """
    area, noise, sources = steradians(survey), _noise(survey), len(survey.source_density)
    projection = Projection.from_layout(
        layout, sources=sources, lenses=len(noise) - sources, described_by="the survey"
    )
    count = int(NODES_PER_DECADE * np.log10(projection.ell_max))
    ell = np.unique(np.round(np.geomspace(1, projection.ell_max, count)).astype(int))
    if projection.pairs.max() < sources:  # Shear alone needs no spectra of lenses.
        signal = _signal(spectra, ell, {sources, len(noise)})
    else:
        signal = _signal(spectra, ell, {len(noise)})
    white = np.diag(noise[: len(signal)])[:, :, None] * np.ones(len(ell))
    # The kernels turn convergence into shear, and shape noise is white in shear.
    white[:sources, :sources, 1:] /= 1 - 2 / (ell[1:] * (ell[1:] + 1.0))
    total, (k, m) = signal + white, projection.pairs.T

    def coupling(pair: int) -> FloatArray:
        i, j = projection.pairs[pair]
        direct, crossed = (
            signal[i, a] * total[j, b] + white[i, a] * signal[j, b] for a, b in ((k, m), (m, k))
        )
        return (direct + crossed) * (4 * np.pi / area)

    covariance = projection.combine(_kernel_products(projection.kernels, ell), coupling)
    _add_pure_noise(covariance, layout, projection, noise, area)
    return covariance


def _noise(survey: Survey) -> FloatArray:
    """Return each tracer's white noise spectrum, in steradians."""
    sources, sigma, lenses = (
        np.asarray(values, dtype=float)
        for values in (survey.source_density, survey.shape_noise, survey.lens_density)
    )
    if sources.shape != sigma.shape:
        raise InputError(
            f"the survey has {sources.size} source densities and {sigma.size} values of shape noise"
        )
    density = np.append(sources, lenses)
    if not (np.all(density > 0) and np.all(np.isfinite(sigma) & (sigma >= 0))):
        raise InputError("the survey's densities must be positive, and its shape noise 0 or more")
    return np.append(sigma**2, np.ones(len(lenses))) * ARCMINUTE**2 / density


def _signal(
    spectra: Callable[[IntArray], FloatArray], ell: IntArray, tracers: set[int]
) -> FloatArray:
    asked = ell[ell <= LAST_SPECTRUM]
    signal = np.asarray(spectra(asked), dtype=float)
    if signal.shape not in {(count, count, len(asked)) for count in tracers}:
        raise InputError(
            f"the survey has densities for {max(tracers)} bins of sources and lenses, and the "
            f"spectra have shape {signal.shape} at {len(asked)} multipoles"
        )
    if not np.isfinite(signal).all():
        raise InputError("the spectra for the covariance are not finite")
    tail = signal[:, :, -1:] * (asked[-1] / ell[len(asked) :]) ** 2
    return np.concatenate([signal, tail], axis=2)


def _kernel_products(kernels: FloatArray, nodes: IntArray) -> FloatArray:
    """Return each node's share of the sum of K_a K_b / (2l + 1) over every multipole.

    l^2 times the product of spectra is linear in ln l between nodes. The weights are then
    positive, which keeps the covariance positive definite.
    """
    products = np.empty((len(kernels), len(kernels), len(nodes)))
    for number, (node, hat) in enumerate(zip(nodes, np.eye(len(nodes)), strict=True)):
        ell = np.arange(nodes[max(number - 1, 0)], nodes[min(number + 1, len(nodes) - 1)] + 1)
        weight = np.interp(np.log(ell), np.log(nodes), hat) * (node / ell) ** 2 / (2 * ell + 1)
        weighted = kernels[:, ell] * np.sqrt(weight)
        products[:, :, number] = weighted @ weighted.T
    return products


def _add_pure_noise(
    covariance: FloatArray, layout: Layout, projection: Projection, noise: FloatArray, area: float
) -> None:
    """Add the variance of counting pairs, which points share only where their annuli overlap.

    E and B modes have equal noise. They add in xi+ and in xi-, and cancel between the two.
    """
    inner, outer = (
        4 * np.pi * np.sin(edge * ARCMINUTE / 2) ** 2
        for edge in (layout.angle_min, layout.angle_max)
    )
    curves = np.column_stack([layout.statistic, projection.pair_of])
    for statistic, pair in np.unique(curves, axis=0):
        rows = np.flatnonzero((layout.statistic == statistic) & (projection.pair_of == pair))
        low, high, (i, j) = inner[rows], outer[rows], projection.pairs[pair]
        shared = np.maximum(np.minimum.outer(high, high) - np.maximum.outer(low, low), 0)
        power = noise[i] * noise[j] * (2 if i == j else 1) * (2 if statistic <= XIM else 1)
        covariance[np.ix_(rows, rows)] += power / area * shared / np.outer(high - low, high - low)
