import tracemalloc
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from phenoz.nz import RedshiftDistribution
from phenoz.uncertainty.perturbations import latin_hypercube
from phenoz.uncertainty.redshift_bias import bias_shifts, measure_bias, transport
from phenoz.uncertainty.sampler import Lognormal, Sampler, Slices, linear_variances
from phenoz.uncertainty.streaming import split_draws, sum_draws

EDGES = np.linspace(0, 2, 201)
NZ = RedshiftDistribution(EDGES, np.diff(stats.norm.cdf(EDGES, [[0.6], [1.0]], [[0.1], [0.2]])))
SLICES = Slices.from_estimate(NZ)
#: The covariance of a histogram of 2,000 galaxies in each bin.
MULTINOMIAL = sparse.block_diag(
    [(np.diag(m) - np.outer(m, m)) / 2000 for m in (SLICES.mass[part] for part in SLICES.parts)]
).toarray()


def sampler(shift=0):
    spreads = [np.roll(SLICES.spreads[index], shift, axis=1) for index in range(2)]
    return Sampler(EDGES, SLICES.mass, spreads, 7, Lognormal.matching(MULTINOMIAL, SLICES.mass))


def test_draws_of_a_histogram_have_the_textbook_errors():
    ensemble = sum_draws(sampler(), range(20_000), NZ).ensemble(NZ)
    sigma, level = np.array([0.1, 0.2]), stats.norm.cdf(-1)
    # The errors of a Gaussian sample's mean, and of half the distance between two quantiles.
    expected = [sigma, sigma * np.sqrt(level * (1 - 2 * level) / 2) / stats.norm.pdf(1)] / np.sqrt(
        2000
    )
    assert_allclose(ensemble.summary_err, expected, rtol=0.08)
    assert_allclose(
        np.sqrt(linear_variances(sampler(), {"": MULTINOMIAL})[""]), expected, rtol=0.03
    )
    assert_allclose(ensemble.summary_mean, [[0.6, 1.0], sigma], atol=3e-4)
    assert ensemble.draws.min() >= 0
    assert_allclose(ensemble.draws.sum(axis=2), 1, rtol=1e-5)


def test_streamed_sums_are_those_of_the_draws_themselves():
    samplers = [sampler(shift) for shift in (-2, 0, 1)]
    parts = (sum_draws(samplers[point], numbers, NZ) for point, numbers in split_draws(1000, 3))
    ensemble = reduce(add, parts).ensemble(NZ)
    draws = np.array(
        [samplers[n % 3].on_grid(samplers[n % 3].draw(np.array([n])))[0] for n in range(1000)]
    )
    assert_allclose(ensemble.draws, draws, rtol=1e-4, atol=1e-9)
    assert_allclose(ensemble.mean, draws.mean(axis=0), atol=1e-7)
    assert_allclose(ensemble.covariance, np.cov(draws.reshape(1000, -1).T), atol=1e-9)
    each = RedshiftDistribution(EDGES, draws.reshape(2000, -1))
    summaries = np.hstack([each.mean.reshape(-1, 2), each.sigma68.reshape(-1, 2)])
    assert_allclose(ensemble.summary_covariance, np.cov(summaries.T), atol=1e-8)
    assert_allclose(ensemble.bands()[2], np.median(draws, axis=0) / 0.01, atol=1e-4)


def test_memory_does_not_grow_with_the_draws():
    def peak(count):
        tracemalloc.start()
        sum_draws(sampler(), range(count), NZ)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(200_000)[0] < 1.1 * peak(10_000)[0]


def test_hypercube_is_latin_and_nearly_uncorrelated():
    cube = latin_hypercube(100, 30, np.random.default_rng(0))
    strata = np.sort(np.floor(100 * stats.norm.cdf(cube)), axis=0)
    assert np.all(strata == np.arange(100)[:, None])
    assert_allclose(cube.T @ cube / 100, np.eye(30), atol=0.06)


