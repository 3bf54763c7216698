"""What `phenoz init` guesses, on files whose right configuration is known."""

import re

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from surveys import DEEP_BANDS, WIDE_BANDS, Survey, galaxies, observe, rows_of

import phenoz
from phenoz import InputError
from phenoz.commands.init.conventions import wavelength
from phenoz.config.loading import load_config, read_yaml


@pytest.fixture
def survey():
    return Survey(n_wide=900, n_deep=400)


def draft(folder, **tables):
    """Write each table under its name, and return the drafted keys and the `Draft`."""
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.pq")
    made = phenoz.init(*(folder / f"{name}.pq" for name in tables), output=folder / "config.yaml")
    return read_yaml(made.path), made


def renamed(columns, value, error, convert=lambda flux, err: (flux, err)):
    """Return the columns with their photometry under other patterns, from red to blue."""
    found = {name: values for name, values in columns.items() if not name.startswith("flux_")}
    for band in reversed([band for band in DEEP_BANDS if f"flux_{band}" in columns]):
        pair = convert(columns[f"flux_{band}"], columns[f"flux_err_{band}"])
        found |= dict(zip((value.format(band=band), error.format(band=band)), pair, strict=True))
    return found


def magnitudes(flux, err):
    flux = np.maximum(flux, err)
    return 30 - 2.5 * np.log10(flux), 1.086 * err / flux


@pytest.mark.parametrize("names", ["abc", "cab", "bca"])
def test_roles_follow_from_the_columns_in_any_order(tmp_path, survey, names):
    tables = dict(zip(names, (survey.wide, survey.deep, survey.injections), strict=True))
    content, made = draft(tmp_path, **dict(sorted(tables.items())))
    assert [content[key]["path"][0] for key in ("wide", "deep", "injections")] == list(names)
    assert content["injections"]["deep_id"] == "deep_id"
    assert [edit.split(":")[0] for edit in made.edits] == ["deep.area_deg2"]
    with pytest.raises(InputError, match=r"^deep.area_deg2: replace EDIT_ME[^\n]*$"):
        phenoz.check(made.path)
    with pytest.raises(InputError, match="area_deg2"):
        phenoz.run(made.path)


@pytest.mark.parametrize(
    ("keys", "value", "error", "convert"),
    [
        (("flux", "flux_err"), "{band}_cModelFlux", "{band}_cModelFluxErr", None),
        (("flux", "flux_err"), "BDF_FLUX_DERED_{band}", "BDF_FLUX_ERR_DERED_{band}", None),
        (("flux", "flux_err"), "f_{band}", "e_{band}", None),
        (("flux", "flux_ivar"), "FLUX_{band}", "FLUX_IVAR_{band}", lambda f, e: (f, e**-2)),
        (("flux", "flux_var"), "Mf_{band}", "cov_Mf_{band}", lambda f, e: (f, e**2)),
        (("mag", "mag_err"), "{band}mag", "e_{band}mag", magnitudes),
        (("mag", "mag_err"), "{band}_MAG_AUTO", "{band}_MAGERR_AUTO", magnitudes),
        (("mag", "mag_err"), "mag_{band}", "err_{band}", magnitudes),
    ],
)
def test_photometry_is_recognised(tmp_path, survey, keys, value, error, convert):
    columns = renamed(survey.deep, value, error, *[convert] if convert else [])
    columns["z_err"] = np.full(400, 0.01)
    deep = draft(tmp_path, one=columns)[0]["deep"]
    assert (deep["bands"], deep["redshift"]) == (list(DEEP_BANDS), "z")
    assert [deep[key] for key in keys] == [value, error]


def test_bands_run_from_blue_to_red():
    names = ["NUV", "F336W", "u", "B", "HSC_g", "IB527", "r", "i2", "F850LP", "Y", "F125W", "Ks"]
    names += ["F277W", "ch1", "F444W"]
    assert sorted(sorted(names), key=wavelength) == names
    assert not any(map(wavelength, ["radius", "iso", "kron", "best", "auto"]))


