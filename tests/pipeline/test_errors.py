import numpy as np
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from surveys import Survey, means

import phenoz

FIELDS = {"field": "field", "area_deg2": {"A": 1.0, "B": 2.0}}


@pytest.fixture
def survey():
    """Two fields, with redshifts in the first."""
    survey = Survey()
    in_first = np.arange(3000) < 1500
    survey.deep["field"] = np.where(in_first, "A", "B")
    survey.deep["z_true"] = survey.deep["z"]
    survey.deep["z"] = np.where(in_first, survey.deep["z"], np.nan)
    return survey


def budget(results, source):
    return np.array(results.summary["uncertainty"]["budget"]["mean_z"][source])


@pytest.mark.parametrize("method", ["response", "3sDir"])
def test_draws_are_centred_repeatable_and_can_be_made_again(survey, tmp_path, method):
    settings = {"deep": FIELDS, "uncertainty": {"method": method, "realizations": 900, "points": 6}}
    config = survey.write(tmp_path, **settings)
    results = phenoz.run(config)
    ensemble, errors = results.ensemble, [b["mean_z_err"] for b in results.summary["bins"]]
    assert_allclose((ensemble.draws @ results.nz.z_mid).std(axis=0, ddof=1), errors, rtol=1e-3)
    assert np.all(np.abs(ensemble.summary_mean[0] - means(results)) < 0.5 * np.array(errors))
    assert np.all(np.abs(budget(results, "cross_term")) < 0.6 * np.array(errors))
    assert_allclose(phenoz.realizations(config, [899, 4]), ensemble.draws[[899, 4]], rtol=1e-4)
    other = phenoz.run(
        config | {"output": tmp_path / "other", "compute": {"workers": 3, "chunk_rows": 777}}
    )
    assert np.array_equal(other.ensemble.draws, ensemble.draws)
    assert other.summary["uncertainty"] == results.summary["uncertainty"]


def test_sample_variance_grows_with_galaxy_bias_and_needs_a_finite_area(survey, tmp_path):
    def run(**deep):
        return budget(phenoz.run(survey.write(tmp_path, deep=deep)), "sample_variance")

    assert_allclose(
        run(area_deg2=100, galaxy_bias=2), 2 * run(area_deg2=100, galaxy_bias=1), rtol=0.02
    )
    assert not run().any()


def test_zero_point_error_is_the_scatter_from_reassigning_the_other_field(survey, tmp_path):
    settings = {"deep": FIELDS, "tomography": {"count": 1}}
    settings["som"] = {"deep": {"shape": [5, 5]}, "wide": {"shape": [1, 1]}}
    settings["calibration"] = {"reweight": False}  # The cells' means below are not balanced.
    zero_points = {"sigma": dict.fromkeys("ugrizJ", 0) | {"g": 0.1}}
    results = phenoz.run(
        survey.write(tmp_path, uncertainty={"zero_points": zero_points}, **settings)
    )

    deep, first = survey.deep, survey.deep["field"] == "A"
    flux, error = (
        np.column_stack([deep[f"{kind}_{b}"] for b in "ugrizJ"]) for kind in ("flux", "flux_err")
    )
    quantiles, found = stats.norm.ppf((np.arange(10) + 0.5) / 10), []
    for offset in 0.1 * quantiles / quantiles.std():
        scale = 10 ** (0.4 * offset * np.outer(~first, np.arange(6) == 1))
        cell = results.deep_maps[0].assign(flux * scale, error * scale)
        cell_mean = np.bincount(cell[first], deep["z"][first]) / np.bincount(cell[first])
        found.append(cell_mean[cell].mean())
    assert_allclose(budget(results, "zero_points"), np.std(found), rtol=0.05)
    results = phenoz.run(survey.write(tmp_path, uncertainty={"zero_points": False}, **settings))
    assert not budget(results, "zero_points").any()


