"""Tall matrices with a row for each deep galaxy, stored as a sparse one times a small one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray

#: The rows that are multiplied out at a time, which stay in the processor's cache.
BLOCK_ROWS = 1 << 13
#: A matrix with no more columns than this is smaller whole than as a product.
FEW_COLUMNS = 2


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

    def placed(self, rows: IntArray, size: int) -> "Factored":
        """Return `size` rows: these at the increasing indices `rows`, and the others empty."""
        left, starts = self.left, np.zeros(size + 1, dtype=self.left.indptr.dtype)
        starts[rows + 1] = np.diff(left.indptr)
        parts = left.data, left.indices, np.cumsum(starts, out=starts)
        return Factored(sparse.csr_array(parts, shape=(size, left.shape[1])), self.right)

    def merged(self, index: IntArray, size: int) -> "Factored":
        """Return `size` rows, with each of these added to the one at its `index`."""
        return Factored(sparse.csr_array(one_hot(index, size).T @ self.left), self.right)

    def summed(self, groups: sparse.sparray) -> FloatArray:
        """Return the sums that `groups`, of shape (groups, rows), gives."""
        if self.right.shape[1] <= FEW_COLUMNS:
            return groups @ self.dense()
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
    if all(part.right.shape[1] == 1 for part in parts):
        columns = np.array([part.dense()[:, 0] for part in parts])
        return columns @ columns.T
    starts = np.cumsum([0, *(part.right.shape[1] for part in parts)])
    filled = [np.diff(part.left.indptr) > 0 for part in parts]
    total = np.zeros((starts[-1], starts[-1]))
    for i, j in combinations_with_replacement(range(len(parts)), 2):
        first, second = slice(*starts[i : i + 2]), slice(*starts[j : j + 2])
        shared = np.flatnonzero(filled[i] & filled[j])  # Few galaxies are in two far bins.
        for start in range(0, len(shared), BLOCK_ROWS):
            rows = shared[start : start + BLOCK_ROWS]
            dense = {n: parts[n].left[rows] @ parts[n].right for n in {i, j}}
            total[first, second] += dense[i].T @ dense[j]
        total[second, first] = total[first, second].T
    return total
