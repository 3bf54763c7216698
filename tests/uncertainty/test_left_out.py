from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import line, overlap_sample

from phenoz import InputError
from phenoz.calibration import (
    CalibrationSample,
    CellEstimator,
    Injections,
    Redshifts,
    redshift_grid,
)
from phenoz.calibration.estimator import weight_by_bin
from phenoz.uncertainty import FixedBins, mean_shifts, shell_covariance, shell_edges
from phenoz.uncertainty.sample_variance import Fields

GRID, BIAS = redshift_grid(3, 0.02), 1.5
#: Of an rms over 2 bins of 60 surveys: three times its own scatter.
RMS_TOLERANCE = 0.2


def fixed(sample, cell_bin, field=None, areas=(np.inf,)):
    count, cell_bin = len(sample.deep_cell), np.array(cell_bin)
    fields = Fields(np.zeros(count, int) if field is None else field, np.array(areas), BIAS)
    weight = weight_by_bin(np.ones(sample.n_wide), cell_bin, cell_bin.max() + 1)
    return FixedBins(sample, weight, cell_bin, CellEstimator(), fields, np.arange(count))


def with_points(sample, z):
    return replace(sample, redshifts=Redshifts.from_points(z, sample.redshifts.z_edges))


def clustered_redshifts(rng, count, area):
    """Draw a field's redshifts, from shells whose densities are lognormal."""
    z = rng.gamma(6, 0.13, 5 * count).clip(max=2.9)
    covariance = np.log1p(BIAS**2 * shell_covariance(GRID[-1], area))
    log = rng.multivariate_normal(-np.diag(covariance) / 2, covariance, method="eigh")
    density = np.exp(log)[np.digitize(z, shell_edges(GRID[-1])) - 1]
    return rng.choice(z, count, p=density / density.sum())


def survey(rng, count, share, *, area=np.inf, balanced=True):
    """Return two bins over two fields, in which `share` of the galaxies have redshifts."""
    z = np.concatenate([clustered_redshifts(rng, count // 2, area) for _ in range(2)])
    colour = z + rng.normal(0, 0.12, count)
    cell = np.clip(40 * (colour + rng.normal(0, 0.05, count)), 0, 79).astype(int)
    galaxy = np.repeat(np.arange(count), 2)
    wide_cell = np.clip(5 * colour[galaxy] + rng.normal(0, 0.7, 2 * count), 0, 7).astype(int)
    sample = CalibrationSample(
        cell,
        Redshifts.from_points(np.where(rng.random(count) < share, z, np.nan), GRID),
        Injections(galaxy, wide_cell, np.full(2 * count, 0.5)),
        line(80),
        line(8),
        proxies=np.column_stack([colour, rng.normal(size=count)]) if balanced else None,
    )
    return fixed(sample, [0] * 4 + [1] * 4, np.arange(count) // (count // 2), (area, area))


def pulls(bins, z):
    found = mean_shifts(bins, [with_points(bins.sample, z)])
    return found.shift[0] / found.error[0]


def test_half_of_one_cell_differs_from_the_whole_by_the_error_of_the_whole():
    z = np.random.default_rng(0).normal(1, 0.1, 200)
    sample = overlap_sample(z, np.zeros(200, int), np.zeros(200, int))
    half = with_points(sample, np.where(np.arange(200) < 100, z, np.nan))
    found = mean_shifts(fixed(sample, [0]), [half, sample])
    assert_allclose(found.shift, [[z[:100].mean() - z.mean()], [0]], atol=1e-4)
    assert_allclose(found.error, [[z.std(ddof=1) / np.sqrt(200)], [0]], rtol=0.01)


@pytest.mark.parametrize(
    ("share", "dropped", "balanced"),
    [(1, 0.5, True), (0.3, 0.1, True), (0.1, 0.5, True), (0.1, 0.8, True), (0.1, 0.5, False)],
)
def test_a_random_catalogue_has_pulls_of_one(share, dropped, balanced):
    rng, found = np.random.default_rng(1), []
    for _ in range(60):
        bins = survey(rng, 1500, share, balanced=balanced)
        found += [
            pulls(bins, np.where(rng.random(1500) < dropped, np.nan, bins.sample.redshifts.point))
        ]
    assert np.sqrt(np.mean(np.square(found))) == pytest.approx(1, abs=RMS_TOLERANCE)


def test_falling_back_on_noisier_redshifts_has_pulls_of_one():
    rng, found = np.random.default_rng(2), []
    for _ in range(60):
        bins = survey(rng, 1500, 0.3)
        noise = rng.normal(0, 0.05, 1500) * (rng.random(1500) < 0.5)
        found += [pulls(bins, np.clip(bins.sample.redshifts.point + noise, 0, 3))]
    assert np.sqrt(np.mean(np.square(found))) == pytest.approx(1, abs=RMS_TOLERANCE)


def test_a_small_field_has_pulls_of_one_only_with_its_sample_variance():
    rng, found = np.random.default_rng(3), []
    for _ in range(60):
        bins = survey(rng, 6000, 0.6, area=0.1)
        z = np.where(bins.fields.index == 0, np.nan, bins.sample.redshifts.point)
        unclustered = replace(bins, fields=replace(bins.fields, bias=0.0))
        found += [[pulls(bins, z), pulls(unclustered, z)]]
    with_it, without = np.sqrt(np.mean(np.square(found), axis=(0, 2)))
    assert with_it == pytest.approx(1, abs=RMS_TOLERANCE)
    assert without > 1 + 2 * RMS_TOLERANCE


def test_a_catalogue_of_shifted_redshifts_stands_out():
    rng = np.random.default_rng(4)
    bins, catalog = survey(rng, 6000, 0.5), rng.integers(0, 4, 6000)
    z = bins.sample.redshifts.point + 0.08 * (catalog == 0)
    bins = replace(bins, sample=with_points(bins.sample, z))
    others = (with_points(bins.sample, np.where(catalog == n, np.nan, z)) for n in range(4))
    found = mean_shifts(bins, others)
    assert np.all(np.abs(found.shift[0] + 0.08 / 4) < 3 * found.error[0])
    assert np.all(found.shift[0] < -5 * found.error[0])
    assert np.all(np.abs(found.shift / found.error).argmax(axis=0) == 0)


def test_a_bin_that_is_left_without_redshifts_has_no_mean():
    cell = np.repeat([0, 1], 50)
    z = np.random.default_rng(5).normal(1 + cell, 0.1)
    sample = overlap_sample(z, cell, cell)
    others = [with_points(sample, np.where(cell > n, z, np.nan)) for n in (0, 1)]
    found = mean_shifts(fixed(sample, [0, 1]), others)
    assert_allclose([found.shift, found.error], [[[np.nan, 0], [np.nan] * 2]] * 2, atol=1e-12)
    with pytest.raises(InputError, match="no new redshifts"):
        mean_shifts(fixed(others[0], [0, 1]), [sample])
