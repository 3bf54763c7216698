"""A Latin hypercube of standard normal values (Giannini et al. 2025, Section 4.2)."""

import numpy as np
from scipy.special import ndtri

from phenoz.arrays import FloatArray

DECORRELATING_PASSES = 30


def latin_hypercube(points: int, dimensions: int, rng: np.random.Generator) -> FloatArray:
    """Return shape (points, dimensions). Each column holds every equally likely stratum once.

    Columns have exactly unit variance, and the first are reordered to be nearly uncorrelated
    (Iman and Conover's method), so that few points give the variance of a linear effect.
    """
    strata = ndtri((np.arange(points) + 0.5) / points)
    strata /= strata.std() or 1
    cube = rng.permuted(np.tile(strata[:, None], dimensions), axis=0)
    leading = cube[:, : points // 2]
    for _ in range(DECORRELATING_PASSES if leading.size else 0):
        left, _, right = np.linalg.svd(leading, full_matrices=False)
        leading[...] = strata[np.argsort(np.argsort(left @ right, axis=0), axis=0)]
    return cube
