"""What each source of error adds to the variance of each bin's mean and width."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.nz.summaries import ONE_SIGMA_QUANTILES, quantile
from phenoz.uncertainty.sampler import Sampler

#: The density at a quantile is taken over this much probability on either side.
SECANT = 0.04


def gradients(sampler: Sampler) -> FloatArray:
    """Return the derivatives of the means and widths, of shape (2, bins, slices)."""
    nz = RedshiftDistribution(sampler.z_edges, sampler.on_grid(sampler.centre))
    by_interval = np.zeros((2, *nz.mass.shape))
    by_interval[0] = nz.z_mid
    for level, sign in zip(ONE_SIGMA_QUANTILES, (-1, 1), strict=True):
        low, at, high = (quantile(nz.z_edges, nz.mass, level + n * SECANT) for n in (-1, 0, 1))
        below = np.clip((at[:, None] - nz.z_edges[:-1]) / np.diff(nz.z_edges), 0, 1)
        by_interval[1] -= sign / 2 * below * (high - low)[:, None] / (2 * SECANT)
    by_interval -= np.sum(by_interval * nz.mass, axis=2, keepdims=True)  # Draws are normalised.

    found = np.zeros((2, nz.n_bins, len(sampler.centre)))
    for index, (part, spread) in enumerate(zip(sampler.parts, sampler.spreads, strict=True)):
        found[:, index, part] = by_interval[:, index] @ spread.T
    return found


def linear_variances(sampler: Sampler, terms: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """Return the variances, of shape (2, bins), that covariances of the slices give."""
    slopes = gradients(sampler)
    return {
        name: np.sum(slopes @ term * slopes, axis=2).clip(min=0) for name, term in terms.items()
    }
