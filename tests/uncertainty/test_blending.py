"""The correction for blending, its files, and the joint prior that it gives."""

import json
from configparser import ConfigParser
from dataclasses import replace

import blending as mocks
import h5py
import numpy as np
import pytest
import sacc
from numpy.testing import assert_allclose
from scipy.special import ndtr

import phenoz
from phenoz.errors import InputError
from phenoz.export import write_cosmosis_folder, write_sacc
from phenoz.modes import covariance_with_m, learn_modes, shift_stretch
from phenoz.nz import RedshiftDistribution, midpoints, summaries
from phenoz.pipeline.blending import blending_checks
from phenoz.uncertainty import ImageSimulations, correct_blending

EDGES = np.linspace(0, 3, 61)
Z, SLICES = midpoints(EDGES), EDGES[::6]


def normal(means, width=0.2):
    return RedshiftDistribution(EDGES, np.diff(ndtr((EDGES - np.c_[means]) / width)))


def blended_truth(nz):
    """A twentieth of the response goes to neighbours, and all of it is 2% too high."""
    return 1.02 * (0.95 * nz.mass + 0.05 * normal([1.2], 0.5).mass)


def measured(nz, error=0.001):
    points = 10 * nz.n_bins
    return {
        "bin": np.repeat(np.arange(nz.n_bins), 10),
        "z_low": np.tile(SLICES[:-1], nz.n_bins),
        "z_high": np.tile(SLICES[1:], nz.n_bins),
        "response": blended_truth(nz).reshape(points, 6).sum(axis=1),
        "covariance": error**2 * np.eye(points),
    }


NZ, SIMULATED = normal([0.6, 1.0]), normal([0.65, 0.95])
SIMULATIONS = ImageSimulations(SIMULATED, **measured(SIMULATED))


@pytest.fixture(scope="module")
def blended():
    return correct_blending(NZ, mocks.exact(NZ, 400), SIMULATIONS)


def test_a_correction_fitted_on_other_redshifts_gives_the_datas_response(blended):
    truth = RedshiftDistribution(EDGES, blended_truth(NZ))
    error = blended.ensemble.summary_err[0]
    assert np.all(np.abs(truth.mean - NZ.mean) > 3 * error)
    assert np.all(np.abs(truth.mean - blended.nz.mean) < 2 * error)
    assert_allclose(blended.ensemble.summary_mean[0], blended.nz.mean, atol=1e-4)
    assert_allclose(blended.ensemble.m.mean(axis=0), 0.02, atol=0.003)
    assert blended.ensemble.draws.min() >= 0
    assert_allclose(blended.ensemble.draws.sum(axis=-1), 1, atol=1e-5)


def test_one_measurement_of_m_is_the_prior_on_m():
    nz = normal([0.6])
    simulations = ImageSimulations(nz, [0], [0], [np.inf], [1.02], [[0.004**2]])
    m = correct_blending(nz, mocks.exact(nz, 2000), simulations).ensemble.m
    assert_allclose([m.mean(), m.std()], [0.02, 0.004], rtol=0.05)


def test_the_errors_of_the_draws_and_of_the_correction_add_in_squares(blended):
    rng = np.random.default_rng(0)
    draws = np.array([normal(rng.normal([0.6, 1.0], 0.002)).mass for _ in range(400)])
    ensemble = replace(mocks.exact(NZ, 400), draws=draws)
    both = correct_blending(NZ, ensemble, SIMULATIONS).ensemble.summary_err[0]
    assert_allclose(both, np.sqrt((0.95 * 0.002) ** 2 + blended.variance[0]), rtol=0.12)


def test_other_bins_and_a_second_correction_are_refused(blended):
    with pytest.raises(InputError, match=r"have 2 bins, and the n\(z\) has 1"):
        correct_blending(normal([0.6]), mocks.exact(normal([0.6])), SIMULATIONS)
    with pytest.raises(InputError, match="already corrected"):
        correct_blending(blended.nz, blended.ensemble, SIMULATIONS)


def test_the_checks_see_a_bad_fit_and_another_surveys_bins(blended):
    def passed(*given):
        return [check.passed for check in blending_checks(*given)]

    assert passed(blended, SIMULATED) == [True, True]
    assert passed(blended, normal([0.65, 1.4])) == [True, False]
    twice = {name: np.tile(each, 2) for name, each in measured(SIMULATED).items()}
    twice["response"][0] += 0.02
    at_odds = ImageSimulations(SIMULATED, **twice | {"covariance": 1e-6 * np.eye(40)})
    assert passed(correct_blending(NZ, mocks.exact(NZ, 10), at_odds), SIMULATED) == [False, True]


def written(path, **changes):
    arrays = {"z_edges": EDGES, "nz": 7 * SIMULATED.density, **measured(SIMULATED), **changes}
    np.savez(path, **{name: each for name, each in arrays.items() if each is not None})
    return path


