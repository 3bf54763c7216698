"""The compiled kernels against the NumPy twin, and the facts on which their bounds rest."""

import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from som.galaxies import assert_nearest, observe, spoil, true_fluxes

from phenoz.simd.lanes import ROUNDING, WIDTH, load, store
from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels import cpu, reference
from phenoz.som.kernels.cpu import somf_cost
from phenoz.som.training import Schedule, make_schedule

SHAPES = [(1, 1), (1, 23), (9, 1), (5, 7), (8, 8), (6, 13)]
MEDIAN_SNRS = [0.5, 3.0, 10.0, 1000.0]


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def few(request, device):
    """Cuts a number of galaxies down to what the simulator has time for."""
    simulated = device == "gpu" and request.getfixturevalue("gpu").SIMULATED
    return lambda count: count // 8 + 1 if simulated else count


def one_of(rng, options):
    return options[rng.integers(len(options))]


def somf_metric(rng):
    return SOMF(
        max_snr=one_of(rng, [50.0, None, 5.0]),
        scale_steps=one_of(rng, [None, None, 41, 4]),
        scale_sigma=one_of(rng, [0.4, 0.4, 0.02, 1.5]),
    )


def chi2_metric(rng, n_bands):
    colours_only = n_bands > 1 and rng.random() < 0.5
    return Chi2(None if colours_only else 0, tuple(rng.uniform(0.5, 2, n_bands)))


