"""Finished runs side by side (Campos et al. 2024, Tables 2-3, Fig 3 and 5-7)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.report.map_figures import QUARTILES
from phenoz.report.nz_figure import overlay_figure
from phenoz.report.page import Picture, Section, Table, render
from phenoz.report.style import colour, figure_style

#: Bins that overlap by less than this in every run are left out, unless they are neighbours.
SMALL_OVERLAP = 0.01


@dataclass(frozen=True, eq=False)
class Compared:
    """One run: its n(z), its wide cells' mean and scatter of redshift, and its failed checks."""

    name: str
    nz: RedshiftDistribution
    cell_mean: FloatArray
    cell_sigma: FloatArray
    failed: Sequence[str] = ()


def comparison_tables(runs: Sequence[Compared]) -> list[Table]:
    """Return the failed checks, then tables with a column for each run. Some may have no rows."""
    names, n_bins = [run.name for run in runs], max(run.nz.n_bins for run in runs)

    def by_bin(values: list[FloatArray]) -> list[list[str]]:
        padded = np.array([np.append(v, [np.nan] * (n_bins - len(v))) for v in values])
        return [[str(n + 1), *_with_differences(row)] for n, row in enumerate(padded.T)]

    pairs, overlap = _overlaps(runs)
    overlaps = [[pair, *_with_reductions(row)] for pair, row in zip(pairs, overlap, strict=True)]
    levels = np.transpose([np.percentile(run.cell_sigma, list(QUARTILES)) for run in runs])
    quartiles = [
        [f"{q}%", *_with_reductions(row)] for q, row in zip(QUARTILES, levels, strict=True)
    ]
    tables = [
        Table("Mean redshift.", ["bin", *names], by_bin([run.nz.mean for run in runs])),
        Table("Width, σ68.", ["bin", *names], by_bin([run.nz.sigma68 for run in runs])),
        Table("Overlap between bins.", ["bins", *names], overlaps),
        Table("σ(z | wide cell).", ["quartile", *names], quartiles),
    ]
    failed = [[run.name, ", ".join(run.failed)] for run in runs if run.failed]
    tables.insert(0, Table("Failed checks.", ["run", "checks"], failed, first_number=2))
    return tables


def comparison_page(runs: Sequence[Compared]) -> str:
    """Return the page's HTML."""
    failed, means, widths, overlaps, scatter = comparison_tables(runs)
    curves = {
        run.name: [RedshiftDistribution(run.nz.z_edges, row) for row in run.nz.mass] for run in runs
    }
    with figure_style():
        nz = Picture.of(overlay_figure(curves), "The n(z) of each bin.")
        cells = Picture.of(scatter_figure(runs), "Each wide cell, and each run's median.")
        sections = [Section("Checks", [failed])] if failed.rows else []
        sections.append(Section("n(z)", [nz, means, widths]))
        if overlaps.rows:
            bars = Picture.of(overlap_figure(runs), "1 for equal n(z), 0 for disjoint ones.")
            sections.append(Section("Overlap", [bars, overlaps]))
    sections.append(Section("Wide cells", [cells, scatter]))
    return render("Runs compared", f"In brackets: the change from {runs[0].name}.", sections)


def overlap_figure(runs: Sequence[Compared]) -> Figure:
    """Draw the overlap of each pair of bins, with a bar for each run."""
    pairs, overlap = _overlaps(runs)
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes, width, place = figure.subplots(), 0.8 / len(runs), np.arange(len(pairs))
    bars = [axes.bar(place + n * width, v, width, color=colour(n)) for n, v in enumerate(overlap.T)]
    axes.set_xticks(place + 0.4 - width / 2, pairs)
    axes.set(xlabel="bins", ylabel="overlap")
    figure.legend(
        [b[0] for b in bars], [run.name for run in runs], loc="outside upper center", ncols=5
    )
    return figure


def scatter_figure(runs: Sequence[Compared]) -> Figure:
    """Draw the redshift scatter of each run's wide cells against their mean, and its spread."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    cells, spread = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    lines = []
    for index, run in enumerate(runs):
        cells.scatter(run.cell_mean, run.cell_sigma, s=5, color=colour(index), alpha=0.5, lw=0)
        lines.append(cells.axhline(np.median(run.cell_sigma), color=colour(index), ls="--", lw=1.2))
        spread.ecdf(run.cell_sigma, orientation="horizontal", color=colour(index))
    cells.set(xlabel="mean z of the wide cell", ylabel="σ(z | wide cell)")
    cells.set_ylim(bottom=0)
    spread.set(xlabel="share of cells below")
    figure.legend(lines, [run.name for run in runs], loc="outside upper center", ncols=5)
    return figure


def _overlaps(runs: Sequence[Compared]) -> tuple[list[str], FloatArray]:
    """Return the pairs of bins worth showing, and their overlaps of shape (pairs, runs)."""
    matrices, found = [run.nz.overlap for run in runs], {}
    for low, high in combinations(range(max(map(len, matrices))), 2):
        row = [matrix[low, high] if high < len(matrix) else np.nan for matrix in matrices]
        if high == low + 1 or np.nanmax(row) >= SMALL_OVERLAP:
            found[f"{low + 1}-{high + 1}"] = row
    return list(found), np.array(list(found.values()))


def _with_differences(row: FloatArray) -> list[str]:
    return _annotated(row, row - row[0], "{:+.4f}".format)


def _with_reductions(row: FloatArray) -> list[str]:
    def describe(reduction: float) -> str:
        return f"{abs(reduction):.0%} {'higher' if reduction < 0 else 'lower'}"

    return _annotated(row, 1 - row / (row[0] or np.nan), describe)


def _annotated(row: FloatArray, changes: FloatArray, describe: Callable[[float], str]) -> list[str]:
    return [
        ("" if np.isnan(value) else f"{value:.4f}")
        + (f" ({describe(change)})" if index and np.isfinite(change) else "")
        for index, (value, change) in enumerate(zip(row, changes, strict=True))
    ]
