"""Faults seen in other SOMPZ codes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import overlap_sample

from phenoz import InputError
from phenoz.calibration import DES, NO_BIN, CellEstimator, OneBin, Vote, calibrate

EITHER = pytest.mark.parametrize("estimator", [CellEstimator(), DES], ids=["default", "des"])


def three_cells(z=(0.2, 0.4, 0.9)):
    cells = np.repeat([0, 1, 2], 30)
    return overlap_sample(np.repeat(z, 30), cells, cells)


@EITHER
def test_binned_cell_with_no_wide_galaxy_weighs_nothing(estimator):
    vote = Vote(np.array([0, 0.5, 1.0]))
    result = calibrate(three_cells(), np.array([5.0, 0, 5]), vote, estimator=estimator)
    assert_allclose(result.nz.mean, [0.2, 0.9])


@pytest.mark.parametrize("abstain", [False, True])
def test_cell_beyond_the_last_edge_has_no_bin(abstain):
    vote = Vote(np.array([0, 0.5, 1.0]), abstain=abstain)
    result = calibrate(three_cells((0.2, 0.9, 2.5)), np.ones(3), vote)
    assert list(result.cell_bin) == [0, 1, NO_BIN]
    assert_allclose(result.nz.mean, [0.2, 0.9])


def test_one_stray_redshift_does_not_pull_a_distant_cell_into_a_bin():
    cells = np.repeat([0, 1], 30)
    sample = overlap_sample([0.2] * 31 + [2.5] * 29, cells, cells)
    assert list(calibrate(sample, np.ones(2), Vote(np.array([0, 0.5]))).cell_bin) == [0, NO_BIN]


@EITHER
def test_empty_bin_is_named_and_not_renumbered(estimator):
    vote = Vote(np.array([0, 0.5, 0.7, 1.0]))
    with pytest.raises(InputError, match="bin 2 of 3 is empty"):
        calibrate(three_cells(), np.ones(3), vote, estimator=estimator)


def test_uncovered_weight_is_reported_and_kept():
    cells = np.array([0, 1, 2, 3])
    sample = overlap_sample([0.2, np.nan, np.nan, 1.0], cells, cells)
    result = calibrate(sample, np.array([1.0, 3, 1, 3]), OneBin())
    assert_allclose(result.uncalibrated_fraction, [0.5])
    assert list(result.cells_without_redshifts) == [1, 2]
    assert_allclose(result.nz.mean, [0.6])  # Dropping cells 1 and 2 would give 0.8.


def test_wide_cell_without_injections_is_reported_and_kept():
    sample = overlap_sample([0.2, 1.0], [0, 1], [0, 3], n_wide=5)
    result = calibrate(sample, np.array([1.0, 0, 0, 1, 2]), OneBin())
    assert_allclose(result.uncalibrated_fraction, [0.5])
    assert list(result.cells_without_injections) == [4]
    assert_allclose(result.nz.mean, [0.8])


@EITHER
def test_injection_weights_are_used(estimator):
    sample = overlap_sample([0.2, 1.0], [0, 0], [0, 0], weight=[3, 1])
    assert_allclose(calibrate(sample, np.ones(1), OneBin(), estimator=estimator).nz.mean, [0.4])


@EITHER
def test_wide_weights_are_used(estimator):
    sample = overlap_sample([0.2, 1.0], [0, 1], [0, 1])
    result = calibrate(sample, np.array([3.0, 1]), OneBin(), estimator=estimator)
    assert_allclose(result.nz.mean, [0.4])


def test_a_sample_without_redshifts_is_refused():
    sample = overlap_sample([0.5, np.nan], [0, 0], [0, 0], weight=[0, 1])
    with pytest.raises(InputError, match="no deep galaxy has both"):
        calibrate(sample, np.ones(1), OneBin())
