"""What two-point data must satisfy, whichever format they came in, and how gaps in them are filled.

The readers of both formats check their points and covariance here. Where a file leaves something
open, it is settled here too: which sample a name means, the edges of angular bins that have only
centres, and the histogram of an n(z) that is given as points.
"""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.cosmology.footprint import with_counted_pairs
from phenoz.cosmology.twopoint import STATISTIC_NAMES, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean
from phenoz.nz import RedshiftDistribution

log = logging.getLogger(__name__)
#: How far a centre may lie from a regular grid, in bins. Measured mean angles scatter a little.
REGULAR = 0.05
#: Within this many bins of the grid, the centres were computed and not measured.
EXACT = 1e-5
MAX_POINTS = 20_000
ARCMINUTES = {"arcsec": 1 / 60, "arcmin": 1.0, "deg": 60.0, "rad": 180 * 60 / np.pi}
#: Asymmetries of a correlation coefficient: what printing five digits leaves, and the most that is
#: averaged away. KiDS-1000's published covariance has 0.02.
ROUNDING, ASYMMETRY = 1e-4, 0.05
#: The range of steps in redshift of a grid on to which n(z) is integrated.
FINEST_STEP, COARSEST_STEP = 0.001, 0.01
_SAMPLE_WORDS = {
    "source": re.compile(r"source|src|shear|metacal|wl", re.IGNORECASE),
    "lens": re.compile(r"lens(?!ing)|redmagic|maglim|density|gc", re.IGNORECASE),
}


def checked(data: TwoPoint) -> TwoPoint:
    """Return the data with each symmetric pair's lower bin first, and NaN edges recovered."""
    layout = data.layout
    check_count(len(layout))
    swap = (layout.is_lens[:, 0] == layout.is_lens[:, 1]) & (layout.first > layout.second)
    first, second = np.where(swap, [layout.second, layout.first], [layout.first, layout.second])
    layout = replace(layout, first=first, second=second)
    _refuse_points(layout, ~np.isfinite(data.values), "a value that is NaN or infinite")
    _refuse_points(layout, np.minimum(first, second) < 0, "a bin below 1, the first")
    positive = np.isfinite(layout.angle) & (layout.angle > 0)
    _refuse_points(layout, ~positive, "an angle or multipole that is not a positive number")
    keys = np.column_stack([layout.statistic, first, second, layout.angle])
    repeated = np.ones(len(layout), dtype=bool)
    repeated[np.unique(keys, axis=0, return_index=True)[1]] = False
    _refuse_points(layout, repeated, "the statistic, bins and angle of an earlier point")
    layout = _with_edges(layout)
    _check_bins(replace(data, layout=layout))
    if data.covariance is None:
        return replace(data, layout=layout)
    return replace(data, layout=layout, covariance=checked_covariance(data.covariance, len(layout)))


def with_pairs_kept(layout: Layout, written: FloatArray, counts: FloatArray) -> Layout:
    """Return `layout` with the `pairs_kept` that phenoz has `written`, or that `counts` imply."""
    if np.all(written > 0):
        return replace(layout, pairs_kept=written)
    return with_counted_pairs(layout, counts)


def _refuse_points(layout: Layout, bad: BoolArray, fault: str) -> None:
    if bad.any():
        count, row = bad.sum(), bad.argmax()
        statistic, scale = STATISTICS[layout.statistic[row]], f"{layout.angle[row]:.4g}"
        scale = f"multipole {scale}" if statistic.harmonic else f"{scale} {statistic.unit}"
        raise InputError(
            f"{count} {'point has' if count == 1 else 'points have'} {fault}. The first is "
            f"{statistic.name} of bins {layout.first[row] + 1} and "
            f"{layout.second[row] + 1} at {scale}"
        )


def _check_bins(data: TwoPoint) -> None:
    used = bins_used(data.layout)
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        if nz is not None and used[sample] > nz.n_bins:
            raise InputError(
                f"the data use {used[sample]} {sample} bins, and the n(z) has {nz.n_bins}"
            )


def checked_covariance(matrix: FloatArray, size: int) -> FloatArray:
    """Check a covariance, and make it exactly symmetric.

    Parameters
    ----------
    matrix
        Shape (size, size), as it was read.
    size
        The number of points in the data vector.

    Returns
    -------
    FloatArray
        Shape (size, size), in float64.

    Raises
    ------
    InputError
        If it has another shape, is not finite, is a triangle, or is not symmetric to `ASYMMETRY`.
    """
    if matrix.shape != (size, size):
        shape = " × ".join(map(str, matrix.shape)) or "one number"
        raise InputError(f"the covariance is {shape}, and the data have {size} points")
    matrix = np.asarray(matrix, dtype=np.float64)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise InputError(f"the covariance is not finite at row {row}, column {column}")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    asymmetry = np.abs(matrix - matrix.T) / np.maximum(np.outer(scale, scale), np.finfo(float).tiny)
    if (worst := asymmetry.max()) > ROUNDING:
        row, column = np.unravel_index(asymmetry.argmax(), matrix.shape)
        fault = (
            f"covariance is not symmetric: row {row + 1}, column {column + 1} is "
            f"{matrix[row, column]:.6g}, and its mirror image is {matrix[column, row]:.6g}"
        )
        if worst > ASYMMETRY or not (np.triu(matrix, 1).any() and np.tril(matrix, -1).any()):
            raise InputError(f"the {fault}")
        log.warning("The %s, %.2g apart in correlation. Using their mean.", fault, worst)
    return (matrix + matrix.T) / 2


