"""The report's sections on the rows read, the lens selection, the redshifts and the regions."""

from collections.abc import Mapping, Sequence
from typing import Any

from phenoz.nz import RedshiftDistribution
from phenoz.report import tables
from phenoz.report.error_figures import bias_figure
from phenoz.report.nz_figure import overlay_figure
from phenoz.report.page import Block, Section, Table
from phenoz.report.picture import Picture
from phenoz.report.redshift_figures import (
    RedshiftSampleView,
    make_up_figure,
    quality_figure,
    sky_figure,
)
from phenoz.uncertainty.redshift_bias import BiasMap

STEPS = {"magnitude_cut": "magnitude cut", "star_cut": "star cut", "som_cleaning": "SOM cleaning"}

#: For each column that splits the survey, each region's n(z) by bin.
RegionCurves = Mapping[str, Mapping[str, Sequence[RedshiftDistribution | None]]]


def rows_section(summary: Mapping[str, Any]) -> Section:
    """Show what became of every row, and what weighs it."""
    counts = dict(summary["rows"])
    for name, own in summary.get("clustering", {}).get("rows", {}).items():
        counts |= {f"{name}: {table.replace('_', ' ')}": count for table, count in own.items()}
    table = Table("Every row read.", *tables.count_rows(counts.items()), first_number=2)
    weights = [
        f"Weight of the {name}: {' × '.join(factors) or 'none'}."
        for name, factors in summary["weights"].items()
    ]
    return Section("Rows and weights", [table, *weights])


def redshift_section(
    summary: Mapping[str, Any], view: RedshiftSampleView, bias_maps: Sequence[tuple[str, BiasMap]]
) -> Section:
    """Show where the redshifts come from, and how good they are."""
    counts, catalogs = summary["redshifts"], summary["redshift_catalogs"]
    blocks: list[Block] = [
        f"Of the deep galaxies used, {counts['known']:,} have a redshift and "
        f"{counts['unknown'] + counts['impossible']:,} have none."
    ]
    if catalogs:
        header, rows = tables.count_rows([(entry["name"], entry["rows"]) for entry in catalogs])
        blocks.append(Table("The catalogues, best first.", header, rows, first_number=2))
        header = ["catalogue", *tables.bin_headings(summary)]
        rows = [[entry["name"], *(f"{s:.1%}" for s in entry["share"])] for entry in catalogs]
        blocks.append(Table("Each catalogue's share of each n(z).", header, rows))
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
        caption = "Photo-z against spectra, in Δz / (1 + z). An outlier is off by over 0.1."
        blocks.append(Table(caption, ["catalogue", "spectra", "bias", "σ68", "outliers"], tested))
    return Section("Redshift sample", [*blocks, *_redshift_pictures(view, bias_maps)])


def _redshift_pictures(
    view: RedshiftSampleView, bias_maps: Sequence[tuple[str, BiasMap]]
) -> list[Picture]:
    figures = {
        "photo_z_quality": (quality_figure(view), "The same, by deep magnitude."),
        "photo_z_bias": (
            bias_figure(bias_maps, view.magnitude_name) if bias_maps else None,
            "Photo-z less spectroscopic z. Cells with under 10 spectra copy the nearest.",
        ),
        "redshift_make_up": (
            make_up_figure(view),
            "Each bin's deep galaxies, weighted by their injections in it.",
        ),
        "deep_fields": (
            sky_figure(view),
            "The deep fields, thinned to at most 6,000 galaxies each.",
        ),
    }
    return [Picture.of(figure, kind, text) for kind, (figure, text) in figures.items() if figure]


def selection_section(summary: Mapping[str, Any]) -> Section | None:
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
    caption = "Wide galaxies removed, as a share of those that reached each step."
    blocks: list[Block] = [Table(caption, header, rows)]
    if cleaning := selection.get("cleaning"):
        n_rows, n_columns = cleaning["shape"]
        blocks.append(
            f"The cleaning removed {len(cleaning['cells'])} cells of a {n_rows} × {n_columns} map."
        )
    return Section("Selection", [*blocks, "The injections passed the same cuts."])


def region_section(summary: Mapping[str, Any], curves: RegionCurves) -> Section | None:
    """Show the n(z) of each region beside the whole survey's."""
    blocks: list[Block] = []
    whole = [entry["mean_z"] for entry in summary["bins"]]
    for number, (column, regions) in enumerate(summary.get("regions", {}).items(), start=1):
        header = [column, "injections", "galaxies", *tables.bin_headings(summary)]
        rows = [
            [
                region["name"],
                "its own" if region["own_injections"] else "all",
                f"{sum(region['n_galaxies']):,}",
            ]
            + [
                "" if z is None else f"{z - mean:+.4f}"
                for z, mean in zip(region["mean_z"], whole, strict=True)
            ]
            for region in regions
        ]
        caption = "Each region's mean z, less the whole survey's. Its own injections add noise."
        blocks.append(Table(caption, header, rows, first_number=2))
        figure = overlay_figure(curves[column])
        blocks.append(Picture.of(figure, "nz_by_region", f"n(z) by {column}.", number=number))
    return Section("Regions", blocks) if blocks else None
