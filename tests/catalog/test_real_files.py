"""Catalogues made by others, against what Astropy, h5py and pyarrow read from them."""

from importlib.metadata import distribution

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.io import ascii, fits
from catalog.catalog_files import (
    galaxy_columns,
    open_catalog,
    open_table,
    read_table,
    read_with_columns,
    write,
)
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from phenoz.errors import InputError


def assert_magnitudes(galaxies, mag, err):
    """Compare every band of every row that has one; negative values are unobserved."""
    mag = np.where((mag > 0) & (err > 0), mag, np.nan)
    assert_array_equal(galaxies.row, np.flatnonzero(~np.isnan(mag).all(axis=1)))
    assert_allclose(30 - 2.5 * np.log10(galaxies.flux), mag[galaxies.row])
    found = 2.5 / np.log(10) * galaxies.flux_err / galaxies.flux
    assert_allclose(found, (err + 0 * mag)[galaxies.row])


@pytest.mark.parametrize(
    ("name", "header_line"),
    [("hdfn_fs99_eazy.cat", 0), ("candels_cosmos_test.txt", 0), ("bpz_catalog_i2.cat", -2)],
)
def test_whitespace_tables(data_dir, name, header_line):
    path = data_dir / "formats" / name
    comments = [line for line in path.read_text().splitlines() if line.startswith("#")]
    columns = read_table(path)
    assert list(columns) == comments[header_line][1:].split()
    assert_array_equal(np.column_stack(list(columns.values())), np.loadtxt(path))


def test_header_that_omits_a_column(data_dir):
    path = data_dir / "formats/SDSS_MGS.train"
    with pytest.raises(InputError, match="19 values in a row, but its header names 18"):
        open_table(path)
    names = path.read_text().partition("\n")[0][1:].split()
    names.insert(10, "eu")
    columns, stored = read_table(path, columns=names), np.loadtxt(path)
    assert_array_equal(np.column_stack([columns[name] for name in names]), stored)
    photometry = {"bands": list("ugriz"), "mag": "{band}", "mag_err": "e{band}"}
    galaxies = open_catalog(path, photometry, columns=names).read_all()
    assert_magnitudes(galaxies, stored[:, 1:6], stored[:, 10:15])


def test_bpz_catalogue_with_its_columns_file(data_dir):
    path = data_dir / "formats/bpz_catalog_i2.cat"
    photometry = {"mag": "{band}_megacam", "mag_err": "{band}_megacam_err"}
    settings = {"bands": ["u", "g", "r", "i2", "z"], "columns": path.with_suffix(".columns")}
    galaxies = read_with_columns(open_catalog(path, photometry, {"z": "Z_S"}, id="ID", **settings))
    stored, places = np.loadtxt(path), np.array([4, 12, 18, 24, 32])
    assert_magnitudes(galaxies, stored[:, places - 1], stored[:, places])
    assert_array_equal([galaxies.id, galaxies.further[0]], stored[:, [0, 39]].T)


def test_eazy_fluxes(data_dir):
    path = data_dir / "formats/hdfn_fs99_eazy.cat"
    bands = ["f300w", "f450w", "f606w", "f814w", "irimj", "irimh", "irimk"]
    galaxies, stored = open_catalog(path, bands=bands).read_all(), np.loadtxt(path)
    assert_array_equal(galaxies.flux, stored[:, 1:15:2])
    assert_array_equal(galaxies.flux_err, stored[:, 2:15:2])


def test_candels_luptitudes(data_dir):
    path, bands = data_dir / "formats/candels_cosmos_test.txt", ["F606W", "F814W", "F125W", "F160W"]
    photometry = {"bands": bands, "mag": "lupt_{band}", "mag_err": "lupterr_{band}"}
    stored = np.loadtxt(path)
    assert_magnitudes(open_catalog(path, photometry).read_all(), stored[:, 7::2], stored[:, 8::2])
    b = 1e-11  # The file does not give its softening, so this tests the way back alone.
    flux = open_catalog(path, photometry, softening=dict.fromkeys(bands, b)).read_all().flux / 1e12
    assert_allclose(-2.5 / np.log(10) * (np.arcsinh(flux / (2 * b)) + np.log(b)), stored[:, 7::2])


def test_pandas_frame(data_dir):
    path = data_dir / "formats/des_y3_luptitudes_pandas.h5"
    with h5py.File(path) as file:
        names, values = file["data/block0_items"].asstr()[:], file["data/block0_values"][:]
        expected = {"index": file["data/axis1"][:], **dict(zip(names, values.T, strict=True))}
    assert_equal(read_table(path), expected)


