"""The excess over Limber's value that is of second order in a change of the lenses' n(z).

Limber's approximation lets every ripple of an n(z) add to its clustering, though on large angles
the density does not change across one. The term is small, so a flat slab at each pair's mean
redshift gives it well enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.blocks import Block
from phenoz.cosmology.theory.radial import Geometry, Grid
from phenoz.cosmology.theory.tables import ELL

#: The slab repeats after this much redshift.
_PERIOD = 2.0


@dataclass(frozen=True, eq=False)
class Ripples:
    """The excess as a sum over radial waves.

    Attributes
    ----------
    frequency
        Shape (waves,), in radians for a unit of redshift.
    reference
        Shape (bins, waves): the Fourier transform of the n(z) that changes are measured from.
    weight
        Shape (pairs, waves, 2, 2, angles): the excess for unit power in a wave.
    """

    frequency: FloatArray
    reference: np.ndarray
    weight: FloatArray

    @classmethod
    def of(
        cls,
        block: Block,
        grid: Grid,
        geometry: Geometry,
        mass: FloatArray,
        per_mass: FloatArray,
        power: Callable[[FloatArray], FloatArray],
        ell_limber: float,
    ) -> Self:
        """`per_mass`, of shape (2, intervals), turns an n(z) into density and into distortion."""
        width, low = np.diff(grid.z_edges), ell_limber > ELL
        frequency = 2 * np.pi / _PERIOD * (np.arange(round(_PERIOD / 2 / width[0])) + 0.5)
        mean = mass @ grid.z_mid
        distance, per_z, density, distortion = (
            np.interp((mean[block.first] + mean[block.second]) / 2, grid.z_mid, row)[:, None, None]
            for row in (geometry.distance[0, 0], geometry.depth[0, 0] / width, *per_mass)
        )
        along, across = frequency[:, None] / per_z, (ELL[low] + 0.5) / distance
        k = np.hypot(along, across)
        fields = np.array(np.broadcast_arrays(density, -distortion * (along / k) ** 2))
        excess = fields[:, None] * fields * power(k.ravel()).reshape(k.shape)
        excess[0, 0] -= density**2 * power(across.ravel()).reshape(across.shape)
        weight = excess * 2 / (_PERIOD * per_z * distance**2) @ block.transform[low]
        reference = mass @ np.exp(1j * np.outer(grid.z_mid, frequency))
        return cls(frequency, reference, np.moveaxis(weight, (0, 1), (2, 3)).copy())

    def waves(self, z_mid: FloatArray) -> FloatArray:
        """Return the cosines and sines, in turn, with shape (intervals, 2 * waves)."""
        return np.exp(1j * np.outer(z_mid, self.frequency)).view(np.float64)

    def __call__(self, block: Block, mass: FloatArray, waves: FloatArray) -> FloatArray:
        """Return shape (pairs, batch, 4 * angles), for `mass` of shape (bins, batch, intervals)."""
        change = (mass @ waves).view(np.complex128) - self.reference[:, None]
        shared = (change[block.first] * change[block.second].conj()).real.copy()
        return shared @ self.weight.reshape(*self.weight.shape[:2], -1)
