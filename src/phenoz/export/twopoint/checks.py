"""What a data vector must satisfy, whichever format it came in."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean
from phenoz.export.twopoint.angles import recover_edges

log = logging.getLogger(__name__)

MAX_POINTS = 20_000
# Of a correlation coefficient: passes a matrix that was printed with five digits.
ASYMMETRY = 1e-4
# The samples that each statistic's first and second bins belong to.
SAMPLES = (("source", "source"), ("source", "source"), ("lens", "source"), ("lens", "lens"))


def check_count(count: int) -> None:
    """Refuse no points, or more than a dense covariance can serve."""
    if count == 0:
        raise InputError("there are no two-point data in it")
    if count > MAX_POINTS:
        raise InputError(
            f"it has {count:,} points, and the limit is {MAX_POINTS:,}. Use wider angular bins"
        )


def refuse_statistics(names: Collection[str]) -> None:
    """Refuse the statistics that cannot be modelled, if there are any."""
    if names:
        raise InputError(
            f"it holds statistics that cannot be modelled: {', '.join(names)}. Only xi+, xi-, "
            "gamma_t and w(theta) can be, in real space; write a file without the others"
        )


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


def checked_covariance(matrix: FloatArray, size: int) -> FloatArray:
    """Return the matrix in float64 and exactly symmetric, or say what is wrong with it."""
    if matrix.shape != (size, size):
        shape = " × ".join(map(str, matrix.shape)) or "one number"
        raise InputError(f"the covariance is {shape}, and the data have {size} points")
    matrix = np.asarray(matrix, dtype=np.float64)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise InputError(f"the covariance is not finite at row {row}, column {column}")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    unequal = np.abs(matrix - matrix.T) > ASYMMETRY * np.outer(scale, scale)
    if unequal.any():
        row, column = np.argwhere(unequal)[0]
        raise InputError(
            f"the covariance is not symmetric: row {row + 1}, column {column + 1} is "
            f"{matrix[row, column]:.6g}, and its mirror image is {matrix[column, row]:.6g}"
        )
    return (matrix + matrix.T) / 2


def checked(data: TwoPoint) -> TwoPoint:
    """Return the data with each symmetric pair's lower bin first, and NaN edges recovered."""
    layout = data.layout
    check_count(len(layout))
    swap = (layout.statistic != GAMMAT) & (layout.first > layout.second)
    first, second = np.where(swap, [layout.second, layout.first], [layout.first, layout.second])
    layout = replace(layout, first=first, second=second)
    _refuse_points(layout, ~np.isfinite(data.values), "a value that is NaN or infinite")
    _refuse_points(layout, np.minimum(first, second) < 0, "a bin below 1, the first")
    positive = np.isfinite(layout.angle) & (layout.angle > 0)
    _refuse_points(layout, ~positive, "an angle that is not a positive number")
    keys = np.column_stack([layout.statistic, first, second, layout.angle])
    repeated = np.ones(len(layout), dtype=bool)
    repeated[np.unique(keys, axis=0, return_index=True)[1]] = False
    _refuse_points(layout, repeated, "the statistic, bins and angle of an earlier point")
    layout = _with_edges(layout)
    _check_bins(replace(data, layout=layout))
    if data.covariance is None:
        return replace(data, layout=layout)
    return replace(data, layout=layout, covariance=checked_covariance(data.covariance, len(layout)))


def _refuse_points(layout: Layout, bad: BoolArray, fault: str) -> None:
    if bad.any():
        count, row = bad.sum(), bad.argmax()
        raise InputError(
            f"{count} {'point has' if count == 1 else 'points have'} {fault}. The first is "
            f"{STATISTICS[layout.statistic[row]]} of bins {layout.first[row] + 1} and "
            f"{layout.second[row] + 1} at {layout.angle[row]:.4g} arcmin"
        )


def _with_edges(layout: Layout) -> Layout:
    low, high = layout.angle_min.copy(), layout.angle_max.copy()
    missing = np.isnan(low) & np.isnan(high)
    if missing.any():
        rest = layout.take(missing)
        pairs = np.column_stack([rest.statistic, rest.first, rest.second])
        pair = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()
        low[missing], high[missing] = recover_edges(rest.statistic, pair, rest.angle)
    ordered = (low >= 0) & (low < high) & (high <= 180 * 60)
    _refuse_points(layout, ~ordered, "bin edges that do not rise between 0 and 180 degrees")
    inside = (layout.angle > low * (1 - 1e-3)) & (layout.angle < high * (1 + 1e-3))
    _refuse_points(layout, ~inside, "an angle outside its bin, perhaps in other units")
    return replace(layout, angle_min=low, angle_max=high)


def bins_used(layout: Layout) -> dict[str, int]:
    """Return the highest bin number, from 1, of the sources and of the lenses."""
    sources, lenses = layout.bins_in_use
    return {"source": int(sources.max(initial=-1)) + 1, "lens": int(lenses.max(initial=-1)) + 1}


def _check_bins(data: TwoPoint) -> None:
    used = bins_used(data.layout)
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        if nz is not None and used[sample] > nz.n_bins:
            raise InputError(
                f"the data use {used[sample]} {sample} bins, and the n(z) has {nz.n_bins}"
            )
