"""Priors on a shift and a stretch of each bin (Giannini et al. 2025, Eq 13-15)."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.modes.values import ShiftStretch
from phenoz.nz.summaries import midpoints, sigma68


def shift_stretch(z_edges: FloatArray, draws: FloatArray, fiducial: FloatArray) -> ShiftStretch:
    """Return the distribution of the draws' offsets in mean, and ratios of σ68, to `fiducial`.

    `draws` has shape (draws, bins, n_z) and `fiducial` (bins, n_z), as probability in each
    interval.
    """
    if draws.ndim != 3 or draws.shape[1:] != fiducial.shape or len(draws) < 2:
        raise InputError(
            f"the draws have shape {draws.shape}: give several of the fiducial's, {fiducial.shape}"
        )
    draws, fiducial = (m / m.sum(-1, keepdims=True, dtype=np.float64) for m in (draws, fiducial))
    shift = (draws - fiducial) @ midpoints(z_edges)
    values = np.hstack([shift, sigma68(z_edges, draws) / sigma68(z_edges, fiducial)])
    return ShiftStretch(values.mean(axis=0).reshape(2, -1), np.cov(values, rowvar=False))
