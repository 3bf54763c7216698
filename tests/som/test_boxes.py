"""Passing over tiles by their boxes, on maps of many tiles, against the NumPy twin."""

import numpy as np
import pytest
from som.galaxies import assert_nearest, observe, spoil

from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels import cpu, reference
from phenoz.som.kernels.cpu.learning import WIDE_SHARE
from phenoz.som.training import MIN_LEARNING, Schedule, make_schedule

METRICS = [SOMF(), SOMF(None, 41), Chi2(None, (1, 1, 1)), Chi2(1, (1, 1, 1))]


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_an_ordered_map_of_over_64_tiles_gives_the_twins_cells(metric):
    rng = np.random.default_rng(0)
    som = SOM.train(*observe(rng, 3000, 3, median=30.0), shape=(33, 30), metric=metric)
    flux, flux_err = spoil(rng, *observe(rng, 50, 3, median=30.0, spread=3.0))
    assert_nearest(som, flux, flux_err, som.assign(flux, flux_err))


@pytest.mark.parametrize("metric", METRICS[1:], ids=repr)
def test_boxes_follow_the_cells_through_wide_and_narrow_steps(metric):
    rng, shape = np.random.default_rng(1), (23, 26)
    flux, flux_err = observe(rng, 1000, 3, median=30.0)
    start = SOM.train(flux, flux_err, shape=shape, metric=metric).weights
    order, rate, falloff = make_schedule(np.arange(150), shape, metric)
    schedule = Schedule(order, rate, np.where(order % 50 == 10, 0.02, falloff[-1]))
    assert np.pi * np.log(rate[0] / MIN_LEARNING) / falloff[-1] < WIDE_SHARE * len(start)
    # Unlike those that the map has seen, these galaxies pull cells out of their boxes.
    arguments = start, shape, metric, flux * [3.0, 1.0, 2.0], flux_err, schedule
    np.testing.assert_allclose(cpu.train(*arguments), reference.train(*arguments), rtol=1e-9)
