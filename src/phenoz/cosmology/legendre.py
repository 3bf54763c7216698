"""Full-sky transforms from angular spectra to correlation functions, averaged over annuli.

The antiderivatives are those of Friedrich et al. (2021), Appendix B.
"""

import numpy as np
from scipy.linalg.lapack import dtbtrs

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.twopoint import GAMMAT, WTHETA, XIM, XIP

__all__ = ["bin_averaged_kernels"]

ARCMINUTE = np.pi / (180 * 60)


def bin_averaged_kernels(
    statistic: int, angle_min: FloatArray, angle_max: FloatArray, ell_max: int
) -> FloatArray:
    """Return the kernels that take an angular spectrum to a statistic, as `kernels @ C_ell`.

    As in DES's pipeline, the spectra of shear are those of the convergence: the kernels hold the
    factor of sqrt((l + 2)(l - 1) / (l (l + 1))) for each shear field.

    Parameters
    ----------
    statistic
        The index in `STATISTICS` of a correlation function.
    angle_min, angle_max
        Shape (angular bins,): the edges in arcminutes, between which the average is by area.
    ell_max
        The last multipole.

    Returns
    -------
    ndarray
        Shape (angular bins, ell_max + 1), from l = 0.
    """
    low, high = np.atleast_1d(angle_min) * ARCMINUTE, np.atleast_1d(angle_max) * ARCMINUTE
    edges, index = np.unique(np.concatenate([low, high]), return_inverse=True)
    primitive = np.array([_antiderivative(statistic, x, ell_max) for x in np.cos(edges)])
    width = (np.cos(low) - np.cos(high))[:, None]
    return (primitive[index[: len(low)]] - primitive[index[len(low) :]]) / width


def spin_factor(ell: FloatArray | IntArray) -> FloatArray:
    """Return a shear field's factor on Limber's C_l at `ell` >= 1 (Kilbinger et al. 2017)."""
    return np.sqrt((ell - 1.0) * ell * (ell + 1) * (ell + 2)) / (ell + 0.5) ** 2


def _antiderivative(statistic: int, x: float, ell_max: int) -> FloatArray:
    """Return the integral of each multipole's kernel over x = cos(angle)."""
    legendre = _legendre(x, ell_max + 1)
    if statistic == WTHETA:
        return (legendre[1:] - np.concatenate([[0.0], legendre[:-2]])) / (4 * np.pi)

    ell = np.arange(2.0, ell_max + 1)
    modes = 2 * ell + 1
    below, here, above = legendre[1:-2], legendre[2:-1], legendre[3:]
    associated = (ell + 2 / modes) * below + (2 - ell) * x * here - 2 / modes * above
    result = np.zeros(ell_max + 1)
    if statistic == GAMMAT:
        result[2:] = modes / (4 * np.pi * ell * (ell + 1)) * associated
        return result

    slope = _slopes(legendre)
    slope_below, slope_here = slope[1:-2], slope[2:-1]
    even = -ell * (ell - 1) / 2 * associated + (4 - ell) * slope_here
    even += (ell + 2) * (x * slope_below - below)
    odd = 2 * ((ell - 1) * (x * slope_here - here) - (ell + 2) * slope_below)
    sign = {XIP: 1, XIM: -1}[statistic]
    result[2:] = modes / (2 * np.pi * (ell * (ell + 1)) ** 2) * (even + sign * odd)
    return result


def _legendre(x: float, ell_max: int) -> FloatArray:
    """Return P_0(x) to P_ell_max(x), by solving Bonnet's recurrence as a banded system."""
    ell = np.arange(ell_max + 1.0)
    bands = np.array([np.maximum(ell, 1), -(2 * ell + 1) * x, ell + 1])
    start = np.zeros((ell_max + 1, 1))
    start[0] = 1
    return dtbtrs(bands, start, uplo="L")[0][:, 0]


def _slopes(legendre: FloatArray) -> FloatArray:
    """Return the polynomials' derivatives, from P'_(l+1) - P'_(l-1) = (2l + 1) P_l."""
    steps = ((2 * np.arange(len(legendre)) + 1) * legendre)[:-1]
    slope = np.zeros_like(legendre)
    slope[1::2], slope[2::2] = np.cumsum(steps[::2]), np.cumsum(steps[1::2])
    return slope
