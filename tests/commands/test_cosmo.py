import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from surveys import Survey

import phenoz
from phenoz.commands.cosmo.tasks import plan
from phenoz.config.cosmo import load_cosmo_config
from phenoz.cosmology.inference.analysis import hidden_cosmology
from phenoz.export.twopoint import read_twopoint, write_twopoint

SHEAR, MAGLIM = "des_y3_shear_fiducial.fits", "des_y3_maglim_3x2pt_gausscov.fits"
FIXED = ("omega_m", "omega_b", "h", "n_s", "m_nu", "ia_a2", "ia_eta1", "ia_eta2", "ia_b_ta")
SMALL = {
    "synthetic": True,
    "priors": dict.fromkeys(FIXED, "fixed"),
    "sampler": {"live_points": 200, "effective_samples": 1000},
}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PHENOZ_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def config(data_dir, tmp_path):
    def make(task, name=SHEAR, **changes):
        model = "des-y3-shear" if name == SHEAR else "des-y3-maglim"
        paths = {"output": tmp_path / "out", "data": data_dir / "cosmology" / name}
        return paths | {"task": task, "model": model, "report": False} | changes

    return make


def analysis(content):
    return plan(load_cosmo_config(content)).analysis


def test_a_prediction_is_cosmosis_s_and_has_its_chi_square(config, data_dir, tmp_path):
    summary = phenoz.cosmo(config("predict", MAGLIM))
    assert summary["points"] == {"all": 1000, "kept": 462}
    assert summary["chi2"] == pytest.approx(1272.11, rel=0.01)  # With point masses projected out.
    theirs = np.loadtxt(data_dir / "cosmology/cosmosis_reference/maglim_fid.txt")
    ours = np.loadtxt(tmp_path / "out/prediction.txt")
    assert np.median(np.abs(ours / theirs - 1)) < 0.003
    assert np.array_equal(read_twopoint(tmp_path / "out/synthetic.sacc").values, ours)


@pytest.mark.slow
def test_a_chain_on_noiseless_data_finds_them_as_the_forecast_says(config, tmp_path):
    from getdist import loadMCSamples

    forecast = phenoz.cosmo(config("forecast", **SMALL, output=tmp_path / "forecast"))["parameters"]
    summary = phenoz.cosmo(config("chain", **SMALL, report=True))
    s8 = summary["parameters"]["s8"]
    assert forecast["s8"]["mean"] == pytest.approx(0.8256, abs=0.001)  # CosmoSIS's sigma8.
    assert s8["mean"] == pytest.approx(0.8256, abs=0.2 * s8["std"])
    assert s8["std"] == pytest.approx(forecast["s8"]["std"], rel=0.12)
    assert all(check["passed"] for check in summary["checks"])
    assert loadMCSamples(str(tmp_path / "out/chain"), no_cache=True).mean("s8") == pytest.approx(
        s8["mean"]
    )
    assert "log evidence" in (tmp_path / "out/report.html").read_text()

    chains = phenoz.compare(
        [tmp_path / "forecast", tmp_path / "out"], output=tmp_path / "both.html"
    )
    assert chains[1].posterior.describe("s8")["mean"] == pytest.approx(s8["mean"])
    assert f"{s8['mean']:.3f}" in (tmp_path / "both.html").read_text()

    blinded = phenoz.cosmo(config("chain", **SMALL, blind="marmalade"))
    hidden = blinded["parameters"]
    moved = hidden_cosmology({"s8": s8["mean"]}, ["s8"], "marmalade")["s8"]
    assert abs(moved - s8["mean"]) > s8["std"]
    assert hidden["s8"]["mean"] == pytest.approx(moved, abs=0.3 * s8["std"])
    assert blinded["chi2"] < 1
    assert "marmalade" not in json.dumps(blinded)


class StoppedError(Exception):
    pass


@pytest.mark.slow
def test_a_chain_resumes_and_outlives_changes_that_it_does_not_see(config, tmp_path):
    tiny = SMALL | {"sampler": {"live_points": 100, "effective_samples": 100}}
    tiny |= {"synthetic": False, "priors": SMALL["priors"] | {"m": "fixed"}}
    steps = []

    def interrupt(description, done, total):
        if description == "Sampling":
            raise StoppedError

    with pytest.raises(StoppedError):
        phenoz.cosmo(config("chain", **tiny), progress=interrupt)
    (checkpoint,) = (tmp_path / "out/store").glob("chain-*/1.hdf5")
    first = phenoz.cosmo(config("chain", **tiny))
    assert (checkpoint.parent / "result.npz").exists()

    (tmp_path / "out").rename(tmp_path / "moved")
    data = shutil.copy(config("chain")["data"], tmp_path / "copy.fits")
    unseen = {"output": tmp_path / "moved", "data": data, "statistics": "shear"}
    again = phenoz.cosmo(config("chain", **tiny, **unseen), progress=lambda *s: steps.append(s))
    assert (again["parameters"], steps) == (first["parameters"], [])
    with pytest.raises(StoppedError):
        phenoz.cosmo(config("chain", **tiny, **unseen, seed=2), progress=interrupt)


