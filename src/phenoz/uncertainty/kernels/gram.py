"""Cholesky factors of many small Gram matrices, in float64, with a draw in each lane."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.som.kernels.cpu.lanes import WIDTH, full_float64, load, store
from phenoz.som.kernels.cpu.layout import aligned_zeros, round_up
from phenoz.uncertainty.kernels.compiling import kernel

#: The draws whose matrices are made at a time, and stay in the processor's cache. An odd number of
#: vectors keeps the rows from falling in the same sets of that cache.
BLOCK_DRAWS = 9 * WIDTH


def squared_pivots(terms: FloatArray, offset: FloatArray, draws: FloatArray) -> FloatArray:
    """Return the squared diagonal of each draw's Cholesky factor of ``A @ A.T + I``.

    A is ``tensordot(draw, terms, 1)``, with `offset` added to its last row.

    Parameters
    ----------
    terms
        Shape (elements, rows, columns).
    draws
        Shape (draws, elements).

    Returns
    -------
    FloatArray
        Shape (rows, draws).
    """
    n_elements, n_rows, n_columns = terms.shape
    by_entry = np.ascontiguousarray(terms.reshape(n_elements, -1).T)
    design = aligned_zeros(n_rows, n_columns, BLOCK_DRAWS, dtype=np.float64)
    factor = aligned_zeros(n_rows, n_rows, WIDTH, dtype=np.float64)
    out, entries = (
        np.empty((n_rows, round_up(len(draws), BLOCK_DRAWS))),
        design.reshape(-1, BLOCK_DRAWS),
    )
    for start in range(0, len(draws), BLOCK_DRAWS):
        block = draws[start : start + BLOCK_DRAWS]
        entries[:, len(block) :] = 0
        np.matmul(by_entry, block.T, out=entries[:, : len(block)])
        _factorise(design, offset, factor, out, start)
    return out[:, : len(draws)]


@kernel
def _factorise(
    design: FloatArray, offset: FloatArray, factor: FloatArray, out: FloatArray, first: int
) -> None:
    """Find D of L D Lᵀ. `factor` holds L D below its diagonal, and 1 / D on it."""
    n_rows, n_columns, n_draws = design.shape
    for start in range(0, n_draws, WIDTH):
        for column in range(n_columns):
            place = n_rows - 1, column, start
            store(design, place, load(design, place) + offset[column])
        for row in range(n_rows):
            for other in range(row + 1):
                entry = full_float64(row == other)
                for column in range(n_columns):
                    entry += load(design, (row, column, start)) * load(
                        design, (other, column, start)
                    )
                for done in range(other):
                    scaled = load(factor, (row, done, 0)) * load(factor, (done, done, 0))
                    entry -= scaled * load(factor, (other, done, 0))
                if other < row:
                    store(factor, (row, other, 0), entry)
                else:
                    store(factor, (row, row, 0), 1.0 / entry)
                    store(out, (row, first + start), entry)
