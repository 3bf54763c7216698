"""Forecasts and chains from arrays and a model's name, with no configuration and no file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz import load_model
from phenoz.cosmology.covariance import analytic_covariance
from phenoz.cosmology.inference import Prior, build_analysis, fisher_forecast, run_chain
from phenoz.cosmology.pairs import selection_response
from phenoz.cosmology.twopoint import Layout, Survey, TwoPoint, effective_density, shape_noise
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

pytest.importorskip("camb")

MODEL = load_model("des-y3-shear")
FIXED = dict.fromkeys([name for name in MODEL.priors if not name[-1].isdigit()], "fixed")
FIXED |= dict.fromkeys(["ia_a1", "ia_a2", "ia_eta1", "ia_eta2", "source_shift"], "fixed")
SIGNAL_TO_NOISE, PRIOR_SIGMA = 40.0, 0.02


@pytest.fixture(scope="module")
def data():
    z = np.linspace(0, 2, 41)
    sources = RedshiftDistribution(z, np.exp(-(((z[1:] - [[0.8]]) / 0.2) ** 2)))
    layout = Layout.of(np.geomspace(30, 200, 4), sources=1)
    return TwoPoint(layout, np.zeros(len(layout)), None, sources, None)


def of_calibration_alone(data, task):
    """Return an analysis of noiseless data, in which only the one bin's m varies."""
    priors = FIXED | {"m": Prior(sigma=PRIOR_SIGMA)}
    analysis = build_analysis(data, MODEL, task=task, synthetic=True, priors=priors).synthetic()
    values = analysis.data.values
    return analysis.with_covariance(np.diag(values**2) * len(values) / SIGNAL_TO_NOISE**2)


#: The signal goes as (1 + m)², so the data measure m to 1 / (2 signal-to-noise).
ERROR_ON_M = ((2 * SIGNAL_TO_NOISE) ** 2 + PRIOR_SIGMA**-2) ** -0.5


def test_a_forecast_of_a_shear_calibration_is_the_algebraic_one(data):
    posterior = fisher_forecast(of_calibration_alone(data, "forecast"))
    assert posterior.describe("m_1")["std"] == pytest.approx(ERROR_ON_M, rel=1e-6)
    assert posterior.describe("m_1")["mean"] == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_a_chain_finds_the_same_and_writes_nothing(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_chain(of_calibration_alone(data, "chain"), live_points=100, effective_samples=1000)
    # A deviation from 1,000 samples is good to 2.2%.
    assert result.chain.posterior.describe("m_1")["std"] == pytest.approx(ERROR_ON_M, rel=0.08)
    assert not list(tmp_path.iterdir())


def test_four_times_the_area_halves_the_error_on_s8(data):
    priors = FIXED | {"m": "fixed", "s8": Prior(0.1, 2.0)}
    del priors["a_s"]
    analysis, errors = build_analysis(data, MODEL, task="forecast", priors=priors), []
    for area in (2000.0, 8000.0):
        survey = Survey(area, np.array([6.0]), np.array([0.26]), np.empty(0))
        covariance = analytic_covariance(
            data.layout, data.sources, None, analysis.spectra, analysis.fiducial, survey
        )
        errors.append(fisher_forecast(analysis.with_covariance(covariance)).describe("s8")["std"])
    assert errors[0] == pytest.approx(2 * errors[1], rel=0.005)  # The flat prior adds a little.


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"task": "fit"}, "task"),
        ({"statistics": ["wtheta"]}, "statistics"),
        ({"cuts": {"xi": 10}}, "cuts"),
        ({"priors": {"h": Prior(55, 91)}}, "priors.h"),
        ({}, "covariance"),
    ],
)
def test_a_fault_names_its_argument(data, changes, key):
    with pytest.raises(InputError) as refusal:
        fisher_forecast(build_analysis(data, **{"model": MODEL, "task": "forecast"} | changes))
    assert refusal.value.key == key


def test_the_density_and_noise_of_two_galaxies():
    """They have weights 1 and 3, a response of a half, and e1 = e2 = 0.2."""
    weight, weight_squared = np.array([4.0]), np.array([10.0])
    assert_allclose(effective_density(weight, weight_squared, 1 / 3600), 1.6)
    assert_allclose(shape_noise(0.08 * weight_squared, weight_squared, weight, weight / 2), 0.4)


def test_a_cut_on_uniform_shapes_has_a_selection_response_of_minus_a_half():
    """Shapes from -1 up to a cut at -shear have a mean of -(1 + shear) / 2."""
    shapes, step = np.linspace(-1, 1, 200_000), 0.01
    kept = (shapes[shapes + shear < 0] for shear in (step, -step, step, -step))
    selections = ((np.zeros(len(each), int), np.ones(len(each)), each) for each in kept)
    assert_allclose(selection_response(selections, step), [[-0.5, -0.5]], rtol=1e-3)


def test_all_that_a_model_lacks_for_further_bins_is_listed_at_once():
    sources, lenses = (RedshiftDistribution(np.linspace(0, 2, 9), np.eye(8)[:n]) for n in (5, 7))
    layout = Layout.of(np.geomspace(30, 200, 4), sources=5, lenses=7)
    data = TwoPoint(layout, np.zeros(len(layout)), None, sources, lenses)
    with pytest.raises(InputError) as raised:
        build_analysis(data, load_model("des-y3-maglim"))
    found = {problem.key: problem.message for problem in raised.value.problems}
    assert "1,5; 2,5; 3,5; 4,5; 5,5" in found["cuts.xim"]
    assert "7,7" in found["cuts.wtheta"]
    assert "bias_7" in found["parameters"]
    assert all(name in found["priors"] for name in ("m_5", "source_shift_5", "lens_stretch_7"))


def test_data_without_n_of_z_are_refused_before_any_theory(data):
    with pytest.raises(InputError, match=r"sources: the data have no n\(z\)"):
        build_analysis(TwoPoint(data.layout, data.values, None, None, None), MODEL, task="predict")
