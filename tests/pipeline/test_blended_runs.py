"""A run with a ``blending`` section, and its joint prior in ``phenoz cosmo``."""

import re

import blending as mocks
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose
from small_runs import SMALL, later_stages, small_survey
from surveys import configuration

import phenoz
from phenoz.commands.cosmo.tasks import plan
from phenoz.config.cosmo import load_cosmo_config
from phenoz.config.loading import load_config
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import write_twopoint

BLENDS = mocks.Blends(share=0.08, neighbour_z=1.2, bias=0.02, slope=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"sample": "lens"}, "run of lenses"), ({"uncertainty": {"realizations": 0}}, "cannot be 0")],
)
def test_lenses_and_runs_without_draws_refuse_the_section(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_config(configuration(tmp_path, blending={"path": "sims.npz"}, **change))
    assert load_config(configuration(tmp_path, blending=False, **change)).blending is None


def test_simulations_of_other_bins_are_refused_before_any_work(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "sims.npz", **BLENDS.measured(rng, [rng.gamma(5, 0.14, 99)], 0.005))
    config = small_survey().write(tmp_path, blending={"path": str(tmp_path / "sims.npz")})
    with pytest.raises(InputError, match=r"blending.path: .* have 1 bins, and the n\(z\) has 4"):
        phenoz.run(config)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run with clustering and modes, without the correction and with it, and the true change."""
    folder, survey = tmp_path_factory.mktemp("blending"), small_survey()
    survey.wide["sky"] = np.full(len(survey.wide["z_true"]), "everywhere")
    rows = phenoz.run(survey.write(folder, **SMALL)).assignments()
    z = [survey.wide["z_true"][rows["bin"].to_numpy() == number] for number in (1, 2)]
    config = configuration(folder, **SMALL | later_stages(folder, z))
    config["wide"] |= {"truth": "z_true", "regions": ["sky"]}
    plain = phenoz.Results.in_memory(phenoz.run(config).folder)
    np.savez(folder / "sims.npz", **BLENDS.measured(np.random.default_rng(0), z, 0.005))
    blended = phenoz.run(config | {"blending": {"path": folder / "sims.npz"}, "report": True})
    mean, m = BLENDS.truth(z, [None] * 2)
    return plain, blended, mean - [each.mean() for each in z], m


@pytest.mark.slow
def test_a_run_is_corrected_after_clustering_and_before_the_modes(runs):
    plain, blended, shift, m = runs
    summary, content = blended.summary, blended.summary["blending"]
    budget = summary["uncertainty"]["budget"]["mean_z"]
    assert_allclose(blended.nz.mean - plain.nz.mean, content["mean_z_shift"], atol=1e-8)
    assert np.all(np.abs(content["mean_z_shift"] - shift) < 3 * np.array(budget["blending"]))
    assert np.all(np.abs(content["m"] - m) < 3 * np.array(content["m_err"]))
    assert_allclose(blended.modes.mean, blended.ensemble.mean, atol=1e-6)
    assert_allclose(blended.photometric_ensemble.mean, plain.photometric_ensemble.mean)
    assert [summary[key] for key in ("clustering", "score")] == [
        plain.summary[key] for key in ("clustering", "score")
    ]
    assert "blending.path" in summary["inputs"]
    assert ["Blending does not" in " ".join(r.summary["verdict"]["assumes"]) for r in runs[:2]] == [
        True,
        False,
    ]
    assert "change in mean z" in (blended.folder / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_region_that_is_the_whole_survey_does_not_differ_from_it(runs):
    page = (runs[1].folder / "report.html").read_text("utf-8")
    row = re.search(r"everywhere</td>.*?</tr>", page)[0]
    assert re.findall(r">[+-]([\d.]+)<", row) == ["0.0000"] * 2


@pytest.mark.slow
def test_the_report_does_not_credit_clustering_with_the_correction(runs):
    page = (runs[1].folder / "report.html").read_text("utf-8")
    table = re.search(r"(?s)mean z before.*?</table>", page)[0]
    for entry in runs[0].summary["bins"]:
        for key in ("mean_z", "sigma68"):
            assert f"{entry[key]:.4f} ± {entry[f'{key}_err']:.4f}" in table


@pytest.fixture
def data(runs, tmp_path):
    layout = Layout.of(np.geomspace(70, 250, 3), sources=2)
    vector = TwoPoint(layout, np.zeros(len(layout)), np.eye(len(layout)), runs[0].nz, None)
    write_twopoint(tmp_path / "data.fits", vector)
    return tmp_path / "data.fits"


@pytest.mark.slow
def test_a_two_point_file_gains_the_prior_on_m(runs, data):
    phenoz.export_into(runs[1], data, data.with_name("new.fits"))
    table = fits.getdata(data.with_name("new.fits"), "nz_source_prior")
    assert list(table["NAME"][-2:]) == ["m1", "m2"]
    assert_allclose(table["MEAN"][-2:], runs[1].summary["blending"]["m"])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["modes", "shift_stretch", "fixed"])
def test_cosmo_takes_the_runs_joint_prior_in_place_of_the_models(runs, data, method):
    pytest.importorskip("camb")
    run, content = runs[1], runs[1].summary["blending"]
    settings = {"data": data, "sources": run.folder, "source_nz": method, "statistics": "shear"}
    settings |= {"task": "chain", "model": "des-y6-3x2pt", "output": data.with_name("chain")}
    analysis = plan(load_cosmo_config(settings)).analysis
    rng = np.random.default_rng(0)
    priors = {n: p for n, p in analysis.priors.items() if n.startswith(("m_1", "m_2", "source_"))}
    values = analysis.copula.values(
        {n: rng.normal(p.mean, p.sigma, 50_000) for n, p in analysis.copula.priors.items()}
    )
    assert_allclose([analysis.fiducial["m_1"], analysis.fiducial["m_2"]], content["m"])
    found = np.array([values[n] for n in sorted(priors, key=lambda name: name[0] == "m")])
    assert_allclose(found[-2:].mean(axis=1), content["m"], atol=1e-4)
    assert_allclose(found[-2:].std(axis=1), content["m_err"], rtol=0.02)
    if method != "fixed":
        covariance = np.array(content[f"{method}_covariance"])
        sigma = np.sqrt(np.diag(covariance))
        assert_allclose(np.corrcoef(found), covariance / np.outer(sigma, sigma), atol=0.05)
