"""Limber integrals: products of radial kernels, against tables of power.

The products are collapsed onto the tables' nodes, and the power is transformed from multipoles to
angles, before the two meet. Neither is ever held for every redshift, pair and angle at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.theory.alignments import AlignmentPower
from phenoz.cosmology.theory.spectra import ELL, LOG_STEP, N_ELL, Tables
from phenoz.cosmology.theory.tracers import Geometry, Grid

TERMS = ("lensing", "gi", "ii")


@dataclass(frozen=True, eq=False)
class Limber:
    """The integrals in a batch of cosmologies.

    The methods share their arguments. `lenses` is a kernel of shape (batch or 1, bins, intervals),
    and `sources` is two: those of lensing and of alignments. `first` and `second`, of shape
    (pairs,), list pairs of bins. `transform`, of shape (multipoles, columns), acts on C_l at `ELL`.
    Each returns the nonzero terms, in the order of `TERMS`, with shape (batch, pairs, columns).

    Attributes
    ----------
    grid
        The intervals of redshift.
    tables, geometry
        The cosmologies, at the nodes and on the grid.
    alignments
        Their spectra of intrinsic shapes, if there are any.
    """

    grid: Grid
    tables: Tables
    geometry: Geometry
    alignments: AlignmentPower | None

    def shear(
        self,
        sources: tuple[FloatArray, FloatArray],
        first: IntArray,
        second: IntArray,
        transform: FloatArray,
        b_mode_sign: FloatArray | float,
    ) -> list[FloatArray]:
        """Correlate shapes with shapes. B modes count `b_mode_sign` times in each column."""
        lensing, density = sources
        near, far = (lensing * self.geometry.depth)[:, first], lensing[:, second]
        terms = [self._integral(near * far, _times(self.tables.power, transform))]
        if self.alignments is None:
            return terms
        mass, other = (density * self.geometry.depth)[:, first], density[:, second]
        terms.append(
            self._integral(near * other + mass * far, _times(self.alignments.gi, transform))
        )
        return [*terms, self._integral(mass * other, self._intrinsic(transform, b_mode_sign))]

    def galaxy_shear(
        self,
        lenses: FloatArray,
        sources: tuple[FloatArray, FloatArray],
        first: IntArray,
        second: IntArray,
        transform: FloatArray,
    ) -> list[FloatArray]:
        """Correlate counts with shapes."""
        counts = (lenses * self.geometry.depth)[:, first]
        spectra = [self.tables.power] + ([] if self.alignments is None else [self.alignments.gi])
        return [
            self._integral(counts * kernel[:, second], _times(power, transform))
            for kernel, power in zip(sources, spectra, strict=False)
        ]

    def clustering(
        self, lenses: FloatArray, first: IntArray, second: IntArray, transform: FloatArray
    ) -> list[FloatArray]:
        """Correlate counts with counts."""
        product = (lenses * self.geometry.depth)[:, first] * lenses[:, second]
        return [self._integral(product, _times(self.tables.power, transform))]

    def gradients(
        self, partner: list[FloatArray], transform: FloatArray, sign: FloatArray, column: IntArray
    ) -> list[FloatArray]:
        """Differentiate some points by the kernels of one of their two bins, in one cosmology.

        Parameters
        ----------
        partner
            The other bin's one or two kernels, each of shape (points, intervals).
        transform, sign
            The transform, and each of its columns' `b_mode_sign`.
        column
            Shape (points,): each one's column of `transform`.

        Returns
        -------
        list of ndarray
            Shape (points, intervals): by the kernel of lensing or counts, and any of alignments.
        """
        weight = self.grid.spline / self.tables.distance[0] ** 2 * self.geometry.depth[0].T
        power: list[list[Any]] = [[self.tables.power @ transform]]
        if self.alignments is not None:
            cross = self.alignments.gi @ transform
            power = [[*power[0], cross], [cross, self._intrinsic(transform, sign)]]
        return [
            np.sum([k * (weight @ p[0]).T[column] for k, p in zip(partner, row, strict=False)], 0)
            for row in power
        ]

    def _intrinsic(self, transform: FloatArray, b_mode_sign: FloatArray | float) -> FloatArray:
        assert self.alignments is not None
        intrinsic = _times(self.alignments.ee, transform)
        if self.alignments.bb is not None:
            intrinsic += _times(self.alignments.bb, transform * b_mode_sign)
        return intrinsic

    def _integral(self, product: FloatArray, power: FloatArray) -> FloatArray:
        if len(power) == len(self.tables.distance) == 1 < len(product):  # Many n(z), one cosmology.
            return _times(product, self.grid.spline / self.tables.distance**2 @ power[0])
        return _times(product, self.grid.spline) / self.tables.distance[:, None] ** 2 @ power


def _times(stack: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `stack @ matrix` by one large product, which is quicker than many small ones."""
    return np.dot(stack.reshape(-1, len(matrix)), matrix).reshape(*stack.shape[:-1], -1)


def all_spectra(
    limber: Limber, sources: tuple[FloatArray, FloatArray] | None, lenses: FloatArray | None
) -> FloatArray:
    """Return the E-mode spectra of every pair of tracers, in one cosmology.

    Parameters
    ----------
    limber
        The integrals.
    sources, lenses
        Their kernels, as for `Limber`, or None.

    Returns
    -------
    ndarray
        Shape (tracers, tracers, multipoles), at `ELL`, with the sources first.
    """
    n_sources = 0 if sources is None else sources[0].shape[1]
    n_lenses = 0 if lenses is None else lenses.shape[1]
    spectra = np.empty((n_sources + n_lenses, n_sources + n_lenses, N_ELL))
    identity = np.eye(N_ELL)

    def fill(rows: np.ndarray, columns: np.ndarray, terms: list[FloatArray]) -> None:
        spectra[rows, columns] = spectra[columns, rows] = np.sum(terms, axis=0)[0]

    if sources is not None:
        i, j = np.triu_indices(n_sources)
        fill(i, j, limber.shear(sources, i, j, identity, 0.0))
    if lenses is not None:
        i, j = np.triu_indices(n_lenses)
        fill(n_sources + i, n_sources + j, limber.clustering(lenses, i, j, identity))
    if sources is not None and lenses is not None:
        i, j = np.indices((n_lenses, n_sources)).reshape(2, -1)
        fill(n_sources + i, j, limber.galaxy_shear(lenses, sources, i, j, identity))
    return spectra


def at_multipoles(spectra: FloatArray, ell: FloatArray) -> FloatArray:
    """Interpolate angular spectra. The monopole takes the dipole's value.

    Beyond the tables each auto-spectrum continues as a power law, and the tracers keep their
    correlation coefficients, so the matrix stays positive.

    Parameters
    ----------
    spectra
        The result of `all_spectra`.
    ell
        Shape (multipoles,).

    Returns
    -------
    ndarray
        Shape (tracers, tracers, multipoles).
    """
    nodes, wanted = np.log(ELL + 0.5), np.log(np.asarray(ell, dtype=np.float64) + 0.5)
    inside = np.clip(wanted, nodes[0], nodes[-1])
    result = CubicSpline(nodes, spectra * (ELL + 0.5), axis=-1)(inside) / np.exp(inside)
    autos = np.diagonal(spectra[..., -2:])
    slope = np.log(np.divide(autos[1], autos[0], out=np.ones(len(spectra)), where=autos[0] > 0))
    beyond = np.exp(np.outer(slope / (2 * LOG_STEP), np.maximum(wanted - nodes[-1], 0)))
    result *= beyond
    result *= beyond[:, None]
    return result
