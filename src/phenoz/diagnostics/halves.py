"""Calibrating one half of the deep sample with the other."""

from dataclasses import dataclass, replace

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration import CalibrationSample, Estimator
from phenoz.calibration.estimator import weight_by_bin
from phenoz.nz.summaries import midpoints
from phenoz.uncertainty.response import FixedBins, sample_variance, shot_noise
from phenoz.uncertainty.sample_variance import Fields

MIN_REDSHIFTS = 50
#: Whole fields make the halves only if each half then has this share of the redshifts.
MIN_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class HalfTest:
    """Each bin's mean redshift for the injections of one half, NaN where a half has none.

    Attributes
    ----------
    split
        How the halves were made: "field", "position" or "random".
    own, other
        From that half's own redshifts, and as calibrated by the other half.
    error
        Of their difference, from shot noise and sample variance.
    """

    split: str
    own: FloatArray
    other: FloatArray
    error: FloatArray


def cross_calibrate(
    sample: CalibrationSample,
    cell_bin: IntArray,
    estimator: Estimator,
    fields: Fields,
    *,
    ra: FloatArray | None,
    seed: int,
) -> HalfTest | None:
    """Treat one half's injections as a wide sample. Return None if redshifts are too few."""
    split, first, fields = _split(sample.has_redshift, fields, ra, seed)
    halves = [sample.with_injections(half[sample.injections.galaxy]) for half in (first, ~first)]
    if min(half.has_redshift.sum() for half in halves) < MIN_REDSHIFTS:
        return None
    bin_weight = weight_by_bin(halves[0].injected_weight, cell_bin, int(cell_bin.max()) + 1)
    galaxies, means, variance = np.arange(len(first)), [], np.zeros(bin_weight.shape[1])
    for half in halves:
        bins = FixedBins(half, bin_weight, cell_bin, estimator, fields, galaxies)
        means.append(
            np.where(bins.mass.any(axis=1), bins.mass @ midpoints(half.redshifts.z_edges), np.nan)
        )
        for index, response in enumerate(map(bins.mean_response, range(bins.n_bins))):
            variance[index] += (shot_noise([response]) + sample_variance([response])).item()
    return HalfTest(split, means[0], means[1], np.sqrt(variance))


def _split(
    known: BoolArray, fields: Fields, ra: FloatArray | None, seed: int
) -> tuple[str, BoolArray, Fields]:
    """Return the kind of split, the first half, and the fields as each half sees them."""
    count = np.bincount(fields.index[known], minlength=len(fields.area_deg2))
    chosen = np.zeros(len(count), dtype=bool)
    for field in np.argsort(-count, kind="stable"):
        chosen[field] = count[chosen].sum() <= count.sum() / 2 - count[field] / 2
    if MIN_SHARE <= count[chosen].sum() / count.sum() <= 1 - MIN_SHARE:
        return "field", chosen[fields.index], fields
    if ra is None:
        first = np.random.default_rng(seed).random(len(known)) < 0.5
        return "random", first, replace(fields, bias=0.0)

    first = np.zeros(len(known), dtype=bool)
    for field in np.unique(fields.index):
        inside = (fields.index == field) & np.isfinite(ra)
        if inside.any():
            east = (ra - ra[inside][0] + 180) % 360  # A field may straddle RA = 0.
            first |= inside & (
                east < np.median(east[inside & known if any(inside & known) else inside])
            )
    return "position", first, replace(fields, area_deg2=fields.area_deg2 / 2)
