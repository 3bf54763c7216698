import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from phenoz.nz import SPACING, RedshiftDistribution, sawtooth, triangles

EDGES = np.linspace(0, 2, 1001)


def normal(width):
    return RedshiftDistribution(EDGES, np.diff(stats.norm(0.61, width).cdf(EDGES)))


def variance(nz):
    return nz.mass[0] @ (nz.z_mid - nz.mean[0]) ** 2


def test_triangles_have_unit_area_and_the_moments_of_a_triangle():
    knots = 0.035 + SPACING * np.arange(40)
    basis = RedshiftDistribution(EDGES, triangles(knots, EDGES))
    assert_allclose(triangles(knots, EDGES).sum(axis=1), 1)
    assert_allclose(basis.mean[1:-1], knots[1:-1], atol=1e-5)
    assert basis.mean[0] == pytest.approx((0 + 0.035 + 0.085) / 3, abs=1e-5)
    assert basis.mass[9] @ (basis.z_mid - knots[9]) ** 2 == pytest.approx(SPACING**2 / 6, rel=0.01)


def test_the_published_basis_widens():
    added = variance(sawtooth(normal(0.06), keep_width=False)) - 0.06**2
    assert added == pytest.approx(SPACING**2 / 4, rel=0.01)


@pytest.mark.parametrize("width", [0.005, 0.035, 0.06, 0.2])
def test_the_default_does_not(width):
    before, after = normal(width), sawtooth(normal(width))
    assert after.mass.min() >= 0
    assert after.mean == pytest.approx(before.mean, abs=1e-6)
    assert variance(after) == pytest.approx(variance(before), rel=1e-4)
    if width == 0.06:
        assert np.sum(after.mass**2) == pytest.approx(np.sum(before.mass**2), rel=0.01)
        bends = np.abs(np.diff(after.mass[0], 2)) > 1e-12
        assert bends.sum() <= 2 * 40
