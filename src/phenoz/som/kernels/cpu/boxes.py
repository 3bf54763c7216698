"""A box around each tile's cells, which lets a search pass over most tiles unseen.

A cell's features are its *level*, their mean, plus its *colours*. Distances depend on colours much
more than on level, so the box is drawn in these: a tile may span many magnitudes and stay thin.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.som.kernels.cpu.compiling import called, inlined
from phenoz.som.kernels.cpu.elementary import ROUNDING
from phenoz.som.kernels.cpu.lanes import BLOCK, WIDTH, Lanes, full, greatest, least, load
from phenoz.som.kernels.cpu.layout import Cells, aligned_zeros, round_up

OPEN = -1e36
"""So far below any distance that the tile is always looked into."""


class Boxes(NamedTuple):
    """Each cell of a tile is `middle`, plus a common step, plus a step in each band.

    Attributes
    ----------
    middle
        Shape (bands, tiles).
    length
        Shape (tiles,); the largest size of the common step.
    width
        Shape (bands, tiles); the largest square of each band's step.
    padding
        Shape (tiles,); added to distances. Infinite where there is no cell, `OPEN` where the
        box is out of date, and otherwise zero.
    """

    middle: FloatArray
    length: FloatArray
    width: FloatArray
    padding: FloatArray


def make_boxes(cells: Cells) -> Boxes:
    """Allocate the boxes of this map, for `fit_boxes` to fill."""
    n_bands, first_slots = len(cells.centre), cells.padding[::WIDTH]
    n_tiles = round_up(len(first_slots), BLOCK)
    middle, width = aligned_zeros(2, n_bands, n_tiles)
    length, padding = aligned_zeros(2, n_tiles)
    padding[:] = np.inf
    padding[: len(first_slots)] = first_slots
    return Boxes(middle, length, width, padding)


@inlined
def _span(values: Lanes, padding: Lanes) -> tuple[float, float]:
    """Return the middle of the values' range, and half its length."""
    low, high = least(values + padding), greatest(values - padding)
    return (high + low) * np.float32(0.5), (high - low) * np.float32(0.5)


@inlined
def fit_box(cells: Cells, boxes: Boxes, tile: int) -> None:
    """Draw the box of a tile that holds cells, with room for every rounding in it and its use."""
    n_bands, start = len(cells.centre), tile * WIDTH
    padding, level = load(cells.padding, start), full(0.0)
    for band in range(n_bands):
        level += load(cells.rounded, (band, start))
    level *= 1 / n_bands
    middle, length = _span(level, padding)
    boxes.length[tile], boxes.padding[tile] = length, 0.0
    room, size = np.float32(4 * ROUNDING), abs(middle) + length
    for band in range(n_bands):
        colour, width = _span(load(cells.rounded, (band, start)) - level, padding)
        widened = width + room * (size + abs(colour) + width)
        boxes.middle[band, tile] = middle + colour
        boxes.width[band, tile] = widened * widened


@called
def fit_boxes(cells: Cells, boxes: Boxes) -> None:
    """Draw every box."""
    for tile in range(len(boxes.padding)):
        if boxes.padding[tile] <= 0:
            fit_box(cells, boxes, tile)
