"""``phenoz check``: from a configuration to all its problems, or to what it would cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.catalog import Galaxies, Table, as_numbers
from phenoz.catalog.columns import Array
from phenoz.catalog.matching import NO_MATCH, find_ids, refuse_repeated_ids
from phenoz.commands.cosmo.main import EXTRA
from phenoz.commands.cosmo.measure import open_samples
from phenoz.commands.cost import Cost, Sizes, estimate, shortages
from phenoz.commands.init.preview import windows
from phenoz.config.cosmo import COSMO_PATH_KEYS, CosmoConfig
from phenoz.config.salvage import Salvage, read_content
from phenoz.config.schema import Config, InjectionConfig
from phenoz.config.stages import ComputeConfig
from phenoz.errors import InputError, Problems, did_you_mean, require_extra
from phenoz.parallel import no_progress
from phenoz.pipeline.consistency import refuse_mismatch
from phenoz.pipeline.deep.redshift_catalogs import (
    HIGHEST_REDSHIFT,
    MIN_VARYING,
    RedshiftCatalog,
    refuse_one_value,
)
from phenoz.pipeline.deep.sample import read_deep_sample
from phenoz.pipeline.inputs import DEEP_ID, Inputs
from phenoz.pipeline.preflight import inspect_run
from phenoz.pipeline.sensitivities import lacking_extra
from phenoz.pipeline.survey.subsample import draw_subsample
from phenoz.runtime.folder import check_output
from phenoz.runtime.workers import start_workers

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
            f'no value of "{settings.deep_id}", such as {wanted[0]}, is a deep.id, '
            f"such as {known[0]}. Name two columns that number the galaxies in the same way.",
            key=DEEP_ID,
        )


def _refuse_constant(catalog: RedshiftCatalog) -> None:
    values = _column(catalog.table, catalog.settings.redshift, catalog.z_key)
    if values is not None:
        z = as_numbers(values, what=catalog.z_key)
        if len(z := z[(z >= 0) & (z < HIGHEST_REDSHIFT)]) >= MIN_VARYING:
            refuse_one_value(z, catalog.z_key)


Source = Mapping[str, Any] | str | PathLike[str]


@dataclass(frozen=True)
class Checked:
    """A configuration in which no problem was found.

    Attributes
    ----------
    command
        ``"run"`` or ``"cosmo"``, whichever it is for.
    rows, cost
        For a run, each catalogue's rows before any cut, and the estimated time, memory and disk.
    notes
        What the user should know before starting.
    """

    command: str
    rows: dict[str, int] = field(default_factory=dict)
    cost: Cost | None = None
    notes: list[str] = field(default_factory=list)


def check(config: Source) -> Checked:
    """Check a configuration of `run` or `cosmo` and its files, without writing anything.

    `config` is the path of a YAML file, or a mapping with the same keys. One `InputError` lists
    every problem found, a line for each.
    """
    content = read_content(config)
    if _is_for_cosmology(content):
        found = Salvage[CosmoConfig](read_content(config, COSMO_PATH_KEYS))
        found.mend(CosmoConfig, _folder(config), COSMO_PATH_KEYS)
        inspect_cosmology(found, problems := Problems())
        found.raise_with(problems)
        return Checked("cosmo")
    settings, inputs = _open(content, _folder(config), read_rows=True)
    notes = []
    if is_small(inputs):
        rehearse(settings, inputs)
    else:
        notes.append("The catalogues are large, so the run will be the first to compare them.")
    if reason := settings.modes and lacking_extra(settings.modes):
        notes.append(f"The modes will be skipped. {reason}")
    if settings.clustering:
        notes.append("The estimates leave out the clustering redshifts.")
    sizes = Sizes.of(settings, inputs)
    cost = estimate(sizes)
    return Checked("run", _rows(inputs), cost, notes + shortages(cost, Path(settings.output)))


def refuse_problems(config: Source) -> None:
    """Raise one `InputError` for all the faults of a run that show in its keys and columns."""
    content = read_content(config)
    if _is_for_cosmology(content):
        raise InputError("this configuration has a task or a model, so it is for `phenoz cosmo`")
    _open(content, _folder(config), read_rows=False)


def _open(content: dict[str, Any], folder: Path, *, read_rows: bool) -> tuple[Config, Inputs]:
    found = Salvage[Config](content)
    found.mend(Config, folder)
    inputs = inspect_run(found, problems := Problems())
    if found.config and inputs and read_rows:
        inspect_rows(found.config, inputs, problems)
    found.raise_with(problems)
    assert found.config and inputs
    return found.config, inputs


def _is_for_cosmology(content: Mapping[str, Any]) -> bool:
    return not content.keys() & {"wide", "deep"} and bool(content.keys() & {"task", "model"})


def _folder(config: Source) -> Path:
    return Path.cwd() if isinstance(config, Mapping) else Path(config).absolute().parent


def _rows(inputs: Inputs) -> dict[str, int]:
    tables = [inputs.wide.catalog.table, inputs.deep.table]
    tables += [inputs.injections.catalog.table] if inputs.injections else []
    tables += [catalog.table for catalog in inputs.redshifts if catalog.settings.path]
    return {table.key: table.n_rows for table in tables}


def inspect_cosmology(found: Salvage[CosmoConfig], problems: Problems) -> None:
    """Add the faults of the sound part of a configuration."""
    files = _files(found.content)
    for key, path in files.items():
        with problems.collecting():
            _require(path, key)
    with problems.collecting():
        require_extra("cosmo", *EXTRA)
        from phenoz.commands.cosmo import tasks  # These need the extra.
        from phenoz.commands.cosmo.outputs import OUTPUTS

        if (config := found.config) is None:
            return
        with problems.collecting():
            if found.trusts("output"):
                check_output(Path(config.output), OUTPUTS, files.values(), needs="task")
        if config.measure is not None:
            open_samples(config.measure)
        if not found.problems and all(path.exists() for path in files.values()):
            tasks.plan(config)


def _files(content: dict[str, object]) -> dict[str, Path]:
    named = {
        key: content.get(key) for key in ("data", "sources", "lenses", "covariance", "joint_prior")
    }
    for key in ("source_nz", "lens_nz"):
        if isinstance(section := content.get(key), dict):
            named[f"{key}.truth"] = section.get("truth")
    return {key: Path(path) for key, path in named.items() if isinstance(path, str)}


def _require(path: Path, key: str) -> None:
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"{path} does not exist.{hint}", key=key)
