"""The content of ``summary.json``."""

from dataclasses import asdict
from typing import Any

import numpy as np

import phenoz
from phenoz.arrays import FloatArray
from phenoz.catalog import CatalogSettings
from phenoz.config.schema import InjectionConfig
from phenoz.pipeline.diagnosis import Diagnosis
from phenoz.pipeline.findings import Findings
from phenoz.pipeline.modes.summary import add_modes
from phenoz.pipeline.outputs.catalog_checks import catalog_checks
from phenoz.pipeline.outputs.checks import run_checks
from phenoz.pipeline.outputs.clustering_tables import clustering_checks, clustering_summary
from phenoz.pipeline.outputs.diagnostic_checks import diagnostic_checks
from phenoz.pipeline.outputs.error_tables import error_columns, error_summary
from phenoz.pipeline.outputs.redshift_tables import redshift_catalogs, redshift_counts
from phenoz.pipeline.outputs.region_tables import Region
from phenoz.pipeline.outputs.survey_tables import survey_columns
from phenoz.pipeline.products import MapPair, Products
from phenoz.pipeline.provenance import fingerprints
from phenoz.pipeline.survey.labels import describe
from phenoz.pipeline.survey.lens_selection import STEPS
from phenoz.results.summary import FORMAT_VERSION
from phenoz.runtime.disk import strict_json


def summarise(
    products: Products,
    diagnoses: list[Diagnosis],
    regions: dict[str, list[Region]],
    findings: Findings,
) -> dict[str, Any]:
    """Return a run's results, row counts and provenance as JSON values."""
    config, inputs, nz = products.config, products.inputs, findings.nz
    checks = [
        *run_checks(products),
        *catalog_checks(products),
        *diagnostic_checks(products, diagnoses),
    ]
    optional = {
        "uncertainty": findings.uncertainty and error_summary(products, findings),
        "selection": _selection(products),
        "regions": {
            column: [part.summary() for part in parts] for column, parts in regions.items()
        },
    }
    if findings.clustered and findings.uncertainty:
        before, found = findings.uncertainty.ensemble, findings.clustered
        checks += clustering_checks(before, found)
        rows = {"rows": findings.reference_rows}
        optional["clustering"] = clustering_summary(products, before, found) | rows
    summary = {
        "format_version": FORMAT_VERSION,
        "phenoz_version": phenoz.__version__,
        "sample": "lens" if config.is_lens else "source",
        "seed": config.seed,
        "bins": _bins(products, findings),
        "overlap": nz.overlap.tolist(),
        "checks": [asdict(check) for check in checks],
        "diagnostics": list(map(_diagnostics, products.pairs, diagnoses)),
        **{key: content for key, content in optional.items() if content},
        "rows": {
            "wide": products.wide_cells.value.counts.as_dict(),
            "deep": products.deep.deep.counts.as_dict(),
            "injections": products.deep.injections.counts.as_dict(),
        },
        "redshifts": redshift_counts(products),
        "redshift_catalogs": redshift_catalogs(products),
        "weights": _weights(products),
        "maps": _maps(products),
        "flux_zero_point": inputs.wide.catalog.zero_point,
        "inputs": fingerprints(config, inputs),
        "config": strict_json(config.model_dump(exclude_unset=True, exclude={"compute", "output"})),
    }
    if findings.compressed and findings.ensemble and (prior := findings.shift_stretch):
        add_modes(summary, findings.compressed, config.modes, findings.ensemble, prior)
    return summary


def _bins(products: Products, findings: Findings) -> list[dict[str, Any]]:
    nz = findings.nz
    calibrations = [pair.calibration for pair in products.pairs]
    columns: dict[str, Any] = {
        "mean_z": nz.mean,
        "sigma68": nz.sigma68,
        "n_galaxies": products.by_bin("count").astype(np.int64),
        "uncalibrated_fraction": np.concatenate([c.uncalibrated_fraction for c in calibrations]),
    }
    if findings.ensemble is not None:
        columns |= error_columns(findings.ensemble)
    if findings.clustered is not None:
        columns["effective_samples"] = findings.clustered.effective_samples
    if products.config.is_lens:
        columns["selection"] = [
            describe(n, products.config.tomography) for n in products.wide_maps.labels
        ]
    columns |= survey_columns(products)
    lists = {key: np.asarray(values).tolist() for key, values in columns.items()}
    return [{key: values[index] for key, values in lists.items()} for index in range(nz.n_bins)]


def _selection(products: Products) -> dict[str, Any]:
    settings, cleaning = products.config.selection, products.subsample.cleaning
    wanted = (settings.magnitude, settings.stars, settings.cleaning)
    counts = products.wide_cells.value.removed[:, products.wide_maps.labels].tolist()
    removed = {step: row for step, row, on in zip(STEPS, counts, wanted, strict=True) if on}
    content: dict[str, Any] = {"removed": removed} if removed else {}
    if cleaning is not None:
        cells = np.flatnonzero(cleaning.removed).tolist()
        content["cleaning"] = {"shape": list(cleaning.som.shape), "cells": cells}
    return content


def _diagnostics(pair: MapPair, diagnosis: Diagnosis) -> dict[str, Any]:
    likeness, halves = pair.resemblance, diagnosis.halves
    return {
        "occupancy": asdict(diagnosis.occupancy),
        "redshift_sample": {
            "p_value": likeness.p_value,
            "reweighted": pair.sample.redshift_weight is not None,
            "offset": likeness.offset.tolist(),
            "offset_after": likeness.offset_after.tolist(),
            "mean_z_shift": diagnosis.reweighting_shift.tolist(),
        },
        "halves": halves
        and {"split": halves.split}
        | {key: _numbers(getattr(halves, key)) for key in ("own", "other", "error")},
    }


def _numbers(values: FloatArray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _weights(products: Products) -> dict[str, list[str]]:
    config, reader = products.config, products.inputs.injections
    injections = ["the wide sample's selection and weights, synthesized"]
    if reader is not None:
        settings = reader.catalog.settings
        assert isinstance(settings, InjectionConfig)
        times = config.deep.times_injected or settings.times_injected or "rows of the deep galaxy"
        injections = [*_factors(settings), f"1 / {times}"]
    return {"wide sample": _factors(config.wide), "injections": injections + _factors(config.deep)}


def _factors(settings: CatalogSettings) -> list[str]:
    named = (factor for factor in (settings.weight, settings.response) if factor is not None)
    return [factor if isinstance(factor, str) else "the response table" for factor in named]


def _maps(products: Products) -> list[dict[str, Any]]:
    wide = products.wide_maps
    return [
        {
            "label": label,
            "deep_shape": list(pair.deep_map.som.shape),
            "wide_shape": list(wide_map.shape),
            "unphysical_colours": pair.deep_map.unphysical,
            "deep_cells_without_redshifts": pair.calibration.cells_without_redshifts.tolist(),
            "wide_cells_without_injections": pair.calibration.cells_without_injections.tolist(),
        }
        for label, wide_map, pair in zip(wide.labels, wide.maps, products.pairs, strict=True)
    ]
