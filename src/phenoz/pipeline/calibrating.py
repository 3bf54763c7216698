"""From a run's maps and deep sample to the configured calibration."""

from dataclasses import replace
from functools import partial

import numpy as np

from phenoz.arrays import IntArray
from phenoz.calibration import (
    Binning,
    Calibration,
    CalibrationSample,
    EqualCounts,
    Injections,
    OneBin,
    Vote,
    calibrate,
)
from phenoz.calibration.reweighting import resemblance
from phenoz.config.schema import Config
from phenoz.photometry import main_band, to_luptitude
from phenoz.pipeline import maps
from phenoz.pipeline.deep.injections import GALAXY
from phenoz.pipeline.deep.sample import BinSubset, DeepSample
from phenoz.pipeline.products import PlacedSample, estimator_for
from phenoz.pipeline.survey.streaming import CellSums
from phenoz.pipeline.survey.subsample import Subsample
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.runtime.workers import Workers
from phenoz.som import SOM
from phenoz.uncertainty.sample_variance import Fields

DEFAULT_BINS = 4


def prepare(
    config: Config,
    deep: DeepSample,
    members: BinSubset,
    deep_map: maps.DeepMap,
    wide_map: SOM,
    injection_cells: IntArray,
    subsample: Subsample,
) -> PlacedSample:
    """Put one pair of maps' deep galaxies on them, with their redshifts reweighted if need be."""
    rows = members.injections
    galaxy = np.searchsorted(members.galaxies, deep.injections.extra[GALAXY][rows])
    sample = CalibrationSample(
        deep_cell=deep_map.cell,
        redshifts=members.redshifts,
        injections=Injections(galaxy, injection_cells[rows], deep.injections.weight[rows]),
        deep_positions=maps.cell_positions(deep_map.som, deep.deep),
        wide_positions=maps.cell_positions(wide_map, subsample.galaxies),
    )
    areas = np.array(list(config.deep.areas.values()))
    fields = Fields(deep.candidates.field[members.galaxies], areas, config.deep.galaxy_bias)
    level = to_luptitude(deep.deep.flux[members.galaxies], maps.typical_errors(deep.deep))
    band = main_band(config.deep.bands, config.deep.magnitude_band)
    likeness = resemblance(sample, level[:, band], -np.diff(level, axis=1), fields.index)
    if likeness.weight is not None and config.calibration.reweights:
        sample = replace(sample, redshift_weight=likeness.weight)
    return PlacedSample(members, deep_map, fields, likeness, sample)


def calibrate_all(
    config: Config,
    samples: list[CalibrationSample],
    wide_maps: WideMaps,
    sums: CellSums,
    workers: Workers,
) -> list[Calibration]:
    """Calibrate each pair of maps."""
    estimator = estimator_for(config.calibration)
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
