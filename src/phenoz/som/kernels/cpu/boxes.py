"""A box around each tile's cells, which lets a search pass over most tiles unseen.

A cell's features are its *level*, their mean, plus its *colours*. Distances depend on colours much
more than on level, so the box is drawn in these: a tile may span many magnitudes and stay thin.

A cell's place in this order is its *slot*. A tile's cells resemble each other, so the tile of
a promising cell is a good set of first guesses, and a neighbourhood touches few vectors.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.simd.compiling import called, inlined
from phenoz.simd.lanes import (
    BLOCK,
    ROUNDING,
    TILE_SIDE,
    WIDTH,
    Lanes,
    aligned_zeros,
    full,
    greatest,
    least,
    load,
    round_up,
)
from phenoz.som.metrics import NO_CELL, Shape


class Cells(NamedTuple):
    """The cells' features: log fluxes under SOMF, and luptitudes under Chi2.

    Attributes
    ----------
    exact, rounded
        Features less `centre`, as float64 and float32; shape (bands, slots and a gap).
    centre
        Shape (bands,). Taking it out makes float32 equally precise in any unit of flux.
    lowest
        Shape (bands,); no cell's centred feature is lower.
    number
        Shape (slots,); the cell in each slot, or `NO_CELL` in the padding.
    padding
        Shape (slots,); zero for a cell and infinite for padding, to be added to distances.
    """

    exact: FloatArray
    rounded: FloatArray
    centre: FloatArray
    lowest: FloatArray
    number: IntArray
    padding: FloatArray
    rows: int
    columns: int


def _slots(shape: Shape) -> IntArray:
    """Return the slot of each cell."""
    row, column = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    tiles_across = round_up(shape[1], TILE_SIDE) // TILE_SIDE
    tile = row // TILE_SIDE * tiles_across + column // TILE_SIDE
    return tile * WIDTH + row % TILE_SIDE * TILE_SIDE + column % TILE_SIDE


def pack(features: FloatArray, shape: Shape) -> Cells:
    """Lay out features of shape (cells, bands) for the kernels."""
    slots = _slots(shape)
    n_slots = round_up(round_up(shape[0], TILE_SIDE) * round_up(shape[1], TILE_SIDE), BLOCK)
    centre = np.median(features, axis=0)
    # Bands a power of two apart would compete for the same few lines of the processor's cache.
    exact = aligned_zeros(len(centre), n_slots + BLOCK, dtype=np.float64)
    exact[:, slots] = (features - centre).T
    rounded = aligned_zeros(*exact.shape)
    rounded[:] = exact
    number = np.full(n_slots, NO_CELL, dtype=np.int32)
    number[slots] = np.arange(len(slots))
    padding = aligned_zeros(n_slots)
    padding[number == NO_CELL] = np.inf
    return Cells(exact, rounded, centre, exact.min(axis=1), number, padding, *shape)


def unpack(cells: Cells) -> FloatArray:
    """Return the features, of shape (cells, bands)."""
    return cells.exact[:, _slots((cells.rows, cells.columns))].T + cells.centre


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
        Shape (tiles,); added to distances. Infinite where there is no cell, and otherwise zero.
    stale
        Shape (1,); whether cells have moved since the boxes were drawn, so that none holds.
    """

    middle: FloatArray
    length: FloatArray
    width: FloatArray
    padding: FloatArray
    stale: BoolArray


def make_boxes(cells: Cells) -> Boxes:
    """Allocate the boxes of this map, for `fit_boxes` to fill."""
    n_bands, first_slots = len(cells.centre), cells.padding[::WIDTH]
    n_tiles = round_up(len(first_slots), BLOCK)
    middle, width = aligned_zeros(2, n_bands, n_tiles)
    length, padding = aligned_zeros(2, n_tiles)
    padding[:] = np.inf
    padding[: len(first_slots)] = first_slots
    return Boxes(middle, length, width, padding, stale=np.ones(1, dtype=bool))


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
    boxes.length[tile] = length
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
        if boxes.padding[tile] == 0:
            fit_box(cells, boxes, tile)
    boxes.stale[0] = False
