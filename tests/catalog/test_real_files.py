"""Catalogues made by others, against what Astropy, h5py and pyarrow read from them."""

from importlib.metadata import distribution

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.io import ascii, fits
from catalog.catalog_files import galaxy_columns, open_catalog, open_table, read_table, write
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.errors import InputError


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
    columns = read_table(path, columns=[f"c{n}" for n in range(19)])
    assert_array_equal(np.column_stack(list(columns.values())), np.loadtxt(path))


def test_pandas_frame(data_dir):
    path = data_dir / "formats/des_y3_luptitudes_pandas.h5"
    with h5py.File(path) as file:
        assert_array_equal(read_table(path)["lup_err_r"], file["data/block0_values"][:, 1])


def test_zcosmos(data_dir):
    path = data_dir / "zcosmos/zcosmost_bright20k.csv"
    photometry = {"bands": list("ugrizjk"), "mag": "{band}_photzi25", "mag_err": "e{band}_photzi25"}
    galaxies = open_catalog(path, photometry, id="id_zcosmos").read_all()
    table = ascii.read(path, format="csv").filled(-99)
    mag = np.column_stack([table[f"{band}_photzi25"] for band in "ugrizjk"])
    err = np.column_stack([table[f"e{band}_photzi25"] for band in "ugrizjk"])
    mag[(mag < 0) | (err <= 0)] = np.nan
    usable = ~np.isnan(mag).all(axis=1)
    assert_array_equal(galaxies.id, table["id_zcosmos"][usable])
    assert_allclose(30 - 2.5 * np.log10(galaxies.flux), mag[usable])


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
        mag, err = (file[group][key][:][galaxies.row] for key in ("mag_u_lsst", "mag_err_u_lsst"))
    assert_array_equal(galaxies.flux[:, 0] == 0, mag == 99)
    assert_array_equal(np.isnan(galaxies.flux[:, 0]), ~np.isfinite(mag))
    assert_allclose(
        galaxies.flux_err[mag == 99, 0], 10 ** (12 - 0.4 * err[mag == 99].astype(float))
    )
    with pytest.raises(InputError, match="looks like magnitudes"):
        open_catalog(path, {"bands": bands, "flux": value, "flux_err": error})


@pytest.mark.parametrize("name", ["deep_0.hdf5_5000.hdf5", "deep_0.hdf5_spec_500.hdf5"])
def test_cardinal_error_999_is_unobserved(data_dir, name):
    path, bands = data_dir / "cardinal" / name, ["U", "G", "R", "I", "Z", "Y", "Y2", "J", "H", "F"]
    photometry = {"bands": bands, "flux": "FLUX_{band}", "flux_err": "FLUX_ERR_{band}"}
    with h5py.File(path) as file:
        err = np.column_stack([file[f"FLUX_ERR_{band}"] for band in bands])
    galaxies = open_catalog(path, photometry).read_all()
    assert_array_equal(galaxies.flux_err, np.where(err == 999, np.nan, err))


def test_des_variances_and_weights(data_dir):
    path = data_dir / "des_wide/des_bfd_10k.fits"
    photometry = {"bands": list("griz"), "flux": "Mf_{band}", "flux_var": "cov_Mf_{band}"}
    catalog = open_catalog(path, photometry, weight="nz_R_weight", extra={"bin": "tomo_bin"})
    galaxies, table = catalog.read_all(), fits.getdata(path)
    kept = table[table["nz_R_weight"] >= 0]
    assert galaxies.counts.dropped == {"negative_weight": len(table) - len(kept)}
    assert_array_equal(galaxies.extra["bin"], kept["tomo_bin"][:, 0])
    assert_allclose(galaxies.flux_err[:, 0] ** 2, kept["cov_Mf_g"])


def test_rubin_object_table(data_dir):
    path = data_dir / "dc2/rubin_dm_dc2_example.pq"
    photometry = {"flux": "{band}_gaap1p0Flux", "flux_err": "{band}_gaap1p0FluxErr"}
    galaxies = open_catalog(path, photometry, bands=list("ugrizy"), zero_point=31.4).read_all()
    expected = pq.read_table(path)["i_gaap1p0Flux"].to_numpy()[galaxies.row] * 10**-0.56
    assert_allclose(galaxies.flux[:, 3], expected)


def test_sdss_vector_columns():
    path = distribution("kcorrect").locate_file("kcorrect/data/test/gst_tests_small.fits")
    photometry = {"bands": list("ugriz"), "flux": "modelflux", "flux_ivar": "modelflux_ivar"}
    galaxies, table = open_catalog(path, photometry, zero_point=22.5).read_all(), fits.getdata(path)
    expected = np.where(table["MODELFLUX_IVAR"] > 0, table["MODELFLUX"].astype(float), np.nan)
    assert_allclose(galaxies.flux, 1000 * expected[galaxies.row])


def test_response_table_gives_the_des_weights(data_dir, tmp_path):
    golden = np.load(data_dir / "golden/calibration.npz")
    np.save(tmp_path / "response.npy", golden["response_grid"])
    columns = {name: golden[f"wide_{name}"] for name in ("snr", "size_ratio", "shear_weight")}
    path = write(tmp_path, galaxy_columns(len(columns["snr"])) | columns, "fits")
    response = {"table": tmp_path / "response.npy", "snr": "snr", "size_ratio": "size_ratio"}
    galaxies = open_catalog(path, weight="shear_weight", response=response).read_all()
    assert_allclose(galaxies.weight / 2, golden["des_wide_weight"], rtol=1e-12)
