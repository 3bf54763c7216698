"""Handing a run's results to the writers of its files, and to its report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.sample import deep_cell_redshifts, wide_cell_redshifts
from phenoz.catalog import Catalog
from phenoz.config.schema import Config
from phenoz.diagnostics import Diagnosis
from phenoz.nz import RedshiftDistribution
from phenoz.photometry import main_band, to_luptitude
from phenoz.pipeline.compress import SurveyNoise, survey_noise
from phenoz.pipeline.deep import DeepCatalog, DeepSample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.painting import Painter
from phenoz.pipeline.scoring import score_run
from phenoz.pipeline.stages import Estimate, FinalNz
from phenoz.pipeline.summarising import (
    named_bias_maps,
    regions_by_column,
    summarise,
    summarise_budget,
)
from phenoz.report.clustering_section import ClusteringView
from phenoz.report.error_section import budget_drawing
from phenoz.report.map_figures import MapView
from phenoz.report.page import Drawing
from phenoz.report.run_page import EarlyFigures, RunView, maps_section, nz_drawing, run_page
from phenoz.report.sample_sections import BinMakeUp, RedshiftSampleView, redshift_drawings
from phenoz.report.weighting_section import weighting_drawing
from phenoz.results.assignments import write_assignments
from phenoz.results.cross_correlations import write_measurement
from phenoz.results.ensembles import write_ensemble, write_modes
from phenoz.results.exports import write_exports
from phenoz.results.map_files import MapCells, write_maps, write_regions
from phenoz.results.per_galaxy import write_per_galaxy
from phenoz.results.summary import LeftOutSummary
from phenoz.results.verdict import export_warning
from phenoz.runtime.disk import write_json
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks

#: Wide galaxies kept with the maps, against which `assign` checks a further catalogue's units.
REFERENCE_ROWS = 2000


def begin_report(
    config: Config, inputs: Inputs, estimate: Estimate, painter: Painter
) -> EarlyFigures | None:
    """Begin the figures that need not wait for the errors, if the run is to have a report."""
    if estimate.weighting is None:
        return None
    painter.begin([weighting_drawing(estimate.weighting)])
    own_maps, deep, maps = config.tomography.own_maps, estimate.deep, []
    cell_bin = None if own_maps else estimate.wide.cell_bin
    for number, pair in enumerate(estimate.pairs, start=1):
        deep_cells, wide_cells = _map_cells(pair)
        views = (
            _map_view(deep_cells, pair.deep.noise, inputs.deep.catalog, None),
            _map_view(wide_cells, pair.wide_map.noise, inputs.wide.catalog, cell_bin),
        )
        maps.append(maps_section(*views, number if own_maps else None, direct=bool(config.spectra)))
        painter.begin(block for block in maps[-1].blocks if isinstance(block, Drawing))
    view = _redshift_view(inputs.deep, deep, estimate.pairs)
    redshifts = list(redshift_drawings(view, named_bias_maps(config.calibrators, deep)))
    painter.begin(redshifts)
    return EarlyFigures(maps, redshifts, estimate.weighting)


def error_drawings(final: FinalNz) -> Iterator[Drawing]:
    """Yield the report's figures that need the errors, but not the modes."""
    yield nz_drawing(final.nz, final.ensemble)
    if final.uncertainty and not final.blended:  # The summary adds blending to the budget.
        yield budget_drawing(summarise_budget(final.uncertainty), clustered=bool(final.clustered))


def write_results(
    folder: Path,
    config: Config,
    inputs: Inputs,
    estimate: Estimate,
    diagnoses: list[Diagnosis],
    left_out: list[LeftOutSummary],
    final: FinalNz,
    workers: Workers,
    painter: Painter,
    early: EarlyFigures | None,
) -> None:
    """Write all the results in the empty `folder`, with a report if that was begun `early`."""
    wide, finish = estimate.wide, config.calibration.postprocessing
    regions = regions_by_column(config.wide.regions, estimate, diagnoses, finish)
    summary = summarise(config, inputs, estimate, diagnoses, left_out, final, regions)
    write_assignments(
        folder / "assignments",
        wide.parts,
        cell_bin=wide.shared_cell_bin,
        map=workers.mapper("Writing assignments"),
    )
    if config.wide.truth is not None:
        counted = (final.clustered or estimate).nz  # True redshifts know nothing of blending.
        summary["score"] = score_run(folder, config, inputs.wide.catalog.table, counted, workers)
    write_json(folder / "summary.json", summary)
    page = None
    if early is not None:
        view = RunView(
            summary,
            final.nz,
            estimate.nz,
            early,
            {name: {r.summary["name"]: r.nz for r in parts} for name, parts in regions.items()},
            final.ensemble,
            _clustering_view(final),
            final.modes,
            (estimate.tested.z, estimate.tested.median) if estimate.tested else None,
        )
        page = run_page(view)
        painter.begin(page.drawings())
    survey = survey_noise(wide, config.wide.area_deg2)
    weight = wide.by_bin(wide.sums.cells.weight)
    _write_nz(folder, config, estimate.nz, final, survey, weight, export_warning(summary))
    write_regions(
        folder / "regions.parquet",
        ((name, r.summary["name"], r.nz) for name, parts in regions.items() for r in parts),
    )
    kept = estimate.subsample.galaxies
    kept = kept.take(lowest_ranks(kept.row, REFERENCE_ROWS, config.seed))
    write_maps(
        folder / "maps",
        *zip(*map(_map_cells, estimate.pairs), strict=True),
        wide_weight=wide.sums.cells.weight.total,
        cell_bin=wide.cell_bin,
        photometry=(kept.flux, kept.flux_err),
        cleaning=estimate.subsample.cleaning,
    )
    write_per_galaxy(folder / "maps", estimate.learnt)
    if page is not None:
        workers.progress("Drawing the report", 0, 1)
        page.drawn(painter.finish(page.drawings())).write(folder)
        workers.progress("Drawing the report", 1, 1)