def test_our_layout_is_read(tmp_path):
    read = phenoz.read_image_simulations(written(tmp_path / "sims.npz"))
    assert_allclose(read.excess, SIMULATIONS.excess, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z_low": None}, 'no array of numbers "z_low"'),
        ({"nz": SIMULATED.density.T}, r"nz has shape \(60, 2\)"),
        ({"bin": np.repeat([1, 2], 10)}, "from 0"),
        ({"z_high": np.zeros(20)}, "below its z_high"),
        ({"response": np.full(20, np.nan)}, "response holds a value that is not finite"),
        ({"covariance": np.ones(20)}, r"covariance has shape \(20,\)"),
        ({"covariance": -np.eye(20)}, "positive definite"),
        ({"z_low": np.zeros(20), "z_high": np.full(20, 6), "response": np.zeros(20)}, "and not m"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, change, message):
    with pytest.raises(InputError, match=f"sims.npz: .*{message}"):
        phenoz.read_image_simulations(written(tmp_path / "sims.npz", **change))


def test_other_files_are_refused(tmp_path):
    h5py.File(tmp_path / "empty.hdf5", "w").close()
    for name, message in {"empty.hdf5": "layout of DES Y6", "absent.npz": "cannot be read"}.items():
        with pytest.raises(InputError, match=message):
            phenoz.read_image_simulations(tmp_path / name)


@pytest.mark.parametrize("weighting", mocks.WEIGHTINGS)
def test_des_y6s_simulations_give_its_shear_biases(data_dir, weighting):
    passed, rows = mocks.des(weighting)
    assert passed, rows


def test_m_keeps_its_correlations_with_a_rescaled_prior():
    values = np.random.default_rng(0).normal(size=(50, 4)) @ np.triu(np.ones((4, 4)))
    scale = np.array([3, 0.1, 1, 1])
    expected = np.cov(values.T) * np.outer(scale, scale)
    assert_allclose(covariance_with_m(expected[:2, :2], values[:, :2], values[:, 2:]), expected)


@pytest.fixture(scope="module")
def exported(blended, tmp_path_factory):
    folder, ensemble = tmp_path_factory.mktemp("blended"), blended.ensemble
    modes = learn_modes(EDGES, ensemble.draws, np.eye(2)[..., None] * Z, joint=True, count=2)
    prior = shift_stretch(EDGES, ensemble.draws, blended.nz.mass)
    given = {"ensemble": ensemble, "modes": modes, "shift_stretch": prior}
    write_cosmosis_folder(folder, "source", blended.nz, **given)
    write_sacc(folder / "nz.sacc", "source", blended.nz, {}, **given)
    return folder


def assert_holds_m(ensemble, mean, covariance, to_means=None):
    """Compare a prior with the draws. `to_means` takes its other parameters to the two means."""
    assert_allclose(mean[-2:], ensemble.m.mean(axis=0), atol=1e-8)
    assert_allclose(np.diag(covariance)[-2:], ensemble.m.var(axis=0), rtol=0.03)
    if to_means is not None:
        drawn = np.cov(summaries(EDGES, ensemble.draws)[:, 0].T, ensemble.m.T)[:2, 2:]
        assert np.diag(drawn).min() > 1e-6
        assert_allclose(np.diag(to_means @ covariance[:-2, -2:]), np.diag(drawn), rtol=0.05)


@pytest.mark.parametrize("name", ["fixed", "shift_stretch", "modes", "hyperrank"])
def test_cosmosis_samples_m_in_every_treatment(blended, exported, name):
    params, priors = ConfigParser(), ConfigParser()
    params.read(exported / f"{name}_params.ini")
    priors.read(exported / f"{name}_priors.ini")
    module = params["source_correlated_priors"]
    assert module["output_parameters"].endswith("shear_calibration_parameters/m2")
    sampled = (each.split("/") for each in module["uncorrelated_parameters"].split())
    centres = [float(priors[section][key].split()[1]) for section, key in sampled]
    covariance = np.loadtxt(exported / f"{name}_covariance.txt")
    to_means = np.eye(2, 4) if name == "shift_stretch" else None
    assert_holds_m(blended.ensemble, np.linalg.cholesky(covariance) @ centres, covariance, to_means)


def test_sacc_joins_m_to_each_object_in_its_own_terms(blended, exported):
    content = sacc.Sacc.load_fits(str(exported / "nz.sacc"))
    z = content.tracers["source_0"].z
    densities = content.tracer_uncertainties["source_modes"].linear_transformation
    to_means = {
        "shift": -np.eye(2),
        "shift_stretch": -np.eye(4)[::2],
        "modes": (z * np.gradient(z)) @ densities.reshape(2, len(z), -1),
    }
    for name, matrix in to_means.items():
        joint = json.loads(content.metadata[f"source_{name}_with_m"])
        assert_holds_m(blended.ensemble, joint["mean"], np.array(joint["covariance"]), matrix)
