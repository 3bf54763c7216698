"""The look that all figures share, and the figures of n(z) itself.

A series is known by its `index`, from 0, and no two are told apart by colour alone. Figures are
made without pyplot, within `figure_style`. Matplotlib is imported by the functions that draw, here
and in a run's report, since a run that hands its figures to a second process never needs it.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz import Ensemble, RedshiftDistribution, quantile

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ((4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (9, 2), (2, 3), (4, 1, 1, 1, 1, 1))
LINE_STYLES = ("-", *((0, dashes) for dashes in DASHES))
MARKERS = ("o", "^", "s", "x", "v", "+", "D")
HATCHES = ("", "///", "..", "\\\\\\", "xxx", "---", "|||")
#: Colour maps by what they show. All but the signed one rise steadily in lightness.
PALETTES = {
    "count": "viridis",
    "redshift": "plasma",
    "scatter": "magma",
    "magnitude": "cividis",
    "signed": "RdBu_r",
}
NO_VALUE = "#D9D9D9"
#: In inches, as is the height of a legend's row.
PAGE_WIDTH = 10
LEGEND_ROW, LEGEND_LETTERS_PER_INCH = 0.2, 13
#: A figure this narrow can be read whole on a phone. Its finer dots enlarge it on a desktop.
NARROW_WIDTH, NARROW_DPI = 5.6, 140
#: The margins of a panel, in inches.
Y_AXIS_ROOM, X_AXIS_ROOM, TITLE_ROOM, EDGE_ROOM = 0.85, 0.48, 0.3, 0.15

#: About so many steps are drawn across the narrowest bin's σ68.
INTERVALS_PER_WIDTH = 5


@contextmanager
def figure_style() -> Iterator[None]:
    """Build and render figures in this context, whatever the user's own Matplotlib settings."""
    import matplotlib.style

    settings = {
        "text.parse_math": False,  # Users' names stay plain text.
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titley": 1.0,  # Placing titles automatically measures every tick.
        "figure.constrained_layout.hspace": 0.05,
        "legend.frameon": False,
        "legend.handlelength": 3,
        "hatch.linewidth": 0.6,
        "image.composite_image": False,
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
        yield


def nz_figure(nz: RedshiftDistribution, ensemble: Ensemble | None) -> Figure:
    """Draw each bin's n(z), its mean and its bands (Giannini et al. 2025, Fig 7).

    Parameters
    ----------
    nz
        It is drawn as a density, on the grid of `display_edges`.
    ensemble
        Gives the 68% and 95% bands and the errors on the means, if there is one.

    Returns
    -------
    Figure
        One panel, under a legend of the means.
    """
    figure = page_figure(3.0)
    figure.set(figwidth=NARROW_WIDTH, dpi=NARROW_DPI)
    axes, shown = figure.subplots(), nz.rebin(display_edges(nz))
    z, density = steps(shown.z_edges, shown.density)
    labels, lines = [], []
    for index, mean in enumerate(nz.mean):
        error = f" ± {ensemble.summary_err[0, index]:.4f}" if ensemble else ""
        labels.append(f"bin {index + 1}: ⟨z⟩ = {mean:.4f}{error}")
        lines += axes.plot(z, density[index], lw=1.2, **_numbered_line(index))
        axes.axvline(mean, color=colour(index), lw=0.8, ls=":")
    for index, band in enumerate(ensemble.bands(shown.z_edges).swapaxes(0, 1) if ensemble else []):
        shade_bands(axes, *steps(shown.z_edges, band), index)
    _label_axes(axes, nz)
    _number_peaks(axes, z, density)
    top_legend(figure, lines, labels)
    return figure


def overlay_figure(curves: Mapping[str, Sequence[RedshiftDistribution | None]]) -> Figure:
    """Draw a panel for each bin, with a line for each series.

    Parameters
    ----------
    curves
        By the series' names and then by bin: an n(z) of that one bin, or None.

    Returns
    -------
    Figure
        The panels, under a legend of the names.
    """
    from matplotlib.lines import Line2D

    figure, panels = panel_grid(max(map(len, curves.values())), height=2.4)
    styles = [line(series, lw=1.2) for series in range(len(curves))]
    for index, axes in enumerate(panels):
        series = zip(curves.values(), styles, strict=True)
        drawn = [(nz, style) for bins, style in series if index < len(bins) and (nz := bins[index])]
        axes.set_title(f"bin {index + 1}")
        for nz, style in drawn:
            shown = nz.rebin(display_edges(nz))
            axes.plot(shown.z_mid, shown.density[0], **style)
        if drawn:
            _label_axes(axes, max((nz for nz, _ in drawn), key=lambda nz: nz.mean[0]))
    top_legend(figure, [Line2D([], [], **style) for style in styles], list(curves))
    return figure


def _label_axes(axes: Axes, nz: RedshiftDistribution) -> None:
    """Label the axes, and end them where the last bin's tail has nearly run out."""
    z_top = min(1.15 * quantile(nz.z_edges, nz.mass, 0.99).max(), nz.z_edges[-1])
    axes.set(xlabel="redshift z", ylabel="n(z)", xlim=(0, z_top))
    axes.set_ylim(bottom=0)


def _number_peaks(axes: Axes, z: FloatArray, curves: FloatArray) -> None:
    """Write each bin's number above the peak of its curve, and leave room for it."""
    for number, curve in enumerate(curves, start=1):
        peak = z[curve == curve.max()].mean(), curve.max()
        axes.annotate(
            str(number), peak, (0, 3), textcoords="offset points", ha="center", weight="bold"
        )
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.1 * curves.max()))


