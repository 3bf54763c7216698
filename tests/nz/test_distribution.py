import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from phenoz import InputError, RedshiftDistribution
from phenoz.export.cosmosis import read_nz
from phenoz.nz import smooth

EDGES = np.linspace(0, 5, 501)


def gaussians(means, sigma):
    return RedshiftDistribution(EDGES, np.diff(stats.norm.cdf(EDGES, np.c_[means], sigma)))


def test_summaries_of_gaussians():
    nz = gaussians([1.0, 1.2], 0.1)
    assert_allclose(nz.mean, [1.0, 1.2])
    assert_allclose(nz.sigma68, 0.1, rtol=1e-3)
    assert_allclose(nz.overlap[0], [1, np.exp(-1)], rtol=1e-3)  # exp(-gap^2 / 4 sigma^2)
    assert_allclose(np.trapezoid(nz.density, nz.z_mid), 1)


def test_overlaps_are_campos_table_3(data_dir):
    nz = read_nz(data_dir / "des_y3_nz/somf_riz_pileup3.fits")
    table_3 = [0.6767, 0.1407, 0.1283, 0.4329, 0.3253, 0.6812]
    assert_allclose(nz.overlap[np.triu_indices(4, 1)], table_3, rtol=0, atol=5e-5)
    assert_allclose(nz.mean, [0.3260, 0.5087, 0.7343, 0.9273], rtol=0, atol=5e-5)


def test_pile_up_keeps_the_tail():
    mass, _ = np.histogram([1.001] * 9 + [4], EDGES)
    piled = RedshiftDistribution(EDGES, mass).pile_up(3)
    assert_allclose(piled.z_edges[-1], 3)
    assert_allclose(piled.mean, 1.2, atol=0.005)


def test_rebinning_keeps_the_mass():
    coarse = gaussians([1.0], 0.2).rebin(np.array([0.8, 1.0, 1.2, 1.4]))
    assert_allclose(coarse.mass, [[0.5, 0.34134, 0.15866]], atol=1e-5)


def test_centres_are_not_taken_for_edges():
    with pytest.raises(InputError, match="edges, not centres"):
        RedshiftDistribution(EDGES, np.ones(501))


@given(st.lists(st.floats(0, 5), min_size=1, max_size=30), st.floats(0.01, 8))
def test_smoothing_stays_a_distribution_with_the_same_mean(z, window):
    nz = RedshiftDistribution(EDGES, np.histogram(z, EDGES)[0])
    smoothed = smooth(nz, window)
    assert smoothed.density.min() >= 0
    assert_allclose(smoothed.density.sum() * 0.01, 1)
    assert_allclose(smoothed.mean, nz.mean, atol=1e-8)


def test_smoothing_removes_noise():
    truth = gaussians([1.0], 0.2)
    noisy = RedshiftDistribution(EDGES, np.random.default_rng(0).poisson(2000 * truth.mass))
    misfit = [np.std(nz.mass - truth.mass) for nz in (noisy, smooth(noisy, 0.25))]
    assert misfit[1] < misfit[0] / 2
