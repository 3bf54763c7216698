"""The report's sections on the rows read, the lens selection, the redshifts and the regions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.redshifts import NO_CATALOG, quality
from phenoz.nz import RedshiftDistribution
from phenoz.plotting import (
    NO_VALUE,
    PALETTES,
    fill,
    grid_figure,
    line,
    overlay_figure,
    panel_grid,
    points,
    short_name,
    steps,
    top_legend,
)
from phenoz.report.page import Block, Drawing, PageTable, Section
from phenoz.results import text_tables
from phenoz.results.summary import Summary
from phenoz.uncertainty.redshift_bias import MIN_MATCHES, BiasMap

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_REDSHIFT = "no redshift"
SURVEY_LINE: dict[str, Any] = {"color": "0.15", "lw": 1.0}
MAX_POINTS, MAX_FIELDS = 6000, 12
#: The quality of photo-z is drawn in steps of magnitude that hold at least so many spectra.
MAGNITUDE_STEP, MIN_SPECTRA = 0.5, 20

STEPS = {"magnitude_cut": "magnitude cut", "star_cut": "star cut", "som_cleaning": "SOM cleaning"}

#: For each column that splits the survey, each region's n(z) by bin.
RegionCurves = Mapping[str, Mapping[str, Sequence[RedshiftDistribution | None]]]
#: A field's name, and the RA, Dec and redshift catalogue of those of its galaxies that are drawn.
_Field = tuple[str, FloatArray, FloatArray, IntArray]


@dataclass(frozen=True, eq=False)
class BinMakeUp:
    """The deep galaxies that calibrate one bin. Arrays have shape (those galaxies,).

    Attributes
    ----------
    galaxies
        Their places among all the deep galaxies.
    source
        The catalogue of each one's redshift, as an index of the view's `names`, or `NO_CATALOG`.
    weight
        The summed weight of each one's injections in the bin.
    """

    galaxies: IntArray
    source: IntArray
    weight: FloatArray


@dataclass(frozen=True, eq=False)
class RedshiftSampleView:
    """What is drawn of the redshift sample. Arrays have shape (deep galaxies,).

    Attributes
    ----------
    names
        The catalogues of redshifts, best first.
    photo_z
        The redshifts of each photometric catalogue, by its place in `names`.
    spectra
        Spectroscopic redshifts, NaN where there is none.
    magnitude, magnitude_name
        Magnitudes in the main band, and their axis's label.
    fields, field
        The deep fields' names, and each galaxy's place among them.
    position
        Right ascension and declination in degrees, if they are known.
    bins
        One for each tomographic bin.
    direct
        Whether the galaxies without a redshift are the wide sample's, and no part of the spectra.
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
    direct: bool = False


def rows_section(summary: Summary) -> Section:
    """Show what became of every row, and what weighs it."""
    counts = dict(summary["rows"])
    references = summary["clustering"]["rows"] if "clustering" in summary else {}
    for name, catalogs in references.items():
        counts |= {f"{name}: {kind.replace('_', ' ')}": count for kind, count in catalogs.items()}
    table = PageTable(
        "The rows of each catalogue, and why some were dropped.",
        *text_tables.count_rows(counts.items()),
        first_number=2,
    )
    weights = [
        f"Each row of the {name} is weighted by: {' × '.join(factors)}."
        if factors
        else f"The configuration gives no weights for the {name}."
        for name, factors in summary["weights"].items()
    ]
    return Section("Rows and weights", [table, *weights], folded="What became of every row.")


def selection_section(summary: Summary) -> Section | None:
    """Show what each step of a lens selection removed from each bin."""
    if not (selection := summary.get("selection")):
        return None
    rows = []
    for index, entry in enumerate(summary["bins"]):
        removed = [counts[index] for counts in selection["removed"].values()]
        left = entry["n_galaxies"] + sum(removed)
        row = [str(index + 1), f"{left:,}"]
        for count in removed:
            row.append(f"{count:,} ({count / left:.1%})")
            left -= count
        rows.append([*row, f"{left:,}"])
    header = ["bin", "before", *(STEPS[step] for step in selection["removed"]), "after"]
    caption = "The galaxies that each cut removed, and their share of those that reached it."
    blocks: list[Block] = [PageTable(caption, header, rows)]
    if cleaning := selection.get("cleaning"):
        n_rows, n_columns = cleaning["shape"]
        blocks.append(
            f"The cleaning removed {len(cleaning['cells'])} cells of a {n_rows} × {n_columns} map."
        )
    blocks.append("The galaxies that calibrate the bins passed the same cuts.")
    return Section("Selection", blocks, folded="What each cut removed from the lenses.")


