"""The results that each release stored in ``tests/stored`` still open, and can be built on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from surveys import WIDE_BANDS, assignments, means

import phenoz
from phenoz.results.assignments import read_assignment_table
from phenoz.results.chains import read_chain
from phenoz.results.cross_correlations import read_measurement

SAMPLES = ("source", "lens")


def wide_column(name):
    return pq.read_table("inputs/wide.parquet")[name].to_numpy()


def wide_photometry(rows):
    return [
        np.transpose([wide_column(f"{kind}_{band}")[rows] for band in WIDE_BANDS])
        for kind in ("flux", "flux_err")
    ]


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_nz_and_its_errors_open(release, sample):
    results = phenoz.Results.open(release / sample)
    table = fits.getdata(results.folder / "nz.fits", f"nz_{sample}")
    plain = [np.average(table["Z_MID"], weights=table[f"BIN{number}"]) for number in (1, 2)]
    assert_allclose([results.nz.mean, means(results)], [plain, plain], atol=1e-6)
    assigned = assignments(results.folder)
    z = wide_column("z_true")[assigned["row"]]
    truth = [z[assigned["bin"] == number].mean() for number in (1, 2)]
    assert np.all(np.abs(results.nz.mean - truth) < 3 * results.ensemble.summary_err[0])

    for ensemble, file in [
        (results.ensemble, "ensemble.npz"),
        (results.photometric_ensemble, "photometric_" * (sample == "source") + "ensemble.npz"),
    ]:
        with np.load(results.folder / file) as arrays:
            assert_array_equal(ensemble.draws, arrays["draws"])
    drawn = results.ensemble.draws @ results.nz.z_mid
    assert_allclose(results.shift_stretch.std[0], drawn.std(axis=0), rtol=0.03)
    assert (results.modes is None) == (sample == "lens")
    assert (results.cleaning is None) == (results.regions is None) == (sample == "source")


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_maps_open_and_give_the_stored_cells(release, sample):
    results = phenoz.Results.open(release / sample)
    assigned = results.assignments()
    row, cell, number = (assigned[name].to_numpy() for name in ("row", "wide_cell", "bin"))
    assert len(results.wide_maps) == len(results.deep_maps) == {"source": 1, "lens": 2}[sample]
    counts = results.wide_cells["n_galaxies"].to_numpy().reshape(-1, 20)
    for index, som in enumerate(results.wide_maps):
        on_map = (number == index + 1) | (sample == "source")
        assert_array_equal(som.assign(*wide_photometry(row[on_map])), cell[on_map])
        assert_array_equal(counts[index], np.bincount(cell[on_map], minlength=20))
    assert {som.shape for som in results.deep_maps} == {(5, 5)}
    assert len(results.deep_cells) == 25 * len(results.deep_maps)
    assert_array_equal(results.wide_photometry, wide_photometry(row))


@pytest.mark.parametrize(("failed", "usable"), [("", True), ("modes", True), ("halves", False)])
def test_a_summary_without_a_verdict_gets_one_from_its_checks(release, failed, usable):
    summary = json.loads((path := release / "source/summary.json").read_bytes())
    summary.pop("verdict", None)
    summary["checks"] = [
        {"name": name, "passed": name != failed, "message": ""} for name in ("halves", "modes")
    ]
    path.write_text(json.dumps(summary))
    assert phenoz.Results.open(path.parent).summary["verdict"] == {"usable": usable, "assumes": []}


def test_modes_and_cross_correlations_open(release):
    results = phenoz.Results.open(release / "source")
    # The modes were made for the two means, so they hold all the variance of those.
    shifts = results.modes.decoder @ results.nz.z_mid
    drawn = results.ensemble.draws @ results.nz.z_mid
    assert_allclose(np.linalg.norm(shifts, axis=0), drawn.std(axis=0), rtol=1e-3)
    with np.load("inputs/wz.npz") as given:
        used = read_measurement(results.folder / "clustering/reference.npz")
        assert_array_equal(used.w, given["w"])


def test_the_cleaning_and_regions_open(release):
    results, zp = phenoz.Results.open(release / "lens"), wide_column("zp")
    in_bins = np.flatnonzero((zp >= 0.2) & (zp < 1.4))
    removed = results.cleaning.removes(*wide_photometry(in_bins))
    assert removed.any()
    assert_array_equal(in_bins[~removed], results.assignments()["row"])
    curves = results.regions.to_pydict()
    for region in results.summary["regions"]["half"]:
        for number, mean in enumerate(region["mean_z"], start=1):
            rows = np.equal(curves["region"], region["name"]) & np.equal(curves["bin"], number)
            weights = np.multiply(curves["density"], rows)
            assert np.average(curves["z_mid"], weights=weights) == pytest.approx(mean)


def test_the_assigned_folder_opens(release):
    content = json.loads((release / "assigned/assigned.json").read_bytes())
    table = read_assignment_table(release / "assigned", expected=content["rows"]["wide"]["used"])
    assert table == phenoz.Results.open(content["run"]).assignments()


def test_the_forecast_opens(release):
    chain = read_chain(release / "forecast")
    summary = json.loads((release / "forecast/summary.json").read_bytes())
    assert list(chain.samples) == list(summary["parameters"])
    for name, stated in summary["parameters"].items():
        samples = chain.samples[name]
        assert_allclose([samples.mean(), samples.std()], [stated["mean"], stated["std"]], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["modes", "shift_stretch"])
def test_a_forecast_takes_the_runs_errors_and_replaces_the_stored_one(release, method):
    pytest.importorskip("camb")
    fixed = json.loads((release / "forecast/summary.json").read_bytes())
    changes = {"source_nz": {"marginalise": method}, "output": release / "forecast"}
    summary = phenoz.cosmo(fixed["config"] | changes)
    assert summary["marginalised"] == {"sources": method}
    assert summary["parameters"]["s8"]["std"] > fixed["parameters"]["s8"]["std"]
    assert list(read_chain(release / "forecast").samples) == list(summary["parameters"])


def test_they_are_compared(release):
    for sample, run in zip(SAMPLES, phenoz.compare([release / s for s in SAMPLES]), strict=True):
        bins = json.loads((release / sample / "summary.json").read_bytes())["bins"]
        assert run.name == sample
        assert_allclose(run.nz.mean, [entry["mean_z"] for entry in bins], atol=1e-6)


@pytest.mark.slow
def test_their_comparisons_are_drawn(release):
    phenoz.compare([release / sample for sample in SAMPLES], output="runs.html")
    assert all(f"<b>{sample}: This n(z)" in Path("runs.html").read_text() for sample in SAMPLES)
    phenoz.compare(
        [release / "forecast", shutil.copytree(release / "forecast", "b")], output="b.html"
    )
    assert "Their means of S8 span 0.0000." in Path("b.html").read_text()


@pytest.mark.parametrize("sample", SAMPLES)
def test_they_assign_as_they_did_and_can_be_run_over(release, sample):
    folder = release / sample
    phenoz.assign(folder, "inputs/wide.parquet", output=release / "assigned")
    assert_equal(assignments(release / "assigned"), assignments(folder))

    config = phenoz.Results.open(folder).summary["config"]
    changes = {"tomography": {"count": 3}, "uncertainty": {"realizations": 0}, "clustering": False}
    results = phenoz.run(config | changes | {"selection": {}, "output": folder})
    assert results.nz.n_bins == 3
    stale = {"ensemble.npz", "modes.npz", "clustering", "cleaning.npz", "wide_2.npz"}
    assert not stale & {path.name for path in folder.rglob("*") if "store" not in path.parts}


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_a_direct_run_gives_its_photo_z_bins_and_gold_weights_again(release):
    results = phenoz.Results.open(release / "direct")
    stored = assignments(results.folder)
    error = stored["z_photo"] - wide_column("z_true")[stored["row"]]
    assert np.median(np.abs(error)) < 0.05
    phenoz.assign(results, "inputs/wide.parquet", output=release / "assigned")
    again = assignments(release / "assigned")
    for name in ("row", "bin", "z_photo", "gold"):
        assert_allclose(again[name], stored[name], atol=1e-5)
