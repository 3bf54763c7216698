"""A data vector beside its theory, and the theory's lensing and alignment terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from phenoz.arrays import BoolArray, FloatArray
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.report.style import colour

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
    """Draw a panel for each pair of bins. Points that are cut are grey."""
    layout, covariance = view.data.layout, view.data.covariance
    error = np.zeros(len(layout)) if covariance is None else np.sqrt(np.abs(np.diag(covariance)))
    own = layout.statistic == statistic
    pairs = np.unique(np.column_stack([layout.first, layout.second])[own], axis=0)[:MAX_PANELS]
    n_rows = -(-len(pairs) // COLUMNS)
    height = 1.6 * n_rows + 0.9
    figure, legend = Figure(figsize=(10.4, height)), {}
    figure.subplots_adjust(0.07, 0.55 / height, 0.99, 1 - 0.55 / height, 0.3, 0.45)
    curves = {} if view.theory is None else {"theory": view.theory}
    curves |= (
        {CURVES[name]: values for name, values in view.terms.items() if values[own].any()}
        if statistic < 3
        else {}
    )
    for index, (first, second) in enumerate(pairs):
        axes = figure.add_subplot(
            n_rows, COLUMNS, index + 1, xscale="log", title=f"{first + 1}, {second + 1}"
        )
        rows = np.flatnonzero(own & (layout.first == first) & (layout.second == second))
        rows = rows[np.argsort(layout.angle[rows])]
        scale = layout.angle * SCALES[statistic]
        for part, shade in ((rows[view.kept[rows]], "k"), (rows[~view.kept[rows]], "0.7")):
            axes.errorbar(
                layout.angle[part],
                (scale * view.data.values)[part],
                (scale * error)[part],
                fmt=".",
                ms=3,
                lw=0.7,
                color=shade,
            )
        for number, (name, values) in enumerate(curves.items()):
            style: dict[str, Any] = {
                "color": colour(number),
                "lw": 1.3 if not number else 0.9,
                "ls": "--" if number else "-",
            }
            (legend[name],) = axes.plot(layout.angle[rows], (scale * values)[rows], **style)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    figure.supxlabel("θ in arcminutes", fontsize=9)
    figure.supylabel(f"θ {SYMBOLS[statistic]} × {SCALES[statistic]:,g}", fontsize=9, x=0.005)
    figure.legend(legend.values(), legend.keys(), loc="upper center", ncols=4)
    return figure
