"""Offsets between the wide sample's magnitudes and the deep field's, on the toy survey."""

import re

import numpy as np
import pytest
from small_runs import SMALL, small_survey
from surveys import Survey, means, rows_of

import phenoz

#: The toy survey's locus is thin, and its galaxies measure a colour's offset to about 0.004 mag.
OFFSET, TOLERANCE = 0.05, 0.015
NAMED = r"([\d.]+) ± [\d.]+ mag (fainter|brighter) in (\w)"


def dimmed(columns, bands, offset=OFFSET):
    return columns | {f"flux_{b}": columns[f"flux_{b}"] * 10 ** (-0.4 * offset) for b in bands}


def check(results):
    (found,) = (c for c in results.summary["checks"] if c["name"] == "colour_offsets")
    assert found["passed"]
    return found["message"]


def named(results):
    found = re.findall(NAMED, check(results))
    return {band: float(size) * (1 if way == "fainter" else -1) for size, way, band in found}


def term(results):
    return np.array(results.summary["uncertainty"]["budget"]["mean_z"]["colour_offsets"])


def errors(results, survey):
    rows = results.assignments()
    z, number = survey.wide["z_true"][rows["row"].to_numpy()], rows["bin"].to_numpy()
    return means(results) - [z[number == n + 1].mean() for n in range(results.nz.n_bins)]


@pytest.mark.parametrize(("band", "offset"), [("r", OFFSET), ("i", -OFFSET)])
def test_an_offset_is_named_and_its_term_is_the_bias_that_it_makes(tmp_path, band, offset):
    survey = Survey()
    survey.wide = dimmed(survey.wide, band, offset)
    results = phenoz.run(survey.write(tmp_path))
    assert named(results) == {band: pytest.approx(offset, abs=TOLERANCE)}
    bias = np.linalg.norm(errors(results, survey))
    assert bias > 0.02  # Several times the other errors, so the term can be set against it.
    assert np.linalg.norm(term(results)) == pytest.approx(bias, rel=0.3)


def test_synthesized_injections_do_not_hide_offsets_of_the_deep_field(tmp_path):
    survey = Survey()
    survey.deep = dimmed(survey.deep, "gr")
    results = phenoz.run(survey.write(tmp_path, injections="synthesize"))
    assert named(results) == pytest.approx({"g": -OFFSET, "r": -OFFSET}, abs=2 * TOLERANCE)
    assert np.all(np.abs(errors(results, survey)) < 3 * results.ensemble.summary_err[0])


def test_lens_bins_hold_an_offset_without_naming_a_band(tmp_path):
    survey = Survey()
    survey.wide = dimmed(survey.wide, "r")
    bins = {"column": "zp", "edges": [0.2, 0.6, 1.2]}
    assert "in an unknown band" in check(phenoz.run(survey.write(tmp_path, tomography=bins)))


def test_samples_that_differ_only_in_their_counts_by_magnitude_have_no_offset(tmp_path):
    survey = Survey()
    flux = survey.wide["flux_i"]
    chance = np.clip(flux / np.median(flux), 0, 1)
    survey.wide = rows_of(survey.wide, np.random.default_rng(0).random(len(flux)) < chance)
    results = phenoz.run(survey.write(tmp_path))
    assert check(results).startswith("No band")


def test_a_sample_without_an_offset_pays_little(tmp_path):
    results = phenoz.run(Survey().write(tmp_path))
    total = results.ensemble.summary_err[0]
    assert np.mean(total / np.sqrt(total**2 - term(results) ** 2)) < 1.1


def test_an_offset_that_cannot_be_measured_is_still_in_the_errors(tmp_path):
    survey, errors_on = small_survey(), {"uncertainty": {"realizations": 100}}
    measured = term(phenoz.run(survey.write(tmp_path, **SMALL | errors_on)))
    for band, rows in (("g", slice(0, None, 2)), ("z", slice(1, None, 2))):
        survey.wide[f"flux_{band}"][rows] = np.nan  # No wide galaxy has every band.
    unchecked = {"injections": {"check_photometry": False}}
    results = phenoz.run(survey.write(tmp_path, **SMALL | errors_on | unchecked))
    assert check(results).startswith("No band")
    assert np.all(term(results) > measured)


def test_the_des_recipe_has_no_such_term(tmp_path):
    changes = {"uncertainty": {"realizations": 100}, "calibration": {"estimator": "des"}}
    assert not term(phenoz.run(small_survey().write(tmp_path, **SMALL | changes))).any()
