"""A band is found by its name in any letter case."""

import pytest
from numpy.testing import assert_allclose

from phenoz.catalog import Catalog, CatalogSettings
from phenoz.config.schema import Config
from phenoz.photometry import band_places, main_band, same_bands
from phenoz.uncertainty.perturbations import ZeroPoints


@pytest.mark.parametrize("bands", ["ugriz", "UGRIZ"])
def test_magnitudes_are_of_the_i_band(bands):
    assert main_band(list(bands), None) == 3
    assert main_band(list(bands), "g") == main_band(list(bands), "G") == 1


def test_an_exact_match_comes_first():
    assert band_places(["z", "y", "Y"], ["Y", "Z", "J", "y"]) == [2, 0, 1]
    assert same_bands(["g", "r"], ["R", "G"])
    assert not same_bands(["g", "r"], ["R", "G"], in_order=True)
    assert not same_bands(["y", "z"], ["y", "Y"])
    assert ZeroPoints({"Y": 0.1, "y": 0.2, "j": 0.3}).by_band(["y", "Y", "J"]) == [0.2, 0.1, 0.3]


def test_values_by_band():
    table = {"f": [[1.0, 2.0]], "e": [[1.0, 1.0]], "ebv": [1.0]}
    keys = {"vector_bands": ["r", "g"], "ebv": "ebv", "extinction": {"g": 5, "r": 2.5}}
    settings = CatalogSettings(table=table, bands=["G", "R"], flux="f", flux_err="e", **keys)
    assert_allclose(Catalog.open(settings, key="wide").read_all().flux, [[200, 10]])


def test_sections_may_differ_in_case():
    wide = {"path": "a", "bands": ["G", "R", "I"], "flux": "f_{band}", "flux_err": "e_{band}"}
    spectra = {"path": "b", "bands": ["g", "r", "i"], "redshift": "z", "area_deg2": 1}
    content = {"wide": wide, "spectra": spectra | {"magnitude_band": "R"}}
    assert Config.model_validate(content | {"som": {"magnitude_band": "i"}}).spectra
    with pytest.raises(ValueError, match="must be the wide sample's"):
        Config.model_validate(content | {"spectra": spectra | {"bands": ["r", "g", "i"]}})