def _write_nz(
    folder: Path,
    config: Config,
    estimate: RedshiftDistribution,
    final: FinalNz,
    survey: SurveyNoise,
    weight: FloatArray,
    warning: str | None,
) -> None:
    if final.ensemble is not None:
        write_ensemble(folder / "ensemble.npz", final.ensemble)
    if final.modes is not None:
        write_modes(folder / "modes.npz", final.modes)
    if final.uncertainty and (final.clustered or final.blended):
        write_ensemble(folder / "photometric_ensemble.npz", final.uncertainty.ensemble)
    if final.measurements:
        for data in final.measurements.data:
            write_measurement(folder / "clustering" / f"{data.name}.npz", data)
    header = {"NGAL": survey.density, "SIG_E": survey.shape_noise}
    write_exports(
        folder,
        sample=config.sample_kind.name,
        nz=final.nz,
        estimate=estimate,
        ensemble=final.ensemble,
        modes=final.modes,
        shift_stretch=final.shift_stretch,
        per_bin={prefix: each.tolist() for prefix, each in header.items() if each is not None},
        weight=weight,
        warning=warning,
        fits_alone=not config.exports or config.output is None,
    )


def _map_cells(pair: CalibratedPair) -> tuple[MapCells, MapCells]:
    count = np.bincount(pair.deep_map.cell, minlength=pair.sample.n_deep)
    return (
        MapCells(pair.deep_map.som, count, deep_cell_redshifts(pair.sample)),
        MapCells(pair.wide_map.som, pair.wide.count, wide_cell_redshifts(pair.sample)),
    )


def _map_view(
    cells: MapCells, noise: FloatArray, catalog: Catalog, cell_bin: IntArray | None
) -> MapView:
    return MapView(
        cells.som.shape,
        catalog.bands,
        # Luptitudes softened well below the noise: magnitudes, but finite at any flux.
        magnitudes=to_luptitude(cells.som.weights, 0.1 * noise),
        main_band=main_band(catalog.bands, None),
        absolute=catalog.zero_point is not None,
        count=cells.n_galaxies,
        redshifts=cells.redshifts,
        cell_bin=cell_bin,
    )


def _redshift_view(
    catalog: DeepCatalog, deep: DeepSample, pairs: list[CalibratedPair]
) -> RedshiftSampleView:
    bins = []
    for subset, pair in zip(deep.subsets, pairs, strict=True):
        injections = pair.sample.injections
        for index in range(pair.nz.n_bins):
            inside = pair.calibration.cell_bin[injections.wide_cell] == index
            weight = 1.0 * np.bincount(
                injections.galaxy, injections.weight * inside, len(subset.galaxies)
            )
            if (appended := pair.sample.appended) is not None:  # The spectra, beside the survey.
                total = 1.0 * np.bincount(appended, weight)
                weight = ratio(weight, total[1 * appended])
            bins.append(BinMakeUp(subset.galaxies, subset.source, weight))
    sources, ra, dec = deep.sources, deep.galaxies.ra, deep.galaxies.dec
    names = [each.settings.title for each in catalog.redshifts]
    relative = " (relative)" * (catalog.catalog.zero_point is None)
    return RedshiftSampleView(
        names=names + ["p(z)"] * (catalog.density_range is not None),
        photo_z={int(n): sources.z[:, n] for n in np.flatnonzero(~sources.is_spectroscopic)},
        spectra=sources.spectra,
        magnitude=sources.magnitude,
        magnitude_name=f"{deep.bands[catalog.magnitude_band]} magnitude{relative}",
        fields=sources.field_names,
        field=sources.field,
        position=None if ra is None or dec is None else (ra, dec),
        bins=bins,
        direct=deep.wide_rows is not None,
    )


def _clustering_view(final: FinalNz) -> ClusteringView | None:
    if not (final.clustered and final.uncertainty and final.measurements):
        return None
    ensembles = final.uncertainty.ensemble, final.clustered.ensemble
    fits = final.clustered.before, final.clustered.after
    return ClusteringView(ensembles, final.measurements.data, *fits)
