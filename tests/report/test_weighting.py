"""The survey's photometry beside the spectra's, on a mock whose spectra are biased bright."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from surveys import Survey, rows_of

from phenoz.commands.run import _job
from phenoz.parallel import no_progress
from phenoz.photometry import to_luptitude
from phenoz.pipeline import weighting
from phenoz.pipeline.stages import estimate_nz

EDGES = [0, 0.7, 4]


def has_spectrum(columns):
    return np.random.default_rng(1).random(len(columns["zp"])) < (columns["flux_i"] / 900).clip(0.1)


def estimated(kind, folder):
    survey = Survey(n_wide=3000, n_deep=3000, repeats=2)
    survey.deep["zp"] = survey.deep["z"]
    survey.deep["z"] = np.where(has_spectrum(survey.deep), survey.deep["z"], np.nan)
    tomography = {"column": "zp", "edges": EDGES} if kind == "lens" else {"count": 2}
    config = survey.write(folder, report=True, tomography=tomography)
    config["uncertainty"] = {"realizations": 0}
    config["som"] = {"deep": {"shape": [7, 7]}, "wide": {"shape": [6, 6]}}
    if kind == "direct":
        others = Survey(n_wide=3000, n_deep=10, seed=2).wide
        spectra = rows_of(others, has_spectrum(others))
        config["spectra"] = {"table": spectra, "redshift": "z_true", "area_deg2": np.inf}
        del config["deep"], config["injections"]
    with _job(config, None, no_progress) as job:
        return estimate_nz(*job)


slow = pytest.mark.slow


@pytest.mark.parametrize(
    "kind", ["deep", pytest.param("direct", marks=slow), pytest.param("lens", marks=slow)]
)
def test_bright_spectra_are_seen_and_the_weights_mend_them(kind, tmp_path):
    view = estimated(kind, tmp_path).weighting
    assert view.names == ["i magnitude (relative)", "g − r", "r − i", "i − z"]
    survey, before, after = view.mean[..., 0]
    assert np.all(before - survey < -0.25)
    assert_allclose(after, survey, atol=0.06)  # The noise of a bin's 400 or so spectra.
    survey, before, after = np.cumsum(view.density[:, 0] * np.diff(view.edges[0]), axis=1)
    assert np.abs(before - survey).max() > 0.15
    assert np.abs(after - survey).max() < 0.05


@slow
def test_the_weights_are_those_that_give_the_nz(tmp_path):
    estimate = estimated("direct", tmp_path)
    (pair,) = estimate.pairs
    weight = pair.calibration.galaxy_weight
    assert_allclose((pair.sample.redshifts.mass.T @ weight).T, pair.nz.mass)
    magnitude = to_luptitude(pair.deep.flux, estimate.subsample.noise)[:, 2]
    assert_allclose(estimate.weighting.mean[2, :, 0], magnitude @ weight / weight.sum(axis=0))


@slow
def test_a_large_run_is_drawn_from_a_fair_part(tmp_path, monkeypatch):
    whole = estimated("deep", tmp_path).weighting.mean[..., 0]
    monkeypatch.setattr(weighting, "WIDE_ROWS", 1500)
    monkeypatch.setattr(weighting, "INJECTED_ROWS", 1200)
    part = estimated("deep", tmp_path).weighting.mean[..., 0]
    assert np.all(part != whole)
    assert_allclose(part, whole, atol=0.15)  # Three times the noise of the half that is left out.
