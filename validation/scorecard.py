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
from phenoz.nz import moved_mass

#: A predicted bias must be this near a refit's, in errors, and a figure of merit this near.
BIAS_LIMIT, FOM_LIMIT = 0.1, 0.05
CASES = [("lsst-y10-source", "lsst-y1"), ("lsst-y10-source", "lsst-y10"), ("des-y6-lens", "des-y6")]
SHIFTED = ("lsst-y1", "lsst-y10")
DRAWS, SCATTER_DRAWS, KIND = 2, 200, ("source_mass", "lens_mass")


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
    fixed, draws = forecast.constraints(), ensemble.draws[:SCATTER_DRAWS].astype(float)
    linear = np.tensordot(draws - nz.mass, forecast.bias_response(fixed), ((1, 2), (1, 2)))
    linear, predicted = linear / fixed.errors, forecast.bias(draws) / fixed.errors
    found = np.array([refit(forecast, draw) for draw in draws[:DRAWS]]) / fixed.errors
    scatter = [np.sqrt(np.mean(each**2, axis=0)) for each in (predicted, linear)]
    sample = {"lenses" if is_lens else "sources": str(results.folder)}
    settings = {"task": "forecast", "survey": name, "report": False, **sample}
    fom = phenoz.cosmo(settings | {"output": str(folder / name / "forecast")})["fom"]
    sizes = [found, predicted[:DRAWS] - found, linear[:DRAWS] - found]
    sizes += [scatter[0], scatter[1] - scatter[0]]
    card = summary["cosmology"]["marginalised"]["fom"]
    return *(np.abs(each).max() for each in sizes), card, fom


def shifted_survey(name):
    """Return the largest bias, and the first order's miss, if the survey's own bins all shift."""
    survey = phenoz.load_survey(name)
    forecast, nz = Forecast(survey, survey.sources.bins), survey.sources.bins.nz
    shift = survey.sources.requirement * (1 + nz.mean)
    mass = moved_mass(nz.z_edges, nz.mass[None], shift[None], 1 + 0 * shift[None], nz.z_edges)[0]
    fixed, found = forecast.constraints(), refit(forecast, mass)
    linear = np.tensordot(forecast.bias_response(fixed), mass - nz.mass)
    return np.abs([found, linear - found] / fixed.errors).max(axis=1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        found = in_parallel(partial(trial, Path(folder)), CASES)
    shifted = in_parallel(shifted_survey, SHIFTED)
    own = [
        [f"`{name}`", f"{bias:.2f}", f"{miss:.3f}"]
        for name, (bias, miss) in zip(SHIFTED, shifted, strict=True)
    ]
    rows = [
        [f"`{preset}`", f"`{name}`", *(f"{x:.2f}" for x in sizes), f"{card:.3g}", f"{fom:.3g}"]
        for (preset, name), (*sizes, card, fom) in zip(CASES, found, strict=True)
    ]
    _, miss, _, _, rms_miss, card, fom = np.transpose(found)
    worst = max(*miss, *rms_miss, *(each for _, each in shifted))
    header = ["Mock", "Survey", "Largest bias, σ", "Miss of `Forecast.bias`", "Of the first order"]
    header += ["Largest rms bias", "Its miss in first order", "Scorecard's figure"]
    return bool(worst < BIAS_LIMIT and np.abs(card / fom - 1).max() < FOM_LIMIT), [
        table(["The survey's own bins, shifted", "Largest bias, σ", "Miss in first order"], own),
        table([*header, "`phenoz cosmo`'s"], rows),
    ]
