"""A layout's points, grouped by the fields that they correlate."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.legendre import bin_averaged_kernels
from phenoz.cosmology.theory.spectra import ELL, ELL_MAX, N_ELL
from phenoz.cosmology.twopoint import XIM, Layout

_TAPER_START = 30_000
_ANGLES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Block:
    """Pairs of bins and angular bins, of which some combinations are points of the layout.

    Attributes
    ----------
    first, second
        Shape (pairs,): places among the bins in use.
    transform
        Shape (multipoles, angles): takes C_l at `ELL` to each angular bin of each statistic.
    b_mode_sign
        Shape (angles,): -1 for xi-, and otherwise 1.
    points, pair, angle
        For each point: its place in the layout, its pair, and its angle.
    """

    first: IntArray
    second: IntArray
    transform: FloatArray
    b_mode_sign: FloatArray
    points: IntArray
    pair: IntArray
    angle: IntArray

    @classmethod
    def from_layout(
        cls, layout: Layout, statistics: list[int], first_bins: IntArray, second_bins: IntArray
    ) -> Self | None:
        """Return the block of some statistics.

        Parameters
        ----------
        layout
            All the points.
        statistics
            Indices of `STATISTICS` that correlate the same two fields.
        first_bins, second_bins
            The sorted tomographic bins in use of each field, from 0.

        Returns
        -------
        Block or None
            None if the layout has no such point.
        """
        points = np.flatnonzero(np.isin(layout.statistic, statistics))
        if not points.size:
            return None
        part = layout.take(points)
        places = [
            np.searchsorted(first_bins, part.first),
            np.searchsorted(second_bins, part.second),
        ]
        (first, second), pair = np.unique(places, axis=1, return_inverse=True)
        (statistic, low, high), angle = np.unique(
            [part.statistic, part.angle_min, part.angle_max], axis=1, return_inverse=True
        )
        transform = np.empty((N_ELL, len(statistic)))
        for which in np.unique(statistic):
            columns = statistic == which
            transform[:, columns] = _node_transform(int(which), low[columns], high[columns]).T
        sign = np.where(statistic == XIM, -1.0, 1.0)
        return cls(first, second, transform, sign, points, pair.ravel(), angle.ravel())

    def pick(self, values: FloatArray) -> FloatArray:
        """Return shape (..., points), from `values` of shape (..., pairs, angles)."""
        return values[..., self.pair, self.angle]


def _node_transform(statistic: int, angle_min: FloatArray, angle_max: FloatArray) -> FloatArray:
    """Return the matrix, of shape (angular bins, multipoles), that acts on C_l at `ELL`.

    It holds a spline of (l + 1/2) C_l to every multipole, a taper, and the Legendre sums.
    """
    basis, coefficients = _multipole_spline()
    rows = []
    for start in range(0, len(angle_min), _ANGLES_AT_ONCE):
        part = slice(start, start + _ANGLES_AT_ONCE)
        kernels = bin_averaged_kernels(statistic, angle_min[part], angle_max[part], ELL_MAX)
        rows.append(kernels[:, 1:] @ basis @ coefficients)
    return np.concatenate(rows)


@cache
def _multipole_spline() -> tuple[FloatArray, FloatArray]:
    """Return two factors, the first sparse, that take C_l at `ELL` to l = 1 ... `ELL_MAX`."""
    spline = make_interp_spline(np.log(ELL + 0.5), np.diag(ELL + 0.5))
    ell = np.arange(1, ELL_MAX + 1)
    phase = np.clip((ell - _TAPER_START) / (ELL_MAX - _TAPER_START), 0, 1)
    weight = np.cos(np.pi / 2 * phase) ** 2 / (ell + 0.5)
    basis = BSpline.design_matrix(np.log(ell + 0.5), spline.t, spline.k, extrapolate=True)
    return basis.multiply(weight[:, None]).tocsr(), spline.c
