"""Angular bins' edges, for files that give only their centres."""

import logging

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.twopoint import STATISTICS
from phenoz.errors import InputError

log = logging.getLogger(__name__)

# How far a centre may lie from a regular grid, in bins. Measured mean angles scatter a little.
REGULAR = 0.05
EXACT = 1e-5


def recover_edges(
    statistic: IntArray, pair: IntArray, angle: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each point's lower and upper edge. `pair` labels the points of one curve."""
    shared = _regular_edges(pair, angle)
    if shared is not None:
        return shared[0], shared[1]
    edges = np.empty((2, len(angle)))
    for index in np.unique(statistic):
        rows = statistic == index
        own = _regular_edges(pair[rows], angle[rows])
        if own is None:
            raise InputError(
                f"{STATISTICS[index]} has no bin edges, and its angles do not settle them: that "
                "takes three or more, evenly spaced in angle or in its logarithm. Add ANGLEMIN "
                "and ANGLEMAX columns, or in sacc a TopHatWindow for each point"
            )
        edges[:, rows] = own
    return edges[0], edges[1]


def _regular_edges(pair: IntArray, angle: FloatArray) -> FloatArray | None:
    log_misfit, log_edges = _fit_grid(pair, np.log(angle))
    misfit, edges = _fit_grid(pair, angle)
    if min(log_misfit, misfit) > REGULAR:
        return None
    if log_misfit <= misfit:
        spacing, edges = "logarithmic", _recentred(np.exp(log_edges), exact=log_misfit < EXACT)
    elif edges.min() > -REGULAR * (edges[1, 0] - edges[0, 0]):
        spacing, edges = "linear", np.maximum(edges, 0)
    else:
        return None
    log.warning(
        "The file gives no bin edges. Taking %s bins from %.4g to %.4g arcmin.",
        *(spacing, edges.min(), edges.max()),
    )
    return edges


def _fit_grid(pair: IntArray, position: FloatArray) -> tuple[float, FloatArray]:
    """Return the worst distance from an even grid with no gaps, in steps, and its edges."""
    order = np.lexsort((position, pair))
    steps = np.diff(position[order])[np.diff(pair[order]) == 0]
    if not steps.size or np.median(steps) <= 0:
        return np.inf, np.empty((2, 0))
    index = np.round((position - position.min()) / np.median(steps))
    if index.max() < 2 or len(np.unique(index)) != index.max() + 1:
        return np.inf, np.empty((2, 0))
    step, start = np.polyfit(index, position, 1)
    misfit = np.abs(position - start - step * index).max() / step
    return float(misfit), start + step * np.array([index - 0.5, index + 0.5])


def _recentred(edges: FloatArray, *, exact: bool) -> FloatArray:
    """Allow for centres that are means over the annulus, or midpoints, and not geometric.

    The convention that puts both ends on round numbers wins. Failing that, exactly regular
    centres are geometric, and scattered ones are measured means of the logarithm, as DES's are.
    """
    ratio = edges[1, 0] / edges[0, 0]
    log_mean = np.exp(ratio**2 * np.log(ratio) / (ratio**2 - 1) - 0.5)
    mean = 2 / 3 * (ratio**3 - 1) / (ratio**2 - 1)
    offsets = np.array([np.sqrt(ratio), log_mean, mean, (1 + ratio) / 2]) / np.sqrt(ratio)
    ends = np.array([edges.min(), edges.max()]) / offsets[:, None]
    two_digits = ends / 10 ** (np.floor(np.log10(ends)) - 1)
    misfit = np.abs(two_digits / np.round(two_digits) - 1).max(axis=1)
    if misfit.min() < (1e-4 if exact else 1e-3):
        return edges / offsets[misfit.argmin()]
    return edges / offsets[0 if exact else 1]
