"""The learnt smoothing, on samples from known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import ndtr

from phenoz.calibration.smoothing import factored_smoothing, learnt_smoothing
from phenoz.nz import RedshiftDistribution, made_positive, midpoints, sigma68

EDGES = np.linspace(0, 3, 301)
Z, NO_STRUCTURE = midpoints(EDGES), np.zeros(300)


def mixture(*parts):
    mass = sum(share * np.diff(shape.cdf(EDGES)) for share, shape in parts)
    return mass / mass.sum()


NORMAL = mixture((1, stats.norm(0.6, 0.08)))
TRUTHS = {
    "normal": NORMAL,
    "from zero": mixture((1, stats.halfnorm(0, 0.2))),
    "outliers": mixture((0.98, stats.norm(0.6, 0.05)), (0.02, stats.uniform(0, 3))),
    "two peaks": mixture((0.7, stats.norm(0.3, 0.08)), (0.3, stats.norm(2.5, 0.1))),
}


def observed(truth, galaxies, seed=0):
    return np.random.default_rng(seed).multinomial(galaxies, truth) / galaxies


def smoothed(mass, galaxies, variance=NO_STRUCTURE, **options):
    return mass @ learnt_smoothing(EDGES, mass, galaxies, variance, **options)


def bootstrap(mass, galaxies):
    draws = np.random.default_rng(1).gamma(galaxies * mass, size=(400, len(mass)))
    return draws / draws.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_noise_goes_and_the_mean_and_width_stay_in_the_estimate_and_every_draw(truth):
    mass = observed(truth, 2000)
    matrix, draws = learnt_smoothing(EDGES, mass, 2000, NO_STRUCTURE), bootstrap(mass, 2000)
    assert np.sum((mass @ matrix - truth) ** 2) < 0.5 * np.sum((mass - truth) ** 2)
    assert sigma68(EDGES, mass @ matrix) == pytest.approx(sigma68(EDGES, mass), rel=2e-3)
    assert (draws @ matrix).min() >= 0
    assert_allclose(draws @ matrix @ np.c_[Z, 0 * Z + 1], draws @ np.c_[Z, 0 * Z + 1], atol=1e-12)
    before, after = sigma68(EDGES, draws), sigma68(EDGES, draws @ matrix)
    assert np.std(after - before) < 0.3 * before.std()


def test_draws_have_the_power_of_the_truth_despite_structure_in_the_field():
    rng, variance, power = np.random.default_rng(0), np.full(300, 0.05), []
    for seed in range(40):
        field, *others = rng.gamma(1 / variance, size=(51, 300))
        mass = observed(NORMAL * field / (NORMAL @ field), 1000, seed)
        draws = bootstrap(mass, 1000)[:50] * others
        draws /= draws.sum(axis=1, keepdims=True)
        both = draws, draws @ learnt_smoothing(EDGES, mass, 1000, variance)
        power.append([np.sum(each**2) / 50 / (NORMAL @ NORMAL) for each in both])
    before, after = np.mean(power, axis=0)
    assert before > 1.1  # Twice 0.05 of structure, and twice 0.03 of shot noise.
    assert after == pytest.approx(1, abs=0.03)


def test_the_same_wiggles_are_signal_in_a_fair_sample_and_noise_in_a_small_field():
    wiggle = 0.2 * NORMAL * np.sin(2 * np.pi * Z / 0.06)
    mass = observed((NORMAL + wiggle) / (NORMAL + wiggle).sum(), 100_000)
    fair, clustered = (smoothed(mass, 100_000, NO_STRUCTURE + v) for v in (0, 0.1))
    assert (fair - NORMAL) @ wiggle / (wiggle @ wiggle) == pytest.approx(1, abs=0.1)
    assert (clustered - NORMAL) @ wiggle / (wiggle @ wiggle) == pytest.approx(0, abs=0.1)


def test_sharp_features_that_the_data_show_are_kept():
    box = mixture((1, stats.uniform(0.4, 0.2)))
    assert smoothed(observed(box, 10_000), 10_000)[box < 1e-9].sum() < 0.01
    peaked = mixture((0.9, stats.norm(0.6, 0.2)), (0.1, stats.norm(0.505, 0.01)))
    assert smoothed(observed(peaked, 10_000), 10_000)[50] == pytest.approx(peaked[50], rel=0.15)


def test_stars_stay_at_zero_and_outliers_far_away():
    truth = mixture((0.98, stats.norm(0.6, 0.08)), (0.01, stats.norm(2.5, 0.1)))
    mass = observed(0.99 * truth + 0.01 * (Z < 0.01), 2000)
    smooth = smoothed(mass, 2000)
    assert smooth[0] == pytest.approx(mass[0], rel=0.01)
    assert smooth[Z > 2].sum() == pytest.approx(mass[Z > 2].sum(), rel=0.1)


def test_a_pile_up_keeps_the_mean_too():
    mass = observed(NORMAL, 1000)
    both = RedshiftDistribution(EDGES, [mass, smoothed(mass, 1000, z_max=0.7)]).pile_up(0.7)
    assert not np.allclose(*both.mass)
    assert both.mean[1] == pytest.approx(both.mean[0], abs=1e-12)


def test_a_bin_that_the_grid_does_not_resolve_is_left_alone():
    mass = np.eye(300)[50]
    assert_array_equal(smoothed(mass, 100), mass)


def test_extreme_draws_of_few_galaxies_are_made_positive_with_their_means():
    mass = observed(NORMAL, 10)
    draws = bootstrap(mass, 10)
    signed = draws @ learnt_smoothing(EDGES, mass, 10, NO_STRUCTURE)
    positive = made_positive(EDGES, signed)
    assert signed.min() < 0 <= positive.min()
    assert_allclose(positive @ Z, draws @ Z, atol=1e-8)


def test_a_fine_grid_is_smoothed_with_few_terms_and_keeps_every_mean():
    edges = np.linspace(0, 2, 1001)
    z = np.random.default_rng(0).normal(1, 0.2, 3000)
    mass, centres = np.histogram(z, edges)[0] / len(z), edges[1:] - 0.001
    smoothing = factored_smoothing(edges, mass, len(z), np.zeros(1000))
    truth = np.diff(ndtr((edges - 1) / 0.2))
    assert len(smoothing.right) < len(mass) / 2
    assert_allclose(smoothing @ centres, centres, atol=1e-8)
    assert np.abs(mass @ smoothing - truth).sum() < np.abs(mass - truth).sum() / 4
