"""What the learnt p(z) gives each galaxy, a photo-z and a bin, and how good they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.redshift_model import ONE_SIGMA, RedshiftPDFs
from phenoz.calibration.tomography import NO_BIN

#: The photo-z, and the ends of its 68% interval.
QUANTILES = (0.5, *ONE_SIGMA)
#: An outlier is off by this much of 1 + z, as most surveys count them.
OUTLIER = 0.15
#: The median absolute deviation of a normal distribution, over its standard deviation.
NORMAL_MAD = 0.67449
LEVEL_BINS = 20


@dataclass(frozen=True, eq=False)
class GalaxyBins:
    """The rule that gives each galaxy a bin from its own p(z).

    Attributes
    ----------
    edges
        Shape (bins + 1,), in redshift.
    by_median
        Whether a galaxy's bin holds its median. Otherwise it holds most of its probability.
    """

    edges: FloatArray
    by_median: bool = False

    @classmethod
    def from_shares(cls, median: FloatArray, shares: FloatArray) -> Self:
        """Return bins that hold these `shares`, in any unit, of a sample's `median` photo-z."""
        inner = np.quantile(median, np.cumsum(shares)[:-1] / np.sum(shares))
        return cls(np.array([0, *inner, np.inf]), by_median=True)

    def assign(self, pdfs: RedshiftPDFs) -> IntArray:
        """Return the bin from 0 of each of the `pdfs`, or `NO_BIN` if most probably in none."""
        if self.by_median:
            return np.searchsorted(self.edges[1:-1], pdfs.quantile(0.5), side="right")
        best = np.diff(pdfs.cumulative(self.edges), prepend=0, append=1).argmax(axis=1)
        return np.where(best < len(self.edges), best - 1, NO_BIN)


@dataclass(frozen=True)
class PhotoZQuality:
    """Photo-z against redshifts, in (photo-z - z) / (1 + z). `photo_z_quality` makes one.

    Attributes
    ----------
    bias, nmad, outlier_rate
        The median, the normalised median absolute deviation, and the share beyond 0.15.
    coverage
        The share of the redshifts within their 68% intervals.
    levels
        The density of each redshift's level in its own p(z), in 20 steps from 0 to 1.
        This probability integral transform is flat at one if the p(z) are calibrated.
    """

    bias: float
    nmad: float
    outlier_rate: float
    coverage: float
    levels: list[float]


def photo_z_quality(
    z: FloatArray, median: FloatArray, level: FloatArray, weight: FloatArray
) -> PhotoZQuality:
    """Measure photo-z that were made out of fold.

    Parameters
    ----------
    z, median, level, weight
        Shape (galaxies,): the redshift, the photo-z, `RedshiftPDFs.level_of` that redshift, and a
        weight in any unit.

    Returns
    -------
    PhotoZQuality
        The weighted figures.
    """
    error = (median - z) / (1 + z)
    bias = np.quantile(error, 0.5, weights=weight, method="inverted_cdf")
    deviation = np.quantile(np.abs(error - bias), 0.5, weights=weight, method="inverted_cdf")
    return PhotoZQuality(
        float(bias),
        float(deviation / NORMAL_MAD),
        float(np.average(np.abs(error) > OUTLIER, weights=weight)),
        float(np.average((level > ONE_SIGMA[0]) & (level < ONE_SIGMA[1]), weights=weight)),
        np.histogram(level, LEVEL_BINS, (0, 1), weights=weight, density=True)[0].tolist(),
    )
