"""Filling in a run's ``summary.json``, which `phenoz.results.summary` defines."""

from dataclasses import asdict, dataclass, replace
from typing import cast

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.estimator import weight_by_bin
from phenoz.calibration.gold import MAPS
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.postprocessing import Postprocessing
from phenoz.calibration.redshifts import quality
from phenoz.catalog import CatalogSettings
from phenoz.clustering.posterior import Clustered
from phenoz.config.options import ModesConfig
from phenoz.config.samples import DeepConfig, InjectionConfig, SelectionConfig
from phenoz.config.schema import Config
from phenoz.cosmology.surveys import PlannedSurvey
from phenoz.diagnostics import Diagnosis
from phenoz.modes import Compression, Discarded, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.pipeline.areas import summarise_patches
from phenoz.pipeline.blending import budget_with_blending, summarise_blending
from phenoz.pipeline.checks import run_checks
from phenoz.pipeline.compress import modes_mean_error, survey_noise
from phenoz.pipeline.deep import DeepSample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.per_galaxy import TestedPhotoZ
from phenoz.pipeline.provenance import fingerprints
from phenoz.pipeline.reader import STEPS, describe_label
from phenoz.pipeline.references import Measurements
from phenoz.pipeline.stages import Estimate, FinalNz
from phenoz.pipeline.verdict import judge
from phenoz.pipeline.wide import BinnedSample
from phenoz.results.summary import (
    FORMAT_VERSION,
    BinSummary,
    BudgetSummary,
    ClusteringSummary,
    DiagnosticsSummary,
    DiscardedCurve,
    DiscardedSummary,
    FitSummary,
    LeftOutSummary,
    MapPairSummary,
    ModesSummary,
    PhotoZQualitySummary,
    PhotoZSummary,
    QualitySummary,
    RedshiftCatalogSummary,
    RedshiftCounts,
    RegionSummary,
    SelectionSummary,
    ShiftStretchSummary,
    Summary,
    UncertaintySummary,
)
from phenoz.runtime.disk import strict_json
from phenoz.selection import Cleaning
from phenoz.uncertainty.ensemble import Uncertainty
from phenoz.uncertainty.redshift_bias import BiasMap
from phenoz.version import __version__


@dataclass(frozen=True, eq=False)
class RegionNz:
    """One region's entry in the summary, and its n(z) in each bin, or None where it has none."""

    summary: RegionSummary
    nz: list[RedshiftDistribution | None]


def summarise(
    config: Config,
    inputs: Inputs,
    estimate: Estimate,
    diagnoses: list[Diagnosis],
    left_out: list[LeftOutSummary],
    final: FinalNz,
    regions: dict[str, list[RegionNz]],
) -> Summary:
    """Return a run's results, checks, row counts and provenance as JSON values."""
    deep, wide, pairs = estimate.deep, estimate.wide, estimate.pairs
    checks = [check.as_dict() for check in run_checks(config, inputs, estimate, diagnoses, final)]
    counts = {"wide": wide.sums.counts, config.calibrators.key: deep.galaxies.counts}
    counts |= {} if config.spectra else {"injections": deep.injections.counts}
    settings = config.model_dump(exclude_unset=True, exclude={"compute", "output"})
    summary: Summary = {
        "format_version": FORMAT_VERSION,
        "phenoz_version": __version__,
        "sample": config.sample_kind.name,
        "seed": config.seed,
        "verdict": judge(config, checks),
        "bins": _bins(config, estimate, final),
        "overlap": final.nz.overlap.tolist(),
        "checks": checks,
        "diagnostics": list(map(_diagnostics, pairs, diagnoses)),
        "rows": {name: each.as_dict() for name, each in counts.items()},
        "redshifts": _redshift_counts(deep, config.calibration.z_max),
        "redshift_catalogs": _redshift_catalogs(config.calibrators, deep, pairs),
        "weights": _weights(config),
        "maps": list(map(_maps, pairs)),
        "flux_zero_point": inputs.wide.catalog.zero_point,
        "inputs": fingerprints(config, inputs),
        "config": strict_json(config.origin.as_written(settings)),
    }
    if (errors := final.uncertainty) and final.ensemble:
        if final.blended and final.shift_stretch:
            unblended = (final.clustered or errors).ensemble
            errors = replace(
                errors, budget=budget_with_blending(errors.budget, unblended, final.blended)
            )
            summary["blending"] = summarise_blending(
                final.blended, final.shift_stretch, final.modes
            )
        summary["uncertainty"] = _uncertainty(
            config, inputs.survey, deep, errors, final.nz, final.ensemble
        )
    if config.selection != SelectionConfig():
        summary["selection"] = _selection(config.selection, wide, estimate.subsample.cleaning)
    if estimate.tested is not None:
        summary["photo_z"] = _photo_z(estimate, estimate.tested)
    if config.gold:
        by_pair = (estimate.subsample.with_label(label).gold for label in wide.maps.labels)
        summary["gold"] = {"maps": MAPS, "mean": [float(np.mean(np.array(g))) for g in by_pair]}
    if left_out:
        summary["left_out"] = left_out
    if config.deep and config.deep.area_deg2 is None:
        areas = zip(deep.sources.field_names, deep.areas, strict=True)
        summary["deep_area_deg2"] = {name: area for name, area in areas if np.isfinite(area)}
    if patches := summarise_patches(config.calibrators, deep, pairs):
        summary["patches"] = patches
    if regions:
        summary["regions"] = {name: [r.summary for r in parts] for name, parts in regions.items()}
    if config.clustering and final.clustered and final.uncertainty and final.measurements:
        before = estimate.nz, final.uncertainty.ensemble
        method = config.clustering.method
        summary["clustering"] = _clustering(method, *before, final.clustered, final.measurements)
    if final.shift_stretch:
        summary["shift_stretch"] = _shift_stretch(final.shift_stretch)
    if result := final.compressed:
        summary["modes"] = {"skipped": result.description}
        if result.compression and config.modes:
            summary["modes"] = modes = _modes(result.compression, result.description, config.modes)
            if "true_chi2" in modes:
                summary["discarded_chi2"] = modes["true_chi2"]
    if final.scorecard:
        summary["cosmology"] = final.scorecard.copy()
        if best := estimate.best_bins:
            gain = best.fom / best.equal_fom
            summary["cosmology"]["best_bins"] = {"shares": best.shares.tolist(), "gain": gain}
    content = dict(summary)
    return cast(Summary, {key: content[key] for key in Summary.__annotations__ if key in content})


