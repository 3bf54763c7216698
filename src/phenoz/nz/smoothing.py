"""Smoothing that leaves a probability distribution with the same mean."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import savgol_filter
from scipy.special import softmax

from phenoz.arrays import FloatArray
from phenoz.nz.distribution import RedshiftDistribution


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


def _tilt(mass: FloatArray, z: FloatArray, mean: float, *, otherwise: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        log_mass = np.log(mass)

    def excess(slope: float) -> float:
        return float(softmax(log_mass + slope * z) @ z - mean)

    steepest = 1 / (z[1] - z[0])
    if not excess(-steepest) < 0 < excess(steepest):  # All the mass is at one end of the grid.
        return otherwise
    return softmax(log_mass + brentq(excess, -steepest, steepest) * z)
