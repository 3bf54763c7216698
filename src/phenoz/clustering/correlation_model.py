"""What a unit of n(z) in each redshift interval adds to a cross-correlation.

The terms are those of Giannini et al. (2025), Eq 8: clustering where the two samples overlap, and
the magnification of whichever lies behind.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.interpolate import CubicSpline

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.nz import RedshiftDistribution, midpoints

#: The step in redshift of the integrals.
Z_STEP = 0.001
#: The Legendre polynomials' argument spans ± this over the reference sample.
LEGENDRE_REACH = 0.85
#: The error of a bias that no reference slice constrains.
UNCONSTRAINED_ERROR = 1e3


class Kernels(NamedTuple):
    """What unit probability in each redshift interval adds to w with each reference slice.

    Each has the shape (intervals, slices), and is for biases and magnification coefficients of 1.

    Attributes
    ----------
    clustering
        From galaxies at the slice's own redshifts. It scales with both samples' biases.
    bin_magnified
        From galaxies behind the slice. It scales with the reference's bias and the bin's
        coefficient.
    reference_magnified
        From galaxies in front of it. It scales with the bin's bias and the reference's coefficient.
    """

    clustering: FloatArray
    bin_magnified: FloatArray
    reference_magnified: FloatArray


def matter_correlation(z: ArrayLike, scales: tuple[float, float]) -> FloatArray:
    """Return w_m(z): a thin shell's projected matter correlation, times H/c.

    A top-hat slice of width Δz and bias b has the autocorrelation b² w_m / Δz. The cosmology is
    that of `phenoz.matter`.

    Parameters
    ----------
    z
        Redshifts, of any shape.
    scales
        The range of comoving separations R, in Mpc, over which it is averaged with weight dR/R.

    Returns
    -------
    FloatArray
        Dimensionless, with the shape of `z`.
    """
    return np.exp(_log_projected(*scales)(np.log1p(z))) / matter.hubble_distance(z)


@cache
def _log_projected(low: float, high: float) -> CubicSpline:
    """Return the logarithm of the averaged w_p, against ln(1 + z)."""
    k = np.geomspace(1e-4, 300 / low, 3000)
    # The integral of J0(x) / x from x to infinity.
    beyond = [special.it2j0y0(k * r)[0] - np.log(k * r / 2) - np.euler_gamma for r in (low, high)]
    window = (beyond[0] - beyond[1]) / np.log(high / low) * np.exp(-((k * low / 100) ** 2))
    log_1pz = np.linspace(0, np.log(22), 32)
    power = matter.power(k, np.expm1(log_1pz)[:, None])
    projected = np.trapezoid(k**2 * power * window, np.log(k)) / (2 * np.pi)
    return CubicSpline(log_1pz, np.log(projected))


def kernels(z_edges: FloatArray, data: CrossCorrelation) -> Kernels:
    """Return the matrices that turn an n(z) into cross-correlations with the reference slices.

    With biases of 1 and no magnification, w is ``mass @ kernels(z_edges, data).clustering``.

    Parameters
    ----------
    z_edges
        Shape (intervals + 1,). The n(z) is taken to be flat within each interval.
    data
        Gives the slices and the separations. Its measured values are not used.

    Returns
    -------
    Kernels
        Each of shape (intervals, slices).
    """
    reach = data.z_high.max() if data.slice_z is None else data.slice_z.max()
    fine = np.arange(0, max(z_edges[-1], reach) + 2 * Z_STEP, Z_STEP)
    z, mass = midpoints(fine), _slice_mass(fine, data)
    distance, w_m = matter.comoving_distance(z), matter_correlation(z, data.scales)
    lensing = 3 * matter.OMEGA_M / matter.hubble_distance(0) ** 2
    lensing = lensing * matter.hubble_distance(z) * w_m * (1 + z) * distance

    # The efficiency 1 - χ/χ' separates, so each double integral is two running sums.
    in_front, weighted = np.cumsum([mass * lensing, mass * lensing * distance], axis=2)
    behind, inverse = np.cumsum(np.array([mass, mass / distance])[..., ::-1], axis=2)[..., ::-1]
    terms = (
        mass * w_m / Z_STEP,
        in_front - weighted / distance,
        lensing * (behind - distance * inverse),
    )
    return Kernels(*(_interval_means(fine, term, z_edges) for term in terms))


def _slice_mass(edges: FloatArray, data: CrossCorrelation) -> FloatArray:
    from scipy.integrate import cumulative_trapezoid

    if data.slice_z is None or data.slice_density is None:
        below = np.clip(edges, data.z_low[:, None], data.z_high[:, None])
    else:
        density = [np.interp(edges, data.slice_z, row, 0, 0) for row in data.slice_density]
        below = cumulative_trapezoid(density, edges, initial=0)
    mass = np.diff(below, axis=1)
    return mass / mass.sum(axis=1, keepdims=True)


def _interval_means(fine: FloatArray, values: FloatArray, z_edges: FloatArray) -> FloatArray:
    running = np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0))) * Z_STEP
    at_edges = np.array([np.interp(z_edges, fine, row) for row in running])
    return (np.diff(at_edges, axis=1) / np.diff(z_edges)).T


def legendre_terms(data: CrossCorrelation, count: int) -> FloatArray:
    """Return how the systematics vary with redshift: √(2l + 1) P_l(x) / `LEGENDRE_REACH`.

    Parameters
    ----------
    data
        Gives the slices, over whose range x runs between ± `LEGENDRE_REACH`.
    count
        The number of orders l, from 0.

    Returns
    -------
    FloatArray
        Shape (count, slices).
    """
    low, high, order = data.z_low.min(), data.z_high.max(), np.arange(count)[:, None]
    x = LEGENDRE_REACH * (2 * data.z - low - high) / (high - low)
    return np.sqrt(2 * order + 1) * special.eval_legendre(order, x) / LEGENDRE_REACH


def fitted_bias(references: Sequence[CrossCorrelation], nz: RedshiftDistribution) -> FloatArray:
    """Fit a constant linear bias to each bin, with its n(z) fixed and no magnification.

    Parameters
    ----------
    references
        Independent measurements of the same bins.
    nz
        Those bins' redshift distributions.

    Returns
    -------
    FloatArray
        Shape (2, bins): the biases, then their errors. A bin that overlaps no slice gets 0 ± 1000.
    """
    projection, information = np.zeros(nz.n_bins), np.full(nz.n_bins, UNCONSTRAINED_ERROR**-2)
    for data in references:
        slices, unit = len(data.z), data.bias * (nz.mass @ kernels(nz.z_edges, data).clustering)
        for index in range(nz.n_bins):
            rows = slice(index * slices, (index + 1) * slices)
            weight = np.linalg.solve(data.covariance[rows, rows], unit[index])
            projection[index] += weight @ data.w[index]
            information[index] += weight @ unit[index]
    return np.array([projection / information, information**-0.5])
