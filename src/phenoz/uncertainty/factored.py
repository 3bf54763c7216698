"""Tall matrices with a row for each deep galaxy, held as a sparse one times a small one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray


def one_hot(index: IntArray, size: int) -> sparse.csr_array:
    """Return the matrix with a 1 in column `index` of each row."""
    rows, columns = np.arange(len(index) + 1, dtype=np.int32), np.asarray(index, dtype=np.int32)
    return sparse.csr_array((np.ones(len(index)), columns, rows), shape=(len(index), size))


def scale_rows(factor: FloatArray, matrix: sparse.sparray) -> sparse.csr_array:
    """Multiply each row of a sparse matrix."""
    rows = matrix.tocsr()
    values = rows.data * np.repeat(factor, np.diff(rows.indptr))
    scaled = sparse.csr_array((values, rows.indices.copy(), rows.indptr.copy()), shape=rows.shape)
    scaled.eliminate_zeros()
    return scaled


@dataclass(frozen=True, eq=False)
class Factored:
    """The matrix `left` times `right`."""

    left: sparse.csr_array
    right: FloatArray

    def scaled(self, factor: FloatArray) -> "Factored":
        """Multiply each row."""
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
    """Return the sum of the rows' outer products, with `parts` set side by side."""
    blocks: dict[tuple[int, int], FloatArray] = {}
    for row, first in enumerate(parts):
        transposed = sparse.csr_array(first.left.T)
        for column, second in enumerate(parts[: row + 1]):
            blocks[row, column] = first.right.T @ second.summed(transposed)
            blocks[column, row] = blocks[row, column].T
    return np.block([[blocks[i, j] for j in range(len(parts))] for i in range(len(parts))])