def check_count(count: int) -> None:
    """Refuse no points, or more than a dense covariance can serve."""
    if count == 0:
        raise InputError("there are no two-point data in it")
    if count > MAX_POINTS:
        raise InputError(
            f"it has {count:,} points, and the limit is {MAX_POINTS:,}. Use wider angular bins"
        )


def pass_over(names: Collection[str], *, others_remain: bool) -> None:
    """Say which statistics cannot be modelled, if any, and refuse a file that has no others."""
    listed = ", ".join(names)
    limit = "Only xi+, xi-, gamma_t, w(theta) and their E-mode C_l can be modelled"
    if names and not others_remain:
        raise InputError(f"it holds only {listed}. {limit}")
    if names:
        log.warning("Passing over %s. %s.", listed, limit)


def bins_used(layout: Layout) -> dict[str, int]:
    """Return the highest bin number, from 1, of the sources and of the lenses."""
    sources, lenses = layout.bins_in_use
    return {"source": int(sources.max(initial=-1)) + 1, "lens": int(lenses.max(initial=-1)) + 1}


def choose_sample(sample: str, used: Collection[str], asked: str | None) -> str | None:
    """Return which to keep of the source or lens samples that the data use."""
    if len(used) < 2:
        return next(iter(used), None)
    names = ", ".join(sorted(used))
    if asked is None:
        raise InputError(f"the data use several {sample} samples ({names}). Name the one to use")
    matching = [name for name in used if name.lower() == asked.lower()]
    if not matching:
        raise InputError(
            f'the data use no {sample} sample "{asked}", only {names}.{did_you_mean(asked, used)}'
        )
    log.warning("Of the %s samples %s, only the points of %s are used.", sample, names, asked)
    return matching[0]


def sample_called(name: str) -> str | None:
    """Return "source" or "lens" if a table's or tracer's name says which it is."""
    return next((sample for sample, words in _SAMPLE_WORDS.items() if words.search(name)), None)


def _with_edges(layout: Layout) -> Layout:
    low, high = layout.angle_min.copy(), layout.angle_max.copy()
    missing, harmonic = np.isnan(low) & np.isnan(high), layout.harmonic
    low[missing] = high[missing] = layout.angle[missing]  # A C_l with no band is at its multipole.
    missing &= ~harmonic
    if missing.any():
        rest = layout.take(missing)
        pairs = np.column_stack([rest.statistic, rest.first, rest.second])
        pair = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()
        low[missing], high[missing] = _recover_edges(rest.statistic, pair, rest.angle)
    ordered = (low >= 0) & (low < high) & (high <= 180 * 60)
    _refuse_points(
        layout, ~harmonic & ~ordered, "bin edges that do not rise between 0 and 180 degrees"
    )
    _refuse_points(layout, harmonic & ~((low >= 0) & (low <= high)), "band edges that do not rise")
    inside = (layout.angle > low * (1 - 1e-3)) & (layout.angle < high * (1 + 1e-3))
    _refuse_points(layout, ~harmonic & ~inside, "an angle outside its bin, perhaps in other units")
    _refuse_points(layout, ~inside, "a multipole outside its band")
    return replace(layout, angle_min=low, angle_max=high)


def _recover_edges(
    statistic: IntArray, pair: IntArray, angle: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each point's lower and upper edge. `pair` labels the points of one curve."""
    shared = _regular_edges(pair, angle)
    if shared is not None:
        return shared[0], shared[1]
    edges = np.empty((2, len(angle)))
    for index in np.unique(statistic):
        rows = statistic == index
        fitted = _regular_edges(pair[rows], angle[rows])
        if fitted is None:
            raise InputError(
                f"{STATISTIC_NAMES[index]} has no bin edges, and its angles do not settle them: "
                "that takes three or more, evenly spaced in angle or in its logarithm. Add "
                "ANGLEMIN and ANGLEMAX columns, or in sacc a TopHatWindow for each point"
            )
        edges[:, rows] = fitted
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


def from_points(curves: Sequence[tuple[FloatArray, FloatArray]]) -> RedshiftDistribution:
    """Turn n(z) that are given as points into histograms.

    One even grid for all bins is read as a histogram's centres. Otherwise each density is
    linear between its points, and is integrated over the intervals of a common grid.

    Parameters
    ----------
    curves
        For each bin, rising redshifts and the density there, both of shape (points,).

    Returns
    -------
    RedshiftDistribution
        On an even grid.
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


def is_even(grid: FloatArray) -> bool:
    """Tell whether the steps of a rising `grid` are equal, to single precision's rounding."""
    steps = np.diff(grid)
    return bool(np.ptp(steps) < 1e-3 * steps.mean())


def even_edges(grids: Sequence[FloatArray]) -> FloatArray:
    """Return even edges that span all the rising `grids` of redshift, and resolve the finest."""
    step = np.clip(min(np.diff(z).min() for z in grids), FINEST_STEP, COARSEST_STEP)
    low, high = min(z[0] for z in grids), max(z[-1] for z in grids)
    if high - low > 100:
        raise InputError(f"the n(z) runs from z = {low:g} to {high:g}, which is not plausible")
    return np.linspace(low, high, max(round((high - low) / step), 2) + 1)


def _integrate(z: FloatArray, density: FloatArray, edges: FloatArray) -> FloatArray:
    from scipy.integrate import cumulative_trapezoid

    nodes = np.union1d(z, np.clip(edges, z[0], z[-1]))
    below = cumulative_trapezoid(np.interp(nodes, z, density), nodes, initial=0)
    return np.diff(np.interp(edges, nodes, below))
