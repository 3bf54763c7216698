"""Posteriors, as contours and densities (Campos et al. 2024, Fig 8-10)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.posterior import Posterior
from phenoz.report.style import colour

LABELS = {"omega_m": "Ωm", "s8": "S8", "sigma8": "σ8", "ia_a1": "A1", "ia_a2": "A2"}
LABELS |= {"ia_eta1": "η1", "ia_eta2": "η2", "ia_b_ta": "b_TA"}
COSMOLOGY, ALIGNMENTS = ("omega_m", "s8", "sigma8", "w"), ("ia_a1", "ia_a2", "ia_eta1", "ia_eta2")
PIXELS = 60
#: The smoothing, as a share of each parameter's deviation. It widens contours by about 2%.
SMOOTHING = 0.2


def triangle_figure(posteriors: Mapping[str, Posterior], names: Sequence[str]) -> Figure | None:
    """Draw each pair of those parameters that vary, with contours that hold 68% and 95%."""

    def varies(posterior: Posterior, name: str) -> bool:
        return name in posterior.samples and bool(np.ptp(posterior.samples[name]) > 0)

    names = [name for name in names if any(varies(each, name) for each in posteriors.values())]
    if not names:
        return None
    side = 1.5 + 1.7 * len(names)
    figure = Figure(figsize=(side, side), layout="constrained")
    grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        axes.set_visible(column <= row)
        pair = list(dict.fromkeys([names[column], names[row]]))
        for index, posterior in enumerate(posteriors.values()):
            if column <= row and all(varies(posterior, name) for name in pair):
                _draw(
                    axes,
                    [posterior.samples[name] for name in pair],
                    posterior.weight,
                    colour(index),
                )
        if row == len(names) - 1:
            axes.set_xlabel(LABELS.get(names[column], names[column]))
        if column == row:
            axes.set(yticks=[], ylim=(0, None))
        elif column == 0:
            axes.set_ylabel(LABELS.get(names[row], names[row]))
    if len(posteriors) > 1:
        handles = [Line2D([], [], color=colour(index)) for index in range(len(posteriors))]
        figure.legend(handles, list(posteriors), loc="upper right")
    return figure


def _draw(axes: Axes, values: list[FloatArray], weight: FloatArray, shade: str) -> None:
    # The grid ends with the samples and reflects there, so a prior's limit stays sharp.
    counts, edges = np.histogramdd(np.transpose(values), PIXELS, weights=weight)
    widths = [
        np.sqrt(np.cov(v, aweights=weight)) / (e[1] - e[0])
        for v, e in zip(values, edges, strict=True)
    ]
    if len(values) == 2:
        covariance = np.cov(values, aweights=weight)
        across = np.sqrt(max(1 - covariance[0, 1] ** 2 / np.prod(np.diag(covariance)), 0.1))
        widths = [1.4 * across * width for width in widths]
    density = gaussian_filter(counts, SMOOTHING * np.array(widths))
    centres = [(e[1:] + e[:-1]) / 2 for e in edges]
    if len(values) == 1:
        axes.plot(centres[0], density / density.max(), color=shade)
        return
    ranked = np.sort(density, axis=None)
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), [0.05, 0.3173])])
    for level in levels:
        axes.contourf(*centres, density.T, [level, np.inf], colors=shade, alpha=0.18)
    axes.contour(*centres, density.T, levels, colors=shade, linewidths=1)
