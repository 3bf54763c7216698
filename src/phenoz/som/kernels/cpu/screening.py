"""Vector passes over every cell, with a distance that is quadratic in the cells' features.

With r = slope * feature - intercept in each band, that distance is the least value of
``sum((r + slope * s)**2) + prior * s**2`` for s within a bound. It is the Chi2 distance itself,
and with suitable lines it is a guess at the SOMF distance or a lower bound on it.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.kernels.cpu.compiling import inlined
from phenoz.som.kernels.cpu.elementary import ROUNDING
from phenoz.som.kernels.cpu.lanes import (
    BLOCK,
    WIDTH,
    Lanes,
    bits,
    full_block,
    least,
    load,
    load_block,
    lowest_bit,
    maximum,
    minimum,
    store,
    where,
)
from phenoz.som.kernels.cpu.layout import Cells, aligned_zeros


class Screen(NamedTuple):
    """One thread's working space for the passes.

    Attributes
    ----------
    slope, intercept
        Shape (bands,); the current galaxy's lines.
    slots
        The slots that the last pass picked.
    leaders
        Shape (2, BLOCK); each lane's least distance, and the block in which it was found.
    words
        For each block, a bit for each slot that passed.
    """

    slope: FloatArray
    intercept: FloatArray
    slots: IntArray
    leaders: FloatArray
    words: IntArray


def make_screen(cells: Cells) -> Screen:
    """Allocate the working space for this map."""
    n_bands, n_slots = cells.exact.shape
    return Screen(
        slope=aligned_zeros(n_bands),
        intercept=aligned_zeros(n_bands),
        slots=np.zeros(n_slots + WIDTH, dtype=np.int64),
        leaders=aligned_zeros(2, BLOCK),
        words=np.zeros(n_slots // BLOCK, dtype=np.int64),
    )


@inlined
def _curvature(screen: Screen, prior: float) -> float:
    """Return the coefficient of s**2."""
    for band in range(len(screen.slope)):
        prior += screen.slope[band] * screen.slope[band]
    return prior


@inlined
def _block_distance(
    cells: Cells, screen: Screen, start: int, stiffness: float, bound: float
) -> Lanes:
    """Return the distances of one block of slots, lowered by the most that sums can round."""
    n_bands = len(screen.slope)
    squares, tilt = load_block(cells.padding, start), full_block(0.0)
    for band in range(n_bands):
        slope = screen.slope[band]
        residual = load_block(cells.rounded, (band, start)) * slope - screen.intercept[band]
        squares += residual * residual
        tilt += residual * slope
    scale = minimum(maximum(tilt * (-1 / stiffness), -bound), bound)
    return squares * (1 - (n_bands + 8) * ROUNDING) + scale * (scale * stiffness + tilt + tilt)


@inlined
def pick_leaders(cells: Cells, screen: Screen, prior: float, bound: float) -> int:
    """Put the nearest cell of each lane in ``screen.slots``, and return the nearest's slot."""
    stiffness = _curvature(screen, prior)
    nearest, found = full_block(np.inf), full_block(0.0)
    for block in range(len(screen.words)):
        distance = _block_distance(cells, screen, block * BLOCK, stiffness, bound)
        found = where(distance < nearest, block, found)
        nearest = minimum(distance, nearest)
    store(screen.leaders, (0, 0), nearest)
    store(screen.leaders, (1, 0), found)

    nearest_tile, tile = load(screen.leaders, (0, 0)), load(screen.leaders, (1, 0))
    tile *= BLOCK // WIDTH
    for part in range(1, BLOCK // WIDTH):
        rival = load(screen.leaders, (0, part * WIDTH))
        rival_tile = load(screen.leaders, (1, part * WIDTH)) * (BLOCK // WIDTH) + part
        tile = where(rival < nearest_tile, rival_tile, tile)
        nearest_tile = minimum(rival, nearest_tile)
    # A lane that holds only padding, on a map narrower than a tile, is given slot 0.
    store(screen.leaders, (1, 0), where(nearest_tile < np.inf, tile, -1.0))
    for lane in range(WIDTH):
        screen.slots[lane] = max(int(screen.leaders[1, lane]) * WIDTH + lane, 0)
    return screen.slots[lowest_bit(bits(nearest_tile <= least(nearest_tile)))]


@inlined
def pick_within(cells: Cells, screen: Screen, prior: float, bound: float, limit: float) -> int:
    """Put the cells no farther than `limit` in ``screen.slots``, and return their number."""
    stiffness = _curvature(screen, prior)
    for block in range(len(screen.words)):
        distance = _block_distance(cells, screen, block * BLOCK, stiffness, bound)
        screen.words[block] = bits(distance <= limit)
    count = 0
    for block in range(len(screen.words)):
        word = screen.words[block]
        while word:
            screen.slots[count] = block * BLOCK + lowest_bit(word)
            word &= word - 1
            count += 1
    return count
