"""The files that ``phenoz cosmo`` writes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

import phenoz
from phenoz.cosmology.inference.posterior import BLIND_OFFSETS
from phenoz.cosmology.inference.priors import Prior
from phenoz.export.twopoint import write_twopoint
from phenoz.pipeline.cosmo import chain_files
from phenoz.pipeline.cosmo.analysis import digest
from phenoz.pipeline.cosmo.tasks import Outcome
from phenoz.pipeline.outputs.results import FORMAT_VERSION
from phenoz.pipeline.storage.files import strict_json, write_json
from phenoz.report.cosmo_page import cosmo_report
from phenoz.report.fit_figures import FitView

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
        write_limits = (
            analysis.priors if config.task == "chain" else dict.fromkeys(analysis.priors, Prior())
        )
        hidden = dict.fromkeys(BLIND_OFFSETS, Prior()) if summary["blinded"] else {}
        limits = {
            n: hidden.get(n, p) for n, p in write_limits.items() if n in outcome.posterior.samples
        }
        chain_files.write_chain(folder, outcome.posterior, limits)

    terms = {}
    # Measured points beside a known cosmology's curve would undo any later blinding.
    if config.task == "predict" or (
        config.report and (config.blind is None or config.task == "chain")
    ):
        terms = analysis.theory(outcome.parameters, cut=False).shear_terms(outcome.parameters)
    theory = np.sum(list(terms.values()), axis=0) if terms else None
    if config.task == "predict" and theory is not None:
        np.savetxt(folder / "prediction.txt", theory)
    if config.task in VECTORS:
        written = (
            replace(data, values=theory)
            if config.task == "predict" and theory is not None
            else data
        )
        for suffix in ("fits", "sacc"):
            write_twopoint(folder / f"{VECTORS[config.task]}.{suffix}", written)
    if config.report:
        page = cosmo_report(summary, FitView(data, analysis.kept, theory, terms), outcome.posterior)
        (folder / "report.html").write_text(page, encoding="utf-8")
    return summary


def _summary(outcome: Outcome) -> dict[str, Any]:
    analysis, posterior = outcome.analysis, outcome.posterior
    config = analysis.config
    content = {
        "format_version": FORMAT_VERSION,
        "phenoz_version": phenoz.__version__,
        "task": config.task,
        "model": config.model,
        "seed": config.seed,
        "blinded": config.task == "chain" and config.blind is not None,
        "points": {"all": len(analysis.kept), "kept": int(analysis.kept.sum())},
        "checks": [asdict(check) for check in outcome.checks],
        **outcome.summary,
    }
    if posterior is not None:
        content["parameters"] = {name: posterior.describe(name) for name in posterior.samples}
        content["priors"] = {name: str(prior) for name, prior in analysis.priors.items()}
    settings = config.model_dump(exclude_unset=True, exclude={"output", "blind"})
    return content | {"inputs": {"data": digest(analysis.data)}, "config": strict_json(settings)}
