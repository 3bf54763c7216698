"""Runs on maps that were trained elsewhere."""

import hashlib
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from surveys import DEEP_BANDS, WIDE_BANDS, Survey, assignments, means

import phenoz
from phenoz import SOM, InputError
from phenoz.som import DES_ASSIGNMENT, check_fit

MEAN_Z_ATOL = 0.03  # About three times the error of a bin's mean in these small surveys.
NO_ERRORS = {"realizations": 0}


def photometry(columns, bands):
    return [np.column_stack([columns[f"{k}_{b}"] for b in bands]) for k in ("flux", "flux_err")]


@pytest.fixture(scope="module")
def trained():
    """Maps of other galaxies from the same population."""
    other = Survey(n_wide=3000, seed=5)
    wide = SOM.train(*photometry(other.wide, WIDE_BANDS), shape=(8, 8))
    return wide, SOM.train(*photometry(other.deep, DEEP_BANDS), shape=(6, 9))


@pytest.fixture
def survey():
    return Survey(n_wide=2000, n_deep=1500)


def saved(path, weights, bands=WIDE_BANDS, **keys):
    np.save(path, weights)
    return {"path": str(path), "bands": list(bands), **keys}


def run(survey, folder, weights, **changes):
    som = {"wide": {}, "deep": {}, "weights": weights} | changes.pop("som", {})
    return phenoz.run(survey.write(folder, som=som, **{"uncertainty": NO_ERRORS} | changes))


def true_means(survey, results):
    found = assignments(results.folder)
    z = survey.wide["z_true"][found["row"]]
    return [z[found["bin"] == n + 1].mean() for n in range(results.nz.n_bins)]


def test_a_run_s_own_maps_are_used(tmp_path, survey):
    units = {"wide": {"zero_point": 31.4}, "deep": {"zero_point": 31.4}}
    first = run(survey, tmp_path, {}, **units, output=str(tmp_path / "first"))
    maps = {role: {"path": first.folder / f"maps/{role}_1.npz"} for role in units}
    second = run(survey, tmp_path, maps, **units, seed=2)
    assert_array_equal(second.wide_maps[0].weights, first.wide_maps[0].weights)
    assert_array_equal(second.deep_maps[0].weights, first.deep_maps[0].weights)
    assert_array_equal(*(assignments(each.folder)["wide_cell"] for each in (first, second)))
    with pytest.raises(InputError, match="has the bands"):
        run(survey, tmp_path, {"wide": maps["wide"] | {"bands": list("zirg")}}, **units)


def test_maps_in_another_order_and_unit_are_converted(tmp_path, trained):
    survey, (wide, deep) = Survey(), trained
    survey.deep["z"][::3] = np.nan
    in_njy = wide.weights[:, [2, 1, 3, 0]] * 10 ** (0.4 * 1.4)
    weights = {
        "wide": saved(tmp_path / "wide.npy", in_njy, "irzg", zero_point=31.4),
        "deep": saved(tmp_path / "deep.npy", deep.weights, DEEP_BANDS, shape=[6, 9]),
    }
    errors = {"realizations": 100, "retrained_maps": 1}
    results = run(survey, tmp_path, weights, wide={"zero_point": 30}, uncertainty=errors)
    assert_allclose(results.wide_maps[0].weights, wide.weights, rtol=1e-12)
    assert_array_equal(results.deep_maps[0].weights, deep.weights)
    assert_allclose(means(results), true_means(survey, results), atol=MEAN_Z_ATOL)
    digest = hashlib.sha256((tmp_path / "wide.npy").read_bytes()).hexdigest()
    assert results.summary["config"]["som"]["weights"]["wide"][0]["sha256"] == digest
    assert "som.weights.deep[0].path" in results.summary["inputs"]

    (tmp_path / "wide.npy").unlink()  # A finished run holds its own copy.
    again = phenoz.assign(results.folder, tmp_path / "wide.parquet", output=tmp_path / "again")
    assert again["bins"][0]["n_galaxies"] == results.summary["bins"][0]["n_galaxies"]


def test_a_changed_file_is_not_served_from_the_store(tmp_path, survey, trained):
    wide, deep = (som.weights for som in trained)
    for step in (1, -1):
        weights = {
            "wide": saved(tmp_path / "wide.npy", wide[::step], check_fit=False),
            "deep": saved(tmp_path / "d.npy", deep[:49][::step], DEEP_BANDS, check_fit=False),
        }
        results = run(survey, tmp_path, weights)
        assert_array_equal(results.wide_maps[0].weights, wide[::step])
        assert_array_equal(results.deep_maps[0].weights, deep[:49][::step])


