"""The stage that gives each reference sample's cross-correlations, measured or read."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.catalog.files import file_fingerprint
from phenoz.clustering.counting import PairSettings, cross_correlate
from phenoz.clustering.data import CrossCorrelation
from phenoz.config.references import ReferenceConfig
from phenoz.config.schema import Config
from phenoz.errors import InputError, Problems
from phenoz.pipeline.calibrating import DEFAULT_BINS
from phenoz.pipeline.clustering.overlap import Catalogs
from phenoz.pipeline.products import Products
from phenoz.results.cross_correlations import read_measurement
from phenoz.runtime.disk import write_json
from phenoz.runtime.store import Stage, Store
from phenoz.runtime.workers import Workers

ROW_COUNTS = "rows.json"


def check_references(config: Config) -> None:
    """Raise `InputError` for every fault in the references' files that shows before training."""
    problems = Problems()
    for key, settings in _references(config).items():
        with problems.collecting():
            if settings.measurements is None:
                Catalogs.open(config, settings, key).galaxies()
            else:
                _read(settings, key, bins_expected(config))
    problems.raise_any()


def measure_stage(
    products: Products, store: Store, workers: Workers
) -> Stage[list[CrossCorrelation]]:
    """Return the cross-correlations of the run's bins with each reference, in their order."""
    config, references = products.config, _references(products.config)
    assert config.clustering is not None
    catalogs = {
        key: Catalogs.open(config, settings, key)
        for key, settings in references.items()
        if settings.measurements is None
    }

    def compute(folder: Path) -> list[CrossCorrelation]:
        found, counts = [], {}
        for key, settings in references.items():
            if key in catalogs:
                data, counts[settings.name] = _measure(products, settings, catalogs[key], workers)
            else:
                data = _read(settings, key, int(products.cell_bin.max()))
            found.append(_with_priors(data, settings))
        write_json(folder / ROW_COUNTS, counts)
        return found

    depends_on = [
        [products.wide_cells, products.cell_bin.tolist(), config.seed],
        config.clustering.model_dump(include={"references", "position", "randoms"}),
        [each.fingerprint() for each in catalogs.values()],
        [file_fingerprint(Path(r.measurements)) for r in references.values() if r.measurements],
    ]
    return store.stage("cross_correlations", list[CrossCorrelation], depends_on, compute)


def row_counts(stage: Stage[list[CrossCorrelation]]) -> dict[str, Any]:
    """Return the rows read and dropped from each table, by the reference catalogue's name."""
    counts: dict[str, Any] = json.loads((stage.folder / ROW_COUNTS).read_bytes())
    return counts


def _references(config: Config) -> dict[str, ReferenceConfig]:
    listed = config.clustering.references if config.clustering else []
    return {f"clustering.references[{index}]": each for index, each in enumerate(listed)}


def bins_expected(config: Config) -> int | None:
    """Return the number of bins, if the configuration alone says it."""
    rule = config.tomography
    if rule.edges:
        return len(rule.edges) - 1
    if rule.column:
        return len(rule.labels) if rule.labels else None
    return rule.count or DEFAULT_BINS


def _read(settings: ReferenceConfig, key: str, bins: int | None) -> CrossCorrelation:
    assert settings.measurements is not None
    path = Path(settings.measurements)
    try:
        return read_measurement(path, name=settings.name, prefix=settings.prefix, bins=bins)
    except InputError as error:
        raise InputError(f"{error}", key=f"{key}.measurements") from None


def _measure(
    products: Products, settings: ReferenceConfig, catalogs: Catalogs, workers: Workers
) -> tuple[CrossCorrelation, dict[str, Any]]:
    config = products.config
    shared = catalogs.overlap(products, workers, np.random.default_rng(config.seed))
    how = PairSettings(
        scales=settings.scales,
        patches=settings.patches,
        joint=not config.is_lens,
        bias=settings.bias,
        seed=config.seed,
    )
    try:
        data = cross_correlate(
            shared.bins,
            shared.reference,
            shared.randoms,
            catalogs.z_edges,
            how,
            name=settings.name,
            wide_randoms=shared.wide_randoms,
            progress=partial(workers.progress, f"Counting pairs with {settings.name}"),
        )
    except InputError as error:
        raise InputError(f"{error}", key=catalogs.key) from None
    return data, shared.counts


def _with_priors(data: CrossCorrelation, settings: ReferenceConfig) -> CrossCorrelation:
    ones = np.ones(len(data.z))
    if settings.bias is not None:
        data = replace(data, bias=settings.bias[0] * ones, bias_err=settings.bias[1] * ones)
    if settings.magnification is not None:
        data = replace(data, reference_magnification=np.outer(ones, settings.magnification))
    return data
