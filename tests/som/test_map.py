"""The public interface of a map: training, the colour cut, the grid, files and bad input."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from som.galaxies import observe

from phenoz.errors import InputError
from phenoz.som import NO_CELL, SOM, SOMF, Chi2, physical_colours

ONES = np.ones((6, 3))


@pytest.fixture(scope="module")
def sample():
    return observe(np.random.default_rng(9), 2000, 4, median=30.0)


@pytest.mark.parametrize("metric", [SOMF(), Chi2(), Chi2(0)], ids=repr)
def test_a_small_sample_gives_an_ordered_map_that_uses_its_cells(sample, metric):
    som = SOM.train(*sample, shape=(12, 16), metric=metric)
    features = np.arcsinh(som.weights)
    if metric == Chi2():
        features = np.diff(features)
    cells = np.arange(som.n_cells)
    separation = som.grid_distance(cells[:, None], cells)
    difference = np.linalg.norm(features[:, None] - features, axis=2)
    assert difference[separation == 1].mean() < 0.35 * difference.mean()
    assert len(np.unique(som.assign(*sample))) > 0.95 * som.n_cells


@pytest.mark.parametrize("metric", [SOMF(), Chi2(0)], ids=repr)
def test_fewer_galaxies_than_cells_each_get_a_cell_of_their_own(metric):
    flux = np.array([[100.0, 300.0], [300.0, 100.0], [2000.0, 2000.0]])
    som = SOM.train(flux, np.ones_like(flux), shape=(10, 10), metric=metric)
    assert_allclose(som.weights[som.assign(flux, np.ones_like(flux))], flux, rtol=0.01)


def test_softening_is_the_median_error_unless_given(sample):
    trained = SOM.train(*sample, shape=(2, 2), metric=Chi2())
    assert_allclose(trained.metric.softening, np.median(sample[1], axis=0))
    given = Chi2(softening=[1, 2, 3, 4])
    assert SOM.train(*sample, shape=(2, 2), metric=given).metric == given


@pytest.mark.parametrize(
    ("blue", "red", "kept"),
    [
        (2500, 1000, True),  # A colour of -0.995.
        (2550, 1000, False),  # -1.016, at 14 sigma from the limit.
        (3, 0.1, True),  # -3.7, but only noise.
        (2, -1, True),
        (-2, 5, True),
        (30, -1, False),
        (5, -9999, False),
        (30, np.nan, True),
    ],
)
def test_only_significant_colours_are_unphysical(blue, red, kept):
    assert physical_colours([[blue, red]], [[1, 1]], min_colour=-1) == [kept]


def test_the_colour_cut_keeps_ordinary_faint_galaxies():
    flux, flux_err = observe(np.random.default_rng(10), 10000, 8, median=1.0)
    assert physical_colours(flux, flux_err).mean() > 1 - 7 * 0.00135  # Seven 3-sigma tails.


def test_the_colour_cut_applies_to_training_only(sample):
    flux, flux_err = (array[physical_colours(*sample)] for array in sample)
    odd = np.vstack([flux, [[900, 30, 30, 30]]]), np.vstack([flux_err, np.ones((1, 4))])
    som = SOM.train(*odd, shape=(4, 4), min_colour=-1)
    assert_array_equal(som.weights, SOM.train(flux, flux_err, shape=(4, 4)).weights)
    assert NO_CELL not in som.assign(*odd)


def test_grid_distance_wraps_only_on_a_periodic_map():
    weights = np.ones((4, 5, 1))
    assert_allclose(SOM(weights, shape=(4, 5)).grid_distance(0, [0, 4, 19]), [0, 4, 5])
    periodic = SOM(weights, shape=(4, 5), metric=Chi2(0, (1,)))
    assert_allclose(periodic.grid_distance(0, [0, 4, 19]), [0, 1, 2**0.5])


def test_a_map_shares_no_array_that_could_change_it():
    weights = ONES.copy()
    som = SOM(weights, shape=(2, 3))
    weights[:] = 2
    assert_array_equal(som.weights, 1)
    assert not som.weights.flags.writeable


@pytest.mark.parametrize("metric", [SOMF(), SOMF(None, np.int64(41), 0.3), Chi2(1)], ids=repr)
@pytest.mark.parametrize("bands", [None, ("g", "r", "i", "z")])
def test_a_saved_map_is_the_same_map(sample, tmp_path, metric, bands):
    som = SOM.train(*sample, shape=(2, 3), metric=metric, bands=bands)
    som.save(tmp_path / "map")
    loaded = SOM.load(tmp_path / "map")
    assert (loaded.shape, loaded.metric, loaded.bands) == ((2, 3), som.metric, bands)
    assert_array_equal(loaded.weights, som.weights)
    assert [path.name for path in tmp_path.iterdir()] == ["map"]


def test_files_that_are_not_maps_are_named(tmp_path):
    SOM(ONES, shape=(2, 3)).save(tmp_path / "good.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:200])
    (tmp_path / "empty.npz").touch()
    np.save(tmp_path / "bare.npy", ONES)
    np.savez(tmp_path / "other.npz", weights=ONES)
    np.savez(tmp_path / "objects.npz", weights=ONES, header=np.array({}))
    for name in "cut.npz", "empty.npz", "bare.npy", "other.npz", "objects.npz", "absent.npz":
        with pytest.raises(InputError, match=name):
            SOM.load(tmp_path / name)
    np.savez(tmp_path / "newer.npz", weights=ONES, header=json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        SOM.load(tmp_path / "newer.npz")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SOMF(max_snr=0), "max_snr"),
        (lambda: SOMF(scale_steps=1), "scale_steps"),
        (lambda: SOMF(scale_sigma=np.nan), "scale_sigma"),
        (lambda: SOMF(scale_sigma=1e-30), "scale_sigma"),
        (lambda: Chi2(magnitude_band=-1), "magnitude_band"),
        (lambda: Chi2(softening=(1, 0)), "softening"),
        (lambda: SOM(ONES, shape=(2, 2)), "2 x 2"),
        (lambda: SOM(ONES.reshape(3, 2, 3), shape=(2, 3)), "2 x 3"),
        (lambda: SOM(ONES, shape=6), "shape"),
        (lambda: SOM(ONES * np.nan, shape=(2, 3)), "finite"),
        (lambda: SOM(-ONES, shape=(2, 3)), "positive"),
        (lambda: SOM(ONES, shape=(2, 3), metric="somf"), "metric"),
        (lambda: SOM(ONES, shape=(2, 3), metric=Chi2()), "softening"),
        (lambda: SOM(ONES, shape=(2, 3)).assign(ONES[:, :2], ONES[:, :2]), "the map has 3"),
        (lambda: SOM(ONES, shape=(2, 3)).assign(ONES, ONES, bands="gri"), "no names"),
        (lambda: SOM(ONES, shape=(2, 3)).assign(ONES, ONES, threads=0), "threads"),
        (lambda: SOM(ONES, shape=(2, 3)).grid_distance(NO_CELL, 0), "NO_CELL"),
        (lambda: SOM.train(ONES[0], ONES[0]), "galaxies, bands"),
        (lambda: SOM.train(ONES, ONES[:2]), "flux_err"),
        (lambda: SOM.train(ONES[:0], ONES[:0]), "No galaxy"),
        (lambda: SOM.train(ONES, ONES * [1, 0, 1]), "band 1"),
        (lambda: SOM.train(ONES, ONES, seed=None), "seed"),
        (lambda: SOM.train(ONES, ONES, metric=Chi2(3)), "magnitude_band"),
        (lambda: SOM.train(ONES[:, :1], ONES[:, :1], metric=Chi2()), "no colour"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