def redshift_section(summary: Summary, drawings: Sequence[Drawing]) -> Section:
    """Show where the redshifts come from, and how good they are, with the `redshift_drawings`."""
    counts, catalogs = summary["redshifts"], summary["redshift_catalogs"]
    blocks: list[Block] = [
        f"Of the {'spectra' if summary['config'].get('spectra') else 'deep galaxies'} used, "
        f"{counts['known']:,} have a redshift and "
        f"{counts['unknown'] + counts['impossible']:,} have none."
    ]
    if catalogs:
        header, rows = text_tables.count_rows(
            [(entry["name"], entry["rows"]) for entry in catalogs]
        )
        caption = "The catalogues of redshifts. A galaxy takes the first that has one for it."
        blocks.append(PageTable(caption, header, rows, first_number=2))
        header = ["catalogue", *text_tables.bin_headings(summary)]
        rows = [[entry["name"], *(f"{s:.1%}" for s in entry["share"])] for entry in catalogs]
        blocks.append(
            PageTable("The share of each bin that each catalogue calibrates.", header, rows)
        )
    tested = [
        [
            entry["name"],
            f"{q['matches']:,}",
            f"{q['bias']:+.4f}",
            f"{q['sigma68']:.4f}",
            f"{q['outlier_rate']:.1%}",
        ]
        for entry in catalogs
        if (q := entry["against_spectra"])
    ]
    if tested:
        caption = (
            "Each photo-z catalogue's errors, Δz / (1 + z), for its galaxies that also have "
            "spectra. The bias is their median, and an outlier is off by over 0.1."
        )
        blocks.append(
            PageTable(caption, ["catalogue", "spectra", "bias", "σ68", "outliers"], tested)
        )
    return Section("Redshift sample", [*blocks, *drawings], folded="Where the redshifts come from.")


def region_section(
    summary: Summary, estimate: RedshiftDistribution, curves: RegionCurves
) -> Section | None:
    """Show the n(z) of each region beside the whole survey's photometric `estimate`."""
    blocks: list[Block] = []
    for number, (column, regions) in enumerate(summary.get("regions", {}).items(), start=1):
        header = [column, "injections", "galaxies", *text_tables.bin_headings(summary)]
        rows = [
            [
                region["name"],
                "its own" if region["own_injections"] else "all",
                f"{sum(region['n_galaxies']):,}",
            ]
            + [
                "" if z is None else f"{z - mean:+.4f}"
                for z, mean in zip(region["mean_z"], estimate.mean, strict=True)
            ]
            for region in regions
        ]
        caption = (
            "Each region's mean redshift, less the whole survey's, both from the photometry alone. "
            "A region that is calibrated by its own injections has fewer of them, so its means are "
            "noisier."
        )
        blocks.append(PageTable(caption, header, rows, first_number=2))
        draw = partial(overlay_figure, curves[column])
        blocks.append(Drawing(draw, "nz_by_region", f"The n(z) by {column}.", number=number))
    folded = "How the n(z) varies across the survey."
    return Section("Regions", blocks, folded=folded) if blocks else None


def redshift_drawings(
    view: RedshiftSampleView, bias_maps: Sequence[tuple[str, BiasMap]]
) -> Iterator[Drawing]:
    """Yield the figures of the redshift sample. Each holds little, however many the galaxies."""
    labels = view.names, view.magnitude_name
    if any((curves := _qualities(view)).values()):
        draw = partial(_quality_figure, curves, *labels)
        yield Drawing(draw, "photo_z_quality", "The photo-z errors against spectra, by magnitude.")
    if bias_maps:
        yield Drawing(
            partial(_bias_figure, bias_maps, view.magnitude_name),
            "photo_z_bias",
            "Photo-z less spectroscopic redshift, in cells of magnitude and photo-z. Cells with "
            "under 10 spectra copy the nearest cell that has enough.",
        )
    yield Drawing(
        partial(_make_up_figure, *_make_up(view), *labels, direct=view.direct),
        "redshift_make_up",
        "The magnitudes of each bin's spectra before any weighting, and of the survey's galaxies."
        if view.direct
        else "The magnitudes of each bin's deep galaxies, by where their redshifts come from. "
        "They are weighted by their injections in the bin.",
    )
    if fields := _thinned_fields(view):
        caption = "The fields on the sky, thinned to at most 6,000 galaxies each."
        yield Drawing(partial(_sky_figure, fields, view.names), "deep_fields", caption)


