"""The NumPy twin against the papers' equations, written out another way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from som.galaxies import observe, true_fluxes

from phenoz.som import SOMF, Chi2
from phenoz.som.kernels import reference
from phenoz.som.training import Schedule, make_schedule


def cost_by_scale(cell, flux, scale, scale_sigma):
    """Campos et al. (2024) Eq 17-19 for unit errors."""
    cell_snr = np.exp(scale)[:, None] * cell
    blend = np.minimum(np.exp(2 * (flux - 4)), 1000)
    model = (np.arcsinh(cell_snr) + blend * np.log(2 * cell_snr)) / (1 + blend)
    return (model - np.arcsinh(flux)) ** 2 @ (1 + flux**2) + (scale / scale_sigma) ** 2


def test_continuous_scale_takes_the_lower_of_two_minima():
    metric = SOMF(scale_sigma=1.5)
    scale = np.linspace(-metric.scale_bound, metric.scale_bound, 20001)
    flux = np.full(2, 1.5)
    cells = np.geomspace(1e-3, 0.1, 60)[:, None] * np.ones(2)
    costs = np.array([cost_by_scale(cell, flux, scale, 1.5) for cell in cells])
    minima = (costs[:, 1:-1] < costs[:, :-2]) & (costs[:, 1:-1] < costs[:, 2:])
    assert (minima.sum(axis=1) == 2).any()
    distance = reference.distances(cells, metric, flux, np.ones(2))
    assert_allclose(distance, costs.min(axis=1), rtol=1e-6)  # The spacing of `scale`, squared.


@pytest.mark.parametrize("magnitude_band", [None, 0, 2])
def test_chi2_is_that_of_colours_with_their_full_covariance(magnitude_band):
    rng = np.random.default_rng(1)
    softening = np.array([0.5, 1.0, 2.0, 1.5])
    cells, ((flux,), (flux_err,)) = true_fluxes(rng, 20, 4), observe(rng, 1, 4)
    transform = np.eye(4)[:-1] - np.eye(4)[1:]
    if magnitude_band is not None:
        transform = np.vstack([transform, np.eye(4)[magnitude_band]])

    def features(values):
        luptitude = 30 - 2.5 / np.log(10) * (np.arcsinh(values / 2 / softening) + np.log(softening))
        return luptitude @ transform.T

    error = 2.5 / np.log(10) * flux_err / np.sqrt(flux**2 + 4 * softening**2)
    inverse = np.linalg.inv(transform @ np.diag(error**2) @ transform.T)
    residual = features(flux) - features(cells)
    metric = Chi2(magnitude_band, tuple(softening))
    assert_allclose(
        reference.distances(cells, metric, flux, flux_err),
        np.einsum("ci,ij,cj->c", residual, inverse, residual),
    )


def test_chi2_learning_wraps_round_the_map():
    metric = Chi2(magnitude_band=0, softening=(1.0,))
    cells, flux = np.arange(10.0, 70.0, 10.0)[:, None], np.array([[5.0]])
    schedule = Schedule(np.array([0]), np.array([0.5]), np.array([0.25]))
    moved = reference.train(cells, (1, 6), metric, flux, np.ones((1, 1)), schedule)
    before, after, target = (np.arcsinh(values[:, 0] / 2) for values in (cells, moved, flux))
    separation = np.array([0, 1, 2, 3, 2, 1])
    assert_allclose((after - before) / (target - before), 0.5 * np.exp(-0.25 * separation**2))


def test_chi2_schedule_is_geometric():
    schedule = make_schedule(np.arange(2), (8, 32), Chi2())
    assert_allclose(schedule.rate, [1, 0.1**0.5])
    assert_allclose(schedule.falloff**-0.5, [16, 4])
