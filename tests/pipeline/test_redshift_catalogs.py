import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from surveys import Survey, means

import phenoz
from phenoz import InputError
from phenoz.catalog import NO_MATCH, Chunk, SkyIndex
from phenoz.config.loading import load_config
from phenoz.pipeline.inputs import open_inputs
from phenoz.pipeline.redshift_catalogs import DeepRows

SKY = {"position": ["ra", "dec"]}


@pytest.fixture
def survey():
    survey, rng = Survey(), np.random.default_rng(5)
    # A field across RA = 0, far enough south for a degree of RA to be half a degree.
    survey.deep |= {"ra": np.linspace(-1, 1, 3000) % 360, "dec": rng.uniform(-61, -60, 3000)}
    survey.deep["field"] = np.where(np.arange(3000) < 1000, "A", "B")
    return survey


def catalog(folder, name, columns, **keys):
    pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    match = SKY if "ra" in columns else {"id": "id"}
    path = str(folder / f"{name}.parquet")
    return {"path": path, "name": name, "redshift": "z", "kind": "spectroscopic"} | match | keys


def test_catalogues_matched_by_id_and_on_the_sky_give_the_columns_result(survey, tmp_path):
    deep = survey.deep
    expected = means(phenoz.run(survey.write(tmp_path)))
    best = catalog(tmp_path, "best", {"id": deep["id"][999::-1], "z": deep["z"][999::-1]})
    columns = {"ra": deep["ra"] + 1.2 / 3600, "dec": deep["dec"]}  # 0.6 arcseconds away.
    columns["z"] = deep["z"] + 0.02 * (1 + deep["z"]) * (np.arange(3000) < 1000)
    rest = catalog(tmp_path, "rest", columns, kind="photometric")
    results = phenoz.run(
        survey.write(
            tmp_path, deep=SKY | {"redshift": [best, rest]}, calibration={"subtract_bias": False}
        )
    )
    np.testing.assert_allclose(means(results), expected, atol=1e-12)
    first, second = results.summary["redshift_catalogs"]
    assert second["against_spectra"]["matches"] == 1000
    assert second["against_spectra"]["bias"] == pytest.approx(0.02)
    assert np.mean(first["share"]) == pytest.approx(1 / 3, abs=0.03)


def test_limits_by_field_magnitude_and_bin(survey, tmp_path):
    own = {"redshift": "z", "kind": "spectroscopic"}
    limited = [own | {"fields": ["A"], "magnitude": [0, 24]}, own | {"bins": [2]}]
    deep = {"redshift": limited, "zero_point": 30, "field": "field", "area_deg2": {"A": 1, "B": 2}}
    lenses = {"column": "zp", "edges": [-9, 0.7, 9]}
    summary = phenoz.run(survey.write(tmp_path, deep=deep, tomography=lenses)).summary
    bright = (survey.deep["field"] == "A") & (survey.deep["flux_i"] > 10 ** (0.4 * 6))
    in_second = (survey.injections["zp"] >= 0.7).reshape(-1, 3).any(axis=1)
    assert summary["redshifts"]["known"] == np.sum(bright | in_second)
    assert summary["redshift_catalogs"][1]["share"][0] == 0


def test_repeats_are_kept_if_they_agree_and_every_row_is_counted(survey, tmp_path):
    columns = {"id": [0, 0, 7, 7, 14, 21, 5, 28], "z": [0.5, 0.502, 0.3, 0.9, -1, 0.7, 0.2, 0.1]}
    source = catalog(tmp_path, "few", columns, select="id != 28")
    inputs = open_inputs(load_config(survey.write(tmp_path, deep={"redshift": [source]})))
    matched = inputs.deep.redshifts[0].match(
        inputs.deep.catalog.read_as(DeepRows, Chunk(0, inputs.deep.catalog.table.n_rows))
    )
    np.testing.assert_allclose(matched.z[:5], [0.501, np.nan, np.nan, 0.7, np.nan])
    assert matched.counts.dropped == {
        "conflicting": 2,
        "no_deep_galaxy": 1,
        "no_redshift": 1,
        "not_selected": 1,
        "repeated": 1,
    }
    assert matched.counts.used == 2


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda ids, z: (ids, np.where(ids % 3, z, z[::-1] + 0.5)), {}, "disagrees with the"),
        (lambda ids, z: (ids[-400:], z[-400:]), {"fields": ["A"]}, "no redshift within its limits"),
    ],
)
def test_faulty_catalogues_are_named(survey, tmp_path, change, keys, message):
    ids, z = change(survey.deep["id"], survey.deep["z"])
    sources = [
        catalog(tmp_path, "faulty", {"id": ids, "z": z}, **keys),
        catalog(tmp_path, "good", {"id": survey.deep["id"][:2000], "z": survey.deep["z"][:2000]}),
    ]
    deep = {"redshift": sources, "field": "field", "area_deg2": {"A": 1, "B": 2}}
    checks = phenoz.run(survey.write(tmp_path, deep=deep)).summary["checks"]
    assert any('"faulty"' in check["message"] and message in check["message"] for check in checks)


