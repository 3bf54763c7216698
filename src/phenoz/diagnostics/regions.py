"""The n(z) of a part of the wide survey, such as a patch of sky or a range of depth."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import CalibrationSample, Estimator
from phenoz.calibration.estimator import galaxy_weights, weight_by_bin
from phenoz.calibration.sample import ratio
from phenoz.diagnostics.occupancy import Mismatch, Occupancy, mismatch

#: With fewer redshifts than this, a region's own injections add more noise than they take away.
MIN_REDSHIFTS = 200


@dataclass(frozen=True, eq=False)
class RegionEstimate:
    """One region, on one pair of maps.

    Attributes
    ----------
    mass
        Shape (bins, n_z). A row is zero if the region has no galaxy in that bin.
    own_injections
        Whether the region's own injections gave the transfer function.
    mismatch
        How differently it fills the wide map from the whole survey, beyond what its own
        injections predict.
    """

    mass: FloatArray
    own_injections: bool
    mismatch: Mismatch


def estimate_region(
    sample: CalibrationSample,
    local: CalibrationSample | None,
    cell_bin: IntArray,
    estimator: Estimator,
    *,
    region: Occupancy,
    whole: Occupancy,
    patterns: FloatArray,
) -> RegionEstimate:
    """Estimate a region's n(z) in the survey's bins. `local` holds its injections, if known."""
    expected, own = whole, False
    if local is not None and local.has_redshift.sum() >= MIN_REDSHIFTS:
        # Against all the injections, since the two share their deep galaxies' fluctuations.
        inside, everywhere = Occupancy.of_injections(local), Occupancy.of_injections(sample)
        share = np.maximum(whole.share + inside.share - everywhere.share, 0)
        expected, sample, own = Occupancy(share / share.sum(), inside.noise), local, True
    bin_weight = weight_by_bin(region.share, cell_bin, int(cell_bin.max()) + 1)
    weight = galaxy_weights(sample, bin_weight, cell_bin, estimator)
    mass = (sample.redshifts.mass.T @ ratio(weight, weight.sum(axis=0))).T
    return RegionEstimate(mass, own, mismatch(region, expected, patterns))
