"""Moments and quantiles of histograms. The last axis is redshift; `mass` sums to one along it."""

import numpy as np

from phenoz.arrays import FloatArray

ONE_SIGMA_QUANTILES = (0.15865525393145707, 0.8413447460685429)


def midpoints(z_edges: FloatArray) -> FloatArray:
    """Return the centre of each interval."""
    return (z_edges[:-1] + z_edges[1:]) / 2


def quantile(z_edges: FloatArray, mass: FloatArray, level: float) -> FloatArray:
    """Return the redshift below which `level` of the mass lies, spread evenly in each interval."""
    cumulative = np.cumsum(mass, axis=-1)
    index = np.argmax(cumulative >= level, axis=-1, keepdims=True)
    excess = np.take_along_axis(cumulative, index, axis=-1) - level
    unfilled = excess / np.take_along_axis(mass, index, axis=-1)
    return (z_edges[index + 1] - unfilled * np.diff(z_edges)[index])[..., 0]


def sigma68(z_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return half the width of the central interval that holds 68.3% of the mass."""
    low, high = (quantile(z_edges, mass, level) for level in ONE_SIGMA_QUANTILES)
    return (high - low) / 2
