"""Adapting histograms of n(z), and covariances, to how CosmoSIS and the users of sacc treat them.

Those codes read n(z) as points, not as a histogram. Their trapezoids halve the first and the last
point, and some continue the slope at each end. So the points start and finish with zeros.
"""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.modes.prior import Modes
from phenoz.nz import RedshiftDistribution, rebinning

#: It takes two zeros to leave no slope.
EMPTY_POINTS = 2
#: An interval with less probability than this counts as empty.
NEGLIGIBLE_MASS = 1e-10
#: The share of a grid's length that is added, so that a shift or stretch keeps the last interval.
HEADROOM = 0.2
#: The share of itself that a variance gains, so that a covariance has a Cholesky factor.
FLOOR = 1e-9


def with_headroom(nz: RedshiftDistribution) -> FloatArray:
    """Return the edges of `nz`, continued with empty intervals unless they already end in some."""
    edges = nz.z_edges
    if np.abs(nz.mass[:, -EMPTY_POINTS:]).max() < NEGLIGIBLE_MASS:
        return edges
    added = 1 + np.arange(max(HEADROOM * len(edges), EMPTY_POINTS))
    return np.append(edges, edges[-1] + (edges[-1] - edges[-2]) * added)


def density_on(z_edges: FloatArray, mass_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return a histogram's density on a grid.

    Parameters
    ----------
    z_edges
        Shape (intervals + 1,): the new grid. Probability outside it joins the end intervals.
    mass_edges, mass
        Shapes (n_z + 1,) and (..., n_z): the histogram's edges, and its probabilities.

    Returns
    -------
    FloatArray
        Shape (..., intervals): the probability per unit redshift.
    """
    if not np.array_equal(z_edges[: len(mass_edges)], mass_edges):
        mass = mass @ rebinning(mass_edges, z_edges)
    density = np.zeros((*mass.shape[:-1], len(z_edges) - 1))
    density[..., : mass.shape[-1]] = mass
    density /= np.diff(z_edges)
    return density


def points_on(
    z_edges: FloatArray, mass_edges: FloatArray, mass: FloatArray, *, empty: int = 1
) -> FloatArray:
    """Return a histogram's density at the centres of an even grid, starting with zeros.

    The grid cannot continue below z = 0, so the probability of those points moves up to the next
    one, and a share of the rest moves down one interval. That keeps the area and the mean. An n(z)
    with too little beyond those points to balance them stays as it is.

    Parameters
    ----------
    z_edges, mass_edges, mass
        As in `density_on`.
    empty
        The number of zeros.

    Returns
    -------
    FloatArray
        Shape (..., intervals): the probability per unit redshift.
    """
    points = density_on(z_edges, mass_edges, mass)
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


def as_points(nz: RedshiftDistribution, *, empty: int = 1) -> RedshiftDistribution:
    """Return the histogram, with headroom, whose densities are `points_on` of an even `nz`."""
    z_edges = with_headroom(nz)
    points = points_on(z_edges, nz.z_edges, nz.mass, empty=empty)
    return RedshiftDistribution(z_edges, points * np.diff(z_edges))


def mode_points(z_edges: FloatArray, modes: Modes, *, empty: int = 1) -> FloatArray:
    """Return what a unit amplitude of each mode adds to `points_on` of the mean.

    Parameters
    ----------
    z_edges, empty
        As in `points_on`.
    modes
        The modes, on any grid.

    Returns
    -------
    FloatArray
        Shape (modes, bins, intervals): the change in probability per unit redshift.
    """
    moved = points_on(z_edges, modes.z_edges, modes.mean + modes.decoder, empty=empty)
    return moved - points_on(z_edges, modes.z_edges, modes.mean, empty=empty)


def factorable(covariance: FloatArray) -> FloatArray:
    """Return a square `covariance` with a negligible floor, as few draws can leave it singular."""
    return covariance + np.diag(FLOOR * np.diag(covariance) + FLOOR**2)
