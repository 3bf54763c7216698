"""The faults of a run that show in its keys, its files' columns and sizes, and this machine.

`phenoz run`, `phenoz check` and their Python twins all start with `load_run` and then `open_run`,
so they report the same problems.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from phenoz.catalog import Catalog, CatalogSettings, Chunk, Table, TableSettings
from phenoz.config.cosmo import is_for_cosmology
from phenoz.config.loading import ConfigLike, read_source, validate
from phenoz.config.options import ComputeConfig
from phenoz.config.samples import LAYOUT_KEYS
from phenoz.config.schema import INHERITING, Config
from phenoz.errors import InputError, Problems, blaming, require_extra
from phenoz.pipeline.earlier_run import with_earlier_tomography
from phenoz.pipeline.inputs import Inputs, open_inputs
from phenoz.pipeline.provenance import CATALOG_KEYS, named_paths
from phenoz.results.reading import OUTPUTS
from phenoz.runtime.folder import check_output
from phenoz.runtime.memory import machine_memory
from phenoz.simd.devices import uses_gpu

#: The module that each engine needs, from the extra of the engine's name.
ENGINES = {"dask": "distributed", "mpi": "mpi4py"}
#: The keys of a catalogue, beyond those of `CatalogSettings`, that name columns.
_COLUMN_KEYS = ("redshift", "field", "deep_id", "detected", "times_injected")
#: The transfer function's indices are 32-bit integers.
MAX_ROWS = 2_000_000_000
#: The least that is held as chunks are joined: twice over, a row's number, weight and ID, and a
#: band's flux and error.
BYTES_PER_ROW, BYTES_PER_BAND = 48, 32
#: Training takes time as the square of the cells, so a larger map must have a row for each.
MAX_UNFILLED_CELLS = 128 * 128
SAMPLES, SAMPLED_ROWS = 16, 5000

_Section = Mapping[str, Any]
_Settings = TypeVar("_Settings", bound=TableSettings)


def load_run(source: ConfigLike) -> Config:
    """Return a run's configuration. If its keys are sound, no catalogue is opened.

    Parameters
    ----------
    source
        A configuration, the path of its YAML file, or a mapping with the same keys.

    Returns
    -------
    Config
        The validated settings.

    Raises
    ------
    InputError
        With every fault of the keys, and those of each catalogue whose sound keys can open it.
    """
    if isinstance(source, Config):
        return source
    content, origin = read_source(source)
    if is_for_cosmology(content):
        raise InputError("this configuration has a task or a model, so it is for `phenoz cosmo`")
    content = with_earlier_tomography(content)
    try:
        return validate(Config, content, Path.cwd()).with_origin(origin)
    except InputError as error:
        of_keys = error.problems
    of_catalogs, faulty = Problems(), [problem.key or "" for problem in of_keys]
    for key, section in _sound_sections(content, faulty):
        _inspect_section(key, section, of_catalogs)
    raise InputError.listing([*of_keys, *of_catalogs.found])


def open_run(config: Config) -> Inputs:
    """Open a run's catalogues, and check its other files, its output folder and this machine.

    Parameters
    ----------
    config
        What `load_run` returned.

    Returns
    -------
    Inputs
        The opened catalogues.

    Raises
    ------
    InputError
        With every fault found. Nothing has been written.
    """
    problems = Problems()
    with problems.collecting():
        inputs = open_inputs(config)
        _refuse_oversized(config, inputs)
    if config.output is not None:
        with problems.collecting():
            check_output(Path(config.output), OUTPUTS, named_paths(config).values(), needs="bins")
    with problems.collecting():
        _check_machine(config.compute)
    problems.raise_any()
    return inputs


def _refuse_oversized(config: Config, inputs: Inputs) -> None:
    """Raise `InputError` if a map, or a catalogue that is held whole, is past the limits."""
    _refuse_unfilled(config.som.wide.shape, inputs.wide.catalog.table)
    _refuse_unfilled(config.som.deep.shape, inputs.deep.catalog.table)
    held = [(catalog.table, len(catalog.bands)) for catalog in inputs.catalogs[1:]]
    memory = machine_memory()
    for table, bands in [*held, *((catalog.table, 0) for catalog in inputs.deep.redshifts)]:
        row_bytes = BYTES_PER_ROW + BYTES_PER_BAND * bands
        most = min(MAX_ROWS, memory / row_bytes)
        if table.n_rows > most and (rows := _selected_rows(table)) > most:
            raise InputError(
                f"about {rows:,} rows of {table.settings.path} are selected. They "
                f"are held in memory, in at least {rows * row_bytes / 1e9:,.1f} GB, and the limit "
                f"on this machine is {int(most):,} rows. Keep a random part of the galaxies with "
                "select, or use a machine with more memory.",
                key=table.key,
            )


def _refuse_unfilled(shape: tuple[int, int] | None, table: Table) -> None:
    if shape is not None and (cells := math.prod(shape)) > max(MAX_UNFILLED_CELLS, table.n_rows):
        raise InputError(
            f"{cells:,} cells are more than the {table.n_rows:,} rows of "
            f"{table.key}, and over the limit of {MAX_UNFILLED_CELLS:,} for such a map. Choose a "
            "smaller shape, or leave it out.",
            key=f"som.{'wide' if table.key == 'wide' else 'deep'}.shape",
        )


def _selected_rows(table: Table) -> int:
    """Estimate the number from a few ranges, spread over the table."""
    size, selection = min(SAMPLED_ROWS, table.n_rows), table.selection()
    starts = np.linspace(0, table.n_rows - size, SAMPLES).astype(np.int64).tolist()
    kept = sum(len(table.read_rows(Chunk(n, n + size), [], selection)[0]) for n in starts)
    return table.n_rows * kept // (SAMPLES * size)


def _check_machine(compute: ComputeConfig) -> None:
    """A cluster's workers are asked for their GPUs once they are started."""
    if compute.engine in ENGINES:
        with blaming("compute.engine"):
            require_extra(compute.engine, ENGINES[compute.engine])
    elif compute.device == "gpu":
        uses_gpu(compute.device)


