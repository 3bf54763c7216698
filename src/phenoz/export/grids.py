"""Histograms for codes that read n(z) as points and integrate by trapezoids."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.nz.summaries import midpoints

#: A trapezoid halves the last point. Losing half of this moves no mean by 0.0001, up to z = 6.
NEGLIGIBLE_MASS = 3e-5
#: The share of a grid's length that is added, so that a shift or stretch keeps the last interval.
HEADROOM = 0.2


def with_headroom(nz: RedshiftDistribution) -> FloatArray:
    """Return the edges, continued with empty intervals if the last one holds probability."""
    edges = nz.z_edges
    if np.abs(nz.mass[:, -1]).max() < NEGLIGIBLE_MASS:
        return edges
    added = np.arange(1, np.ceil(HEADROOM * len(edges)) + 1)
    return np.append(edges, edges[-1] + (edges[-1] - edges[-2]) * added)


def density_on(z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return the density on `z_edges` of `mass`, whose last axis lies on `own_edges`.

    Mass outside them joins the end intervals. The map is linear, so it serves for modes too.
    """
    if not np.array_equal(z_edges[: len(own_edges)], own_edges):
        below = np.clip((z_edges - own_edges[:-1, None]) / np.diff(own_edges)[:, None], 0, 1)
        below[:, 0], below[:, -1] = 0, 1
        mass = mass @ np.diff(below, axis=1)
    density = np.zeros((*mass.shape[:-1], len(z_edges) - 1))
    density[..., : mass.shape[-1]] = mass
    return density / np.diff(z_edges)


def starts_above_zero(z_edges: FloatArray) -> bool:
    """Tell whether CosmoSIS will put the point n(0) = 0 before the intervals' centres."""
    return bool(midpoints(z_edges)[0] > 1e-8)


def cosmosis_points(z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return `density_on`, with the first point raised so that trapezoids keep all its mass."""
    z = midpoints(z_edges)
    if len(z) < 2:
        return density_on(z_edges, own_edges, mass)
    reach = (z[1] - (0 if starts_above_zero(z_edges) else z[0])) / 2
    points = density_on(z_edges, own_edges, mass)
    points[..., 0] *= (z_edges[1] - z_edges[0]) / reach
    return points
