import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import eval_jacobi

from phenoz.cosmology.legendre import ARCMINUTE, bin_averaged_kernels
from phenoz.cosmology.twopoint import GAMMAT, WTHETA, XIM, XIP


def kernel_at(statistic, ell, x):
    """Return the kernel from Wigner's d matrices, written as Jacobi polynomials."""
    spin = (ell + 2) * (ell - 1) / (ell * (ell + 1))
    wigner = {
        XIP: spin * ((1 + x) / 2) ** 2 * eval_jacobi(ell - 2, 0, 4, x),
        XIM: spin * ((1 - x) / 2) ** 2 * eval_jacobi(ell - 2, 4, 0, x),
        GAMMAT: (ell + 2) / ell * (1 - x**2) / 4 * eval_jacobi(ell - 2, 2, 2, x),
        WTHETA: eval_jacobi(ell, 0, 0, x),
    }
    return (2 * ell + 1) / (4 * np.pi) * wigner[statistic]


@pytest.mark.parametrize("statistic", [XIP, XIM, GAMMAT, WTHETA])
@pytest.mark.parametrize("ell", [2, 3, 50, 3001])
def test_kernels_match_quadrature(statistic, ell):
    low, high = np.array([200.0, 2.5, 30.0]), np.array([250.0, 3.1, 200.0])
    nodes, weights = np.polynomial.legendre.leggauss(200)
    near, far = np.cos(low * ARCMINUTE)[:, None], np.cos(high * ARCMINUTE)[:, None]
    expected = kernel_at(statistic, ell, far + (near - far) * (nodes + 1) / 2) @ weights / 2
    kernels = bin_averaged_kernels(statistic, low, high, 3001)
    # Differences across the smallest annulus lose about seven digits.
    assert_allclose(kernels[:, ell], expected, rtol=1e-6, atol=1e-7 * ell)


def test_only_clustering_has_a_monopole():
    low, high = np.array([10.0]), np.array([20.0])
    assert_allclose(bin_averaged_kernels(WTHETA, low, high, 5)[0, 0], 1 / (4 * np.pi))
    for statistic in (XIP, XIM, GAMMAT):
        assert not bin_averaged_kernels(statistic, low, high, 5)[0, :2].any()
