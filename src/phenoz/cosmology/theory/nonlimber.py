"""What Limber's approximation leaves out of clustering, by FFTLog (Fang et al. 2020).

On large scales the density is linear, and the exact C_l is an integral over k of two Bessel
transforms. Its excess over Limber's value is found once, at a reference point, with its
first two orders in a change of the lenses' n(z).

Limber's approximation lets every ripple of an n(z) add to its clustering, though on large angles
the density does not change across one. The term is small, so a flat slab at each pair's mean
redshift gives it well enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.special import loggamma

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.blocks import Block
from phenoz.cosmology.theory.boltzmann import CambSpectra
from phenoz.cosmology.theory.parameters import Parameters
from phenoz.cosmology.theory.spectra import ELL, N_ELL, Tables
from phenoz.cosmology.theory.tracers import Geometry, Grid

#: The slab repeats after this much redshift.
_PERIOD = 2.0
#: From this multipole on, Limber's approximation is used as it is.
ELL_LIMBER = 200

_DISTANCE = np.geomspace(0.3, 3e5, 8192)
# The power of distance taken out before the FFT. Both Mellin transforms converge for any value
# between 0 and 2, but at exactly 1 a pole meets a zero.
_TILT = 1.01


@dataclass(frozen=True, eq=False)
class SecondOrderNonLimber:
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

    def waves(self, z_mid: FloatArray) -> FloatArray:
        """Return the cosines and sines at `z_mid`, in turn, with shape (intervals, 2 * waves)."""
        return np.exp(1j * np.outer(z_mid, self.frequency)).view(np.float64)

    def __call__(self, block: Block, mass: FloatArray, waves: FloatArray) -> FloatArray:
        """Return shape (pairs, batch, 4 * angles), for `mass` of shape (bins, batch, intervals)."""
        change = (mass @ waves).view(np.complex128) - self.reference[:, None]
        shared = (change[block.first] * change[block.second].conj()).real.copy()
        return shared @ self.weight.reshape(*self.weight.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class NonLimberCorrection:
    """The excess of clustering over Limber's value.

    Attributes
    ----------
    block, z_mid
        The points of clustering, and the middles of the intervals of redshift.
    offset
        Shape (2, 2, points): the excess, less the slopes times the reference's n(z). The first two
        axes are the field of each lens bin: the density, which is multiplied by the bias, and the
        redshift-space distortion.
    slopes
        Shape (2, pairs, intervals, 2, 2, angles): its derivatives by the mass at `z_mid` of the
        first bin of each pair, and of the second.
    second_order, waves
        The second order, and its waves at `z_mid`.
    scale
        Shape (2, 2, 1): 1 / sigma8 squared for the terms that are wanted, and otherwise 0.
    """

    block: Block
    offset: FloatArray
    z_mid: FloatArray
    slopes: FloatArray
    second_order: SecondOrderNonLimber
    waves: FloatArray
    scale: FloatArray

    def on(self, grid: Grid) -> Self:
        """Return the correction for an n(z) on another grid."""
        slopes = make_interp_spline(self.z_mid, self.slopes, k=1, axis=2)
        return replace(
            self,
            z_mid=grid.z_mid,
            slopes=slopes(np.minimum(grid.z_mid, self.z_mid[-1])),
            waves=self.second_order.waves(grid.z_mid),
        )

    def __call__(self, bias: FloatArray, sigma8: FloatArray, mass: FloatArray) -> FloatArray:
        """Return the excess of clustering.

        Parameters
        ----------
        bias
            Shape (batch or 1, bins).
        sigma8
            Shape (batch or 1,).
        mass
            Shape (batch or 1, bins, intervals): the probability in each interval.

        Returns
        -------
        ndarray
            Shape (batch, points).
        """
        block, mass = self.block, mass.swapaxes(0, 1)
        near, far = (bias[:, bins[block.pair]] for bins in (block.first, block.second))
        change = _linear(self.slopes, block, mass) + self.second_order(block, mass, self.waves)
        terms = self.scale * (self.offset + _points(block, change))
        (densities, near_density), (far_density, distortions) = np.moveaxis(terms, 0, 2)
        total = near * (far * densities + near_density) + far * far_density + distortions
        return sigma8[:, None] ** 2 * total


def non_limber_correction(
    reference: Parameters,
    spectra: CambSpectra,
    block: Block,
    grid: Grid,
    mass: FloatArray,
    *,
    non_limber: bool,
    rsd: bool,
) -> NonLimberCorrection:
    """Compute the excess of clustering over Limber's value, and its response to the n(z).

    Parameters
    ----------
    reference
        The cosmology at which it is exact.
    spectra
        CAMB, for the linear power there.
    block, grid
        The points of clustering, and the intervals of redshift.
    mass
        Shape (bins, intervals): the lenses' n(z) there, as probability in each interval.
    non_limber, rsd
        Whether to include the density's own term, and those of redshift-space distortions.

    Returns
    -------
    NonLimberCorrection
        A function of the biases, sigma8 and the n(z).
    """
    tables = spectra.tables(reference)
    geometry = Geometry.from_tables(tables, grid)
    per_mass, distance = _field_per_mass(tables, grid), geometry.distance[0, 0]
    fields = _resampled(distance, per_mass[:, None] * geometry.density(mass)[0])
    power = partial(spectra.linear_power, reference)
    excess = np.zeros((2, 2, len(block.first), N_ELL))
    response = np.zeros((2, 2, *mass.shape, N_ELL))
    for index, ell in enumerate(ELL[ELL < ELL_LIMBER]):
        excess[..., index], response[..., index] = _excess(fields, block, ell, power, distance)

    scale = np.array([[non_limber, rsd], [rsd, rsd]])[..., None] / tables.sigma8**2
    response = np.einsum("az,abnzt->nzabt", per_mass, response @ block.transform)
    slopes = np.array([response[block.second], response[block.first].swapaxes(2, 3)])
    offset = block.pick(excess @ block.transform)
    offset -= _points(block, _linear(slopes, block, mass[:, None]))[0]
    second_order = _second_order(block, grid, geometry, mass, per_mass, power)
    return NonLimberCorrection(
        block, offset, grid.z_mid, slopes, second_order, second_order.waves(grid.z_mid), scale
    )


def _second_order(
    block: Block,
    grid: Grid,
    geometry: Geometry,
    mass: FloatArray,
    per_mass: FloatArray,
    power: Callable[[FloatArray], FloatArray],
) -> SecondOrderNonLimber:
    """`per_mass`, of shape (2, intervals), turns an n(z) into density and into distortion."""
    width, low = np.diff(grid.z_edges), ELL < ELL_LIMBER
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
    return SecondOrderNonLimber(frequency, reference, np.moveaxis(weight, (0, 1), (2, 3)).copy())


def _linear(slopes: FloatArray, block: Block, mass: FloatArray) -> FloatArray:
    """Return shape (pairs, batch, 4 * angles), for `mass` of shape (bins, batch, intervals)."""
    sides = mass[np.array([block.first, block.second])]
    return (sides @ slopes.reshape(*slopes.shape[:3], -1)).sum(axis=0)


def _points(block: Block, values: FloatArray) -> FloatArray:
    """Turn shape (pairs, batch, 4 * angles) into (batch, 2, 2, points)."""
    return block.pick(np.moveaxis(values.reshape(*values.shape[:2], 2, 2, -1), 0, 3))


def _excess(
    fields: FloatArray,
    block: Block,
    ell: float,
    power: Callable[[FloatArray], FloatArray],
    distance: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return one multipole's excess, of shape (2, 2, pairs), and its response.

    The response, of shape (2, 2, bins, distances), is the excess between a thin shell of the first
    field at each `distance` and the second field of each bin. The Bessel transform is its own
    adjoint, so this costs two more.
    """
    step = np.log(_DISTANCE[1] / _DISTANCE[0])
    k, transformed = bessel_transforms(_DISTANCE, fields, ell)
    weighted = 2 / np.pi * k**2 * power(k) * transformed
    near, far = weighted[:, block.first], transformed[:, block.second]
    excess = np.einsum("apk,bpk->abp", near * (step * k), far)
    limber = fields[0] * power((ell + 0.5) / _DISTANCE) / _DISTANCE**2
    excess[0, 0] -= (limber[block.first] * fields[0, block.second]) @ (step * _DISTANCE)

    _, back = bessel_transforms(k, weighted.reshape(1, -1, len(k)), ell)
    response = back.reshape(2, *fields.shape)
    response[0, 0] -= limber
    place = np.log(distance / _DISTANCE[0]) / step
    below = place.astype(np.intp)
    low, high = response[..., below], response[..., below + 1]
    return excess, low + (place - below) * (high - low)


