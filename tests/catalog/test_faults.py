"""Faults of other codes, and of similar tools, that begin in the reading of a catalogue."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from catalog.catalog_files import (
    MAGNITUDES,
    WRITERS,
    galaxy_columns,
    open_catalog,
    read_with_columns,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from phenoz.catalog import Galaxies
from phenoz.errors import InputError


def one_magnitude(folder, mag, err, dtype=np.float64):
    columns = {"f_g": [mag], "e_g": [err], "f_r": [25], "e_r": [0.1]}
    path = write(folder, {name: np.array(values, dtype) for name, values in columns.items()})
    return open_catalog(path, MAGNITUDES).read_all()


def magnitude_columns(n):
    mag = np.random.default_rng(1).uniform(19, 26, (2, n))
    err = 0.01 + 0.2 * 10 ** (0.4 * (mag - 25))
    return {"f_g": mag[0], "e_g": err[0], "f_r": mag[1], "e_r": err[1]}


def assert_only_g_is_unobserved(galaxies):
    assert galaxies.counts.dropped == {}
    assert_array_equal(np.isnan(galaxies.flux[0]), [True, False])
    assert_array_equal(np.isnan(galaxies.flux_err[0]), [True, False])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("flux", "err"),
    [
        *[(flux, 1) for flux in (np.nan, np.inf, -np.inf, -99, -99.9, -999, -9999, -9.999e9)],
        *[(500, err) for err in (0, -1, np.inf, np.nan, 1e-30)],
        *[(0, 999), (99, 99), (0, 1e-42)],
    ],
)
def test_unusable_flux_leaves_the_band_out(tmp_path, flux, err, dtype):
    columns = {"f_g": [flux], "e_g": [err], "f_r": [400], "e_r": [10]}
    path = write(tmp_path, {name: np.array(values, dtype) for name, values in columns.items()})
    assert_only_g_is_unobserved(open_catalog(path).read_all())


@pytest.mark.parametrize(("flux", "err"), [(0, 1), (-98.5, 50), (-3e5, 200), (99, 5), (70, 999)])
def test_seeing_nothing_is_not_never_looking(tmp_path, flux, err):
    path = write(tmp_path, {"f_g": [flux], "e_g": [err], "f_r": [400], "e_r": [10]})
    galaxies = open_catalog(path).read_all()
    assert (galaxies.flux[0, 0], galaxies.flux_err[0, 0]) == (flux, err)


@pytest.mark.parametrize(
    ("mag", "err"),
    [
        *[(mag, 0.1) for mag in (-99, -99.9, -1, 0, 99, 999, np.nan, np.inf)],
        *[(99, 99), (22, 0), (22, 1e-30), (22, 99), (26, -1)],
    ],
)
def test_unusable_magnitude_leaves_the_band_out(tmp_path, mag, err):
    assert_only_g_is_unobserved(one_magnitude(tmp_path, mag, err, np.float32))


@pytest.mark.parametrize("mag", [99, 99.99, 98.93])
def test_magnitude_99_is_zero_flux_with_its_limit(tmp_path, mag):
    galaxies = one_magnitude(tmp_path, mag, 27.5)
    assert galaxies.flux[0, 0] == 0
    assert_allclose(galaxies.flux_err[0, 0], 10)


@pytest.mark.parametrize("form", ["parquet", "fits", "hdf5_records", "csv", "ecsv"])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_masked_or_empty_flux(tmp_path, form, dtype):
    masked = np.ma.masked_array([5, 600], [True, False], dtype)
    columns = {"f_g": masked, "e_g": [9, 9], "f_r": [400, 500], "e_r": [10, 10]}
    galaxies = open_catalog(write(tmp_path, columns, form)).read_all()
    assert_only_g_is_unobserved(galaxies)
    assert galaxies.flux[1, 0] == 600


def test_row_without_a_usable_band_is_counted(tmp_path):
    columns = galaxy_columns(5)
    columns["f_g"][2], columns["e_r"][2] = np.nan, 0
    galaxies = open_catalog(write(tmp_path, columns)).read_all()
    assert galaxies.counts.as_dict() == {"read": 5, "used": 4, "dropped": {"no_usable_band": 1}}
    assert_array_equal(galaxies.row, [0, 1, 3, 4])


@pytest.mark.parametrize("n", [8, 300])
def test_magnitudes_named_as_fluxes_are_refused(tmp_path, n):
    columns = magnitude_columns(n)
    columns["f_g"][::3] = 99
    with pytest.raises(InputError, match=r"wide\.flux: .*looks like magnitudes"):
        open_catalog(write(tmp_path, columns))


def test_one_band_of_magnitudes_among_fluxes_is_refused(tmp_path):
    columns = magnitude_columns(300) | {"f_g": galaxy_columns(300)["f_g"]}
    path = write(tmp_path, columns)
    with pytest.raises(InputError, match=r'"f_r".*looks like magnitudes'):
        open_catalog(path)
    assert len(open_catalog(path, check_photometry=False).read_all()) == 300


@pytest.mark.parametrize("scale", [1e-29, 1e-3, 0.05, 1, 1e4])
def test_fluxes_in_any_unit_pass_as_fluxes_but_not_as_magnitudes(tmp_path, scale):
    columns = {name: scale * values for name, values in galaxy_columns(300).items()}
    path = write(tmp_path, columns)
    assert len(open_catalog(path).read_all()) == 300
    with pytest.raises(InputError, match=r"wide\.mag: .*looks like fluxes"):
        open_catalog(path, MAGNITUDES)


def test_narrow_flux_limited_sample_is_not_taken_for_magnitudes(tmp_path):
    rng = np.random.default_rng(2)
    red = rng.uniform(15, 30, 300)
    green = red * rng.lognormal(-0.7, 0.5, 300)
    columns = {"f_g": green, "e_g": 0.02 * green, "f_r": red, "e_r": 0.02 * red}
    assert len(open_catalog(write(tmp_path, columns)).read_all()) == 300


def test_common_unknown_marker_is_not_taken_for_fluxes(tmp_path):
    columns = magnitude_columns(300)
    columns["f_g"][:250] = -1
    galaxies = open_catalog(write(tmp_path, columns), MAGNITUDES).read_all()
    assert np.isnan(galaxies.flux[:, 0]).sum() == 250


def test_bands_come_in_the_order_asked_for(tmp_path):
    columns = galaxy_columns(4)
    galaxies = open_catalog(write(tmp_path, columns, "fits"), bands=["r", "g"]).read_all()
    assert_array_equal(galaxies.flux, np.column_stack([columns["f_r"], columns["f_g"]]))


@pytest.mark.parametrize("n", [1, 3, 25])
@pytest.mark.parametrize("form", ["parquet", "fits_gzip", "hdf5_flat", "csv_gzip"])
def test_chunks_and_workers_do_not_change_the_result(tmp_path, form, n):
    columns = galaxy_columns(n)
    catalog = open_catalog(write(tmp_path, columns, form), id="id", select="id % 4 != 2")
    kept = np.flatnonzero(columns["id"] % 4 != 2)
    for rows in (1, 3, 1000):
        with ThreadPoolExecutor(4) as pool:
            galaxies = Galaxies.concatenate(pool.map(catalog.read, catalog.table.chunks(rows)))
        assert_array_equal(galaxies.row, kept)
        assert_array_equal(galaxies.flux[:, 0], columns["f_g"][kept])
        assert (galaxies.counts.read, galaxies.counts.used) == (n, len(kept))


@pytest.mark.parametrize("form", WRITERS)
def test_zero_rows_is_a_clear_error(tmp_path, form):
    with pytest.raises(InputError, match="has no rows"):
        open_catalog(write(tmp_path, galaxy_columns(0), form))


def test_misspelt_option_is_not_ignored(tmp_path):
    with pytest.raises(ValidationError, match=r'unknown key "wieght"\. Did you mean "weight"'):
        open_catalog(tmp_path, wieght="w")


def test_impossible_redshifts_reach_the_calibration_unchanged(tmp_path):
    z = np.array([-0.001, -99, np.nan, 7, 9.9999, 0.5])
    path = write(tmp_path, galaxy_columns(6) | {"z": z})
    galaxies = read_with_columns(open_catalog(path, missing=9.9999, extra={"z": "z"}))
    assert_array_equal(galaxies.further[0], [-0.001, -99, np.nan, 7, np.nan, 0.5])
