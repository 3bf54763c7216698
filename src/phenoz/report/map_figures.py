"""A map's cells (Campos et al. 2024, Fig 1-3, 11-12; Giannini et al. 2025, Fig 5-6, 15-16)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.sample import CellRedshifts
from phenoz.plotting import NO_VALUE, PAGE_WIDTH, PALETTES, colour, line, short_name, steps

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS_PER_ROW = 5
#: In inches: a panel's height with its title, and the longer side of the map in it.
PANEL_HEIGHT, MAP_SIDE = 1.8, 1.42
MAX_COLOURS = 15
QUARTILES = {25: "-", 50: "--", 75: ":"}


@dataclass(frozen=True, eq=False)
class MapView:
    """What is drawn of one map. Cells are counted row by row.

    Attributes
    ----------
    shape, bands
        The map's rows and columns, and its bands.
    magnitudes
        Shape (cells, bands), of the cells' own fluxes.
    main_band
        The index of the band whose magnitude is shown.
    absolute
        Whether the magnitudes are on a known zero point.
    count
        Shape (cells,): the galaxies in each.
    redshifts
        The redshifts in each.
    cell_bin
        Shape (cells,), for a source sample's wide map: the bin, from 1, with 0 for none.
    """

    shape: tuple[int, int]
    bands: Sequence[str]
    magnitudes: FloatArray
    main_band: int
    absolute: bool
    count: IntArray
    redshifts: CellRedshifts
    cell_bin: IntArray | None = None


def map_figure(view: MapView) -> Figure:
    """Draw a panel for each property of the cells. Grey cells have no value."""
    from matplotlib.figure import Figure

    panels = _panels(view)
    height = PANEL_HEIGHT * -(-len(panels) // PANELS_PER_ROW)
    figure = Figure(figsize=(PAGE_WIDTH, height))
    # All panels share one axes, in inches from the top left: axes and colour bars are slow to make.
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    for index, (title, values, palette) in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        left, top = 0.03 + column * PAGE_WIDTH / PANELS_PER_ROW, row * PANEL_HEIGHT + 0.3
        axes.text(left + MAP_SIDE / 2, top - 0.07, title, ha="center", size=10)
        _draw_cells(axes, values.reshape(view.shape), PALETTES[palette], left, top)
    return figure


def cell_scatter_figure(deep: MapView, wide: MapView) -> Figure:
    """Draw the redshift scatter of the cells against their mean, and the galaxies that have it."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(PAGE_WIDTH, 3.2))
    place = {"left": 0.07, "right": 0.99, "bottom": 0.15, "top": 0.97}
    cells, galaxies = figure.subplots(1, 2, gridspec_kw=place)
    known = np.isfinite(wide.redshifts.sigma)
    sigma = wide.redshifts.sigma[known]
    mean = wide.redshifts.mean[known]
    cells.plot(mean, sigma, "o", ms=2.6, mew=0, color=colour(0), alpha=0.6, rasterized=True)
    for level, style in QUARTILES.items():
        value = np.percentile(sigma, level)
        cells.axhline(value, color="0.2", lw=0.9, ls=style, label=f"{level}%: {value:.3f}")
    cells.set(xlabel="mean z of the wide cell", ylabel="σ(z | wide cell)")
    cells.set_ylim(0, 1.2 * sigma.max() or None)
    cells.legend(loc="upper center", ncols=3, handlelength=2, columnspacing=1, borderaxespad=0)

    top = max(float(np.nanmax(view.redshifts.sigma)) for view in (deep, wide))
    for index, (name, view) in enumerate({"wide": wide, "deep": deep}.items()):
        known = np.isfinite(view.redshifts.sigma)
        weights = view.count[known] / view.count.sum()
        share, edges = np.histogram(view.redshifts.sigma[known], 30, (0, top), weights=weights)
        galaxies.plot(*steps(edges, share), lw=1.4, label=f"{name} map", **line(index))
    galaxies.set(xlabel="σ(z | cell)", ylabel="share of galaxies", ylim=(0, None))
    galaxies.legend(loc="upper right")
    return figure


def _panels(view: MapView) -> list[tuple[str, FloatArray, str]]:
    def nonzero(values: IntArray) -> FloatArray:
        return np.where(values > 0, values, np.nan)

    bands = [short_name(band, 10) for band in view.bands]
    middle = view.main_band
    magnitude = f"{bands[middle]} magnitude" + ("" if view.absolute else " (relative)")
    panels = [
        ("galaxies", nonzero(view.count), "count"),
        ("redshifts", nonzero(view.redshifts.count), "count"),
        ("mean z", view.redshifts.mean, "redshift"),
        ("σ(z)", view.redshifts.sigma, "scatter"),
        (magnitude, view.magnitudes[:, middle], "magnitude"),
    ]
    for index, (blue, red) in enumerate(pairwise(bands[: MAX_COLOURS + 1])):
        panels.append((f"{blue} − {red}", -np.diff(view.magnitudes)[:, index], "magnitude"))
    if view.cell_bin is not None:
        panels.append(("tomographic bin", nonzero(view.cell_bin), "count"))
    return panels


def _draw_cells(axes: Axes, values: FloatArray, palette: str, left: float, top: float) -> None:
    """Draw a grid of values with its top left corner here, and a colour bar on its right."""
    from matplotlib import colormaps
    from matplotlib.ticker import MaxNLocator

    known = values[np.isfinite(values)]
    whole = bool(np.all(known == np.rint(known)))
    low, high = np.percentile(known, [0, 100] if whole else [1, 99]) if known.size else (0, 1)
    if high - low < 1e-6:
        low, high = low - 0.5, high + 0.5
    shades = colormaps[palette].with_extremes(bad=NO_VALUE)
    height, width = MAP_SIDE * np.array(values.shape) / max(values.shape)
    bar, bottom = left + MAP_SIDE + 0.04, top + MAP_SIDE
    images = {
        (left, left + width, top + height, top): (values - low) / (high - low),
        (bar, bar + 0.07, bottom, top): np.linspace(1, 0, shades.N)[:, None],
    }
    for extent, levels in images.items():
        axes.imshow(shades(levels, bytes=True), extent=extent, aspect="auto", interpolation="none")
    ticks = np.asarray(MaxNLocator(4, integer=whole).tick_values(low, high))
    for tick in ticks[(ticks >= low) & (ticks <= high)]:
        label = f"{tick:.0f}" if whole else f"{round(tick, 9):zg}".replace("-", "−")
        y = bottom - MAP_SIDE * (tick - low) / (high - low)
        axes.text(bar + 0.1, y, label, va="center", size=7)
