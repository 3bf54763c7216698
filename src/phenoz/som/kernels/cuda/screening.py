"""One thread's float32 passes over every cell, and its record of the cells that survive them.

With r = slope * feature - intercept in each band, a cell's *quadratic distance* is the least value
of ``sum((r + slope * s)**2) + prior * s**2`` for s within a bound. The threads of a warp read the
same cell at the same time and take no branches. Survivors are only marked, a bit each, so that the
threads can afterwards work on their first survivors together, then on their second, and so on.

Numba takes a bare number for float64, so float32 constants are spelt out. It tests every signed
index for a count from the end, so the inner loops' indices are unsigned.
"""

import math
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import clip, on_device

WORD = 32
"""The cells in a word of marks. Maps are padded to whole words."""

ROUNDING = 2.0**-19
"""What float32 may lose in a residual, as a fraction of its terms' sizes: 32 roundings."""

SLACK = 1e-3
"""What float32 may lose in sums, as a fraction of a distance. To be generous costs little."""

SLOPE, INTERCEPT = range(2)
"""The rows of a galaxy's lines, whose columns are bands."""

LOWEST, EXTENT, SOFTENING, CENTRE = range(4)
"""The rows of a map's `band_stats`, whose columns are bands: the least centred feature, the
greatest in size, the luptitude's softening, and what was taken from the features to centre them."""


@on_device
def limit_of(best: float, noise: float) -> float:
    """Return the most that float32 could make of a distance no greater than `best`."""
    root = math.sqrt(best) + 2 * noise
    return root * root * (1 + SLACK)


@on_device
def _stiffness(lines: FloatArray, prior: Any) -> Any:
    for band in range(lines.shape[1]):
        prior += lines[SLOPE, band] * lines[SLOPE, band]
    return prior


@on_device
def _quadratic(
    table: FloatArray, cell: int, lines: FloatArray, stiffness: Any, give: Any, bound: Any
) -> Any:
    """Return a cell's quadratic distance, less the most that its sums can round."""
    squares = tilt = np.float32(0)
    for band in range(lines.shape[1]):
        residual = table[np.uint64(cell), band] * lines[SLOPE, band] - lines[INTERCEPT, band]
        squares += residual * residual
        tilt += residual * lines[SLOPE, band]
    scale = clip(tilt * give, -bound, bound)
    shrink = np.float32(1 - (lines.shape[1] + 8) * ROUNDING / 4)
    return squares * shrink + scale * (scale * stiffness + (tilt + tilt))


@on_device
def guess(table: FloatArray, lines: FloatArray, prior: float, bound: float) -> int:
    """Return the first cell with the least quadratic distance."""
    stiffness = _stiffness(lines, np.float32(prior))
    give, least, best = np.float32(-1) / stiffness, np.float32(np.inf), np.int32(0)
    for cell in range(len(table)):
        distance = _quadratic(table, cell, lines, stiffness, give, np.float32(bound))
        if distance < least:
            least, best = distance, np.int32(cell)
    return int(best)


@on_device
def mark(
    table: FloatArray, lines: FloatArray, prior: float, bound: float, limit: float, marks: IntArray
) -> None:
    """Mark the cells whose quadratic distance is no more than `limit`."""
    stiffness = _stiffness(lines, np.float32(prior))
    give = np.float32(-1) / stiffness
    for word in range(len(marks)):
        bits, flag = np.uint32(0), np.uint32(1)
        for bit in range(WORD):
            cell = word * WORD + bit
            distance = _quadratic(table, cell, lines, stiffness, give, np.float32(bound))
            if distance <= np.float32(limit):
                bits = np.uint32(bits | flag)
            flag = np.uint32(np.int64(flag) << 1 & 0xFFFFFFFF)
        marks[word] = bits


@on_device
def marked_below(marks: IntArray, cell: int) -> int:
    """Return the highest marked cell below `cell`, or -1."""
    if cell <= 0:
        return -1
    word, bit = divmod(cell - 1, WORD)
    bits = np.int64(marks[word]) & ((2 << bit) - 1)
    while bits == 0 and word > 0:
        word -= 1
        bits = np.int64(marks[word])
    return word * WORD + math.frexp(np.float64(bits))[1] - 1 if bits else -1


@on_device
def unmark(marks: IntArray, cell: int) -> None:
    """Discard a marked cell."""
    marks[cell // WORD] ^= np.uint32(1 << (cell % WORD))
