"""The report's sections on the redshift sample, the lens selection and the regions."""

from collections.abc import Mapping, Sequence
from typing import Any

from phenoz.nz import RedshiftDistribution
from phenoz.report import tables
from phenoz.report.nz_figure import overlay_figure
from phenoz.report.page import Block, Picture, Section, Table
from phenoz.report.redshift_figures import (
    RedshiftSampleView,
    make_up_figure,
    quality_figure,
    sky_figure,
)

STEPS = {"magnitude_cut": "magnitude cut", "star_cut": "star cut", "som_cleaning": "SOM cleaning"}

#: For each column that splits the survey, each region's n(z) by bin.
RegionCurves = Mapping[str, Mapping[str, Sequence[RedshiftDistribution | None]]]


def redshift_section(summary: Mapping[str, Any], view: RedshiftSampleView) -> Section:
    """Show where the redshifts come from, and how good they are."""
    counts, catalogs = summary["redshifts"], summary["redshift_catalogs"]
    blocks: list[Block] = [
        f"Of the deep galaxies used, {counts['known']:,} have a redshift and "
        f"{counts['unknown'] + counts['impossible']:,} have none."
    ]
    if catalogs:
        header, rows = tables.count_rows([(entry["name"], entry["rows"]) for entry in catalogs])
        blocks.append(Table("The catalogues, best first.", header, rows, first_number=2))
        header = ["catalogue", *(f"bin {n + 1}" for n in range(len(summary["bins"])))]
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
    figures = {
        "The same, by deep magnitude.": quality_figure(view),
        "Each bin's deep galaxies, weighted by their injections in it.": make_up_figure(view),
        "The deep fields, thinned to at most 6,000 galaxies each.": sky_figure(view),
    }
    blocks += [Picture.of(figure, caption) for caption, figure in figures.items() if figure]
    return Section("Redshift sample", blocks)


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
        rows_, columns = cleaning["shape"]
        blocks.append(
            f"The cleaning removed {len(cleaning['cells'])} cells of a {rows_} × {columns} map."
        )
    return Section("Selection", [*blocks, "The injections passed the same cuts."])


def region_section(summary: Mapping[str, Any], curves: RegionCurves) -> Section | None:
    """Show the n(z) of each region beside the whole survey's."""
    blocks: list[Block] = []
    whole = [entry["mean_z"] for entry in summary["bins"]]
    for column, regions in summary.get("regions", {}).items():
        header = [column, "injections", "galaxies", *(f"bin {n + 1}" for n in range(len(whole)))]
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
        blocks.append(Picture.of(overlay_figure(curves[column]), f"n(z) by {column}."))
    return Section("Regions", blocks) if blocks else None
