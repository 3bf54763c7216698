"""The faults of a run that show in its keys, its files' columns and this machine.

`phenoz run`, `phenoz check` and their Python twins all start with `load_run` and then `open_run`,
so they report the same problems.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from phenoz.catalog import Catalog, CatalogSettings, Table, TableSettings
from phenoz.config.cosmo import is_for_cosmology
from phenoz.config.loading import ConfigLike, read_content, validate
from phenoz.config.samples import LAYOUT_KEYS, for_injections
from phenoz.config.schema import Config
from phenoz.config.stages import ComputeConfig
from phenoz.errors import InputError, Problems, blaming, require_extra
from phenoz.pipeline.clustering.measurements import bins_expected, check_references
from phenoz.pipeline.imported_maps import imported_map
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.limits import refuse_oversized
from phenoz.pipeline.provenance import named_paths
from phenoz.pipeline.sensitivities import read_analysis
from phenoz.results.reading import OUTPUTS
from phenoz.runtime.folder import check_output
from phenoz.simd.devices import uses_gpu

#: The module that each engine needs, from the extra of the engine's name.
ENGINES = {"dask": "distributed", "mpi": "mpi4py"}
#: The keys of a catalogue, beyond those of `CatalogSettings`, that name columns.
_COLUMN_KEYS = ("redshift", "field", "deep_id", "detected", "times_injected")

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
    content = read_content(source)
    if is_for_cosmology(content):
        raise InputError("this configuration has a task or a model, so it is for `phenoz cosmo`")
    try:
        return validate(Config, content, Path.cwd())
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
        inputs = Inputs.open(config)
        refuse_oversized(config, inputs)
    for check in (check_references, _check_magnification, _check_analysis):
        with problems.collecting():
            check(config)
    for kind in ("wide", "deep"):
        for file in getattr(config.som.weights, kind):
            with problems.collecting():
                imported_map(config, kind, file.bin)
    if config.output is not None:
        with problems.collecting():
            check_output(Path(config.output), OUTPUTS, named_paths(config).values(), needs="bins")
    with problems.collecting():
        _check_machine(config.compute)
    problems.raise_any()
    return inputs


def _check_magnification(config: Config) -> None:
    if config.clustering and (bins := bins_expected(config)):
        config.clustering.require_bins(bins)


def _check_analysis(config: Config) -> None:
    analysis = read_analysis(config)
    if analysis and (bins := bins_expected(config)):
        analysis.require_bins(bins)


def _check_machine(compute: ComputeConfig) -> None:
    """A cluster's workers are asked for their GPUs once they are started."""
    if compute.engine in ENGINES:
        with blaming("compute.engine"):
            require_extra(compute.engine, ENGINES[compute.engine])
    elif compute.device == "gpu":
        uses_gpu(compute.device)


def _sound_sections(content: _Section, faulty: list[str]) -> Iterator[tuple[str, _Section]]:
    """Yield each catalogue's key, and its section without the `faulty` keys."""
    sections = {
        key: _sound_keys(key, content.get(key), faulty) for key in ("wide", "deep", "injections")
    }
    if sections["injections"]:
        with suppress(InputError):
            wide, deep, injections = sections.values()
            sections["injections"] = for_injections(injections, wide, deep)
    yield from sections.items()
    if isinstance(redshifts := _sound_keys("deep", content.get("deep"), []).get("redshift"), list):
        for index, listed in enumerate(redshifts):
            key = f"deep.redshift[{index}]"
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
