from dataclasses import fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import Survey

from phenoz.clustering import CrossCorrelation
from phenoz.commands.run import _job
from phenoz.config.loading import load_config
from phenoz.errors import InputError
from phenoz.parallel import no_progress
from phenoz.pipeline.inputs import open_inputs
from phenoz.pipeline.references import measure_references
from phenoz.pipeline.stages import estimate_nz
from phenoz.results.cross_correlations import read_measurement, write_measurement

ARRAYS = {
    "z_ref": [0.25, 0.35, 0.45],
    "w": np.ones((2, 3)),
    "cov": np.tile(np.eye(3), (2, 1, 1)),
    "b_ref": [2, 2, 2],
    "b_ref_err": [0, 0, 0],
}


def assert_same(first, second):
    for field in fields(CrossCorrelation):
        assert_array_equal(getattr(first, field.name), getattr(second, field.name))


def test_file_round_trip(tmp_path):
    rng, z = np.random.default_rng(0), np.array([0.1, 0.2, 0.4, 0.5])
    data = CrossCorrelation(
        *("reference", z[:-1], z[1:], rng.random((2, 3)), np.eye(6) + 0.1, *rng.random((2, 3))),
        *((1.0, 4.0), z, *map(rng.random, [(3, 4), (3, 2), (2, 2), (2, 5)])),
    )
    write_measurement(tmp_path / "w.npz", data)
    assert_same(read_measurement(tmp_path / "w.npz"), data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b_ref": None}, 'no array "b_ref"'),
        ({"z_ref": None, "qso_z_ref": [1]}, 'Set prefix to one of "qso_"'),
        ({"cov_ful": np.eye(6)}, 'Did you mean "cov_full"'),
        ({"w": np.ones((3, 2))}, r"w must have the shape \(bins, 3\)"),
        ({"w": np.full((2, 3), np.nan)}, "only finite numbers"),
        ({"w": np.array([{}])}, "plain arrays"),
        ({"w": np.ones((1, 3)), "cov": [np.eye(3)]}, "1 tomographic bins, and the run has 2"),
        ({"cov": np.ones((2, 3, 3))}, "not positive definite"),
        ({"cov_full": np.tri(6)}, "not symmetric"),
        ({"z_ref": [0.2, 0.3, 0.6]}, "not evenly spaced"),
        ({"z_ref": [0.4, 0.3, 0.2]}, "z_low < z_high"),
        ({"b_ref": [2, 0, 2]}, "must be positive"),
        ({"alpha_ref_prior": [0, -2]}, "negative sigma"),
        ({"format_version": 2}, "Upgrade phenoz"),
    ],
)
def test_bad_files(tmp_path, change, message):
    np.savez(tmp_path / "w.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(InputError, match=f"w.npz: .*{message}"):
        read_measurement(tmp_path / "w.npz", bins=2)


def test_des_files(data_dir):
    lenses = read_measurement(data_dir / "clustering/maglim_boss_wz_2024oct.npz", bins=6)
    assert_allclose(lenses.z_high - lenses.z_low, 0.03)
    assert lenses.slice_z is None
    path = data_dir / "clustering/metadetect_wz_2024oct.npz"
    with np.load(path) as stored:
        for prefix in ("boss_", "qso_", "rm_"):
            data = read_measurement(path, prefix=prefix, bins=4)
            assert_array_equal(data.covariance, stored[f"{prefix}cov_full"])
            assert_array_equal(data.magnification, stored["alpha_source_prior"])
        assert_array_equal(data.slice_density, stored["rm_nz"])
        at_node = data.reference_magnification[np.isclose(data.z, 0.35)]
        assert_allclose(at_node[0], stored["rm_alpha_ref"][1, 1:])


@pytest.fixture
def content(tmp_path):
    """A survey over RA 0 to 8, and a reference over 4 to 12 that pairs with its nearer half."""
    rng, survey = np.random.default_rng(1), Survey(n_wide=4000, n_deep=1500)
    survey.wide["ra"], survey.wide["dec"] = rng.uniform(0, 8, 4000), rng.uniform(-2, 2, 4000)
    near = survey.wide["zp"] < 0.6
    twins = {name: survey.wide[name][near] + 0.06 for name in ("ra", "dec")}
    twins["ra"] += 8 * (twins["ra"] < 4)
    survey.wide["ra"][:3] = np.nan
    reference = twins | {"z": rng.uniform(0.3, 0.5, near.sum())}
    reference["z"][:7] = [np.nan] * 2 + [0.9] * 5
    randoms = {"ra": rng.uniform(4, 12, 6000), "dec": rng.uniform(-1.94, 2.06, 6000)}
    for name, columns in {"reference": reference, "randoms": randoms}.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    settings = {
        "path": str(tmp_path / "reference.parquet"),
        "redshift": "z",
        "randoms": {"path": str(tmp_path / "randoms.parquet"), "redshift": None},
        "slices": {"z_min": 0.3, "z_max": 0.5, "width": 0.1},
        "patches": 20,
        "bias": [2, 0.1],
    }
    return survey.write(
        tmp_path,
        som={"deep": {"shape": [4, 4]}, "wide": {"shape": [4, 4]}},
        tomography={"column": "zp", "edges": [-1, 0.6, 9]},
        clustering={"references": [settings]},
    )


def measure(content):
    with _job(content, None, no_progress) as (config, inputs, store, workers):
        wide = estimate_nz(config, inputs, store, workers).wide
        joint, seed = config.sample_kind.joint, config.seed
        measured = measure_references(inputs.references, wide, joint, seed, workers=workers)
    rows = measured.rows.items()
    return measured.data[0], {name: {k: v.as_dict() for k, v in by.items()} for name, by in rows}


def test_stage_measures_the_overlap_and_reads_its_own_file(content, tmp_path):
    data, counts = measure(content)
    pull = data.w / np.sqrt(np.diag(data.covariance)).reshape(2, 2)
    assert pull[0].min() > 3 > np.abs(pull[1]).max()
    reference, wide = counts["reference"]["reference"], counts["reference"]["wide"]
    assert (reference["dropped"]["no_redshift"], reference["dropped"]["outside_slices"]) == (2, 5)
    assert wide["dropped"]["no_position"] == 3
    for rows, reason in ((reference, "wide"), (wide, "reference")):
        outside = rows["dropped"][f"outside_{reason}_footprint"]
        assert outside / rows["read"] == pytest.approx(0.5, abs=0.08)

    rechunked = content | {"output": str(tmp_path / "b"), "compute": {"chunk_rows": 900}}
    assert_same(measure(rechunked)[0], data)
    write_measurement(tmp_path / "w.npz", data)
    given = {"measurements": str(tmp_path / "w.npz"), "magnification": [1, 0.5]}
    found, counts = measure(content | {"clustering": {"references": [given]}})
    assert_same(found, replace(data, reference_magnification=np.tile([1, 0.5], (2, 1))))
    assert counts == {}


def test_a_gold_sample_is_correlated_with_its_gold_weights(content, tmp_path):
    """The same weights, given as a column, must give the same correlations."""
    deep, wide = (pq.read_table(content[name]["path"]).to_pydict() for name in ("deep", "wide"))
    blue = np.divide(deep["flux_r"], deep["flux_g"]) < 2
    pq.write_table(
        pa.table(deep | {"z": np.where(blue, np.nan, deep["z"])}), content["deep"]["path"]
    )
    found = measure(content | {"gold": True})[0]
    gold = pq.read_table(sorted((tmp_path / "out/store").rglob("part-*.parquet")))["gold"]
    assert 0.05 < np.mean(gold.to_numpy() < 0.5) < 0.5
    pq.write_table(pa.table(wide | {"gold": gold}), content["wide"]["path"])
    content["wide"]["weight"], content["injections"]["weight"] = "gold", None
    assert_allclose(found.w, measure(content)[0].w, rtol=1e-5)


def test_randoms_must_cover_their_sample(content):
    reference = content["clustering"]["references"][0]
    content["clustering"]["randoms"] = {"path": reference["randoms"]["path"], "select": "dec > 0"}
    with pytest.raises(InputError, match=r"clustering.randoms: 4\d% of the galaxies lie away"):
        measure(content)


def test_faults_show_before_training(content):
    reference = content["clustering"]["references"][0]
    for change, message in [
        ({"redshift": "zz"}, r'references\[0\].redshift: .* no column "zz"'),
        (
            {"randoms": {"path": reference["randoms"]["path"]}},
            r'randoms.redshift: .* no column "z"',
        ),
        ({"slices": {"z_min": 0.3, "z_max": 0.6}}, "0.5 to 0.55 has 0 usable"),
        ({"slices": {"z_min": 0.3, "z_max": 0.52}}, "whole number of slices"),
        ({"slices": None}, "also needs slices"),
        ({"path": None, "measurements": "w.npz"}, "remove redshift, randoms, slices, patches"),
        ({"name": "../up"}, "name: String should match"),
    ]:
        with pytest.raises(InputError, match=message):
            open_inputs(load_config(content | {"clustering": {"references": reference | change}}))
    content["clustering"]["position"] = ["alpha", "dec"]
    with pytest.raises(InputError, match=r'clustering.position\[0\]: .* no column "alpha"'):
        open_inputs(load_config(content))
