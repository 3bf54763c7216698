"""The n(z) of a part of the wide survey, such as a patch of sky or a range of depth."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration import Calibration, CalibrationSample, Estimator
from phenoz.calibration.estimator import galaxy_weights, weight_by_bin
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
    calibration: Calibration,
    estimator: Estimator,
    *,
    region: Occupancy,
    whole: Occupancy,
    patterns: FloatArray,
) -> RegionEstimate:
    """Estimate a region's n(z) in the survey's bins. `local` holds its injections, if known."""

    def shares(calibrators: CalibrationSample, occupancy: Occupancy) -> FloatArray:
        bin_weight = weight_by_bin(occupancy.share, calibration.cell_bin, calibration.nz.n_bins)
        weight = galaxy_weights(calibrators, bin_weight, calibration.cell_bin, estimator)
        return ratio(weight, weight.sum(axis=0))

    expected = whole
    if local is None or local.has_redshift.sum() < MIN_REDSHIFTS:
        local = sample
    else:
        # Against all the injections, since the two share their deep galaxies' fluctuations.
        inside, everywhere = Occupancy.of_injections(local), Occupancy.of_injections(sample)
        share = np.maximum(whole.share + inside.share - everywhere.share, 0)
        expected = Occupancy(share / share.sum(), inside.noise)
    weight = shares(local, region)
    # The survey's estimate is corrected for choosing its own bins, and so must its parts be.
    weight += (calibration.galaxy_weight - shares(sample, whole)) * weight.any(axis=0)
    mass = np.maximum(sample.redshifts.mass.T @ weight, 0).T
    return RegionEstimate(mass, local is not sample, mismatch(region, expected, patterns))
