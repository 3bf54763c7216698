"""The redshift sample's sky, make-up and quality (Giannini et al. 2025, Fig 2-4)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.redshift_sample import NO_CATALOG, quality
from phenoz.report.curves import steps
from phenoz.report.style import NO_VALUE, fill, line, panel_grid, points, short_name, top_legend

NO_REDSHIFT = "no redshift"
MAX_POINTS, MAX_FIELDS = 6000, 12
MAGNITUDE_STEP, MIN_MATCHES = 0.5, 20


@dataclass(frozen=True, eq=False)
class BinMakeUp:
    """A bin's deep galaxies, the catalogue of each one's redshift, and its weight in the bin."""

    galaxies: IntArray
    source: IntArray
    weight: FloatArray


@dataclass(frozen=True, eq=False)
class RedshiftSampleView:
    """What is drawn of the redshift sample. Arrays run over the deep galaxies.

    `photo_z` holds the redshifts of each photometric catalogue, by its place in `names`.
    """

    names: list[str]
    photo_z: dict[int, FloatArray]
    spectra: FloatArray
    magnitude: FloatArray
    magnitude_name: str
    fields: list[str]
    field: IntArray
    position: tuple[FloatArray, FloatArray] | None
    bins: list[BinMakeUp]


def sky_figure(view: RedshiftSampleView) -> Figure | None:
    """Draw each deep field's galaxies, marked by where their redshift comes from."""
    if view.position is None:
        return None
    source = np.full(len(view.field), NO_CATALOG)
    for part in reversed(view.bins):
        known = part.source != NO_CATALOG
        source[part.galaxies[known]] = part.source[known]
    styles = {index: points(index, ls="") for index in range(len(view.names))}
    styles[NO_CATALOG] = {"color": NO_VALUE, "marker": ".", "ls": ""}
    placed = np.isfinite(view.position[0] + view.position[1])
    shown = np.unique(view.field[placed])[:MAX_FIELDS]
    if not shown.size:
        return None
    figure, panels = panel_grid(len(shown), height=2.7)
    for axes, field in zip(panels, shown, strict=True):
        rows = np.flatnonzero(placed & (view.field == field))
        rows = np.random.default_rng(0).permutation(rows)[:MAX_POINTS]
        ra, dec = (values[rows] for values in view.position)
        ra = (ra - ra[0] + 180) % 360 + ra[0] - 180
        for index, style in reversed(styles.items()):  # The best catalogue lies on top.
            own = source[rows] == index
            axes.plot(ra[own], dec[own], ms=2, mew=0.4, rasterized=True, **style)
        axes.set(title=short_name(view.fields[field]), xlabel="RA", ylabel="Dec")
        axes.set_aspect(1 / max(np.cos(np.radians(dec.mean())), 0.1), adjustable="datalim")
        axes.invert_xaxis()
    handles = [Line2D([], [], **style) for style in styles.values()]
    top_legend(figure, handles, [*view.names, NO_REDSHIFT])
    return figure


def make_up_figure(view: RedshiftSampleView) -> Figure:
    """Draw each bin's deep magnitudes, stacked by catalogue."""
    low, high = np.nanpercentile(view.magnitude, [0.05, 99.9])
    edges = np.linspace(low - 0.2, high + 0.2, 41)
    styles: dict[int, dict[str, Any]] = {index: fill(index) for index in range(len(view.names))}
    styles[NO_CATALOG] = {"facecolor": NO_VALUE}
    figure, panels = panel_grid(len(view.bins), height=2.2)
    for number, (axes, part) in enumerate(zip(panels, view.bins, strict=True), start=1):
        magnitude, below = view.magnitude[part.galaxies], np.zeros(len(edges) - 1)
        share = part.weight / max(part.weight.sum(), 1e-300)
        for source, style in styles.items():
            top = below + np.histogram(magnitude, edges, weights=share * (part.source == source))[0]
            corners, (lower, upper) = steps(edges, np.array([below, top]))
            axes.fill_between(corners, lower, upper, **style)
            below = top
        axes.set(title=f"bin {number}", xlabel=short_name(view.magnitude_name), ylim=(0, None))
    panels[0].set_ylabel("share of the bin")
    top_legend(figure, [Patch(**style) for style in styles.values()], [*view.names, NO_REDSHIFT])
    return figure


def quality_figure(view: RedshiftSampleView) -> Figure | None:
    """Draw each photometric catalogue's bias, scatter and outlier rate against magnitude."""
    step = np.floor(view.magnitude / MAGNITUDE_STEP)
    figure, panels = panel_grid(3, height=2.9)
    styles = {index: line(index) | points(index, ms=4) for index in view.photo_z}
    for index, photo_z in view.photo_z.items():
        rows = []
        for value in np.unique(step[np.isfinite(step)]):
            found = quality(photo_z[step == value], view.spectra[step == value])
            if found and found.matches >= MIN_MATCHES:
                rows.append([value + 0.5, found.bias, found.sigma68, 100 * found.outlier_rate])
        if rows:
            centre, *measures = np.transpose(rows)
            for axes, values in zip(panels, measures, strict=True):
                axes.plot(centre * MAGNITUDE_STEP, values, **styles[index])
    if not panels[0].lines:
        return None
    labels = ("median Δz / (1 + z)", "σ68 of Δz / (1 + z)", "outliers (%)")
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xlabel=short_name(view.magnitude_name), ylabel=label)
        axes.axhline(0, color="0.6", lw=0.6)
    handles = [Line2D([], [], **style) for style in styles.values()]
    top_legend(figure, handles, [view.names[index] for index in styles])
    return figure
