"""The stages up to the estimate of n(z), in order, each keyed by what it depends on."""

from functools import partial

import numpy as np

from phenoz.arrays import IntArray
from phenoz.calibration import Calibration
from phenoz.config.schema import Config
from phenoz.pipeline import calibrating, maps
from phenoz.pipeline.consistency import (
    refuse_mismatch,
    refuse_other_colours,
)
from phenoz.pipeline.deep.sample import DeepSample, read_deep_sample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.products import MapPair, Products
from phenoz.pipeline.survey.regions import Regions, region_key
from phenoz.pipeline.survey.streaming import CellSums, assign_survey
from phenoz.pipeline.survey.subsample import Subsample, clean, draw_subsample
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.runtime.store import Stage, Store
from phenoz.runtime.workers import Workers


def run_stages(config: Config, inputs: Inputs, store: Store, workers: Workers) -> Products:
    """Run each stage, or take it from the store."""
    subsample = _subsample(config, inputs, store, workers)
    inputs = inputs.cleaned_by(subsample.value.cleaning)
    keys = map(region_key, range(len(config.wide.regions)))
    regions = [Regions.learn(key, subsample.value.galaxies) for key in keys]

    deep = _deep_sample(config, inputs, subsample, store, workers)
    refuse_mismatch(config, inputs, subsample.value.galaxies, deep.value)
    deep_maps = _deep_maps(config, deep, store, workers)
    wide_maps = _wide_maps(config, subsample, deep.value, store, workers)
    injection_cells = _injection_cells(config, deep, wide_maps, store, workers)
    prepared = [
        calibrating.prepare(config, deep.value, *parts, injection_cells.value, subsample.value)
        for parts in zip(deep.value.members, deep_maps.value, wide_maps.value.maps, strict=True)
    ]
    samples = [part.sample for part in prepared]
    refuse_other_colours(config, subsample.value, wide_maps.value, samples)
    rows, device = config.compute.chunk_rows, config.compute.device
    assign = partial(assign_survey, regions=regions, chunk_rows=rows, device=device)
    wide_cells = store.stage(
        "wide_cells", CellSums, [wide_maps], partial(assign, inputs.wide, wide_maps.value, workers)
    )

    settings = config.calibration.model_dump(include={"estimator", "conditioning", "reweight"})
    calibrations = store.stage(
        "calibration",
        list[Calibration],
        [deep_maps, wide_cells, config.tomography, settings],
        lambda _: calibrating.calibrate_all(
            config, samples, wide_maps.value, wide_cells.value, workers
        ),
    )
    pairs = [
        MapPair(**vars(part), calibration=calibration)
        for part, calibration in zip(prepared, calibrations.value, strict=True)
    ]
    return Products(
        config,
        inputs,
        subsample.value,
        deep.value,
        wide_maps.value,
        regions,
        wide_cells,
        pairs,
        calibrations,
    )


def _subsample(config: Config, inputs: Inputs, store: Store, workers: Workers) -> Stage[Subsample]:
    size, rows = config.som.training_rows, config.compute.chunk_rows

    def compute() -> Subsample:
        drawn = draw_subsample(inputs.wide, workers, size=size, seed=config.seed, chunk_rows=rows)
        return clean(drawn, config) if config.selection.cleaning else drawn

    # Every stage rests on this or on the deep sample, so `device: cpu` redoes what a GPU did.
    depends_on = [inputs.wide.fingerprint(), config.seed, size, config.compute.device]
    return store.stage("subsample", Subsample, depends_on, lambda _: compute())


def _deep_sample(
    config: Config, inputs: Inputs, subsample: Stage[Subsample], store: Store, workers: Workers
) -> Stage[DeepSample]:
    depends_on = [
        inputs.deep.fingerprint(),
        config.deep.model_dump(exclude={"area_deg2", "galaxy_bias"}),
        [list(config.deep.areas), *(catalog.table.fingerprint() for catalog in inputs.redshifts)],
        inputs.injections and [inputs.injections.fingerprint(), config.wide.regions],
        subsample if inputs.injections is None or config.selection.cleaning else None,
        [subsample.value.labels, config.som.metric, config.compute.device],
        [config.calibration.estimator, config.calibration.z_step, config.calibration.subtract_bias],
    ]
    compute = partial(read_deep_sample, config, inputs, subsample.value, workers)
    return store.stage("deep_sample", DeepSample, depends_on, lambda _: compute())


def _deep_maps(
    config: Config, deep: Stage[DeepSample], store: Store, workers: Workers
) -> Stage[list[maps.DeepMap]]:
    threads = max(1, workers.threads // len(deep.value.members))
    tasks = [
        partial(maps.train_deep_map, config, deep.value, members, threads=threads)
        for members in deep.value.members
    ]
    return store.stage(
        "deep_maps",
        list[maps.DeepMap],
        [deep, config.seed, config.som.model_dump(exclude={"wide", "magnitude_band"})],
        lambda _: workers.run("Training the deep map", tasks),
    )


def _wide_maps(
    config: Config, subsample: Stage[Subsample], deep: DeepSample, store: Store, workers: Workers
) -> Stage[WideMaps]:
    shapes: list[tuple[int, int]] = []
    tasks = []
    for members in deep.members:
        galaxies = subsample.value.of(members.label)
        shapes.append(maps.wide_shape(config, len(galaxies), len(members.injections)))
        tasks.append(partial(maps.train_wide_map, config, galaxies, shapes[-1], members.label))
    return store.stage(
        "wide_maps",
        WideMaps,
        [subsample, shapes, config.som.model_dump(exclude={"deep", "wide", "min_colour"})],
        lambda _: WideMaps(subsample.value.labels, workers.run("Training the wide map", tasks)),
    )


def _injection_cells(
    config: Config,
    deep: Stage[DeepSample],
    wide_maps: Stage[WideMaps],
    store: Store,
    workers: Workers,
) -> Stage[IntArray]:
    def compute() -> IntArray:
        found, step = deep.value.injections, config.compute.chunk_rows
        starts = range(0, len(found), step)
        assign, device = wide_maps.value.assign, config.compute.device
        tasks = (partial(assign, found.take(slice(n, n + step)), device) for n in starts)
        parts = workers.map("Assigning injections", tasks, len(starts))
        return np.concatenate([cell for _, cell in parts])

    return store.stage("injection_cells", np.ndarray, [deep, wide_maps], lambda _: compute())
