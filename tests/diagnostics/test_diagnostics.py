import numpy as np
import pytest
from samples import overlap_sample

from phenoz.calibration import CellEstimator
from phenoz.diagnostics import Occupancy, cross_calibrate, mismatch
from phenoz.uncertainty.sample_variance import Fields

NO_PATTERN = np.zeros((400, 0))


def counted(rng, mean):
    counts = rng.poisson(mean, 400).astype(float)
    return Occupancy.from_sums(counts, counts)


def test_occupancy_recovers_the_scatter_beyond_shot_noise():
    rng = np.random.default_rng(0)
    wide = counted(rng, 5000)
    assert abs(mismatch(counted(rng, 50), wide, NO_PATTERN).significance) < 3
    found = mismatch(counted(rng, 50 * rng.normal(1, 0.2, 400)), wide, NO_PATTERN)
    assert found.excess == pytest.approx(0.2, abs=0.03)


def test_occupancy_allows_for_large_scale_structure():
    rng = np.random.default_rng(1)
    patterns = 0.2 * np.sin(np.outer(np.arange(400), [0.1, 0.3]))
    deep, wide = counted(rng, 200 * (1 + patterns @ [1, -1])), counted(rng, 5000)
    assert mismatch(deep, wide, NO_PATTERN).significance > 20
    assert abs(mismatch(deep, wide, patterns).significance) < 3


def halves(seed, *, shift=0.0, n_fields=2, ra=None):
    rng = np.random.default_rng(seed)
    cell, field = rng.integers(0, 20, 2000), np.arange(2000) % n_fields
    z = rng.normal(0.5 + 0.05 * cell, 0.1) + shift * (np.arange(2000) % 2)
    fields = Fields(field, np.full(n_fields, np.inf), 1.0)
    sample = overlap_sample(z, cell, cell // 2)
    return cross_calibrate(sample, np.arange(10) // 5, CellEstimator(), fields, ra=ra, seed=seed)


def test_halves_differ_by_their_error():
    tests = [halves(seed) for seed in range(40)]
    assert np.std([(t.other - t.own) / t.error for t in tests]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("split", "layout"),
    [("field", {}), ("position", {"n_fields": 1, "ra": np.tile([359.5, 0.5], 1000)})],
)
def test_halves_show_an_offset_between_them(split, layout):
    test = halves(0, shift=0.05, **layout)
    assert test.split == split
    assert test.other - test.own == pytest.approx([0.05, 0.05], abs=0.02)
