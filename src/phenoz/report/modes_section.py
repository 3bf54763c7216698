"""The report's section on the modes, and on shifts and stretches."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.modes import Modes
from phenoz.nz import Ensemble, RedshiftDistribution, draw_levels, midpoints, quantile
from phenoz.plotting import (
    PAGE_WIDTH,
    colour,
    display_edges,
    grid_figure,
    line,
    points,
    shade_bands,
    steps,
    top_legend,
)
from phenoz.report.page import Block, Drawing, PageTable, Section
from phenoz.results.summary import ModesSummary, ShiftStretchSummary, Summary
from phenoz.results.text_tables import bin_headings, error_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_MODES = 3
GIST = "The errors as a few parameters, for a cosmological analysis."


def modes_section(
    summary: Summary, modes: Modes | None, ensemble: Ensemble | None
) -> Section | None:
    """Show both compressed forms of the ensemble."""
    if "modes" not in summary or ensemble is None:
        return None
    content, priors = summary["modes"], _shift_stretch(summary["shift_stretch"])
    if "skipped" in content:
        return Section("Modes", [f"There are no modes: {content['skipped']}.", priors], folded=GIST)
    assert modes is not None
    blocks: list[Block] = [
        "A mode is a pattern of change in the n(z), whose amplitude a cosmological analysis "
        f"varies. These modes are for {content['analysis']}. To test them, "
        f"{content['held_out_draws']} fresh draws of the n(z) were rebuilt from the modes alone. "
        "The discarded χ² says how much that changes the analysis's data, on average.",
        _counts(content),
        _errors_kept(summary, content),
        Drawing(
            partial(_discarded_figure, content),
            "modes_discarded_chi2",
            "The discarded χ² against the number of modes.",
        ),
        Drawing(
            partial(_rebuilt_figure, modes, ensemble.draws),
            "modes_rebuilt_nz",
            "Above: bands hold 68% and 95% of the rebuilt draws, and lines 95% of the original "
            "ones. Below: rebuilt less original, with lines at the edges of the 95% bands.",
        ),
        Drawing(
            partial(_shapes_figure, modes),
            "modes_shapes",
            "Left: what an amplitude of 1 adds to each bin's n(z), for the leading modes. Right: "
            "the amplitudes of the draws, which are the prior, over a standard normal.",
        ),
    ]
    return Section("Modes", [*blocks, priors], folded=GIST)


def _counts(content: ModesSummary) -> PageTable:
    rows = [
        [
            name,
            str(part["count"]),
            f"{part['linear_chi2']:.3g}",
            f"{part['true_chi2']:.3g} ± {part['chi2_err']:.2g}" if "true_chi2" in part else "",
        ]
        for name, part in (("kept", content), ("published recipe", content["published_recipe"]))
    ]
    return PageTable(
        "The linear χ² uses the theory's first derivatives, and the true χ² the theory itself. "
        "The published recipe takes its modes from the Fisher matrix alone, and its number of "
        "modes from the linear χ².",
        ["", "joint modes" if content["joint"] else "modes for each bin", "linear χ²", "true χ²"],
        rows,
    )


def _errors_kept(summary: Summary, content: ModesSummary) -> PageTable:
    rows = {
        "all the draws": [entry["mean_z_err"] for entry in summary["bins"]],
        "modes": content["mean_z_err"],
    }
    return PageTable(
        "The error on each mean redshift, in all the draws and in the modes. If you name an "
        "analysis, the modes leave out the part that it cannot see.",
        ["", *bin_headings(summary)],
        error_rows(rows),
    )


def _shift_stretch(prior: ShiftStretchSummary) -> PageTable:
    columns = [prior["shift"], prior["shift_err"], prior["stretch"], prior["stretch_err"]]
    rows = [
        [str(number), f"{shift:+z.4f} ± {shift_err:.4f}", f"{stretch:.3f} ± {stretch_err:.3f}"]
        for number, (shift, shift_err, stretch, stretch_err) in enumerate(
            zip(*columns, strict=True), start=1
        )
    ]
    caption = (
        "For an analysis that does not use modes: priors on a shift and a stretch of each bin's "
        "n(z). summary.json has their covariance."
    )
    return PageTable(caption, ["bin", "shift", "stretch"], rows)


def _discarded_figure(content: ModesSummary) -> Figure:
    """Draw the discarded chi-square against the number of modes, from the summary's `modes`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    figure = Figure(figsize=(PAGE_WIDTH, 3.2))
    axes = figure.add_axes((0.08, 0.15, 0.62, 0.81))
    curves = {"": content["curve"]}
    if content["shape_weight"]:
        curves[", Fisher matrix alone"] = content["published_recipe"]["curve"]
    for index, (name, curve) in enumerate(curves.items()):
        for kind, values, dashes, face in (
            ("true", curve.get("true_chi2"), "-", colour(index)),
            ("linear", curve["linear_chi2"], "--", "white"),
        ):
            if values:
                style = points(index, ls=dashes, mfc=face, ms=5, label=kind + name)
                axes.plot(curve["count"], np.maximum(values, 1e-12), **style)
    axes.axhline(content["max_chi2"], color="0.4", lw=0.8, label="allowed")
    axes.axvline(content["count"], color="0.4", lw=0.8, ls=":", label="kept")
    xlabel = "joint modes" if content["joint"] else "modes for each bin"
    axes.set(xlabel=xlabel, ylabel="discarded χ²", yscale="log")
    axes.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    if np.ptp(np.log10(axes.get_ylim())) < 2:  # Or there may be only one tick.
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def _rebuilt_figure(modes: Modes, draws: FloatArray) -> Figure:
    """Draw the bands of the draws as the modes rebuild them, and of what that changes."""
    z, to_density, z_top = _display(modes)
    original = np.tensordot(draws, to_density, 1)
    rebuilt = np.tensordot(modes.decode(modes.encode(draws)), to_density, 1)
    residual = (rebuilt - original) / (1 + original.mean(axis=0))
    figure = grid_figure(2, 1, height=2.2, titles=False)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    before, after, change = (
        draw_levels(values).swapaxes(0, 1) for values in (original, rebuilt, residual)
    )
    for axes, bands, outlined in ((upper, after, before), (lower, change, change)):
        for index, (band, outline) in enumerate(zip(bands, outlined, strict=True)):
            shade_bands(axes, z, band, index)
            axes.plot(z, outline[[0, -1]].T, lw=0.9, **line(index))
    upper.set(ylabel="n(z)")
    lower.set(xlabel="redshift z", ylabel="change / (1 + n)", xlim=(0, z_top))
    return _with_legend(figure, modes)


