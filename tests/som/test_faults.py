"""Inputs on which other SOM codes have given a wrong answer without a word."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from som.galaxies import assert_nearest, observe

from phenoz.errors import InputError
from phenoz.som import NO_CELL, SOM, SOMF, Chi2
from phenoz.som.kernels import get_backend
from phenoz.som.training import Schedule

BANDS = ("u", "g", "r", "i")
METRICS = [SOMF(), Chi2(), Chi2(magnitude_band=2)]
UNOBSERVED = [(np.nan, 1), (np.inf, 1), (-np.inf, 1), (5, 0), (5, -1), (5, np.inf), (5, np.nan)]


@pytest.fixture(scope="module")
def sample():
    return observe(np.random.default_rng(7), 3000, 4, median=30.0)


@pytest.fixture(scope="module", params=METRICS, ids=["somf", "colours", "colours and magnitude"])
def som(request, sample):
    return SOM.train(*sample, shape=(6, 9), metric=request.param, bands=BANDS)


def retrain(som, flux, flux_err, **options):
    return SOM.train(flux, flux_err, shape=som.shape, metric=som.metric, **options)


def misfit(som, flux, flux_err):
    """The median scatter in log flux between galaxies and their cells."""
    cells = som.weights[som.assign(flux, flux_err)]
    return np.median(np.std(np.arcsinh(flux) - np.arcsinh(cells), axis=1))


@pytest.mark.parametrize(("value", "error"), UNOBSERVED)
def test_an_unobserved_band_gives_the_cell_of_the_other_bands(som, sample, value, error):
    flux, flux_err = (array[:200].copy() for array in sample)
    flux[:, 0], flux_err[:, 0] = value, error
    metric = som.metric
    if isinstance(metric, Chi2):
        metric = Chi2(metric.magnitude_band, metric.softening[1:])
    without = SOM(som.weights[:, 1:], shape=som.shape, metric=metric)
    assert_array_equal(som.assign(flux, flux_err), without.assign(flux[:, 1:], flux_err[:, 1:]))


def test_a_masked_flux_is_unobserved(som, sample):
    flux, flux_err = sample
    masked = np.ma.masked_where(np.broadcast_to([True, False, False, False], flux.shape), flux)
    assert_array_equal(som.assign(masked, flux_err), som.assign(masked.filled(np.nan), flux_err))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_row_with_nothing_usable_gets_no_cell(som, backend):
    flux, flux_err = np.repeat(np.array(UNOBSERVED).T[:, :, None], 4, axis=2)
    assert_array_equal(som.assign(flux, flux_err, backend=backend), NO_CELL)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_one_band_gives_no_cell_on_a_map_of_colours(som, backend):
    (cell,) = som.assign([[np.nan, 20, np.nan, np.nan]], np.ones((1, 4)), backend=backend)
    assert (cell == NO_CELL) == (som.metric.min_bands == 2)


@pytest.mark.parametrize("metric", [SOMF(), Chi2(None, (1, 1, 1))], ids=repr)
def test_seeing_nothing_differs_from_not_looking(metric):
    som = SOM([[40, 50, 60], [0.5, 50, 63]], shape=(1, 2), metric=metric)
    assert_array_equal(som.assign([[0, 50, 60], [np.nan, 50, 60]], np.ones((2, 3))), [1, 0])


def test_rows_with_nothing_usable_do_not_change_training(som, sample):
    flux, flux_err = (np.insert(array, [0, 70], np.nan, axis=0) for array in sample)
    assert_array_equal(retrain(som, flux, flux_err).weights, som.weights)


@pytest.mark.parametrize(("value", "error"), [*UNOBSERVED, (-9999, 1), (-1e30, 1)])
def test_bad_entries_do_not_ruin_training(som, sample, value, error):
    flux, flux_err = (array.copy() for array in sample)
    bad = np.random.default_rng(8).random(flux.shape) < 0.05
    flux[bad], flux_err[bad] = value, error
    trained = retrain(som, flux, flux_err)
    assert trained.weights.min() > -5 and trained.weights.max() < 2 * sample[0].max()
    assert misfit(trained, *sample) < 1.15 * misfit(som, *sample)


def test_extreme_fluxes_and_errors_get_the_twins_cell(som, sample):
    flux, flux_err = (array[:6].astype(np.float32) for array in sample)
    flux[:, 1] = [-9999, -1e30, 1e30, 1e-30, 20, 20]
    flux_err[:, 1] = [1, 1, 1e-30, 1e-30, 1e-30, 1e30]
    cells = som.assign(flux, flux_err)
    assert_nearest(som, flux.astype(np.float64), flux_err.astype(np.float64), cells)


@pytest.mark.parametrize("error", [1e-30, 1e-45, 1e-300])
def test_errors_that_underflow_find_an_exact_match(som, error):
    metrics = [som.metric, SOMF(max_snr=None)] if isinstance(som.metric, SOMF) else [som.metric]
    for metric in metrics:
        cells = SOM(som.weights, shape=som.shape, metric=metric).assign(
            som.weights, np.full_like(som.weights, error)
        )
        assert_array_equal(cells, np.arange(som.n_cells))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_flux_changes_nothing(som, sample, unit):
    flux, flux_err = (array * unit for array in sample)
    metric = som.metric if isinstance(som.metric, SOMF) else Chi2(som.metric.magnitude_band)
    scaled = SOM.train(flux, flux_err, shape=som.shape, metric=metric)
    assert_allclose(scaled.weights / unit, som.weights, rtol=1e-9)
    assert_array_equal(scaled.assign(flux, flux_err), som.assign(*sample))


def test_bands_in_another_order_are_matched_by_name(som, sample):
    flux, flux_err = (array[:, [2, 0, 3, 1]] for array in sample)
    assert_array_equal(som.assign(flux, flux_err, bands=("r", "u", "i", "g")), som.assign(*sample))


@pytest.mark.parametrize("bands", ["griz", "uggi", "ugr"])
def test_other_bands_are_refused(som, sample, bands):
    with pytest.raises(InputError, match="bands"):
        som.assign(*sample, bands=list(bands))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("shape", [(3, 10), (10, 3), (1, 30)])
def test_learning_is_centred_on_the_winner_of_a_map_that_is_not_square(backend, shape):
    start, winner = np.full((30, 1), 1000.0), 17
    start[winner] = 200.0
    schedule = Schedule(np.array([0]), np.array([0.5]), np.array([0.01]))
    flux, flux_err = np.array([[100.0]]), np.array([[1.0]])
    moved = get_backend(backend).train(start, shape, SOMF(), flux, flux_err, schedule)
    rows, columns = np.indices(shape).reshape(2, -1)
    squared = (rows - rows[winner]) ** 2 + (columns - columns[winner]) ** 2
    learned = np.log(moved / start) / np.log(flux / start)
    assert_allclose(learned[:, 0], 0.5 * np.exp(-0.01 * squared))


def test_the_seed_fixes_the_map(som, sample):
    assert_array_equal(retrain(som, *sample, seed=0).weights, som.weights)
    assert not np.allclose(retrain(som, *sample, seed=1).weights, som.weights)


def test_a_misspelt_option_is_refused(sample):
    with pytest.raises(TypeError, match="sead"):
        SOM.train(*sample, sead=1)
    with pytest.raises(InputError, match='Did you mean "reference"'):
        SOM.train(*sample, backend="refrence")


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize("rows", [0, 1, 3, 3000])
def test_cells_do_not_depend_on_threads_or_on_other_rows(som, sample, threads, rows):
    last = slice(3000 - rows, None)
    cells = som.assign(sample[0][last], sample[1][last], threads=threads)
    assert cells.dtype == np.int32
    assert_array_equal(cells, som.assign(*sample, threads=1)[last])


def test_byte_order_and_memory_layout_change_nothing(som, sample):
    flux, flux_err = sample[0].astype(">f8"), np.asfortranarray(sample[1])
    assert_array_equal(som.assign(flux, flux_err), som.assign(*sample))
