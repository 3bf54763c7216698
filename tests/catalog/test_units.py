import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.table import Table
from catalog.catalog_files import MAGNITUDES, open_catalog, write
from numpy.testing import assert_allclose
from surveys import Survey

import phenoz
from phenoz.catalog import ZERO_POINT
from phenoz.errors import InputError

MICROJANSKY = 10 ** (0.4 * (30 - 23.9))
ONE_BAND = {"bands": ["g"], "flux": "f_{band}", "flux_err": "e_{band}"}
MIXED = {"f_g": [1e3] * units.nJy, "e_g": [10] * units.nJy}
MIXED |= {"f_r": [1] * units.uJy, "e_r": [0.01] * units.uJy}


def with_units(path, flux_unit, error_unit):
    with h5py.File(path, "w") as file:
        file["f_g"], file["e_g"] = [2.0], [4.0]
        file["f_g"].attrs["unit"], file["e_g"].attrs["unit"] = flux_unit, error_unit
    return path


@pytest.mark.parametrize("form", ["fits", "ecsv", "hdf5_records"])
def test_zero_point_from_the_settings_or_the_unit(tmp_path, form):
    path = write(tmp_path, MIXED, form)
    catalog = open_catalog(path)
    assert catalog.zero_point == ZERO_POINT
    assert_allclose(catalog.read_all().flux, MICROJANSKY)
    assert_allclose(open_catalog(path, zero_point=25).read_all().flux_err, [[1000, 1]])
    with pytest.raises(InputError, match=r"set wide\.zero_point"):
        open_catalog(write(tmp_path, MIXED | {"f_r": [1.0]}, form))


def test_parquet_units_as_astropy_and_as_rubin_store_them(tmp_path):
    Table(MIXED).write(tmp_path / "astropy", format="parquet")
    schema = [pa.field(n, pa.float64(), metadata={"unit": str(v.unit)}) for n, v in MIXED.items()]
    values = {name: column.value for name, column in MIXED.items()}
    pq.write_table(pa.table(values, pa.schema(schema)), tmp_path / "rubin")
    assert_allclose(open_catalog(tmp_path).read_all().flux, np.full((2, 2), MICROJANSKY))


def test_a_row_of_units_as_vizier_writes_it(tmp_path):
    (tmp_path / "t").write_text("#Title\n\nid\tf_g\te_g\n \tmJy\tmJy\n--\t---\t---\n7\t1\t0.1\n")
    galaxies = open_catalog(tmp_path / "t", ONE_BAND).read_all()
    assert galaxies.row.tolist() == [0]
    assert_allclose(galaxies.flux, 1000 * MICROJANSKY)


@pytest.mark.parametrize(
    ("unit", "zero_point"),
    [
        *[(unit, 23.9) for unit in ("\N{MICRO SIGN}Jy", "muJy", "microJansky", "1e-6 Jy")],
        *[(unit, 22.5) for unit in ("nanomaggies", "nMgy", "nanomaggy")],
        *[("NJY", 31.4), ("njy", 31.4), ("UJY", 23.9), ("mJy", 16.4), ("Nanomaggies", 22.5)],
        *[("nanojansky", 31.4), ("MJy", -6.1), ("maggies", 0), ("erg/s/cm2/Hz", -48.6)],
    ],
)
def test_spellings_of_units(tmp_path, unit, zero_point):
    galaxies = open_catalog(with_units(tmp_path / "t", unit, unit), ONE_BAND).read_all()
    assert_allclose(galaxies.flux, 2 * 10 ** (0.4 * (30 - zero_point)))


@pytest.mark.parametrize("unit", ["count", "nJy/arcsec2", "erg/s/cm2/Angstrom", "ADU", "?"])
def test_other_units_give_no_zero_point(tmp_path, unit):
    assert open_catalog(with_units(tmp_path / "t", unit, unit), ONE_BAND).zero_point is None


@pytest.mark.parametrize(("key", "power"), [("flux_err", 1), ("flux_var", 2), ("flux_ivar", -2)])
def test_errors_in_another_unit_are_refused(tmp_path, key, power):
    photometry = {"bands": ["g"], "flux": "f_g", key: "e_g"}
    assert open_catalog(with_units(tmp_path / "a", "nJy", f"nJy^{power}"), photometry).zero_point
    with pytest.raises(InputError, match="from its error's"):
        open_catalog(with_units(tmp_path / "b", "nJy", f"uJy^{power}"), photometry)


