"""``phenoz check``: from a configuration to all its problems, or to what it would cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from phenoz.catalog.problems import Problems
from phenoz.errors import InputError
from phenoz.pipeline.checking import rows
from phenoz.pipeline.checking.cosmology import inspect_cosmology
from phenoz.pipeline.checking.cost import Cost, Sizes, estimate, shortages
from phenoz.pipeline.checking.preflight import inspect_run
from phenoz.pipeline.config.salvage import Salvage, read_content
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.cosmo.config import COSMO_PATH_KEYS, CosmoConfig
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.modes.stage import lacking_extra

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
    if rows.is_small(inputs):
        rows.rehearse(settings, inputs)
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
        rows.inspect_rows(found.config, inputs, problems)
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
