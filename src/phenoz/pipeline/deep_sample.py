"""Reading the deep galaxies and tying each injection to one of them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import Redshifts
from phenoz.calibration.synthesis import synthesize
from phenoz.catalog import Galaxies, RowCounts, Table
from phenoz.errors import InputError
from phenoz.pipeline.config import Config, InjectionConfig
from phenoz.pipeline.inputs import (
    DEEP_COUNT,
    DEEP_ID,
    DENSITY,
    INJECTION_COUNT,
    Inputs,
    shared_bands,
)
from phenoz.pipeline.matching import NO_MATCH, find_ids
from phenoz.pipeline.reader import LABEL, SurveyReader
from phenoz.pipeline.redshift_sample import read_redshifts
from phenoz.pipeline.subsample import Subsample, why_dropped
from phenoz.pipeline.workers import Workers

#: Entries of the injections' `extra`: the deep galaxy's index, and how often it was injected.
GALAXY, TIMES = "galaxy", "times_injected"
SYNTHESIZED_ROWS = 400_000
MAX_REPEATS = 20


@dataclass(frozen=True, eq=False)
class DeepSample:
    """The deep galaxies that have selected injections, and those injections.

    An injection's weight includes one over the times that its galaxy was injected.
    """

    deep: Galaxies
    redshifts: Redshifts
    redshift_counts: dict[str, int]
    injections: Galaxies

    def of(self, label: int) -> tuple[IntArray, IntArray]:
        """Return the indices of a label's deep galaxies, increasing, and of its injections."""
        injections = np.flatnonzero(self.injections.extra[LABEL] == label)
        return np.unique(self.injections.extra[GALAXY][injections]), injections


def read_deep_sample(
    config: Config, inputs: Inputs, subsample: Subsample, workers: Workers
) -> DeepSample:
    """Read the deep catalogue and its injections, or synthesize them."""
    chunks = inputs.deep.table.chunks(config.compute.chunk_rows)
    tasks = [partial(inputs.deep.read, chunk) for chunk in chunks]
    deep = Galaxies.concatenate(workers.run("Reading the deep catalogue", tasks))
    needed = 2 if config.som.metric == "chi2" else 1  # The deep chi2 map has only colours.
    deep = deep.drop(np.isfinite(deep.flux).sum(axis=1) < needed, "no_colour")
    if not len(deep):
        raise InputError(f"deep: no galaxy is left; {why_dropped(deep.counts)}")

    if inputs.injections is None:
        injections = _synthesized(config, deep, subsample.galaxies)
    else:
        injections = _injected(inputs.injections, deep, workers, config.compute.chunk_rows)
    unlabelled = ~np.isin(injections.extra[LABEL], subsample.labels)
    injections = injections.drop(unlabelled, "outside_tomographic_bins")
    weight = injections.weight * deep.weight[injections.extra[GALAXY]]
    injections = replace(injections, weight=weight).drop(weight == 0, "zero_weight")
    if not len(injections):
        raise InputError(f"injections: none is left; {why_dropped(injections.counts)}")

    used, galaxy = np.unique(injections.extra[GALAXY], return_inverse=True)
    deep = deep.drop(~np.isin(np.arange(len(deep)), used), "no_selected_injection")
    redshifts, redshift_counts = read_redshifts(config, deep)
    deep = replace(deep, extra={key: v for key, v in deep.extra.items() if key != DENSITY})
    extra = {LABEL: injections.extra[LABEL], TIMES: injections.extra[TIMES], GALAXY: galaxy}
    return DeepSample(deep, redshifts, redshift_counts, replace(injections, id=None, extra=extra))


def _injected(reader: SurveyReader, deep: Galaxies, workers: Workers, chunk_rows: int) -> Galaxies:
    settings, table = reader.catalog.settings, reader.catalog.table
    assert isinstance(settings, InjectionConfig)
    tasks = [partial(reader.read, chunk) for chunk in table.chunks(chunk_rows)]
    found = Galaxies.concatenate(workers.run("Reading the injections", tasks))

    owner = _owner_of_each_row(reader, deep)
    if np.all(owner == NO_MATCH):
        raise InputError(
            f'{DEEP_ID}: no value of "{settings.deep_id}" is the deep.id of a usable deep galaxy'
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
    columns, _ = Table.open(unselected, key="injections").read_all({DEEP_ID: settings.deep_id})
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
        raise InputError(f"{key}: this column must hold one number per row")
    impossible = ~(np.isfinite(times) & (times >= 1))
    if impossible.any():
        raise InputError(
            f"{key}: {impossible.sum():,} detected injections have a count under 1 or not finite, "
            f"first on row {found.row[impossible][0]} of the injections"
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


def _synthesized(config: Config, deep: Galaxies, wide: Galaxies) -> Galaxies:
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
