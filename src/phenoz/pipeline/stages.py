"""The stages of a run, in order.

`estimate_nz` goes from the catalogues to the estimate, `diagnose_pairs` tests it, `add_errors`
gives it errors and clustering, and `score_and_compress` its scorecard and modes.
`writing` then makes the files. Each `store.run` is a stage: it is keyed by its arguments, and
reused if they and its code are the same.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

from phenoz.arrays import IntArray
from phenoz.calibration.assessment import Assessment
from phenoz.calibration.map_pairs import CalibratedPair, MapPair, pair_maps
from phenoz.calibration.maps import WideMap
from phenoz.calibration.tomography import Binning, GivenBins
from phenoz.clustering.posterior import Clustered
from phenoz.config.samples import InjectionConfig
from phenoz.config.schema import Config
from phenoz.diagnostics import Diagnosis
from phenoz.errors import InputError
from phenoz.modes import Modes, ShiftStretch, shift_stretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.photometry import main_band
from phenoz.pipeline.areas import field_areas
from phenoz.pipeline.calibrating import (
    binning,
    calibrate_samples,
    counts_for_bins,
    diagnosis_tasks,
    expect_bins,
    numbered_bins,
    redshift_assessor,
    run_assessment,
    run_diagnoses,
    wide_counts,
)
from phenoz.pipeline.compress import ModesResult, find_modes, survey_noise
from phenoz.pipeline.deep import DeepSample, RedshiftOptions, read_deep_sample
from phenoz.pipeline.direct import observed_like_survey, with_wide_rows
from phenoz.pipeline.draws import draw_errors, model_maker
from phenoz.pipeline.forecasting import run_forecast, score_nz
from phenoz.pipeline.injections import InjectionCatalog, Synthesis
from phenoz.pipeline.inputs import Inputs, shared_bands
from phenoz.pipeline.mapping import (
    MapRole,
    assign_injections,
    deep_map_options,
    imported_for,
    make_deep_maps,
    make_wide_maps,
    map_metric,
    wide_shapes,
)
from phenoz.pipeline.offsets import compare_colours, offset_measurer
from phenoz.pipeline.per_galaxy import Samples, learn_per_galaxy
from phenoz.pipeline.references import (
    Measurements,
    combine_options,
    measure_references,
    temper_ensemble,
    weigh_ensemble,
)
from phenoz.pipeline.refusals import (
    Faults,
    find_faults,
    refuse_mismatch,
    refuse_other_colours,
    refuse_unrelated_redshifts,
)
from phenoz.pipeline.sensitivities import lacking_extra
from phenoz.pipeline.weighting import compare_photometry
from phenoz.pipeline.wide import (
    BinnedSample,
    ExpectedBins,
    Subsample,
    WideMaps,
    assign_survey,
    count_cells,
    draw_subsample,
)
from phenoz.report.weighting_section import WeightingView
from phenoz.results.per_galaxy import PerGalaxy
from phenoz.results.scorecard import ScorecardSummary
from phenoz.runtime.store import RunStage, Store, run_unstored
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.blending import Blended, correct_blending
from phenoz.uncertainty.colour_offsets import ColourOffsets
from phenoz.uncertainty.ensemble import Uncertainty
from phenoz.uncertainty.postprocess import Postprocessed, postprocess


@dataclass(frozen=True, eq=False)
class Estimate(Samples):
    """A run's samples and maps, and what they give before any errors.

    Only a run that is to have a report has `weighting`.
    """

    faults: Faults
    wide: BinnedSample
    pairs: list[CalibratedPair]
    postprocessed: Postprocessed
    offsets: ColourOffsets | None
    weighting: WeightingView | None

    @property
    def nz(self) -> RedshiftDistribution:
        """The photometric n(z) of every bin, after postprocessing."""
        return self.postprocessed.estimate


@dataclass(frozen=True, eq=False)
class FinalNz:
    """A run's result, `nz` and `ensemble`, and the later stages that it ran.

    Attributes
    ----------
    shift_stretch
        The prior on shifts and stretches of `nz`.
    uncertainty
        The photometric errors, before any clustering or blending.
    scorecard
        What the final errors cost the run's survey.
    """

    nz: RedshiftDistribution
    ensemble: Ensemble | None = None
    shift_stretch: ShiftStretch | None = None
    uncertainty: Uncertainty | None = None
    measurements: Measurements | None = None
    clustered: Clustered | None = None
    compressed: ModesResult | None = None
    blended: Blended | None = None
    scorecard: ScorecardSummary | None = None

    @property
    def modes(self) -> Modes | None:
        """The modes, if any were made."""
        compression = self.compressed and self.compressed.compression
        return compression.modes if compression else None


def read_samples(
    config: Config, inputs: Inputs, store: Store | None, workers: Workers
) -> tuple[Samples, Faults]:
    """Read a fair part of the wide sample and all of the deep one, and refuse a mismatch.

    Any photo-z, bins by galaxy and gold weights are then learnt, and both samples are given them.
    Without a `store`, nothing is kept.
    """
    run_ahead: RunStage = store.run_ahead if store else run_unstored
    run_stage: RunStage = store.run if store else run_unstored
    size, recipe, earlier = config.som.training_rows, config.calibration.recipe, inputs.earlier
    wide = replace(inputs.wide, cleaning=earlier.cleaning if earlier else None)
    subsample = run_ahead("subsample", draw_subsample, wide, size, config.seed, workers=workers)
    injector: InjectionCatalog | Synthesis
    if inputs.injections is None:
        bands = shared_bands(config)
        injector = Synthesis(subsample.galaxies, bands, config.seed, wide.column_bins)
    else:
        reader = replace(inputs.injections.reader, cleaning=subsample.cleaning)
        injector = replace(inputs.injections, reader=reader)
    grid = config.calibration.z_step, recipe.first_edge, recipe.linear
    deep = run_stage(
        "deep_sample",
        read_deep_sample,
        inputs.deep,
        injector,
        subsample.labels,
        RedshiftOptions(*grid, recipe.subtract_bias),
        workers=workers,
    )
    deep = replace(deep, areas=field_areas(config.calibrators, deep, config.seed))
    faults = find_faults(config, deep, run_stage, workers)
    refuse_mismatch(config, inputs, subsample.galaxies, deep, faults)
    band = inputs.deep.magnitude_band
    if config.spectra:
        deep = observed_like_survey(deep, subsample.galaxies, band, config.seed)
    given = earlier.learnt if earlier else PerGalaxy()
    samples = learn_per_galaxy(config, subsample, deep, given, inputs.survey, run_stage, workers)
    if config.spectra:
        deep = with_wide_rows(samples.deep, samples.subsample, band, config.seed)
        samples = replace(samples, deep=deep)
    return samples, faults


def estimate_nz(config: Config, inputs: Inputs, store: Store, workers: Workers) -> Estimate:
    """Read the samples, make the maps, assign the wide sample, and calibrate it."""
    samples, faults = read_samples(config, inputs, store, workers)
    subsample, deep = samples.subsample, samples.deep
    regions, device = subsample.regions(), config.compute.device
    assess = redshift_assessor(
        config, deep, has_zero_point=inputs.deep.catalog.zero_point is not None
    )
    assessment = store.run("redshifts", run_assessment, assess, workers=workers)
    refuse_unrelated_redshifts(assessment, config.calibrators)
    if config.calibration.recipe.trust_redshifts:
        assessment = assessment.uncorrected()
    wide_maps, pairs = _map_pairs(config, inputs, subsample, deep, assessment, store, workers)
    if isinstance(config.injections, InjectionConfig) and config.injections.check_photometry:
        refuse_other_colours(subsample, pairs, config.seed)

    reader = inputs.wide.after_learning(subsample.cleaning, samples.learnt, config.writes_photo_z)
    expected, sampled = ExpectedBins.by_map(wide_maps), None
    if not config.tomography.own_maps:
        sampled = store.run("subsample_cells", count_cells, subsample, wide_maps)
        rule = _binning(config, inputs, pairs[0], sampled)
        expected = store.run("expected_bins", expect_bins, pairs[0].sample, rule)
    store.catch_up()
    sums = store.run_in_folder(
        "wide_cells", assign_survey, reader, wide_maps, expected, regions, device, workers=workers
    )

    counts = wide_counts(wide_maps, sums.value.cells)[0]
    estimator = config.calibration.recipe.estimator
    rule = _binning(config, inputs, pairs[0], counts_for_bins(counts[0].count, sampled, expected))
    calibrations = store.run(
        "calibration",
        calibrate_samples,
        [pair.sample for pair in pairs],
        [each.weight for each in counts],
        rule,
        estimator,
        config.seed,
        workers=workers,
    )
    calibrated = [
        CalibratedPair(**vars(pair), wide=wide, estimator=estimator, calibration=calibration)
        for pair, wide, calibration in zip(pairs, counts, calibrations, strict=True)
    ]
    wide = BinnedSample(wide_maps, regions, sums, numbered_bins(calibrations))
    fields = deep.areas, config.calibrators.galaxy_bias
    steps = config.calibration.postprocessing
    postprocessed = store.run("postprocessing", postprocess, calibrated, steps, *fields)
    offsets = None
    if config.uncertainty.realizations and config.calibration.recipe.colour_offsets:
        measure = offset_measurer(config, samples, calibrated)
        offsets = store.run("colour_offsets", compare_colours, measure, workers=workers)
    weighting = None
    if config.report and config.output is not None:
        known = inputs.wide.catalog.zero_point is not None
        weighting = compare_photometry(config, subsample, deep, calibrated, has_zero_point=known)
    if not config.tomography.by_column:  # Only the check of such a column reads them from here on.
        samples = replace(samples, deep=deep.without_injected_fluxes())
    return Estimate(
        **vars(samples),
        faults=faults,
        wide=wide,
        pairs=calibrated,
        postprocessed=postprocessed,
        offsets=offsets,
        weighting=weighting,
    )


def diagnose_pairs(
    config: Config, estimate: Estimate, store: Store, workers: Workers
) -> list[Diagnosis]:
    """Run the diagnostics of each pair of maps."""
    tasks = diagnosis_tasks(
        config.calibrators, estimate.deep, estimate.wide, estimate.pairs, config.seed
    )
    return store.run("diagnostics", run_diagnoses, tasks, workers=workers)


def score_and_compress(
    config: Config,
    inputs: Inputs,
    estimate: Estimate,
    final: FinalNz,
    store: Store,
    workers: Workers,
) -> FinalNz:
    """Give what `add_errors` made its scorecard, its modes and its prior on shifts."""
    nz, ensemble, forecast = final.nz, final.ensemble, None
    if inputs.survey is not None:
        centre = RedshiftDistribution(nz.z_edges, ensemble.mean) if ensemble else nz
        is_lens = config.sample_kind.is_lens
        forecast = run_forecast(inputs.survey, centre, estimate.wide, is_lens=is_lens)
        scored = forecast, ensemble, final.uncertainty.scatter if final.uncertainty else None
        card = store.run("scorecard", score_nz, *scored, progress=workers.progress)
        final = replace(final, scorecard=card)
    if ensemble is None:
        return final

    if config.modes is None:
        modes = ModesResult(None, "the configuration has modes: false")
    elif reason := lacking_extra(config.modes):
        modes = ModesResult(None, reason)
    else:
        analysis = (
            config.sample_kind,
            inputs.analysis or (None if config.modes.area_deg2 else forecast),
            survey_noise(estimate.wide, config.wide.area_deg2),
        )
        modes = store.run(
            "modes", find_modes, ensemble, config.modes, *analysis, progress=workers.progress
        )
    prior = shift_stretch(nz.z_edges, ensemble.draws, nz.mass)
    return replace(final, shift_stretch=prior, compressed=modes)


def add_errors(
    config: Config, inputs: Inputs, estimate: Estimate, store: Store, workers: Workers
) -> FinalNz:
    """Draw the ensemble, and update it by clustering and blending."""
    if not (size := config.uncertainty.realizations):
        return FinalNz(estimate.nz)
    make_model = model_maker(
        config, estimate.deep, estimate.pairs, estimate.postprocessed, estimate.offsets
    )
    clustering = config.clustering
    tempered = clustering is not None and clustering.method == "tempered"
    kept = tempered, inputs.survey is not None
    errors = store.run("uncertainty", draw_errors, make_model, size, *kept, workers=workers)

    nz, ensemble, measured, clustered = estimate.nz, errors.ensemble, None, None
    if clustering is not None:
        joint, seed, progress = config.sample_kind.joint, config.seed, workers.progress
        references, wide = inputs.references, estimate.wide
        measured = store.run(
            "cross_correlations", measure_references, references, wide, joint, seed, workers=workers
        )
        clustering.require_bins(nz.n_bins)
        given = errors, measured.data, combine_options(clustering, joint, seed)
        if tempered:
            clustered = store.run("clustering", temper_ensemble, nz, *given, progress=progress)
        else:
            device = config.compute.device
            clustered = store.run(
                "clustering", weigh_ensemble, make_model, *given, device, workers=workers
            )
        nz, ensemble = clustered.nz, clustered.ensemble

    blended = None
    if inputs.simulations is not None:
        simulated = nz, ensemble, inputs.simulations
        blended = store.run("blending", correct_blending, *simulated, seed=config.seed)
        nz, ensemble = blended.nz, blended.ensemble
    return FinalNz(
        nz,
        ensemble,
        uncertainty=errors,
        measurements=measured,
        clustered=clustered,
        blended=blended,
    )


def _binning(config: Config, inputs: Inputs, pair: MapPair, wide_count: IntArray) -> Binning:
    rule = binning(config.tomography, wide_count, abstain=config.calibration.recipe.abstain)
    if inputs.earlier and not config.tomography.own_maps:
        by_rule = rule.cell_bins(pair.sample, pair.sample.has_redshift)
        return GivenBins(inputs.earlier.cell_bin - 1, rule, by_rule)
    return rule


def _map_pairs(
    config: Config,
    inputs: Inputs,
    subsample: Subsample,
    deep: DeepSample,
    assessment: Assessment,
    store: Store,
    workers: Workers,
) -> tuple[WideMaps, list[MapPair]]:
    """Make a deep and a wide map for each label, and tie them together by the injections."""
    som, labels, device = config.som, subsample.labels, config.compute.device
    imported = {
        role: imported_for(inputs.imported_maps, role, labels) for role in get_args(MapRole)
    }
    if earlier := inputs.earlier:
        if earlier.wide_maps.labels != labels:
            raise InputError("that run's column held other bins", key="tomography.from_run")
        imported["wide"] = [*earlier.wide_maps.maps]
        imported["deep"] = [*(earlier.deep_maps or imported["deep"])]
    galaxies = list(map(deep.galaxies_of, deep.subsets))
    deep_maps = store.run(
        "deep_maps",
        make_deep_maps,
        galaxies,
        list(map(deep.weight_of, deep.subsets)),
        labels,
        imported["deep"],
        deep_map_options(som, one_bin=config.tomography.own_maps and not config.spectra),
        config.seed,
        device,
        workers=workers,
    )
    wide_maps = store.run(
        "wide_maps",
        make_wide_maps,
        subsample,
        wide_shapes(
            som, subsample, deep, 0 if config.tomography.own_maps else config.tomography.count or 0
        ),
        imported["wide"],
        map_metric(som, main_band(config.wide.bands, som.magnitude_band)),
        config.wide.bands,
        config.seed,
        workers=workers,
    )
    cell = store.run(
        "injection_cells", assign_injections, deep.injections, wide_maps, device, workers=workers
    )
    reweight = config.calibration.recipe.reweight
    pair = partial(pair_maps, reweight=reweight, magnitude_band=config.calibrators.magnitude_band)
    injections = (deep.injections_of(subset, cell) for subset in deep.subsets)
    wide = (WideMap(each, subsample.noise) for each in wide_maps.maps)
    assessments = (assessment.take(subset.galaxies) for subset in deep.subsets)
    return wide_maps, list(map(pair, galaxies, deep_maps, injections, wide, assessments))