def _qualities(view: RedshiftSampleView) -> dict[int, list[list[float]]]:
    """Return each photometric catalogue's rows of a step of magnitude and its three measures."""
    curves: dict[int, list[list[float]]] = {index: [] for index in view.photo_z}
    known = np.flatnonzero(np.isfinite(view.spectra) & np.isfinite(view.magnitude))
    step = np.floor(view.magnitude[known] / MAGNITUDE_STEP)
    for value in np.unique(step):
        inside = known[step == value]
        for index, rows in curves.items():
            tested = quality(view.photo_z[index][inside], view.spectra[inside])
            if tested and tested.matches >= MIN_SPECTRA:
                rows.append([value + 0.5, tested.bias, tested.sigma68, 100 * tested.outlier_rate])
    return curves


def _quality_figure(
    curves: Mapping[int, list[list[float]]], names: list[str], magnitude_name: str
) -> Figure:
    """Draw each photometric catalogue's bias, scatter and outlier rate against magnitude."""
    from matplotlib.lines import Line2D

    figure, panels = panel_grid(3, height=2.9)
    styles = {index: line(index) | points(index, ms=4) for index in curves}
    for index, rows in curves.items():
        if rows:
            centre, *measures = np.transpose(rows)
            for axes, values in zip(panels, measures, strict=True):
                axes.plot(centre * MAGNITUDE_STEP, values, **styles[index])
    labels = ("median Δz / (1 + z)", "σ68 of Δz / (1 + z)", "outliers (%)")
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xlabel=short_name(magnitude_name), ylabel=label)
        axes.axhline(0, color="0.6", lw=0.6)
    handles = [Line2D([], [], **style) for style in styles.values()]
    top_legend(figure, handles, [names[index] for index in styles])
    return figure


def _bias_figure(maps: Sequence[tuple[str, BiasMap]], magnitude_name: str) -> Figure:
    """Draw each catalogue's spectra, bias and scatter in cells of magnitude and photo-z."""
    from matplotlib import colormaps
    from matplotlib.colors import LogNorm, Normalize
    from matplotlib.ticker import MaxNLocator

    figure = grid_figure(len(maps), 3, height=2.6)
    for row, (name, bias_map) in zip(
        figure.subplots(len(maps), 3, squeeze=False), maps, strict=True
    ):
        reach = max(np.percentile(np.abs(bias_map.bias), 95), 1e-3)
        matches = np.where(bias_map.matches >= MIN_MATCHES, bias_map.matches, np.nan)
        panels = {
            "spectra": (matches, "count", LogNorm(MIN_MATCHES, max(bias_map.matches.max(), 100))),
            "median Δz": (bias_map.bias, "signed", Normalize(-reach, reach)),
            "scatter of Δz": (
                bias_map.scatter,
                "scatter",
                Normalize(0, max(bias_map.scatter.max(), 1e-3)),
            ),
        }
        for axes, (title, (values, palette, norm)) in zip(row, panels.items(), strict=True):
            shades = colormaps[PALETTES[palette]].with_extremes(bad=NO_VALUE)
            mesh = axes.pcolormesh(
                bias_map.z_edges,
                bias_map.magnitude_edges,
                values,
                cmap=shades,
                norm=norm,
                rasterized=True,
            )
            axes.set(
                title=f"{short_name(name, 18)}: {title}",
                xlabel="photo-z",
                ylabel=short_name(magnitude_name),
            )
            axes.locator_params(nbins=4)
            ticks = None if isinstance(norm, LogNorm) else MaxNLocator(4, steps=[1, 2, 5])
            bar = figure.colorbar(mesh, ax=axes, ticks=ticks, format="%g", pad=0.03, fraction=0.22)
            bar.minorticks_off()
    return figure


