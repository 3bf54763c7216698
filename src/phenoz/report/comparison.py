"""Finished runs side by side (Campos et al. 2024, Tables 2-3, Fig 3 and 5-7)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, zip_longest
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.plotting import (
    figure_style,
    fill,
    line,
    overlay_figure,
    page_figure,
    points,
    top_legend,
)
from phenoz.report.map_figures import QUARTILES
from phenoz.report.page import (
    COMPARISON_TITLE,
    Page,
    PageTable,
    Section,
    provenance_section,
    render_picture,
    verdicts_section,
)
from phenoz.results.scorecard import analyses, constraint_rows
from phenoz.results.summary import Summary
from phenoz.results.verdict import comparison_verdict, failed_checks, run_verdict

#: Bins that overlap by less than this in every run are left out, unless they are neighbours.
SMALL_OVERLAP = 0.01
CHANGE_CAPTION = (
    "The change in mean z from the first run, with two errors that depend on what is assumed. "
    "Independent: the runs share no redshifts; this is too large if they share some. Nested: the "
    "more precise run has all the other's data, and both use them well; this is too small if "
    "their maps, bins or methods differ. Each is made from the two runs' total errors alone."
)


@dataclass(frozen=True, eq=False)
class Compared:
    """What is compared of one run.

    Attributes
    ----------
    name
        What the page calls it.
    nz
        Its estimate of each bin's n(z).
    cell_mean, cell_sigma
        Shape (wide cells with redshifts,): the mean and the scatter of each cell's p(z).
    summary
        The content of its ``summary.json``.
    same_bins
        Whether its bins hold the same galaxies as the first run's, or None if that is not known.
    moved
        The share of galaxies that the two runs bin differently, among the first million. It is
        None if their wide catalogues differ in length, or their assignments are missing.
    """

    name: str
    nz: RedshiftDistribution
    cell_mean: FloatArray
    cell_sigma: FloatArray
    summary: Summary
    same_bins: bool | None = None
    moved: float | None = None

    def errors(self, key: Literal["mean_z_err", "sigma68_err"]) -> FloatArray:
        """Return one `key` of the summary's bins, of shape (bins,); NaN in a run without errors."""
        return np.array([entry.get(key, np.nan) for entry in self.summary["bins"]])


def comparison_page(runs: Sequence[Compared]) -> Page:
    """Return the page that sets runs side by side."""
    _, shared, means, changes, widths, overlaps, scatter, costs = comparison_tables(runs)
    curves = {
        run.name: [RedshiftDistribution(run.nz.z_edges, row) for row in run.nz.mass] for run in runs
    }
    with figure_style():
        nz = render_picture(overlay_figure(curves), "nz", "The n(z) of each bin.")
        results = [Section("n(z)", [nz, *(t for t in (shared, means, changes, widths) if t.rows)])]
        results += [Section("Cost to cosmology", [costs])] if costs.rows else []
        if overlaps.rows:
            caption = "1 for equal n(z), 0 for disjoint ones."
            bars = render_picture(_overlap_figure(runs), "overlap", caption)
            results.append(Section("Overlap", [bars, overlaps]))
        caption = "Each wide cell, and each run's median."
        cells = render_picture(scatter_figure(runs), "cell_scatter", caption)
    verdicts = {run.name: run_verdict(run.summary) for run in runs}
    sections = [
        verdicts_section(verdicts),
        Section("Results", [f"In brackets: the change from {runs[0].name}."], results),
        Section("Diagnostics", sections=[Section("Wide cells", [cells, scatter])]),
        provenance_section({run.name: run.summary for run in runs}),
    ]
    verdict = comparison_verdict(verdicts, _agreement(runs))
    return Page(COMPARISON_TITLE, "Redshift distributions.", verdict, sections)


def comparison_tables(runs: Sequence[Compared]) -> list[PageTable]:
    """Return the failed checks, then the tables that compare the runs. Some may have no rows."""
    names = [run.name for run in runs]

    def by_bin(values: list[FloatArray], errors: list[FloatArray]) -> list[list[str]]:
        rows = map(_with_differences, _padded(values), _padded(errors))
        return [[str(number), *row] for number, row in enumerate(rows, start=1)]

    means = by_bin([run.nz.mean for run in runs], [run.errors("mean_z_err") for run in runs])
    widths = by_bin([run.nz.sigma68 for run in runs], [run.errors("sigma68_err") for run in runs])
    pairs, overlap = _overlaps(runs)
    overlaps = [[pair, *_with_reductions(row)] for pair, row in zip(pairs, overlap, strict=True)]
    levels = np.transpose([np.percentile(run.cell_sigma, list(QUARTILES)) for run in runs])
    quartiles = [
        [f"{q}%", *_with_reductions(row)] for q, row in zip(QUARTILES, levels, strict=True)
    ]
    tables = [
        _shared_table(runs),
        PageTable("Mean redshift.", ["bin", *names], means),
        _change_table(runs),
        PageTable("Width, σ68.", ["bin", *names], widths),
        PageTable("Overlap between bins.", ["bins", *names], overlaps),
        PageTable("σ(z | wide cell).", ["quartile", *names], quartiles),
        _scorecard_table(runs),
    ]
    failed = [
        [run.name, ", ".join(f)] for run in runs if (f := failed_checks(run.summary["checks"]))
    ]
    tables.insert(0, PageTable("Failed checks.", ["run", "checks"], failed, first_number=2))
    return tables


