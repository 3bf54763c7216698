"""A run's scorecard against refits by CAMB, and against `phenoz cosmo`'s forecast."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Survey, in_parallel, table, universe

import phenoz
from phenoz.cosmology.inference import Likelihood, Prior, best_fit
from phenoz.cosmology.scorecard import Forecast
from phenoz.cosmology.surveys import SCORED, Bins
from phenoz.mock import Effects

#: A predicted bias must be this near a refit's, in errors, and a figure of merit this near.
BIAS_LIMIT, FOM_LIMIT = 0.1, 0.05
CASES = [("lsst-y10-source", "lsst-y1"), ("lsst-y10-source", "lsst-y10"), ("des-y6-lens", "des-y6")]
DRAWS, KIND = 2, ("source_mass", "lens_mass")


def refit(forecast, mass):
    """Return how far the best fit moves S8, w and wa if the true n(z) has this `mass`."""
    analysis = forecast.analysis
    values = forecast.theory.predict(analysis.fiducial, **{KIND[forecast.is_lens]: mass[None]})[0]
    likelihood = Likelihood(forecast.theory.predict, values, forecast.whitening.toarray())
    # As in the Fisher matrix, each prior is a normal one about the fiducial value.
    priors = {
        name: Prior(prior.low, prior.high, analysis.fiducial[name], prior.std)
        for name, prior in analysis.priors.items()
    }
    best = best_fit(likelihood.residuals, analysis.fiducial, priors)
    return np.array([best[name] - analysis.fiducial[name] for name in SCORED])


def trial(folder, case):
    preset, name = case
    mock = Survey(universe(preset, 1, Effects(), galaxies=100_000), folder / name)
    results = phenoz.run(mock.config(survey=name, clustering=False))
    summary, ensemble, is_lens = results.summary, results.ensemble, "lens" in preset
    nz = phenoz.RedshiftDistribution(ensemble.z_edges, ensemble.mean)
    bins = Bins.from_counts(nz, np.array([each["n_effective"] for each in summary["bins"]]), 1.0)
    forecast = Forecast(phenoz.load_survey(name), bins, is_lens)
    fixed, draws = forecast.constraints(), ensemble.draws[:DRAWS].astype(float)
    predicted = np.tensordot(draws - nz.mass, forecast.bias_response(fixed), ((1, 2), (1, 2)))
    found = np.array([refit(forecast, draw) for draw in draws])
    sample = {"lenses" if is_lens else "sources": str(results.folder)}
    settings = {"task": "forecast", "survey": name, "report": False, **sample}
    fom = phenoz.cosmo(settings | {"output": str(folder / name / "forecast")})["fom"]
    sizes = np.abs([found, predicted - found] / fixed.errors).max(axis=(1, 2))
    return *sizes, summary["cosmology"]["marginalised"]["fom"], fom


def main():
    with tempfile.TemporaryDirectory() as folder:
        found = in_parallel(partial(trial, Path(folder)), CASES)
    rows = [
        [f"`{preset}`", f"`{name}`", f"{bias:.2f}", f"{miss:.3f}", f"{card:.3g}", f"{fom:.3g}"]
        for (preset, name), (bias, miss, card, fom) in zip(CASES, found, strict=True)
    ]
    _, miss, card, fom = np.transpose(found)
    header = ["Mock", "Survey", "Largest bias, σ", "Largest miss, σ", "Scorecard's figure"]
    passed = miss.max() < BIAS_LIMIT and np.abs(card / fom - 1).max() < FOM_LIMIT
    return bool(passed), [table([*header, "`phenoz cosmo`'s"], rows)]
