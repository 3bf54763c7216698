"""Covariances for codes that take their Cholesky factor."""

import numpy as np

from phenoz.arrays import FloatArray

FLOOR = 1e-9


def factorable(covariance: FloatArray) -> FloatArray:
    """Return the covariance with a negligible floor, since few draws can leave it singular."""
    return covariance + np.diag(FLOOR * np.diag(covariance) + FLOOR**2)
