"""Stand-ins for cells that have no calibration data of their own, or too little."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray

NEIGHBOURS = 3
#: A cell this many times as far as the nearest one is no longer a neighbour.
REACH = 1.5


def stand_ins(
    positions: FloatArray, filled: BoolArray, borrowed: FloatArray | None = None
) -> sparse.csr_array:
    """Return the matrix whose row for a cell averages the cells that stand for it.

    Parameters
    ----------
    positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    filled
        Shape (cells,): which can stand for others; at least one.
    borrowed
        The share that each cell takes from the nearest other filled cells. By default, all for an
        empty cell and none for a filled one.
    """
    borrowed = 1.0 * ~filled if borrowed is None else borrowed
    donors = np.flatnonzero(filled)
    borrowed = np.where(filled & (len(donors) == 1), 0, borrowed)
    cells = np.flatnonzero(borrowed)
    ranks = np.arange(min(NEIGHBOURS + 1, len(donors))) + 1
    distance, nearest = KDTree(positions[donors]).query(positions[cells], k=ranks)
    other = donors[nearest] != cells[:, None]
    close = other & (np.cumsum(other, axis=1) <= NEIGHBOURS)
    close &= distance <= REACH * np.min(
        distance, axis=1, where=other, initial=np.inf, keepdims=True
    )
    share = borrowed[cells, None] * close / close.sum(axis=1, keepdims=True)
    entries = (share.ravel(), (np.repeat(cells, len(ranks)), donors[nearest].ravel()))
    from_others = sparse.csr_array(entries, shape=(len(filled), len(filled)))
    return sparse.csr_array(from_others + sparse.diags_array(1 - borrowed))
