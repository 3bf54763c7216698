"""The figures of a cosmological analysis: its posterior, and its data against the theory.

Posteriors are drawn as contours and densities, as in Campos et al. 2024, Fig 8-10.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.cosmology.inference.space import Posterior
from phenoz.cosmology.twopoint import STATISTICS, TwoPoint
from phenoz.nz import midpoints
from phenoz.plotting import PAGE_WIDTH, colour, line, top_legend

LABELS = {"omega_m": "Ωm", "s8": "S8", "sigma8": "σ8", "ia_a1": "A1", "ia_a2": "A2"}
LABELS |= {
    "ia_eta1": "η1",
    "ia_eta2": "η2",
    "ia_b_ta": "b_TA",
    "ia_beta": "β",
    "ia_eta_high": "η_high",
}
COSMOLOGY = ("omega_m", "s8", "sigma8", "w", "wa")
ALIGNMENTS = ("ia_a1", "ia_a2", "ia_eta1", "ia_eta2", "ia_beta", "ia_eta_high")
PIXELS = 80
#: The smoothing, as a share of each parameter's deviation. It widens contours by about 2%.
SMOOTHING = 0.2
#: The weight that is left outside each end of the samples' range.
OUTSIDE = 1e-4
#: An end is a prior's limit if this weight lies within one smoothing of it. A Gaussian has as
#: much there when it is cut at 2.5σ. Beyond any other end, the grid runs on for a few smoothings.
LIMIT_WEIGHT, MARGIN = 0.005, 3.5

#: By the name of a statistic: its kind of figure, and the factor on its values.
FITS = {
    "xip": ("xi_plus", 1e4),
    "xim": ("xi_minus", 1e4),
    "gammat": ("gamma_t", 1e2),
    "wtheta": ("w_theta", 1),
    "cl_shear": ("cl_shear", 1e7),
    "cl_galaxy_shear": ("cl_galaxy_shear", 1e6),
    "cl_galaxy": ("cl_galaxy", 1e4),
}
CURVES = {"lensing": "lensing", "gi": "lensing × alignment", "ii": "alignment × alignment"}
COLUMNS, MAX_PANELS = 5, 60


@dataclass(frozen=True, eq=False)
class FitView:
    """What is drawn of a data vector.

    Attributes
    ----------
    data
        All the points, before the scale cuts.
    kept
        Shape (points,): those within the cuts.
    theory
        Shape (points,), or None if there is none to show.
    terms
        Parts of the theory by the keys of `CURVES`, each of shape (points,).
    """

    data: TwoPoint
    kept: BoolArray
    theory: FloatArray | None
    terms: Mapping[str, FloatArray]


def triangle_figure(posteriors: Mapping[str, Posterior], names: Sequence[str]) -> Figure | None:
    """Draw each pair of parameters, with contours that hold 68% and 95%.

    Parameters
    ----------
    posteriors
        By the names in the legend, which is left out if there is only one.
    names
        The parameters to draw, if they vary.

    Returns
    -------
    Figure or None
        None if none of them varies.
    """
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
                _draw_density(
                    axes, [posterior.samples[name] for name in pair], posterior.weight, index
                )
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


def _draw_density(axes: Axes, values: list[FloatArray], weight: FloatArray, index: int) -> None:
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


def fit_figure(view: FitView, statistic: int) -> Figure:
    """Draw a panel for each pair of bins of one `statistic`. Cut points are pale and open."""
    layout, drawn = view.data.layout, STATISTICS[statistic]
    _, factor = FITS[drawn.name]
    scale = layout.angle * factor
    of_statistic = layout.statistic == statistic
    pairs = np.unique(np.column_stack([layout.first, layout.second])[of_statistic], axis=0)[
        :MAX_PANELS
    ]
    n_rows = -(-len(pairs) // COLUMNS)
    n_columns = max(-(-len(pairs) // n_rows), 3)
    height = 1.6 * n_rows + 0.9
    figure, legend = Figure(figsize=(PAGE_WIDTH, height)), {}
    figure.subplots_adjust(0.07, 0.55 / height, 0.99, 1 - 0.55 / height, 0.35, 0.45)
    curves = {} if view.theory is None else {"theory": view.theory}
    if "source" in drawn.tracers:
        curves |= {
            CURVES[name]: term for name, term in view.terms.items() if term[of_statistic].any()
        }
    for index, (first, second) in enumerate(pairs):
        axes = figure.add_subplot(
            n_rows, n_columns, index + 1, xscale="log", title=f"{first + 1}, {second + 1}"
        )
        rows = np.flatnonzero(of_statistic & (layout.first == first) & (layout.second == second))
        rows = rows[np.argsort(layout.angle[rows])]
        _draw_points(axes, view, rows, scale)
        for series, (name, values) in enumerate(curves.items()):
            style = line(series, lw=1 if series else 1.3)
            (legend[name],) = axes.plot(layout.angle[rows], (scale * values)[rows], **style)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.locator_params(axis="y", nbins=4, steps=[1, 2, 5, 10])
    symbol, axis = ("ℓ", "Multipole ℓ") if drawn.harmonic else ("θ", "θ in arcminutes")
    figure.supxlabel(axis, fontsize=9)
    times = f" × {factor:,.0f}" * (factor != 1)
    figure.supylabel(f"{symbol} {drawn.label}{times}", fontsize=9, x=0.005)
    figure.legend(legend.values(), legend.keys(), loc="upper center", ncols=4)
    return figure


def _draw_points(axes: Axes, view: FitView, rows: IntArray, scale: FloatArray) -> None:
    data, kept = view.data, view.kept[rows]
    error = (
        np.zeros(len(scale))
        if data.covariance is None
        else np.sqrt(np.abs(np.diag(data.covariance)))
    )
    for part, shade, face in ((rows[kept], "k", "k"), (rows[~kept], "0.65", "white")):
        angle, value, reach = (
            data.layout.angle[part],
            (scale * data.values)[part],
            (scale * error)[part],
        )
        axes.vlines(angle, value - reach, value + reach, color=shade, lw=0.7)
        axes.plot(angle, value, "o", ms=2.2, mew=0.6, color=shade, mfc=face, zorder=3)
