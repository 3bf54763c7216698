"""Stand-ins for cells that have no calibration data of their own."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray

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
    donors, empty = np.flatnonzero(filled), np.flatnonzero(~filled)
    ranks = np.arange(min(NEIGHBOURS, len(donors))) + 1
    distance, nearest = KDTree(positions[donors]).query(positions[empty], k=ranks)
    close = distance <= REACH * distance[:, :1]
    share = close / close.sum(axis=1, keepdims=True)
    row = np.concatenate([donors, np.repeat(empty, len(ranks))])
    column = np.concatenate([donors, donors[nearest].ravel()])
    values = np.concatenate([np.ones(len(donors)), share.ravel()])
    return sparse.csr_array((values, (row, column)), shape=(len(filled), len(filled)))
