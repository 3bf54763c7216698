"""The files that ``phenoz cosmo`` writes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import phenoz
from phenoz.commands.cosmo.analysis import Analysis, digest
from phenoz.commands.cosmo.data import PLURAL
from phenoz.commands.cosmo.tasks import Outcome
from phenoz.cosmology.inference.models import MODELS
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.twopoint import STATISTICS
from phenoz.export.twopoint import write_twopoint
from phenoz.report.cosmo_figures import FitView
from phenoz.report.cosmo_page import ModesView, cosmo_page
from phenoz.results.chains import CHAIN_FILES, write_chain
from phenoz.results.summary import FORMAT_VERSION, Check
from phenoz.runtime.disk import strict_json, write_json

PRIOR_DRAWS = 20_000
BLINDED_TASKS = ("predict", "chain")
VECTORS = {"predict": "synthetic", "measure": "measured"}
OUTPUTS = (
    *("summary.json", "report.html", "figures", "prediction.txt", *CHAIN_FILES),
    *(f"{stem}.{suffix}" for stem in VECTORS.values() for suffix in ("fits", "sacc")),
)


def write_outputs(outcome: Outcome, folder: Path) -> dict[str, Any]:
    """Write a task's files, and return the content of ``summary.json``."""
    analysis, summary = outcome.analysis, _summary(outcome)
    config, data = analysis.config, analysis.data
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
        for suffix in ("fits", "sacc"):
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
    draws |= analysis.coupling.values(draws)
    views = []
    for sample in analysis.samples:
        if sample.basis and sample.nz:
            modes = zip(sample.basis.names, sample.basis.decoder, strict=True)
            varied = {name: mode for name, mode in modes if name in draws}
            views += [ModesView(sample.kind, sample.nz, varied, draws)] if varied else []
    return views


def _prior_text(analysis: Analysis, name: str) -> str:
    if name in analysis.coupling.shapes:
        return "learnt, joint"
    return str(analysis.priors[name]) + ", joint" * (name in analysis.coupling.priors)


def _summary(outcome: Outcome) -> dict[str, Any]:
    analysis, posterior = outcome.analysis, outcome.posterior
    config, data = analysis.config, analysis.data
    statistics = [STATISTICS[index] for index in np.unique(analysis.data.layout.statistic)]
    checks = list(outcome.checks)
    for sample in analysis.samples:
        checks += [
            Check(f"{sample.kind}_{own['name']}", False, f"The {sample.kind} run: {own['message']}")
            for own in (sample.run.summary["checks"] if sample.run else [])
            if not own["passed"]
        ]
    if config.data and (
        lacking := set(config.statistics or MODELS[config.model].statistics) - set(statistics)
    ):
        message = f"The data have no {' or '.join(sorted(lacking))} of {config.model}."
        checks.append(Check("statistics", False, message))
    content = {
        "format_version": FORMAT_VERSION,
        "phenoz_version": phenoz.__version__,
        "task": config.task,
        "model": config.model,
        "seed": config.seed,
        "blinded": config.task in BLINDED_TASKS and config.blind is not None,
        "points": {"all": len(analysis.kept), "kept": int(analysis.kept.sum())},
        "statistics": statistics,
        "checks": [asdict(check) for check in checks],
        **outcome.summary,
    }
    if posterior is not None:
        content["parameters"] = {name: posterior.describe(name) for name in posterior.samples}
        content["priors"] = {name: _prior_text(analysis, name) for name in analysis.priors}
        content["marginalised"] = {
            PLURAL[sample.kind]: sample.method
            for sample, nz in zip(analysis.samples, (data.sources, data.lenses), strict=True)
            if nz is not None
        }
    settings = config.model_dump(exclude_unset=True, exclude={"output", "blind"})
    return content | {"inputs": {"data": digest(analysis.data)}, "config": strict_json(settings)}
