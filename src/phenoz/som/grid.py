"""The rectangular grid on which a map's cells lie, numbered row by row."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import IntArray
from phenoz.errors import InputError

NO_CELL = -1
"""The cell of a galaxy that has too few observed bands to be placed."""

Shape = tuple[int, int]


def checked_shape(shape: Sequence[int]) -> Shape:
    """Return `shape` as (rows, columns), or raise `InputError`."""
    sides = list(shape) if np.ndim(shape) == 1 else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and side >= 1 for side in sides):
        raise InputError(f"shape must be two positive integers, such as (32, 32), not {shape!r}.")
    return int(sides[0]), int(sides[1])


def checked_cells(cells: ArrayLike, shape: Shape) -> IntArray:
    """Return `cells` as an array, or raise `InputError` if one is not on the grid."""
    numbers = np.asarray(cells)
    n_cells = shape[0] * shape[1]
    if numbers.size and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= n_cells
    ):
        raise InputError(
            f"Cells must be integers from 0 to {n_cells - 1}. Leave out rows with NO_CELL."
        )
    return numbers.astype(np.int64)


def squared_distance(
    cells_a: IntArray | int, cells_b: IntArray | int, shape: Shape, *, periodic: bool
) -> IntArray:
    """Return the squared distance between cells on the grid (Campos et al. 2024, Eq 4)."""
    rows, columns = shape
    down = np.abs(cells_a // columns - cells_b // columns)
    across = np.abs(cells_a % columns - cells_b % columns)
    if periodic:
        down = np.minimum(down, rows - down)
        across = np.minimum(across, columns - across)
    return down**2 + across**2
