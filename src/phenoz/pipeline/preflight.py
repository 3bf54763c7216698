"""The faults of a run that show in its keys, its files' columns and this machine."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from phenoz.catalog import Catalog, CatalogSettings, Table, TableSettings
from phenoz.config.salvage import Salvage
from phenoz.config.samples import for_injections
from phenoz.config.schema import Config
from phenoz.config.stages import ComputeConfig
from phenoz.errors import InputError, Problems, require_extra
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


def inspect_run(found: Salvage[Config], problems: Problems) -> Inputs | None:
    """Add the faults of the sound part of a configuration, and return its inputs if they open."""
    config, inputs = found.config, None
    if config is None:
        _inspect_sections(found.content, problems)
        return None
    with problems.collecting():
        inputs = Inputs.open(config)
        refuse_oversized(config, inputs)
    if found.trusts("tomography"):
        with problems.collecting():
            check_references(config)
        with problems.collecting():
            _check_magnification(config)
        with problems.collecting():
            _check_analysis(config)
    for kind in ("wide", "deep"):
        for file in getattr(config.som.weights, kind):
            with problems.collecting():
                imported_map(config, kind, file.bin)
    if found.trusts("output"):
        with problems.collecting():
            check_output(Path(config.output), OUTPUTS, named_paths(config).values(), needs="bins")
    _check_machine(config.compute, problems)
    return inputs


def _check_magnification(config: Config) -> None:
    if config.clustering and (bins := bins_expected(config)):
        config.clustering.require_bins(bins)


def _check_analysis(config: Config) -> None:
    analysis = read_analysis(config)
    if analysis and (bins := bins_expected(config)):
        analysis.require_bins(bins)


def _check_machine(compute: ComputeConfig, problems: Problems) -> None:
    """A cluster's workers are asked for their GPUs once they are started."""
    with problems.collecting():
        if compute.engine in ENGINES:
            try:
                require_extra(compute.engine, ENGINES[compute.engine])
            except InputError as error:
                raise InputError(f"{error}", key="compute.engine") from None
        elif compute.device == "gpu":
            uses_gpu(compute.device)


def _inspect_sections(content: Mapping[str, Any], problems: Problems) -> None:
    """Open each catalogue as far as its own keys allow, where they make no whole configuration."""
    sections = {
        key: section
        for key in ("wide", "deep", "injections")
        if isinstance(section := content.get(key), Mapping)
    }
    if len(sections) == 3:
        with suppress(InputError):
            wide, deep, injections = sections.values()
            sections["injections"] = for_injections(injections, wide, deep)
    for key, section in sections.items():
        extra = {
            f"{key}.{name}": column
            for name in ("redshift", "field", "deep_id", "detected")
            if isinstance(column := section.get(name), str)
        }
        with problems.collecting():
            if catalog := _part(CatalogSettings, section):
                Catalog.open(catalog, key=key, extra=extra)
            elif settings := _part(TableSettings, section):
                table = Table.open(settings, key=key)
                for name, column in extra.items():
                    with problems.collecting():
                        table.expression(column, key=name)


def _part(model: Any, section: Mapping[str, Any]) -> Any:
    with suppress(ValidationError):
        return model(**{key: section[key] for key in model.model_fields if key in section})
    return None
