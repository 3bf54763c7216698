import numpy as np
import pytest
from numpy.testing import assert_array_equal
from som.galaxies import assert_nearest, observe, spoil, true_fluxes

from phenoz.errors import InputError
from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels import cpu
from phenoz.som.kernels.cpu import somf_shifts
from phenoz.som.rescaling import assign_rescaled


def one_by_one(som, flux, flux_err, ratios):
    return np.array([som.assign(flux * ratio, flux_err * ratio, threads=1) for ratio in ratios])


@pytest.mark.parametrize("metric", [SOMF(), SOMF(None), SOMF(scale_sigma=0.02)], ids=repr)
@pytest.mark.parametrize("median", [3.0, 30.0, 1000.0])
def test_cells_are_those_of_rescaled_photometry(metric, median):
    rng = np.random.default_rng(0)
    som = SOM(true_fluxes(rng, 13 * 19, 5, median), shape=(13, 19), metric=metric)
    flux, flux_err = observe(rng, 200, 5, median=median)
    for sigma in 0.005, np.array([0.3, 0.01, 0.01, 0.0, 0.05]):
        ratios = np.exp(rng.normal(size=(70, 5)) * sigma)
        found = assign_rescaled(som, flux, flux_err, ratios)
        assert_array_equal(found, one_by_one(som, flux, flux_err, ratios))


def test_spoilt_photometry_gets_the_twins_cells():
    rng = np.random.default_rng(1)
    som = SOM(true_fluxes(rng, 35, 3), shape=(5, 7))
    flux, flux_err = spoil(rng, *observe(rng, 60, 3), fraction=0.08)
    flux[0], ratios = np.nan, rng.lognormal(0, 0.05, (4, 3))
    for ratio, cells in zip(ratios, assign_rescaled(som, flux, flux_err, ratios), strict=True):
        assert_nearest(som, flux * ratio, flux_err * ratio, cells)


def test_the_bounds_decide_most_cells_but_no_tie():
    rng = np.random.default_rng(2)
    weights, galaxies = true_fluxes(rng, 64, 4, 100.0), observe(rng, 100, 4, median=100.0)
    shifts = rng.normal(0, 0.01, (10, 4))
    assert np.mean(cpu.assign_shifted(weights, (8, 8), SOMF(), *galaxies, shifts) >= 0) > 0.9
    doubled = np.vstack([weights, weights * (1 + 1e-9)])
    assert np.all(cpu.assign_shifted(doubled, (16, 8), SOMF(), *galaxies, shifts) < 0)


@pytest.mark.parametrize("metric", [SOMF(50, 4), Chi2(None, (1, 1, 1))], ids=repr)
def test_other_metrics_are_assigned_one_by_one(metric):
    rng = np.random.default_rng(3)
    som = SOM(true_fluxes(rng, 35, 3), shape=(5, 7), metric=metric)
    arguments = som, *observe(rng, 50, 3), rng.lognormal(0, 0.05, (4, 3))
    assert_array_equal(assign_rescaled(*arguments), one_by_one(*arguments))


def test_constants_bound_the_residuals_curvature():
    x = np.geomspace(1e-6, 1e6, 10_001)
    bend = x / (1 + x**2) ** 1.5
    assert bend.max() < somf_shifts.MAX_BEND
    assert np.max(bend * np.arcsinh(x)) < somf_shifts.MAX_BEND_ABOVE
    assert np.max(-bend * np.log(2 * x)) < somf_shifts.MAX_BEND_BELOW


@pytest.mark.parametrize("ratios", [[1, 1], [[1, 1, 1]], [[1, 0]], [[1, np.nan]]])
def test_bad_ratios_are_refused(ratios):
    with pytest.raises(InputError, match="ratios"):
        assign_rescaled(SOM([[1, 2]], shape=(1, 1)), [[1, 2]], [[1, 1]], ratios)
