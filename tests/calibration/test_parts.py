import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.calibration import CalibrationSample, Injections, Redshifts
from phenoz.calibration.estimator import DEFAULT_ESTIMATOR, weight_by_bin
from phenoz.calibration.parts import fair_part, injected_part

COUNT, CELLS = 20_000, 6


@pytest.fixture(scope="module")
def sample():
    """Redshift rises with the cell, and a tenth of the galaxies have one."""
    rng = np.random.default_rng(1)
    cell, galaxy = rng.integers(CELLS, size=COUNT), np.repeat(np.arange(COUNT), 2)
    z = 0.2 * cell + rng.random(COUNT)
    known = np.where(rng.random(COUNT) < 0.1, z, np.nan)
    wide_cell = (cell[galaxy] + rng.integers(2, size=2 * COUNT)) % CELLS
    positions = np.arange(CELLS)[:, None] ** 1.1
    return CalibrationSample(
        cell,
        Redshifts.from_points(known, np.linspace(0, 2.1, 22)),
        Injections(galaxy, wide_cell, rng.uniform(0.5, 1.5, 2 * COUNT)),
        positions,
        positions,
        reweighting=rng.uniform(0.5, 1.5, COUNT),
        proxies=np.column_stack([z, np.zeros(COUNT)]) + rng.normal(0, 0.3, (COUNT, 2)),
    )


def weights(sample):
    cell_bin = np.arange(CELLS) // 3
    bin_weight = weight_by_bin(np.ones(CELLS), cell_bin, 2)
    return DEFAULT_ESTIMATOR.share_out(sample, bin_weight, cell_bin).galaxy_weight(sample)


def test_galaxies_without_injections_change_no_weight(sample):
    fewer = sample.with_injections(sample.injections.galaxy % 3 == 0)
    part, rows = injected_part(fewer)
    assert_array_equal(rows, np.arange(0, COUNT, 3))
    assert_allclose(weights(part), weights(fewer)[rows], rtol=1e-9)


def test_a_fair_part_keeps_scarce_redshifts_and_every_cells_weight(sample):
    part, kept = fair_part(sample, 6000, np.random.default_rng(2))
    known = sample.has_redshift.sum()
    assert part.has_redshift.sum() == known
    assert abs(len(part.deep_cell) - known - 6000) < 4 * np.sqrt(6000)
    assert_array_equal(part.injections.wide_cell, sample.injections.wide_cell[kept])
    # A cell keeps about a thousand galaxies, whose weight has a shot noise under 3%.
    assert_allclose(part.injected_weight, sample.injected_weight, rtol=0.1)