def colour(index: int) -> str:
    """Return the colour of a bin or a series."""
    return COLOURS[index % len(COLOURS)]


def _pattern(index: int) -> int:
    """Step through the patterns so that a colour meets another each time that it returns."""
    return sum(divmod(index, len(COLOURS))) % len(LINE_STYLES)


def line(index: int, **more: Any) -> dict[str, Any]:
    """Return the colour and dashes of a series' line, with any `more` of its properties."""
    return {"color": colour(index), "linestyle": LINE_STYLES[_pattern(index)], **more}


def _numbered_line(index: int) -> dict[str, Any]:
    """Return the style of a line that bears its number, which is solid until the colours repeat."""
    return line(index, linestyle=LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)])


def points(index: int, **more: Any) -> dict[str, Any]:
    """Return the colour and marker of a series' points, with any `more` of their properties."""
    return {"color": colour(index), "marker": MARKERS[_pattern(index)], **more}


def fill(index: int) -> dict[str, Any]:
    """Return the colour and hatching of a series' area."""
    hatch = HATCHES[_pattern(index)]
    return {"facecolor": colour(index), "hatch": hatch, "edgecolor": "white", "linewidth": 0}


def short_name(name: str, length: int = 24) -> str:
    """Return a user's name as one line that fits a figure. Tables give it whole."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = length // 2
    return name if len(name) <= length else f"{name[:half]}…{name[1 - half :]}"


def page_figure(height: float) -> Figure:
    """Return a page-wide figure that lays itself out, `height` inches high."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
    # With this a notebook shows it, even if pyplot was never imported.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def grid_figure(n_rows: int, n_columns: int, *, height: float, titles: bool = True) -> Figure:
    """Return a page-wide figure with fixed margins for a grid, whose rows are `height` inches.

    Measuring the labels of many panels takes as long as drawing them. Without `titles`, only the
    last row has room for an x axis's labels.
    """
    above, between = (TITLE_ROOM, TITLE_ROOM + X_AXIS_ROOM) if titles else (EDGE_ROOM, EDGE_ROOM)
    figure = page_figure(whole := height * n_rows + above + X_AXIS_ROOM - between)
    figure.set_layout_engine(None)
    width = (PAGE_WIDTH - EDGE_ROOM) / n_columns
    figure.subplots_adjust(
        left=Y_AXIS_ROOM / PAGE_WIDTH,
        right=1 - EDGE_ROOM / PAGE_WIDTH,
        bottom=X_AXIS_ROOM / whole,
        top=1 - above / whole,
        wspace=Y_AXIS_ROOM / (width - Y_AXIS_ROOM),
        hspace=between / (height - between),
    )
    return figure


def panel_grid(count: int, *, height: float) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure of `count` panels, up to four in a row, each `height` inches."""
    n_rows = -(-count // 4)
    shape = n_rows, max(-(-count // n_rows), 2)
    figure = grid_figure(*shape, height=height)
    panels = [figure.add_subplot(*shape, n + 1) for n in range(count)]
    for axes in panels:
        axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])  # No label has a digit more.
    return figure, panels


def top_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Put a legend above the panels, and make the figure taller by its rows."""
    labels = [short_name(name, 60) for name in names]
    letters = LEGEND_LETTERS_PER_INCH * figure.get_figwidth()
    n_columns = max(1, int(letters / (max(map(len, labels)) + 8)))
    n_rows = -(-len(labels) // n_columns)
    n_columns = -(-len(labels) // n_rows)  # Full columns, which are read in order.
    height, added = figure.get_figheight(), LEGEND_ROW * (n_rows + 0.4)
    figure.set_figheight(height + added)
    if figure.get_layout_engine():
        figure.legend(handles, labels, loc="outside upper center", ncols=n_columns)
        return
    margins, scale = figure.subplotpars, height / (height + added)
    figure.subplots_adjust(bottom=scale * margins.bottom, top=scale * margins.top)
    figure.legend(handles, labels, loc="upper center", ncols=n_columns, borderaxespad=0)


def display_edges(nz: RedshiftDistribution) -> FloatArray:
    """Thin the redshift grid for drawing, so far that the narrowest bin still shows its shape.

    Parameters
    ----------
    nz
        The bins to draw.

    Returns
    -------
    numpy.ndarray
        Shape (steps + 1,): every few of ``nz.z_edges``, with the first and the last.
    """
    step = np.diff(nz.z_edges).mean()
    stride = max(1, round(nz.sigma68.min() / INTERVALS_PER_WIDTH / step))
    return np.append(nz.z_edges[:-1:stride], nz.z_edges[-1])


def steps(edges: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the corners of histograms, to draw as lines. `Axes.stairs` is far slower.

    Parameters
    ----------
    edges
        Shape (n + 1,).
    values
        Shape (..., n).

    Returns
    -------
    x, y
        Shapes (2 n,) and (..., 2 n).
    """
    return np.repeat(edges, 2)[1:-1], np.repeat(values, 2, axis=-1)


def shade_bands(axes: Axes, z: FloatArray, levels: FloatArray, index: int) -> None:
    """Shade a series' 68% and 95% bands.

    Parameters
    ----------
    axes, index
        Where to draw, and which series.
    z
        Shape (n_z,).
    levels
        Shape (5, n_z): the quantiles at `phenoz.nz.LEVELS`.
    """
    for low, high in ((levels[0], levels[-1]), (levels[1], levels[-2])):
        axes.fill_between(z, low, high, color=colour(index), alpha=0.2, lw=0)
