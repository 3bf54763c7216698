"""Priors on a shift and a stretch of each bin (Giannini et al. 2025, Eq 13-15)."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.modes.values import ShiftStretch
from phenoz.nz.moving import moved_mass
from phenoz.nz.summaries import midpoints, sigma68


def shift_stretch(z_edges: FloatArray, draws: FloatArray, fiducial: FloatArray) -> ShiftStretch:
    """Return the distribution of the shifts and stretches that give each draw's mean and σ68.

    Those are the offset from `fiducial`'s mean and the ratio to its σ68, corrected for what they
    would carry below z = 0, which is lost.

    `draws` has shape (draws, bins, n_z) and `fiducial` (bins, n_z), as probability in each
    interval.
    """
    if draws.ndim != 3 or draws.shape[1:] != fiducial.shape or len(draws) < 2:
        raise InputError(
            f"the draws have shape {draws.shape}: give several of the fiducial's, {fiducial.shape}"
        )
    draws, fiducial = (m / m.sum(-1, keepdims=True, dtype=np.float64) for m in (draws, fiducial))
    z = midpoints(z_edges)
    mean, width = draws @ z, sigma68(z_edges, draws)
    shift, stretch = mean - fiducial @ z, width / sigma68(z_edges, fiducial)
    longer = np.append(z_edges, z_edges[-1] + z_edges[1 : len(z) // 4 + 2] - z_edges[0])
    shift += mean - moved_mass(z_edges, fiducial[None], shift, stretch, longer) @ midpoints(longer)
    values = np.hstack([shift, stretch])
    return ShiftStretch(values.mean(axis=0).reshape(2, -1), np.cov(values, rowvar=False))
