"""Posteriors, as contours and densities (Campos et al. 2024, Fig 8-10)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.posterior import Posterior
from phenoz.nz.summaries import midpoints
from phenoz.report.style import colour, line, top_legend

LABELS = {"omega_m": "Ωm", "s8": "S8", "sigma8": "σ8", "ia_a1": "A1", "ia_a2": "A2"}
LABELS |= {"ia_eta1": "η1", "ia_eta2": "η2", "ia_b_ta": "b_TA"}
COSMOLOGY, ALIGNMENTS = ("omega_m", "s8", "sigma8", "w"), ("ia_a1", "ia_a2", "ia_eta1", "ia_eta2")
PIXELS = 80
#: The smoothing, as a share of each parameter's deviation. It widens contours by about 2%.
SMOOTHING = 0.2
#: The weight that is left outside each end of the samples' range.
OUTSIDE = 1e-4
#: An end is a prior's limit if this weight lies within one smoothing of it. A Gaussian has as
#: much there when it is cut at 2.5σ. Beyond any other end, the grid runs on for a few smoothings.
LIMIT_WEIGHT, MARGIN = 0.005, 3.5


def triangle_figure(posteriors: Mapping[str, Posterior], names: Sequence[str]) -> Figure | None:
    """Draw each pair of those parameters that vary, with contours that hold 68% and 95%."""
    names = [name for name in names if any(_varies(each, name) for each in posteriors.values())]
    if not names:
        return None
    side = 1.5 + 1.7 * len(names)
    figure = Figure(figsize=(side, side), layout="constrained")
    grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            axes.remove()
            continue
        axes.locator_params(nbins=4)
        pair = list(dict.fromkeys([names[column], names[row]]))
        for index, posterior in enumerate(posteriors.values()):
            if all(_varies(posterior, name) for name in pair):
                _draw(axes, [posterior.samples[name] for name in pair], posterior.weight, index)
        if row == len(names) - 1:
            axes.set_xlabel(LABELS.get(names[column], names[column]))
        if column == row:
            axes.set(yticks=[], ylim=(0, 1.08))
        elif column == 0:
            axes.set_ylabel(LABELS.get(names[row], names[row]))
        else:
            axes.sharey(grid[row, 0])
            axes.tick_params(labelleft=False)
    if len(posteriors) > 1:
        handles = [Line2D([], [], **line(index)) for index in range(len(posteriors))]
        top_legend(figure, handles, list(posteriors))
    return figure


def _varies(posterior: Posterior, name: str) -> bool:
    return name in posterior.samples and bool(posterior.describe(name)["std"])


def _grid_ends(values: FloatArray, weight: FloatArray, width: float) -> tuple[float, float]:
    """Return the range of a grid that ends at a prior's limit, and well beyond a tail."""
    low, high = np.quantile(values, [OUTSIDE, 1 - OUTSIDE], weights=weight, method="inverted_cdf")
    below, above = (
        MARGIN * width * (np.average(near, weights=weight) < LIMIT_WEIGHT)
        for near in (values < low + width, values > high - width)
    )
    return low - below, high + above


def _draw(axes: Axes, values: list[FloatArray], weight: FloatArray, index: int) -> None:
    covariance = np.atleast_2d(np.cov(values, aweights=weight, ddof=0))
    widths = SMOOTHING * np.sqrt(np.diag(covariance))
    ends = [_grid_ends(each, weight, width) for each, width in zip(values, widths, strict=True)]
    counts, edges = np.histogramdd(np.transpose(values), PIXELS, ends, weights=weight)
    if len(values) == 2:
        across = np.sqrt(max(1 - covariance[0, 1] ** 2 / np.prod(np.diag(covariance)), 0.1))
        widths = 1.4 * across * widths
    # The smoothing reflects at the grid's ends, so a prior's limit stays sharp.
    density = gaussian_filter(counts, widths * PIXELS / np.ptp(ends, axis=1))
    centres, style = [midpoints(each) for each in edges], line(index)
    if len(values) == 1:
        axes.plot(centres[0], density / density.max(), **style)
        return
    ranked = np.sort(density, axis=None)
    levels = np.unique(ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), [0.05, 0.3173])])
    for level in levels:
        axes.contourf(*centres, density.T, [level, np.inf], colors=colour(index), alpha=0.18)
    dashes = [style["linestyle"]]
    axes.contour(*centres, density.T, levels, colors=colour(index), linewidths=1, linestyles=dashes)
