"""Tall matrices with a row for each deep galaxy, stored as a sparse one times a small one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray


def one_hot(index: IntArray, size: int) -> sparse.csr_array:
    """Return the matrix of shape (len(`index`), `size`) with a 1 in column `index` of each row."""
    rows, columns = np.arange(len(index) + 1, dtype=np.int32), np.asarray(index, dtype=np.int32)
    return sparse.csr_array((np.ones(len(index)), columns, rows), shape=(len(index), size))


def scale_rows(factor: FloatArray, matrix: sparse.sparray) -> sparse.csr_array:
    """Return a sparse `matrix` with each row multiplied by its `factor`, of shape (rows,)."""
    rows = matrix.tocsr()
    values = rows.data * np.repeat(factor, np.diff(rows.indptr))
    scaled = sparse.csr_array((values, rows.indices.copy(), rows.indptr.copy()), shape=rows.shape)
    scaled.eliminate_zeros()
    return scaled


@dataclass(frozen=True, eq=False)
class Factored:
    """A matrix of shape (rows, columns), stored as a product.

    Attributes
    ----------
    left
        Sparse, of shape (rows, terms).
    right
        Shape (terms, columns).
    """

    left: sparse.csr_array
    right: FloatArray

    def scaled(self, factor: FloatArray) -> "Factored":
        """Return the matrix with each row multiplied by its `factor`, of shape (rows,)."""
        return Factored(scale_rows(factor, self.left), self.right)

    def merged(self, index: IntArray, size: int) -> "Factored":
        """Return `size` rows, with each of these added to the one at its `index`."""
        return Factored(sparse.csr_array(one_hot(index, size).T @ self.left), self.right)

    def summed(self, groups: sparse.sparray) -> FloatArray:
        """Return the sums that `groups`, of shape (groups, rows), gives."""
        return (groups @ self.left) @ self.right

    def dense(self) -> FloatArray:
        """Return the matrix itself."""
        return self.left @ self.right


def gram(parts: Sequence[Factored]) -> FloatArray:
    """Return the sum of the rows' outer products, with `parts` set side by side.

    Parameters
    ----------
    parts
        Matrices with the same number of rows.

    Returns
    -------
    FloatArray
        Square, over the first part's columns, then the second's, and so on.
    """
    blocks: dict[tuple[int, int], FloatArray] = {}
    for row, first in enumerate(parts):
        transposed = sparse.csr_array(first.left.T)
        for column, second in enumerate(parts[: row + 1]):
            blocks[row, column] = first.right.T @ second.summed(transposed)
            blocks[column, row] = blocks[row, column].T
    return np.block([[blocks[i, j] for j in range(len(parts))] for i in range(len(parts))])