def test_one_small_catalogue_of_other_galaxies_is_refused_beside_a_good_one(survey, tmp_path):
    ids, z = survey.deep["id"], survey.deep["z"]
    sources = [
        catalog(tmp_path, "good", {"id": ids[:2000], "z": z[:2000]}),
        catalog(tmp_path, "faulty", {"id": ids[-400:], "z": z[:400]}),
    ]
    with pytest.raises(phenoz.InputError, match=r"redshift\[1\].* unrelated to the colours"):
        phenoz.run(survey.write(tmp_path, deep={"redshift": sources}))


def test_a_changed_catalogue_is_read_again(survey, tmp_path):
    def run(shift):
        source = catalog(tmp_path, "z", {"id": survey.deep["id"], "z": survey.deep["z"] + shift})
        return means(phenoz.run(config | {"deep": config["deep"] | {"redshift": [source]}}))

    config = survey.write(tmp_path)
    assert run(0.1) - run(0) == pytest.approx([0.1] * 4)


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        (lambda d: {"id": d["id"] + 1}, {}, "no selected row .* has both"),
        (lambda d: {"id": d["id"][::-1]}, {}, "unrelated to the colours"),
        (lambda d: {"ra": d["dec"], "dec": 180 + 0 * d["ra"]}, {}, "declinations are beyond 90"),
        (lambda d: {"ra": d["ra"], "dec": d["dec"] + 0.01}, {"radius": 10}, "would by chance"),
        (lambda d: {"id": d["id"]}, {"magnitude": [0, 22]}, "deep.zero_point"),
        (lambda d: {"ra": d["ra"], "dec": d["dec"] + 0.9 / 3600}, {}, "within twice that"),
        (lambda d: {"id": d["id"]}, {"redshift": "3e5 * z"}, "If they are velocities"),
        (lambda d: {"id": d["id"]}, {"bins": [1]}, "needs tomography.column"),
        (lambda d: {"id": d["id"]}, {"fields": ["C"]}, '"C" is not a field'),
        (lambda d: {"id": d["id"]}, {"id": None}, "with id or with position"),
        (lambda d: {"id": d["id"]}, {"redshift": "zz"}, r"deep.redshift\[0\].redshift: .*zz"),
    ],
)
def test_refusals(survey, tmp_path, columns, keys, message):
    source = catalog(tmp_path, "z", columns(survey.deep) | {"z": survey.deep["z"]}, **keys)
    with pytest.raises(InputError, match=message):
        phenoz.run(survey.write(tmp_path, deep=SKY | {"redshift": [source]}))


def test_separations_on_the_sky_cross_ra_zero_and_keep_to_the_declinations():
    index = SkyIndex(
        np.array([359.9999, 10, 20]), np.array([60.0, 0, -5]), "deep", declinations=(-1, 61)
    )
    ra, dec = np.array([0.0001, 10, 20, np.nan]), np.array([60.0, 0.5 / 3600, -5, 0])
    found, separation = index.nearest(ra, dec, "spectra", radius=1)
    assert found.tolist() == [0, 1, NO_MATCH, NO_MATCH]
    assert separation == pytest.approx([0.0002 * 3600 / 2, 0.5, np.inf, np.inf])
