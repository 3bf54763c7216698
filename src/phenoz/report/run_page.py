"""The report of one run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from phenoz.modes import Modes
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.report import tables
from phenoz.report.clustering_section import ClusteringView, clustering_section
from phenoz.report.error_section import error_section
from phenoz.report.map_figures import MapView, map_figure, scatter_figure
from phenoz.report.modes_section import modes_section
from phenoz.report.nz_figure import display_edges, nz_figure
from phenoz.report.page import Block, Listing, Notice, Picture, Section, Table, render
from phenoz.report.redshift_figures import RedshiftSampleView
from phenoz.report.sample_sections import (
    RegionCurves,
    redshift_section,
    region_section,
    selection_section,
)
from phenoz.report.style import figure_style
from phenoz.uncertainty.redshift_bias import BiasMap


@dataclass(frozen=True, eq=False)
class RunView:
    """What is drawn of a run. `maps` holds the deep and the wide map of each pair."""

    summary: Mapping[str, Any]
    nz: RedshiftDistribution
    maps: Sequence[tuple[MapView, MapView]]
    redshifts: RedshiftSampleView
    regions: RegionCurves
    ensemble: Ensemble | None
    bias_maps: Sequence[tuple[str, BiasMap]]
    clustering: ClusteringView | None
    modes: Modes | None


def run_report(view: RunView) -> str:
    """Return the page's HTML."""
    summary, nz = view.summary, view.nz
    with figure_style():
        sections = [
            _checks(summary),
            _results(summary, nz, view.ensemble),
            error_section(summary, view.bias_maps, view.redshifts.magnitude_name),
            clustering_section(summary, view.clustering),
            modes_section(summary, view.modes, view.ensemble),
            region_section(summary, view.regions),
            _inputs(summary),
            selection_section(summary),
            redshift_section(summary, view.redshifts),
        ]
        for number, (deep, wide) in enumerate(view.maps, start=1):
            title = f"Maps of bin {number}" if summary["sample"] == "lens" else "Maps"
            sections.append(_maps(title, deep, wide))
    used = summary["rows"]["wide"]["used"]
    subtitle = (
        f"{nz.n_bins} {summary['sample']} bins from {used:,} galaxies. "
        f"phenoz {summary['phenoz_version']}, seed {summary['seed']}."
    )
    return render("Redshift distributions", subtitle, [section for section in sections if section])


def _checks(summary: Mapping[str, Any]) -> Section:
    ordered = sorted(summary["checks"], key=lambda check: check["passed"])
    return Section(
        "Checks", [Notice("ok" if c["passed"] else "warning", c["message"]) for c in ordered]
    )


def _results(
    summary: Mapping[str, Any], nz: RedshiftDistribution, ensemble: Ensemble | None
) -> Section:
    low, high = display_edges(nz)[:2]
    return Section(
        "Results",
        [
            Picture.of(
                nz_figure(nz, ensemble),
                f"The n(z) of each bin, drawn in steps of {high - low:.3g}; nz.fits has the full "
                "grid. Dotted lines are the means."
                + " Bands hold 68% and 95% of the draws."
                * bool(ensemble),
            ),
            Table(
                "σ68 is half the width of the central 68% of n(z). Uncalibrated weight lies in "
                "deep cells without redshifts or wide cells without injections.",
                *tables.bin_rows(summary),
            ),
            Table(
                "Overlap between bins: 1 for equal n(z), 0 for disjoint ones.",
                *tables.overlap_rows(summary),
            ),
        ],
    )


def _inputs(summary: Mapping[str, Any]) -> Section:
    counts = dict(summary["rows"])
    for name, own in summary.get("clustering", {}).get("rows", {}).items():
        counts |= {f"{name}: {table.replace('_', ' ')}": count for table, count in own.items()}
    blocks: list[Block] = [
        Table("Every row read.", *tables.count_rows(counts.items()), first_number=2),
    ]
    for name, factors in summary["weights"].items():
        blocks.append(f"Weight of the {name}: {' × '.join(factors) or 'none'}.")
    blocks.append(Listing("Configuration", json.dumps(summary["config"], indent=2)))
    return Section("Inputs", blocks)


def _maps(title: str, deep: MapView, wide: MapView) -> Section:
    blocks: list[Block] = [
        Picture.of(
            map_figure(view),
            f"The {name} map, of {view.shape[0]} × {view.shape[1]} cells. Grey means no value.",
        )
        for name, view in (("deep", deep), ("wide", wide))
    ]
    caption = (
        "Left: the redshift scatter of each wide cell, with its quartiles. Right: how many "
        "galaxies lie in cells of each scatter."
    )
    return Section(title, [*blocks, Picture.of(scatter_figure(deep, wide), caption)])