def scatter_figure(runs: Sequence[Compared]) -> Figure:
    """Draw the redshift scatter of each run's wide cells against their mean, and its spread."""
    figure = page_figure(3.2)
    cells, spread = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    for index, run in enumerate(runs):
        style = points(index, ls="", ms=3, mew=0.5, alpha=0.5)
        cells.plot(run.cell_mean, run.cell_sigma, rasterized=True, **style)
        cells.axhline(np.median(run.cell_sigma), lw=1.2, **line(index))
        spread.ecdf(run.cell_sigma, orientation="horizontal", **line(index))
    cells.set(xlabel="mean z of the wide cell", ylabel="σ(z | wide cell)")
    cells.set_ylim(bottom=0)
    spread.set(xlabel="share of cells below")
    handles = [Line2D([], [], ms=4, **line(n) | points(n)) for n in range(len(runs))]
    top_legend(figure, handles, [run.name for run in runs])
    return figure


def _agreement(runs: Sequence[Compared]) -> str:
    if len({run.nz.n_bins for run in runs}) > 1:
        return "They have different numbers of bins, so their means do not correspond."
    span = np.ptp([run.nz.mean for run in runs], axis=0)
    most = f"Their means differ most in bin {span.argmax() + 1}, where they span {span.max():.4f}."
    if any(run.same_bins is False for run in runs):
        return f"{most} Their bins hold different galaxies, so the true means differ too."
    return most + " Their bins hold the same galaxies." * all(run.same_bins for run in runs)


def _scorecard_table(runs: Sequence[Compared]) -> PageTable:
    named = {
        f"{run.name}, {card['survey']}, {treatment}": analysis
        for run in runs
        if (card := run.summary.get("cosmology"))
        for treatment, analysis in analyses(card).items()
    }
    return PageTable("Forecasts.", *constraint_rows(named, "run, survey and n(z)"))


def _shared_table(runs: Sequence[Compared]) -> PageTable:
    """Say what each run has in common with the first."""
    rows, first = [], runs[0].summary["inputs"].items()
    for run in runs[1:]:
        bins = {True: "the same", False: "different", None: "not known"}[run.same_bins]
        moved = f": {100 * run.moved:.3g}% of galaxies move" if run.moved else ""
        files = [name for name, digest in run.summary["inputs"].items() if (name, digest) in first]
        rows.append([run.name, bins + moved, ", ".join(files) or "none"])
    caption = "Against the first run. Runs may cut one file differently, or read copies of it."
    return PageTable(caption, ["run", "bins", "files in common"], rows, first_number=3)


def _change_table(runs: Sequence[Compared]) -> PageTable:
    """Give each change of a mean an error, where both runs have errors and as many bins."""
    first, rows = runs[0], []
    for run in (run for run in runs[1:] if run.nz.n_bins == first.nz.n_bins):
        before, after = (each.errors("mean_z_err") ** 2 for each in (first, run))
        errors = np.sqrt([before + after, np.abs(before - after)]).T
        rows += [
            [run.name, str(index + 1), f"{change:+.4f}", *(f"{e:.4f}" for e in errors[index])]
            for index, change in enumerate(run.nz.mean - first.nz.mean)
            if np.isfinite(errors[index]).all()
        ]
    return PageTable(CHANGE_CAPTION, ["run", "bin", "change", "if independent", "if nested"], rows)


def _overlap_figure(runs: Sequence[Compared]) -> Figure:
    """Draw the overlap of each pair of bins, with a bar for each run."""
    pairs, overlap = _overlaps(runs)
    figure = page_figure(2.8)
    axes, width, place = figure.subplots(), 0.8 / len(runs), np.arange(len(pairs))
    bars = [axes.bar(place + n * width, v, width, **fill(n)) for n, v in enumerate(overlap.T)]
    axes.set_xticks(place + 0.4 - width / 2, pairs)
    axes.set(xlabel="bins", ylabel="overlap")
    top_legend(figure, [series[0] for series in bars], [run.name for run in runs])
    return figure


def _padded(values: Sequence[FloatArray]) -> FloatArray:
    """Return shape (bins, runs), with NaN where a run lacks a bin."""
    return np.array(list(zip_longest(*values, fillvalue=np.nan)))


def _overlaps(runs: Sequence[Compared]) -> tuple[list[str], FloatArray]:
    """Return the pairs of bins worth showing, and their overlaps of shape (pairs, runs)."""
    matrices, shown = [run.nz.overlap for run in runs], {}
    for low, high in combinations(range(max(map(len, matrices))), 2):
        row = [matrix[low, high] if high < len(matrix) else np.nan for matrix in matrices]
        if high == low + 1 or np.nanmax(row) >= SMALL_OVERLAP:
            shown[f"{low + 1}-{high + 1}"] = row
    return list(shown), np.array(list(shown.values()))


def _with_differences(row: FloatArray, errors: FloatArray) -> list[str]:
    return _annotated(row, row - row[0], "{:+.4f}".format, errors)


def _with_reductions(row: FloatArray) -> list[str]:
    def describe(reduction: float) -> str:
        return f"{abs(reduction):.0%} {'higher' if reduction < 0 else 'lower'}"

    return _annotated(row, 1 - row / (row[0] or np.nan), describe, np.nan * row)


def _annotated(
    row: FloatArray, changes: FloatArray, describe: Callable[[float], str], errors: FloatArray
) -> list[str]:
    return [
        ("" if np.isnan(value) else f"{value:.4f}")
        + ("" if np.isnan(error) else f" ± {error:.4f}")
        + (f" ({describe(change)})" if index and np.isfinite(change) else "")
        for index, (value, change, error) in enumerate(zip(row, changes, errors, strict=True))
    ]