def _make_up(view: RedshiftSampleView) -> tuple[FloatArray, FloatArray]:
    """Return edges of magnitude, and shares by bin, catalogue (`NO_CATALOG` last) and step."""
    low, high = np.nanpercentile(view.magnitude, [0.05, 99.9])
    edges, heights = np.linspace(low - 0.2, high + 0.2, 41), []
    for part in view.bins:
        used = np.flatnonzero(part.weight)
        magnitude, source = view.magnitude[part.galaxies[used]], part.source[used]
        share = part.weight[used] if view.direct else ratio(part.weight[used], part.weight.sum())
        masks = (source == index for index in (*range(len(view.names)), NO_CATALOG))
        heights.append([np.histogram(magnitude[m], edges, weights=share[m])[0] for m in masks])
    return edges, np.array(heights)


def _make_up_figure(
    edges: FloatArray, heights: FloatArray, names: list[str], magnitude_name: str, *, direct: bool
) -> Figure:
    """Draw each bin's deep magnitudes, stacked by catalogue."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    styles: dict[int, dict[str, Any]] = {index: fill(index) for index in range(len(names))}
    styles[NO_CATALOG] = {"facecolor": NO_VALUE}
    figure, panels = panel_grid(len(heights), height=2.2)
    for number, (axes, stack) in enumerate(zip(panels, heights, strict=True), start=1):
        below = np.zeros(len(edges) - 1)
        for (source, style), height in zip(styles.items(), stack, strict=True):
            if direct and source == NO_CATALOG:
                axes.stairs(height, edges, **SURVEY_LINE)
                continue
            top = below + height
            corners, (lower, upper) = steps(edges, np.array([below, top]))
            axes.fill_between(corners, lower, upper, **style)
            below = top
        axes.set(title=f"bin {number}", xlabel=short_name(magnitude_name), ylim=(0, None))
    panels[0].set_ylabel("share of the bin")
    *handles, last = (Patch(**style) for style in styles.values())
    rest = (Line2D([], [], **SURVEY_LINE), "wide sample") if direct else (last, NO_REDSHIFT)
    top_legend(figure, [*handles, rest[0]], [*names, rest[1]])
    return figure


def _thinned_fields(view: RedshiftSampleView) -> list[_Field]:
    if view.position is None:
        return []
    source = np.full(len(view.field), NO_CATALOG)
    for part in reversed(view.bins):
        known = part.source != NO_CATALOG
        source[part.galaxies[known]] = part.source[known]
    (ra, dec), fields = view.position, []
    placed = np.isfinite(ra + dec)
    for field in np.unique(view.field[placed])[:MAX_FIELDS]:
        rows = np.flatnonzero(placed & (view.field == field))
        rows = np.random.default_rng(0).permutation(rows)[:MAX_POINTS]
        fields.append((view.fields[field], ra[rows], dec[rows], source[rows]))
    return fields


def _sky_figure(fields: list[_Field], names: list[str]) -> Figure:
    """Draw each deep field's galaxies, marked by where their redshift comes from."""
    from matplotlib.lines import Line2D

    styles = {index: points(index, ls="") for index in range(len(names))}
    styles[NO_CATALOG] = {"color": NO_VALUE, "marker": ".", "ls": ""}
    figure, panels = panel_grid(len(fields), height=2.7)
    for axes, (name, ra, dec, source) in zip(panels, fields, strict=True):
        ra = (ra - ra[0] + 180) % 360 + ra[0] - 180
        for index, style in reversed(styles.items()):  # The best catalogue lies on top.
            marked = source == index
            axes.plot(ra[marked], dec[marked], ms=2, mew=0.4, rasterized=True, **style)
        axes.set(title=short_name(name), xlabel="RA", ylabel="Dec")
        axes.set_aspect(1 / max(np.cos(np.radians(dec.mean())), 0.1), adjustable="datalim")
        axes.invert_xaxis()
        axes.locator_params(axis="x", nbins=3)
    handles = [Line2D([], [], **style) for style in styles.values()]
    top_legend(figure, handles, [*names, NO_REDSHIFT])
    return figure