def test_vector_columns_and_their_unit(tmp_path, survey):
    flux, err = ([survey.deep[f"{k}_{b}"] for b in DEEP_BANDS] for k in ("flux", "flux_err"))
    table = Table({"F_MODEL": np.transpose(flux), "F_MODEL_IVAR": np.transpose(err) ** -2})
    table["Z"], table["F_MODEL"].unit = survey.deep["z"], "nJy"
    table.write(tmp_path / "deep.fits")
    content = read_yaml(phenoz.init(tmp_path / "deep.fits", output=tmp_path / "a.yaml").path)
    content["deep"] |= {"area_deg2": 1}
    assert content["wide"]["vector_bands"] == content["deep"]["bands"]
    assert content["deep"]["flux_ivar"] == "F_MODEL_IVAR"

    pq.write_table(pa.table(survey.wide), tmp_path / "wide.pq")
    made = phenoz.init(tmp_path / "deep.fits", tmp_path / "wide.pq", output=tmp_path / "b.yaml")
    wanted = ["wide.zero_point", "deep.bands", "deep.area_deg2"]
    assert [edit.split(":")[0] for edit in made.edits] == wanted


def test_the_des_layout_is_read_through_its_index(tmp_path, survey):
    with h5py.File(tmp_path / "des.h5", "w") as file:
        for group in ("sheared_1p", "unsheared"):
            for name, values in survey.deep.items():
                file[f"catalog/metacal/{group}/{name}"] = values
        file["index/select"] = np.arange(0, 400, 2)
    wide = read_yaml(phenoz.init(tmp_path / "des.h5", output=tmp_path / "a.yaml").path)["wide"]
    assert (wide["group"], wide["index"]) == ("catalog/metacal/unsheared", "index/select")
    other = ["catalog/metacal/sheared_1p"]
    made = phenoz.init(tmp_path / "des.h5", output=tmp_path / "b.yaml", groups=other)
    assert [read_yaml(made.path)["deep"]["group"]] == other


@pytest.mark.parametrize(("name", "expected"), [("ZSPEC", "ZSPEC"), ("z_b", "EDIT_ME")])
def test_only_a_true_redshift_is_chosen(tmp_path, survey, name, expected):
    z = survey.deep.pop("z")
    survey.deep |= {"redshift": 0 * z, "z_phot": z + 0.1, "z_spec_err": z / 100, name: z}
    assert draft(tmp_path, wide=survey.wide, deep=survey.deep)[0]["deep"]["redshift"] == expected


@pytest.mark.parametrize(
    ("zeros", "key", "value"), [(20, "select", "z != 0"), (300, "missing", [0])]
)
def test_zero_redshifts_are_stars_or_unknown(tmp_path, survey, zeros, key, value):
    survey.deep["z"][:zeros] = 0
    assert draft(tmp_path, one=survey.deep)[0]["deep"][key] == value


def test_a_few_faint_zeros_are_unknown_and_not_stars(tmp_path, survey):
    survey.deep["z"][np.argsort(survey.deep["flux_i"])[:120:3]] = 0
    deep = draft(tmp_path, one=survey.deep)[0]["deep"]
    assert deep["missing"] == [0]
    assert "select" not in deep


def test_an_unusual_marker_is_named_and_a_star_cut_only_suggested(tmp_path, survey):
    survey.deep["flux_u"][:30] = -77
    survey.deep["CLASS STAR"] = np.linspace(0, 1, 400)
    content, made = draft(tmp_path, one=survey.deep)
    assert content["deep"]["missing"] == [-77]
    assert "select" not in content["deep"]
    assert '# select: "`CLASS STAR` < 0.9"' in made.path.read_text()


