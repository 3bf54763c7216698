"""What the modes are, and what they leave out (Giannini et al. 2025, Fig 10-11 and 17-18)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from phenoz.arrays import FloatArray
from phenoz.modes import Modes
from phenoz.nz import RedshiftDistribution
from phenoz.nz.ensemble import LEVELS
from phenoz.nz.summaries import midpoints, quantile
from phenoz.report.nz_figure import display_edges
from phenoz.report.style import colour

SHOWN_MODES = 3


def discarded_figure(content: Mapping[str, Any]) -> Figure:
    """Draw the discarded chi-square against the number of modes, from the summary's `modes`."""
    figure = Figure(figsize=(10, 3.2))
    axes = figure.add_axes((0.08, 0.15, 0.62, 0.81))
    curves = {"": content["curve"]}
    if content["shape_weight"]:
        curves[", Fisher matrix alone"] = content["published_recipe"]["curve"]
    for index, (name, curve) in enumerate(curves.items()):
        for kind, style in (("true", "o-"), ("linear", "x--")):
            if values := curve.get(f"{kind}_chi2"):
                floored = np.maximum(values, 1e-12)
                axes.plot(curve["count"], floored, style, c=colour(index), ms=4, label=kind + name)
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
    figure = Figure(figsize=(10, 4.8))
    place = {"left": 0.08, "right": 0.98, "bottom": 0.1, "top": 0.98, "hspace": 0.08}
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 1), gridspec_kw=place)
    for axes, values in ((upper, rebuilt), (lower, residual)):
        for index, band in enumerate(np.quantile(values, LEVELS, axis=0).swapaxes(0, 1)):
            for low, high in ((band[0], band[-1]), (band[1], band[-2])):
                axes.fill_between(z, low, high, color=colour(index), alpha=0.22, lw=0)
    for index, ends in enumerate(np.quantile(original, LEVELS[::4], axis=0).swapaxes(0, 1)):
        upper.plot(z, ends.T, color=colour(index), lw=0.7)
    upper.set(ylabel="n(z)")
    lower.set(xlabel="redshift z", ylabel="change / (1 + n)", xlim=(0, z_top))
    return figure


def shapes_figure(modes: Modes) -> Figure:
    """Draw a row for each leading mode: its shape in every bin, and its amplitudes."""
    z, to_density, z_top = _display(modes)
    count = min(SHOWN_MODES, int(modes.per_bin.max()))
    height = 1.6 * count + 0.6
    figure = Figure(figsize=(10, height))
    place = {"left": 0.08, "right": 0.98, "bottom": 0.5 / height, "top": 0.98, "wspace": 0.14}
    rows = figure.subplots(
        count, 2, sharex="col", squeeze=False, width_ratios=(3, 1), gridspec_kw=place
    )
    edges = np.linspace(-4, 4, 25)
    for rank, (left, right) in enumerate(rows):
        own = np.flatnonzero(modes.rank == rank)
        for index, shape in enumerate(modes.decoder[own].sum(axis=0) @ to_density):
            left.plot(z, shape, color=colour(index), lw=1.1)
        for mode in own:
            counts = np.histogram(modes.amplitudes[:, mode], edges)[0]
            shade = "k" if modes.joint else colour(modes.bin[mode])
            right.stairs(counts / len(modes.amplitudes) / np.diff(edges), edges, color=shade)
        normal = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
        right.fill_between(edges, normal, color="0.88", lw=0, zorder=0)
        left.set(ylabel=f"mode {rank + 1}", xlim=(0, z_top))
    left.set_xlabel("redshift z")
    right.set_xlabel("amplitude")
    return figure


def _display(modes: Modes) -> tuple[FloatArray, FloatArray, float]:
    """Return the redshifts to draw at, the matrix from mass to density there, and the last."""
    own = modes.z_edges
    edges = display_edges(RedshiftDistribution(own, modes.mean))
    below = np.clip((edges - own[:-1, None]) / np.diff(own)[:, None], 0, 1)
    z_top = min(1.15 * quantile(own, modes.mean, 0.99).max(), own[-1])
    return midpoints(edges), np.diff(below) / np.diff(edges), z_top
