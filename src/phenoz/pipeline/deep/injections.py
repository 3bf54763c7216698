"""The injections, each tied to its deep galaxy."""

from dataclasses import replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.synthesis import synthesize
from phenoz.catalog import Galaxies, RowCounts, Table
from phenoz.catalog.matching import NO_MATCH, find_ids
from phenoz.config.schema import Config, InjectionConfig
from phenoz.errors import InputError
from phenoz.pipeline.inputs import (
    DEEP_COUNT,
    DEEP_ID,
    INJECTION_COUNT,
    shared_bands,
)
from phenoz.pipeline.survey.labels import LABEL
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.runtime.workers import Workers

#: Entries of the injections' `extra`: the deep galaxy's index, and how often it was injected.
GALAXY, TIMES = "galaxy", "times_injected"
SYNTHESIZED_ROWS = 400_000
MAX_REPEATS = 20


def read_injections(
    reader: SurveyReader, deep: Galaxies, workers: Workers, chunk_rows: int
) -> Galaxies:
    """Read the selected injections, weighted by one over the times injected."""
    settings, table = reader.catalog.settings, reader.catalog.table
    assert isinstance(settings, InjectionConfig)
    tasks = [partial(reader.read, chunk) for chunk in table.chunks(chunk_rows)]
    found = Galaxies.concatenate(workers.run("Reading the injections", tasks))

    owner = _owner_of_each_row(reader, deep)
    if np.all(owner == NO_MATCH):
        raise InputError(
            f'no value of "{settings.deep_id}" is the deep.id of a usable deep galaxy', key=DEEP_ID
        )
    found = replace(found, extra={**found.extra, GALAXY: owner[found.row]})
    found = found.drop(found.extra[GALAXY] == NO_MATCH, "no_deep_galaxy")
    times = _times_injected(settings, found, deep, owner)
    counts = _count_undetected(found.counts, reader, chunk_rows)
    return replace(
        found, weight=found.weight / times, extra=found.extra | {TIMES: times}, counts=counts
    )


def _owner_of_each_row(reader: SurveyReader, deep: Galaxies) -> IntArray:
    """Return the deep galaxy of every row of the injections, dropped or not."""
    settings, table = reader.catalog.settings, reader.catalog.table
    assert isinstance(settings, InjectionConfig)
    if settings.deep_id is None or deep.id is None:
        return find_ids(np.arange(table.n_rows), deep.row, keys=(DEEP_ID, "deep.id"))
    unselected = settings.model_copy(update={"select": None, "index": None})
    _, columns, _ = Table.open(unselected, key="injections").read_all({DEEP_ID: settings.deep_id})
    ids = columns[DEEP_ID]
    return find_ids(ids, deep.id, keys=(DEEP_ID, "deep.id"))


def _times_injected(
    settings: InjectionConfig, found: Galaxies, deep: Galaxies, owner: IntArray
) -> FloatArray:
    galaxy = found.extra[GALAXY]
    key = DEEP_COUNT if DEEP_COUNT in deep.extra else INJECTION_COUNT
    if key == DEEP_COUNT:
        times = deep.numbers(key)[galaxy]
    elif key in found.extra:
        times = found.numbers(key)
    elif settings.times_injected is not None:
        times = np.full(len(found), settings.times_injected)
    else:
        times = np.bincount(owner[owner != NO_MATCH], minlength=len(deep))[galaxy] * 1.0
    if times.ndim != 1:
        raise InputError("this column must hold one number per row", key=key)
    impossible = ~(np.isfinite(times) & (times >= 1))
    if impossible.any():
        raise InputError(
            f"{impossible.sum():,} detected injections have a count under 1 or not finite, "
            f"first on row {found.row[impossible][0]} of the injections",
            key=key,
        )
    return times.astype(np.float64)


def _count_undetected(counts: RowCounts, reader: SurveyReader, chunk_rows: int) -> RowCounts:
    """Split the undetected rows off from those that the selection dropped."""
    settings, table = reader.catalog.settings, reader.catalog.table
    assert isinstance(settings, InjectionConfig)
    if settings.detected is None:
        return counts
    detected = table.expression(settings.detected, key="injections.detected")
    chunks = table.chunks(chunk_rows)
    undetected = table.n_rows - sum(len(table.read_rows(c, [], detected)[0]) for c in chunks)
    unselected = counts.dropped.get("not_selected", 0) - undetected
    split = {"undetected": undetected, "not_selected": unselected}
    return RowCounts(counts.read, counts.dropped | split)


def synthesize_injections(config: Config, deep: Galaxies, wide: Galaxies) -> Galaxies:
    """Make injections with the noise and selection of the `wide` subsample."""
    bands = shared_bands(config)
    repeats = int(np.clip(SYNTHESIZED_ROWS // len(deep), 1, MAX_REPEATS))
    made = synthesize(
        (deep.flux[:, bands], deep.flux_err[:, bands]),
        (wide.flux, wide.flux_err),
        wide.weight,
        repeats=repeats,
        rng=np.random.default_rng([config.seed, 1]),
    )
    n_made, n_kept = len(deep) * repeats, len(made.galaxy)
    return Galaxies(
        row=np.arange(n_kept),
        flux=made.flux,
        flux_err=made.flux_err,
        weight=made.weight,
        id=None,
        extra={LABEL: np.full(n_kept, 1), GALAXY: made.galaxy, TIMES: np.full(n_kept, repeats)},
        counts=RowCounts(n_made, {"not_selected": n_made - n_kept}),
    )
