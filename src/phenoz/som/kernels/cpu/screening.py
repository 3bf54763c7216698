"""Finding the cells within a distance that is quadratic in the cells' features.

With r = slope * feature - intercept in each band, that distance is the least value of
``sum((r + slope * s)**2) + prior * s**2`` for s within a bound. It is the Chi2 distance itself,
and with suitable lines it is a lower bound on the SOMF distance.

One vector pass bounds it for every tile from the tile's box, and only the tiles that this leaves
are looked into. While training leaves the boxes stale, every tile is.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import inlined
from phenoz.simd.lanes import (
    BLOCK,
    ROUNDING,
    WIDTH,
    Lanes,
    aligned_zeros,
    bits,
    clip,
    full,
    full_block,
    least,
    load,
    load_block,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
)
from phenoz.som.kernels.cpu.boxes import Boxes, Cells, make_boxes
from phenoz.som.metrics import TIE

_TINY, _HUGE = 1e-30, 1e38


class Screen(NamedTuple):
    """One thread's working space for the passes.

    Attributes
    ----------
    slope, intercept
        Shape (bands,); the current galaxy's lines.
    lower, rough
        Shape (tiles,); a distance that none of a tile's cells is within, and that of its middle.
    distance
        Shape (slots,); every cell's distance, if the boxes are stale.
    slots
        The slots that were last picked, with room for a vector to overrun them.
    settled
        The float64 distance of each of `slots`.
    """

    slope: FloatArray
    intercept: FloatArray
    boxes: Boxes
    lower: FloatArray
    rough: FloatArray
    distance: FloatArray
    slots: IntArray
    settled: FloatArray


def make_screen(cells: Cells) -> Screen:
    """Allocate the working space for this map."""
    n_bands, n_slots = len(cells.centre), len(cells.number)
    boxes = make_boxes(cells)
    return Screen(
        slope=aligned_zeros(n_bands),
        intercept=aligned_zeros(n_bands),
        boxes=boxes,
        lower=aligned_zeros(len(boxes.padding)),
        rough=aligned_zeros(len(boxes.padding)),
        distance=aligned_zeros(n_slots),
        slots=np.zeros(n_slots + WIDTH, dtype=np.int64),
        settled=np.zeros(n_slots),
    )


class Form(NamedTuple):
    """The distance's terms in s. `stiffness` is the sum of the slopes' squares."""

    stiffness: float
    prior: float
    bound: float


@inlined
def bound_tiles(screen: Screen, prior: float, bound: float) -> Form:
    """Set `lower` and `rough` for the current lines.

    The root of the distance is a norm. So no cell is nearer than the axis of its box, less the
    norm of the box's widths.
    """
    boxes, n_bands, stiffness = screen.boxes, len(screen.slope), 0.0
    for band in range(n_bands):
        stiffness += screen.slope[band] * screen.slope[band]
    if boxes.stale[0]:
        return Form(stiffness, prior, bound)
    slack = 2 * (n_bands + 8) * ROUNDING
    for start in range(0, len(screen.lower), BLOCK):
        squares, tilt = load_block(boxes.padding, start), full_block(0.0)
        for band in range(n_bands):
            slope = screen.slope[band]
            residual = load_block(boxes.middle, (band, start)) * slope - screen.intercept[band]
            squares += residual * residual
            tilt += residual * slope
        length = load_block(boxes.length, start)
        step = minimum(maximum(tilt * (-1 / max(stiffness, _TINY)), 0.0 - length), length)
        scale = clip((tilt + step * stiffness) * (-1 / (stiffness + prior)), bound)
        step += scale
        rough = squares * (1 - slack) + step * (step * stiffness + (tilt + tilt))
        store(screen.rough, start, maximum(rough + scale * scale * prior, 0.0))
        width = full_block(0.0)
        for band in range(n_bands):
            slope = screen.slope[band]
            width += load_block(boxes.width, (band, start)) * (slope * slope)
        root = maximum(sqrt(load_block(screen.rough, start)) - sqrt(width * (1 + slack)), 0.0)
        store(screen.lower, start, root * root)
    return Form(stiffness, prior, bound)


@inlined
def _distances(cells: Cells, screen: Screen, form: Form, tile: int) -> Lanes:
    """Return the distances of a tile's cells, less the most that their sums can round."""
    n_bands, start, stiffness = len(screen.slope), tile * WIDTH, form.stiffness + form.prior
    squares, tilt = load(cells.padding, start), full(0.0)
    for band in range(n_bands):
        slope = screen.slope[band]
        residual = load(cells.rounded, (band, start)) * slope - screen.intercept[band]
        squares += residual * residual
        tilt += residual * slope
    scale = clip(tilt * (-1 / stiffness), form.bound)
    return squares * (1 - (n_bands + 8) * ROUNDING) + scale * (scale * stiffness + (tilt + tilt))


@inlined
def _index_of_least(values: FloatArray) -> int:
    nearest = full_block(_HUGE)
    for start in range(0, len(values), BLOCK):
        nearest = minimum(nearest, load_block(values, start))
    limit = least(nearest)
    for start in range(0, len(values), BLOCK):
        word = bits(load_block(values, start) <= limit)
        if word:
            return start + lowest_bit(word)
    raise AssertionError("Every cell was discarded.")


@inlined
def find(cells: Cells, screen: Screen, form: Form) -> int:
    """Return a slot of the least distance, and tighten `lower` for the tiles seen on the way."""
    if screen.boxes.stale[0]:
        for tile in range(len(screen.distance) // WIDTH):
            store(screen.distance, tile * WIDTH, _distances(cells, screen, form, tile))
        return _index_of_least(screen.distance)
    tile = _index_of_least(screen.rough)
    distance = _distances(cells, screen, form, tile)
    nearest = least(distance)
    slot = tile * WIDTH + lowest_bit(bits(distance <= nearest)) % WIDTH
    for start in range(0, len(screen.lower), BLOCK):
        word = bits(load_block(screen.lower, start) < nearest)
        while word:
            tile = start + lowest_bit(word)
            word &= word - 1
            distance = _distances(cells, screen, form, tile)
            screen.lower[tile] = in_tile = least(distance)
            slot = (
                tile * WIDTH + lowest_bit(bits(distance <= in_tile)) if in_tile < nearest else slot
            )
            nearest = min(nearest, in_tile)
    return slot


@inlined
def _append(screen: Screen, count: int, start: int, chosen: Lanes) -> int:
    word = bits(chosen)
    while word:
        screen.slots[count] = start + lowest_bit(word)
        word &= word - 1
        count += 1
    return count


@inlined
def pick(cells: Cells, screen: Screen, form: Form, limit: float) -> int:
    """List the slots whose distance is no more than `limit`, and return their number."""
    count, limit = 0, min(limit, _HUGE)
    if screen.boxes.stale[0]:
        for start in range(0, len(screen.distance), BLOCK):
            count = _append(screen, count, start, load_block(screen.distance, start) <= limit)
        return count
    for start in range(0, len(screen.lower), BLOCK):
        tiles = bits(load_block(screen.lower, start) <= limit)
        while tiles:
            tile = start + lowest_bit(tiles)
            tiles &= tiles - 1
            within = _distances(cells, screen, form, tile) <= limit
            count = _append(screen, count, tile * WIDTH, within)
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
