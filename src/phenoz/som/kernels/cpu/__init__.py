"""The multi-threaded Numba back end."""

import math

import numpy as np
from numba import njit

from phenoz.som.kernels import reference
from phenoz.som.metrics import SOMF


@njit(cache=True, nogil=True)
def _nearest(logs, flux, err, cap, sigma, steps):
    seen = np.isfinite(flux) & np.isfinite(err) & (err > 0)
    if not seen.any():
        return -1
    bands = np.flatnonzero(seen)
    error = np.maximum(err[seen], np.abs(flux[seen]) / cap)
    snr = flux[seen] / error
    soft = 1 / (1 + np.minimum(np.exp(2 * (snr - 4)), 1000.0))
    target, weight, offset = np.arcsinh(snr), 1 + snr**2, np.log(error)
    best, winner = np.inf, -1
    for cell in range(len(logs)):
        total, first, second = 0.0, 0.0, 1 / sigma**2
        for i in range(len(bands)):
            if snr[i] > 8:
                r = logs[cell, bands[i]] - offset[i] + math.log(2) - target[i]
                total += weight[i] * r * r
                first += weight[i] * r
                second += weight[i]
        scale = min(max(-first / second, -3 * sigma), 3 * sigma)
        if 0.9 * (total + scale * (2 * first + second * scale)) - 1 > best:
            continue
        for turn in range(5):
            if turn == 4 and steps:
                step = 6 * sigma / (steps - 1)
                scale = round((scale + 3 * sigma) / step) * step - 3 * sigma
            total, first, second = (scale / sigma) ** 2, scale / sigma**2, 1 / sigma**2
            for i in range(len(bands)):
                y = logs[cell, bands[i]] - offset[i] + scale
                x = math.exp(y)
                root = math.sqrt(1 + x * x)
                r = soft[i] * math.log(x + root) + (1 - soft[i]) * (y + math.log(2)) - target[i]
                rise = soft[i] * x / root + 1 - soft[i]
                total += weight[i] * r * r
                first += weight[i] * r * rise
                second += weight[i] * rise * rise
            if total - first * first * sigma**2 > best + 5:
                break
            scale = min(max(scale - first / second, -3 * sigma), 3 * sigma)
        if total < best:
            best, winner = total, cell
    return winner


def _settings(metric):
    return metric.snr_cap, float(metric.scale_sigma), metric.scale_steps or 0


def assign(weights, shape, metric, flux, flux_err, threads):
    if not isinstance(metric, SOMF):
        return reference.assign(weights, shape, metric, flux, flux_err)
    logs, settings = np.log(weights), _settings(metric)
    cells = [_nearest(logs, *galaxy, *settings) for galaxy in zip(flux, flux_err, strict=True)]
    return np.array(cells, dtype=np.int32)


def train(weights, shape, metric, flux, flux_err, schedule):
    if not isinstance(metric, SOMF):
        return reference.train(weights, shape, metric, flux, flux_err, schedule)
    weights, cells = weights.copy(), np.arange(len(weights))
    for row, rate, falloff in zip(*schedule, strict=True):
        galaxy = flux[row], flux_err[row]
        winner = _nearest(np.log(weights), *galaxy, *_settings(metric))
        separation = reference.squared_distance(cells, winner, shape, periodic=False)
        learning = rate * np.exp(-falloff * separation)
        near = learning >= reference.MIN_LEARNING
        weights[near] = reference._somf_step(weights[near], metric, *galaxy, learning[near, None])
    return weights
