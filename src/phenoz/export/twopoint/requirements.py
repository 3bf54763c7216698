"""What a data vector must satisfy, whichever format it came in."""

import gzip
import logging
import shutil
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean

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


Format = Literal["fits", "sacc-fits", "sacc-hdf5", "npy", "other"]


@contextmanager
def opened(path: Path) -> Iterator[tuple[Format, Path]]:
    """Yield the format and an uncompressed file. Errors in the block come out naming `path`."""
    try:
        if not path.is_file():
            raise InputError("this is a folder, not a file" if path.is_dir() else "no such file")
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            plain = path
            if _start(path).startswith(b"\x1f\x8b"):
                plain = Path(folder, "uncompressed")
                with gzip.open(path) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            kind = _format(plain)
            misleading = {"sacc-fits": (".hdf5", ".gz"), "sacc-hdf5": (".fits", ".gz")}
            if plain.suffix in misleading.get(kind, ()):  # The sacc library trusts the suffix.
                plain = Path(shutil.copyfile(plain, Path(folder, "renamed")))
            yield kind, plain
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path}: permission to read it is denied") from error
    except Exception as error:  # astropy, h5py and sacc raise all kinds on a damaged file.
        raise InputError(
            f"{path}: cannot be read, and may be damaged or truncated "
            f"({type(error).__name__}: {error})"
        ) from error


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _format(path: Path) -> Format:
    start = _start(path)
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"\x89HDF"):
        return "sacc-hdf5"
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if not start.startswith(b"SIMPLE"):
        return "other"
    with fits.open(path, lazy_load_hdus=False) as extensions:
        last, size = extensions[-1].fileinfo(), path.stat().st_size
        if size != last["datLoc"] + last["datSpan"]:
            raise InputError(f"the file is truncated or damaged, at {size:,} bytes. Copy it again")
        is_sacc = any("SACCTYPE" in extension.header for extension in extensions)
    return "sacc-fits" if is_sacc else "fits"
