"""The files that ``phenoz cosmo`` writes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import phenoz
from phenoz.cosmology.inference.models import MODELS
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.twopoint import STATISTICS
from phenoz.export.twopoint import write_twopoint
from phenoz.pipeline.cosmo import chain_files
from phenoz.pipeline.cosmo.analysis import digest
from phenoz.pipeline.cosmo.tasks import Outcome
from phenoz.pipeline.outputs.checks import Check
from phenoz.pipeline.outputs.results import FORMAT_VERSION
from phenoz.pipeline.storage.files import strict_json, write_json
from phenoz.report.cosmo_page import cosmo_report
from phenoz.report.fit_figures import FitView

BLINDED_TASKS = ("predict", "chain")
VECTORS = {"predict": "synthetic", "measure": "measured"}
OUTPUTS = (
    *("summary.json", "report.html", "prediction.txt", *chain_files.FILES),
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
        chain_files.write_chain(folder, outcome.posterior, limits)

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
        page = cosmo_report(summary, FitView(data, analysis.kept, theory, terms), outcome.posterior)
        (folder / "report.html").write_text(page, encoding="utf-8")
    return summary


def _summary(outcome: Outcome) -> dict[str, Any]:
    analysis, posterior = outcome.analysis, outcome.posterior
    config = analysis.config
    statistics = [STATISTICS[index] for index in np.unique(analysis.data.layout.statistic)]
    checks = list(outcome.checks)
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
        content["priors"] = {name: str(prior) for name, prior in analysis.priors.items()}
    settings = config.model_dump(exclude_unset=True, exclude={"output", "blind"})
    return content | {"inputs": {"data": digest(analysis.data)}, "config": strict_json(settings)}
