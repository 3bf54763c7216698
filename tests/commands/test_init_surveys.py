"""`phenoz init` on tables with the surveys' own names for their columns, and invented values."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import phenoz
from phenoz import InputError
from phenoz.catalog import Catalog, CatalogSettings
from phenoz.config.loading import load_config, read_yaml

ROWS = 60
Z = np.linspace(0.1, 1.5, ROWS)
PHOTO_Z = Z + 0.05 * (-1) ** np.arange(ROWS)
MAG = np.linspace(20, 24, ROWS)
EVEN = np.arange(ROWS) % 2 == 0


def photometry(value, error, bands, zero_point=None):
    """Return the same magnitudes in each band, or their fluxes at a `zero_point`."""
    values, errors = MAG, np.full(ROWS, 0.05)
    if zero_point is not None:
        values = 10 ** (0.4 * (zero_point - MAG))
        errors = (values / 20) ** (-2 if "ivar" in error.lower() else 1)
    pairs = [(value, values), (error, errors)] if error else [(value, values)]
    return {name.format(band): each for band in bands.split() for name, each in pairs}


def drafted(folder, *tables):
    paths = [folder / f"{n}.pq" for n in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(pa.table(table), path)
    return read_yaml(phenoz.init(*paths, output=folder / "config.yaml").path)


def read(folder, section):
    keys = {key: value for key, value in section.items() if key in CatalogSettings.model_fields}
    return Catalog.open(CatalogSettings(**keys | {"path": folder / keys["path"]}), key="deep")


GRIZ = photometry("flux_{}", "flux_err_{}", "g r i z", 30)
EUCLID = "U_EXT_MEGACAM G_EXT_HSC G_EXT_DECAM VIS Y J H"
COSMOS = "GALEX_NUV CFHT_u CFHT_ustar SC_IB427 HSC_g HSC_y UVISTA_Y UVISTA_NB118 UVISTA_Ks IRAC_CH1"
#: The values, the errors, the bands from blue to red, the zero point, and a column of the survey.
SURVEYS = [
    ("BDF_FLUX_DERED_CALIB_{}", "BDF_FLUX_ERR_DERED_CALIB_{}", "U G J KS", 30, "ID"),
    ("SOF_CM_MAG_CORRECTED_{}", "SOF_CM_MAG_ERR_{}", "G R I", None, "COADD_OBJECT_ID"),
    ("MAG_GAAP_{}", "MAGERR_GAAP_{}", "u i1 i2 Z Ks", None, "SeqNr"),
    ("{}_cmodel_flux", "{}_cmodel_fluxsigma", "g r y", 31.4, "object_id"),
    ("{}cmodel_mag", "{}cmodel_mag_err", "g r y", None, "object_id"),
    ("{}_cModelFlux", "{}_cModelFluxErr", "u g y", 31.4, "objectId"),
    ("FLUX_{}_2FWHM_APER", "FLUXERR_{}_2FWHM_APER", EUCLID, 23.9, "OBJECT_ID"),
    ("dered_{}", "modelMagErr_{}", "u g z", None, "objID"),
    ("modelMag_{}", "err_{}", "u g z", None, "objID"),
    ("FLUX_{}", "FLUX_IVAR_{}", "G Z W1", 22.5, "TARGETID"),
    ("{}_FLUX", "{}_FLUXERR", COSMOS, 23.9, "ID"),
    ("MAG_OBS_{}", "ERR_MAG_OBS_{}", "u g J", None, "MOD_BEST"),
]


@pytest.mark.parametrize(("value", "error", "bands", "zero_point", "other"), SURVEYS)
def test_a_survey_gives_its_magnitudes(tmp_path, value, error, bands, zero_point, other):
    decoy = photometry("aper_{}", "aper_err_{}", "u b g v r i z y j h k", 25)
    table = decoy | photometry(value, error, bands, zero_point)
    deep = drafted(tmp_path, table | {other: np.arange(ROWS), "z_spec": Z})["deep"]
    catalog = read(tmp_path, deep)
    names = [value.format(band) for band in bands.split()]
    assert catalog.photometry_columns[: len(catalog.bands)] == names
    assert 30 - 2.5 * np.log10(catalog.read_all().flux[:, -1]) == pytest.approx(MAG)


@pytest.mark.parametrize(
    ("value", "error", "bands", "expected"),
    [
        ("f_{}", "ferr_{}", "cosmos/u_cfht.lowres hsc/gHSC.pb vista/J.lowres", "u_cfht gHSC J"),
        ("mer_flux_{}_x", "mer_fluxerr_{}_x", "g_ext_decam vis h", "g_decam vis h"),
        ("{}_flux", "{}_err", "mine_g yours_r ours_J", "mine_g yours_r ours_J"),
        ("kron_{}_flux", "kron_{}_flux_err", "f106 f106m f158", "f106 f158"),
        ("flux_{}", "flux_err_{}", "one two three", "one two three"),
    ],
)
def test_bands_of_several_instruments(tmp_path, value, error, bands, expected):
    wide = drafted(tmp_path, photometry(value, error, bands, 30))["wide"]
    assert read(tmp_path, wide).bands == expected.split()


@pytest.mark.parametrize(
    ("value", "error", "parts"),
    [
        ("{}_f158_flux", "{}_f158_flux_err", "aper01 aper02 segment kron"),
        ("FLUX_{}", "FLUXERR_{}", "ISO AUTO PETRO"),
        ("FLUX_APER_{}", "FLUXERR_APER_{}", "1 2 3"),
        ("r_flux_{}", "r_flux_err_{}", "small middle large"),
    ],
)
def test_apertures_are_not_bands(tmp_path, value, error, parts):
    with pytest.raises(InputError, match="in two or more bands"):
        drafted(tmp_path, photometry(value, error, parts, 30) | {"z_spec": Z})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"redshift": PHOTO_Z, "specz_redshift": Z}, "specz_redshift"),
        ({"spectra.Z": Z, "photoz.z": PHOTO_Z}, "spectra.Z"),
        ({"SPE_Z": Z, "PHZ_MEDIAN": PHOTO_Z}, "SPE_Z"),
        ({"Z": PHOTO_Z, "ZTRUE": Z}, "ZTRUE"),
        ({"Z": np.where(EVEN, Z + 0.001, -1), "ZTRUE": Z}, "Z"),
        ({"Z_BEST": PHOTO_Z, "CHI_BEST": Z, "ZSPEC": 0 * Z - 99}, "EDIT_ME"),
        ({"z": PHOTO_Z, "z_spec": 0 * Z - 1}, "EDIT_ME"),
        ({"z": PHOTO_Z, "photoErrorClass": EVEN}, "EDIT_ME"),
        ({"photoz.z": PHOTO_Z}, "EDIT_ME"),
        *[({"z": PHOTO_Z, name: Z}, "EDIT_ME") for name in ("z_a", "chi_a", "l68", "odds")],
        ({"Z": Z, "ZWARN": 0 * Z}, "Z"),
        (
            {"Z": Z, "ZWARN": 4 * EVEN},
            [{"redshift": "Z", "kind": "spectroscopic", "select": "ZWARN == 0"}],
        ),
    ],
)
def test_which_redshift_is_a_spectrum(tmp_path, columns, expected):
    assert drafted(tmp_path, GRIZ | columns)["deep"]["redshift"] == expected


@pytest.mark.parametrize(
    ("redshift", "flag", "good", "bad"),
    [
        ("Z", "ZWARN", 0, 4),
        *[("specz_redshift", "specz_flag_homogeneous", *w) for w in ("tf", ("True", "False"))],
    ],
)
def test_a_flag_that_fails_only_beyond_the_sample(tmp_path, monkeypatch, redshift, flag, good, bad):
    monkeypatch.setattr("phenoz.catalog.catalog._SAMPLE_REACH", ROWS - 10)
    deep = drafted(tmp_path, GRIZ | {redshift: Z, flag: [good] * (ROWS - 2) + [bad] * 2})["deep"]
    secure = read(tmp_path, deep | {"select": deep["redshift"][0]["select"]}).read_all()
    assert secure.row.tolist() == list(range(ROWS - 2))


def test_millimagnitudes_are_magnitudes(tmp_path):
    table = photometry("mag_{}", "mag_err_{}", "g r i")
    schema = pa.schema(pa.field(name, pa.float64(), metadata={"unit": "mmag"}) for name in table)
    wide = drafted(tmp_path, pa.table({n: 1000 * v for n, v in table.items()}, schema))["wide"]
    assert np.allclose(read(tmp_path, wide).read_all().flux[:, 0], 10 ** (0.4 * (30 - MAG)))


@pytest.mark.parametrize(("limit", "expected"), [("MAG_LIM_", "MAG_LIM_{band}"), ("x", "EDIT_ME")])
def test_kids_gives_magnitudes_and_their_limits(tmp_path, limit, expected):
    table = photometry("FLUX_GAAP_{}", "FLUXERR_GAAP_{}", "u g Z", 0)
    table |= photometry("MAG_GAAP_{}", "MAGERR_GAAP_{}", "u g Z")
    table |= {limit + band: np.full(ROWS, 25.0) for band in "ugZ"}
    wide = drafted(tmp_path, table | {"MAG_GAAP_u": np.where(MAG > 23, 99, MAG)})["wide"]
    assert (wide["mag"], wide["mag_limit"]) == ("MAG_GAAP_{band}", expected)


def test_magnitudes_without_errors_need_a_depth(tmp_path):
    table = photometry("{}", "", "g r i")
    content = drafted(tmp_path, table, table | {"z": Z})
    assert content["wide"]["depth"] == dict.fromkeys("gri", "EDIT_ME")
    assert content["spectra"]["redshift"] == "z"
    path = tmp_path / "config.yaml"
    path.write_text(path.read_text().replace("EDIT_ME", "25"))
    assert load_config(path).spectra.depth == dict.fromkeys("gri", 25)


def test_a_bare_z_band_is_no_redshift(tmp_path):
    content = drafted(tmp_path, photometry("{}", "", "g r i z"), GRIZ | {"zspec": Z})
    assert (content["wide"]["path"], list(content["wide"]["depth"])) == ("0.pq", list("griz"))


def test_a_list_of_redshifts_may_have_magnitudes(tmp_path):
    ids = {"id": np.arange(ROWS)}
    content = drafted(tmp_path, GRIZ | ids, photometry("mag_{}", "", "r i") | ids | {"zspec": Z})
    assert content["deep"]["redshift"][0]["path"] == "1.pq"
