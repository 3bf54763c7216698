"""The report of a cosmological analysis, and the page that overlays several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phenoz.cosmology.inference.posterior import Posterior
from phenoz.report.chain_modes import ModesView, mode_blocks
from phenoz.report.contours import ALIGNMENTS, COSMOLOGY, triangle_figure
from phenoz.report.cosmo_tables import (
    ComparedChain,
    chain_tables,
    headline,
    parameter_table,
    statements,
)
from phenoz.report.fit_figures import KINDS, SYMBOLS, FitView, fit_figure
from phenoz.report.page import COMPARISON_TITLE, Block, Page, Section
from phenoz.report.picture import Picture
from phenoz.report.provenance import provenance_section
from phenoz.report.style import figure_style
from phenoz.report.verdict import (
    checks_section,
    comparison_verdict,
    cosmo_verdict,
    verdicts_section,
)

TITLES = {
    "predict": "Prediction",
    "forecast": "Forecast",
    "chain": "Cosmology",
    "measure": "Measurement",
}
CONTOURS = {
    "cosmology_contours": ("Cosmology", COSMOLOGY),
    "alignment_contours": ("Intrinsic alignments", ALIGNMENTS),
}


def cosmo_page(
    summary: Mapping[str, Any],
    fit: FitView,
    posterior: Posterior | None,
    modes: Sequence[ModesView],
) -> Page:
    """Return the report. Without a posterior, the data vector is the result."""
    results, diagnostics = [], []
    with figure_style():
        data = Section("Data and theory" if fit.theory is not None else "Data", _fits(fit))
        if posterior is None:
            results.append(data)
        else:
            blocks = [*_contours({"": posterior}), parameter_table(summary)]
            results.append(Section("Posterior", blocks))
            diagnostics.append(data)
            if figures := [block for view in modes for block in mode_blocks(view, posterior)]:
                table = parameter_table(summary, modes=True)
                diagnostics.append(Section("Redshift modes", [*figures, table]))
    sections = [checks_section(summary), Section("Results", statements(summary), results)]
    sections += [Section("Diagnostics", sections=diagnostics)] if diagnostics else []
    sections.append(provenance_section({"this analysis": summary}))
    verdict = cosmo_verdict(summary, headline=headline(summary))
    return Page(TITLES[summary["task"]], f"The model is {summary['model']}.", verdict, sections)


def chains_page(chains: Sequence[ComparedChain]) -> Page:
    """Return the page that overlays chains."""
    verdicts = {c.name: cosmo_verdict(c.summary, headline=headline(c.summary)) for c in chains}
    with figure_style():
        figures = _contours({chain.name: chain.posterior for chain in chains})
    sections = [
        verdicts_section(verdicts),
        Section("Results", [*chain_tables(chains), *figures]),
        provenance_section({chain.name: chain.summary for chain in chains}),
    ]
    if any(chain.summary["blinded"] for chain in chains):
        message = "Blinded means compare only with others of the same secret."
    else:
        s8 = [chain.summary["parameters"]["s8"]["mean"] for chain in chains]
        message = f"Their means of S8 span {np.ptp(s8):.4f}."
    verdict = comparison_verdict(verdicts, message)
    return Page(COMPARISON_TITLE, "Chains and forecasts.", verdict, sections)


def _fits(fit: FitView) -> list[Block]:
    return [
        Picture.of(
            fit_figure(fit, statistic),
            KINDS[statistic],
            f"{SYMBOLS[statistic]} for each pair of bins. Pale, open points are cut.",
        )
        for statistic in np.unique(fit.data.layout.statistic).tolist()
    ]


def _contours(posteriors: Mapping[str, Posterior]) -> list[Block]:
    return [
        Picture.of(figure, kind, f"{title}. Contours hold 68% and 95%.")
        for kind, (title, names) in CONTOURS.items()
        if (figure := triangle_figure(posteriors, names))
    ]
