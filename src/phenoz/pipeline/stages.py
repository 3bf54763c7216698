"""The stages of a run, in order, each keyed by what it depends on."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import (
    DES,
    Binning,
    Calibration,
    CalibrationSample,
    EqualCounts,
    Estimator,
    Injections,
    OneBin,
    Vote,
    calibrate,
)
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.nz.smoothing import smooth
from phenoz.pipeline import maps
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.consistency import refuse_marker_redshifts, refuse_mismatch
from phenoz.pipeline.deep.injections import GALAXY
from phenoz.pipeline.deep.sample import DeepSample, read_deep_sample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.storage.store import Stage, Store
from phenoz.pipeline.survey.labels import describe
from phenoz.pipeline.survey.streaming import CellSums, assign_survey
from phenoz.pipeline.survey.subsample import Subsample, draw_subsample
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.pipeline.workers import Workers
from phenoz.som import SOM

DEFAULT_BINS = 4


@dataclass(frozen=True, eq=False)
class MapPair:
    """A deep and a wide map and their calibration: all the source bins, or one lens bin."""

    deep_map: maps.DeepMap
    sample: CalibrationSample
    calibration: Calibration


@dataclass(frozen=True, eq=False)
class Products:
    """Everything that the stages made."""

    config: Config
    inputs: Inputs
    subsample: Subsample
    deep: DeepSample
    wide_maps: WideMaps
    wide_cells: Stage[CellSums]
    pairs: list[MapPair]

    @property
    def nz(self) -> RedshiftDistribution:
        """The estimate for every bin, smoothed and piled up if the configuration asks."""
        settings = self.config.calibration
        mass = np.vstack([pair.calibration.nz.mass for pair in self.pairs])
        nz = RedshiftDistribution(self.deep.redshifts.z_edges, mass)
        nz = nz if settings.smoothing is None else smooth(nz, settings.smoothing)
        return nz if settings.z_max is None else nz.pile_up(settings.z_max)

    @property
    def cell_bin(self) -> IntArray:
        """The bin of each cell of the wide maps, from 1, with 0 for none."""
        tables = [pair.calibration.cell_bin + 1 + index for index, pair in enumerate(self.pairs)]
        return np.concatenate(tables)

    def by_bin(self, name: str) -> FloatArray:
        """Return one of the wide sample's sums for each bin."""
        return np.bincount(self.cell_bin, self.wide_cells.value.total(name))[1:].astype(np.float64)


def run_stages(config: Config, inputs: Inputs, store: Store, workers: Workers) -> Products:
    """Run each stage, or take it from the store."""
    subsample = _subsample(config, inputs, store, workers)
    deep = _deep_sample(config, inputs, subsample, store, workers)
    refuse_mismatch(config, inputs, subsample.value.galaxies, deep.value)
    deep_maps = _deep_maps(config, subsample.value.labels, deep, store, workers)
    for label, deep_map in zip(subsample.value.labels, deep_maps.value, strict=True):
        refuse_marker_redshifts(deep.value.redshifts.point[deep.value.of(label)[0]], deep_map.cell)
    wide_maps = _wide_maps(config, subsample, deep.value, store, workers)
    injection_cells = store.stage(
        "injection_cells",
        np.ndarray,
        [deep, wide_maps],
        lambda _: _assign_injections(config, deep.value, wide_maps.value, workers),
    )
    assign = partial(assign_survey, chunk_rows=config.compute.chunk_rows)
    wide_cells = store.stage(
        "wide_cells", CellSums, [wide_maps], partial(assign, inputs.wide, wide_maps.value, workers)
    )

    samples = [
        _calibration_sample(
            deep.value, label, deep_map, som, injection_cells.value, subsample.value
        )
        for label, deep_map, som in zip(
            subsample.value.labels, deep_maps.value, wide_maps.value.maps, strict=True
        )
    ]
    settings = config.calibration
    calibrations = store.stage(
        "calibration",
        list[Calibration],
        [deep_maps, wide_cells, config.tomography, settings.estimator, settings.conditioning],
        lambda _: _calibrate(config, samples, wide_maps.value, wide_cells.value, workers),
    )
    pairs = [
        MapPair(*parts) for parts in zip(deep_maps.value, samples, calibrations.value, strict=True)
    ]
    return Products(config, inputs, subsample.value, deep.value, wide_maps.value, wide_cells, pairs)


