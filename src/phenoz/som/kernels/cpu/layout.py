"""The map as the kernels hold it: in tiles of 4 x 4 cells, one tile to a vector.

A cell's place in this order is its *slot*. A tile's cells resemble each other, so the tile of
a promising cell is a good set of first guesses, and a neighbourhood touches few vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.grid import NO_CELL, Shape
from phenoz.som.kernels.cpu.lanes import BLOCK, TILE_SIDE, WIDTH

CACHE_LINE = 64


class Cells(NamedTuple):
    """The cells' features: log fluxes under SOMF, and luptitudes under Chi2.

    Attributes
    ----------
    exact, rounded
        Features less `centre`, as float64 and float32; shape (bands, slots).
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


def aligned_zeros(*shape: int, dtype: type = np.float32) -> FloatArray:
    """Return zeros that start on a cache line and share none with another array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 2 * CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is no less than `count`."""
    return -(-count // multiple) * multiple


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
    exact = aligned_zeros(len(centre), n_slots, dtype=np.float64)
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
