"""Moving histograms to other edges, with each interval's mass spread evenly within it."""

import numpy as np

from phenoz.arrays import FloatArray


def share_below(own_edges: FloatArray, z: FloatArray) -> FloatArray:
    """Return the share of each own interval that lies below each `z`, of shape (intervals, z)."""
    return np.clip((z - own_edges[:-1, None]) / np.diff(own_edges)[:, None], 0, 1)


def rebinning(own_edges: FloatArray, z_edges: FloatArray) -> FloatArray:
    """Return the share of each own interval that goes to each of `z_edges`.

    Mass outside them joins the end intervals, so each row sums to one.
    """
    return np.diff(share_below(own_edges, z_edges[1:-1]), axis=1, prepend=0, append=1)
