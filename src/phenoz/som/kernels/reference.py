"""The plain float64 NumPy code that defines every back end's answer.

Equation numbers are those of Campos et al. (2024).
"""

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.photometry import observed_bands
from phenoz.som.metrics import (
    BLEND_CAP,
    BLEND_PIVOT,
    NO_CELL,
    SNR_CEILING,
    SOMF,
    TIE,
    Chi2,
    Metric,
    Shape,
    squared_distance,
)
from phenoz.som.training import LOW_SNR, MIN_LEARNING, Schedule

SCALE_SCAN_STEP = 0.05
"""Spacing of the scan for minima in s, whose basins are about an e-fold wide."""

BISECTIONS = 40


def distances(
    weights: FloatArray, metric: Metric, flux: FloatArray, flux_err: FloatArray
) -> FloatArray:
    """Return one galaxy's distance to every cell (Eq 2 or 17).

    Parameters
    ----------
    weights
        Shape (cells, bands): the cells' fluxes.
    metric
        The distance to use.
    flux, flux_err
        Shape (bands,), in the unit of `weights`.

    Returns
    -------
    FloatArray
        Shape (cells,). It is NaN if the galaxy has too few observed bands.
    """
    seen = observed_bands(flux, flux_err)
    if seen.sum() < metric.min_bands:
        return np.full(len(weights), np.nan)
    if isinstance(metric, SOMF):
        return _somf_distances(weights[:, seen], metric, flux[seen], flux_err[seen])
    residual, precision = _luptitude_residuals(weights, metric, flux, flux_err)
    return np.sum(precision * (residual - _common_offset(residual, precision, metric)) ** 2, axis=1)


def assign(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    threads: int = 1,
) -> IntArray:
    """Return each galaxy's nearest cell (Eq 1). The arguments are those of `Backend.assign`."""
    galaxies = zip(flux, flux_err, strict=True)
    return np.array([_nearest(weights, metric, *galaxy) for galaxy in galaxies], dtype=np.int32)


def train(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    schedule: Schedule,
) -> FloatArray:
    """Return the weights after the steps of `schedule`, as `Backend.train` does."""
    weights = weights.copy()
    cells = np.arange(len(weights))
    for row, rate, falloff in zip(*schedule, strict=True):
        galaxy = flux[row], flux_err[row]
        winner = _nearest(weights, metric, *galaxy)
        if winner == NO_CELL:
            continue
        separation = squared_distance(cells, winner, shape, periodic=metric.periodic)
        learning = rate * np.exp(-falloff * separation)
        near = learning >= MIN_LEARNING
        if isinstance(metric, SOMF):
            weights[near] = _somf_step(weights[near], metric, *galaxy, learning[near, None])
        else:
            weights[near] = _chi2_step(weights[near], metric, *galaxy, learning[near, None])
    return weights


def _nearest(weights: FloatArray, metric: Metric, flux: FloatArray, flux_err: FloatArray) -> int:
    distance = distances(weights, metric, flux, flux_err)
    if np.isnan(distance).all():
        return NO_CELL
    return int(np.argmax(distance <= distance.min() * (1 + TIE)))


def _softened_error(metric: SOMF, flux: FloatArray, flux_err: FloatArray) -> FloatArray:
    """Eq 14, applied to the size of a negative flux too, as the DES code does."""
    return np.maximum(flux_err, np.abs(flux) / metric.snr_cap)


def _somf_distances(
    weights: FloatArray, metric: SOMF, flux: FloatArray, flux_err: FloatArray
) -> FloatArray:
    """Eq 17: the least cost over the scale s, for observed bands."""
    error = _softened_error(metric, flux, flux_err)
    snr, cell_snr = flux / error, np.ascontiguousarray((weights / error).T)
    steps = metric.scale_steps or int(2 * metric.scale_bound / SCALE_SCAN_STEP) + 2
    nodes = np.linspace(-metric.scale_bound, metric.scale_bound, steps)
    least = _cost(nodes[:, None], cell_snr, snr, metric).min(axis=0)
    if metric.scale_steps is not None:
        return least

    # The cost can have several minima in s, so refine each one that the scan brackets.
    falling = _cost_slope(nodes[:, None], cell_snr, snr, metric) < 0
    node, cell = np.nonzero(falling[:-1] & ~falling[1:])
    low, high, bracketed = nodes[node], nodes[node + 1], cell_snr[:, cell]
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        falls = _cost_slope(middle, bracketed, snr, metric) < 0
        low, high = np.where(falls, middle, low), np.where(falls, high, middle)
    np.minimum.at(least, cell, _cost(low, bracketed, snr, metric))
    return least


