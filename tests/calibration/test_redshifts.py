import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from phenoz.calibration import Redshifts, redshift_grid


@given(st.lists(st.floats(0.005, 8), min_size=1, max_size=5))
def test_points_keep_their_value_on_the_grid(z):
    redshifts = Redshifts.from_points(np.array(z), redshift_grid(max(z), 0.01))
    assert_allclose(redshifts.moment(0), 1)
    assert_allclose(redshifts.moment(1), z)


def test_negative_and_nan_are_unknown():
    redshifts = Redshifts.from_points(np.array([-0.001, -99, np.nan, 7]), redshift_grid(7, 0.01))
    assert list(redshifts.known) == [False, False, False, True]
    assert_allclose(redshifts.moment(1), [0, 0, 0, 7])


def test_whole_densities_replace_points():
    z_edges, nodes = redshift_grid(2, 0.01), np.linspace(0, 2, 701)
    density = 7 * stats.norm.pdf(nodes, [[0.6], [1.2]], 0.1)
    points = Redshifts.from_points(np.array([0.3, 0.5, np.nan]), z_edges)
    redshifts = points.with_densities(np.array([1, 2]), nodes, density)
    assert_allclose(redshifts.point, [0.3, 0.5, 1.2])
    assert_allclose(redshifts.moment(1), [0.3, 0.6, 1.2], atol=1e-6)
    expected = np.diff(stats.norm.cdf(z_edges, 0.6, 0.1))
    assert_allclose(redshifts.mass.toarray()[1], expected, atol=1e-5)
