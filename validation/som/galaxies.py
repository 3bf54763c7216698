"""Synthetic photometry for the tests of the maps, and the comparison with the NumPy twin."""

import numpy as np

from phenoz.som import NO_CELL, SOMF
from phenoz.som.kernels import reference

# Two float64 calculations of one distance differ by rounding. In the square root of the distance
# that is this fraction of it, plus this much per unit of S/N.
TIE_RTOL = 1e-10
TIE_PER_SNR = 1e-13


def true_fluxes(rng, n_galaxies, n_bands, median=10.0, spread=1.2):
    """Return fluxes with a log-normal level, a slope and a little scatter between bands."""
    level = rng.normal(np.log(median), spread, (n_galaxies, 1))
    slope = rng.normal(0.5, 0.8, (n_galaxies, 1)) * np.linspace(-0.5, 0.5, n_bands)
    return np.exp(level + slope + rng.normal(0, 0.1, (n_galaxies, n_bands)))


def observe(rng, n_galaxies, n_bands, **population):
    """Return noisy fluxes, and errors near one."""
    flux_err = np.exp(rng.normal(0, 0.2, (n_galaxies, n_bands)))
    return rng.normal(true_fluxes(rng, n_galaxies, n_bands, **population), flux_err), flux_err


def spoil(rng, flux, flux_err, fraction=0.03):
    """Return copies in which some entries are missing, negative, very bright or oddly precise."""
    flux, flux_err = flux.copy(), flux_err.copy()
    for array, values in (
        (flux, [np.nan, np.inf, -np.inf, 0.0, -3.0, -9999.0, 1e7]),
        (flux_err, [np.nan, np.inf, 0.0, -1.0, 1e-30, 1e-4, 1e30]),
    ):
        chosen = rng.random(array.shape) < 2 * fraction
        array[chosen] = rng.choice(values, chosen.sum())
    return flux, flux_err


def assert_nearest(som, flux, flux_err, cells):
    """Assert that each cell is the twin's, or ties with it to float64 rounding."""
    for galaxy, error, cell in zip(flux, flux_err, cells, strict=True):
        distance = np.sqrt(reference.distances(som.weights, som.metric, galaxy, error))
        if np.isnan(distance).all():
            assert cell == NO_CELL
            continue
        assert 0 <= cell < som.n_cells
        if isinstance(som.metric, SOMF):
            cap, size = som.metric.snr_cap, np.abs(galaxy)
        else:
            cap, size = 1e9, np.hypot(galaxy, 2 * np.array(som.metric.softening))
        seen = np.isfinite(galaxy) & (error > 0)
        snr = min(np.max(size[seen] / error[seen]), cap)
        assert distance[cell] <= distance.min() * (1 + TIE_RTOL) + snr * TIE_PER_SNR
