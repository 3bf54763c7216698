"""A data vector beside its theory, and the theory's lensing and alignment terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.report.style import PAGE_WIDTH, line

KINDS = ("xi_plus", "xi_minus", "gamma_t", "w_theta")
SYMBOLS = ("ξ+", "ξ−", "γt", "w")
SCALES = (1e4, 1e4, 1e2, 1)
CURVES = {"lensing": "lensing", "gi": "lensing × alignment", "ii": "alignment × alignment"}
COLUMNS, MAX_PANELS = 5, 60


@dataclass(frozen=True, eq=False)
class FitView:
    """Uncut data, the points that are kept, and the theory and its terms at all of them."""

    data: TwoPoint
    kept: BoolArray
    theory: FloatArray | None
    terms: Mapping[str, FloatArray]


def fit_figure(view: FitView, statistic: int) -> Figure:
    """Draw a panel for each pair of bins. Points that are cut are pale and open."""
    layout = view.data.layout
    scale = layout.angle * SCALES[statistic]
    own = layout.statistic == statistic
    pairs = np.unique(np.column_stack([layout.first, layout.second])[own], axis=0)[:MAX_PANELS]
    n_rows = -(-len(pairs) // COLUMNS)
    height = 1.6 * n_rows + 0.9
    figure, legend = Figure(figsize=(PAGE_WIDTH, height)), {}
    figure.subplots_adjust(0.07, 0.55 / height, 0.99, 1 - 0.55 / height, 0.3, 0.45)
    curves = {} if view.theory is None else {"theory": view.theory}
    if KINDS[statistic] != "w_theta":
        curves |= {CURVES[name]: term for name, term in view.terms.items() if term[own].any()}
    for index, (first, second) in enumerate(pairs):
        axes = figure.add_subplot(
            n_rows, COLUMNS, index + 1, xscale="log", title=f"{first + 1}, {second + 1}"
        )
        rows = np.flatnonzero(own & (layout.first == first) & (layout.second == second))
        rows = rows[np.argsort(layout.angle[rows])]
        _draw_points(axes, view, rows, scale)
        for series, (name, values) in enumerate(curves.items()):
            style = line(series, lw=1 if series else 1.3)
            (legend[name],) = axes.plot(layout.angle[rows], (scale * values)[rows], **style)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    figure.supxlabel("θ in arcminutes", fontsize=9)
    figure.supylabel(f"θ {SYMBOLS[statistic]} × {SCALES[statistic]:,g}", fontsize=9, x=0.005)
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
