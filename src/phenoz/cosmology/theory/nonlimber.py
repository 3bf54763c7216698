"""What Limber's approximation leaves out of clustering, by FFTLog (Fang et al. 2020).

On large scales the density is linear, and the exact C_l is an integral over k of two Bessel
transforms. Its excess over Limber's value is found once, at a reference point, and added.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import loggamma

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.blocks import Block
from phenoz.cosmology.theory.boltzmann import CambSpectra
from phenoz.cosmology.theory.parameters import Parameters
from phenoz.cosmology.theory.radial import Geometry, Grid
from phenoz.cosmology.theory.tables import ELL, N_ELL, Tables

ELL_LIMBER = 200

_DISTANCE = np.geomspace(0.3, 3e5, 8192)
# The power of distance taken out before the FFT. Both Mellin transforms converge for any value
# between 0 and 2, but at exactly 1 a pole meets a zero.
_TILT = 1.01


@dataclass(frozen=True, eq=False)
class Correction:
    """The excess of w(theta) over Limber's value, per sigma8 squared.

    `terms` has shape (2, 2, points). Its first two axes are the field of each lens bin: the
    density, which is multiplied by the bias, and the redshift-space distortion.
    """

    block: Block
    terms: FloatArray

    @classmethod
    def at(
        cls,
        reference: Parameters,
        spectra: CambSpectra,
        block: Block,
        grid: Grid,
        mass: FloatArray,
        *,
        non_limber: bool,
        rsd: bool,
    ) -> Self:
        """Compute it for lenses whose `mass` has shape (bins, intervals)."""
        tables = spectra.tables(reference)
        fields = _fields(tables, grid, mass)
        excess = np.zeros((2, 2, len(block.first), N_ELL))
        step = np.log(_DISTANCE[1] / _DISTANCE[0])
        for index, ell in enumerate(ELL[ELL < ELL_LIMBER]):
            k, transformed = bessel_transforms(_DISTANCE, fields, ell)
            weight = 2 / np.pi * step * k**3 * spectra.linear_power(reference, k)
            near, far = transformed[:, block.first], transformed[:, block.second]
            excess[..., index] = np.einsum("apk,bpk->abp", near * weight, far)
            weight = step * spectra.linear_power(reference, (ell + 0.5) / _DISTANCE) / _DISTANCE
            excess[0, 0, :, index] -= (fields[0, block.first] * fields[0, block.second]) @ weight
        wanted = np.array([[non_limber, rsd], [rsd, rsd]])[..., None]
        return cls(block, wanted * block.pick(excess @ block.transform) / tables.sigma8**2)

    def __call__(self, bias: FloatArray, sigma8: FloatArray) -> FloatArray:
        """Return the excess, of shape (batch, points), given `bias` of shape (batch, bins)."""
        near, far = (
            bias[:, bins[self.block.pair]] for bins in (self.block.first, self.block.second)
        )
        (densities, near_density), (far_density, distortions) = self.terms
        total = near * (far * densities + near_density) + far * far_density + distortions
        return sigma8[:, None] ** 2 * total


def _fields(tables: Tables, grid: Grid, mass: FloatArray) -> FloatArray:
    """Return the kernels of density and of distortion, with shape (2, bins, distances)."""
    geometry = Geometry.of(tables, grid)
    log_growth = CubicSpline(np.log1p(grid.z_nodes), np.log(tables.growth[0]))
    density = geometry.density(mass)[0] * np.exp(log_growth(np.log1p(grid.z_mid)))
    rate = -log_growth(np.log1p(grid.z_mid), 1)
    kernels = np.pad([density, -rate * density], ((0, 0), (0, 0), (1, 0)))
    distance = np.pad(geometry.distance[0, 0], (1, 0))
    return np.nan_to_num(CubicSpline(distance, kernels, axis=-1, extrapolate=False)(_DISTANCE))


def bessel_transforms(
    distance: FloatArray, fields: FloatArray, ell: float
) -> tuple[FloatArray, FloatArray]:
    """Integrate `fields[0]` times j_l(k r), and `fields[1]` times j_l''(k r), over r.

    `distance` is evenly spaced in its logarithm, and `fields` has shape (2, bins, distances).
    Returns k, and the integrals with the shape of `fields`.
    """
    count, step = len(distance), np.log(distance[1] / distance[0])
    k = (ell + 1) / distance[::-1]
    frequency = 2 * np.pi * np.fft.rfftfreq(count, step)
    power = _TILT + 1j * frequency
    mellin = np.array(
        [_mellin(ell, power), (power - 1) * (power - 2) * _mellin(ell, power - 2)]
    ) * (k[0] * distance[0]) ** (-1j * frequency)
    # Damp the highest quarter of the frequencies, which would ring.
    mellin *= np.sin(np.pi / 2 * np.minimum(4 * (1 - frequency / frequency[-1]), 1)) ** 2
    series = np.fft.rfft(fields * distance ** (1 - _TILT))
    return k, np.fft.irfft(np.conj(series * mellin[:, None]), count) / k**_TILT


def _mellin(ell: float, power: np.ndarray) -> np.ndarray:
    """Return the integral of x^(power - 1) j_l(x) over all x."""
    ratio = loggamma((ell + power) / 2) - loggamma((3 + ell - power) / 2)
    return np.sqrt(np.pi) / 4 * np.exp(power * np.log(2) + ratio)
