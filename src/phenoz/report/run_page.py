"""The report of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from phenoz.arrays import FloatArray
from phenoz.modes import Modes
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.plotting import display_edges, nz_figure
from phenoz.report.blending_section import blending_section
from phenoz.report.clustering_section import ClusteringView, clustering_section
from phenoz.report.error_section import limits_section
from phenoz.report.left_out_section import footprint_section, left_out_section
from phenoz.report.map_figures import MapView, cell_scatter_figure, map_figure
from phenoz.report.modes_section import modes_section
from phenoz.report.page import (
    Block,
    Drawing,
    Page,
    PageTable,
    Section,
    check_notices,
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
from phenoz.report.weighting_section import WeightingView, weighting_section
from phenoz.results import text_tables
from phenoz.results.score_tables import describe_score, score_tables
from phenoz.results.summary import Summary
from phenoz.results.verdict import run_verdict

#: What the table of bins says of each of these columns, if it has it.
COLUMN_NOTES = {
    "sigma68": "The width σ68 is half the range that holds the central 68% of a bin.",
    "uncalibrated_fraction": "Uncalibrated is the share of a bin that no galaxy with a redshift "
    "resembles.",
    "n_eff_arcmin2": "n_eff is the density of galaxies, allowing for their weights.",
    "effective_samples": "Effective draws are the independent ones left after clustering.",
    "n_modes": "Modes are the parameters that carry a bin's errors into cosmology. A joint mode "
    "moves every bin, so it counts in each.",
}


@dataclass(frozen=True)
class EarlyFigures:
    """The `maps_section` of each pair of maps, the `redshift_drawings`, and the weighting."""

    maps: Sequence[Section]
    redshifts: Sequence[Drawing]
    weighting: WeightingView


@dataclass(frozen=True, eq=False)
class RunView:
    """What is drawn of a run.

    Attributes
    ----------
    summary
        The content of ``summary.json``.
    nz, ensemble, modes
        The result, with its errors and modes if it has them.
    estimate
        The n(z) from the photometry alone, before any clustering or blending.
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
    estimate: RedshiftDistribution
    early: EarlyFigures
    regions: RegionCurves
    ensemble: Ensemble | None
    clustering: ClusteringView | None
    modes: Modes | None
    photo_z: tuple[FloatArray, FloatArray] | None = None


def run_page(view: RunView) -> Page:
    """Return the page that shows `view`, with its figures yet to be drawn.

    It answers a referee's questions in order: may I use the n(z), what is it, what limits it, and
    what is the evidence.
    """
    summary, checks = view.summary, view.summary["checks"]
    passed = f"{sum(check['passed'] for check in checks)} of {len(checks)} passed."
    evidence = [
        weighting_section(view.early.weighting),
        _score_section(summary),
        replace(checks_section(checks), folded=f"What each check measured. {passed}"),
        clustering_section(summary, view.clustering),
        blending_section(summary),
        redshift_section(summary, view.early.redshifts),
        left_out_section(summary),
        footprint_section(summary),
        photo_z_section(summary, view.photo_z),
        gold_section(summary),
        region_section(summary, view.estimate, view.regions),
        rows_section(summary),
        selection_section(summary),
        modes_section(summary, view.modes, view.ensemble),
        *view.early.maps,
        replace(provenance_section({"this run": summary}), folded="What is needed to repeat it."),
    ]
    sections = [
        _nz_section(summary, view.nz, view.ensemble),
        limits_section(summary),
        Section("The evidence", sections=[section for section in evidence if section]),
    ]
    failures = check_notices([check for check in checks if not check["passed"]])
    subtitle = f"{text_tables.describe_sample(summary)}."
    return Page("Redshift distributions", subtitle, run_verdict(summary), sections, failures)


def nz_drawing(nz: RedshiftDistribution, ensemble: Ensemble | None) -> Drawing:
    """Return the figure of the result."""
    low, high = display_edges(nz)[:2]
    caption = (
        "The redshift distribution, n(z), of each bin. Dotted lines mark the means."
        + " The bands are the 68% and 95% intervals." * bool(ensemble)
        + f" It is drawn in steps of {high - low:.3g}, and nz.fits has the full grid."
    )
    return Drawing(partial(nz_figure, nz, ensemble), "nz", caption)


def _nz_section(summary: Summary, nz: RedshiftDistribution, ensemble: Ensemble | None) -> Section:
    caption = " ".join(text for key, text in COLUMN_NOTES.items() if key in summary["bins"][0])
    blocks: list[Block] = [
        nz_drawing(nz, ensemble),
        PageTable(caption, *text_tables.bin_rows(summary)),
    ]
    caption = "The overlap is 1 for two equal n(z), and 0 for two that share no redshift."
    table = PageTable(caption, *text_tables.overlap_rows(summary))
    overlap = Section("Overlap", [table], folded="How well the bins are kept apart.")
    return Section("The n(z)", blocks, [overlap] * (nz.n_bins > 1))


def _score_section(summary: Summary) -> Section | None:
    if not (score := summary.get("score")):
        return None
    captions = "The challenge ranks each metric in tiers, from 1 (best) to 3.", "Each bin's errors."
    tables = zip(captions, score_tables(score), strict=False)
    blocks = [PageTable(caption, *table) for caption, table in tables]
    return Section("Against the true redshifts", [describe_score(score), *blocks])


def maps_section(deep: MapView, wide: MapView, number: int | None, *, direct: bool) -> Section:
    """Show a pair of maps. Those that serve only one bin have its `number`."""
    sorts = {
        "deep": "the spectra and the survey's galaxies together" if direct else "the deep galaxies",
        "wide": "the survey's galaxies",
    }
    blocks: list[Block] = [
        Drawing(
            partial(map_figure, view),
            f"{name}_map",
            f"The {name} map sorts {sorts[name]} into {view.shape[0]} × {view.shape[1]} cells of "
            "similar colours. Each panel shows one property of the cells, in grey where it is "
            "unknown.",
            number=number,
        )
        for name, view in (("deep", deep), ("wide", wide))
    ]
    caption = (
        "Left: the scatter of redshift within each wide cell, with lines at its quartiles. Right: "
        "the share of galaxies in cells of each scatter. Less scatter means that colours say more "
        "about redshift."
    )
    scatter = Drawing(
        partial(cell_scatter_figure, deep, wide), "cell_scatter", caption, number=number
    )
    title = f"Maps of bin {number}" if number else "Maps"
    return Section(title, [*blocks, scatter], folded="The cells that group galaxies by colour.")
