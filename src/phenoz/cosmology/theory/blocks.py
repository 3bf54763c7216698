"""A layout's points, grouped by the fields that they correlate."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse import csr_array

from phenoz.arrays import FloatArray, IntArray, row_blocks
from phenoz.cosmology.legendre import bin_averaged_kernels, spin_factor
from phenoz.cosmology.theory.spectra import ELL, ELL_MAX, N_ELL
from phenoz.cosmology.twopoint import STATISTICS, Layout
from phenoz.errors import InputError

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
        Shape (multipoles, angles): takes C_l at `ELL` to the bins or bands of each statistic.
    b_mode_sign
        Shape (angles,): that of each one's `Statistic`.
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
        cls, layout: Layout, tracers: tuple[str, str], first_bins: IntArray, second_bins: IntArray
    ) -> Self | None:
        """Return the block of the statistics that correlate two fields.

        Parameters
        ----------
        layout
            All the points.
        tracers
            The fields, as in `Statistic`.
        first_bins, second_bins
            The sorted tomographic bins in use of each field, from 0.

        Returns
        -------
        Block or None
            None if the layout has no such point.
        """
        statistics = [index for index, each in enumerate(STATISTICS) if each.tracers == tracers]
        points = np.flatnonzero(np.isin(layout.statistic, statistics))
        if not points.size:
            return None
        part = layout.take(points)
        places = [
            np.searchsorted(first_bins, part.first),
            np.searchsorted(second_bins, part.second),
        ]
        (first, second), pair = np.unique(places, axis=1, return_inverse=True)
        scales, angle = part.distinct_scales()
        transform = np.empty((N_ELL, len(scales)))
        for index in np.unique(scales.statistic):
            columns = scales.statistic == index
            rows = _band_transform if STATISTICS[index].harmonic else _angle_transform
            transform[:, columns] = rows(scales.take(columns)).T
        sign = np.array([STATISTICS[index].b_mode_sign for index in scales.statistic], dtype=float)
        return cls(first, second, transform, sign, points, pair.ravel(), angle)

    def pick(self, values: FloatArray) -> FloatArray:
        """Return shape (..., points), from `values` of shape (..., pairs, angles)."""
        return values[..., self.pair, self.angle]


def _angle_transform(annuli: Layout) -> FloatArray:
    """Return the matrix, of shape (annuli, multipoles), that takes C_l at `ELL` to one statistic.

    It holds a spline to every multipole, a taper, and the Legendre sums.
    """
    rows = []
    for part in row_blocks(len(annuli), _ANGLES_AT_ONCE):
        kernels = bin_averaged_kernels(
            int(annuli.statistic[0]), annuli.angle_min[part], annuli.angle_max[part], ELL_MAX
        )
        rows.append(kernels[:, 1:] @ _tapered_basis() @ _spline().c)
    return np.concatenate(rows)


def _band_transform(bands: Layout) -> FloatArray:
    """Return the matrix, of shape (bands, multipoles), that takes C_l at `ELL` to one statistic."""
    statistic, rows = STATISTICS[bands.statistic[0]], []
    for point in range(len(bands)):
        window = bands.window(point)
        if window.weight[window.ell > ELL_MAX].any():
            raise InputError(
                f"the band of {statistic.name} at multipole {bands.angle[point]:.5g} reaches "
                f"beyond {ELL_MAX:,}, where the theory ends"
            )
        ell = np.maximum(window.ell, 1.0)  # The monopole takes the dipole's value.
        spin = spin_factor(ell) ** statistic.tracers.count("source")
        rows.append(window.weight * spin @ _basis(ell))
    return np.array(rows) @ _spline().c


@cache
def _spline() -> BSpline:
    """Return the splines of (l + 1/2) C_l in ln(l + 1/2), for a unit C_l at each of `ELL`."""
    return make_interp_spline(np.log(ELL + 0.5), np.diag(ELL + 0.5))


def _basis(ell: FloatArray) -> csr_array:
    """Return the sparse matrix that takes the coefficients of `_spline` to C_l at `ell`."""
    basis = BSpline.design_matrix(np.log(ell + 0.5), _spline().t, _spline().k, extrapolate=True)
    return basis.multiply(1 / (ell[:, None] + 0.5)).tocsr()


@cache
def _tapered_basis() -> csr_array:
    """Return the basis at l = 1 ... `ELL_MAX`, where it has fallen smoothly to zero."""
    ell = np.arange(1.0, ELL_MAX + 1)
    phase = np.clip((ell - _TAPER_START) / (ELL_MAX - _TAPER_START), 0, 1)
    return _basis(ell).multiply(np.cos(np.pi / 2 * phase[:, None]) ** 2).tocsr()
