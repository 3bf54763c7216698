"""Cells, distances and whole trainings against stored outputs of the DES code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from som.galaxies import assert_nearest

from phenoz.som import SOM, SOMF
from phenoz.som.kernels import get_backend, reference
from phenoz.som.training import make_schedule

FLOAT64_RTOL = 1e-11  # Rounding, accumulated over a sum or over a training.
TWIN_ROWS = 200


@pytest.fixture(scope="module", params=["wide", "deep"])
def golden(request, references):
    with np.load(references / f"somf_{request.param}.npz") as archive:
        arrays = dict(archive)
    for name in "flux", "err", "train_flux", "train_err":
        arrays[name] = arrays[name].astype(np.float64)
    return arrays


@pytest.mark.parametrize(("max_snr", "prefix"), [(None, ""), (50, "capped_")])
def test_every_cell_is_the_des_codes(golden, max_snr, prefix):
    som = SOM(golden["weights"], shape=golden["shape"], metric=SOMF(max_snr, scale_steps=41))
    assert_array_equal(som.assign(golden["flux"], golden["err"]), golden[f"{prefix}best_cell"])


@pytest.mark.parametrize(("max_snr", "prefix"), [(None, ""), (50, "capped_")])
def test_the_twins_distances_are_the_des_codes(golden, max_snr, prefix):
    metric = SOMF(max_snr, scale_steps=41)
    galaxies = zip(golden["flux"][:TWIN_ROWS], golden["err"][:TWIN_ROWS], strict=True)
    distance = np.array([reference.distances(golden["weights"], metric, *g) for g in galaxies])
    assert_array_equal(distance.argmin(axis=1), golden[f"{prefix}best_cell"][:TWIN_ROWS])
    best, second = np.sort(distance, axis=1)[:, :2].T
    assert_allclose(best, golden[f"{prefix}best_d2"][:TWIN_ROWS], rtol=FLOAT64_RTOL)
    assert_allclose(second, golden[f"{prefix}second_d2"][:TWIN_ROWS], rtol=FLOAT64_RTOL)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("reference", marks=pytest.mark.slow)])
def test_training_replays_the_des_codes(golden, backend):
    flux, flux_err, shape = (
        golden["train_flux"],
        golden["train_err"],
        tuple(golden["shape"].tolist()),
    )
    metric = SOMF(max_snr=50, scale_steps=41)
    start = np.maximum(flux, flux_err)[golden["train_init_index"]]
    schedule = make_schedule(golden["train_order"], shape, metric)
    weights = get_backend(backend).train(start, shape, metric, flux, flux_err, schedule)
    assert_allclose(weights, golden["weights"], rtol=FLOAT64_RTOL)


def test_the_default_metric_gives_the_twins_cells(golden):
    som = SOM(golden["weights"], shape=golden["shape"])
    flux, flux_err = golden["flux"][:60], golden["err"][:60]
    assert_nearest(som, flux, flux_err, som.assign(flux, flux_err))


def test_our_training_fits_new_galaxies_as_well_as_the_des_map(golden):
    ours = SOM.train(golden["train_flux"], golden["train_err"], shape=golden["shape"], seed=1)
    theirs = SOM(golden["weights"], shape=golden["shape"])
    flux, flux_err, metric = golden["flux"][:1000], golden["err"][:1000], SOMF(scale_steps=41)

    def median_distance(som):
        pairs = zip(som.weights[som.assign(flux, flux_err), None], flux, flux_err, strict=True)
        return np.median([reference.distances(cell, metric, *galaxy) for cell, *galaxy in pairs])

    assert median_distance(ours) < 1.1 * median_distance(theirs)  # Seeds differ by a few percent.
