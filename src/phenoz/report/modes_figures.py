"""What the modes are, and what they leave out (Giannini et al. 2025, Fig 10-11 and 17-18)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from phenoz.arrays import FloatArray
from phenoz.modes import Modes
from phenoz.nz import RedshiftDistribution
from phenoz.nz.ensemble import LEVELS
from phenoz.nz.summaries import midpoints, quantile
from phenoz.report.curves import display_edges, shade_bands, steps
from phenoz.report.style import PAGE_WIDTH, colour, line, page_figure, points, top_legend

SHOWN_MODES = 3


def discarded_figure(content: Mapping[str, Any]) -> Figure:
    """Draw the discarded chi-square against the number of modes, from the summary's `modes`."""
    figure = Figure(figsize=(PAGE_WIDTH, 3.2))
    axes = figure.add_axes((0.08, 0.15, 0.62, 0.81))
    curves = {"": content["curve"]}
    if content["shape_weight"]:
        curves[", Fisher matrix alone"] = content["published_recipe"]["curve"]
    for index, (name, curve) in enumerate(curves.items()):
        for kind, dashes, face in (("true", "-", colour(index)), ("linear", "--", "white")):
            if values := curve.get(f"{kind}_chi2"):
                style = points(index, ls=dashes, mfc=face, ms=5, label=kind + name)
                axes.plot(curve["count"], np.maximum(values, 1e-12), **style)
    axes.axhline(content["max_chi2"], color="0.4", lw=0.8, label="allowed")
    axes.axvline(content["count"], color="0.4", lw=0.8, ls=":", label="kept")
    xlabel = "joint modes" if content["joint"] else "modes for each bin"
    axes.set(xlabel=xlabel, ylabel="discarded χ²", yscale="log")
    axes.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def rebuilt_figure(modes: Modes, draws: FloatArray) -> Figure:
    """Draw the bands of the draws as the modes rebuild them, and of what that changes."""
    z, to_density, z_top = _display(modes)
    original, rebuilt = draws @ to_density, modes.decode(modes.encode(draws)) @ to_density
    residual = (rebuilt - original) / (1 + original.mean(axis=0))
    figure = page_figure(4.8)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    before, after, change = (
        np.quantile(values, LEVELS, axis=0).swapaxes(0, 1)
        for values in (original, rebuilt, residual)
    )
    for axes, bands, outlined in ((upper, after, before), (lower, change, change)):
        for index, (band, outline) in enumerate(zip(bands, outlined, strict=True)):
            shade_bands(axes, z, band, index)
            axes.plot(z, outline[[0, -1]].T, lw=0.9, **line(index))
    upper.set(ylabel="n(z)")
    lower.set(xlabel="redshift z", ylabel="change / (1 + n)", xlim=(0, z_top))
    return _with_legend(figure, modes)


def shapes_figure(modes: Modes) -> Figure:
    """Draw a row for each leading mode: its shape in every bin, and its amplitudes."""
    z, to_density, z_top = _display(modes)
    count = min(SHOWN_MODES, int(modes.per_bin.max()))
    figure = page_figure(1.6 * count + 0.5)
    rows = figure.subplots(count, 2, sharex="col", squeeze=False, width_ratios=(3, 1))
    edges = np.linspace(-4, 4, 25)
    for rank, (left, right) in enumerate(rows):
        own = np.flatnonzero(modes.rank == rank)
        for index, shape in enumerate(modes.decoder[own].sum(axis=0) @ to_density):
            left.plot(z, shape, lw=1.2, **line(index))
        for mode in own:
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
    bins = range(len(modes.mean))
    top_legend(figure, [Line2D([], [], **line(n)) for n in bins], [f"bin {n + 1}" for n in bins])
    return figure


def _display(modes: Modes) -> tuple[FloatArray, FloatArray, float]:
    """Return the redshifts to draw at, the matrix from mass to density there, and the last."""
    own = modes.z_edges
    edges = display_edges(RedshiftDistribution(own, modes.mean))
    below = np.clip((edges - own[:-1, None]) / np.diff(own)[:, None], 0, 1)
    z_top = min(1.15 * quantile(own, modes.mean, 0.99).max(), own[-1])
    return midpoints(edges), np.diff(below) / np.diff(edges), z_top
