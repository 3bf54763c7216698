"""Input that cannot give a valid answer is refused with its cause."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from surveys import Survey, configuration, rows_of

import phenoz
from phenoz import InputError
from phenoz.config.loading import load_config


def refused(config, message):
    with pytest.raises(InputError, match=message):
        phenoz.run(config)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sead": 2}, 'unknown key "sead". Did you mean "seed"'),
        ({"som": {"deep": {"shap": [4, 4]}}}, 'som.deep: unknown key "shap"'),
        ({"injections": {"deepid": "x"}}, '^injections: unknown key "deepid"'),
        ({"injections": "synthesise"}, "^injections: .*'synthesize'"),
        ({"injections": {"bands": ["g", "r"]}}, "injections.bands must be the wide"),
        ({"deep": {"area_deg2": -1}}, "^deep.area_deg2: .*greater than 0"),
        ({"deep": {"redshift": None}}, "name the redshift column"),
        ({"tomography": {"edges": [0, 1, 0.5]}}, "tomography.edges: edges must increase"),
        ({"tomography": {"count": 3, "edges": [0, 1]}}, "count cannot go with edges"),
        ({"som": {"wide": {"shape": [10**6, 4]}}}, r"som.wide.shape\[0\]: .*512"),
        ({"tomography": {"column": "zp", "by": "galaxy"}}, "cannot go with column"),
        ({"spectra": {"path": "s.fits", "redshift": "z", "area_deg2": 1}}, "takes the place of"),
        ({"deep": None}, "deep: this key is required, unless spectra is given"),
    ],
)
def test_invalid_configuration(tmp_path, changes, message):
    refused(configuration(tmp_path, **changes), message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wide:\n  flux: {band}_flux\n", '"{band}_flux"'),
        ("seed: 1\nseed: 2\n", "seed is given twice"),
        ("", "must hold YAML keys"),
        ("seed: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "over 100,000 entries"),
    ],
)
def test_invalid_yaml(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "config.yaml")


def test_every_file_is_checked_before_any_work(tmp_path):
    config = Survey().write(tmp_path, wide={"flux": "flx_{band}"}, deep={"redshift": "zz"})
    refused(config, r"(?s)wide\.flux.*deep\.redshift.*injections\.flux")
    assert not (tmp_path / "out").exists()


def test_an_empty_lens_bin(tmp_path):
    config = Survey().write(tmp_path, tomography={"column": "zp", "edges": [-9, -8, 0.5, 1]})
    refused(config, "bin 1 of 3 is empty")


def test_a_photo_z_without_edges(tmp_path):
    refused(Survey().write(tmp_path, tomography={"column": "zp"}), "add tomography.edges")


def test_a_selection_that_keeps_nothing(tmp_path):
    refused(Survey().write(tmp_path, wide={"select": "zp > 99"}), "6,000 not_selected")


@pytest.mark.parametrize(
    ("catalog", "column", "change", "message"),
    [
        ("deep", "id", lambda ids: ids // 14, "on more than one row"),
        ("injections", "deep_id", lambda ids: ids + 1, "no value of"),
        ("deep", "z", np.zeros_like, "every redshift is 0"),
        ("deep", "z", np.negative, "has a redshift"),
        ("deep", "z", lambda z: z * (z > 0.6), "exactly 0"),
        ("deep", "z", lambda z: np.where(np.arange(len(z)) % 30, z, 6), "exactly 6"),
        ("injections", "deep_id", lambda ids: ids + 7, "unrelated"),
        ("injections", "flux_g", lambda f: np.where(np.arange(len(f)) % 2, f, -99), "for 50%"),
        ("wide", "flux_g", lambda flux: flux * np.nan, "wide: .* in band g"),
        ("deep", "flux_u", lambda flux: flux * np.nan, "deep: .* in band u"),
    ],
)
def test_faulty_columns(tmp_path, catalog, column, change, message):
    survey = Survey()
    getattr(survey, catalog)[column] = change(getattr(survey, catalog)[column])
    refused(survey.write(tmp_path), message)


def scaled(columns, factor):
    return {name: v * factor if "flux" in name else v for name, v in columns.items()}


@pytest.mark.parametrize("factor", [1e-3, 1.5, 3.63])
def test_injections_in_other_units_need_their_zero_point(tmp_path, factor):
    survey = Survey()
    expected = phenoz.run(survey.write(tmp_path)).nz.mean
    survey.injections = scaled(survey.injections, factor)
    refused(survey.write(tmp_path), "flux units differ")
    declared = {
        "wide": {"zero_point": 30},
        "injections": {"zero_point": 30 + 2.5 * np.log10(factor)},
    }
    assert phenoz.run(survey.write(tmp_path, **declared)).nz.mean == pytest.approx(expected)


def test_a_deep_sample_in_other_units_cannot_be_synthesized_from(tmp_path):
    survey = Survey()
    survey.deep = scaled(survey.deep, 3.63)
    refused(survey.write(tmp_path, injections="synthesize"), "zero_point")


def test_detections_alone_do_not_count_injections(tmp_path):
    survey = Survey(repeats=10)
    rng = np.random.default_rng(0)
    for name in ("wide", "injections"):
        flux = getattr(survey, name)["flux_i"]
        setattr(survey, name, rows_of(getattr(survey, name), rng.uniform(0, 400, len(flux)) < flux))
    refused(survey.write(tmp_path), "only detections")
    assert phenoz.run(survey.write(tmp_path, injections={"times_injected": 10})).nz.n_bins == 4


def test_wide_weights_that_the_injections_lack(tmp_path):
    survey = Survey()
    survey.wide["w"] = np.exp(-survey.wide["zp"])
    refused(
        survey.write(tmp_path, wide={"weight": "w"}), "injections.weight defaults to wide.weight"
    )


def test_a_field_without_an_area(tmp_path):
    survey = Survey()
    survey.deep["field"] = np.tile(["A", "B"], 1500)
    refused(survey.write(tmp_path, deep={"field": "field", "area_deg2": {"A": 1}}), 'the field "B"')


def test_repeated_deep_ids_that_nothing_refers_to(tmp_path):
    survey = Survey(n_wide=500, n_deep=300)
    survey.deep["id"][5] = 0
    refused(survey.write(tmp_path, injections="synthesize"), "deep.id: the ID 0 is on more than")


def test_one_of_several_redshift_columns_with_one_value(tmp_path):
    survey = Survey(n_wide=500, n_deep=300)
    survey.deep["flag"] = np.where(np.arange(300) < 100, 1.0, np.nan)
    listed = [{"redshift": name, "kind": "spectroscopic"} for name in ("flag", "z")]
    config = survey.write(tmp_path, deep={"redshift": listed})
    refused(config, r"deep.redshift\[0\].redshift: every redshift is 1")


def test_an_inherited_zero_point_does_not_hide_the_injections_own_unit(tmp_path):
    config = Survey(n_wide=500, n_deep=200).write(tmp_path, wide={"zero_point": 31.3})
    table = pq.read_table(tmp_path / "injections.parquet")
    fields = [f.with_metadata({"unit": "nJy"}) if "flux" in f.name else f for f in table.schema]
    pq.write_table(table.cast(pa.schema(fields)), tmp_path / "injections.parquet")
    with pytest.raises(InputError, match=r"31\.3, but the file's unit implies 31\.4"):
        phenoz.run(config)