def _field_per_mass(tables: Tables, grid: Grid) -> FloatArray:
    """Return what turns an n(z) into density and into distortion, with shape (2, intervals)."""
    log_growth = CubicSpline(np.log1p(grid.z_nodes), np.log(tables.growth[0]))
    growth = np.exp(log_growth(np.log1p(grid.z_mid)))
    return np.array([growth, growth * log_growth(np.log1p(grid.z_mid), 1)])


def _resampled(distance: FloatArray, kernels: FloatArray) -> FloatArray:
    """Return kernels of shape (2, bins, intervals) at the distances of the FFT."""
    spline = CubicSpline(
        np.pad(distance, (1, 0)),
        np.pad(kernels, ((0, 0), (0, 0), (1, 0))),
        axis=-1,
        extrapolate=False,
    )
    return np.nan_to_num(spline(_DISTANCE))


def bessel_transforms(
    distance: FloatArray, fields: FloatArray, ell: float
) -> tuple[FloatArray, FloatArray]:
    """Integrate one field times j_l(k r), and another times j_l''(k r), over r.

    Parameters
    ----------
    distance
        Shape (distances,): r, evenly spaced in its logarithm.
    fields
        Shape (2, bins, distances), or (1, bins, distances) if the two are the same.
    ell
        The multipole.

    Returns
    -------
    k : ndarray
        Shape (distances,), in the inverse of the unit of `distance`.
    integrals : ndarray
        Shape (2, bins, distances), at each `k`.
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