def _subsample(config: Config, inputs: Inputs, store: Store, workers: Workers) -> Stage[Subsample]:
    size, rows = config.som.training_rows, config.compute.chunk_rows
    return store.stage(
        "subsample",
        Subsample,
        [inputs.wide.fingerprint(), config.seed, size],
        lambda _: draw_subsample(
            inputs.wide, workers, size=size, seed=config.seed, chunk_rows=rows
        ),
    )


def _deep_sample(
    config: Config, inputs: Inputs, subsample: Stage[Subsample], store: Store, workers: Workers
) -> Stage[DeepSample]:
    def compute(_: Path) -> DeepSample:
        sample = read_deep_sample(config, inputs, subsample.value, workers)
        for number, label in enumerate(subsample.value.labels, start=1):
            if not sample.redshifts.known[sample.of(label)[0]].any():
                raise InputError(
                    f"tomography: bin {number} ({describe(label, config.tomography)}) has no "
                    "injection of a deep galaxy with a redshift"
                )
        return sample

    settings = config.calibration
    depends_on = [
        [inputs.deep.fingerprint(), config.deep.model_dump(exclude={"area_deg2"})],
        inputs.injections.fingerprint() if inputs.injections else subsample,
        [subsample.value.labels, config.som.metric],
        [settings.estimator, settings.z_step],
    ]
    return store.stage("deep_sample", DeepSample, depends_on, compute)


def _deep_maps(
    config: Config, labels: list[int], deep: Stage[DeepSample], store: Store, workers: Workers
) -> Stage[list[maps.DeepMap]]:
    threads = max(1, workers.count // len(labels))
    tasks = [
        partial(maps.train_deep_map, config, deep.value, label, threads=threads) for label in labels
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
    labels = subsample.value.labels
    shapes: list[tuple[int, int]] = []
    tasks = []
    for label in labels:
        galaxies = subsample.value.of(label)
        shapes.append(maps.wide_shape(config, len(galaxies), len(deep.of(label)[1])))
        tasks.append(partial(maps.train_wide_map, config, galaxies, shapes[-1], label))
    return store.stage(
        "wide_maps",
        WideMaps,
        [subsample, shapes, config.som.model_dump(exclude={"deep", "wide", "min_colour"})],
        lambda _: WideMaps(labels, workers.run("Training the wide map", tasks)),
    )


def _assign_injections(
    config: Config, deep: DeepSample, wide_maps: WideMaps, workers: Workers
) -> IntArray:
    found, step = deep.injections, config.compute.chunk_rows
    starts = range(0, len(found), step)
    tasks = (
        partial(wide_maps.assign, found.take(np.arange(start, min(start + step, len(found)))))
        for start in starts
    )
    parts = workers.map("Assigning injections", tasks, len(starts))
    return np.concatenate([cell for _, cell in parts])


def _calibration_sample(
    deep: DeepSample,
    label: int,
    deep_map: maps.DeepMap,
    wide_map: SOM,
    injection_cells: IntArray,
    subsample: Subsample,
) -> CalibrationSample:
    members, rows = deep.of(label)
    galaxy = np.searchsorted(members, deep.injections.extra[GALAXY][rows])
    return CalibrationSample(
        deep_cell=deep_map.cell,
        redshifts=deep.redshifts.take(members),
        injections=Injections(galaxy, injection_cells[rows], deep.injections.weight[rows]),
        deep_positions=maps.cell_positions(deep_map.som, deep.deep),
        wide_positions=maps.cell_positions(wide_map, subsample.galaxies),
    )


def _calibrate(
    config: Config,
    samples: list[CalibrationSample],
    wide_maps: WideMaps,
    sums: CellSums,
    workers: Workers,
) -> list[Calibration]:
    estimator = DES if config.calibration.estimator == "des" else Estimator()
    estimator = replace(estimator, conditioning=config.calibration.conditioning)
    binning = _binning(config, sums.total("count").astype(np.int64))
    tasks = [
        partial(calibrate, sample, weight, binning, estimator=estimator, seed=config.seed)
        for sample, weight in zip(samples, wide_maps.split(sums.total("weight")), strict=True)
    ]
    return workers.run("Calibrating", tasks)


def _binning(config: Config, wide_count: IntArray) -> Binning:
    if config.is_lens:
        return OneBin()
    if config.tomography.edges is not None:
        return Vote(np.array(config.tomography.edges), config.calibration.estimator == "des")
    return EqualCounts(config.tomography.count or DEFAULT_BINS, wide_count)
