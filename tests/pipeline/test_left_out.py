"""The means without each catalogue or field, the sky of the spectra, and a direct run's targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from surveys import WIDE_BANDS, Survey, galaxies, means, observe

import phenoz

QUICK = {
    "uncertainty": {"realizations": 0},
    "calibration": {"z_step": 0.02},
    "compute": {"workers": 1, "device": "cpu"},
}
BY_COLUMN = {"column": "zp", "edges": [-1, 0.65, 9]}
PHOTOMETRY = {"bands": list(WIDE_BANDS), "flux": "flux_{band}", "flux_err": "flux_err_{band}"}


def catalogs(*names):
    return [{"redshift": name, "kind": "spectroscopic", "wrong_fraction": 0} for name in names]


def entries(results):
    return {(each["kind"], each["name"]): each for each in results.summary["left_out"]}


def pulls(entry):
    return np.divide(entry["shift"], entry["shift_err"])


def observed(rng, count):
    z, flux = galaxies(rng, count)
    return {"z": z, "zp": z + rng.normal(0, 0.15, count)} | observe(rng, flux, WIDE_BANDS, 8)


def direct(wide, spectra, tomography=BY_COLUMN, **keys):
    return QUICK | {
        "output": None,
        "wide": {"table": wide, **PHOTOMETRY} | ({"id": "id"} if "id" in wide else {}),
        "spectra": {"table": spectra, "redshift": "z", "complete": True, "wrong_fraction": 0}
        | keys,
        "tomography": tomography,
    }


@pytest.mark.parametrize("tomography", [{"count": 2}, BY_COLUMN])
def test_a_shifted_catalogue_stands_out_and_its_galaxies_fall_back(tmp_path, tomography):
    survey, part = Survey(), np.arange(3000) % 6
    z = survey.deep["z"]
    survey.deep |= {"bad": np.where(part == 0, z + 0.1, np.nan), "field": np.arange(3000) // 1500}
    survey.deep |= {"good": np.where(part < 3, z, np.nan), "spare": np.where(part == 1, z, np.nan)}
    deep = {"redshift": catalogs("bad", "good", "spare"), "complete": True, "field": "field"}
    deep["area_deg2"] = {0: np.inf, 1: np.inf}
    results = phenoz.run(survey.write(tmp_path, deep=deep, tomography=tomography, **QUICK))
    found = entries(results)
    assert [name for _, name in found] == ["bad", "good", "0", "1"]
    bad = found["catalogue", "bad"]
    assert_allclose(bad["share"], 1 / 3, atol=0.05)
    assert_allclose(bad["shift"], -0.1 * np.array(bad["share"]), atol=1e-3)
    assert_allclose(bad["mean_z"], means(results) + bad["shift"])
    assert np.all(pulls(bad) < -5)
    assert np.all(np.abs([pulls(found["field", name]) for name in "01"]) < 3.5)


def test_a_bin_without_redshifts_is_reported_and_one_catalogue_has_nothing_to_leave_out(tmp_path):
    survey = Survey(n_wide=2000, n_deep=800)
    z = survey.deep["z"]
    survey.deep |= {"near": np.where(z < 0.3, z, np.nan), "far": np.where(z >= 0.3, z, np.nan)}
    config = survey.write(tmp_path, tomography=BY_COLUMN, **QUICK)
    assert "left_out" not in phenoz.run(config).summary
    config["deep"]["redshift"] = catalogs("near", "far")
    far = entries(phenoz.run(config | {"report": True}))["catalogue", "far"]
    assert far["shift"][0] < 0
    assert far["mean_z"][1] is far["shift"][1] is far["shift_err"][1] is None
    assert "no redshifts left" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("tomography", [{"count": 2}, BY_COLUMN])
def test_a_direct_run_leaves_out_each_survey_of_a_compilation(tomography):
    rng = np.random.default_rng(0)
    wide, spectra = observed(rng, 6000), observed(rng, 3000)
    spectra["survey"] = np.repeat(["a", "b", "c"], 1000)
    spectra["z"][:1000] += 0.15
    areas = dict.fromkeys("abc", np.inf)
    results = phenoz.run(direct(wide, spectra, tomography, field="survey", area_deg2=areas))
    shifted = entries(results)["field", "a"]
    assert len(results.summary["left_out"]) == 3
    assert np.all(pulls(shifted) < -5)
    assert np.all(np.abs(np.add(shifted["shift"], 0.05)) < 3.5 * np.array(shifted["shift_err"]))


@pytest.fixture(scope="module")
def compilation():
    """Spectra over 10 x 10 degrees and, for the faintest third, in a beam of 0.5 x 0.5."""
    rng = np.random.default_rng(1)
    wide, spectra = observed(rng, 3000), observed(rng, 1500)
    faint = spectra["flux_i"] < np.quantile(spectra["flux_i"], 1 / 3)
    ra, dec = rng.uniform(-0.5, 0.5, (2, 1500)) * np.where(faint, 0.5, 10)
    return wide, spectra | {"ra": ra % 360, "dec": dec, "survey": np.where(faint, "deep", "bright")}


@pytest.mark.parametrize("stated", [{}, {"area_deg2": 1000}, {"field": "survey"}])
def test_positions_give_the_areas_whatever_is_stated(compilation, stated):
    summary = phenoz.run(direct(*compilation, position=["ra", "dec"], **stated)).summary
    patches = summary["patches"]
    assert_allclose([each["area_deg2"] for each in patches], [100, 0.25], rtol=0.25)
    assert_allclose([each["n_spectra"] for each in patches], [1000, 500], rtol=0.05)
    assert np.cos(np.radians(patches[1]["ra"])) > 0.9999
    assert_allclose(np.sum([each["share"] for each in patches], axis=0), 1)
    assert {each["kind"] for each in summary["left_out"]} <= {"field", "patch"}


def test_a_faint_pencil_beam_adds_sample_variance_unless_it_is_declared_infinite(
    compilation, tmp_path
):
    def run(**keys):
        errors = {"realizations": 100, "points": 4, "retrained_maps": 0}
        config = direct(*compilation, **keys) | {"uncertainty": errors, "modes": False}
        summary = phenoz.run(
            config | {"output": tmp_path, "report": not keys.get("area_deg2")}
        ).summary
        return summary, np.array(summary["uncertainty"]["budget"]["mean_z"]["sample_variance"])

    summary, measured = run(position=["ra", "dec"])
    assert "Sky of the spectra" in (tmp_path / "report.html").read_text()
    assert any("linear bias" in sentence for sentence in summary["verdict"]["assumes"])
    by_hand = run(field="survey", area_deg2={"bright": 100, "deep": 0.25})[1]
    assert_allclose(measured, by_hand, rtol=0.15)
    summary, none = run(position=["ra", "dec"], area_deg2=np.inf)
    assert "patches" not in summary
    assert not none.any()


def test_a_survey_without_positions_keeps_its_stated_area_or_is_refused(compilation):
    wide, spectra = compilation
    spectra = spectra | {"dec": np.where(spectra["survey"] == "deep", np.nan, spectra["dec"])}
    keys = {"position": ["ra", "dec"], "field": "survey"}
    config = direct(wide, spectra, area_deg2={"bright": 1, "deep": 0.3}, **keys)
    areas = [each["area_deg2"] for each in phenoz.run(config).summary["patches"]]
    assert_allclose(areas, [100], rtol=0.25)
    with pytest.raises(phenoz.InputError, match=r'spectra\.position: .* of "deep"'):
        phenoz.run(direct(wide, spectra, **keys))
    with pytest.raises(phenoz.InputError, match="area_deg2"):
        phenoz.run(direct(wide, spectra))


def test_a_direct_runs_targets_are_rows_of_the_wide_catalogue():
    rng = np.random.default_rng(2)
    wide = observed(rng, 4000) | {"id": np.char.add("g", np.arange(4000).astype(str))}
    config = direct(wide, observed(rng, 400), area_deg2=1, select=None)
    config["wide"] |= {"select": "zp < 1.2", "zero_point": 30}
    config["compute"] = config["compute"] | {"chunk_rows": 700}
    table = phenoz.targets(config, count=300, faintest=23.5).table
    row = table["row"].to_numpy()
    assert table.column_names == ["rank", "row", "id", "magnitude", "bin", "gain"]
    assert len(set(row)) == 300
    assert np.all(wide["zp"][row] < 1.2)
    assert table["id"].to_pylist() == wide["id"][row].tolist()
    assert_allclose(table["magnitude"], 30 - 2.5 * np.log10(wide["flux_i"][row]), atol=1e-3)
    assert table["magnitude"].to_numpy().max() <= 23.5
    assert_allclose(table["bin"], 1 + (wide["zp"][row] >= 0.65))


def test_galaxies_with_spectra_in_the_wide_table_are_not_targets():
    wide = observed(np.random.default_rng(4), 2000)
    wide["z"][800:] = np.nan
    table = phenoz.targets(direct(wide, wide, area_deg2=np.inf), count=5000).table
    assert sorted(table["row"].to_pylist()) == list(range(800, 2000))


@pytest.mark.parametrize(("tomography", "area"), [({"count": 2}, 0.3), (BY_COLUMN, np.inf)])
def test_a_direct_runs_targets_gain_about_what_is_promised(tomography, area):
    rng, errors = np.random.default_rng(3), []
    for _ in range(4):
        wide, spectra = observed(rng, 8000), observed(rng, 400)
        config = direct(wide, spectra, tomography, area_deg2=area)
        found = phenoz.targets(config, count=800)
        row = found.table["row"].to_numpy()
        spectra = {name: np.append(values, wide[name][row]) for name, values in spectra.items()}
        spectra["new"] = np.repeat([0, 1], [400, 800])
        config = direct(wide, spectra, tomography, field="new", area_deg2={0: area, 1: np.inf})
        taken = phenoz.targets(config, count=1).error_before
        errors.append([found.error_before, found.error_after, taken])
    before, promised, taken = np.sqrt(np.mean(np.square(errors), axis=0))
    assert np.all(promised < 0.75 * before)
    assert_allclose(taken, promised, rtol=0.25)
