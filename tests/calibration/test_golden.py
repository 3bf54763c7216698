"""Agreement with the DES scripts and with pz-rail-sompz on the same rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import line

from phenoz.calibration import DES, CalibrationSample, Injections, Redshifts, Vote, calibrate

EXACT = 1e-12
BOOSTED = 1e-7  # DES boosts a bin's own rows by 1e9 where we mask the others.
EQ_11 = replace(DES, conditioning=False)


@pytest.fixture(scope="module")
def golden(references):
    return dict(np.load(references / "calibration.npz"))


def run(golden, estimator, *, weighted=True):
    weight = golden["des_inj_weight"] if weighted else np.ones(len(golden["inj_deep_row"]))
    sample = CalibrationSample(
        golden["deep_cell"],
        Redshifts.from_points(golden["deep_z"], golden["z_edges"], linear=False),
        Injections(golden["inj_deep_row"], golden["inj_wide_cell"], weight),
        line(golden["n_deep"]),
        line(golden["n_wide"]),
    )
    wide_weight = np.bincount(
        golden["wide_cell"], golden["des_wide_weight"] if weighted else None, sample.n_wide
    )
    vote = Vote(golden["tomo_edges"], abstain=True)
    return sample, calibrate(sample, wide_weight, vote, estimator=estimator)


@pytest.mark.parametrize("peer", ["des", "rail"])
def test_transfer_bins_and_nz(golden, peer):
    sample, result = run(golden, EQ_11, weighted=peer == "des")
    assert_allclose(sample.transfer.toarray(), golden[f"{peer}_transfer"], rtol=0, atol=EXACT)
    assert_array_equal(result.cell_bin, golden[f"{peer}_cell_bin"])
    assert_allclose(result.nz.density, golden[f"{peer}_nz"], rtol=0, atol=EXACT)


def test_redshifts_of_deep_cells(golden):
    sample, _ = run(golden, EQ_11)
    mass = sample.deep_cell_means(sample.redshifts.mass.toarray(), sample.has_redshift)
    filled = golden["des_pz_c"].any(axis=1)
    assert_allclose(mass[filled] / 0.01, golden["des_pz_c"][filled], rtol=0, atol=1e-10)


def test_conditioning_and_pile_up(golden):
    _, result = run(golden, DES)
    assert_allclose(result.nz.density, golden["des_nz_conditioned"], rtol=0, atol=BOOSTED)
    piled = result.nz.pile_up(3.0)
    assert_allclose(piled.z_edges, golden["des_piled_edges"], rtol=0, atol=EXACT)
    assert_allclose(piled.density, golden["des_nz_piled"], rtol=0, atol=BOOSTED)


def test_cells_without_redshifts_are_named(golden):
    _, result = run(golden, DES)
    empty = np.flatnonzero(~golden["des_pz_c"].any(axis=1))
    assert len(empty) == 2
    assert_array_equal(result.cells_without_redshifts, empty)
    in_bin = golden["des_cell_bin"][:, None] == np.arange(4)
    weight = np.bincount(golden["wide_cell"], golden["des_wide_weight"])[:, None] * in_bin
    lost = golden["des_transfer"][empty].sum(axis=0) @ weight / weight.sum(axis=0)
    assert_allclose(result.uncalibrated_fraction, lost, rtol=0, atol=EXACT)