def _sound_sections(content: _Section, faulty: list[str]) -> Iterator[tuple[str, _Section]]:
    """Yield each catalogue's key, and its section without the `faulty` keys."""
    sections = {key: _sound_keys(key, content.get(key), faulty) for key in CATALOG_KEYS}
    for fill, keys in INHERITING:
        if sections[keys[0]]:
            with suppress(InputError):
                sections[keys[0]] = fill(*map(sections.get, keys))
    yield from sections.items()
    for owner in ("deep", "spectra"):
        redshifts = _sound_keys(owner, content.get(owner), []).get("redshift")
        for index, listed in enumerate(redshifts if isinstance(redshifts, list) else []):
            key = f"{owner}.redshift[{index}]"
            yield key, _sound_keys(key, listed, faulty)


def _sound_keys(key: str, section: object, faulty: list[str]) -> _Section:
    """Without the keys that say how its table is laid out, nothing of a section can be used."""
    if not isinstance(section, Mapping):
        return {}
    sound = {
        name: value
        for name, value in section.items()
        if not any(f"{at}.".startswith((f"{key}.{name}.", f"{key}.{name}[")) for at in faulty)
    }
    return {} if (section.keys() - sound.keys()) & {*LAYOUT_KEYS, "added_columns"} else sound


def _inspect_section(key: str, section: _Section, problems: Problems) -> None:
    """Open a catalogue as far as its keys allow: with its photometry, or as a plain table."""
    table, catalog = None, _settings_or_none(CatalogSettings, section)
    if catalog is not None:
        with problems.collecting():
            table = Catalog.open(catalog, key=key).table
    if table is None and (settings := catalog or _settings_or_none(TableSettings, section)):
        with problems.collecting():
            table = Table.open(settings, key=key)
    for name in _COLUMN_KEYS if catalog else (*_COLUMN_KEYS, "id", "select", "weight"):
        if table is not None and isinstance(text := section.get(name), str):
            with problems.collecting():
                table.expression(text, key=f"{key}.{name}")


def _settings_or_none(model: type[_Settings], section: _Section) -> _Settings | None:
    known = (*model.model_fields, *model.other_keys)
    with suppress(ValidationError):
        return model.model_validate({key: section[key] for key in known if key in section})
    return None
