"""Drawing redshift distributions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phenoz.arrays import FloatArray
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.nz.summaries import quantile
from phenoz.report.style import COLOURS, LINE_STYLES, colour, panel_grid

INTERVALS_PER_WIDTH = 5


def display_edges(nz: RedshiftDistribution) -> FloatArray:
    """Return every few edges of the grid, so that the narrowest bin still shows its shape."""
    step = np.diff(nz.z_edges).mean()
    stride = max(1, round(nz.sigma68.min() / INTERVALS_PER_WIDTH / step))
    return np.append(nz.z_edges[:-1:stride], nz.z_edges[-1])


def label_axes(axes: Axes, nz: RedshiftDistribution) -> None:
    """Label the axes, and end them where the last bin's tail has nearly run out."""
    z_top = min(1.15 * quantile(nz.z_edges, nz.mass, 0.99).max(), nz.z_edges[-1])
    axes.set(xlabel="redshift z", ylabel="n(z)", xlim=(0, z_top))
    axes.set_ylim(bottom=0)


def overlay_figure(curves: Mapping[str, Sequence[RedshiftDistribution | None]]) -> Figure:
    """Draw a panel for each bin, with the n(z) of each named series that has one there."""
    figure, panels = panel_grid(max(map(len, curves.values())), height=2.4)
    styles: list[dict[str, Any]] = [
        {"color": colour(n), "ls": LINE_STYLES[n // len(COLOURS) % len(LINE_STYLES)], "lw": 1.1}
        for n in range(len(curves))
    ]
    for index, axes in enumerate(panels):
        series = zip(curves.values(), styles, strict=True)
        drawn = [(nz, style) for bins, style in series if index < len(bins) and (nz := bins[index])]
        axes.set_title(f"bin {index + 1}")
        for nz, style in drawn:
            shown = nz.rebin(display_edges(nz))
            axes.plot(shown.z_mid, shown.density[0], **style)
        if drawn:
            label_axes(axes, max((nz for nz, _ in drawn), key=lambda nz: nz.mean[0]))
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(handles, list(curves), loc="outside upper center", ncols=5)
    return figure


def nz_figure(nz: RedshiftDistribution, ensemble: Ensemble | None) -> Figure:
    """Draw each bin's n(z), its mean and its bands (Giannini et al. 2025, Fig 7)."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    shown = nz.rebin(display_edges(nz))
    for index, (density, mean) in enumerate(zip(shown.density, nz.mean, strict=True)):
        error = f" ± {ensemble.summary_err[0, index]:.3f}" if ensemble else ""
        label = f"bin {index + 1}: ⟨z⟩ = {mean:.3f}{error}"
        axes.stairs(density, shown.z_edges, color=colour(index), lw=1.2, label=label)
        axes.axvline(mean, color=colour(index), lw=0.8, ls=":")
    for index, band in enumerate(ensemble.bands(shown.z_edges).swapaxes(0, 1) if ensemble else []):
        for low, high in ((band[0], band[-1]), (band[1], band[-2])):
            axes.stairs(
                high, shown.z_edges, baseline=low, color=colour(index), fill=True, alpha=0.18, lw=0
            )
    label_axes(axes, nz)
    axes.legend(ncols=1 + (nz.n_bins - 1) // 12)
    return figure
