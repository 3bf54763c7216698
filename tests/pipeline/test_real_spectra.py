"""Whole runs whose redshifts are biased, failing, wrong, or not redshifts at all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from surveys import Survey

import phenoz

#: At this zero point the toy's galaxies are near i = 23.5, and a tail past z = 1.4 is expected.
FAINT = {"zero_point": 31}


@pytest.fixture
def survey():
    survey = Survey(n_wide=20_000, n_deep=6000, repeats=2)
    survey.deep["tried"] = np.arange(6000) % 2
    survey.deep["z_true"] = survey.deep["z"]
    survey.deep["z"] = np.where(survey.deep["tried"], survey.deep["z"], np.nan)
    return survey


def run(survey, folder, deep=None, **changes):
    """Return the results, and the errors and pulls of their means."""
    deep, uncertainty = FAINT | (deep or {}), {"realizations": 1000, "points": 50}
    config = survey.write(folder, wide=FAINT, deep=deep, uncertainty=uncertainty, **changes)
    results = phenoz.run(config | {"output": None})
    rows = results.assignments()
    number, z = rows["bin"].to_numpy(), survey.wide["z_true"][rows["row"].to_numpy()]
    error = results.nz.mean - np.bincount(number, z)[1:] / np.bincount(number)[1:]
    return results, error, error / results.ensemble.summary_err[0]


def check(results, name):
    return next((each for each in results.summary["checks"] if each["name"] == name), None)


def test_spectra_chosen_by_colour_are_corrected_and_usable(survey, tmp_path):
    colour = np.log(survey.deep["flux_i"].clip(1) / survey.deep["flux_r"].clip(1))
    chance = 0.4 * np.exp(-(colour - colour.mean()) / colour.std()).clip(max=2)
    chosen = np.random.default_rng(0).random(6000) < chance
    survey.deep["z"] = np.where(chosen, survey.deep["z_true"], np.nan)
    results, error, pull = run(survey, tmp_path, {"complete": True})
    plain, plain_error, _ = run(survey, tmp_path, calibration={"reweight": False})
    assert np.abs(pull).max() < 3 and np.abs(error).max() < np.abs(plain_error).max()
    assert results.summary["verdict"]["usable"] and not plain.summary["verdict"]["usable"]


def test_wrong_redshifts_are_corrected_unless_denied(survey, tmp_path):
    rng = np.random.default_rng(1)
    wrong = survey.deep["tried"] & (rng.random(6000) < 0.04)
    survey.deep["z"] = np.where(wrong, rng.permutation(survey.deep["z_true"]), survey.deep["z"])
    results, error, pull = run(survey, tmp_path, {"complete": True})
    _, uncorrected, _ = run(survey, tmp_path, {"complete": True, "wrong_fraction": 0})
    expected = 0.04 * (survey.deep["z_true"].mean() - results.nz.mean)  # Towards the overall mean.
    assert_allclose((uncorrected - error)[[0, -1]], expected[[0, -1]], rtol=0.4)
    assert np.abs(pull).max() < 3
    assert results.summary["uncertainty"]["budget"]["mean_z"]["wrong_redshifts"][0] > 0.001


def test_half_of_the_redshifts_shuffled_is_not_usable(survey, tmp_path):
    z = survey.deep["z"]
    z[1::4] = np.random.default_rng(2).permutation(z[1::4])
    results, _, _ = run(survey, tmp_path)
    assert not check(results, "wrong_redshifts")["passed"]
    assert not results.summary["verdict"]["usable"]


@pytest.mark.parametrize(
    ("column", "cause"), [("shuffled", "unrelated to the colours"), ("flag", "as a flag is")]
)
def test_a_column_that_is_not_the_redshift_is_refused(survey, tmp_path, column, cause):
    rng, brightness = np.random.default_rng(3), np.log(survey.deep["flux_i"].clip(1))
    survey.deep["shuffled"] = rng.permutation(survey.deep["z_true"])
    survey.deep["flag"] = rng.normal(brightness - 3, 1).round().clip(1, 4)
    with pytest.raises(phenoz.InputError, match=cause) as caught:
        run(survey, tmp_path, {"redshift": column})
    assert caught.value.key == "deep.redshift"


@pytest.mark.parametrize("value", [0.0, 1.66, 0.7005])
def test_failures_that_pile_up_near_one_value_are_refused(survey, tmp_path, value):
    survey.deep["z"][1::24] = np.random.default_rng(4).normal(value, 0.0001, 250)
    with pytest.raises(phenoz.InputError, match=r"redshifts are within 0\.0005 of"):
        run(survey, tmp_path)


def test_densities_on_an_uneven_grid_are_refused(survey, tmp_path):
    nodes = np.expm1(np.linspace(0, np.log(7), 200))
    survey.deep["pz"] = list(np.exp(-((nodes - survey.deep["z_true"][:, None]) ** 2) / 0.005))
    with pytest.raises(phenoz.InputError, match="evenly spaced"):
        run(survey, tmp_path, {"redshift_pdf": {"column": "pz", "z_range": [0, 6]}})


def test_unmarked_failures_widen_the_errors_and_leave_the_estimate(survey, tmp_path):
    survey.deep["z"][survey.deep["z_true"] > 1.4] = np.nan
    results, error, pull = run(survey, tmp_path)
    trusting, same_error, false_pull = run(survey, tmp_path, {"complete": True})
    assert_allclose(error, same_error, atol=1e-9)
    assert np.abs(pull).max() < 3 and abs(pull[-1]) < abs(false_pull[-1]) / 2
    assert "Only 0 redshifts lie past" in check(results, "failed_redshifts")["message"]
    assert check(trusting, "failed_redshifts") is None
    assert_allclose(results.ensemble.summary_mean[0], results.nz.mean, atol=0.01)


@pytest.mark.parametrize("listed", [False, True])
def test_marked_failures_enter_the_estimate(survey, tmp_path, listed):
    lost = survey.deep["z_true"] > 1.4
    marks = {"targeted": "tried == 1"}
    if listed:  # A catalogue's failures have a redshift too, which its flag rejects.
        tried = survey.deep["tried"] == 1
        table = {"id": survey.deep["id"], "z": np.where(lost, 0.5, survey.deep["z_true"])}
        table |= {"flag": np.where(lost, 1, 4), "tried": survey.deep["tried"]}
        catalog = {"table": {name: column[tried] for name, column in table.items()}, **marks}
        catalog |= {"id": "id", "redshift": "z", "kind": "spectroscopic", "select": "flag > 2"}
        marks = {"redshift": [catalog]}
    survey.deep["z"][lost] = np.nan
    results, _, pull = run(survey, tmp_path, marks)
    failures = np.sum(lost & (survey.deep["tried"] == 1))
    assert f"{failures} targets" in check(results, "failed_redshifts")["message"]
    beyond = results.nz.mass[:, results.nz.z_mid > 1.4].sum(axis=1).mean()
    assert beyond == pytest.approx(np.mean(survey.wide["z_true"] > 1.4), rel=0.3)
    assert np.abs(pull).max() < 3


def test_marks_that_show_no_failure_do_not_vouch_for_the_tail(survey, tmp_path):
    survey.deep["z"][survey.deep["z_true"] > 1.4] = np.nan
    results, _, _ = run(survey, tmp_path, {"targeted": "z > 0"})
    assert "Only 0 redshifts lie past" in check(results, "failed_redshifts")["message"]


def test_a_catalogue_outside_its_limits_hides_no_failure(survey, tmp_path):
    survey.deep["z"][lost := survey.deep["z_true"] > 1.4] = np.nan
    spectra = {"redshift": "z", "kind": "spectroscopic", "targeted": "tried == 1"}
    unused = {"redshift": "z_true", "kind": "photometric", "magnitude": [0, 10]}
    results, _, _ = run(survey, tmp_path, {"redshift": [spectra, unused]})
    failures = np.sum(lost & (survey.deep["tried"] == 1))
    assert f"{failures} targets" in check(results, "failed_redshifts")["message"]


def test_the_des_estimate_is_not_usable_with_a_thin_tail(survey, tmp_path):
    survey.deep["z"][survey.deep["z_true"] > 1.4] = np.nan
    results, _, _ = run(survey, tmp_path, calibration={"estimator": "des"})
    assert not check(results, "failed_redshifts")["passed"]
    assert not any(results.summary["uncertainty"]["budget"]["mean_z"]["failed_redshifts"])


def test_wrong_densities_are_not_usable(survey, tmp_path):
    z = survey.deep["z_true"].copy()
    z[::5] = np.random.default_rng(5).permutation(z[::5])
    survey.deep["pz"] = list(np.exp(-((np.linspace(0, 4, 200) - z[:, None]) ** 2) / 0.002))
    densities = {"redshift": None, "redshift_pdf": {"column": "pz", "z_range": [0, 4]}}
    results, _, _ = run(survey, tmp_path, densities)
    assert not check(results, "wrong_redshifts")["passed"]


def test_redshifts_that_cover_under_half_of_a_bin_are_not_usable(survey, tmp_path):
    bright = survey.deep["flux_i"] > np.quantile(survey.deep["flux_i"], 0.6)
    survey.deep["z"] = np.where(bright, survey.deep["z_true"], np.nan)
    results, _, _ = run(survey, tmp_path, som={"deep": {"shape": [4, 4]}})
    assert not check(results, "uncalibrated_weight")["passed"]
    assert not results.summary["verdict"]["usable"]