@pytest.mark.parametrize("overlap", [False, True])
def test_deep_photometry_never_stands_for_the_wide_survey(tmp_path, survey, overlap):
    if overlap:
        seen = renamed(rows_of(survey.injections, slice(None, None, 3)), "w_{band}", "w_err_{band}")
        survey.deep |= {name: values for name, values in seen.items() if name.startswith("w_")}
    content = draft(tmp_path, a=survey.wide, b=survey.deep)[0]
    expected = {"path": "b.pq", "flux": "w_{band}", "flux_err": "w_err_{band}"}
    assert content["injections"] == (expected if overlap else "synthesize")
    assert content["wide"]["bands"] == list(WIDE_BANDS)


def spectra_of(noise=8, bands=WIDE_BANDS):
    """Return redshifts, with photometry of this noise. The wide sample's is 8."""
    z, flux = galaxies(rng := np.random.default_rng(5), 400)
    return {"z": z, **observe(rng, flux, bands, noise)}


@pytest.mark.parametrize(
    ("noise", "bands", "role", "direct"),
    [
        (8, WIDE_BANDS, "", True),
        (6, WIDE_BANDS, "", True),
        (20, WIDE_BANDS, "", True),
        (3, WIDE_BANDS, "", False),
        (8, DEEP_BANDS, "", False),
        (3, DEEP_BANDS, "spectra=", True),
        (8, WIDE_BANDS, "deep=", False),
    ],
)
def test_spectra_are_told_from_a_deep_sample(tmp_path, survey, noise, bands, role, direct):
    for name, columns in (("a", spectra_of(noise, bands)), ("b", survey.wide)):
        pq.write_table(pa.table(columns), tmp_path / f"{name}.pq")
    made = phenoz.init(f"{role}{tmp_path}/a.pq", tmp_path / "b.pq", output=tmp_path / "c.yaml")
    content, key = read_yaml(made.path), "spectra" if direct else "deep"
    assert content.keys() - {"output", "sample", "wide", "tomography"} == (
        {"spectra"} if direct else {"deep", "injections"}
    )
    assert (content[key]["path"], content[key]["redshift"]) == ("a.pq", "z")
    assert [edit.split(":")[0] for edit in made.edits] == [f"{key}.area_deg2"]


def test_spectra_switch_off_the_columns_that_they_lack(tmp_path, survey):
    survey.wide |= {name: np.ones(900) for name in ("weight", "response", "ebv", "z_b")}
    survey.wide |= {"class_star": np.linspace(0, 1, 900)}
    spectra = renamed(spectra_of(), "f_{band}", "e_{band}") | {"response": np.ones(400)}
    spectra |= {"zp": spectra["z"], "survey": np.repeat(["north", "south"], 200)}
    spectra["ra"], spectra["dec"] = np.random.default_rng(0).uniform(10, 11, (2, 400))
    content, made = draft(tmp_path, a=survey.wide, b=spectra)
    assert content["spectra"] == {
        **{"path": "b.pq", "flux": "f_{band}", "flux_err": "e_{band}", "redshift": "z"},
        **{"weight": None, "select": None, "ebv": None},
        **{"position": ["ra", "dec"], "field": "survey"},
    }
    assert (content["sample"], content["tomography"]) == ("source", {"count": 4, "by": "galaxy"})
    assert re.findall(r"# column: (\w+)", made.path.read_text()) == ["zp"]
    assert phenoz.check(made.path).rows["spectra"] == 400


def test_spectra_in_other_bands_are_named(tmp_path, survey):
    del survey.wide["z_true"]
    content, made = draft(tmp_path, a=survey.wide, b=spectra_of(bands="gri"))
    assert content["wide"]["bands"] == list("gri")
    assert any("Left out: z (not in b.pq)" in guess for guess in made.guesses)
    pq.write_table(pa.table(spectra_of(bands="uJ")), tmp_path / "b.pq")
    with pytest.raises(InputError, match=r"b\.pq has the bands u, J, and a\.pq has g, r, i, z"):
        phenoz.init(tmp_path / "a.pq", f"spectra={tmp_path}/b.pq", output=tmp_path / "other.yaml")


