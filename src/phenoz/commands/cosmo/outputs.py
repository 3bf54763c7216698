"""The files that ``phenoz cosmo`` writes."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenoz.commands.cosmo.tasks import Outcome
from phenoz.cosmology.inference import Analysis, Posterior, Prior
from phenoz.cosmology.inference.corrections import hartlap_factor
from phenoz.cosmology.inference.model_priors import PHYSICAL
from phenoz.cosmology.inference.models import statistics_meant
from phenoz.cosmology.inference.nz_treatment import PLURAL
from phenoz.cosmology.scorecard import figure_of_merit
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.export.twopoint import write_twopoint
from phenoz.report.cosmo_figures import FitView
from phenoz.report.cosmo_page import ModesView, cosmo_page
from phenoz.results.chains import CHAIN_FILES, write_chain
from phenoz.results.cosmo_summary import CosmoSummary, TaskSummary
from phenoz.results.summary import FORMAT_VERSION, Check
from phenoz.runtime.disk import strict_json, write_json
from phenoz.version import __version__

PRIOR_DRAWS = 20_000
BLINDED_TASKS = ("predict", "chain")
VECTORS = {"predict": "synthetic", "measure": "measured"}
OUTPUTS = (
    *("summary.json", "report.html", "figures", "prediction.txt", *CHAIN_FILES),
    *(f"{stem}.{suffix}" for stem in VECTORS.values() for suffix in ("fits", "sacc")),
)


def write_outputs(outcome: Outcome, folder: Path) -> CosmoSummary:
    """Write the files of `outcome` in `folder`, and return the content of ``summary.json``."""
    config, analysis = outcome.configured.config, outcome.configured.analysis
    data, summary = analysis.data, _summary(outcome)
    write_json(folder / "summary.json", summary)
    if outcome.posterior is not None:
        limits = (
            analysis.priors if config.task == "chain" else dict.fromkeys(analysis.priors, Prior())
        )
        write_chain(folder, outcome.posterior, limits)

    terms = {}
    # A measurement is written unblinded, so it is not drawn beside a known cosmology.
    if config.task == "predict" or (
        config.report and not (config.task == "measure" and config.blind is not None)
    ):
        terms = analysis.theory(outcome.parameters, cut=False).shear_terms(outcome.parameters)
    theory = np.sum(list(terms.values()), axis=0) if terms else None
    written = data
    if config.task == "predict" and theory is not None:
        np.savetxt(folder / "prediction.txt", theory)
        written = replace(data, values=theory)
    if config.task in VECTORS:
        for suffix in ("fits", "sacc") if data.layout.windows is None else ("sacc",):
            write_twopoint(
                folder / f"{VECTORS[config.task]}.{suffix}", replace(written, from_phenoz=True)
            )
    if config.report:
        fit = FitView(data, analysis.kept, theory, terms)
        cosmo_page(summary, fit, outcome.posterior, _mode_views(analysis)).write(folder)
    return summary


def _mode_views(analysis: Analysis) -> list[ModesView]:
    rng = np.random.default_rng(0)
    draws = {name: p.quantile(rng.random(PRIOR_DRAWS)) for name, p in analysis.priors.items()}
    draws |= analysis.copula.values(draws)
    views = []
    for sample in analysis.treatments:
        if sample.basis and sample.nz:
            modes = zip(sample.basis.names, sample.basis.decoder, strict=True)
            varied = {name: mode for name, mode in modes if name in draws}
            views += [ModesView(sample.kind, sample.nz, varied, draws)] if varied else []
    return views


def _summary(outcome: Outcome) -> CosmoSummary:
    config, analysis = outcome.configured.config, outcome.configured.analysis
    settings = config.model_dump(exclude_unset=True, exclude={"output", "blind"})
    return {
        "format_version": FORMAT_VERSION,
        "phenoz_version": __version__,
        "task": config.task,
        "model": outcome.configured.model.name,
        "seed": config.seed,
        "blinded": config.task in BLINDED_TASKS and config.blind is not None,
        "points": {"all": len(analysis.kept), "kept": int(analysis.kept.sum())},
        "statistics": analysis.data.layout.statistic_names,
        "checks": [check.as_dict() for check in _checks(outcome)],
        **outcome.summary,
        **_posterior_summary(analysis, outcome.posterior),
        "inputs": {"data": _digest(analysis.data)},
        "config": strict_json(config.origin.as_written(settings)),
    }


def _checks(outcome: Outcome) -> list[Check]:
    """Return the task's checks, with those that its runs failed, and one for absent statistics."""
    config, checks = outcome.configured.config, list(outcome.checks)
    for kind, run in outcome.configured.runs.items():
        checks += [
            Check(f"{kind}_{check['name']}", False, f"The {kind} run: {check['message']}")
            for check in run.summary["checks"]
            if not check["passed"]
        ]
    model, layout = outcome.configured.model, outcome.configured.analysis.data.layout
    wanted = statistics_meant(config.statistics or model.statistics, layout)
    lacking = set(wanted) - set(layout.statistic_names)
    if config.data and lacking:
        message = f"The data have no {' or '.join(sorted(lacking))} of {model.name}."
        checks.append(Check("statistics", False, message))
    return checks + _corrections(outcome.configured.analysis, model.covariance_mocks)


def _corrections(analysis: Analysis, mocks: int | None) -> list[Check]:
    """Say what the model did to the data."""
    checks = []
    if mocks and analysis.data.covariance is not None and not analysis.data.from_phenoz:
        factor = hartlap_factor(mocks, int(analysis.kept.sum()))
        message = f"Hartlap's factor for {mocks:,} mocks, {factor:.3f}, divides the covariance."
        checks.append(Check("hartlap", True, message))
    if np.any(analysis.psf_covariance):
        message = "The PSF's terms are taken from xi+, and their errors added to the covariance."
        checks.append(Check("psf", True, message))
    return checks


def _posterior_summary(analysis: Analysis, posterior: Posterior | None) -> TaskSummary:
    if posterior is None:
        return {}
    samples = zip(analysis.treatments, (analysis.data.sources, analysis.data.lenses), strict=True)
    dark_energy = TaskSummary()
    if {"w", "wa"} <= analysis.priors.keys():
        both = [posterior.samples[name] for name in ("w", "wa")]
        dark_energy["fom"] = figure_of_merit(np.cov(both, aweights=posterior.weight, ddof=0))
    return {
        **dark_energy,
        "parameters": {name: posterior.describe(name) for name in posterior.samples},
        "priors": {name: _prior_text(analysis, name) for name in analysis.priors},
        "marginalised": {PLURAL[each.kind]: each.method for each, nz in samples if nz is not None},
    }


def _prior_text(analysis: Analysis, name: str) -> str:
    if name in analysis.copula.shapes:
        return "learnt, joint"
    for physical, prior in analysis.physical.items():
        if PHYSICAL[physical] == name:
            return f"{physical}: {prior}"
    return str(analysis.priors[name]) + ", joint" * (name in analysis.copula.priors)


def _digest(data: TwoPoint) -> str:
    """Return a fingerprint of a data vector, by which ``phenoz compare`` knows the same data."""
    *columns, windows, _pairs_kept = vars(data.layout).values()
    arrays = [*columns, data.values, data.covariance]
    if windows is not None:
        arrays += [array for each in windows if each for array in (each.ell, each.weight)]
    arrays += [array for nz in (data.sources, data.lenses) if nz for array in (nz.z_edges, nz.mass)]
    return hashlib.sha256(b"".join(a.tobytes() for a in arrays if a is not None)).hexdigest()