@pytest.mark.slow
def test_lens_bins_share_a_map_or_have_their_own(tmp_path, survey, trained):
    bins = {"column": "zp", "edges": [-1, 0.65, 3]}
    shared = {"wide": saved(tmp_path / "all.npy", trained[0].weights)}
    results = run(survey, tmp_path, shared, tomography=bins)
    assert_allclose(means(results), true_means(survey, results), atol=MEAN_Z_ATOL)

    flux, flux_err = photometry(survey.injections, WIDE_BANDS)
    low = survey.injections["zp"] < 0.65
    own = [SOM.train(flux[rows], flux_err[rows], shape=(6, 6)).weights for rows in (low, ~low)]
    files = [saved(tmp_path / f"{n}.npy", own[n], bin=n + 1) for n in (1, 0)]
    results = run(survey, tmp_path, {"wide": files}, tomography=bins)
    assert_array_equal([som.weights for som in results.wide_maps], own)
    with pytest.raises(InputError, match=r"for bins \[2\], and the run has \[1, 2\]"):
        run(survey, tmp_path, {"wide": files[:1]}, tomography=bins)
    exchanged = [file | {"bin": 3 - file["bin"]} for file in files]
    with pytest.raises(InputError, match="times worse"):
        run(survey, tmp_path, {"wide": exchanged}, tomography=bins)


@pytest.mark.parametrize(
    ("keys", "changes", "message"),
    [
        ({"bands": list("grzi")}, {}, r"som.weights.wide: .*map.npy: .*times worse"),
        ({"zero_point": 31.4}, {"wide": {"zero_point": 30}}, "times worse"),
        ({"bands": list("gryz")}, {}, "needs the catalogue's bands"),
        ({"zero_point": 30}, {}, "^wide.zero_point"),
        ({}, {"wide": {"zero_point": 30}}, "^som.weights.wide.zero_point"),
        ({"shape": [8, 9]}, {}, "map.npy: weights has shape"),
        ({"sha256": "00"}, {}, "has changed"),
        ({"path": "absent.npy"}, {}, "no such file"),
        ({"bin": 1}, {}, "tomography.column"),
        ({}, {"som": {"metric": "chi2"}}, "metric: somf"),
        ({}, {"som": {"wide": {"shape": [8, 8]}}}, "is for training"),
    ],
)
def test_a_map_that_does_not_belong_is_refused(tmp_path, survey, trained, keys, changes, message):
    file = saved(tmp_path / "map.npy", trained[0].weights) | keys
    with pytest.raises(InputError, match=message):
        run(survey, tmp_path, {"wide": file}, **changes)


def test_files_that_are_not_weights_are_refused(tmp_path):
    path, weights = tmp_path / "map.npy", np.ones((4, 2))

    def refused(message):
        with pytest.raises(InputError, match=message):
            SOM.from_des(path, bands="gr")

    np.save(path, weights)
    for content in (path.read_bytes()[:-8], pickle.dumps(weights), b""):
        path.write_bytes(content)
        refused("not a .npy file of numbers")
    for array, message in [
        (weights.astype(object), "pickle is never opened"),
        (weights.ravel(), r"\(cells, bands\)"),
        (weights[:3], "no square"),
        (-weights, "positive"),
        (np.ones((4, 3)), "3 different names"),
    ]:
        np.save(path, array)
        refused(message)


def test_a_run_gives_the_des_codes_cells(tmp_path, references):
    golden = np.load(references / "somf_wide.npz")
    columns = {"z": golden["z"]}
    for band, flux, flux_err in zip("griz", golden["flux"].T, golden["err"].T, strict=True):
        columns |= {f"flux_{band}": flux, f"flux_err_{band}": flux_err}
    pq.write_table(pa.table(columns), tmp_path / "golden.parquet")
    catalog = {"path": tmp_path / "golden.parquet", "bands": list("zirg")}
    catalog |= {"flux": "flux_{band}", "flux_err": "flux_err_{band}"}
    file = saved(tmp_path / "map.npy", golden["weights"], assignment="des")
    config = {
        "output": tmp_path / "out",
        "wide": catalog,
        "deep": catalog | {"redshift": "z", "area_deg2": np.inf},
        "injections": {"path": catalog["path"]},
        "som": {"weights": {"wide": file, "deep": file | {"check_fit": False}}},
        "uncertainty": NO_ERRORS,
    }
    assert_array_equal(assignments(phenoz.run(config).folder)["wide_cell"], golden["best_cell"])


@pytest.mark.slow
def test_the_real_des_map_fits_des_galaxies_only_as_it_is(data_dir):
    path = data_dir / "des_wide/som_wide_32_32_1e7_y6preliminary.npy"
    som = SOM.from_des(path, bands="griz", metric=DES_ASSIGNMENT)
    table = fits.getdata(data_dir / "des_wide/des_bfd_10k.fits")
    flux, variance = (
        np.column_stack([table[f"{k}_{b}"] for b in "griz"]) for k in ("Mf", "cov_Mf")
    )
    at_30 = np.array([flux, np.sqrt(variance)]) / 10  # From a zero point of 32.5.
    check_fit(som, *at_30)
    for wrong in (at_30 * 10, at_30 * 10**0.56, at_30 / 10**0.56, at_30[..., [0, 1, 3, 2]]):
        with pytest.raises(InputError, match="times worse"):
            check_fit(som, *wrong)
