"""The matrix that turns residuals into independent unit normals."""

import numpy as np
from scipy.linalg import LinAlgError, cholesky, eigvalsh
from scipy.linalg.lapack import dtrtri

from phenoz.arrays import FloatArray
from phenoz.errors import InputError

# A point whose variance the others explain to within this fraction is a copy, up to rounding.
SINGULAR = 1e-12


def whitening(covariance: FloatArray, *, what: str) -> FloatArray:
    """Return the inverse Cholesky factor W, so that chi-square is ``|W @ residual|**2``.

    It is computed from the correlation matrix, because variances span many decades.

    Parameters
    ----------
    covariance
        Shape (points, points).
    what
        Names the matrix in messages, as in "the covariance of des.fits". They count points from
        1.

    Returns
    -------
    ndarray
        Shape (points, points), and lower triangular.

    Raises
    ------
    InputError
        If the matrix is not square, finite, symmetric and positive definite.
    """
    covariance = np.asarray(covariance, dtype=np.float64)
    if covariance.ndim != 2 or len(covariance) != covariance.shape[1] or not covariance.size:
        raise InputError(f"{what} is not a square matrix: its shape is {covariance.shape}")
    if not np.isfinite(covariance).all():
        row, column = np.argwhere(~np.isfinite(covariance))[0] + 1
        raise InputError(f"{what} is not finite at row {row}, column {column}")
    variance = covariance.diagonal()
    if (variance <= 0).any():
        point = np.argmax(variance <= 0)
        raise InputError(
            f"{what} is not positive definite: point {point + 1} of {len(variance)} has a "
            f"variance of {variance[point]:.3g}"
        )
    scale = np.sqrt(variance)
    correlation = covariance / np.outer(scale, scale)
    if np.abs(correlation - correlation.T).max() > 1e-4:
        raise InputError(f"{what} is not symmetric")
    try:
        factor = cholesky(correlation, lower=True)
    except LinAlgError:
        raise _not_positive(correlation, what) from None
    if factor.diagonal().min() ** 2 < SINGULAR:
        raise _not_positive(correlation, what)
    return dtrtri(factor, lower=True)[0] / scale


def _not_positive(correlation: FloatArray, what: str) -> InputError:
    smallest = eigvalsh(correlation, subset_by_index=[0, 0])[0]
    return InputError(
        f"{what} is not positive definite: the smallest eigenvalue of its correlation matrix is "
        f"{smallest:.3g}. Look for repeated points, too few printed digits, or an estimate from "
        "fewer simulations or patches than there are points"
    )
