"""The report of a cosmological analysis, and the page that overlays several."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phenoz.cosmology.inference.posterior import Posterior
from phenoz.report.chain_modes import ModesView, mode_blocks
from phenoz.report.contours import ALIGNMENTS, COSMOLOGY, triangle_figure
from phenoz.report.fit_figures import SYMBOLS, FitView, fit_figure
from phenoz.report.page import Block, Listing, Notice, Picture, Section, Table, render
from phenoz.report.style import figure_style

TITLES = {
    "predict": "Prediction",
    "forecast": "Forecast",
    "chain": "Cosmology",
    "measure": "Measurement",
}
BLINDED = "Blinded: the data were moved toward a hidden cosmology."
TREATMENTS = {
    "modes": "varies by modes",
    "shift_stretch": "varies by any shifts and stretches that have priors",
    "fixed": "is fixed",
}
HEADLINES = ("s8", "omega_m", "sigma8", "w", "ia_a1", "ia_a2")


@dataclass(frozen=True, eq=False)
class ComparedChain:
    """One chain or forecast: its name, the content of its ``summary.json``, and its samples."""

    name: str
    summary: Mapping[str, Any]
    posterior: Posterior


def statements(summary: Mapping[str, Any]) -> list[str]:
    """Return a result's headline facts, as sentences."""
    points = summary["points"]
    lines = [f"{points['kept']:,} of {points['all']:,} points are within the scale cuts."]
    if "chi2" in summary:
        where = "best fit" if summary["task"] == "chain" else "given parameters"
        lines.append(f"χ² is {summary['chi2']:.2f} at the {where}.")
    if "log_evidence" in summary:
        lines.append(
            f"The log evidence is {summary['log_evidence']:.2f}. There are "
            f"{summary['effective_samples']:,.0f} effective samples, "
            f"from {summary['calls']:,} calls."
        )
    for sample, method in summary.get("marginalised", {}).items():
        lines.append(f"The n(z) of the {sample} {TREATMENTS[method]}.")
    return lines + [BLINDED] * summary["blinded"]


def parameter_table(summary: Mapping[str, Any], *, modes: bool = False) -> Table:
    """Return the mean, error and interval of the modes' amplitudes, or of the other parameters."""
    rows = [
        [
            name,
            summary["priors"].get(name, "derived" if entry["std"] else "fixed"),
            _number(entry["mean"], entry["std"]),
            _number(entry["std"], entry["std"]),
        ]
        + [" to ".join(_number(entry["quantiles"][n], entry["std"]) for n in (1, 3))]
        for name, entry in summary["parameters"].items()
        if ("_mode_" in name) == modes
    ]
    header = ["parameter", "prior", "mean", "error", "central 68%"]
    return Table("The posterior.", header, rows, first_number=2)


def cosmo_report(
    summary: Mapping[str, Any],
    fit: FitView,
    posterior: Posterior | None,
    modes: Sequence[ModesView],
) -> str:
    """Return the page's HTML."""
    checks = sorted(summary["checks"], key=lambda check: check["passed"])
    results: list[Block] = [
        Notice("ok" if c["passed"] else "warning", c["message"]) for c in checks
    ]
    results += statements(summary)
    with figure_style():
        if posterior is not None:
            results += [*_contours({"": posterior}), parameter_table(summary)]
        figures = [block for view in modes if posterior for block in mode_blocks(view, posterior)]
        panels = [
            Picture.of(
                fit_figure(fit, statistic),
                f"{SYMBOLS[statistic]} for each pair of bins. Grey points are cut.",
            )
            for statistic in np.unique(fit.data.layout.statistic).tolist()
        ]
    inputs = [Listing("Configuration", json.dumps(summary["config"], indent=2))]
    sections = [
        Section("Results", results),
        *(
            [Section("Redshift modes", [*figures, parameter_table(summary, modes=True)])]
            if figures
            else []
        ),
        Section("Data and theory", panels),
        Section("Inputs", inputs),
    ]
    subtitle = f"{summary['model']}. phenoz {summary['phenoz_version']}, seed {summary['seed']}."
    return render(TITLES[summary["task"]], subtitle, sections)


def chain_tables(chains: Sequence[ComparedChain]) -> list[Table]:
    """Return a table with a column for each chain."""
    rows = []
    for name in HEADLINES:
        entries = [chain.summary["parameters"].get(name) for chain in chains]
        if any(entries):
            rows.append(
                [
                    name,
                    *(
                        f"{_number(e['mean'], e['std'])} ± {_number(e['std'], e['std'])}"
                        if e
                        else ""
                        for e in entries
                    ),
                ]
            )
    for label, key in (("best χ²", "chi2"), ("log evidence", "log_evidence")):
        rows.append([label, *(f"{c.summary[key]:.2f}" if key in c.summary else "" for c in chains)])
    rows.append(["points", *(f"{chain.summary['points']['kept']:,}" for chain in chains)])
    rows.append(["blinded", *("yes" * chain.summary["blinded"] for chain in chains)])
    rows.append(
        [
            "failed checks",
            *(", ".join(k["name"] for k in c.summary["checks"] if not k["passed"]) for c in chains),
        ]
    )
    header = ["", *(chain.name for chain in chains)]
    caption = "Means and errors."
    if len({(c.summary["inputs"]["data"], c.summary["points"]["kept"]) for c in chains}) > 1:
        caption += " The data, n(z) or points differ, which χ² and the evidence depend on."
    if any(chain.summary["blinded"] for chain in chains):
        caption += " Blinded means compare only with others of the same secret."
    return [Table(caption, header, [row for row in rows if any(row[1:])])]


def chains_page(chains: Sequence[ComparedChain]) -> str:
    """Return the HTML of the page that overlays chains."""
    with figure_style():
        blocks = [
            *chain_tables(chains),
            *_contours({chain.name: chain.posterior for chain in chains}),
        ]
    return render("Runs compared", "Chains and forecasts.", [Section("Posteriors", blocks)])


def _contours(posteriors: Mapping[str, Posterior]) -> list[Block]:
    figures = {"Cosmology": COSMOLOGY, "Intrinsic alignments": ALIGNMENTS}
    return [
        Picture.of(figure, f"{title}. Contours hold 68% and 95%.")
        for title, names in figures.items()
        if (figure := triangle_figure(posteriors, names))
    ]


def _number(value: float, error: float) -> str:
    """Write a value to the second digit of its error."""
    if not error > 1e-6:
        return f"{value:.3g}"
    return f"{value:z.{max(1 - int(np.floor(np.log10(error))), 0)}f}"
