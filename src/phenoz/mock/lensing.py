"""Cosmic shear from a patch's density shells, in the Born approximation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.mock.density import SHELL_DEPTH, SHELL_EDGES, SHELLS, Patch, mode_frequency
from phenoz.mock.streams import stream

ComplexArray = NDArray[np.complexfloating[Any, Any]]

#: Each shell lenses as a thin plane at its middle. The last redshift is the farthest source's.
PLANE_REDSHIFTS = np.append(SHELL_EDGES[:-1] + SHELL_DEPTH / 2, SHELL_EDGES[-1])
#: The nearest shells are corrected for their thickness, as for sources at this redshift.
THICK_SHELLS, TYPICAL_SOURCE = 3, 0.5


class ShearField:
    """The shear of sources at any redshift behind a patch."""

    def __init__(self, patch: Patch) -> None:
        self._patch = patch
        self._distance = matter.comoving_distance(PLANE_REDSHIFTS)
        # The shear of sources on each plane: the sum of deflections * (1 - near / far).
        self._grids = np.zeros((SHELLS + 1, patch.pixels, patch.pixels), np.complex64)
        total, moment = np.zeros((2, patch.pixels, patch.pixels), np.complex64)
        distance = self._distance.tolist()
        for index, shear in enumerate(_shell_shears(patch)):
            total += shear
            moment += distance[index] * shear
            self._grids[index + 1] = total - moment * (1 / distance[index + 1])

    def on_grid(self, x: FloatArray, y: FloatArray, z: FloatArray) -> ComplexArray:
        """Return g1 + i g2 along the patch's own axes, at positions in degrees from its centre."""
        patch = self._patch
        column, row = (
            (along / patch.pixel_deg + patch.pixels / 2).astype(np.intp).clip(0, patch.pixels - 1)
            for along in (x, y)
        )
        # Between two planes, the shear is linear in 1 / distance.
        distance = matter.comoving_distance(np.maximum(z, PLANE_REDSHIFTS[0]))
        place = np.interp(-1 / distance, -1 / self._distance, np.arange(SHELLS + 1))
        near = np.minimum(place.astype(np.intp), SHELLS - 1)
        before, after = self._grids[near, row, column], self._grids[near + 1, row, column]
        return before + (place - near) * (after - before)

    def on_sky(self, x: FloatArray, y: FloatArray, z: FloatArray) -> ComplexArray:
        """Return g1 + i g2 as TreeCorr takes it: g1 > 0 east-west, g2 > 0 northwest-southeast."""
        patch = self._patch
        ra, dec = np.radians(patch.to_sky(x, y))
        half_ra, centre = (ra - np.radians(patch.ra)) / 2, np.radians(patch.dec)
        # The angle from the patch's axes, carried along a great circle, to local east and north.
        turn = 2 * np.arctan(
            np.tan(half_ra) * np.sin((dec + centre) / 2) / np.cos((dec - centre) / 2)
        )
        return np.conj(self.on_grid(x, y, z) * np.exp(-2j * turn))


def _shell_shears(patch: Patch) -> Iterator[ComplexArray]:
    """Yield the shear that each shell gives to sources infinitely far behind it."""
    z = PLANE_REDSHIFTS[:-1]
    depth = np.diff(matter.comoving_distance(SHELL_EDGES))
    poisson = 1.5 * matter.OMEGA_M / matter.hubble_distance(0.0) ** 2
    strength = poisson * (1 + z) * matter.comoving_distance(z) * depth
    multipole = 360 / patch.pixel_deg * mode_frequency(patch.box_pixels, half=False)
    kernel = _kaiser_squires(multipole)
    # The box's mean stands for all longer waves, which shear it in some direction.
    phases = stream(patch.seed, "mean shear", *patch.key).random(SHELLS)
    for index in range(SHELLS):
        modes = fft.fft2(patch.box(index)) * kernel
        modes[0, 0] *= np.exp(2j * np.pi * phases[index])
        if index < THICK_SHELLS:
            modes *= _thickness_filter(index, multipole)
        shear = fft.ifft2(modes, overwrite_x=True)
        yield float(strength[index]) * shear[: patch.pixels, : patch.pixels]


def _kaiser_squires(multipole: FloatArray) -> ComplexArray:
    """Return the filter from convergence to shear (Kaiser & Squires 1993), on a square of modes.

    It undoes two smoothings by a pixel: a shell's own, and that of giving every galaxy the value
    of its pixel. It also weakens the longest waves as the sphere does, with `multipole` = l + 1/2.
    """
    along_x = fft.fftfreq(len(multipole))
    along_y = along_x[:, None]
    window = np.sinc(along_y) * np.sinc(along_x)
    squared = np.maximum(multipole, 1.5) ** 2
    sphere = np.sqrt((squared - 9 / 4) * (squared - 1 / 4)) / squared
    return (np.exp(2j * np.arctan2(along_y, along_x)) * sphere / window**2).astype(np.complex64)


def _thickness_filter(index: int, multipole: FloatArray) -> FloatArray:
    """Return the filter that gives a plane the Limber integral through its shell.

    An angle spans very different lengths at the front and the back of a nearby shell.
    """
    steps = 15
    z = SHELL_EDGES[index] + SHELL_DEPTH * (np.arange(steps)[:, None] + 0.5) / steps
    distance, nodes = matter.comoving_distance(z), np.geomspace(multipole.min(), multipole.max())
    efficiency = (1 + z) * (1 - distance / matter.comoving_distance(TYPICAL_SOURCE))
    power = efficiency**2 * matter.hubble_distance(z) * matter.power(nodes / distance, z)
    return np.interp(multipole, nodes, np.sqrt(power.mean(axis=0) / power[steps // 2]))
