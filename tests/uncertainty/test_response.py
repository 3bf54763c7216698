from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import line, overlap_sample

from phenoz.calibration import (
    CalibrationSample,
    CellEstimator,
    Injections,
    Redshifts,
    redshift_grid,
)
from phenoz.nz import midpoints
from phenoz.uncertainty.response import FixedBins, Response, sample_variance, shot_noise
from phenoz.uncertainty.sample_variance import Fields, shell_covariance, shell_edges
from phenoz.uncertainty.targets import plan_targets
from phenoz.uncertainty.terms import (
    MapEstimate,
    injection_noise,
    uncalibrated_noise,
    unexplained_share,
    wide_sample_noise,
)


def fixed(sample, wide_weight=None, area=np.inf):
    count = len(sample.deep_cell)
    weight = sample.injected_weight if wide_weight is None else np.asarray(wide_weight, float)
    fields = Fields(np.zeros(count, int), np.array([area]), 2.0)
    return FixedBins(
        sample,
        weight[:, None],
        np.zeros(sample.n_wide, int),
        CellEstimator(),
        fields,
        np.arange(count),
    )


def mean(bins):
    return (bins.mass @ midpoints(bins.sample.redshifts.z_edges)).item()


def variance_of_mean(bins, term, *arguments):
    z = midpoints(bins.sample.redshifts.z_edges)
    return z @ term(Response(bins, 0, bins.sample.redshifts.mass), *arguments) @ z


def scattered(rng, count, share, repeats=3):
    """Galaxies in 40 deep cells whose injections scatter over 8 wide cells."""
    cell = rng.integers(0, 40, count)
    z = np.abs(rng.normal(0.5 + 0.02 * cell, 0.15))
    galaxy = np.repeat(np.arange(count), repeats)
    wide_cell = np.clip(5 * z[galaxy] + rng.normal(0, 1, len(galaxy)), 0, 7).astype(int)
    known = np.where(rng.random(count) < share, z, np.nan)
    injections = Injections(galaxy, wide_cell, np.full(len(galaxy), 1 / repeats))
    return CalibrationSample(
        cell, Redshifts.from_points(known, redshift_grid(3, 0.01)), injections, line(40), line(8)
    )


def test_a_complete_sample_has_the_error_of_a_stratified_mean():
    rng = np.random.default_rng(0)
    cell = np.repeat([0, 1], [30, 70])
    z = rng.normal(1 + cell, 0.1)
    expected = sum(
        w**2 * z[cell == n].var(ddof=1) / np.sum(cell == n) for n, w in enumerate([0.8, 0.2])
    )
    bins = fixed(overlap_sample(z, cell, cell), [0.8, 0.2])
    assert shot_noise(bins.mean_responses()).item() == pytest.approx(expected)


@pytest.mark.parametrize("share", [1.0, 0.2, 0.04])
def test_shot_noise_is_the_scatter_between_samples(share):
    rng = np.random.default_rng(1)
    runs = [fixed(scattered(rng, 1500, share), [1, 2, 3, 4, 4, 3, 2, 1]) for _ in range(150)]
    predicted = np.mean([shot_noise(bins.mean_responses()) for bins in runs[:15]])
    assert np.std([mean(bins) for bins in runs]) == pytest.approx(np.sqrt(predicted), rel=0.2)


def test_sample_variance_is_the_response_to_a_denser_shell():
    sample = scattered(np.random.default_rng(2), 20_000, 1.0)
    bins, edges = fixed(sample, area=100.0), shell_edges(sample.redshifts.z_edges[-1])
    shell, found = np.digitize(sample.redshifts.point, edges) - 1, sample.injections
    slopes = []
    for index in range(len(edges) - 1):
        denser = replace(found, weight=found.weight * (1 + 0.01 * (shell == index)[found.galaxy]))
        slopes.append(
            (mean(replace(bins, sample=replace(sample, injections=denser))) - mean(bins)) / 0.01
        )
    expected = 4 * np.dot(slopes, shell_covariance(sample.redshifts.z_edges[-1], 100.0) @ slopes)
    assert sample_variance(bins.mean_responses()).item() == pytest.approx(expected, rel=0.05)


