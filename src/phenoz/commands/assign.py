"""Putting a further catalogue, such as a sheared copy, on a finished run's maps and bins."""

import shutil
from collections.abc import Mapping
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import phenoz
from phenoz.catalog.galaxies import why_dropped
from phenoz.config.loading import validate
from phenoz.config.samples import for_further_catalog
from phenoz.config.schema import ComputeConfig, Config, WideConfig
from phenoz.diagnostics import Occupancy
from phenoz.errors import InputError
from phenoz.parallel import Progress, no_progress
from phenoz.pipeline.consistency import (
    COMPARED_ROWS,
    refuse_other_cells,
    refuse_other_units,
    refuse_swapped_bands,
)
from phenoz.pipeline.inputs import open_wide
from phenoz.pipeline.provenance import Watch
from phenoz.pipeline.survey.assignments import write_assignments
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.pipeline.survey.streaming import assign_survey
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.results.reading import Results
from phenoz.results.summary import FORMAT_VERSION
from phenoz.runtime.disk import strict_json, write_json
from phenoz.runtime.folder import claim, replacing
from phenoz.runtime.workers import Workers, check_device, start_workers, take_role

OUTPUTS = ("assigned.json", "assignments")


def assign(
    run: str | PathLike[str],
    catalog: str | PathLike[str],
    *,
    output: str | PathLike[str],
    settings: Mapping[str, Any] | None = None,
    compute: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write ``assignments/`` for `catalog` in `output`, and return ``assigned.json``'s content.

    The catalogue is read as the run's wide sample was, except for the keys in `settings`.
    `compute` has the keys of a configuration's ``compute``.
    """
    where = validate(ComputeConfig, compute or {}, Path.cwd())
    take_role(where, executor)
    results, output = Results.open(run), Path(output).absolute()
    if (output / "summary.json").exists():
        raise InputError(
            f"{output} holds a run's own assignments. Choose another folder.", key="output"
        )
    reader = _open(results, {**(settings or {}), "path": catalog})
    table = reader.catalog.table
    watch = Watch.begin({table.key: table.settings.path}, output).with_links([table])
    with (
        claim(output, OUTPUTS, inputs=watch.files),
        start_workers(where, executor, progress, output, [table]) as workers,
        replacing(output, OUTPUTS) as staging,
    ):
        check_device(where.device, workers)
        content = _write(results, reader, where, workers, staging)
        watch.require_unchanged()
    return content


def _write(
    results: Results, reader: SurveyReader, where: ComputeConfig, workers: Workers, folder: Path
) -> dict[str, Any]:
    maps = WideMaps([entry["label"] for entry in results.summary["maps"]], results.wide_maps)
    cell_bin, own = (results.wide_cells[name].to_numpy() for name in ("bin", "n_galaxies"))
    settings, scratch = reader.catalog.settings, folder / "cells"
    scratch.mkdir()
    sums = assign_survey(
        reader, maps, workers, scratch, chunk_rows=where.chunk_rows, device=where.device
    )
    if not sums.counts.used:
        raise InputError(f"{settings.path}: no galaxy is left; {why_dropped(sums.counts)}")
    count = sums.total("count")
    if settings.check_photometry:
        for found, wide in zip(maps.split(count), maps.split(own * 1.0), strict=True):
            if found.any():
                filled = Occupancy.of(found, found), Occupancy.of(wide, wide)
                refuse_other_cells(*filled, key=settings.path)
    parts = [scratch / name for name in sums.parts]
    write_assignments(parts, maps, cell_bin, workers, folder / "assignments")
    shutil.rmtree(scratch)
    content = {
        "format_version": FORMAT_VERSION,
        "phenoz_version": phenoz.__version__,
        "run": str(results.folder.absolute()),
        "bins": [{"n_galaxies": int(n)} for n in np.bincount(cell_bin, count)[1:]],
        "rows": {"wide": sums.counts.as_dict()},
        "inputs": {"wide": reader.catalog.fingerprint()},
        "config": {"wide": strict_json(settings.model_dump(exclude_unset=True))},
    }
    write_json(folder / "assigned.json", content)
    return content


def _open(results: Results, own: dict[str, Any]) -> SurveyReader:
    config = validate(Config, {**results.summary["config"], "output": results.folder}, Path.cwd())
    content = for_further_catalog(own, results.summary["config"]["wide"])
    settings = validate(WideConfig, content, Path.cwd())
    if set(settings.bands) != set(config.wide.bands):
        raise InputError(f"the run's wide map needs {config.wide.bands}", key="bands")
    reader = open_wide(settings, config, {}).cleaned_by(results.cleaning)
    if (reader.catalog.zero_point is None) != (results.summary["flux_zero_point"] is None):
        raise InputError(
            "Only one of this catalogue and the run's wide sample has a known zero point, so "
            "their fluxes cannot be compared. Set zero_point for both, or for neither."
        )
    if settings.check_photometry:
        first = reader.read(reader.catalog.table.chunks(COMPARED_ROWS)[0])
        refuse_swapped_bands(first, results.wide_photometry, config.wide.bands, key=settings.path)
        refuse_other_units(first, results.wide_photometry, config.wide.bands, key=settings.path)
    return reader
