"""Quantiles of many mixtures of the same histograms. `nz.summaries.quantile` defines the answer."""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import cached


def mixture_quantiles(
    weights: FloatArray, cumulative: FloatArray, z_edges: FloatArray, levels: Sequence[float]
) -> FloatArray:
    """Return shape (levels, mixtures), without forming the mixtures.

    Parameters
    ----------
    weights
        Shape (mixtures, histograms), float32; rows sum to one.
    cumulative
        Shape (edges, histograms), float32: each histogram's mass below each edge.
    """
    found = np.empty((len(levels), len(weights)))
    for level, row in zip(levels, found, strict=True):
        _search(weights, cumulative, z_edges, level, row)
    return found


@cached(fastmath={"reassoc", "contract"}, error_model="numpy")
def _search(
    weights: FloatArray, cumulative: FloatArray, z_edges: FloatArray, level: float, out: FloatArray
) -> None:
    for mixture in range(len(weights)):
        low, high, at_low, at_high = 0, len(z_edges) - 1, np.float32(0), np.float32(1)
        while high - low > 1:
            middle, below = (low + high) // 2, np.float32(0)
            for index in range(weights.shape[1]):
                below += weights[mixture, index] * cumulative[middle, index]
            if below < level:
                low, at_low = middle, below
            else:
                high, at_high = middle, below
        width = z_edges[high] - z_edges[low]
        out[mixture] = z_edges[low] + width * (level - at_low) / (at_high - at_low)
