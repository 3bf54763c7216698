"""The bins in photo-z that give a survey the highest figure of merit, net of calibration error.

The sample is cut into thin slices of photo-z, and a bin is a run of slices. Each bin's share is
searched in turn. The n(z) that are searched on are the wide galaxies' summed p(z), which have no
noise to fit. The result is then scored on real redshifts, binned out of fold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.redshift_model import RedshiftPDFs
from phenoz.cosmology.scorecard import Forecast
from phenoz.cosmology.surveys import Bins
from phenoz.nz import RedshiftDistribution

__all__ = ["BestBins", "PhotoZSlices", "find_best_bins"]

SLICES, Z_STEP, HIGHEST_Z = 100, 0.02, 4.0
#: Noise in an n(z) would pass for clustering, so each is smoothed by a normal of this width in z.
SMOOTHING = 0.02
MIN_SHARE = 0.02
#: The changes of a share's logarithm that are tried, and the least gain that counts.
STEPS, MIN_GAIN = (0.7, 0.35, 0.15), 1.002
#: A mean's variance is this many times its shot noise, plus this much of 1 + z squared.
NOISE_FACTOR, ERROR_FLOOR = 2.0, 0.001


@dataclass(frozen=True, eq=False)
class PhotoZSlices:
    """A wide sample in slices of photo-z that hold equal numbers. `from_photo_z` makes them.

    Attributes
    ----------
    z_edges
        Shape (n_z + 1,).
    learnt, measured
        Shape (slices, n_z): each one's weight by redshift, from its galaxies' p(z), and from the
        redshifts whose photo-z it holds.
    squared, redshifts
        Shape (slices,): its sum of squared weights, and the number of those redshifts.
    """

    z_edges: FloatArray
    learnt: FloatArray
    measured: FloatArray
    squared: FloatArray
    redshifts: IntArray

    @classmethod
    def from_photo_z(
        cls, pdfs: RedshiftPDFs, weight: FloatArray, z: FloatArray, photo_z: FloatArray
    ) -> Self:
        """Return the slices of a fair sample of the wide galaxies.

        Parameters
        ----------
        pdfs, weight
            Their p(z), and their weights, of shape (galaxies,).
        z, photo_z
            Shape (redshifts,): known redshifts, and their median p(z) out of fold.
        """
        from scipy.ndimage import gaussian_filter1d

        top = np.clip(np.ceil(np.quantile(z, 0.999)), 2, HIGHEST_Z)
        z_edges, median = np.linspace(0, top, round(top / Z_STEP) + 1), pdfs.quantile(0.5)
        count = min(SLICES, len(median))
        place = np.argsort(np.argsort(median, kind="stable")) * count // len(median)
        learnt = np.zeros((count, len(z_edges) - 1))
        np.add.at(learnt, place, weight[:, None] * np.diff(pdfs.cumulative(z_edges)))
        known = np.searchsorted(np.quantile(median, np.arange(1, count) / count), photo_z)
        found = np.histogram2d(known, z, (np.arange(count + 1), z_edges))[0]
        redshifts, total = found.sum(axis=1, keepdims=True), learnt.sum(axis=1, keepdims=True)
        measured = np.where(redshifts > 0, total * found / redshifts.clip(min=1), learnt)
        learnt, measured = gaussian_filter1d([learnt, measured], SMOOTHING / Z_STEP)
        squared = np.bincount(place, weight**2).astype(np.float64)
        return cls(z_edges, learnt, measured, squared, redshifts[:, 0].astype(np.int64))

    def binned(self, shares: FloatArray, *, measured: bool = False) -> tuple[Bins, FloatArray]:
        """Join the slices into bins.

        Parameters
        ----------
        shares
            Shape (bins,): each one's share of the galaxies, from the lowest photo-z.
        measured
            Whether the n(z) are of the redshifts, or else of the p(z).

        Returns
        -------
        bins : Bins
            Their n(z), and their shares of the effective number.
        error : ndarray
            Shape (bins,): a rough error on each one's mean redshift.
        """
        ends = np.append(0, np.cumsum(shares))[:, None] * len(self.squared)
        inside = np.diff(np.clip(ends - np.arange(len(self.squared)), 0, 1), axis=0)
        mass = self.measured if measured else self.learnt
        nz, weight = RedshiftDistribution(self.z_edges, inside @ mass), mass.sum(axis=1)
        effective = (inside @ weight) ** 2 / (inside @ self.squared)
        redshifts = (inside @ weight) ** 2 / (inside @ (weight**2 / self.redshifts.clip(min=0.5)))
        noise = NOISE_FACTOR * (nz.mass @ nz.z_mid**2 - nz.mean**2) / redshifts
        error = np.sqrt(noise + (ERROR_FLOOR * (1 + nz.mean)) ** 2)
        return Bins.from_counts(nz, effective, 1.0), error


@dataclass(frozen=True, eq=False)
class BestBins:
    """What `find_best_bins` gives.

    Attributes
    ----------
    shares
        Shape (bins,): each bin's share of the galaxies, from the lowest photo-z.
    fom, equal_fom
        The figures of merit of these bins and of equal counts, on the redshifts.
    """

    shares: FloatArray
    fom: float
    equal_fom: float


def find_best_bins(
    slices: PhotoZSlices, n_bins: int, forecast: Callable[[Bins], Forecast]
) -> BestBins:
    """Search for the shares that maximise a figure of merit.

    The wide sample is cut into 100 slices of photo-z. A trial bin's n(z) is the sum of its
    galaxies' p(z), which has no noise to fit. Each trial marginalises over a shift of each bin,
    whose variance is twice the shot noise of the redshifts that fall in the bin, plus (0.001 (1 +
    z))². A bin that few redshifts reach is therefore worth less. Sample variance is left out.

    Each share is changed in turn, in smaller and smaller steps. The winner and equal counts are
    then scored again on the real redshifts, binned by their photo-z out of fold.

    Parameters
    ----------
    slices
        The wide sample.
    n_bins
        The number of bins. Each keeps at least 2% of the galaxies, or half of an equal share.
    forecast
        Gives the analysis of some bins, such as ``partial(Forecast, survey)``.

    Returns
    -------
    BestBins
        Equal counts, if the redshifts show no gain.
    """

    def merit(shares: FloatArray, *, measured: bool = False) -> float:
        if shares.min() < min(MIN_SHARE, 0.5 / n_bins):
            return 0.0
        bins, error = slices.binned(shares, measured=measured)
        analysis = forecast(bins)
        return analysis.constraints(analysis.shifted(error)).fom

    logs, equal = np.zeros(n_bins), np.full(n_bins, 1 / n_bins)
    best = merit(equal)
    for step in STEPS:
        start = 0.0
        while best > start:
            start = best
            for change in step * np.vstack([np.eye(n_bins), -np.eye(n_bins)]):
                if (trial := merit(softmax(logs + change))) > MIN_GAIN * best:
                    logs, best = logs + change, trial
    found = BestBins(softmax(logs), *(merit(s, measured=True) for s in (softmax(logs), equal)))
    return (
        found if found.fom > found.equal_fom else replace(found, shares=equal, fom=found.equal_fom)
    )
