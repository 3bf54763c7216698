"""Surveys, Fisher scorecards and best bins, on toy spectra that need no CAMB."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import phenoz
from phenoz.cosmology.best_bins import PhotoZSlices, find_best_bins
from phenoz.cosmology.inference import build_analysis
from phenoz.cosmology.inference.fitting import Likelihood, fisher_covariance
from phenoz.cosmology.scorecard import Forecast, figure_of_merit
from phenoz.cosmology.surveys import SCORED, binned_smail
from phenoz.cosmology.theory.parameters import column
from phenoz.cosmology.theory.spectra import FixedSpectra, redshift_nodes
from phenoz.errors import InputError

SMALL = {"base": "des-y6", "multipoles": {"count": 4}}


@dataclass(frozen=True)
class ToySpectra:
    """Power that goes as S8 squared, and whose growth follows w and wa."""

    nonlinear: str
    z_max: float

    def tables(self, parameters):
        tables, z = FixedSpectra(self.z_max).tables({}), redshift_nodes(self.z_max)
        s8, w, wa = (column(parameters, name)[:, None] for name in SCORED)
        factor = (s8 / 0.85) ** 2 * np.exp((1 + w) * z / (1 + z) + 0.3 * wa * (z / (1 + z)) ** 2)
        return replace(tables, power=tables.power * factor[..., None])


@pytest.fixture(scope="module")
def forecast():
    survey = phenoz.load_survey(SMALL)
    return Forecast(survey, survey.sources.bins, spectra=ToySpectra)


def test_marginalising_is_a_fisher_matrix_with_the_shifts_as_parameters(forecast):
    plan = forecast.survey.plan()
    analysis = build_analysis(plan.data, plan.model, task="forecast")
    white = forecast.whitening.toarray()
    likelihood = Likelihood(forecast.theory.predict, np.zeros(len(white)), white)
    scored = list(map([*analysis.priors].index, SCORED))
    expected = fisher_covariance(likelihood, analysis.fiducial, analysis.priors)[scored][:, scored]
    shifts = 0.005 * (1 + forecast.bins.nz.mean)
    found = forecast.constraints(forecast.shifted(shifts))
    assert_allclose(found.covariance, expected, rtol=0.02)
    assert found.fom < forecast.constraints().fom


def test_a_change_that_mimics_s8_biases_s8_by_as_much(forecast):
    fiducial, fixed = forecast.analysis.fiducial, forecast.constraints()
    high, low = (forecast.theory.predict(fiducial | {"s8": fiducial["s8"] + d}) for d in (1e-3, 0))
    bias = fixed.gain @ forecast.whitening @ (high - low)[0]
    # The prior pulls each parameter back by its covariance with S8, over the prior's variance.
    assert_allclose(bias, 1e-3 * ([1, 0, 0] - fixed.covariance[0] / 0.128**2), rtol=0.01, atol=1e-6)


def test_sources_that_are_truly_further_away_raise_s8(forecast):
    nz, response = forecast.bins.nz, forecast.bias_response(forecast.constraints())
    further = np.roll(nz.mass, 1, axis=1) - nz.mass
    assert np.sum(response[0] * further) > 0
    assert figure_of_merit(np.diag([0.04, 0.25])) == pytest.approx(10)


def test_the_bias_of_an_nz_that_is_nearly_right_is_that_of_first_order(forecast):
    nz, fixed = forecast.bins.nz, forecast.constraints()
    change = 0.05 * (np.roll(nz.mass, 1, axis=1) - nz.mass)
    linear = np.tensordot(forecast.bias_response(fixed), change)
    found = forecast.bias(nz.mass + np.array([change, 0 * change]))
    assert_allclose(found, [linear, np.zeros(3)], rtol=0.05, atol=0.02 * np.abs(linear).max())


def test_lenses_that_are_the_sources_have_every_pair_within_k_max():
    lenses = {"redshifts": "sources", "k_max": 1000}
    layout = phenoz.load_survey(SMALL | {"lenses": lenses}).plan(with_lenses=True).data.layout
    assert len(layout) == 4 * 8 * 9 // 2
    survey = phenoz.load_survey(SMALL)
    layout = survey.plan(with_lenses=True).data.layout
    # A lens at z = 0.32 is about 890 Mpc/h away.
    assert layout.angle[layout.is_lens[:, 0] & (layout.first == 0)].max() < 0.2 * 890


def test_a_survey_keeps_what_is_given_and_the_density_of_galaxies_in_bins():
    changes = {"sources": {"redshifts": {"edges": [0.9, 1.1, 5]}}}
    survey = phenoz.load_survey(SMALL | changes | {"model": {"parameters": {"bias_2": 3}}})
    assert survey.plan(with_lenses=True).model.fiducial["bias_2"] == 3
    cut = survey.sources.bins
    density = phenoz.load_survey(SMALL).plan(cut).noise.source_density
    assert_allclose(density, 8.2 * cut.share)
    assert density.sum() < 8.2 / 2


def test_the_presets_bins_hold_the_requirement_documents_sample(data_dir):
    for year in ("Y1", "Y10"):
        _, z, _, density = np.loadtxt(data_dir / f"surveys/lsst_srd/nz_{year}_source.txt").T
        bins = phenoz.load_survey(f"lsst-{year}").sources.bins
        assert_allclose(bins.share, 0.2, rtol=0.02)
        parent = (bins.share @ bins.nz.mass)[bins.nz.z_mid < 3.5]
        mean = np.average(bins.nz.z_mid[: len(parent)], weights=parent)
        assert mean == pytest.approx(np.average(z, weights=density), abs=0.002)


@pytest.mark.parametrize("name", ["lsst-y1", "lsst-y10", "euclid", "roman", "des-y6"])
def test_each_preset_plans_an_analysis_of_dark_energy(name):
    plan = phenoz.load_survey(name).plan(binned_smail(0.3, 1, 0.1, 7), with_lenses=True)
    priors = build_analysis(plan.data, plan.model, task="forecast").priors
    assert {"s8", "w", "wa", "m_7", "source_shift_7", "bias_5", "lens_shift_5"} <= priors.keys()


@pytest.mark.parametrize(
    ("survey", "message"),
    [
        ("lsst-1", 'Did you mean "lsst-y1"'),
        ({"area_deg2": 100}, r"(?s)multipoles.*sources"),
        (SMALL | {"area_deg2": 1e5}, "area_deg2"),
        (SMALL | {"sources": {"density": -1}}, r"sources\.density"),
        (SMALL | {"sources": {"shape_noise": None}}, r"sources\.shape_noise"),
        (SMALL | {"multipoles": {"min": 5000}}, "multipoles: min must be below max"),
        (SMALL | {"lenses": {"redshifts": {"edges": [8, 9]}}}, r"lenses\.redshifts: bin 1"),
        (SMALL | {"model": "des-y3-shear"}, r"model\."),
        (SMALL | {"model": {"priors": {"wa": "fixed"}}}, r"model\.priors\.wa"),
        (SMALL | {"lenses": {"k_max": 0.01}}, r"lenses\.k_max"),
    ],
)
def test_a_missing_or_impossible_number_is_named(survey, message):
    with pytest.raises(InputError, match=message):
        phenoz.load_survey(survey)


def test_best_bins_gain_unless_the_redshifts_deny_it(forecast):
    thin = binned_smail(0.13, 0.78, 0.04, 40)
    mass, count = thin.nz.mass, np.full(40, 500)
    slices = PhotoZSlices(thin.nz.z_edges, mass, mass, np.ones(40), count)
    analysis = partial(Forecast, forecast.survey, spectra=ToySpectra)
    best = find_best_bins(slices, 2, analysis)
    grid = [np.array([share, 1 - share]) for share in np.linspace(0.1, 0.9, 9)]
    merits = [
        (each := analysis(bins)).constraints(each.shifted(error)).fom
        for bins, error in map(slices.binned, grid)
    ]
    assert best.fom > best.equal_fom and best.fom > 0.99 * max(merits)
    # These redshifts say that only the two halves differ.
    halves = np.repeat([mass[:20].mean(axis=0), mass[20:].mean(axis=0)], 20, axis=0)
    assert (
        find_best_bins(replace(slices, measured=halves), 2, analysis).shares.tolist() == [0.5] * 2
    )
