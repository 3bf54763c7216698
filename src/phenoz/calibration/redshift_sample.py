"""Several catalogues of redshifts, merged into one sample (Giannini et al. 2025, Section 2.2)."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.nz.summaries import ONE_SIGMA_QUANTILES

NO_CATALOG = -1
#: A photo-z further than this from the spectrum, over 1 + z, is an outlier.
OUTLIER = 0.1


def merge(z: FloatArray, allowed: BoolArray | bool = True) -> tuple[FloatArray, IntArray]:
    """Return each galaxy's first allowed redshift, or NaN, and its catalogue, or `NO_CATALOG`.

    `z` has shape (galaxies, catalogues), best first, with NaN where a catalogue has none.
    """
    best, source = np.full(len(z), np.nan), np.full(len(z), NO_CATALOG)
    usable = np.isfinite(z) & allowed
    for index in reversed(range(z.shape[1])):
        best[usable[:, index]], source[usable[:, index]] = z[usable[:, index], index], index
    return best, source


@dataclass(frozen=True)
class Quality:
    """The median, 68% half-width and outlier rate of (z_phot - z_spec) / (1 + z_spec)."""

    matches: int
    bias: float
    sigma68: float
    outlier_rate: float


def quality(photo_z: FloatArray, spec_z: FloatArray) -> Quality | None:
    """Compare a catalogue with spectra, or return None if no galaxy has both."""
    error = (photo_z - spec_z) / (1 + spec_z)
    error = error[np.isfinite(error)]
    if not error.size:
        return None
    low, high, median = np.quantile(error, [*ONE_SIGMA_QUANTILES, 0.5]).tolist()
    return Quality(error.size, median, (high - low) / 2, float(np.mean(np.abs(error) > OUTLIER)))
