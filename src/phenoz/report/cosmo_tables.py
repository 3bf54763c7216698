"""Cosmological results as sentences and tables, for the report and the terminal alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phenoz.cosmology.inference.space import ParameterSummary, Posterior
from phenoz.report.page import PageTable
from phenoz.results.cosmo_summary import CosmoSummary
from phenoz.results.verdict import failed_checks

BLINDED = "Blinded: the data were moved toward a hidden cosmology."
TREATMENTS = {
    "modes": "varies by modes",
    "shift_stretch": "varies by any shifts and stretches that have priors",
    "fixed": "is fixed",
}
HEADLINES = ("s8", "omega_m", "sigma8", "w", "wa", "ia_a1", "ia_a2")


@dataclass(frozen=True, eq=False)
class ComparedChain:
    """One chain or forecast: its name, the content of its ``summary.json``, and its samples."""

    name: str
    summary: CosmoSummary
    posterior: Posterior


def headline(summary: CosmoSummary) -> str:
    """Return S8 and Ωm as a sentence, which is empty where neither varies."""
    parameters = summary.get("parameters", {})
    values = [
        f"{label} = {_with_error(parameters[name])}"
        for name, label in (("s8", "S8"), ("omega_m", "Ωm"))
        if name in parameters and parameters[name]["std"]
    ]
    return f"{' and '.join(values)}{', blinded' * summary['blinded']}." if values else ""


def statements(summary: CosmoSummary) -> list[str]:
    """Return a result's headline facts, as sentences."""
    points = summary["points"]
    lines = [f"{points['kept']:,} of {points['all']:,} points are within the scale cuts."]
    if "chi2" in summary:
        place = "best fit" if summary["task"] == "chain" else "given parameters"
        lines.append(f"χ² is {summary['chi2']:.2f} at the {place}.")
    if "fom" in summary:
        lines.append(f"The figure of merit of w and wa is {summary['fom']:.3g}.")
    if "log_evidence" in summary:
        lines.append(
            f"The log evidence is {summary['log_evidence']:.2f}. There are "
            f"{summary['effective_samples']:,.0f} effective samples, "
            f"from {summary['calls']:,} calls."
        )
    for sample, method in summary.get("marginalised", {}).items():
        lines.append(f"The n(z) of the {sample} {TREATMENTS[method]}.")
    return lines + [BLINDED] * summary["blinded"]


def parameter_table(summary: CosmoSummary, *, modes: bool = False) -> PageTable:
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
    return PageTable("The posterior.", header, rows, first_number=2)


def chain_tables(chains: Sequence[ComparedChain]) -> list[PageTable]:
    """Return a table with a column for each chain."""
    rows = []
    for name in HEADLINES:
        entries = [chain.summary["parameters"].get(name) for chain in chains]
        if any(entries):
            rows.append([name, *(_with_error(entry) if entry else "" for entry in entries)])
    fits = {
        "figure of merit": [chain.summary.get("fom") for chain in chains],
        "best χ²": [chain.summary.get("chi2") for chain in chains],
        "log evidence": [chain.summary.get("log_evidence") for chain in chains],
    }
    for label, values in fits.items():
        rows.append([label, *("" if value is None else f"{value:.2f}" for value in values)])
    rows.append(["points", *(f"{chain.summary['points']['kept']:,}" for chain in chains)])
    rows.append(["blinded", *("yes" * chain.summary["blinded"] for chain in chains)])
    rows.append(["failed checks", *(", ".join(failed_checks(c.summary["checks"])) for c in chains)])
    header = ["", *(chain.name for chain in chains)]
    caption = "Means and errors."
    if len({(c.summary["inputs"]["data"], c.summary["points"]["kept"]) for c in chains}) > 1:
        caption += " The data, n(z) or points differ, which χ² and the evidence depend on."
    if any(chain.summary["blinded"] for chain in chains):
        caption += " Blinded means compare only with others of the same secret."
    return [PageTable(caption, header, [row for row in rows if any(row[1:])])]


def _with_error(entry: ParameterSummary) -> str:
    return " ± ".join(_number(value, entry["std"]) for value in (entry["mean"], entry["std"]))


def _number(value: float, error: float) -> str:
    """Write a value to the second digit of its error."""
    if not error > 1e-6:
        return f"{value:.3g}"
    return f"{value:z.{max(1 - int(np.floor(np.log10(error))), 0)}f}"
