"""Stand-ins for cells that have no calibration data of their own."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray

NEIGHBOURS = 3
#: A cell this many times as far as the nearest one is no longer a neighbour.
REACH = 1.5


def stand_ins(positions: FloatArray, filled: BoolArray) -> sparse.csr_array:
    """Return the matrix whose row for a cell averages the cells that stand for it.

    A filled cell stands for itself, and the nearest filled cells stand for any other.

    Parameters
    ----------
    positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    filled
        Shape (cells,), true for at least one.
    """
    borrowed = _nearest(positions, np.flatnonzero(filled), np.flatnonzero(~filled), skip=0)
    return sparse.csr_array(borrowed + sparse.diags_array(1.0 * filled))


def nearest_others(positions: FloatArray, filled: BoolArray) -> sparse.csr_array:
    """Return the rows that `stand_ins` would give each filled cell, were it alone empty."""
    return _nearest(positions, np.flatnonzero(filled), np.flatnonzero(filled), skip=1)


def _nearest(
    positions: FloatArray, donors: IntArray, cells: IntArray, *, skip: int
) -> sparse.csr_array:
    shape = (len(positions), len(positions))
    ranks = np.arange(skip, min(skip + NEIGHBOURS, len(donors))) + 1
    if not len(ranks):
        return sparse.csr_array(shape)
    distance, nearest = KDTree(positions[donors]).query(positions[cells], k=ranks)
    close = distance <= REACH * distance[:, :1]
    share = close / close.sum(axis=1, keepdims=True)
    entries = (share.ravel(), (np.repeat(cells, len(ranks)), donors[nearest].ravel()))
    return sparse.csr_array(entries, shape=shape)
