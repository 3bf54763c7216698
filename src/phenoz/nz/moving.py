"""Shifting and stretching n(z) (Giannini et al. 2025, Eq 14-15)."""

import numpy as np

from phenoz.arrays import FloatArray


def moved_mass(
    z_edges: FloatArray, mass: FloatArray, shift: FloatArray, stretch: FloatArray, onto: FloatArray
) -> FloatArray:
    """Return n(mean + (z - mean - shift) / stretch) / stretch, as mass between the edges `onto`.

    The cumulative distribution is interpolated by cubics, so the result is smooth in the shift
    and the stretch. Mass below the first edge is dropped, as in CosmoSIS, and mass above the last
    joins the last interval. Each bin then sums to one.

    Parameters
    ----------
    mass
        Shape (batch or 1, bins, n_z), between `z_edges`.
    shift, stretch
        Shape (batch or 1, bins).
    """
    total = mass.sum(axis=-1)
    mean = mass @ (z_edges[1:] + z_edges[:-1]) / (2 * total)
    origin = (mean - (mean + shift) / stretch)[..., None] + onto / stretch[..., None]
    n_z = mass.shape[-1]
    fraction = np.interp(origin, z_edges, np.arange(n_z + 1.0))
    index = np.minimum(fraction.astype(np.intp), n_z - 1)
    fraction -= index
    index += n_z * np.arange(total.size).reshape(*total.shape, 1)

    highest, *others = _cumulative_cubics(np.diff(z_edges), mass)
    below = highest.take(index)
    for coefficient in others:
        below *= fraction
        below += coefficient.take(index)
    below[..., -1] = total
    return np.diff(below, axis=-1) / (below[..., -1:] - below[..., :1])


def _cumulative_cubics(width: FloatArray, mass: FloatArray) -> list[FloatArray]:
    """Return the coefficients of the cumulative mass across each interval, highest power first.

    The density at an edge is the mean over the two intervals that meet there.
    """
    inner = (mass[..., 1:] + mass[..., :-1]) / (width[1:] + width[:-1])
    left = np.concatenate([mass[..., :1], inner * width[1:]], axis=-1)
    right = np.concatenate([inner * width[:-1], mass[..., -1:]], axis=-1)
    cubic = left + right - 2 * mass
    return [cubic, mass - left - cubic, left, np.cumsum(mass, axis=-1) - mass]
