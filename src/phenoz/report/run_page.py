"""The report of one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from phenoz.arrays import FloatArray
from phenoz.modes import Modes
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.plotting import display_edges, nz_figure
from phenoz.report.blending_section import blending_section
from phenoz.report.clustering_section import ClusteringView, clustering_section
from phenoz.report.error_section import error_section
from phenoz.report.left_out_section import footprint_section, left_out_section
from phenoz.report.map_figures import MapView, cell_scatter_figure, map_figure
from phenoz.report.modes_section import modes_section
from phenoz.report.page import (
    Block,
    Drawing,
    Page,
    PageTable,
    Section,
    checks_section,
    provenance_section,
)
from phenoz.report.photo_z_section import gold_section, photo_z_section
from phenoz.report.sample_sections import (
    RegionCurves,
    redshift_section,
    region_section,
    rows_section,
    selection_section,
)
from phenoz.results import text_tables
from phenoz.results.score_tables import describe_score, score_tables
from phenoz.results.scorecard import analyses, bias_rows, constraint_rows, describe_scorecard
from phenoz.results.summary import Summary
from phenoz.results.verdict import run_verdict


@dataclass(frozen=True)
class EarlyFigures:
    """The `maps_section` of each pair of maps, and the `redshift_drawings`."""

    maps: Sequence[Section]
    redshifts: Sequence[Drawing]


@dataclass(frozen=True, eq=False)
class RunView:
    """What is drawn of a run.

    Attributes
    ----------
    summary
        The content of ``summary.json``.
    nz, ensemble, modes
        The result, with its errors and modes if it has them.
    early
        The figures that need only the estimate.
    regions
        The n(z) of each region of the wide survey.
    clustering
        None without clustering.
    photo_z
        Redshifts and their photo-z out of fold, if the run learnt a p(z) in the wide bands.
    """

    summary: Summary
    nz: RedshiftDistribution
    early: EarlyFigures
    regions: RegionCurves
    ensemble: Ensemble | None
    clustering: ClusteringView | None
    modes: Modes | None
    photo_z: tuple[FloatArray, FloatArray] | None = None


def run_page(view: RunView) -> Page:
    """Return the page that shows `view`, with its figures yet to be drawn."""
    summary = view.summary
    results = [
        _nz_section(summary, view.nz, view.ensemble),
        _score_section(summary),
        error_section(summary),
        _scorecard_section(summary),
        left_out_section(summary),
        clustering_section(summary, view.clustering),
        blending_section(summary),
        modes_section(summary, view.modes, view.ensemble),
    ]
    diagnostics = [
        rows_section(summary),
        selection_section(summary),
        redshift_section(summary, view.early.redshifts),
        photo_z_section(summary, view.photo_z),
        gold_section(summary),
        footprint_section(summary),
        region_section(summary, view.regions),
        *view.early.maps,
    ]
    sections = [
        checks_section(summary["checks"]),
        Section("Results", sections=[section for section in results if section]),
        Section("Diagnostics", sections=[section for section in diagnostics if section]),
        provenance_section({"this run": summary}),
    ]
    subtitle = f"{text_tables.describe_sample(summary)}."
    return Page("Redshift distributions", subtitle, run_verdict(summary), sections)


def nz_drawing(nz: RedshiftDistribution, ensemble: Ensemble | None) -> Drawing:
    """Return the figure of the result."""
    low, high = display_edges(nz)[:2]
    caption = (
        f"The n(z) of each bin, drawn in steps of {high - low:.3g}; nz.fits has the full grid. "
        "Dotted lines are the means." + " Bands hold 68% and 95% of the draws." * bool(ensemble)
    )
    return Drawing(partial(nz_figure, nz, ensemble), "nz", caption)


def _nz_section(summary: Summary, nz: RedshiftDistribution, ensemble: Ensemble | None) -> Section:
    blocks: list[Block] = [
        nz_drawing(nz, ensemble),
        PageTable(
            "σ68 is half the width of the central 68% of n(z).", *text_tables.bin_rows(summary)
        ),
        PageTable(
            "Uncalibrated weight is that of galaxies which none with a redshift resembles.",
            *text_tables.bin_rows(summary, columns=text_tables.BIN_DETAILS),
        ),
    ]
    caption = "Overlap between bins: 1 for equal n(z), 0 for disjoint ones."
    return Section("n(z)", [*blocks, PageTable(caption, *text_tables.overlap_rows(summary))])


def _scorecard_section(summary: Summary) -> Section | None:
    if not (card := summary.get("cosmology")):
        return None
    caption = "Fisher forecasts, with this sample's n(z) held fixed or marginalised over its draws."
    blocks: list[Block] = [describe_scorecard(card)]
    blocks.append(PageTable(caption, *constraint_rows(analyses(card))))
    if "marginalised" in card:
        caption = (
            "The rms bias from each source of error, in units of each analysis's σ. The total is "
            "of the final draws, after any clustering and blending."
        )
        blocks.append(PageTable(caption, *bias_rows(card)))
    return Section(f"Cost to {card['survey']}", blocks)


def _score_section(summary: Summary) -> Section | None:
    if not (score := summary.get("score")):
        return None
    captions = "The challenge has three tiers, of which 1 is the top.", "The same, bin by bin."
    tables = zip(captions, score_tables(score), strict=False)
    blocks = [PageTable(caption, *table) for caption, table in tables]
    return Section("Against the true redshifts", [describe_score(score), *blocks])


def maps_section(deep: MapView, wide: MapView, number: int | None, *, direct: bool) -> Section:
    """Show a pair of maps. Those of one bin, which has a `number`, are folded away."""
    deep_title = "map of the spectra and the wide galaxies together" if direct else "deep map"
    titles = {"deep": deep_title, "wide": "wide map"}
    blocks: list[Block] = [
        Drawing(
            partial(map_figure, view),
            f"{name}_map",
            f"The {titles[name]}, of {view.shape[0]} × {view.shape[1]} cells. "
            "Pale grey is no value.",
            number=number,
        )
        for name, view in (("deep", deep), ("wide", wide))
    ]
    caption = (
        "Left: the redshift scatter of each wide cell, with its quartiles. Right: how many "
        "galaxies lie in cells of each scatter."
    )
    scatter = Drawing(
        partial(cell_scatter_figure, deep, wide), "cell_scatter", caption, number=number
    )
    title = f"Maps of bin {number}" if number else "Maps"
    return Section(title, [*blocks, scatter], folded=number is not None)
