"""The part of the report that says what limits the n(z), and what would help most."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from phenoz.plotting import NO_VALUE, fill, grid_figure, top_legend
from phenoz.report.page import Block, Drawing, Finding, PageTable, Section
from phenoz.results import budget
from phenoz.results.budget import CROSS_TERM, source_name, total_error, variance_shares
from phenoz.results.scorecard import analyses, bias_rows, constraint_rows, describe_scorecard
from phenoz.results.summary import BudgetSummary, Summary
from phenoz.results.text_tables import bin_headings, error_rows, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "What limits it"
#: Sources below this share of every variance are drawn together, with the cross term.
SMALL_SHARE = 0.03

#: Where the requirements of each named survey come from.
ORIGINS = {
    **dict.fromkeys(
        ("lsst-y1", "lsst-y10"),
        "LSST's numbers are from the DESC Science Requirements Document (arXiv:1809.01669).",
    ),
    "euclid": "Euclid's number is from its Definition Study Report (arXiv:1110.3193).",
    "roman": "It is borrowed from Euclid for sources, and from LSST year 10 for lenses.",
    "des-y6": "It is roughly the error that DES reached.",
}
METHODS = {
    "response": "how the estimate responds to each galaxy",
    "3sdir": "the 3sDir method, as published",
}


def limits_section(summary: Summary) -> Section:
    """Show the largest errors and their remedies, the budget, and what the errors cost."""
    scorecard = _scorecard_section(summary)
    if "uncertainty" not in summary:
        text = "The run cannot say: it computed no errors, as uncertainty.realizations is 0."
        return Section(TITLE, [text], [scorecard] if scorecard else [])
    clustered = "clustering" in summary
    blocks: list[Block] = [
        *["These are the errors before clustering. The table above has the final ones."]
        * clustered,
        *_findings(summary),
        budget_drawing(summary["uncertainty"]["budget"], clustered=clustered),
    ]
    sections = [_requirements_section(summary), scorecard, _numbers_section(summary)]
    return Section(TITLE, blocks, [section for section in sections if section])


def budget_drawing(errors: BudgetSummary, *, clustered: bool) -> Drawing:
    """Return the figure of the error budget."""
    caption = (
        f"Each cause's share of the variance{' before clustering' * clustered}. Every bin's bar "
        "has the same length, and the bin's total error stands beside it."
    )
    return Drawing(partial(_budget_figure, errors), "error_budget", caption)


def _findings(summary: Summary) -> Iterator[Finding]:
    """Yield one for each source that is some bin's largest, the least precise bin's first."""
    errors, largest = summary["uncertainty"]["budget"]["mean_z"], budget.largest_sources(summary)
    shares, total = variance_shares(errors), total_error(errors)
    order = np.argsort(-total / [1 + each["mean_z"] for each in summary["bins"]], kind="stable")
    for source in dict.fromkeys(largest[index] for index in order):
        bins = [index for index in order if largest[index] == source]
        worst, share = bins[0], shares[source][bins[0]]
        numbers = listed([str(index + 1) for index in sorted(bins)])
        meaning, remedy = budget.SOURCES[source]
        yield Finding(
            f"The largest error in bin{'s' * (len(bins) > 1)} {numbers}: {source_name(source)}.",
            f"{meaning} This makes {share:.0%} of the variance of bin {worst + 1}'s mean "
            f"redshift. Without it, that error would fall from {total[worst]:.4f} to about "
            f"{total[worst] * np.sqrt(1 - share):.4f}. {remedy}",
        )


def _requirements_section(summary: Summary) -> Section:
    sample, required = summary["sample"], budget.requirements(summary)
    if survey := summary["config"].get("survey"):
        origin = ORIGINS.get(str(survey), "The survey's own file or keys set it.")
        whose = f"The run's survey is {listed([*required])}, and this is its requirement. {origin}"
    else:
        whose = (
            "The run names no survey, so these requirements are only for comparison. "
            f"{ORIGINS['lsst-y1']} {ORIGINS['euclid']}"
        )
    rows = [
        [str(number), f"{error:.4f}", *(_against(error, limit) for limit in required.values())]
        for number, error in enumerate(budget.relative_errors(summary), start=1)
    ]
    limits = [f"{name}, {sample} bins: {limit:g}" for name, limit in required.items()]
    caption = (
        "Surveys limit the error on each mean redshift, divided by 1 + z. Each bin's final error "
        "is given as a multiple of each limit. A missed requirement fails no check."
    )
    table = PageTable(caption, ["bin", "error / (1 + z)", *limits], rows)
    return Section("Requirements", [whose, table])


def _against(error: float, limit: float) -> str:
    return f"{error / limit:.2f} ({'met' if error <= limit else 'missed'})"


def _scorecard_section(summary: Summary) -> Section | None:
    if not (card := summary.get("cosmology")):
        return None
    caption = (
        "Forecast errors, if this n(z) is taken as exact (fixed) or its errors are allowed for "
        "(marginalised). A higher figure of merit means tighter limits on dark energy, w and wa."
    )
    blocks: list[Block] = [
        describe_scorecard(card),
        PageTable(caption, *constraint_rows(analyses(card))),
    ]
    return Section(f"Cost to {card['survey']}", blocks)


def _numbers_section(summary: Summary) -> Section:
    content, bins = summary["uncertainty"], summary["bins"]
    points = f", which share {content['points']} sets of zero points and photo-z biases"
    blocks: list[Block] = [
        f"The errors are the scatter of {content['realizations']:,} random draws of the n(z)"
        f"{points * (content['points'] > 1)}. Shot noise and sample variance come from "
        f"{METHODS[content['method']]}. The sources add in squares. The cross term is the variance "
        "of the draws less that sum, so it can be negative."
    ]
    quantities = (
        ("mean redshift", content["budget"]["mean_z"], [each["mean_z_err"] for each in bins]),
        ("width, σ68", content["budget"]["sigma68"], [each["sigma68_err"] for each in bins]),
    )
    for name, errors, final in quantities:
        rows = {
            source_name(source): values
            for source, values in errors.items()
            if max(map(abs, values)) >= 5e-5
        }
        rows["total"] = total_error(errors).tolist() if "clustering" in summary else final
        rows |= {"after clustering": final} if "clustering" in summary else {}
        header = ["source", *bin_headings(summary)]
        blocks.append(PageTable(f"The error on each bin's {name}.", header, error_rows(rows)))
    if (card := summary.get("cosmology")) and "marginalised" in card:
        caption = (
            "How far each source could bias each parameter (rms), in units of the parameter's "
            "error. The total is that of the final draws, after any clustering and blending."
        )
        blocks.append(PageTable(caption, *bias_rows(card)))
    return Section("The budget in numbers", blocks, folded="Every source of error, in every bin.")


def _budget_figure(errors: BudgetSummary) -> Figure:
    """Draw a bar for each bin, split by the sources' shares of its own variance."""
    from matplotlib.patches import Patch

    panels = {"mean redshift": errors["mean_z"], "width, σ68": errors["sigma68"]}
    shares = [variance_shares(each) for each in panels.values()]
    large = [
        name
        for name in errors["mean_z"]
        if name != CROSS_TERM and max(each[name].max() for each in shares) >= SMALL_SHARE
    ]
    styles: dict[str, dict[str, Any]] = {name: fill(index) for index, name in enumerate(large)}
    place = np.arange(len(total_error(errors["mean_z"])))
    figure = grid_figure(1, 2, height=1.0 + 0.36 * len(place))
    for axes, title, share in zip(figure.subplots(1, 2), panels, shares, strict=True):
        axes.barh(place, 100, 0.7, facecolor=NO_VALUE)
        left = np.zeros(len(place))
        for name, style in styles.items():
            axes.barh(place, 100 * share[name], 0.7, left, **style)
            left = left + 100 * share[name]
        for index, error in enumerate(total_error(panels[title])):
            axes.text(102, index, f"± {error:.4f}", va="center")
        axes.set(title=f"error on the {title}", xlabel="share of the bin's variance (%)")
        axes.set(xlim=(0, 120), xticks=range(0, 101, 25), ylim=(len(place) - 0.5, -0.5))
        axes.set_yticks(place, [f"bin {index + 1}" for index in place])
        axes.spines.bottom.set_bounds(0, 100)
    handles = [*(Patch(**style) for style in styles.values()), Patch(facecolor=NO_VALUE)]
    top_legend(figure, handles, [*map(source_name, large), "the rest"])
    return figure
