"""Putting a further catalogue, such as a sheared copy, on a finished run's maps and bins."""

import shutil
from collections.abc import Mapping
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.table import OpenTables
from phenoz.config.loading import read_source, validate
from phenoz.config.samples import WideConfig, for_further_catalog
from phenoz.config.schema import ComputeConfig, Config
from phenoz.diagnostics import Occupancy
from phenoz.errors import InputError
from phenoz.parallel import Progress, no_progress
from phenoz.photometry import same_bands
from phenoz.pipeline.inputs import open_wide
from phenoz.pipeline.provenance import Watch
from phenoz.pipeline.reader import SurveyReader
from phenoz.pipeline.refusals import (
    COMPARED_ROWS,
    refuse_other_cells,
    refuse_other_units,
    refuse_swapped_bands,
)
from phenoz.pipeline.wide import BinnedSample, CellSums, ExpectedBins, WideMaps, assign_survey
from phenoz.results.assignments import write_assignments
from phenoz.results.reading import Results
from phenoz.results.summary import FORMAT_VERSION, AssignedSummary
from phenoz.runtime.disk import MARKER, strict_json, write_json
from phenoz.runtime.folder import claim, replacing
from phenoz.runtime.job_notes import note_digests, note_origin, recall_digests
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers, check_device, start_workers, take_role
from phenoz.settings import Origin
from phenoz.simd.devices import Device
from phenoz.version import __version__

OUTPUTS = ("assigned.json", "assignments")
#: Holds the finished chunks of a job that has not ended.
UNFINISHED = Path(MARKER, "store")


def assign(
    run: str | PathLike[str] | Results,
    catalog: Any,
    *,
    output: str | PathLike[str],
    settings: Mapping[str, Any] | None = None,
    compute: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> AssignedSummary:
    """Put a further catalogue on a finished run's wide maps and bins, resuming if it was stopped.

    Parameters
    ----------
    run
        The run's output folder, or its `Results`.
    catalog
        A file, a glob, a folder or a table in memory. It is read as the run's wide sample was.
    output
        The folder to write ``assignments/`` and ``assigned.json`` in.
    settings
        The keys of ``wide`` that differ for this catalogue.
    compute
        The keys of a configuration's ``compute``.
    executor, progress
        As for `run`.

    Returns
    -------
    dict
        The content of ``assigned.json``.
    """
    compute_config = validate(ComputeConfig, compute or {}, Path.cwd())
    take_role(compute_config, executor)
    results, output = (
        run if isinstance(run, Results) else Results.open(run),
        Path(output).absolute(),
    )
    if (output / "summary.json").exists():
        raise InputError(
            f"{output} holds a run's own assignments. Choose another folder.", key="output"
        )
    place = {"path" if isinstance(catalog, str | PathLike) else "table": catalog}
    changes, origin = read_source({"wide": {**(settings or {}), **place}})
    wide, reader = open_further(results, changes["wide"])
    table = reader.catalog.table
    patterns = {table.key: wide.path} if isinstance(wide.path, str) else {}
    watch = Watch.begin(patterns, output).with_links([table])
    with (
        claim(output, OUTPUTS, inputs=watch.files),
        start_workers(compute_config, executor, progress, output, [table]) as workers,
    ):
        check_device(compute_config.device, workers)
        recall_digests(results.folder or output)
        note_digests(output, watch.files, compute_config.worker_count, progress)
        store = Store(output / UNFINISHED, watch.require_unchanged)
        with replacing(output, OUTPUTS) as staging:
            sums = _write(staging, store, results, wide, reader, compute_config.device, workers)
            summary = _summarise(results, sums, reader, _as_written(wide, results, origin))
            write_json(staging / "assigned.json", summary)
            watch.require_unchanged()
            note_origin(output, origin.folder)
        shutil.rmtree(store.folder)
    return summary


def open_further(results: Results, changes: dict[str, Any]) -> tuple[WideConfig, SurveyReader]:
    """Open the catalogue as the run's wide sample was, and refuse one in other units or bands."""
    recorded = results.config
    config = validate(Config, recorded, Path.cwd(), recorded=True)
    wide = validate(WideConfig, for_further_catalog(changes, recorded["wide"]), Path.cwd())
    if not same_bands(wide.bands, bands := config.wide.bands):
        raise InputError(f"the run's wide map needs {bands}", key="bands")
    reader = open_wide(wide, config, OpenTables(), training=False)
    reader = reader.after_learning(results.cleaning, results.per_galaxy, config.writes_photo_z)
    if (reader.catalog.zero_point is None) != (results.summary["flux_zero_point"] is None):
        raise InputError(
            "Only one of this catalogue and the run's wide sample has a known zero point, so "
            "their fluxes cannot be compared. Set zero_point for both, or for neither."
        )
    if wide.check_photometry:
        first = reader.read(reader.catalog.table.chunks(COMPARED_ROWS)[0])
        refuse_swapped_bands(first, results.wide_photometry, bands, key=str(wide.path))
        refuse_other_units(first, results.wide_photometry, bands, key=str(wide.path))
    return wide, reader


def _write(
    folder: Path,
    store: Store,
    results: Results,
    wide: WideConfig,
    reader: SurveyReader,
    device: Device,
    workers: Workers,
) -> CellSums:
    """Write the assignments in `folder`. The `store` keeps finished chunks until then."""
    maps = WideMaps([entry["label"] for entry in results.summary["maps"]], results.wide_maps)
    cell_bin, in_run = (results.wide_cells[name].to_numpy() for name in ("bin", "n_galaxies"))
    stage = store.run_in_folder(
        "cells", assign_survey, reader, maps, ExpectedBins(cell_bin), [], device, workers=workers
    )
    sums, sample = stage.value, BinnedSample(maps, [], stage, cell_bin)
    if not sums.counts.used:
        raise InputError(f"no galaxy is left; {why_dropped(sums.counts)}", key=str(wide.path))
    count = sums.cells.count.total
    for here, there in zip(maps.split(count), maps.split(in_run * 1.0), strict=True):
        if wide.check_photometry and here.any():
            filled = Occupancy.from_sums(here, here), Occupancy.from_sums(there, there)
            refuse_other_cells(*filled, key=str(wide.path))
    write_assignments(
        folder / "assignments",
        sample.parts,
        cell_bin=sample.shared_cell_bin,
        map=workers.mapper("Writing assignments"),
    )
    return sums


def _as_written(wide: WideConfig, results: Results, origin: Origin) -> dict[str, Any]:
    """Return the settings, with the paths as they were written here or for the run."""
    given = origin.as_written(strict_json(wide.model_dump(exclude_unset=True)))
    found, written = results.config["wide"], results.summary["config"]["wide"]
    inherited = [key for key in found if key != "path" and given.get(key, ()) == found[key]]
    return given | {key: written[key] for key in inherited}


def _summarise(
    results: Results, sums: CellSums, reader: SurveyReader, settings: dict[str, Any]
) -> AssignedSummary:
    by_bin = np.bincount(results.wide_cells["bin"].to_numpy(), sums.cells.count.total)
    return {
        "format_version": FORMAT_VERSION,
        "phenoz_version": __version__,
        "run": "in memory" if results.folder is None else str(results.folder),
        "bins": [{"n_galaxies": int(n)} for n in by_bin[1:]],
        "rows": {"wide": sums.counts.as_dict()},
        "inputs": {"wide": reader.catalog.fingerprint()},
        "config": {"wide": settings},
    }
