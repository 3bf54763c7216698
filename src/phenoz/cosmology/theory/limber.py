"""Limber integrals: products of radial kernels, against tables of power.

The products are collapsed onto the tables' nodes, and the power is transformed from multipoles to
angles, before the two meet. Neither is ever held for every redshift, pair and angle at once.
"""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.theory.alignments import AlignmentPower
from phenoz.cosmology.theory.radial import Geometry, Grid
from phenoz.cosmology.theory.tables import Tables

TERMS = ("lensing", "gi", "ii")


@dataclass(frozen=True, eq=False)
class Limber:
    """The integrals in a batch of cosmologies.

    Kernels have shape (batch or 1, bins, intervals), and `first` and `second` list pairs of bins.
    Each method returns the nonzero terms, in the order of `TERMS`, with shape (batch, pairs,
    columns of `transform`).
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
        """Correlate shapes with shapes."""
        lensing, density = sources
        near, far = (lensing * self.geometry.depth)[:, first], lensing[:, second]
        terms = [self._integral(near * far, _times(self.tables.power, transform))]
        if self.alignments is None:
            return terms
        mass, other = (density * self.geometry.depth)[:, first], density[:, second]
        terms.append(
            self._integral(near * other + mass * far, _times(self.alignments.gi, transform))
        )
        intrinsic = _times(self.alignments.ee, transform)
        if self.alignments.bb is not None:
            intrinsic += _times(self.alignments.bb, transform * b_mode_sign)
        return [*terms, self._integral(mass * other, intrinsic)]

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

    def _integral(self, product: FloatArray, power: FloatArray) -> FloatArray:
        return _times(product, self.grid.spline) / self.tables.distance[:, None] ** 2 @ power


def _times(stack: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return `stack @ matrix` by one large product, which is quicker than many small ones."""
    return np.dot(stack.reshape(-1, len(matrix)), matrix).reshape(*stack.shape[:-1], -1)
