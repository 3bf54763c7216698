"""Whole runs on a toy survey, against its truth."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from small_runs import SMALL, small_survey
from surveys import Survey, assignments, means, rows_of

import phenoz
from phenoz.commands.examples import true_means
from phenoz.results.exports import EXPORTS

SHOT_NOISE = 0.02  # About three sigma on the mean of the widest bin, from 750 redshifts.


def assert_true(results, survey, tolerance=SHOT_NOISE):
    assert_allclose(means(results), true_means(results, survey.wide["z_true"]), atol=tolerance)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"som": {"deep": {}, "wide": {}}},
        {"som": {"metric": "chi2"}},
        {"injections": "synthesize", "wide": {"select": "flux_i > 120"}},
        {"tomography": {"edges": [0, 0.5, 0.8, 3]}},
        {"tomography": {"edges": [0, 0.5, 0.8, 3]}, "calibration": {"estimator": "des"}},
        {"tomography": {"column": "zp", "edges": [0.3, 0.5, 0.7, 1.0]}},
        {"calibration": {"smoothing": 0.25}},
        {"injections": {"bands": list("zirg")}},
    ],
    ids=str,
)
def test_means_match_the_truth(tmp_path, changes):
    survey = Survey()
    results = phenoz.run(survey.write(tmp_path, **changes))
    assert_true(results, survey)
    assert np.all(np.diff(means(results)) > 0.1)
    assert_allclose(results.nz.mean, means(results))


def test_outputs_account_for_every_row(tmp_path):
    survey = Survey()
    survey.wide |= {"name": np.array([f"g{n}" for n in range(6000)]), "w": np.linspace(1, 2, 6000)}
    for band in "griz":
        survey.wide[f"flux_{band}"][:5] = np.nan
    survey.wide["flux_g"][5:50] = -99
    survey.wide["w"][50:53] = -1
    survey.injections = rows_of(survey.injections, slice(30, None))
    changes = {"wide": {"id": "name", "weight": "w"}, "injections": {"weight": None}}
    results = phenoz.run(survey.write(tmp_path, **changes))

    rows = results.summary["rows"]
    assert rows["wide"]["dropped"] == {"no_usable_band": 5, "negative_weight": 3}
    assert rows["deep"] == {"read": 3000, "used": 2990, "dropped": {"no_selected_injection": 10}}
    table = assignments(results.folder)
    assert_array_equal(table["row"], np.r_[5:50, 53:6000])
    assert_array_equal(table["id"], survey.wide["name"][table["row"]])
    assert_array_equal(table["weight"], survey.wide["w"][table["row"]])
    counts = [entry["n_galaxies"] for entry in results.summary["bins"]]
    assert_array_equal(np.bincount(table["bin"]), [0, *counts])
    assert_allclose(counts, 5992 / 4, rtol=0.08)
    assert results.summary["weights"]["wide sample"] == ["w"]


def test_lens_bins_have_their_own_maps(tmp_path):
    survey = Survey()
    edges = [0.3, 0.6, 0.9]
    results = phenoz.run(survey.write(tmp_path, tomography={"column": "zp", "edges": edges}))
    table = assignments(results.folder)
    assert_array_equal(table["bin"], np.digitize(survey.wide["zp"][table["row"]], edges))
    assert fits.getheader(results.folder / "nz.fits", 1)["EXTNAME"] == "nz_lens"
    near, far = (som.weights[:, 2] / som.weights[:, 3] for som in results.deep_maps)
    assert np.median(near) > 1.2 * np.median(far)  # The break has passed r in the far bin alone.


@pytest.mark.parametrize("first", [0, 1])
def test_lens_bins_by_number(tmp_path, first):
    survey = Survey()
    for columns in (survey.wide, survey.injections):
        columns["tomo"] = np.where(columns["zp"] < 1, (columns["zp"] > 0.6) + first, -1)
    results = phenoz.run(survey.write(tmp_path, tomography={"column": "tomo"}))
    table = assignments(results.folder)
    assert_array_equal(table["bin"], survey.wide["tomo"][table["row"]] + 1 - first)
    assert_true(results, survey)


def test_a_weight_column_moves_the_answer_to_the_weighted_truth(tmp_path):
    survey = Survey()
    survey.wide["w"] = survey.wide["z_true"] ** -2
    survey.injections["w"] = np.repeat(survey.deep["z"], 3) ** -2
    results = phenoz.run(survey.write(tmp_path, wide={"weight": "w"}, tomography={"count": 1}))
    assert_allclose(means(results), 3 * 0.14, atol=0.02)  # A gamma of shape 5, times 1 / z^2.


@pytest.mark.parametrize("how", ["rows", "column", "deep column"])
def test_galaxies_injected_more_often_weigh_no_more(tmp_path, how):
    # Every galaxy has the same wide photometry, so only the weights can get the mean right.
    survey = Survey(repeats=lambda z: np.where(z > 0.7, 12, 2))
    rng = np.random.default_rng(1)
    for columns in (survey.wide, survey.injections):
        for band in "griz":
            columns[f"flux_{band}"] = rng.normal(200, 8, len(columns["zp"]))
    survey.injections["found"] = np.arange(len(survey.injections["zp"])) % 2
    survey.deep["n"] = np.where(survey.deep["z"] > 0.7, 12, 2)
    survey.injections["n"] = np.repeat(survey.deep["n"], survey.deep["n"])
    changes = {
        "rows": {"injections": {"detected": "found == 1"}},
        "column": {"injections": {"times_injected": "n"}},
        "deep column": {"deep": {"times_injected": "n"}},
    }[how]
    if how != "rows":
        survey.injections = rows_of(survey.injections, survey.injections["found"] == 1)
    results = phenoz.run(survey.write(tmp_path, tomography={"count": 1}, **changes))
    assert_allclose(means(results), survey.deep["z"].mean(), atol=0.008)
    if how == "rows":
        dropped = results.summary["rows"]["injections"]["dropped"]
        assert dropped == {"undetected": survey.deep["n"].sum() // 2}


def test_the_deep_file_as_an_overlap_sample(tmp_path):
    survey = Survey(repeats=1)
    survey.deep |= {f"wide_{name}": values for name, values in survey.injections.items()}
    config = survey.write(tmp_path)
    columns = {"flux": "wide_flux_{band}", "flux_err": "wide_flux_err_{band}"}
    config["injections"] = {"path": config["deep"]["path"], **columns}
    del config["deep"]["id"]
    assert_true(phenoz.run(config), survey)


def test_whole_densities_widen_the_answer(tmp_path):
    survey = Survey()
    z = survey.deep["z"] + 1
    survey.deep["pz"] = list(stats.norm.pdf(np.linspace(0, 5, 251), z[:, None], 0.3))
    pdf = {"redshift": None, "redshift_pdf": {"column": "pz", "z_range": [0, 5]}}
    nz = phenoz.run(survey.write(tmp_path, deep=pdf, tomography={"count": 1})).nz
    assert_allclose(nz.mean, z.mean(), atol=0.015)
    assert_allclose(nz.mass @ nz.z_mid**2 - nz.mean**2, z.var() + 0.3**2, rtol=0.04)


def test_impossible_and_high_redshifts_are_counted(tmp_path):
    survey = Survey()
    survey.deep["z"][:5] = [-0.001, -99, np.nan, 9, 7]
    results = phenoz.run(survey.write(tmp_path))
    assert results.summary["redshifts"] == {"known": 2996, "unknown": 3, "impossible": 1}
    assert 7 < results.nz.z_edges[-1] < 7.03
    piled = phenoz.run(survey.write(tmp_path, calibration={"z_max": 3}))
    assert piled.summary["redshifts"]["beyond_z_max"] == 1
    assert_allclose(piled.nz.z_edges[-1], 3)
    assert piled.nz.mass[:, -1].sum() > 0


def test_default_deep_map_leaves_under_one_percent_uncovered(tmp_path):
    survey = Survey()
    survey.deep["z"][600:] = np.nan
    results = phenoz.run(survey.write(tmp_path, som={"deep": {}}, tomography={"count": 1}))
    assert results.summary["bins"][0]["uncalibrated_fraction"] < 0.012


def test_a_population_without_redshifts_is_reported(tmp_path):
    survey = Survey()
    faint = survey.deep["flux_r"] / survey.deep["flux_J"] < 0.2
    survey.deep["z"][faint] = np.nan
    summary = phenoz.run(survey.write(tmp_path, tomography={"count": 1})).summary
    assert 0.5 * faint.mean() < summary["bins"][0]["uncalibrated_fraction"] < 1.1 * faint.mean()
    assert summary["maps"][0]["deep_cells_without_redshifts"]
    check = next(c for c in summary["checks"] if c["name"] == "uncalibrated_weight")
    assert "The errors include the remaining doubt" in check["message"]
    assert (
        abs(summary["bins"][0]["mean_z"] - survey.wide["z_true"].mean())
        < 3 * summary["bins"][0]["mean_z_err"]
    )


def test_without_exports_the_results_still_open(tmp_path):
    results = phenoz.run(small_survey().write(tmp_path, **SMALL, exports=False))
    assert [name for name in EXPORTS if (results.folder / name).exists()] == ["nz.fits"]
    assert phenoz.Results.in_memory(results.folder).nz.n_bins == 2


def test_density_and_shape_noise(tmp_path):
    survey = Survey()
    angle = np.arange(6000.0)
    survey.wide |= {"e1": 0.3 * np.cos(angle), "e2": 0.3 * np.sin(angle), "R": np.full(6000, 0.75)}
    survey.wide["w"] = np.tile([1.0, 3.0], 3000)
    wide = {"weight": "w", "response": "R", "shapes": ["e1", "e2"], "area_deg2": 2}
    changes = {"injections": "synthesize", "tomography": {"count": 1}}
    results = phenoz.run(survey.write(tmp_path, wide=wide, **changes))
    failed = [check["name"] for check in results.summary["checks"] if not check["passed"]]
    assert "unweighted_injections" in failed
    header = fits.getheader(results.folder / "nz.fits", 1)
    assert_allclose(header["NGAL_1"], 6000 * 2**2 / 5 / 7200)
    assert_allclose(header["SIG_E_1"], 0.3 / np.sqrt(2) / 0.75)