def named_bias_maps(settings: DeepConfig, deep: DeepSample) -> list[tuple[str, BiasMap]]:
    """Return the name and the bias map of each catalogue of photo-z."""
    named = zip(settings.catalogs, deep.sources.bias_maps, strict=True)
    return [(catalog.title, bias_map) for catalog, bias_map in named if bias_map is not None]


def regions_by_column(
    columns: list[str], estimate: Estimate, diagnoses: list[Diagnosis], finish: Postprocessing
) -> dict[str, list[RegionNz]]:
    """Return the regions that hold galaxies, for each of the `columns` of ``wide.regions``."""
    wide, z_edges = estimate.wide, estimate.pairs[0].nz.z_edges
    regions: dict[str, list[RegionNz]] = {}
    for index, column in enumerate(columns):
        counts, regions[column] = wide.by_region(wide.sums.regions[index].count), []
        for number, name in enumerate(wide.regions[index].names):
            by_pair = [diagnosis.regions[index][number] for diagnosis in diagnoses]
            if not (present := [each for each in by_pair if each]):
                continue
            masses = [
                each.mass if each else np.zeros_like(pair.nz.mass)
                for each, pair in zip(by_pair, estimate.pairs, strict=True)
            ]
            curves = [
                finish.apply(RedshiftDistribution(z_edges, row)) if row.any() else None
                for row in np.vstack(masses)
            ]
            summary: RegionSummary = {
                "name": name,
                "n_galaxies": np.bincount(wide.cell_bin, counts[number])[1:].astype(int).tolist(),
                "mean_z": [None if nz is None else float(nz.mean[0]) for nz in curves],
                "own_injections": all(each.own_injections for each in present),
                "excess": max(each.mismatch.excess for each in present),
            }
            regions[column].append(RegionNz(summary, curves))
    return regions


def _bins(config: Config, estimate: Estimate, final: FinalNz) -> list[BinSummary]:
    wide, ensemble, mean, sigma68 = estimate.wide, final.ensemble, final.nz.mean, final.nz.sigma68
    count, survey = wide.by_bin(wide.sums.cells.count), survey_noise(wide, config.wide.area_deg2)
    uncalibrated = np.concatenate([p.calibration.uncalibrated_fraction for p in estimate.pairs])
    bins = []
    for index in range(final.nz.n_bins):
        entry: BinSummary = {
            "mean_z": float(mean[index]),
            "sigma68": float(sigma68[index]),
            "n_galaxies": int(count[index]),
            "n_effective": float(wide.effective_count[index]),
            "uncalibrated_fraction": float(uncalibrated[index]),
        }
        if ensemble is not None:
            entry["mean_z_err"] = float(ensemble.summary_err[0, index])
            entry["mean_z_quantiles"] = ensemble.summary_quantiles[:, 0, index].tolist()
            entry["sigma68_err"] = float(ensemble.summary_err[1, index])
            entry["sigma68_quantiles"] = ensemble.summary_quantiles[:, 1, index].tolist()
        if final.clustered is not None:
            entry["effective_samples"] = float(final.clustered.effective_samples[index])
        if config.tomography.own_maps:
            entry["selection"] = describe_label(wide.maps.labels[index], config.tomography)
        if (rule := estimate.learnt.bins) and rule.by_median:
            entry["selection"] = "{:.4g} <= z_photo < {:.4g}".format(*rule.edges[index : index + 2])
        if survey.density is not None:
            entry["n_eff_arcmin2"] = float(survey.density[index])
        if survey.shape_noise is not None:
            entry["shape_noise"] = float(survey.shape_noise[index])
        if final.modes is not None:
            entry["n_modes"] = int(final.modes.per_bin[index])
        bins.append(entry)
    return bins


