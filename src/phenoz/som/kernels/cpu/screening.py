"""The vector pass over every cell, with a distance that is quadratic in the cells' features.

With r = slope * feature - intercept in each band, that distance is the least value of
``sum((r + slope * s)**2) + prior * s**2`` for s within a bound. It is the Chi2 distance itself,
and with suitable lines it is a lower bound on the SOMF distance.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.kernels.cpu.compiling import inlined
from phenoz.som.kernels.cpu.elementary import ROUNDING
from phenoz.som.kernels.cpu.lanes import (
    BLOCK,
    WIDTH,
    bits,
    full_block,
    least,
    load_block,
    lowest_bit,
    maximum,
    minimum,
    store,
)
from phenoz.som.kernels.cpu.layout import Cells, aligned_zeros
from phenoz.som.metrics import TIE


class Screen(NamedTuple):
    """One thread's working space for the passes.

    Attributes
    ----------
    slope, intercept
        Shape (bands,); the current galaxy's lines.
    distance
        Shape (slots,); the result of the last pass.
    slots
        The slots that were last picked, with room for a vector to overrun them.
    settled
        The float64 distance of each of `slots`.
    """

    slope: FloatArray
    intercept: FloatArray
    distance: FloatArray
    slots: IntArray
    settled: FloatArray


def make_screen(cells: Cells) -> Screen:
    """Allocate the working space for this map."""
    n_bands, n_slots = cells.exact.shape
    return Screen(
        slope=aligned_zeros(n_bands),
        intercept=aligned_zeros(n_bands),
        distance=aligned_zeros(n_slots),
        slots=np.zeros(n_slots + WIDTH, dtype=np.int64),
        settled=np.zeros(n_slots),
    )


@inlined
def measure(cells: Cells, screen: Screen, prior: float, bound: float) -> float:
    """Set every slot's distance, less the most that its sums can round, and return the least."""
    n_bands = len(screen.slope)
    stiffness = prior
    for band in range(n_bands):
        stiffness += screen.slope[band] * screen.slope[band]
    shrink = 1 - (n_bands + 8) * ROUNDING
    nearest = full_block(np.inf)
    for start in range(0, len(screen.distance), BLOCK):
        squares, tilt = load_block(cells.padding, start), full_block(0.0)
        for band in range(n_bands):
            slope = screen.slope[band]
            residual = load_block(cells.rounded, (band, start)) * slope - screen.intercept[band]
            squares += residual * residual
            tilt += residual * slope
        scale = minimum(maximum(tilt * (-1 / stiffness), -bound), bound)
        distance = squares * shrink + scale * (scale * stiffness + (tilt + tilt))
        store(screen.distance, start, distance)
        nearest = minimum(nearest, distance)
    return least(nearest)


@inlined
def find(screen: Screen, limit: float) -> int:
    """Return the first slot whose distance is no more than `limit`."""
    for start in range(0, len(screen.distance), BLOCK):
        word = bits(load_block(screen.distance, start) <= limit)
        if word:
            return start + lowest_bit(word)
    raise AssertionError("Every cell was discarded.")


@inlined
def pick(screen: Screen, limit: float) -> int:
    """List the slots whose distance is no more than `limit`, and return their number."""
    count = 0
    for start in range(0, len(screen.distance), BLOCK):
        word = bits(load_block(screen.distance, start) <= limit)
        while word:
            screen.slots[count] = start + lowest_bit(word)
            word &= word - 1
            count += 1
    return count


@inlined
def first_of_nearest(cells: Cells, screen: Screen, count: int) -> int:
    """Return the lowest cell number among the `count` settled slots that tie for nearest."""
    best, winner = np.inf, len(cells.number)
    for index in range(count):
        best = min(best, screen.settled[index])
    for index in range(count):
        if screen.settled[index] <= best * (1 + TIE):
            winner = min(winner, cells.number[screen.slots[index]])
    if winner == len(cells.number):
        raise AssertionError("Every cell was discarded.")
    return winner
