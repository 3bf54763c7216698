"""Runs that earlier versions wrote, kept in ``tests/stored``, still open and can be run over."""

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
from phenoz.commands.cosmo.data import redshifts_of
from phenoz.config.cosmo import load_cosmo_config
from phenoz.results.chains import read_chain
from phenoz.results.cross_correlations import read_measurement

STORED = Path(__file__).parents[1] / "stored"
RUNS = FIRST, LATER = "v1_errors", "v1_modes_clustering"
WIDE = pq.read_table(STORED / "wide.parquet")


def true_means(folder):
    found, z = assignments(folder), WIDE["z_true"].to_numpy()
    return np.array([z[found["row"][found["bin"] == number]].mean() for number in (1, 2)])


@pytest.mark.parametrize("name", RUNS)
def test_every_part_opens(name):
    results = phenoz.Results.open(STORED / name)
    table = fits.getdata(STORED / name / "nz.fits", "nz_source")
    plain = [np.average(table["Z_MID"], weights=table[f"BIN{number}"]) for number in (1, 2)]
    assert_allclose([results.nz.mean, means(results)], [plain, plain], atol=1e-6)
    error = results.ensemble.summary_err[0]
    assert np.all(np.abs(results.nz.mean - true_means(results.folder)) < 3 * error)

    for ensemble, file in [
        (results.ensemble, "ensemble.npz"),
        (results.photometric_ensemble, "photometric_" * (name == LATER) + "ensemble.npz"),
    ]:
        with np.load(results.folder / file) as arrays:
            assert_array_equal(ensemble.draws, arrays["draws"])
    drawn = results.ensemble.draws @ results.nz.z_mid
    assert_allclose(results.shift_stretch.std[0], drawn.std(axis=0), rtol=0.03)

    flux, flux_err = results.wide_photometry
    assert_array_equal(flux.T, [WIDE[f"flux_{band}"].to_numpy() for band in WIDE_BANDS])
    cell = assignments(results.folder)["wide_cell"]
    assert_array_equal(results.wide_maps[0].assign(flux, flux_err), cell)
    assert_array_equal(results.wide_cells["n_galaxies"], np.bincount(cell, minlength=20))
    assert results.deep_maps[0].shape == (5, 5)
    assert results.cleaning is None
    assert (results.modes is None) == (name == FIRST)


def test_modes_measurements_and_chains_open():
    results = phenoz.Results.open(STORED / LATER)
    # The modes were made for the two means, so they hold all the variance of those.
    shifts = results.modes.decoder @ results.nz.z_mid
    assert_allclose(np.linalg.norm(shifts, axis=0), results.shift_stretch.std[0], rtol=0.01)
    with np.load(STORED / "wz.npz") as given:
        used = read_measurement(results.folder / "clustering/reference.npz", name="reference")
        assert_array_equal(used.w, given["w"])
    assert read_chain(STORED / "chain").describe("s8")["mean"] == pytest.approx(3.1 / 4)


@pytest.mark.parametrize(("name", "method"), [(FIRST, "shift_stretch"), (LATER, "modes")])
def test_cosmology_reads_them(name, method):
    content = {"task": "forecast", "model": "des-y3-shear", "data": "unread.fits"}
    content |= {"sources": STORED / name, "source_nz": {"marginalise": method}}
    found = redshifts_of(load_cosmo_config(content), "source", [])
    assert found.method == method
    assert_allclose(found.nz.mean, means(found.run), atol=2e-3)  # Modes start from the draws' mean.


@pytest.mark.slow
def test_they_are_compared(tmp_path):
    compared = phenoz.compare([STORED / name for name in RUNS], output=tmp_path / "both.html")
    for name, run in zip(RUNS, compared, strict=True):
        bins = json.loads((STORED / name / "summary.json").read_bytes())["bins"]
        assert_allclose(run.nz.mean, [entry["mean_z"] for entry in bins], atol=1e-6)
        assert name in (tmp_path / "both.html").read_text()


@pytest.mark.parametrize("name", RUNS)
def test_they_assign_as_they_did_and_can_be_run_over(tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    Path(name, ".phenoz/written.json").touch()  # It was written last, which git does not record.
    phenoz.assign(name, "wide.parquet", output="more")
    assert_equal(assignments(Path("more")), assignments(Path(name)))

    config = phenoz.Results.open(name).summary["config"]
    changes = {"tomography": {"count": 3}, "uncertainty": {"realizations": 0}, "clustering": False}
    results = phenoz.run(config | changes | {"output": name})
    assert results.nz.n_bins == 3
    assert not {"ensemble.npz", "modes.npz", "clustering"} & {p.name for p in Path(name).iterdir()}
