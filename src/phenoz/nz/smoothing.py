"""Smoothing that leaves a probability distribution with the same mean."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import savgol_filter
from scipy.special import softmax

from phenoz.arrays import FloatArray
from phenoz.nz.distribution import RedshiftDistribution

KERNEL_DECAY, RESCALINGS = 12.0, 100


def smooth(nz: RedshiftDistribution, window: float) -> RedshiftDistribution:
    """Apply DES's quadratic Savitzky-Golay filter over `window` in redshift, on an even grid.

    The filter alone leaves negative densities and changes the area. Here they are clipped, and
    the result is tilted by a factor exp(t z) to restore the mean, then normalised.
    """
    points = 2 * int(window / np.diff(nz.z_edges).mean() / 2) + 1
    if points <= 3:  # A parabola passes through any three points.
        return nz
    filtered = savgol_filter(nz.mass, points, polyorder=2, axis=1, mode="constant").clip(min=0)
    rows = [
        _tilt(row, nz.z_mid, mean, otherwise=original)
        for row, mean, original in zip(filtered, nz.mean, nz.mass, strict=True)
    ]
    return RedshiftDistribution(nz.z_edges, np.array(rows))


def smoothing_matrix(
    z: FloatArray, mass: FloatArray, target: FloatArray, window: float
) -> FloatArray:
    """Return rows that sum to one and turn one bin's `mass` into its smoothed `target`.

    Smoothing is not linear, so this is a short-range kernel rescaled to do the same to this n(z).
    """
    if np.array_equal(mass, target):
        return np.eye(len(mass))
    matrix = np.exp(-KERNEL_DECAY * np.abs(z - z[:, None]) / window) + 1e-200
    for _ in range(RESCALINGS):
        matrix *= (target + 1e-12) / (mass @ matrix + 1e-12)
        matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix


def _tilt(mass: FloatArray, z: FloatArray, mean: float, *, otherwise: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        log_mass = np.log(mass)

    def excess(slope: float) -> float:
        return float(softmax(log_mass + slope * z) @ z - mean)

    steepest = 1 / (z[1] - z[0])
    if not excess(-steepest) < 0 < excess(steepest):  # All the mass is at one end of the grid.
        return otherwise
    return softmax(log_mass + brentq(excess, -steepest, steepest) * z)
