"""The faults of a run that show only in its catalogues' rows."""

from functools import partial

import numpy as np

from phenoz.catalog import Galaxies, Table, as_numbers
from phenoz.catalog.columns import Array
from phenoz.catalog.problems import Problems
from phenoz.errors import InputError
from phenoz.pipeline.config.compute import ComputeConfig
from phenoz.pipeline.config.schema import Config, InjectionConfig
from phenoz.pipeline.consistency import refuse_mismatch
from phenoz.pipeline.deep.redshift_catalogs import (
    HIGHEST_REDSHIFT,
    MIN_VARYING,
    RedshiftCatalog,
    refuse_one_value,
)
from phenoz.pipeline.deep.sample import read_deep_sample
from phenoz.pipeline.drafting.sample import windows
from phenoz.pipeline.inputs import DEEP_ID, Inputs
from phenoz.pipeline.matching import NO_MATCH, find_ids, refuse_repeated_ids
from phenoz.pipeline.survey.subsample import draw_subsample
from phenoz.pipeline.workers import no_progress, start_workers

#: Catalogues of no more rows than this, in all, are read whole.
REHEARSED_ROWS = 1_500_000
#: A single column of IDs or redshifts is read whole up to this many rows.
COLUMN_ROWS = 10_000_000


def inspect_rows(config: Config, inputs: Inputs, problems: Problems) -> None:
    """Add the faults of the IDs and redshifts. None that a run would accept is listed."""
    with problems.collecting():
        deep = Galaxies.concatenate(map(inputs.deep.read, windows(inputs.deep.table)))
        if deep.id is not None:
            refuse_repeated_ids(deep.id, "deep.id")
    with problems.collecting():
        _refuse_unmatched(config, inputs)
    for catalog in inputs.redshifts:
        with problems.collecting():
            _refuse_constant(catalog)


def is_small(inputs: Inputs) -> bool:
    """Say whether the catalogues can be read whole in a few seconds."""
    readers = [inputs.wide, *([inputs.injections] if inputs.injections else [])]
    tables = [reader.catalog.table for reader in readers] + [inputs.deep.table]
    tables += [catalog.table for catalog in inputs.redshifts]
    return sum(table.n_rows for table in tables) <= REHEARSED_ROWS


def rehearse(config: Config, inputs: Inputs) -> None:
    """Read and compare the catalogues as a run does before it trains any map."""
    size, rows = config.som.training_rows, config.compute.chunk_rows
    draw = partial(draw_subsample, size=size, seed=config.seed, chunk_rows=rows)
    with start_workers(ComputeConfig(), None, no_progress) as workers:
        wide = draw(inputs.wide, workers)
        sample = read_deep_sample(config, inputs, wide, workers)
    refuse_mismatch(config, inputs, wide.galaxies, sample)


def _column(table: Table, text: str, key: str) -> Array | None:
    return table.read_all({key: text})[1][key] if table.n_rows <= COLUMN_ROWS else None


def _refuse_unmatched(config: Config, inputs: Inputs) -> None:
    settings = config.injections
    if not (isinstance(settings, InjectionConfig) and settings.deep_id and config.deep.id):
        return
    assert inputs.injections is not None
    known = _column(inputs.deep.table, config.deep.id, "deep.id")
    wanted = _column(inputs.injections.catalog.table, settings.deep_id, DEEP_ID)
    if known is None or wanted is None or not (len(known) and len(wanted)):
        return
    if np.all(find_ids(wanted, np.unique(known, axis=None), keys=(DEEP_ID, "deep.id")) == NO_MATCH):
        raise InputError(
            f'{DEEP_ID}: no value of "{settings.deep_id}", such as {wanted[0]}, is a deep.id, '
            f"such as {known[0]}. Name two columns that number the galaxies in the same way."
        )


def _refuse_constant(catalog: RedshiftCatalog) -> None:
    values = _column(catalog.table, catalog.settings.redshift, catalog.z_key)
    if values is not None:
        z = as_numbers(values, what=catalog.z_key)
        if len(z := z[(z >= 0) & (z < HIGHEST_REDSHIFT)]) >= MIN_VARYING:
            refuse_one_value(z, catalog.z_key)