def _blend(snr: float) -> float:
    """W of Eq 19."""
    return float(np.exp(min(2 * (snr - BLEND_PIVOT), np.log(BLEND_CAP))))


def _residual(scale: FloatArray, cell_snr: FloatArray, snr: float) -> FloatArray:
    """The bracket of Eq 18, in one band."""
    blend = _blend(snr)
    residual = np.arcsinh(np.exp(scale) * cell_snr)
    residual += blend * np.log(2 * cell_snr)
    residual += blend * scale - (1 + blend) * np.arcsinh(snr)
    residual *= 1 / (1 + blend)
    return residual


def _cost(scale: FloatArray, cell_snr: FloatArray, snr: FloatArray, metric: SOMF) -> FloatArray:
    """The bracket of Eq 17. `scale` broadcasts against each row of `cell_snr` (bands, cells)."""
    cost = (scale / metric.scale_sigma) ** 2 + np.zeros(cell_snr.shape[1])
    for cells, galaxy in zip(cell_snr, snr, strict=True):
        cost += _residual(scale, cells, galaxy) ** 2 * (1 + galaxy**2)
    return cost


def _cost_slope(
    scale: FloatArray, cell_snr: FloatArray, snr: FloatArray, metric: SOMF
) -> FloatArray:
    """Half the derivative of `_cost` with respect to `scale`."""
    slope = scale / metric.scale_sigma**2
    for cells, galaxy in zip(cell_snr, snr, strict=True):
        scaled, blend = np.exp(scale) * cells, _blend(galaxy)
        rise = (scaled / np.sqrt(1 + scaled**2) + blend) / (1 + blend)
        slope = slope + _residual(scale, cells, galaxy) * rise * (1 + galaxy**2)
    return slope


def _somf_step(
    weights: FloatArray, metric: SOMF, flux: FloatArray, flux_err: FloatArray, learning: FloatArray
) -> FloatArray:
    """Move cells towards a galaxy in log flux, by the rule of the DES code."""
    seen = observed_bands(flux, flux_err)
    error = np.where(seen, _softened_error(metric, flux, flux_err), np.nan)
    snr, cell_snr = flux / error, weights / error
    moves = seen & ((snr >= LOW_SNR) | (cell_snr >= LOW_SNR))
    return np.where(moves, weights * (np.maximum(snr, 1) / cell_snr) ** learning, weights)


def _luptitude_residuals(
    weights: FloatArray, metric: Chi2, flux: FloatArray, flux_err: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return galaxy minus cells, and each band's inverse variance: zero where unobserved."""
    seen = observed_bands(flux, flux_err)
    flux, flux_err = np.where(seen, flux, 0.0), np.where(seen, flux_err, np.inf)
    error = np.clip(metric.luptitude_err(flux, flux_err), 1 / SNR_CEILING, SNR_CEILING)
    return metric.luptitude(flux) - metric.luptitude(weights), np.where(seen, error**-2, 0.0)


def _common_offset(residual: FloatArray, precision: FloatArray, metric: Chi2) -> FloatArray:
    """Return the part of each cell's residual that Eq 2 does not see, shape (cells, 1).

    Chi-square of colours with their full covariance equals chi-square of the luptitudes after
    their weighted mean residual is taken out. Colours and one luptitude are an invertible linear
    function of the luptitudes, and so have the same chi-square as these.
    """
    if metric.magnitude_band is not None:
        return np.zeros((len(residual), 1))
    return np.sum(precision * residual, axis=1, keepdims=True) / precision.sum()


def _chi2_step(
    weights: FloatArray, metric: Chi2, flux: FloatArray, flux_err: FloatArray, learning: FloatArray
) -> FloatArray:
    """Eq 6. An unobserved band follows the common offset, so that no colour is invented."""
    residual, precision = _luptitude_residuals(weights, metric, flux, flux_err)
    shift = np.where(precision > 0, residual, _common_offset(residual, precision, metric))
    return metric.flux(metric.luptitude(weights) + learning * shift)
