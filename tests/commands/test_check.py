"""`phenoz check` lists every problem at once, writes nothing, and estimates the cost."""

import numpy as np
import pytest
from surveys import Survey

import phenoz
from phenoz import InputError, errors
from phenoz.catalog import Table
from phenoz.commands import check as rows
from phenoz.commands.cost import Sizes, estimate_cost, measure_sizes
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import write_twopoint
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.preflight import load_run, open_run
from phenoz.simd.devices import uses_gpu


@pytest.fixture
def survey():
    return Survey(n_wide=900, n_deep=400)


def assert_problems(config, *expected):
    """Each expected text must be in a line of its own, and there must be no other lines."""
    with pytest.raises(InputError) as caught:
        phenoz.check(config)
    lines = str(caught.value).splitlines()
    assert [sum(text in line for line in lines) for text in expected] == [1] * len(expected), lines
    assert len(lines) == len(expected), lines


def test_a_sound_configuration_is_costed_and_nothing_is_written(tmp_path, survey):
    config = survey.write(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    checked = phenoz.check(config)
    assert checked.rows == {"wide": 900, "deep": 400, "injections": 1200}
    assert sorted(tmp_path.rglob("*")) == before
    assert checked.cost.seconds < 60


def test_keys_and_columns_are_listed_together(tmp_path, survey):
    config = survey.write(
        tmp_path,
        sed=3,
        wide={"wieght": "w", "zero_point": "thirty", "select": "w > 0"},
        deep={"redshift": "zz", "area_deg2": -1},
        injections={"path": str(tmp_path / "injection.parquet")},
        som={"metric": "euclid"},
    )
    assert_problems(
        config,
        'Did you mean "seed"',
        'Did you mean "weight"',
        "wide.zero_point",
        "deep.area_deg2",
        "som.metric",
        'has no column "w"',
        'has no column "zz". Did you mean "z"',
        'Did you mean "injections.parquet"',
    )


def test_each_listed_redshift_catalogue_is_opened_beside_faulty_keys(tmp_path, survey):
    listed = {"table": {"id": [1], "z": [0.1]}, "id": "di", "redshift": "zz", "kind": "EDIT_ME"}
    with pytest.raises(InputError) as caught:
        load_run(survey.write(tmp_path, deep={"redshift": [listed]}))
    expected = [f"deep.redshift[0].{key}" for key in ("kind", "redshift", "id")]
    assert [problem.key for problem in caught.value.problems] == expected


def test_sound_keys_open_no_catalogue(tmp_path, survey, monkeypatch):
    monkeypatch.delattr(Table, "open")
    assert load_run(survey.write(tmp_path, seed=7)).seed == 7
    with pytest.raises(InputError, match="for `phenoz cosmo`"):
        load_run({"task": "predict"})


def test_files_and_machine_are_listed_together(tmp_path, survey, monkeypatch):
    arrays = {"z_edges": [0, 1, 9], "jacobian": np.ones((2, 3, 2)), "covariance": np.eye(2)}
    np.savez(tmp_path / "jacobian.npz", **arrays)
    reference = {"measurements": str(tmp_path / "absent.npz")}
    config = survey.write(
        tmp_path,
        wide={"weight": "w"},
        deep={"redshift": "zz"},
        injections={"path": str(tmp_path / "injection.parquet")},
        clustering={"references": [reference], "magnification": [[0, 1]]},
        modes={"jacobian": {"path": str(tmp_path / "jacobian.npz")}},
        compute={"engine": "dask"},
    )
    (tmp_path / "out").mkdir()
    (tmp_path / "out/nz.fits").write_text("mine")
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert_problems(
        config,
        'has no column "w"',
        'has no column "zz". Did you mean "z"',
        'Did you mean "injections.parquet"',
        "absent.npz",
        "magnification has 1 entries",
        "has 3 bins, and this run has 4",
        "nz.fits",
        "[dask]",
    )


def test_other_files_are_checked_when_a_section_lacks_a_key(tmp_path, survey):
    config = survey.write(tmp_path, deep={"redshift": "zz"}, injections={"deep_id": "deep_di"})
    del config["wide"]["bands"]
    assert_problems(config, "wide.bands: this key is required", '"zz"', 'Did you mean "deep_id"')


def test_sections_in_conflict_do_not_hide_the_files(tmp_path, survey):
    config = survey.write(tmp_path, som={"magnitude_band": "K"}, deep={"id": "di"})
    assert_problems(config, "som.magnitude_band", '"di"')


@pytest.mark.skipif(uses_gpu("auto"), reason="needs a machine without a GPU")
def test_a_missing_gpu_and_an_output_that_is_a_file(tmp_path, survey):
    config = survey.write(tmp_path, compute={"device": "gpu"})
    (tmp_path / "out").touch()
    assert_problems(config, "set to gpu", "is not a folder")


@pytest.mark.parametrize("small", [True, False])
def test_faults_of_the_rows_are_listed_together(tmp_path, survey, monkeypatch, small):
    monkeypatch.setattr(rows, "REHEARSED_ROWS", 10**6 * small)
    survey.deep["id"][1] = 0
    survey.deep["z"][:] = 0.5
    survey.injections["deep_id"] += 1
    config = survey.write(tmp_path)
    assert_problems(config, "more than one row", "every redshift is 0.5", "no value of")


def test_small_catalogues_are_compared_as_in_a_run(tmp_path, survey):
    for name in survey.injections:
        survey.injections[name] = survey.injections[name] * (10 if "flux" in name else 1)
    assert_problems(survey.write(tmp_path), "flux units differ")


def test_a_cosmology_configuration(tmp_path):
    config = {"task": "predict", "model": "des-y3-shear", "output": str(tmp_path / "out")}
    nz = RedshiftDistribution(np.linspace(0, 2, 21), np.full((4, 20), 0.05))
    layout = Layout.of(np.geomspace(2.5, 250, 21), sources=4)
    data = TwoPoint(layout, np.zeros(len(layout)), np.eye(len(layout)), nz, None)
    pytest.importorskip("camb")
    write_twopoint(tmp_path / "shear.fits", data)
    config["data"] = str(tmp_path / "shear.fits")
    assert phenoz.check(config).command == "cosmo"
    assert_problems(config | {"parameters": {"omega_n": 0.3}}, "omega_n")
    faults = {"data": str(tmp_path / "sheer.fits"), "nonlinear": "no", "sampler": {"live": 1}}
    assert_problems(config | faults, 'Did you mean "shear.fits"', "nonlinear", 'key "live"')
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("wide", "seconds", "memory"), [(1e7, 50, 2.25e9), (1e8, 78, 2.24e9)])
def test_estimates_agree_with_the_measured_runs_of_des_size(wide, seconds, memory):
    held = 2.8e6 * 8 + 2.4e6 * 4
    sizes = Sizes(wide, 4, 2.8e6, held, 1.2e6, workers=2, chunk_rows=250_000, draw_seconds=0.2)
    cost = estimate_cost(sizes)
    assert (cost.seconds, cost.memory) == pytest.approx((seconds, memory), rel=0.1)


@pytest.mark.parametrize(
    ("changes", "more_values"),
    [({"tomography": {"count": 20}}, 16 * 300), ({"calibration": {"z_step": 0.001}}, 4 * 2700)],
)
def test_estimates_follow_the_bins_and_the_grid(tmp_path, survey, changes, more_values):
    config = survey.write(tmp_path)
    config |= {"tomography": {"count": 4}, "uncertainty": {"realizations": 1000}}
    usual, larger = (
        estimate_cost(measure_sizes(settings, open_run(settings)))
        for settings in map(load_run, (config, config | changes))
    )
    assert larger.seconds > 2 * usual.seconds
    # The draws are kept in single precision, and exported twice in double.
    assert 20 < (larger.disk - usual.disk) / (1000 * more_values) < 40
