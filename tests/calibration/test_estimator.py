import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import overlap_sample

from phenoz.calibration import DES, NO_BIN, CellEstimator, EqualCounts, OneBin, Vote, calibrate
from phenoz.calibration.sample import deep_cell_redshifts, wide_cell_redshifts
from phenoz.calibration.tomography import bins_by_edges


def test_complete_redshifts_give_equation_10():
    rng = np.random.default_rng(1)
    z, weight = rng.uniform(0.1, 2, (2, 500))
    deep_cell, wide_cell = rng.integers(8, size=(2, 500))
    wide_weight = rng.uniform(size=8)
    cell_mean = np.bincount(wide_cell, weight * z) / np.bincount(wide_cell, weight)
    sample = overlap_sample(z, deep_cell, wide_cell, weight=weight)
    result = calibrate(sample, wide_weight, OneBin())
    assert_allclose(result.nz.mean, np.average(cell_mean, weights=wide_weight))


@pytest.mark.parametrize(("estimator", "taken"), [(CellEstimator(), 0.2), (DES, 0.8)])
def test_a_cell_with_no_redshift_in_a_bin(estimator, taken):
    # Deep cell 1 reaches wide cell 0 only through a galaxy that has no redshift. It takes the
    # bin's nearest redshifts or, as in DES, its own from the other bin.
    z = [0.2] * 3 + [np.nan] + [0.8] * 3
    sample = overlap_sample(z, [0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1, 1])
    result = calibrate(sample, np.ones(2), Vote(np.array([0, 0.5, 1])), estimator=estimator)
    assert_allclose(result.nz.mean, [0.75 * 0.2 + 0.25 * taken, 0.8])
    assert_allclose(result.uncalibrated_fraction, 0)


SPARSE_NEIGHBOURS = pytest.mark.xfail(
    raises=AssertionError,
    strict=True,
    reason="neighbours with as few redshifts share the bias, so only a quarter of it is removed",
)


@pytest.mark.parametrize("neighbours_known", [1.0, pytest.param(0.05, marks=SPARSE_NEIGHBOURS)])
def test_lone_redshifts_of_seldom_selected_galaxies_do_not_bias_the_mean(neighbours_known):
    # Seldom selected galaxies lie at higher redshift. Every other cell has redshifts for 5% of its
    # galaxies, about two. A lone redshift stands for its whole cell whatever its weight w, which
    # biases the cell by 1/6. Complete neighbours that count for s = 1/6 leave
    # E[w (2/3 - w) / (w + s)] = 0.063, or 0.38 of that.
    rng, errors = np.random.default_rng(0), {CellEstimator(): [], DES: []}
    cell = np.repeat(np.arange(500), 40)
    weight = rng.uniform(0, 1, len(cell))
    z = 1.5 - weight
    for _ in range(10):
        known = rng.random(len(z)) < np.where(cell % 2, neighbours_known, 0.05)
        sample = overlap_sample(np.where(known, z, np.nan), cell, 0 * cell, weight=weight)
        for estimator, offsets in errors.items():
            mean = calibrate(sample, np.ones(1), OneBin(), estimator=estimator).nz.mean[0]
            offsets.append(mean - np.average(z, weights=weight))
    assert abs(np.mean(errors[CellEstimator()])) < 0.6 * np.mean(errors[DES])


def test_neighbours_count_as_a_quarter_of_a_galaxy_in_an_incomplete_cell():
    # Cell 0 has one redshift among five galaxies, and cell 1 is complete.
    sample = overlap_sample(
        [0.2, *[np.nan] * 4, *[0.8] * 5], np.repeat([0, 1], 5), np.zeros(10, int)
    )
    say = 0.25 * 4 / 5
    expected = ((0.2 + say * 0.8) / (1 + say) + 0.8) / 2
    assert_allclose(calibrate(sample, np.ones(1), OneBin()).nz.mean, [expected])


def test_equal_counts_follow_redshift_and_not_cell_number():
    z = np.repeat([0.9, 0.1, 0.5, 0.3], 20)
    cells = np.repeat(np.arange(4), 20)
    count = np.array([30, 10, 10, 10])
    result = calibrate(overlap_sample(z, cells, cells), count * 1.0, EqualCounts(2, count))
    assert list(result.cell_bin) == [1, 0, 0, 0]
    assert_allclose(result.nz.mean, [0.3, 0.9])


def test_bins_made_from_noise_are_not_taken_to_differ():
    # Cells say nothing of redshift here, so both bins truly have the same mean.
    rng = np.random.default_rng(2)
    cells = np.repeat(np.arange(200), 5)
    count = np.ones(200, dtype=int)
    gaps = {1: [], 20: []}
    for _ in range(10):
        sample = overlap_sample(rng.uniform(0.1, 1.1, 1000), cells, cells)
        for folds, gap in gaps.items():
            result = calibrate(
                sample, count * 1.0, EqualCounts(2, count), estimator=CellEstimator(folds=folds)
            )
            gap.append(np.diff(result.nz.mean))
    # Half-normal means of the cells' noise: 2 sqrt(2 / pi) / sqrt(12 x 5).
    assert_allclose(np.mean(gaps[1]), 0.206, atol=0.015)
    assert abs(np.mean(gaps[20])) < 0.025


def test_photo_z_bins_are_closed_below():
    values = np.array([0.1, 0.2, 0.7, 0.9, np.nan], dtype=np.float32)
    assert list(bins_by_edges(values, np.array([0.2, 0.7, 0.9]))) == [NO_BIN, 0, 1, NO_BIN, NO_BIN]


def test_cell_statistics():
    sample = overlap_sample([0.205, 0.405, 0.905], [0, 0, 2], [0, 0, 1], n_wide=3, repeats=4)
    deep, wide = deep_cell_redshifts(sample), wide_cell_redshifts(sample)
    assert list(deep.count) == [2, 0, 1]
    assert list(wide.count) == [2, 1, 0]
    assert_allclose(deep.mean, [0.305, np.nan, 0.905])
    assert_allclose(wide.sigma, [0.1, 0, np.nan], atol=1e-6)
