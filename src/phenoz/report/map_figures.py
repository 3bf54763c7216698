"""A map's cells (Campos et al. 2024, Fig 1-3, 11-12; Giannini et al. 2025, Fig 5-6, 15-16)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.cell_statistics import CellRedshifts
from phenoz.report.style import colour

PANELS_PER_ROW = 5
MAX_COLOURS = 15
QUARTILES = {25: "-", 50: "--", 75: ":"}


@dataclass(frozen=True, eq=False)
class MapView:
    """What is drawn of one map. Arrays run over cells, row by row.

    Attributes
    ----------
    magnitudes
        Shape (cells, bands), of the cells' own fluxes.
    main_band
        The band whose magnitude is shown.
    absolute
        Whether the magnitudes are on a known zero point.
    cell_bin
        The tomographic bin of each cell of a source sample's wide map, from 1, with 0 for none.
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
    panels = _panels(view)
    n_rows = -(-len(panels) // PANELS_PER_ROW)
    figure = Figure(figsize=(10.4, 1.9 * n_rows))
    for index, (title, values, palette) in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        left, bottom = column / PANELS_PER_ROW, 1 - (row + 0.97) / n_rows
        axes = figure.add_axes((left, bottom, 0.146, 0.8 / n_rows), xticks=[], yticks=[])
        known = values[np.isfinite(values)]
        whole = bool(np.all(known == np.rint(known)))
        low, high = np.percentile(known, [0, 100] if whole else [1, 99]) if known.size else (0, 1)
        shades = colormaps[palette].with_extremes(bad="0.85")
        image = axes.imshow(
            values.reshape(view.shape), shades, vmin=low, vmax=high, interpolation="nearest"
        )
        axes.set(title=title, frame_on=False)
        bar = figure.add_axes((left + 0.15, bottom, 0.007, 0.8 / n_rows))
        figure.colorbar(image, cax=bar, ticks=MaxNLocator(4, integer=whole))
        bar.tick_params(labelsize=7, length=2)
    return figure


def _panels(view: MapView) -> list[tuple[str, FloatArray, str]]:
    def nonzero(values: IntArray) -> FloatArray:
        return np.where(values > 0, values, np.nan)

    bands = list(view.bands)
    middle = view.main_band
    magnitude = f"{bands[middle]} magnitude" + ("" if view.absolute else " (relative)")
    panels = [
        ("galaxies", nonzero(view.count), "viridis"),
        ("redshifts", nonzero(view.redshifts.count), "viridis"),
        ("mean z", view.redshifts.mean, "plasma"),
        ("σ(z)", view.redshifts.sigma, "magma"),
        (magnitude, view.magnitudes[:, middle], "cividis"),
    ]
    for index, (blue, red) in enumerate(pairwise(bands[: MAX_COLOURS + 1])):
        panels.append((f"{blue} − {red}", -np.diff(view.magnitudes)[:, index], "cividis"))
    if view.cell_bin is not None:
        panels.append(("tomographic bin", nonzero(view.cell_bin), "viridis"))
    return panels


def scatter_figure(deep: MapView, wide: MapView) -> Figure:
    """Draw the redshift scatter of the cells against their mean, and the galaxies that have it."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    cells, galaxies = figure.subplots(1, 2)
    known = np.isfinite(wide.redshifts.sigma)
    sigma = wide.redshifts.sigma[known]
    cells.scatter(wide.redshifts.mean[known], sigma, s=7, color=colour(0), alpha=0.6, lw=0)
    for level, style in QUARTILES.items():
        value = np.percentile(sigma, level)
        cells.axhline(value, color="0.2", lw=0.9, ls=style, label=f"{level}%: {value:.3f}")
    cells.set(xlabel="mean z of the wide cell", ylabel="σ(z | wide cell)")
    cells.set_ylim(bottom=0)
    cells.legend()

    top = max(float(np.nanmax(view.redshifts.sigma)) for view in (deep, wide))
    for index, (name, view) in enumerate({"wide": wide, "deep": deep}.items()):
        known = np.isfinite(view.redshifts.sigma)
        weights = view.count[known] / view.count.sum()
        share, edges = np.histogram(view.redshifts.sigma[known], 30, (0, top), weights=weights)
        galaxies.stairs(share, edges, color=colour(index), lw=1.4, label=f"{name} map")
    galaxies.set(xlabel="σ(z | cell)", ylabel="share of galaxies")
    galaxies.legend()
    return figure
