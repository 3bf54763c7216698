import numpy as np
import pyarrow.parquet as pq
import pytest
from surveys import Survey, assignments, means, rows_of

import phenoz


@pytest.fixture
def survey():
    return Survey(n_wide=20_000, n_deep=6000)


def failed(results):
    return {check["name"] for check in results.summary["checks"] if not check["passed"]}


def errors(results, survey):
    found = assignments(results.folder)
    z = survey.wide["z_true"][found["row"]]
    return means(results) - [z[found["bin"] == number].mean() for number in range(1, 5)]


def test_a_clean_survey_passes_every_check(survey, tmp_path):
    survey.wide["patch"] = np.arange(20_000) % 3
    results = phenoz.run(survey.write(tmp_path, wide={"regions": "patch"}))
    assert failed(results) == set()
    assert {"occupancy", "redshift_sample", "halves", "regions"} < {
        c["name"] for c in results.summary["checks"]
    }


def test_injections_that_miss_a_cut_are_flagged(survey, tmp_path):
    survey.wide = rows_of(survey.wide, survey.wide["flux_g"] > 0.25 * survey.wide["flux_i"])
    assert "occupancy" in failed(phenoz.run(survey.write(tmp_path)))


def test_injections_with_swapped_bands_are_refused(survey, tmp_path):
    injections = survey.injections
    injections["flux_i"], injections["flux_z"] = injections["flux_z"], injections["flux_i"]
    with pytest.raises(phenoz.InputError, match="bands i and z seem to be swapped"):
        phenoz.run(survey.write(tmp_path))


def test_swapped_bands_are_named_though_a_cut_on_them_empties_a_bin(survey, tmp_path):
    injections = survey.injections
    injections["flux_g"], injections["flux_r"] = injections["flux_r"], injections["flux_g"]
    lenses = {"column": "flux_g / flux_r", "edges": [0, 0.4, 9]}
    with pytest.raises(phenoz.InputError, match="bands g and r seem to be swapped"):
        phenoz.run(survey.write(tmp_path, tomography=lenses))


def test_injections_with_a_wrong_zero_point_in_one_band_are_refused(survey, tmp_path):
    survey.injections["flux_z"] = 3 * survey.injections["flux_z"]
    with pytest.raises(phenoz.InputError, match="other parts of the wide map"):
        phenoz.run(survey.write(tmp_path))


def test_redshifts_that_favour_some_colours_are_flagged_and_reweighted(tmp_path):
    survey = Survey(n_wide=20_000, n_deep=20_000, repeats=1)
    blue = survey.deep["flux_g"] / survey.deep["flux_z"]
    success = np.random.default_rng(0).random(20_000) < (blue / blue.max()) ** 1.5
    survey.deep["z"] = np.where(success, survey.deep["z"], np.nan)
    small = {"som": {"deep": {"shape": [4, 4]}}}
    before = errors(
        phenoz.run(survey.write(tmp_path, calibration={"reweight": False}, **small)), survey
    )
    results = phenoz.run(survey.write(tmp_path, **small))
    assert any("They were reweighted" in check["message"] for check in results.summary["checks"])
    assert np.abs(errors(results, survey)).sum() < np.abs(before).sum() / 2


def test_a_field_with_wrong_redshifts_is_flagged(survey, tmp_path):
    survey.deep["field"] = np.arange(6000) % 2
    survey.deep["z"] = survey.deep["z"] + 0.03 * survey.deep["field"]
    fields = {"field": "field", "area_deg2": {0: np.inf, 1: np.inf}}
    assert failed(phenoz.run(survey.write(tmp_path, deep=fields))) == {"halves"}


def test_regions_recover_their_own_means_and_odd_ones_are_flagged(survey, tmp_path):
    wide = survey.wide
    for columns in (wide, survey.injections):
        columns["side"] = np.where(columns["flux_r"] > 0.5 * columns["flux_z"], "blue", "red")
    wide["unexplained"] = wide["side"]
    wide["depth"] = np.where(np.arange(20_000) < 100, np.nan, np.arange(20_000.0))
    config = survey.write(
        tmp_path, wide={"regions": ["side", "depth", "unexplained"]}, tomography={"count": 1}
    )
    results = phenoz.run(config)
    regions = results.summary["regions"]
    for region in regions["side"]:
        truth = wide["z_true"][wide["side"] == region["name"]]
        assert region["n_galaxies"] == [len(truth)]
        assert region["mean_z"][0] == pytest.approx(truth.mean(), abs=0.03)
    assert [region["n_galaxies"][0] for region in regions["depth"]] == [4975] * 4 + [100]
    outcomes = [
        check["passed"] for check in results.summary["checks"] if check["name"] == "regions"
    ]
    assert outcomes == [True, True, False]
    curves = pq.read_table(results.folder / "regions.parquet")
    assert 0.01 * curves["density"].to_numpy().sum() == pytest.approx(2 + 5 + 2)


@pytest.mark.parametrize("metric", ["somf", "chi2"])
def test_redshift_as_a_feature(tmp_path, metric):
    survey = Survey()
    # Scatter that no band shows, which a map can only learn from the redshifts themselves.
    survey.deep["z"] = survey.deep["z"] + np.random.default_rng(0).uniform(0, 0.7, 3000)

    def scatter(**deep):
        som = {"metric": metric, "deep": {"shape": [10, 10]} | deep}
        results = phenoz.run(survey.write(tmp_path, som=som))
        assert results.deep_maps[0].bands == tuple("ugrizJ")
        return np.nanmedian(pq.read_table(results.folder / "maps/deep_cells.parquet")["sigma_z"])

    uniform = 0.7 / np.sqrt(12)
    assert scatter(redshift_weight=1) > 0.9 * uniform
    assert scatter(redshift_weight=1e-6, redshift_in="assignment") > 0.9 * uniform
    assert scatter(redshift_weight=1, redshift_in="assignment") < 0.85 * uniform
