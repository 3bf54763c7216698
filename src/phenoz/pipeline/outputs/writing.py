"""Writing all the files of a run's results."""

from pathlib import Path
from typing import Any

import numpy as np

from phenoz.pipeline.diagnosis import Diagnosis
from phenoz.pipeline.findings import Findings
from phenoz.pipeline.outputs.cell_tables import map_views, write_cell_tables
from phenoz.pipeline.outputs.redshift_tables import redshift_view
from phenoz.pipeline.outputs.region_tables import regions_by_column, write_regions
from phenoz.pipeline.outputs.summary import summarise
from phenoz.pipeline.products import Products
from phenoz.pipeline.survey.assignments import write_assignments
from phenoz.report.clustering_section import ClusteringView
from phenoz.report.map_figures import MapView
from phenoz.report.run_page import RunView, run_report
from phenoz.results.cross_correlations import write_measurement
from phenoz.results.ensembles import write_ensemble, write_modes
from phenoz.results.exports import write_exports
from phenoz.runtime.disk import write_json
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks

#: Wide galaxies kept with the maps, against which `assign` checks a further catalogue's units.
REFERENCE_ROWS = 2000
HEADER_KEYS = {"NGAL": "n_eff_arcmin2", "SIG_E": "shape_noise"}


def write_results(
    products: Products,
    diagnoses: list[Diagnosis],
    findings: Findings,
    workers: Workers,
    folder: Path,
) -> None:
    """Write the results in the empty `folder`."""
    regions, views = regions_by_column(products, diagnoses), map_views(products)
    summary = summarise(products, diagnoses, regions, findings)
    write_json(folder / "summary.json", summary)
    _write_findings(products, findings, summary, folder)
    write_regions(regions, folder / "regions.parquet")

    _write_maps(products, views, folder / "maps")
    parts = [products.wide_cells.folder / name for name in products.wide_cells.value.parts]
    write_assignments(parts, products.wide_maps, products.cell_bin, workers, folder / "assignments")

    if products.config.report:
        workers.progress("Drawing the report", 0, 1)
        curves = {column: {r.name: r.nz for r in parts} for column, parts in regions.items()}
        view = RunView(
            summary,  # type: ignore[arg-type]
            findings.nz,
            views,
            redshift_view(products),
            curves,
            findings.ensemble,
            products.bias_maps,
            _clustering_view(findings),
            findings.modes,
        )
        run_report(view, folder)
        workers.progress("Drawing the report", 1, 1)


def _write_findings(
    products: Products, findings: Findings, summary: dict[str, Any], folder: Path
) -> None:
    nz, ensemble = findings.nz, findings.ensemble
    if ensemble is not None:
        write_ensemble(folder / "ensemble.npz", ensemble)
    if findings.modes is not None:
        write_modes(folder / "modes.npz", findings.modes)
    if findings.clustered and findings.uncertainty:
        write_ensemble(folder / "photometric_ensemble.npz", findings.uncertainty.ensemble)
        for data in findings.measurements:
            write_measurement(folder / "clustering" / f"{data.name}.npz", data)
    write_exports(
        folder,
        sample=summary["sample"],
        nz=nz,
        estimate=products.nz,
        ensemble=ensemble,
        modes=findings.modes,
        shift_stretch=findings.shift_stretch,
        per_bin=_header(summary),
    )


def _clustering_view(findings: Findings) -> ClusteringView | None:
    found, errors = findings.clustered, findings.uncertainty
    if found is None or errors is None:
        return None
    ensembles = errors.ensemble, found.ensemble
    return ClusteringView(ensembles, findings.measurements, found.before, found.after)


def _write_maps(products: Products, views: list[tuple[MapView, MapView]], folder: Path) -> None:
    folder.mkdir()
    write_cell_tables(products, views, folder)
    wide = products.subsample.galaxies
    wide = wide.take(lowest_ranks(wide.row, REFERENCE_ROWS, products.config.seed))
    np.savez(folder / "wide_photometry.npz", flux=wide.flux, flux_err=wide.flux_err)
    for number, pair in enumerate(products.pairs, start=1):
        pair.deep_map.som.save(folder / f"deep_{number}.npz")
        products.wide_maps.maps[number - 1].save(folder / f"wide_{number}.npz")
    if products.subsample.cleaning is not None:
        products.subsample.cleaning.som.save(folder / "cleaning.npz")


def _header(summary: dict[str, Any]) -> dict[str, list[float]]:
    bins = summary["bins"]
    present = {prefix: key for prefix, key in HEADER_KEYS.items() if key in bins[0]}
    return {prefix: [entry[key] for entry in bins] for prefix, key in present.items()}
