"""Limiting magnitudes: of non-detections, and as the errors of magnitudes that have none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz.catalog import Catalog, CatalogSettings
from phenoz.config.samples import for_spectra

SIGMA, LIMIT = 100.0, 25.0  # The flux of magnitude 25 at a zero point of 30.


def read(table, **keys):
    settings = CatalogSettings(table=table, bands=["u", "r"], mag="{band}", **keys)
    return Catalog.open(settings, key="wide").read_all()


def dropouts():
    """By KiDS's rule: 99 below one sigma, and an error of 1.086 sigma / |flux| throughout."""
    flux = np.random.default_rng(0).normal(0, SIGMA, 2000)
    mag = np.where(flux < SIGMA, 99, 30 - 2.5 * np.log10(np.abs(flux)))
    table = {"u": mag, "e_u": 2.5 / np.log(10) * SIGMA / np.abs(flux)}
    fixed = {"r": 22.0, "e_r": 0.1, "lim_u": LIMIT, "lim_r": 26.0}
    return table | {name: np.full(2000, value) for name, value in fixed.items()}, flux


def test_limits_come_from_their_own_columns():
    table, flux = dropouts()
    galaxies = read(table, mag_err="e_{band}", mag_limit="lim_{band}")
    assert_allclose(galaxies.flux[:, 0], np.where(flux < SIGMA, 0, flux))
    assert_allclose(galaxies.flux_err[:, 0], SIGMA)


def test_errors_that_look_like_limits_by_chance_are_not_taken():
    table, flux = dropouts()
    assert np.sum((table["e_u"] > 10) & (table["e_u"] < 40)) > 50
    assert_allclose(
        read(table, mag_err="e_{band}").flux_err[:, 0], np.where(flux < SIGMA, np.nan, SIGMA)
    )


def test_markers_do_not_outvote_true_limits():
    table = {"u": [99.0] * 3, "e_u": [99, 99, LIMIT], "r": [22.0] * 3, "e_r": [0.1] * 3}
    assert_allclose(read(table, mag_err="e_{band}").flux_err[:, 0], [np.nan, np.nan, SIGMA])


def test_a_depth_stands_for_the_errors():
    galaxies = read({"u": [20, 99, -99], "r": [25.0] * 3}, depth={"U": 25, "R": 22.5})
    assert_allclose(galaxies.flux, [[1e4, 100], [0, 100], [np.nan, 100]])
    assert_allclose(galaxies.flux_err, [[20, 200], [20, 200], [np.nan, 200]])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "mag_err or depth; found none"),
        ({"depth": {"u": 25}}, 'depth lacks band "r"'),
        ({"depth": {"u": 25, "r": 25}, "mag_limit": "l_{band}"}, "mag_limit goes with"),
    ],
)
def test_faulty_keys_are_named(keys, message):
    with pytest.raises(ValueError, match=message):
        read({"u": [20.0], "r": [20.0]}, **keys)


def test_limits_are_inherited_with_the_errors():
    wide = {"path": "a", "mag": "{band}", "mag_err": "e_{band}", "mag_limit": "l_{band}"}
    assert for_spectra({"path": "b"}, wide)["mag_limit"] == "l_{band}"
    assert "mag_limit" not in for_spectra({"path": "b", "mag_err": "d{band}"}, wide)
