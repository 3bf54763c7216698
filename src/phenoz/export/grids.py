"""Histograms for codes that read n(z) as points.

Their trapezoids halve the first and the last point, and some continue the slope at each end.
So the points start and finish with zeros.
"""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.modes.values import Modes
from phenoz.nz import RedshiftDistribution
from phenoz.nz.rebinning import rebinning

#: It takes two zeros to leave no slope.
EMPTY_POINTS, NEGLIGIBLE_MASS = 2, 1e-10
#: The share of a grid's length that is added, so that a shift or stretch keeps the last interval.
HEADROOM = 0.2


def with_headroom(nz: RedshiftDistribution) -> FloatArray:
    """Return the edges, continued with empty intervals unless they already end in some."""
    edges = nz.z_edges
    if np.abs(nz.mass[:, -EMPTY_POINTS:]).max() < NEGLIGIBLE_MASS:
        return edges
    added = 1 + np.arange(max(HEADROOM * len(edges), EMPTY_POINTS))
    return np.append(edges, edges[-1] + (edges[-1] - edges[-2]) * added)


def density_on(z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return the density on `z_edges` of `mass`, whose last axis lies on `own_edges`.

    Mass outside them joins the end intervals.
    """
    if not np.array_equal(z_edges[: len(own_edges)], own_edges):
        mass = mass @ rebinning(own_edges, z_edges)
    density = np.zeros((*mass.shape[:-1], len(z_edges) - 1))
    density[..., : mass.shape[-1]] = mass
    density /= np.diff(z_edges)
    return density


def points_on(
    z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray, *, empty: int = 1
) -> FloatArray:
    """Return `density_on` even `z_edges`, with zeros at the first `empty` points.

    The grid cannot continue below z = 0, so their probability moves up to the next point, and a
    share of the rest moves down one interval. That keeps the area and the mean. An n(z) with too
    little beyond those points to balance them stays as it is.
    """
    points = density_on(z_edges, own_edges, mass)
    first, rest = points[..., :empty], points[..., empty + 1 :]
    raised = (first @ (empty - np.arange(first.shape[-1])))[..., None]
    available = rest.sum(axis=-1, keepdims=True)
    movable = np.abs(raised) < available
    lowered = rest * np.divide(raised, available, out=np.zeros_like(raised), where=movable)
    rest -= lowered
    points[..., empty:-1] += lowered
    points[..., empty : empty + 1] += movable * first.sum(axis=-1, keepdims=True)
    first *= ~movable
    return points


def mode_points(z_edges: FloatArray, modes: Modes, *, empty: int = 1) -> FloatArray:
    """Return what a unit amplitude of each mode adds to `points_on` of the mean."""
    moved = points_on(z_edges, modes.z_edges, modes.mean + modes.decoder, empty=empty)
    return moved - points_on(z_edges, modes.z_edges, modes.mean, empty=empty)