def _shapes_figure(modes: Modes) -> Figure:
    """Draw a row for each leading mode: its shape in every bin, and its amplitudes."""
    z, to_density, z_top = _display(modes)
    count = min(SHOWN_MODES, int(modes.per_bin.max()))
    figure = grid_figure(count, 2, height=1.6, titles=False)
    rows = figure.subplots(count, 2, sharex="col", squeeze=False, width_ratios=(3, 1))
    edges = np.linspace(-4, 4, 25)
    for rank, (left, right) in enumerate(rows):
        ranked = np.flatnonzero(modes.rank == rank)
        for index, shape in enumerate(modes.decoder[ranked].sum(axis=0) @ to_density):
            left.plot(z, shape, lw=1.2, **line(index))
        for mode in ranked:
            counts = np.histogram(modes.amplitudes[:, mode], edges)[0]
            style = line(0, color="k") if modes.joint else line(modes.bin[mode])
            right.plot(
                *steps(edges, counts / len(modes.amplitudes) / np.diff(edges)), lw=1, **style
            )
        normal = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
        right.fill_between(edges, normal, color="0.88", lw=0, zorder=0)
        left.set(ylabel=f"mode {rank + 1}", xlim=(0, z_top))
    left.set_xlabel("redshift z")
    right.set_xlabel("amplitude")
    return _with_legend(figure, modes)


def _with_legend(figure: Figure, modes: Modes) -> Figure:
    from matplotlib.lines import Line2D

    bins = range(len(modes.mean))
    top_legend(figure, [Line2D([], [], **line(n)) for n in bins], [f"bin {n + 1}" for n in bins])
    return figure


def _display(modes: Modes) -> tuple[FloatArray, FloatArray, float]:
    """Return the redshifts to draw at, the matrix from mass to density there, and the last."""
    z_edges = modes.z_edges
    edges = display_edges(RedshiftDistribution(z_edges, modes.mean))
    below = np.clip((edges - z_edges[:-1, None]) / np.diff(z_edges)[:, None], 0, 1)
    z_top = min(1.15 * quantile(z_edges, modes.mean, 0.99).max(), z_edges[-1])
    return midpoints(edges), np.diff(below) / np.diff(edges), z_top
