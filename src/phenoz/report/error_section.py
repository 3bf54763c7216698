"""The report's section on the errors."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from phenoz.plotting import fill, grid_figure, top_legend
from phenoz.report.page import Block, Drawing, PageTable, Section
from phenoz.results.summary import BudgetSummary, Summary
from phenoz.results.text_tables import bin_headings, error_rows

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

CROSS_TERM = "cross_term"
#: Sources below this share of every variance are left out of the figure.
SMALL_SHARE = 0.002

METHODS = {"response": "the estimate's response to each galaxy", "3sdir": "3sDir as published"}


def error_section(summary: Summary) -> Section | None:
    """Show the error budget beside the surveys' requirements."""
    if "uncertainty" not in summary:
        return None
    content, bins = summary["uncertainty"], summary["bins"]
    points = f" at {content['points']} points of zero points and biases" * (content["points"] > 1)
    blocks: list[Block] = [
        f"From {content['realizations']:,} draws{points}. Shot noise and sample variance come from "
        f"{METHODS[content['method']]}.",
        budget_drawing(content["budget"], clustered="clustering" in summary),
    ]
    mean_err, width_err = ([b["mean_z_err"] for b in bins], [b["sigma68_err"] for b in bins])
    mean_totals, width_totals = {"total": mean_err}, {"total": width_err}
    if "clustering" in summary:
        mean_totals = {"total": _total(content["budget"]["mean_z"]), "after clustering": mean_err}
        width_totals = {
            "total": _total(content["budget"]["sigma68"]),
            "after clustering": width_err,
        }
    headings, allowed = bin_headings(summary), {"this run": mean_err} | content["requirements"]
    blocks += [
        _budget_table("mean z", content["budget"]["mean_z"], mean_totals, headings),
        PageTable("The error on mean z that surveys allow.", ["", *headings], error_rows(allowed)),
        _budget_table("σ68", content["budget"]["sigma68"], width_totals, headings),
    ]
    return Section("Errors", blocks)


def budget_drawing(budget: BudgetSummary, *, clustered: bool) -> Drawing:
    """Return the figure of the error budget."""
    caption = f"What each source adds to the variance{' before clustering' * clustered}."
    return Drawing(partial(_budget_figure, budget), "error_budget", caption)


def _total(sources: dict[str, list[float]]) -> list[float]:
    roots = np.array([*sources.values()])
    return [*np.sqrt(np.sum(roots * np.abs(roots), axis=0))]


def _budget_table(
    name: str, sources: dict[str, list[float]], totals: dict[str, list[float]], headings: list[str]
) -> PageTable:
    rows = {_source_name(source): errors for source, errors in sources.items() if any(errors)}
    caption = f"The error on {name}. Sources add in squares; a negative cross-term subtracts."
    return PageTable(caption, ["source", *headings], error_rows(rows | totals))


def _source_name(source: str) -> str:
    """Return a source of error as it is shown."""
    return source.replace("_", " ")


def _budget_figure(budget: BudgetSummary) -> Figure:
    """Draw each bin's variance, stacked by source. `budget` holds signed roots of variances."""
    figure = grid_figure(1, 2, height=3.3)
    legend: dict[str, Artist] = {}
    series: dict[str, int] = {}
    panels = {"variance of mean z": budget["mean_z"], "variance of σ68": budget["sigma68"]}
    for axes, (label, errors) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        variance = {name: np.multiply(e, np.abs(e)) * 1e6 for name, e in errors.items()}
        total = np.sum(list(variance.values()), axis=0)
        bins, below = np.arange(len(total)) + 1, np.zeros(len(total))
        for name, values in variance.items():
            if name != CROSS_TERM and np.any(values > SMALL_SHARE * total):
                style = fill(series.setdefault(name, len(series)))
                legend[_source_name(name)] = axes.bar(bins, values, 0.7, below, **style)[0]
                below = below + values
        (legend["total, with the cross-term"],) = axes.plot(
            bins, total, "D", ms=5, mfc="w", mec="k"
        )
        axes.set(xlabel="bin", ylabel=f"{label} × 10⁶", xticks=bins)
    top_legend(figure, list(legend.values()), list(legend))
    return figure