def test_zcosmos(data_dir):
    path = data_dir / "zcosmos/zcosmost_bright20k.csv"
    photometry = {"bands": list("ugrizjk"), "mag": "{band}_photzi25", "mag_err": "e{band}_photzi25"}
    galaxies = open_catalog(path, photometry, id="id_zcosmos").read_all()
    table = ascii.read(path, format="csv").filled(-99)
    mag = np.column_stack([table[f"{band}_photzi25"] for band in "ugrizjk"])
    err = np.column_stack([table[f"e{band}_photzi25"] for band in "ugrizjk"])
    assert_magnitudes(galaxies, mag, err)
    assert_array_equal(galaxies.id, table["id_zcosmos"][galaxies.row])


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("dc2/test_dc2_training_9816.hdf5", "photometry"),
        ("formats/output_table_conv_test.hdf5", "/"),
    ],
)
def test_rail_magnitudes(data_dir, name, group):
    path, bands = data_dir / name, list("ugrizy")
    value, error = "mag_{band}_lsst", "mag_err_{band}_lsst"
    galaxies = open_catalog(path, {"bands": bands, "mag": value, "mag_err": error}).read_all()
    with h5py.File(path) as file:
        mag, err = (
            np.column_stack([file[group][key.format(band=band)] for band in bands]).astype(float)
            for key in (value, error)
        )
    flux = np.where(np.isfinite(mag), 10 ** (12 - 0.4 * mag), np.nan)
    flux_err = np.where(mag == 99, 10 ** (12 - 0.4 * err), 0.4 * np.log(10) * flux * err)
    assert_allclose(galaxies.flux, np.where(mag == 99, 0, flux))
    assert_allclose(galaxies.flux_err, flux_err)
    with pytest.raises(InputError, match="looks like magnitudes"):
        open_catalog(path, {"bands": bands, "flux": value, "flux_err": error})


@pytest.mark.parametrize("name", ["deep_0.hdf5_5000.hdf5", "deep_0.hdf5_spec_500.hdf5"])
def test_cardinal_error_999_is_unobserved(data_dir, name):
    path, bands = data_dir / "cardinal" / name, ["U", "G", "R", "I", "Z", "Y", "Y2", "J", "H", "F"]
    photometry = {"bands": bands, "flux": "FLUX_{band}", "flux_err": "FLUX_ERR_{band}"}
    with h5py.File(path) as file:
        flux, err = (
            np.column_stack([file[f"{k}_{b}"] for b in bands]) for k in ("FLUX", "FLUX_ERR")
        )
        z = file["z"][:]
    galaxies = read_with_columns(open_catalog(path, photometry, {"z": "z"}))
    assert_array_equal(galaxies.further[0], z)
    assert_array_equal(galaxies.flux, np.where(err == 999, np.nan, flux))
    assert_array_equal(galaxies.flux_err, np.where(err == 999, np.nan, err))


def test_des_variances_and_weights(data_dir):
    path = data_dir / "des_wide/des_bfd_10k.fits"
    photometry = {"bands": list("griz"), "flux": "Mf_{band}", "flux_var": "cov_Mf_{band}"}
    catalog = open_catalog(path, photometry, weight="nz_R_weight", extra={"bin": "tomo_bin"})
    galaxies, table = read_with_columns(catalog), fits.getdata(path)
    assert np.mean(galaxies.weight < 0) > 0.1 and not galaxies.counts.dropped
    assert_array_equal(galaxies.further[0], table["tomo_bin"][:, 0])
    assert_array_equal(galaxies.weight, table["nz_R_weight"].ravel())
    for index, band in enumerate("griz"):
        assert_array_equal(galaxies.flux[:, index], table[f"Mf_{band}"].ravel())
        assert_allclose(galaxies.flux_err[:, index] ** 2, table[f"cov_Mf_{band}"].ravel())


def test_rubin_object_table(data_dir):
    path = data_dir / "dc2/rubin_dm_dc2_example.pq"
    photometry = {"flux": "{band}_gaap1p0Flux", "flux_err": "{band}_gaap1p0FluxErr"}
    galaxies = open_catalog(path, photometry, bands=list("ugrizy"), zero_point=31.4).read_all()
    table = pq.read_table(path)
    for found, kind in ((galaxies.flux, "Flux"), (galaxies.flux_err, "FluxErr")):
        stored = np.column_stack([table[f"{band}_gaap1p0{kind}"] for band in "ugrizy"])
        assert_allclose(found, stored * 10**-0.56)


def test_sdss_vector_columns():
    path = distribution("kcorrect").locate_file("kcorrect/data/test/gst_tests_small.fits")
    photometry = {"bands": list("ugriz"), "flux": "modelflux", "flux_ivar": "modelflux_ivar"}
    galaxies, table = open_catalog(path, photometry, zero_point=22.5).read_all(), fits.getdata(path)
    expected = np.where(table["MODELFLUX_IVAR"] > 0, table["MODELFLUX"].astype(float), np.nan)
    assert_allclose(galaxies.flux, 1000 * expected[galaxies.row])


def test_response_table_gives_the_des_weights(references, tmp_path):
    golden = np.load(references / "calibration.npz")
    np.save(tmp_path / "response.npy", golden["response_grid"])
    columns = {name: golden[f"wide_{name}"] for name in ("snr", "size_ratio", "shear_weight")}
    path = write(tmp_path, galaxy_columns(len(columns["snr"])) | columns, "fits")
    response = {"table": tmp_path / "response.npy", "snr": "snr", "size_ratio": "size_ratio"}
    galaxies = open_catalog(path, weight="shear_weight", response=response).read_all()
    assert_allclose(galaxies.weight / 2, golden["des_wide_weight"], rtol=1e-12)