@pytest.mark.parametrize(
    ("kind", "unit", "error_unit"),
    [
        *[("mag", unit, "mag") for unit in ("Jy", "mag (Vega)", "VEGAMAG", "mag(ST)", "counts")],
        *[("mag", "mag", "nJy"), ("mag", "mag/arcsec2", "mag")],
        *[("flux", unit, unit) for unit in ("mag(AB)", "mmag", "Vega mag")],
        *[("flux", "nJy", "mag"), ("flux", "nJy", "%"), ("flux", "count", "nJy")],
    ],
)
def test_units_of_another_kind_are_refused_unless_overruled(tmp_path, kind, unit, error_unit):
    path = with_units(tmp_path / "t", unit, error_unit)
    photometry = {"bands": ["g"], kind: "f_g", f"{kind}_err": "e_g"}
    with pytest.raises(InputError, match=r'(is in|unit of) ".*check_photometry to false'):
        open_catalog(path, photometry)
    assert len(open_catalog(path, photometry, check_photometry=False).read_all()) == 1


@pytest.mark.parametrize("scaled", ["m", "e", "limit", "ebv", "m e limit ebv"])
def test_millimagnitudes_are_converted_and_their_markers_are_not(tmp_path, scaled):
    columns = {"m": [20, 99, 25, 25, 25], "e": [0.099, 1, 0.1, 0.1, 0.1], "limit": [25] * 5}
    table = Table(columns | {"ebv": [0.05, 0, 0, 0, 0]}, dtype=[float] * 4)
    for name in scaled.split():
        table[name] = 1000 * table[name] * units.mmag
    table["m"][1], table["m"][2], table["e"][3], table["ebv"][4] = 99, 777, 9999, -99
    table.write(tmp_path / "t.ecsv")
    settings = {"bands": ["g"], "mag": "m", "mag_err": "e", "mag_limit": "limit", "missing": [777]}
    settings |= {"ebv": "ebv", "extinction": {"g": 2}}
    galaxies = open_catalog(tmp_path / "t.ecsv", settings).read_all()
    flux = 10 ** (0.4 * (30 - 19.9))
    assert_allclose(galaxies.flux[:, 0], [flux, 0])
    assert_allclose(galaxies.flux_err[:, 0], [0.099 * 0.4 * np.log(10) * flux, 100])
    assert galaxies.counts.dropped == {"missing_ebv": 1, "no_usable_band": 2}


def test_files_of_different_units_are_refused(tmp_path):
    with_units(tmp_path / "a", "1e-6 Jy", "1e-6 Jy")
    with_units(tmp_path / "b", "1e-9 Jy", "1e-9 Jy")
    with pytest.raises(InputError, match="differs between files"):
        open_catalog(tmp_path, ONE_BAND)


@pytest.mark.parametrize(("declared", "lacking"), [("wide", "injections"), ("injections", "wide")])
def test_a_unit_in_one_catalogue_alone_is_refused(tmp_path, declared, lacking):
    survey = Survey(n_wide=50, n_deep=50)
    config = survey.write(tmp_path)
    columns = getattr(survey, declared)
    unit = {name: units.nJy for name in columns if "flux" in name}
    Table(columns, units=unit).write(config[declared]["path"], format="fits", overwrite=True)
    with pytest.raises(InputError, match=rf"{lacking}\.zero_point: this is needed"):
        phenoz.run(config)


def test_luptitudes_give_back_their_fluxes_even_below_zero(tmp_path):
    softening, flux, error = {"g": 0.9e-10, "r": 1.2e-10}, np.array([-2e-10, 0, 3e-10, 1e-6]), 1e-10
    columns, per_ln = {}, 2.5 / np.log(10)
    for band, b in softening.items():
        columns[f"f_{band}"] = -per_ln * (np.arcsinh(flux / (2 * b)) + np.log(b))
        columns[f"e_{band}"] = per_ln * error / np.hypot(flux, 2 * b)
    galaxies = open_catalog(write(tmp_path, columns), MAGNITUDES, softening=softening).read_all()
    assert_allclose(galaxies.flux, 1e12 * np.column_stack([flux, flux]), atol=1e-9)
    assert_allclose(galaxies.flux_err, 1e12 * error)