def test_bias_map_recovers_a_catalogues_bias_and_sparse_cells_copy_the_nearest():
    rng = np.random.default_rng(1)
    magnitude, photo_z = rng.uniform(20, 24, 40_000), rng.uniform(0, 1, 40_000)
    spec_z = photo_z - rng.normal(np.where(magnitude < 21, 0.01, 0.03), 0.02)
    found = measure_bias(magnitude, photo_z, np.where(magnitude < 22, spec_z, np.nan))
    assert_allclose(
        found.bias, np.repeat([[0.01], [0.03]], [2, 6], axis=0) + np.zeros(5), atol=0.003
    )
    assert_allclose(found.scatter, 0.02, atol=0.002)
    assert np.mean(found.corrected(magnitude, photo_z) - spec_z) == pytest.approx(0, abs=0.001)


@pytest.mark.parametrize("outliers", [0.0, 0.1])
def test_fair_spectra_leave_only_the_error_of_a_cells_mean(outliers):
    """One cell has 400 spectra, a tenth of them perhaps 0.3 off, and a fainter one has none."""
    magnitude, photo_z = np.repeat([20.2, 23.2], 400), np.full(800, 0.5)
    error = np.random.default_rng(2).normal(0.03, 0.02, 800)
    error[: round(400 * outliers)] += 0.3
    found = measure_bias(magnitude, photo_z, np.where(magnitude < 22, photo_z - error, np.nan))

    def deviations(**options):
        shifts = bias_shifts([found], magnitude, photo_z[:, None], np.zeros(800, int), **options)
        return np.linalg.norm(shifts[[0, -1]].toarray(), axis=1)

    scatter = np.sqrt(0.02**2 + 0.3**2 * outliers * (1 - outliers))
    assert_allclose(deviations(), scatter, rtol=0.1)
    left = np.hypot(scatter / np.sqrt(400), 0.3 * outliers)
    assert_allclose(deviations(fair_spectra=True), [left, scatter], rtol=0.1, atol=0.001)
    assert_allclose(deviations(fair_spectra=True, subtracted=False), deviations(subtracted=False))


def test_a_few_spectra_are_pooled():
    magnitude, photo_z = np.linspace(18, 25, 40), np.tile([0.3, 0.9], 20)
    found = measure_bias(magnitude, photo_z, photo_z - 0.03 * (1 + photo_z))
    assert_allclose(found.corrected(magnitude, photo_z), photo_z - 0.03 * (1 + photo_z), atol=0.007)


def test_a_bin_of_twenty_galaxies_keeps_its_error():
    few = Lognormal.matching(100 * MULTINOMIAL, SLICES.mass)
    drawn = replace(sampler(), lognormal=few).with_errors(np.array([0.1, 0.2]) ** 2 / 20)
    means = drawn.summaries(drawn.draw(np.arange(10_000, 20_000)))[:, 0]
    assert_allclose(means.std(axis=0), np.array([0.1, 0.2]) / np.sqrt(20), rtol=0.06)


def test_a_cell_of_outliers_does_not_stand_for_its_neighbours():
    magnitude = np.repeat([20.2, 20.2, 23.2], 50)
    photo_z, spec_z = np.repeat([0.3, 2.5, 2.5], 50), np.repeat([0.3, 0.3, np.nan], 50)
    corrected = measure_bias(magnitude, photo_z, spec_z).corrected(magnitude, photo_z)
    assert_allclose(corrected, np.repeat([0.3, 0.3, 2.5], 50))


def test_transport_moves_each_galaxy_and_piles_up_at_the_ends():
    mass = sparse.csr_array(np.eye(5)[[1, 1, 3]])
    moved = np.array([0, 4, 0, 1, 0]) @ transport(
        mass, np.array([3.0, 1, 1]), np.array([0.5, -7, 9])
    )
    assert_allclose(moved, [1, 1.5, 1.5, 0, 1])
