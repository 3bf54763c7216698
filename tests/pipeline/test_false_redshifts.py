"""Piles of one redshift, and wrong links: each is named, with the shift that it truly causes."""

import re

import numpy as np
import pytest
from surveys import DEEP_BANDS, WIDE_BANDS, Survey

import phenoz
from phenoz.calibration.likeness import measure_wrong_links
from phenoz.calibration.piles import false_piles
from phenoz.commands.examples import true_means


def run(survey, folder):
    return phenoz.run(survey.write(folder) | {"output": None})


def fluxes(columns, bands):
    return np.column_stack([columns[f"flux_{band}"] for band in bands])


def piles(survey, z):
    return list(false_piles(z, fluxes(survey.deep, DEEP_BANDS), np.ones(6)))


def assert_fails_by_the_true_shift(results, survey, name):
    (check,) = (each for each in results.summary["checks"] if each["name"] == name)
    assert not check["passed"] and not results.summary["verdict"]["usable"]
    pattern = r"mean of bin (\d) by ([\d.]+), which is ([\d.]+)σ"
    number, shift, sigmas = map(float, re.search(pattern, check["message"]).groups())
    index = int(number) - 1
    error = results.nz.mean - true_means(results, survey.wide["z_true"])
    # The estimate has its own error of about 0.005, and the share of wrong links one of 25%.
    assert shift == pytest.approx(abs(error[index]), rel=0.4)
    assert sigmas == pytest.approx(shift / results.ensemble.summary_err[0, index], abs=0.15)


def test_zeros_for_distant_galaxies_do_not_pass_for_stars(tmp_path):
    survey = Survey()
    survey.deep["z"][survey.deep["z"] > 1.2] = 0
    with pytest.raises(phenoz.InputError, match="redshifts are exactly 0"):
        run(survey, tmp_path)


def test_clipped_redshifts_are_not_usable(tmp_path):
    survey = Survey()
    survey.deep["z"] = survey.deep["z"].clip(max=1.2)
    assert_fails_by_the_true_shift(run(survey, tmp_path), survey, "redshift_piles")


def test_a_few_zeros_are_priced_and_not_refused(tmp_path):
    survey = Survey()
    survey.deep["z"][:12] = 0
    assert "redshift_piles" in {each["name"] for each in run(survey, tmp_path).summary["checks"]}


@pytest.mark.parametrize("decimals", [2, 3, 4])
@pytest.mark.parametrize("share", [0.5, 1])
def test_rounded_redshifts_make_no_pile(decimals, share):
    survey = Survey()
    z = survey.deep["z"]
    assert not piles(survey, np.where(np.arange(3000) < share * 3000, z.round(decimals), z))


def test_stars_and_a_cluster_make_no_pile():
    survey, rng = Survey(), np.random.default_rng(0)
    z = survey.deep["z"]
    z[np.abs(z - 0.5) < 0.01] = 0.5  # Its members are all given the cluster's redshift.
    z[:90], slope = 0, rng.uniform(-0.2, 0.3, 90)
    for power, band in enumerate(DEEP_BANDS):  # Stars have no break.
        survey.deep[f"flux_{band}"][:90] = 500 * np.exp(slope * power)
    assert not piles(survey, z)


@pytest.mark.parametrize("share", [0.1, 0.33])
def test_ids_that_are_off_by_one_are_not_usable(tmp_path, share):
    survey = Survey()
    wrong = np.random.default_rng(1).random(9000) < share
    survey.injections["deep_id"] = (survey.injections["deep_id"] + 7 * wrong) % 21_000
    assert_fails_by_the_true_shift(run(survey, tmp_path), survey, "wrong_links")


@pytest.mark.parametrize("share", [0, 0.1, 0.33])
def test_wrong_links_are_counted_in_a_catalogue_sorted_by_brightness(share):
    survey = Survey(n_deep=10_000, repeats=1)
    deep, injected = fluxes(survey.deep, WIDE_BANDS), fluxes(survey.injections, WIDE_BANDS)
    order = np.argsort(np.log(deep.clip(1)).sum(axis=1))
    linked = order[np.arange(10_000) - (np.random.default_rng(2).random(10_000) < share)]
    found = measure_wrong_links(injected[order], np.full(4, 8), deep[linked], same_bands=True)
    assert found.share == pytest.approx(share, rel=0.25, abs=0.005)
