"""The learnt p(z), and what it finds in the redshifts of a toy survey whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from surveys import DEEP_BANDS, Survey

from phenoz.calibration import DeepGalaxies, assess_redshifts, learn_redshifts
from phenoz.calibration.balancing import balance
from phenoz.calibration.failed_redshifts import DESERT, place_failures, tail_chance
from phenoz.calibration.kernel_ridge import Kernel, fit_ridge
from phenoz.calibration.wrong_redshifts import PRIOR_COUNT, WrongRedshifts, measure_wrong_share
from phenoz.mock import photometry

COLUMNS = Survey(n_wide=10, n_deep=4000, repeats=1).deep
(FLUX, FLUX_ERR), Z = photometry(COLUMNS, DEEP_BANDS), COLUMNS["z"]
NOISE, ROWS = np.ones(len(DEEP_BANDS)), np.arange(len(Z))


def assessed(z, **options):
    deep = DeepGalaxies.from_arrays(FLUX, FLUX_ERR, z, bands=DEEP_BANDS)
    return assess_redshifts(deep, **options)


def test_a_prediction_has_not_seen_its_own_redshift():
    noise = np.random.default_rng(0).permutation(Z[:400])
    trained = learn_redshifts(FLUX[:400], noise, NOISE, 3)
    left_out, seen = trained.photo_z(FLUX[:400], np.arange(400)), trained.model.photo_z(FLUX[:400])
    assert np.corrcoef(left_out.log_mean, np.log1p(noise))[0, 1] < 2 / np.sqrt(400)
    assert np.corrcoef(seen.log_mean, np.log1p(noise))[0, 1] > 2 / np.sqrt(400)


def test_every_observation_of_a_galaxy_is_left_out_with_it():
    galaxy, noise = np.arange(400).repeat(3), np.random.default_rng(0).permutation(Z[:400])
    flux = np.random.default_rng(1).normal(FLUX[galaxy], 0.01)
    photo_z = learn_redshifts(flux, noise[galaxy], NOISE, 3, galaxy=galaxy).photo_z(flux, galaxy)
    assert np.corrcoef(photo_z.log_mean, np.log1p(noise[galaxy]))[0, 1] < 2 / np.sqrt(400)


def test_leaving_out_in_closed_form_is_fitting_again():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((300, 3))
    targets = np.sin(inputs[:, :2]) + 0.3 * rng.standard_normal((300, 2))
    kernel = Kernel.from_centres(inputs[:30], np.eye(3))
    coefficients, inverse, residual = fit_ridge(kernel, inputs, targets)
    basis = kernel.basis(inputs)
    distance = cdist(inputs @ kernel.metric, kernel.centres, "sqeuclidean")
    assert basis[:, :30] == pytest.approx(1 / (1 + distance))
    assert coefficients == pytest.approx(inverse @ basis.T @ targets)
    others = np.linalg.inv(inverse) - np.outer(basis[-1], basis[-1])
    refitted = np.linalg.solve(others, basis[:-1].T @ targets[:-1])
    assert residual[-1] == pytest.approx(targets[-1] - basis[-1] @ refitted)


def test_the_training_observation_is_predicted_as_one_beside_it_is():
    trained = learn_redshifts(FLUX[:400], Z[:400], NOISE, 3)
    same, beside = (trained.photo_z(FLUX[:500] * scale, ROWS[:500]) for scale in (1, 1 + 1e-9))
    assert same.below == pytest.approx(beside.below, abs=1e-3)  # Single precision.


def test_intervals_hold_new_galaxies_as_often_as_they_claim():
    photo_z = learn_redshifts(FLUX[:2000], Z[:2000], NOISE, 3).model.photo_z(FLUX[2000:])
    for level in (0.025, 0.16, 0.5, 0.84, 0.975):
        quantile = photo_z.quantile(level)
        assert np.mean(Z[2000:] < quantile) == pytest.approx(level, abs=0.035)
        assert_allclose(photo_z.level_of(quantile), level, atol=2e-3)


def test_a_galaxys_photo_z_does_not_depend_on_those_beside_it():
    model = learn_redshifts(FLUX[:500], Z[:500], NOISE, 3).model
    parts = [model.photo_z(part).below for part in np.split(FLUX, [1, 38, 700])]
    assert_array_equal(np.vstack(parts), model.photo_z(FLUX).below)


def test_galaxies_with_redshifts_are_predicted_no_better_than_the_rest():
    known = np.arange(len(Z)) < 500
    photo_z = learn_redshifts(FLUX, np.where(known, Z, np.nan), NOISE, 3).photo_z(FLUX, ROWS)
    error = np.abs(photo_z.log_mean - np.log1p(Z))
    assert np.median(error[known]) == pytest.approx(np.median(error[~known]), rel=0.15)
    assert np.median(error) < 0.1 * np.log1p(Z).std()
    assert np.all(np.diff(photo_z.cumulative(np.linspace(0, 3, 50)), axis=1) >= 0)


def test_missing_bands_and_negative_fluxes_are_predicted():
    flux = FLUX.copy()
    flux[::5, 0], flux[1::5, 5] = np.nan, -3.0
    error = learn_redshifts(flux, Z, NOISE, 3).photo_z(flux, ROWS).log_mean - np.log1p(Z)
    assert max(error[::5].std(), error[1::5].std()) < 0.5 * np.log1p(Z).std()


def test_balancing_removes_a_selection_on_what_is_balanced():
    rng = np.random.default_rng(1)
    proxies = rng.normal(size=(40_000, 2))
    z = proxies[:, 0] + 0.1 * rng.normal(size=40_000)
    chosen = 1.0 * (rng.random(40_000) < 0.1 * np.exp(-0.5 * proxies[:, 0]))
    weight = balance(chosen, np.ones(40_000), proxies)[0]
    assert np.average(z, weights=chosen) < -0.4
    assert np.average(z, weights=weight) == pytest.approx(z.mean(), abs=0.01)
    assert weight.sum() == pytest.approx(chosen.sum())
    assert_array_equal(weight > 0, chosen > 0)


def test_a_complete_sample_is_already_balanced():
    rng = np.random.default_rng(2)
    weight = rng.random(100)
    assert_allclose(balance(weight, weight, rng.normal(size=(100, 2)))[0], weight)


@pytest.mark.parametrize("share", [0.0, 0.03, 0.1])
def test_the_share_of_wrong_redshifts_is_measured(share):
    rng = np.random.default_rng(3)
    wrong = assessed(np.where(rng.random(len(Z)) < share, rng.permutation(Z), Z)).catalogs[0]
    assert wrong.share == pytest.approx(share, abs=0.002 + 0.3 * share)
    assert wrong.least <= share and not wrong.unrelated


@pytest.mark.parametrize("levels", [(0, 0.2), (0, 1), (0.8, 1)])
def test_wrong_values_are_taken_out_wherever_they_lie(levels):
    rng = np.random.default_rng(7)
    wrong = rng.random(len(Z)) < 0.1
    z = np.where(wrong, np.quantile(Z, rng.uniform(*levels, len(Z))), Z)
    assessment = assessed(z)
    assert assessment.catalogs[0].share == pytest.approx(0.1, rel=0.25)
    # About 100 are seen, beside a prior of 15, which leaves an eighth of their offset and noise.
    assert assessment.wrong.quantiles.mean() == pytest.approx(z[wrong].mean(), abs=0.3 * Z.std())
    weight = assessment.wrong.corrected(np.ones(len(Z)), z)
    # They move the mean by up to 0.15 deviations. That eighth, and the share's 25%, may be left.
    assert np.average(z, weights=weight) == pytest.approx(Z.mean(), abs=0.056 * Z.std())


def test_one_outlier_says_little_of_where_wrong_values_lie():
    predicted = np.linspace(0.1, 1, 500)
    z = np.expm1(np.append(1.5, predicted[1:]))
    spread = measure_wrong_share(z, predicted, np.ones(500), 6)[1]
    assert spread.mean() == pytest.approx(1)
    assert spread[0] / 500 == pytest.approx(1 / (1 + PRIOR_COUNT), abs=0.003)


def test_misidentified_lines_are_priced_and_not_corrected_as_if_unrelated():
    rng = np.random.default_rng(7)
    wrong, ratio = (
        rng.random(len(Z)) < 0.04,
        np.where(Z > 0.4, rng.choice([1.34, 0.745], len(Z)), 1.34),
    )
    lines = assessed(np.where(wrong, (1 + Z) * ratio - 1, Z))
    shuffled = assessed(np.where(wrong, rng.permutation(Z), Z))
    assert lines.wrong.share.max() < 0.015 < lines.wrong.error.max()
    assert shuffled.catalogs[0].following == 0 and shuffled.wrong.share.max() > 0.03


def test_each_catalogue_has_its_own_share_and_a_stated_one_is_used():
    second = np.arange(len(Z)) % 4 == 0
    z = np.where(second, np.random.default_rng(4).permutation(Z), Z)
    assessment = assessed(z, catalog=1 * second, wrong_fractions=[0.01, None])
    assert [each.unrelated for each in assessment.catalogs] == [False, True]
    assert_array_equal(assessment.wrong.share[~second], 0.01)


def test_wrong_redshifts_are_taken_out_of_the_mean():
    rng = np.random.default_rng(5)
    z = np.concatenate([rng.normal(0.3, 0.05, 19_000), rng.uniform(0, 2, 1000)])
    wrong = WrongRedshifts(np.full(len(z), 0.05), np.zeros(len(z)), np.linspace(0, 2, 11))
    weight = wrong.corrected(np.ones(len(z)), z)
    assert z.mean() > 0.33 and np.all(weight > 0)
    assert np.average(z, weights=weight) == pytest.approx(0.3, abs=0.005)


def test_bright_and_red_galaxies_have_no_tail():
    bright, red, faint = tail_chance(np.array([20, 22.5, 24.5]), np.array([0.33, 1.0, 0.33]))
    assert max(bright, red) < 0.001 and 0.12 < faint < 0.45  # DC2's share there, and 3D-HST's.


def test_failures_are_placed_only_where_a_tail_is_lacking():
    failed, rng = Z > DESERT, np.random.default_rng(6)
    z = np.where(failed, np.nan, Z)
    placed, _ = place_failures(z, failed, np.log1p(Z), np.full(len(Z), 0.2), rng)
    assert_array_equal(placed > DESERT, failed)
    placed, shifts = place_failures(z, failed, np.log1p(Z), np.zeros(len(Z)), rng)
    assert np.isnan(placed).all() and not shifts[:, 0].any()