@pytest.mark.parametrize("n_bands", [1, 2, 4, 8, 17])
def test_assignment_is_the_twins(n_bands, device, few):
    rng = np.random.default_rng(n_bands)
    for median in MEDIAN_SNRS * few(2):
        shape, count = one_of(rng, SHAPES), few(4 + 60 // n_bands)
        weights = true_fluxes(rng, shape[0] * shape[1], n_bands, median)
        flux, flux_err = spoil(rng, *observe(rng, count, n_bands, median=median))
        for metric in somf_metric(rng), chi2_metric(rng, n_bands):
            som = SOM(weights, shape=shape, metric=metric)
            assert_nearest(som, flux, flux_err, som.assign(flux, flux_err, device=device))


@pytest.mark.parametrize("seed", range(12))
def test_training_is_the_twins(seed):
    rng = np.random.default_rng(seed)
    shape, median, n_bands = SHAPES[seed // 2], one_of(rng, MEDIAN_SNRS), 3 + seed % 3
    scale_steps = 41 if seed % 2 else None
    start = true_fluxes(rng, shape[0] * shape[1], n_bands, median)
    flux, flux_err = spoil(rng, *observe(rng, 80, n_bands, median=median))
    flux_err[(flux_err > 1e9) | ((flux_err > 0) & (flux_err < 1e-9))] = 1.0  # These make ties.
    for metric in SOMF(scale_steps=scale_steps), chi2_metric(rng, n_bands):
        schedule = make_schedule(rng.permutation(len(flux)), shape, metric)
        arguments = start, shape, metric, flux, flux_err, schedule
        assert_allclose(cpu.train(*arguments), reference.train(*arguments), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("metric", [SOMF(50, 41), Chi2(None, (1, 1, 1, 1))], ids=repr)
@pytest.mark.parametrize("shape", [(3, 3), (6, 9)])
def test_training_is_the_twins_while_a_wide_neighbourhood_makes_cells_identical(metric, shape):
    flux, flux_err = observe(np.random.default_rng(7), 1500, 4, median=30.0)
    start = np.maximum(flux, flux_err)[: shape[0] * shape[1]]
    early = Schedule(*(steps[:1500] for steps in make_schedule(np.arange(12000), shape, metric)))
    arguments = start, shape, metric, flux, flux_err, early
    assert_allclose(cpu.train(*arguments), reference.train(*arguments), rtol=1e-9)


@pytest.mark.parametrize("metric", [SOMF(), SOMF(None, 41), Chi2(None, (1, 1, 1, 1))], ids=repr)
def test_cells_too_alike_for_float32_are_told_apart(metric, device, few):
    rng = np.random.default_rng(2)
    weights = np.repeat(true_fluxes(rng, 4, 4), 10, axis=0) * rng.normal(1, 1e-7, (40, 4))
    som = SOM(weights, shape=(5, 8), metric=metric)
    flux, flux_err = observe(rng, few(60), 4)
    expected = som.assign(flux, flux_err, backend="reference")
    assert_array_equal(som.assign(flux, flux_err, device=device), expected)


@pytest.mark.parametrize("metric", [SOMF(), Chi2(0, (1, 1, 1))], ids=repr)
def test_the_first_of_identical_cells_wins(metric, device, few):
    weights = np.full((64, 3), 1000.0)
    weights[[6, 9]] = 10.0  # Cell 9 comes first in the kernels' order of tiles.
    flux, flux_err = observe(np.random.default_rng(3), few(20), 3, spread=0.1)
    som = SOM(weights, shape=(8, 8), metric=metric)
    assert_array_equal(som.assign(flux, flux_err, device=device), 6)


@pytest.mark.parametrize(("n_bands", "scale_sigma"), [(2, 1.5), (12, 0.4)])
def test_cells_with_two_minima_in_scale_are_ranked_by_the_lower(n_bands, scale_sigma, device, few):
    rng = np.random.default_rng(4)
    for level in np.geomspace(0.003, 0.3, 8):
        weights = level * rng.lognormal(0, 0.3, (12, n_bands))
        som = SOM(weights, shape=(3, 4), metric=SOMF(scale_sigma=scale_sigma))
        flux = rng.uniform(1, 3, (few(5), n_bands))
        flux_err = np.ones_like(flux)
        assert_nearest(som, flux, flux_err, som.assign(flux, flux_err, device=device))


@pytest.mark.parametrize("level", [30.0, 0.01])
def test_a_faint_galaxy_far_from_many_like_cells_finds_the_nearest(level):
    rng = np.random.default_rng(5)
    som = SOM(level * rng.lognormal(0, 0.05, (48, 8)), shape=(6, 8))
    flux, flux_err = rng.uniform(0, 5, (10, 8)), np.ones((10, 8))
    assert_nearest(som, flux, flux_err, som.assign(flux, flux_err, device="cpu"))


def exact_residual(y, snr):
    """Return f, f' and f'' of Campos et al. (2024) Eq 18 in float64."""
    softness = 1 / (1 + np.exp(np.minimum(2 * (snr - 4), np.log(1000))))
    x = np.exp(y)
    value = softness * np.arcsinh(x) + (1 - softness) * np.log(2 * x) - np.arcsinh(snr)
    return value, softness * x / np.hypot(1, x) + 1 - softness, softness * x / np.hypot(1, x) ** 3


@njit
def prepare_and_evaluate(bands, y, out):
    somf_cost.prepare(bands, len(y))
    for start in range(0, len(y), WIDTH):
        softness, target = load(bands.softness, start), load(bands.target, start)
        store(out, start, somf_cost.residual(load(y, start), softness, target)[0])


def test_float32_constants_and_residuals_are_within_their_stated_bounds():
    rng = np.random.default_rng(5)
    bands = somf_cost.make_bands(64)
    third = len(bands.snr) // 3
    bands.rounded_snr[:] = rng.uniform(-3, 9, len(bands.snr))
    bands.rounded_snr[:third] = rng.choice([-1, 1], third) * np.geomspace(1e-6, 1e9, third)
    snr = bands.rounded_snr.astype(np.float64)
    bands.weight[:] = 1 + snr**2
    y = rng.normal(np.log(np.maximum(snr, 1)), 2).astype(np.float32)
    value = np.empty_like(y)
    prepare_and_evaluate(bands, y, value)

    tolerance = ROUNDING * (np.abs(np.arcsinh(snr)) + 3)
    expected = exact_residual(y.astype(np.float64), snr)[0]
    assert np.all(np.abs(value - expected) < tolerance + ROUNDING * np.abs(expected))
    at_zero = exact_residual(bands.zero.astype(np.float64), snr)[0]
    assert np.all((np.abs(at_zero) < tolerance)[snr >= somf_cost.ROOTED_SNR])
    everywhere, rise, bend = exact_residual(np.linspace(-30, 30, 1201)[:, None], snr)
    assert np.all(bands.firmness <= (1 + snr**2) * (rise**2 + everywhere * bend).min(axis=0))


SECOND_PROCESS = """
import sys
import numpy as np
from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels.cpu import chi2, somf

for metric, n_bands in (SOMF(), 3), (SOMF(None, 41), 11), (Chi2(), 7):
    flux = np.random.default_rng(0).uniform(1, 9, (50, n_bands))
    SOM.train(flux, flux, shape=(2, 3), metric=metric).assign(flux.astype("f4"), flux)
for kernel in somf.train, somf.assign, chi2.train, chi2.assign:
    assert len(kernel.stats.cache_hits) == 1 and not kernel.stats.cache_misses, kernel
assert not {"astropy", "h5py", "matplotlib", "pyarrow", "pydantic"} & set(sys.modules)
"""


def test_a_second_process_compiles_nothing_for_any_number_of_bands():
    flux, flux_err = observe(np.random.default_rng(6), 50, 4)
    for metric in SOMF(), Chi2():
        SOM.train(flux, flux_err, shape=(2, 2), metric=metric).assign(flux, flux_err)
    subprocess.run([sys.executable, "-c", SECOND_PROCESS], check=True)