@pytest.mark.parametrize(
    ("name", "changes", "points", "varied"),
    [
        (SHEAR, {}, 227, 19),
        (MAGLIM, {"statistics": ["wtheta"], "cuts": {"wtheta": 25}}, 40, 6 + 4 * 3),
        (MAGLIM, {}, 462, 19 + 4 * 3),
        # DES Y6's cuts keep 10 to 15 angles of gamma_t for each lens bin, and 8 to 13 of w(theta).
        (MAGLIM, {"statistics": "2x2pt", "model": "des-y6-3x2pt"}, 4 * 78 + 66, 18 + 6 * 4),
        (MAGLIM, {"statistics": ["wtheta"], "priors": {"Lens_Shift": "fixed"}}, 43, 6 + 4 * 2),
        (
            SHEAR,
            {"cuts": {"xim": 999, "xip": {"2,1": [0, 25]}}, "priors": {"w": [-2, -0.4]}},
            160,
            20,
        ),
    ],
)
def test_points_and_parameters_of_the_models(config, name, changes, points, varied):
    planned = analysis(config("chain", name, **changes))
    assert (planned.kept.sum(), len(planned.priors)) == (points, varied)


@pytest.mark.parametrize("suffix", ["fits", "sacc"])
def test_des_calibrations_are_for_des_data_alone(config, tmp_path, suffix):
    assert analysis(config("chain")).priors["m_4"].mean == -0.0369
    assert analysis(config("chain", MAGLIM)).priors["lens_stretch_2"].mean == 1.306
    assert analysis(config("chain", priors={"m": "fixed"})).fiducial["m_4"] == -0.0369
    data = read_twopoint(config("chain")["data"])
    higher = phenoz.RedshiftDistribution(data.sources.z_edges + 0.05, data.sources.mass)
    for other in (replace(data, from_phenoz=True), replace(data, sources=higher)):
        write_twopoint(tmp_path / f"other.{suffix}", other)
        assert analysis(config("chain", data=tmp_path / f"other.{suffix}")).priors["m_4"].mean == 0


def test_the_amplitude_that_is_named_is_the_one_fixed(config):
    assert analysis(config("chain", priors={"s8": "fixed"})).fiducial["s8"] == pytest.approx(
        0.8256, abs=0.001
    )


def test_a_runs_nz_brings_its_errors_as_priors(config, tmp_path):
    run = phenoz.run(Survey().write(tmp_path, output=str(tmp_path / "run")))
    planned = analysis(config("chain", sources=run.folder, source_nz="shift_stretch"))
    assert planned.data.sources.mean == pytest.approx(run.nz.mean)
    error = run.summary["bins"][1]["mean_z_err"]
    assert planned.priors["source_shift_2"].sigma == pytest.approx(error, rel=0.01)
    with pytest.raises(phenoz.InputError, match="another command's results"):
        phenoz.cosmo(config("predict", output=run.folder))

    phenoz.run(Survey().write(tmp_path, output=str(run.folder), tomography={"count": 3}))
    with pytest.raises(phenoz.InputError, match="has 3 bins, and the data have 4"):
        phenoz.cosmo(config("chain", sources=run.folder))


def test_a_covariance_that_is_not_positive_definite_is_named(config, tmp_path):
    data = read_twopoint(config("chain")["data"])
    covariance = data.covariance.copy()
    covariance[10, 11] = covariance[11, 10] = 2 * np.sqrt(covariance[10, 10] * covariance[11, 11])
    write_twopoint(tmp_path / "bad.fits", replace(data, covariance=covariance))
    with pytest.raises(phenoz.InputError, match=r"bad\.fits.*not positive definite"):
        phenoz.cosmo(config("chain", data=tmp_path / "bad.fits"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("phenoz.errors.find_spec", lambda _: None)
    with pytest.raises(phenoz.InputError, match=r"needs camb.*pip install .\.\[cosmo\]"):
        phenoz.cosmo({"task": "predict", "model": "des-y3-shear", "data": "any.fits"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": {"omegam": 0.3}}, 'Did you mean "omega_m"'),
        ({"parameters": {"h": 69}}, "parameters.h: 69 is not from"),
        ({"parameters": {"a_s": 2.1}}, "parameters.a_s: 2.1 is not from"),
        ({"parameters": {"s8": 0.8, "sigma8": 0.8}}, "give one of"),
        ({"priors": {"h": [0.8, 0.6]}}, "lower limit first"),
        ({"priors": {"log_t_agn": [7.6, 8]}}, "needs nonlinear: hmcode"),
        ({"cuts": {"xip": {"1,9": 5}}}, "not a pair of the data's bins"),
        ({"cuts": {"xip": 999, "xim": 999}}, "no point is left"),
        ({"statistics": "3x2pt"}, "and no gammat"),
        (
            {"covariance": {"area_deg2": 100}},
            "covariance.source_density: give a value for each of the 4",
        ),
        (
            {"synthetic": True, "priors": {"ia_a1": [2, 3]}},
            "ia_a1: its fiducial value, 0.7, is out",
        ),
        ({"blind": True}, "secret"),
    ],
)
def test_refusals(config, changes, message):
    with pytest.raises(phenoz.InputError, match=message):
        phenoz.cosmo(config("chain", **changes))