def _diagnostics(pair: CalibratedPair, diagnosis: Diagnosis) -> DiagnosticsSummary:
    likeness, occupancy, halves = pair.resemblance, diagnosis.occupancy, diagnosis.halves
    return {
        "occupancy": {"excess": occupancy.excess, "significance": occupancy.significance},
        "redshift_sample": {
            "p_value": likeness.p_value,
            "reweighted": pair.sample.reweighting is not None,
            "offset": likeness.offset.tolist(),
            "offset_after": likeness.offset_after.tolist(),
            "mean_z_shift": diagnosis.reweighting_shift.tolist(),
        },
        "halves": None
        if halves is None
        else {
            "split": halves.split,
            "own": _numbers(halves.own),
            "other": _numbers(halves.other),
            "error": _numbers(halves.error),
        },
    }


def _photo_z(estimate: Estimate, tested: TestedPhotoZ) -> PhotoZSummary:
    weight = np.zeros(len(tested.row))
    for pair in estimate.pairs:
        by_bin = weight_by_bin(pair.wide.weight, pair.calibration.cell_bin, pair.nz.n_bins)
        _, here, there = np.intersect1d(tested.row, pair.deep.row, return_indices=True)
        weight[here] += pair.calibration.galaxy_weight[there] @ by_bin.sum(axis=0)
    return {
        "galaxies": len(weight),
        "spectra": cast(PhotoZQualitySummary, asdict(tested.quality())),
        "weighted": cast(PhotoZQualitySummary, asdict(tested.quality(weight))),
    }


