from dataclasses import replace

import numpy as np
import pytest
from samples import overlap_sample

from phenoz.calibration import OneBin, calibrate
from phenoz.calibration.redshifts import NO_CATALOG, merge, quality
from phenoz.calibration.reweighting import resemblance


def observed(success, seed=0, count=20_000):
    """Galaxies whose redshift rises by 0.1 a magnitude within cells, and the true mean."""
    rng = np.random.default_rng(seed)
    cell, magnitude = rng.integers(0, 50, count), rng.normal(0, 0.5, count)
    z = 0.8 + 0.01 * cell + 0.1 * magnitude + rng.normal(0, 0.02, count)
    known = rng.random(count) < success(magnitude)
    sample = overlap_sample(np.where(known, z, np.nan), cell, cell // 5)
    colours, field = rng.normal(size=(count, 3)), np.zeros(count, int)
    return sample, resemblance(sample, magnitude, colours, field), z.mean()


def test_weights_undo_a_preference_for_bright_galaxies():
    sample, found, truth = observed(lambda magnitude: 0.15 * np.exp(-magnitude))
    # Tilting a Gaussian by exp(-m) moves its mean by minus its variance.
    assert found.offset[0] == pytest.approx(-0.25, abs=0.03)
    before, after = (
        calibrate(replace(sample, reweighting=weight), sample.injected_weight, OneBin()).nz.mean[0]
        for weight in (None, found.weight)
    )
    assert before - truth == pytest.approx(-0.025, abs=0.003)
    assert after - truth == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("count", [300, 3000])
def test_fair_samples_have_p_values_as_by_chance(count):
    p_values = np.array([observed(lambda _: 0.3, seed, count)[1].p_value for seed in range(60)])
    # Twice the lesser of two uniform numbers, held at 1, has a mean from 7/12 to 3/4.
    assert 7 / 12 - 0.12 < p_values.mean() < 3 / 4 + 0.12
    assert p_values.min() > 1e-3


def test_a_complete_sample_is_left_alone():
    assert observed(lambda _: 1)[1].weight is None


def test_a_fields_zero_point_is_not_taken_for_selection():
    rng = np.random.default_rng(1)
    cell, field = rng.integers(0, 50, 20_000), rng.integers(0, 2, 20_000)
    sample = overlap_sample(np.where(field == 0, rng.random(20_000), np.nan), cell, cell)
    colours = rng.normal(0, 0.1, (20_000, 2)) + 0.05 * field[:, None]
    assert resemblance(sample, rng.normal(size=20_000), colours, field).weight is None


def test_merging_takes_the_first_allowed_redshift():
    z = np.array([[0.1, 0.2], [np.nan, 0.3], [0.4, 0.5], [np.nan, np.inf]])
    best, source = merge(z, np.array([[1, 1], [1, 1], [0, 1], [1, 1]], bool))
    np.testing.assert_array_equal(best, [0.1, 0.3, 0.5, np.nan])
    assert source.tolist() == [0, 1, 1, NO_CATALOG]


def test_quality_of_a_known_catalogue():
    rng = np.random.default_rng(2)
    spec = rng.uniform(0, 2, 100_000)
    found = quality(spec + (1 + spec) * rng.normal(0.01, 0.05, len(spec)), spec)
    assert (found.bias, found.sigma68) == pytest.approx((0.01, 0.05), abs=0.001)
    assert found.outlier_rate == pytest.approx(0.0359 + 0.0139, abs=0.003)  # Beyond +1.8, -2.2 σ.
