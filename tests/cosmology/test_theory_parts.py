"""The theory's numerical methods, against closed forms and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr, spherical_jn

from phenoz.cosmology.theory import z_max_for
from phenoz.cosmology.theory.emulator import Polynomial
from phenoz.cosmology.theory.nonlimber import bessel_transforms
from phenoz.cosmology.theory.tracers import TracerSample
from phenoz.nz import RedshiftDistribution, moved_mass


@pytest.mark.parametrize("ell", [1, 2, 20, 150])
def test_fftlog_matches_quadrature(ell):
    def shell(r):
        return np.exp(-(((r - 1000) / 100) ** 2) / 2)

    distance = np.geomspace(0.3, 3e5, 4096)
    k, transformed = bessel_transforms(distance, np.tile(shell(distance), (2, 1, 1)), ell)
    chosen = np.searchsorted(k, (ell + 1) / 1000 * np.array([0.8, 1.0, 1.3]))
    r = np.linspace(200, 1800, 4001)
    x = k[chosen, None] * r
    bessel = spherical_jn(ell, x)
    curvature = (ell * (ell + 1) / x**2 - 1) * bessel - 2 / x * spherical_jn(ell, x, True)
    expected = np.trapezoid(np.array([bessel, curvature]) * shell(r), r)
    assert_allclose(transformed[:, 0, chosen], expected, atol=1e-5 * np.abs(expected).max())


def test_moved_mass_is_a_shifted_and_stretched_gaussian():
    edges, onto = np.linspace(0, 2, 101), np.linspace(0, 3, 301)
    mass = np.diff(ndtr((edges - 0.9) / 0.15))[None, None]
    moved = moved_mass(edges, mass, np.array([[0.033]]), np.array([[0.9]]), onto)
    assert_allclose(moved[0, 0], np.diff(ndtr((onto - 0.933) / 0.135)), atol=5e-5)


def test_mass_is_dropped_below_zero_and_kept_above_the_grid():
    edges = np.linspace(0, 1, 5)
    shifts = np.array([[-0.5], [0.5]])
    down, up = moved_mass(edges, np.full((1, 1, 4), 0.25), shifts, np.ones((1, 1)), edges)
    assert_allclose(down, [[0.5, 0.5, 0, 0]], atol=1e-12)
    assert_allclose(up, [[0, 0, 0.25, 0.75]], atol=1e-12)


@pytest.mark.parametrize(("last", "top"), [(0.02, 1.1), (0.001, 1.0), (5.0, 1.0)])
def test_only_a_pile_up_is_spread(last, top):
    distribution = RedshiftDistribution(np.linspace(0, 1, 5), [1, 1, 0.001, last])
    assert_allclose(TracerSample("source", distribution, np.arange(1)).z_edges[-1], top)


@pytest.mark.parametrize(("top", "z_max"), [(1.2, 2.1), (3.0, 3.1), (3.01, 3.1), (5.5, 6.1)])
def test_z_max_holds_all_the_mass(top, z_max):
    distribution = RedshiftDistribution(np.array([0, 1, top, 20]), [1, 1e-9, 0])
    assert z_max_for(None, distribution) == z_max


def test_polynomial_recovers_a_smooth_function():
    def smooth(x):
        return np.stack([np.exp(x[:, 0]) * np.cos(x[:, 1]), 3 + x[:, 0] * x[:, 2]], axis=1)

    known, new = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 100, 3))
    fitted = Polynomial.fit(known, smooth(known), np.ones(100), noise=1e-5)
    assert_allclose(fitted(new), smooth(new), atol=1e-4)
