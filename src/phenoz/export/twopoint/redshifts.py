"""Histograms from n(z) that are tabulated at points."""

from collections.abc import Sequence

import numpy as np
from scipy.integrate import cumulative_trapezoid

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

FINEST_STEP, COARSEST_STEP = 0.001, 0.01


def is_even(grid: FloatArray) -> bool:
    """Tell whether the steps are equal, to the rounding of single precision."""
    steps = np.diff(grid)
    return bool(np.ptp(steps) < 1e-3 * steps.mean())


def from_points(curves: Sequence[tuple[FloatArray, FloatArray]]) -> RedshiftDistribution:
    """Return the histograms of each bin's (z, density).

    One even grid for all bins is read as a histogram's centres. Otherwise each density is
    linear between its points, and is integrated over the intervals of a common grid.
    """
    for number, (z, density) in enumerate(curves, start=1):
        if len(z) < 2 or not np.all(np.diff(z) > 0):
            raise InputError(f"the n(z) of bin {number} needs two or more increasing redshifts")
        if not (np.isfinite(z).all() and np.isfinite(density).all()):
            raise InputError(f"the n(z) of bin {number} is not finite")
    z = curves[0][0]
    if is_even(z) and all(np.array_equal(z, other) for other, _ in curves):
        half = (z[-1] - z[0]) / (len(z) - 1) / 2
        edges = np.linspace(z[0] - half, z[-1] + half, len(z) + 1)
        return RedshiftDistribution(edges, np.array([density for _, density in curves]))
    edges = even_edges([z for z, _ in curves])
    return RedshiftDistribution(edges, np.array([_integrate(*curve, edges) for curve in curves]))


def even_edges(grids: Sequence[FloatArray]) -> FloatArray:
    """Return even edges that span all the grids and resolve the finest."""
    step = np.clip(min(np.diff(z).min() for z in grids), FINEST_STEP, COARSEST_STEP)
    low, high = min(z[0] for z in grids), max(z[-1] for z in grids)
    if high - low > 100:
        raise InputError(f"the n(z) runs from z = {low:g} to {high:g}, which is not plausible")
    return np.linspace(low, high, max(round((high - low) / step), 2) + 1)


def _integrate(z: FloatArray, density: FloatArray, edges: FloatArray) -> FloatArray:
    nodes = np.union1d(z, np.clip(edges, z[0], z[-1]))
    below = cumulative_trapezoid(np.interp(nodes, z, density), nodes, initial=0)
    return np.diff(np.interp(edges, nodes, below))