def test_injection_noise_is_the_scatter_between_injections_of_the_same_galaxies():
    rng = np.random.default_rng(3)
    sample = scattered(rng, 1000, 1.0)
    found, runs = sample.injections, []
    for _ in range(150):
        cell = np.clip(rng.normal(5 * sample.redshifts.point[found.galaxy]), 0, 7).astype(int)
        runs.append(
            fixed(
                replace(sample, injections=replace(found, wide_cell=cell)), sample.injected_weight
            )
        )
    predicted = variance_of_mean(runs[0], injection_noise)
    assert np.std([mean(bins) for bins in runs]) == pytest.approx(np.sqrt(predicted), rel=0.2)


def test_a_wide_sample_of_n_galaxies_scatters_as_one_over_root_n():
    z = np.tile([0.205, 0.605], 50)
    bins = fixed(overlap_sample(z, np.zeros(100, int), np.zeros(100, int)), [25])
    assert variance_of_mean(bins, wide_sample_noise, np.array([25.0])) == pytest.approx(0.2**2 / 25)


def test_a_kind_of_galaxy_without_redshifts_widens_the_error_and_random_gaps_do_not():
    rng = np.random.default_rng(4)
    cell, z = np.repeat(np.arange(500), 20), np.abs(rng.normal(1, 0.2, 10_000))

    def error(known):
        sample = overlap_sample(np.where(known, z, np.nan), cell, 0 * cell)
        return np.sqrt(variance_of_mean(fixed(sample), uncalibrated_noise))

    assert error(cell >= 100) == pytest.approx(0.2 * 0.2, rel=0.1)
    assert error(rng.random(10_000) < 0.08) < 0.004  # A fifth of the cells are empty here too.


def test_only_maps_that_differ_beyond_chance_add_an_error():
    rng = np.random.default_rng(5)
    z = rng.uniform(0, 1, 6000)

    def share(known, noise):
        sample = overlap_sample(
            np.where(known, z, np.nan), np.zeros(6000, int), np.zeros(6000, int), n_deep=10
        )
        cells = [np.clip(10 * (z + rng.normal(0, s, 6000)), 0, 9).astype(int) for s in noise]
        return unexplained_share(
            [MapEstimate.from_bins(fixed(replace(sample, deep_cell=c))) for c in cells]
        ).item()

    assert share(rng.random(6000) < 0.1, [0.2] * 30) < 0.5
    assert share(rng.random(6000) < 0.3 * z, [0.02, 0.1, 0.3, 1]) > 0.95


def test_targets_cannot_beat_a_complete_sample():
    sample = scattered(np.random.default_rng(7), 1500, 0.02)
    plan = plan_targets(
        fixed(sample).mean_responses(), ~sample.has_redshift, 1500, np.random.default_rng(0)
    )
    complete = shot_noise(fixed(scattered(np.random.default_rng(7), 1500, 1.0)).mean_responses())
    assert 0.8 * complete.item() < plan.after[0] < plan.before[0] / 10


def test_targets_are_a_fair_sample_of_their_cells():
    rng = np.random.default_rng(8)
    cell, weight = np.repeat(np.arange(20), 500), rng.uniform(0, 1, 10_000)
    z = np.where(np.arange(10_000) % 50, np.nan, 1.5 - weight)
    sample = overlap_sample(z, cell, 0 * cell, weight=weight)
    plan = plan_targets(fixed(sample).mean_responses(), ~sample.has_redshift, 1000, rng)
    assert weight[plan.galaxies].mean() == pytest.approx(0.5, abs=0.03)


def test_targets_follow_neymans_allocation():
    # Two equal cells, of scatter 0.3 and 0.1, far apart among cells like themselves.
    rng = np.random.default_rng(6)
    cell = np.repeat(np.arange(60), 400)
    z = np.abs(rng.normal(2, np.where(cell < 30, 0.3, 0.1)))
    sample = overlap_sample(np.where(np.arange(len(z)) % 40, np.nan, z), cell, 0 * cell)
    plan = plan_targets(fixed(sample).mean_responses(), ~sample.has_redshift, 1800, rng)
    assert not sample.has_redshift[plan.galaxies].any()
    assert (300 + np.sum(cell[plan.galaxies] < 30)) / 2400 == pytest.approx(0.75, abs=0.04)
    expected = [
        0.25 * (0.09 / first + 0.01 / second) for first, second in ((300, 300), (1800, 600))
    ]
    assert_allclose([plan.before[0], plan.after[0]], expected, rtol=0.2)