def test_injections_of_detections_alone_need_their_count(tmp_path, survey):
    found = rows_of(survey.injections, survey.injections["flux_i"] > 200)
    survey.wide["weight"] = np.ones(900)
    injections = draft(tmp_path, a=survey.wide, b=survey.deep, c=found)[0]["injections"]
    assert (injections["times_injected"], injections["weight"]) == ("EDIT_ME", None)


def test_a_redshift_catalogue_is_matched_and_a_doubtful_kind_is_asked(tmp_path, survey):
    listed = {"id": survey.deep["id"], "z": survey.deep.pop("z")}
    content = draft(tmp_path, other=listed, spectra=listed, a=survey.wide, b=survey.deep)[0]
    assert content["deep"]["redshift"] == [
        {"path": "spectra.pq", "redshift": "z", "kind": "spectroscopic", "id": "id"},
        {"path": "other.pq", "redshift": "z", "kind": "EDIT_ME", "id": "id"},
    ]


@pytest.mark.parametrize(("unit", "key"), [("rad", "position"), (None, "area_deg2")])
def test_radians_stand_for_an_area_only_if_they_are_declared(tmp_path, survey, unit, key):
    table = Table(survey.deep)
    table["ra"], table["dec"] = np.random.default_rng(0).uniform(0.1, 0.11, (2, 400))
    table["ra"].unit = table["dec"].unit = unit
    table.write(tmp_path / "deep.fits")
    deep = read_yaml(phenoz.init(tmp_path / "deep.fits", output=tmp_path / "a.yaml").path)["deep"]
    assert deep.keys() & {"position", "area_deg2"} == {key}


def test_names_stay_text(tmp_path, survey):
    odd = "x\nseed: 5 #\u2028\"'\\ {{[: "
    columns = renamed(survey.deep, f"{odd}flux_{{band}}", f"{odd}flux_err_{{band}}")
    columns["field"] = np.repeat(["no", "1e3"], 200)
    name = "a\nreport: false #: [x"
    content, made = draft(tmp_path, **{name: columns})
    assert list(content) == ["output", "sample", "wide", "deep", "injections", "tomography"]
    assert content["deep"]["flux"] == odd.format() + "flux_{band}"
    assert list(content["deep"]["area_deg2"]) == ["1e3", "no"]
    made.path.write_text(made.path.read_text().replace("EDIT_ME", "1"))
    assert phenoz.check(made.path).rows["deep"] == 400


def test_paths_start_from_the_new_file_and_nothing_is_overwritten(tmp_path, survey, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey.write(tmp_path)
    path = phenoz.init("deep=wide.parquet", "deep.parquet", output="a/b/run.yaml").path
    path.write_text(edited := path.read_text().replace("EDIT_ME", "1"))
    config = load_config(path)
    assert (tmp_path / "wide.parquet").samefile(config.deep.path)
    with pytest.raises(InputError, match="exists"):
        phenoz.init("deep.parquet", output=path)
    assert path.read_text() == edited


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["wide.parquet", "dep.parquet"], 'Did you mean "deep.parquet"'),
        (["wide.parquet", "injections.parquet"], "Give all three"),
        (["wide=wide.parquet", "wide=deep.parquet"], "one file at most"),
        (["spectra=deep.parquet"], "goes with a wide catalogue"),
        (["wide.parquet", "plain.csv"], "found no fluxes or magnitudes"),
    ],
)
def test_refusals_write_nothing(tmp_path, survey, monkeypatch, files, message):
    monkeypatch.chdir(tmp_path)
    survey.write(tmp_path)
    (tmp_path / "plain.csv").write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(InputError, match=message):
        phenoz.init(*files)
    assert not (tmp_path / "config.yaml").exists()
