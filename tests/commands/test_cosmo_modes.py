"""How a run's modes, shifts and stretches enter ``phenoz cosmo``."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from surveys import Survey

import phenoz
from phenoz.commands.cosmo.tasks import plan
from phenoz.config.cosmo import load_cosmo_config
from phenoz.cosmology.theory.spectra import FixedSpectra
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import read_twopoint, write_twopoint
from phenoz.results.chains import read_chain

pytest.importorskip("camb")

COSMOLOGY = ("omega_m", "omega_b", "h", "n_s", "m_nu", "a_s")
ALIGNMENTS = ("ia_a1", "ia_a2", "ia_eta1", "ia_eta2")
JOINT = {"names": ["m_1", "source_mode_1"], "covariance": [[1e-4, 0.006], [0.006, 1.0]]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cosmo_modes")
    modes = {"count": 2, "joint": True}
    return phenoz.run(Survey(n_wide=3000, n_deep=1500).write(folder, modes=modes, report=False))


@pytest.fixture
def config(run, tmp_path):
    """Return settings for data whose errors are so large that they leave the priors alone."""
    layout = Layout.of(np.geomspace(70, 250, 3), sources=4)
    data = TwoPoint(layout, np.zeros(len(layout)), np.eye(len(layout)), run.nz, None)
    write_twopoint(tmp_path / "data.fits", data)
    paths = {"data": tmp_path / "data.fits", "output": tmp_path / "out", "sources": run.folder}
    return paths | {"task": "chain", "model": "des-y6-3x2pt", "statistics": "shear"}


def analysis(content):
    return plan(load_cosmo_config(content)).analysis


def varied(planned):
    return {name for name in planned.priors if name.startswith("source_")}


def prior_draws(planned):
    rng = np.random.default_rng(0)
    priors = planned.copula.priors
    return planned.copula.values(
        {n: rng.normal(p.mean, p.sigma, 50_000) for n, p in priors.items()}
    )


def test_modes_are_the_default_and_move_the_ensembles_mean(config, run):
    planned = analysis(config)
    assert varied(planned) == {"source_mode_1", "source_mode_2"}
    assert_allclose(planned.data.sources.mass, run.ensemble.mean, atol=1e-6)
    assert np.abs(run.ensemble.mean - run.nz.mass).max() > 1e-5
    levels, draws = ndtr([-1.5, -0.5, 0, 0.5, 1.5]), prior_draws(planned)["source_mode_2"]
    expected = np.quantile(run.modes.amplitudes[:, 1], levels, method="hazen")
    assert_allclose(np.quantile(draws, levels), expected, atol=0.05)


def test_shifts_and_stretches_keep_the_draws_correlations(config, run):
    planned = analysis(config | {"source_nz": "shift_stretch"})
    assert len(varied(planned)) == 8
    assert_allclose(planned.data.sources.mass, run.nz.mass)
    shifts = np.array([prior_draws(planned)[f"source_shift_{number}"] for number in range(1, 5)])
    expected = (run.ensemble.draws @ run.nz.z_mid - run.nz.mean).T
    assert_allclose(np.corrcoef(shifts), np.corrcoef(expected), atol=0.05)
    assert_allclose(shifts.mean(axis=1), expected.mean(axis=1), atol=0.05 * expected.std())


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({"source_nz": "fixed"}, 0),
        ({"task": "predict"}, 0),
        ({"priors": {"source_stretch": "fixed"}}, 4),
    ],
)
def test_without_modes_the_nz_is_the_estimate(config, run, changes, count):
    planned = analysis(config | changes)
    assert len(varied(planned)) == count
    assert_allclose(planned.data.sources.mass, run.nz.mass)


def test_a_truth_makes_the_values_and_leaves_the_model(config, run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "phenoz.cosmology.inference.analysis.CambSpectra", lambda _, z_max: FixedSpectra(z_max)
    )
    other = phenoz.RedshiftDistribution(run.nz.z_edges, run.nz.mass[::-1])
    data = read_twopoint(config["data"])
    write_twopoint(tmp_path / "other.fits", TwoPoint(data.layout, data.values, None, other, None))
    config |= {"synthetic": True, "parameters": {"ia_a2": 0, "ia_b_ta": 0}}
    mismatched = analysis(config | {"source_nz": {"truth": tmp_path / "other.fits"}}).synthetic()
    matched = analysis(config | {"sources": tmp_path / "other.fits"}).synthetic()
    assert_allclose(mismatched.data.values, matched.data.values)
    assert_allclose(mismatched.data.sources.mass, run.modes.mean)


def test_a_forecast_returns_a_joint_prior_that_the_data_cannot_see(config, run, tmp_path):
    (tmp_path / "prior.json").write_text(json.dumps(JOINT))
    priors = dict.fromkeys(COSMOLOGY + ALIGNMENTS, "fixed")
    changes = {"task": "forecast", "joint_prior": tmp_path / "prior.json", "priors": priors}
    summary = phenoz.cosmo(config | changes)
    samples = read_chain(tmp_path / "out").samples
    assert_allclose(np.cov(samples["m_1"], samples["source_mode_1"]), JOINT["covariance"], 1e-3)
    assert summary["marginalised"] == {"sources": "modes"}
    repeated = [f"source_{check['name']}" for check in run.summary["checks"] if not check["passed"]]
    assert [check["name"] for check in summary["checks"] if not check["passed"]] == repeated
    assert len(summary["checks"]) == 1 + len(repeated)
    assert "Redshift modes" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lens_nz": "modes"}, "lens_nz: the data's own n.z. has no modes"),
        ({"source_nz": "hyperrank"}, "source_nz.marginalise"),
        ({"source_nz": {"marginalise": "fixed", "clip": True}}, "source_nz.clip"),
        ({"source_nz": {"truth": "other"}}, "a truth needs synthetic"),
        ({"joint_prior": "absent.yaml"}, "joint_prior: .*absent.yaml"),
        ({"joint_prior": JOINT, "source_nz": "fixed"}, '"source_mode_1" is not a parameter'),
        ({"joint_prior": JOINT, "priors": {"m": "fixed"}}, "priors.m: joint_prior sets m_1 too"),
        ({"joint_prior": JOINT | {"names": ["m_1", "s8"]}}, '"s8" does not belong'),
        ({"joint_prior": JOINT | {"names": ["m_1", "M_1"]}}, "once each"),
        ({"joint_prior": JOINT | {"mean": [0]}}, "a mean for each of the 2"),
        ({"joint_prior": JOINT | {"covariance": [[1, 0], [0]]}}, "2 rows of 2"),
        ({"joint_prior": JOINT | {"covariance": [[1, 0], [0, 0]]}}, "must be positive"),
        ({"joint_prior": JOINT | {"covariance": [[1, 0], [0.5, 1]]}}, "not symmetric"),
        ({"joint_prior": JOINT | {"covariance": [[1, 2], [2, 1]]}}, "negative eigenvalue"),
    ],
)
def test_refusals(config, changes, message):
    with pytest.raises(phenoz.InputError, match=message):
        analysis(config | changes)