def _numbers(values: FloatArray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _redshift_counts(deep: DeepSample, z_max: float | None) -> RedshiftCounts:
    own = slice(None) if deep.appended is None else ~deep.appended
    point = deep.point[own]
    impossible = np.isinf(deep.sources.z[own]).any(axis=1) & np.isnan(point)
    counts: RedshiftCounts = {
        "known": int(np.isfinite(point).sum()),
        "unknown": int(np.sum(np.isnan(point) & ~impossible)),
        "impossible": int(impossible.sum()),
    }
    if z_max is not None:
        counts["beyond_z_max"] = int(np.sum(point > z_max))
    return counts


def _redshift_catalogs(
    settings: DeepConfig, deep: DeepSample, pairs: list[CalibratedPair]
) -> list[RedshiftCatalogSummary]:
    spectra, entries = deep.sources.spectra, list[RedshiftCatalogSummary]()
    for index, catalog in enumerate(settings.catalogs):
        tested = catalog.kind == "photometric" and quality(deep.sources.z[:, index], spectra)
        entries.append(
            {
                "name": catalog.title,
                "kind": catalog.kind,
                "rows": deep.catalog_counts[index].as_dict(),
                "share": deep.share_of(pairs, index).tolist(),
                "against_spectra": cast(QualitySummary, asdict(tested)) if tested else None,
            }
        )
    return entries


def _weights(config: Config) -> dict[str, list[str]]:
    gold = ["the gold weight"] * config.gold
    weights = {"wide sample": _factors(config.wide) + gold}
    if config.spectra:
        return weights | {"spectra": _factors(config.spectra) + gold}
    injections = ["the wide sample's selection and weights, synthesized"]
    if isinstance(settings := config.injections, InjectionConfig):
        times = (
            config.calibrators.times_injected
            or settings.times_injected
            or "rows of the deep galaxy"
        )
        injections = [*_factors(settings), f"1 / {times}"]
    return weights | {"injections": injections + _factors(config.calibrators) + gold}


def _factors(settings: CatalogSettings) -> list[str]:
    named = (factor for factor in (settings.weight, settings.response) if factor is not None)
    return [factor if isinstance(factor, str) else "the response table" for factor in named]


def _maps(pair: CalibratedPair) -> MapPairSummary:
    return {
        "label": pair.deep_map.label,
        "deep_shape": list(pair.deep_map.som.shape),
        "wide_shape": list(pair.wide_map.som.shape),
        "unphysical_colours": pair.deep_map.unphysical,
        "deep_cells_without_redshifts": pair.calibration.cells_without_redshifts.tolist(),
        "wide_cells_without_injections": pair.calibration.cells_without_injections.tolist(),
    }


def summarise_budget(errors: Uncertainty) -> BudgetSummary:
    """Return the budget as signed roots of variances."""
    roots = {name: np.sign(v) * np.sqrt(np.abs(v)) for name, v in errors.budget.items()}
    return {
        "mean_z": {name: root[0].tolist() for name, root in roots.items()},
        "sigma68": {name: root[1].tolist() for name, root in roots.items()},
    }


def _uncertainty(
    config: Config,
    survey: PlannedSurvey | None,
    deep: DeepSample,
    errors: Uncertainty,
    nz: RedshiftDistribution,
    ensemble: Ensemble,
) -> UncertaintySummary:
    """`nz` and `ensemble` are the final ones."""
    required = config.sample_kind.requirements
    if survey is not None:
        required = {survey.title: survey.sample(is_lens=config.sample_kind.is_lens).requirement}
    return {
        "method": config.uncertainty.method,
        "realizations": errors.ensemble.size,
        "points": errors.points,
        "mean_z_covariance": ensemble.summary_covariance[: nz.n_bins, : nz.n_bins].tolist(),
        "budget": summarise_budget(errors),
        "requirements": {name: (at * (1 + nz.mean)).tolist() for name, at in required.items()},
        "bias_maps": [
            {
                "name": name,
                "measured": bias_map.measured,
                "magnitude_edges": bias_map.magnitude_edges.tolist(),
                "z_edges": bias_map.z_edges.tolist(),
                "matches": bias_map.matches.tolist(),
                "bias": bias_map.bias.tolist(),
                "scatter": bias_map.scatter.tolist(),
            }
            for name, bias_map in named_bias_maps(config.calibrators, deep)
        ],
    }


def _selection(
    settings: SelectionConfig, wide: BinnedSample, cleaning: Cleaning | None
) -> SelectionSummary:
    wanted = (settings.magnitude, settings.stars, settings.cleaning)
    steps = zip(STEPS, wide.sums.removed[:, wide.maps.labels].tolist(), wanted, strict=True)
    summary: SelectionSummary = {"removed": {step: row for step, row, used in steps if used}}
    if cleaning is not None:
        cells = np.flatnonzero(cleaning.removed).tolist()
        summary["cleaning"] = {"shape": list(cleaning.som.shape), "cells": cells}
    return summary


def _clustering(
    method: str,
    estimate: RedshiftDistribution,
    before: Ensemble,
    clustered: Clustered,
    measurements: Measurements,
) -> ClusteringSummary:
    return {
        "method": method,
        "likelihood_calls": clustered.calls,
        "fits": [cast(FitSummary, asdict(fit)) for fit in clustered.fits],
        "bias": clustered.bias[0].tolist(),
        "bias_err": clustered.bias[1].tolist(),
        "tension": clustered.tension(before).tolist(),
        "photometric": {
            "mean_z": estimate.mean.tolist(),
            "mean_z_err": before.summary_err[0].tolist(),
            "sigma68": estimate.sigma68.tolist(),
            "sigma68_err": before.summary_err[1].tolist(),
        },
        "rows": {
            reference: {table: counts.as_dict() for table, counts in tables.items()}
            for reference, tables in measurements.rows.items()
        },
    }


def _shift_stretch(prior: ShiftStretch) -> ShiftStretchSummary:
    return {
        "shift": prior.mean[0].tolist(),
        "stretch": prior.mean[1].tolist(),
        "covariance": prior.covariance.tolist(),
        "shift_err": prior.std[0].tolist(),
        "stretch_err": prior.std[1].tolist(),
    }


def _modes(compression: Compression, analysis: str, settings: ModesConfig) -> ModesSummary:
    return {
        "analysis": analysis,
        "joint": compression.modes.joint,
        "criterion": "linear" if compression.discarded.true is None else settings.criterion,
        "max_chi2": settings.max_chi2,
        "reached": compression.reached,
        "shape_weight": compression.shape_weight,
        "held_out_draws": compression.held_out,
        "mean_z_err": modes_mean_error(compression.modes).tolist(),
        **_discarded(compression.discarded, compression.count),
        "published_recipe": _discarded(compression.published, compression.published_count),
    }


def _discarded(discarded: Discarded, count: int) -> DiscardedSummary:
    curve: DiscardedCurve = {
        "count": discarded.counts.tolist(),
        "linear_chi2": discarded.linear.tolist(),
        "chi2_err": discarded.error.tolist(),
    }
    at = curve["count"].index(count)
    summary: DiscardedSummary = {
        "count": count,
        "linear_chi2": curve["linear_chi2"][at],
        "chi2_err": curve["chi2_err"][at],
        "curve": curve,
    }
    if discarded.true is not None:
        curve["true_chi2"] = discarded.true.tolist()
        summary["true_chi2"] = curve["true_chi2"][at]
    return summary
