"""NaN as a non-detection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import configuration

from phenoz import InputError
from phenoz.catalog import Catalog, CatalogSettings, Galaxies
from phenoz.config.loading import load_config

ROWS = 40_000  # More than are sampled, and than are converted at once.


def columns():
    """Errors of 2 in g and 5 in r, at a zero point of 30, but for a tenth of shallower rows."""
    flux = np.random.default_rng(0).uniform(50, 500, (2, ROWS))
    flux_err = np.array([[2.0], [5.0]]) * np.where(np.arange(ROWS) % 10 == 3, 4, 1)
    mag, mag_err = 30 - 2.5 * np.log10(flux), 2.5 / np.log(10) * flux_err / flux
    mag[0, ::7] = mag_err[0, ::7] = mag[1, [0, 1]] = np.nan
    mag[1, 2] = -99
    return {"g": mag[0], "r": mag[1], "g_err": mag_err[0], "r_err": mag_err[1]}


def opened(table, **keys):
    photometry = {"bands": ["g", "r"], "mag": "{band}", "mag_err": "{band}_err"}
    return Catalog.open(CatalogSettings(table=table, **photometry, **keys), key="wide")


def test_nan_is_no_flux_with_the_typical_error():
    plain, found = (
        opened(columns()).read_all(),
        opened(columns(), nan_means="undetected").read_all(),
    )
    assert found.counts.dropped == plain.counts.dropped == {"no_usable_band": 1}
    undetected = np.column_stack([found.row % 7 == 0, found.row == 1])
    assert np.isnan(plain.flux[undetected]).all()
    assert_array_equal(found.flux, np.where(undetected, 0, plain.flux))
    assert_allclose(found.flux_err, np.where(undetected, [2, 5], plain.flux_err))
    assert np.isnan(found.flux[found.row == 2, 1]).all()


def test_the_chunks_change_nothing():
    catalog = opened(columns(), nan_means="undetected")
    pieces = Galaxies.concatenate(map(catalog.read, catalog.table.chunks(997)))
    assert_array_equal(pieces.flux_err, catalog.read_all().flux_err)


def test_a_band_that_is_never_detected_is_refused():
    with pytest.raises(InputError, match=r"wide\.nan_means: band g has no measurement"):
        opened(columns() | {"g": np.full(ROWS, np.nan)}, nan_means="undetected")


def test_injections_read_nan_as_the_wide_sample_does(tmp_path):
    config = load_config(configuration(tmp_path, wide={"nan_means": "undetected"}))
    assert (config.injections.nan_means, config.deep.nan_means) == ("undetected", "unobserved")