def test_a_photometric_catalogue_is_corrected_and_shifts_by_its_scatter(survey, tmp_path):
    deep, rng = survey.deep, np.random.default_rng(0)
    deep["z_photo"] = deep["z_true"] + rng.normal(0.03, 0.02, 3000)
    catalogs = [
        {"redshift": "z", "kind": "spectroscopic"},
        {"redshift": "z_photo", "kind": "photometric"},
    ]
    one_bin = {"tomography": {"count": 1}}
    truth = means(phenoz.run(survey.write(tmp_path, deep={"redshift": "z_true"}, **one_bin)))
    together, apart, measured = (
        phenoz.run(
            survey.write(
                tmp_path,
                deep={"redshift": catalogs},
                uncertainty={"redshift_bias": kind},
                **one_bin,
            )
        )
        for kind in ("catalog", "cell", "measured")
    )
    assert_allclose(means(together), truth, atol=0.002)
    assert_allclose(budget(together, "redshift_bias"), 0.02 / 2, rtol=0.15)  # Half are spectra.
    left_in = survey.write(
        tmp_path, deep={"redshift": catalogs}, calibration={"subtract_bias": False}, **one_bin
    )
    assert_allclose(budget(phenoz.run(left_in), "redshift_bias"), 0.03 / 2, rtol=0.25)
    assert 0 < budget(apart, "redshift_bias") < 0.4 * 0.01
    # 1,500 spectra give the mean bias to 0.02 / sqrt(1500), and sparse cells add their scatter.
    assert 0.01 / np.sqrt(1500) < budget(measured, "redshift_bias") < budget(apart, "redshift_bias")


def test_the_ensemble_shares_the_estimates_grid_and_pile_up(survey, tmp_path):
    results = phenoz.run(survey.write(tmp_path, calibration={"z_max": 1.2, "smoothing": 0.2}))
    assert_allclose(results.ensemble.z_edges, results.nz.z_edges)
    assert_allclose(results.ensemble.mean, results.nz.mass, atol=0.003)
    plain = phenoz.run(survey.write(tmp_path, calibration={"z_max": 1.2}))
    assert_allclose(results.ensemble.summary_err[0], plain.ensemble.summary_err[0], rtol=0.2)


def test_lens_bins_that_share_a_field_have_correlated_errors(survey, tmp_path):
    lenses = {"column": "zp", "edges": [0.6, 0.65, 0.7]}
    results = phenoz.run(survey.write(tmp_path, deep={"area_deg2": 0.02}, tomography=lenses))
    covariance = np.array(results.summary["uncertainty"]["mean_z_covariance"])
    assert covariance[0, 1] > 0.2 * np.sqrt(covariance[0, 0] * covariance[1, 1])


def test_no_draws_leave_no_errors(survey, tmp_path):
    phenoz.run(survey.write(tmp_path))
    results = phenoz.run(survey.write(tmp_path, uncertainty={"realizations": 0}))
    assert results.ensemble is None
    assert "mean_z_err" not in results.summary["bins"][0]
    assert not (results.folder / "ensemble.npz").exists()


def test_targets_lack_redshifts_and_an_earlier_list_is_kept(survey, tmp_path):
    config, path = survey.write(tmp_path, deep=FIELDS | {"zero_point": 30}), tmp_path / "list.csv"
    found = phenoz.targets(config, count=200, faintest=24, output=path)
    listed = pyarrow.csv.read_csv(path).to_pydict()
    assert len(set(listed["id"])) == 200
    assert np.isnan(survey.deep["z"][listed["row"]]).all()
    assert np.all(survey.deep["flux_i"][listed["row"]] > 10 ** (0.4 * 6))
    assert np.all(found.error_after < found.error_before)
    with pytest.raises(phenoz.InputError, match="exists"):
        phenoz.targets(config, output=path)


@pytest.mark.parametrize(
    ("uncertainty", "message"),
    [
        ({"zero_points": {"reference": "C"}}, '"C" is not a field'),
        ({"zero_points": {"sigma": {"Y": 0.1}}}, '"Y" is not one of deep.bands'),
        ({"realizations": 3}, "at least 10"),
        ({"method": "bootstrap"}, "'response' or '3sdir'"),
    ],
)
def test_refusals(survey, tmp_path, uncertainty, message):
    with pytest.raises(phenoz.InputError, match=message):
        phenoz.run(survey.write(tmp_path, deep=FIELDS, uncertainty=uncertainty))
