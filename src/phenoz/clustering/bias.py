"""The linear bias of a reference sample, from its slices' autocorrelations."""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering.jackknife import jackknife_covariance
from phenoz.clustering.model import matter_correlation
from phenoz.clustering.slices import Slice
from phenoz.errors import InputError

#: The signal-to-noise below which an autocorrelation's square root says little.
MIN_DETECTION = 3.0


def reference_bias(
    slices: Sequence[Slice], auto: Sequence[FloatArray], scales: tuple[float, float]
) -> tuple[FloatArray, FloatArray]:
    """Return each slice's bias and its error, from w = b² w_m / Δz.

    A slice whose autocorrelation is not clearly detected takes the mean b² of itself and as few
    neighbours as give a detection. It keeps its own error on b².

    Parameters
    ----------
    auto
        For each slice, its autocorrelation from all the patches, and then without each.
    """
    unit = [matter_correlation(part.mean_z, scales) / part.depth for part in slices]
    squared = np.transpose(auto) / np.array(unit)
    variance = np.diag(jackknife_covariance(squared[1:]))
    bias = np.sqrt([_pooled(squared[0], variance, index) for index in range(len(slices))])
    return bias, np.sqrt(variance) / (2 * bias)


def _pooled(squared: FloatArray, variance: FloatArray, index: int) -> float:
    for reach in range(len(squared)):
        near = slice(max(index - reach, 0), index + reach + 1)
        if squared[near].sum() > MIN_DETECTION * np.sqrt(variance[near].sum()):
            return float(squared[near].mean())
    raise InputError(
        "the reference sample's autocorrelation is not detected, so it gives no bias. Check its "
        "redshifts and random points, leave out its sparsest redshifts, or set bias."
    )
