"""Large-scale structure, the galaxies that follow it, and the shear that it causes.

The density is lognormal, in independent redshift shells on flat, periodic patches of sky. The same
shells lens the sources behind them, in the Born approximation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from phenoz import matter
from phenoz.arrays import FloatArray, IntArray
from phenoz.mock.columns import normal, stream
from phenoz.mock.population import Z_MAX

#: The shells' depth in redshift.
SHELL_DEPTH = 0.05
SHELLS = round(Z_MAX / SHELL_DEPTH)
#: Shape (SHELLS + 1,): the redshifts between the shells, from 0 to 3.
SHELL_EDGES = SHELL_DEPTH * np.arange(SHELLS + 1)


ComplexArray = NDArray[np.complexfloating[Any, Any]]

#: Each shell lenses as a thin plane at its middle. The last redshift is the farthest source's.
PLANE_REDSHIFTS = np.append(SHELL_EDGES[:-1] + SHELL_DEPTH / 2, SHELL_EDGES[-1])
#: The nearest shells are corrected for their thickness, as for sources at this redshift.
THICK_SHELLS, TYPICAL_SOURCE = 3, 0.5


@dataclass(frozen=True)
class Patch:
    """A square of sky, cut from the corner of a periodic box, and its density field.

    Grids are indexed [y, x]. From the square's centre, x runs east and y north, in degrees.

    Attributes
    ----------
    seed, key
        The mock's seed and the patch's name, which together fix the field.
    ra, dec
        The centre, in degrees.
    pixel_deg
        The side of a pixel, in degrees.
    pixels, box_pixels
        Pixels along a side of the square, and of the box.
    """

    seed: int
    key: tuple[str, int]
    ra: float
    dec: float
    pixel_deg: float
    pixels: int
    box_pixels: int

    @property
    def area_deg2(self) -> float:
        """The square's area, in square degrees."""
        return (self.pixels * self.pixel_deg) ** 2

    def shell(self, index: int, *, bias: float = 1.0) -> FloatArray:
        """Return the overdensity between `SHELL_EDGES[index]` and the next edge.

        Its spectrum is `bias` squared times the matter's, averaged over pixels. Every bias is made
        from the same noise, so galaxies trace the matter, which has a bias of 1.

        Parameters
        ----------
        index
            The shell, counted from z = 0.
        bias
            The linear bias; 1 for the matter.

        Returns
        -------
        FloatArray
            Shape (pixels, pixels): the density over its mean, less one.
        """
        return self.box(index, bias=bias)[: self.pixels, : self.pixels]

    def box(self, index: int, *, bias: float = 1.0) -> FloatArray:
        """Return the overdensity of a `shell` over the whole periodic box.

        Parameters
        ----------
        index
            The shell, counted from z = 0.
        bias
            The linear bias; 1 for the matter.

        Returns
        -------
        FloatArray
            Shape (box_pixels, box_pixels).
        """
        size = self.box_pixels
        amplitude, variance = _gaussian_filter(index, size, self.pixel_deg, bias)
        noise = normal(stream(self.seed, "density", *self.key, index), size, size)
        gaussian = fft.irfft2(fft.rfft2(noise) * amplitude, s=noise.shape)
        return np.expm1(gaussian - variance / 2)

    def to_sky(self, x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return right ascension and declination, by Lambert's equal-area projection.

        Parameters
        ----------
        x, y
            Shape (objects,): degrees east and north of the patch's centre.

        Returns
        -------
        ra, dec : FloatArray
            Shape (objects,), in degrees.
        """
        x, y, dec = np.radians(x), np.radians(y), np.radians(self.dec)
        squared = x * x + y * y
        along, across = 1 - squared / 2, np.sqrt(1 - squared / 4)
        outward = along * np.cos(dec) - across * y * np.sin(dec)
        polar = along * np.sin(dec) + across * y * np.cos(dec)
        ra = self.ra + np.degrees(np.arctan2(across * x, outward))
        return ra % 360, np.degrees(np.arcsin(polar))


class Placer:
    """Puts objects on patches of sky, following their density fields.

    Parameters
    ----------
    patches
        They must have equal numbers of pixels.
    bias
        The galaxy bias; 0 spreads galaxies evenly.
    """

    def __init__(self, patches: Sequence[Patch], bias: float) -> None:
        self._patches, self._bias = patches, bias
        self._shape = (len(patches), patches[0].pixels, patches[0].pixels)
        self._pixel_deg = np.array([patch.pixel_deg for patch in patches])
        self._even = np.cumsum(np.broadcast_to(self._pixel_deg[:, None, None] ** 2, self._shape))
        self._clustered: dict[int, FloatArray] = {}

    def shell_density(self) -> FloatArray:
        """Return 1 + each shell's mean overdensity over the patches, of shape (shells,)."""
        return np.array([self._cumulative(shell)[-1] for shell in range(SHELLS)]) / self._even[-1]

    def place(self, rng: np.random.Generator, z: FloatArray) -> tuple[IntArray, FloatArray]:
        """Choose a position for each object.

        Parameters
        ----------
        rng
            The source of randomness.
        z
            Shape (objects,): their redshifts. Those at 0, which are stars, are unclustered.

        Returns
        -------
        patch : IntArray
            Shape (objects,): the index of each one's patch.
        position : FloatArray
            Shape (2, objects): degrees east and north of that patch's centre, for `Patch.to_sky`.
        """
        quantile, within = rng.random(len(z)), rng.random((2, len(z)))
        shells = np.where(z > 0, np.minimum(z / SHELL_DEPTH, SHELLS - 1), -1).astype(np.int8)
        if not self._bias:
            shells[:] = -1
        # Sorted look-ups stay in the cache.
        order = np.argsort(shells + quantile / 2)
        present, starts = np.unique(shells[order], return_index=True)
        pixel = np.empty(len(z), np.intp)
        for shell, rows in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
            cumulative = self._cumulative(shell)
            pixel[rows] = np.searchsorted(cumulative[:-1], quantile[rows] * cumulative[-1])
        patch, row, column = np.unravel_index(pixel, self._shape)
        offset = np.array([column, row]) + within - self._shape[1] / 2
        return patch, offset * self._pixel_deg[patch]

    def to_sky(self, patch: IntArray, position: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the right ascension and declination of objects on any of the patches.

        Parameters
        ----------
        patch, position
            As `place` returns them.

        Returns
        -------
        ra, dec : FloatArray
            Shape (objects,), in degrees.
        """
        ra, dec = np.empty((2, len(patch)))
        for index, each in enumerate(self._patches):
            inside = patch == index
            ra[inside], dec[inside] = each.to_sky(*position[:, inside])
        return ra, dec

    def _cumulative(self, shell: int) -> FloatArray:
        if shell < 0 or not self._bias:
            return self._even
        if shell not in self._clustered:
            weights = [
                patch.pixel_deg**2 * (1 + patch.shell(shell, bias=self._bias))
                for patch in self._patches
            ]
            self._clustered[shell] = np.cumsum(weights, dtype=np.float64)
        return self._clustered[shell]


class ShearField:
    """The shear of sources at any redshift behind a patch.

    Parameters
    ----------
    patch
        Its shells are all drawn and transformed here, once.
    """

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
        """Return g1 + i g2 along the patch's own axes.

        Parameters
        ----------
        x, y
            Shape (objects,): degrees east and north of the patch's centre.
        z
            Shape (objects,): the sources' redshifts.

        Returns
        -------
        ComplexArray
            Shape (objects,).
        """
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
        """Return g1 + i g2 as TreeCorr takes it: g1 > 0 east-west, g2 > 0 northwest-southeast.

        Parameters
        ----------
        x, y
            Shape (objects,): degrees east and north of the patch's centre.
        z
            Shape (objects,): the sources' redshifts.

        Returns
        -------
        ComplexArray
            Shape (objects,).
        """
        patch = self._patch
        ra, dec = np.radians(patch.to_sky(x, y))
        half_ra, centre = (ra - np.radians(patch.ra)) / 2, np.radians(patch.dec)
        # The angle from the patch's axes, carried along a great circle, to local east and north.
        turn = 2 * np.arctan(
            np.tan(half_ra) * np.sin((dec + centre) / 2) / np.cos((dec - centre) / 2)
        )
        return np.conj(self.on_grid(x, y, z) * np.exp(-2j * turn))


def _mode_frequency(size: int, *, half: bool) -> FloatArray:
    """Return the cycles per pixel of a box's Fourier modes, or of a real transform's `half`."""
    frequency = np.hypot(fft.fftfreq(size)[:, None], (fft.rfftfreq if half else fft.fftfreq)(size))
    # The box's mean stands for all longer waves, whose mean frequency this is.
    frequency[0, 0] = 0.38 / size
    return frequency


@lru_cache(maxsize=5 * SHELLS)
def _gaussian_filter(
    index: int, size: int, pixel_deg: float, bias: float
) -> tuple[FloatArray, float]:
    """Return the filter that turns white noise into a shell's ln(density), and its variance."""
    near, far = matter.comoving_distance(SHELL_EDGES[index : index + 2])
    z = SHELL_EDGES[index] + SHELL_DEPTH / 2
    pixel_mpc = matter.comoving_distance(z) * np.radians(pixel_deg)
    along_y, along_x = fft.fftfreq(size)[:, None], fft.rfftfreq(size)
    frequency = _mode_frequency(size, half=True)
    nodes = np.geomspace(frequency[0, 0], 0.71, 200)
    power = np.interp(frequency, nodes, matter.power(2 * np.pi * nodes / pixel_mpc, z))
    window = np.sinc(along_y) * np.sinc(along_x)
    # Limber: a shell of depth L has the two-dimensional spectrum P / L.
    per_mode = bias**2 * power * window**2 / ((far - near) * pixel_mpc**2)
    correlation = np.log1p(np.maximum(fft.irfft2(per_mode, s=(size, size)), -0.99))
    spectrum = np.maximum(fft.rfft2(correlation).real, 0)
    variance = fft.irfft2(spectrum, s=(size, size))[0, 0]
    return np.sqrt(spectrum).astype(np.float32), float(variance)


def _shell_shears(patch: Patch) -> Iterator[ComplexArray]:
    """Yield the shear that each shell gives to sources infinitely far behind it."""
    z = PLANE_REDSHIFTS[:-1]
    depth = np.diff(matter.comoving_distance(SHELL_EDGES))
    poisson = 1.5 * matter.OMEGA_M / matter.hubble_distance(0.0) ** 2
    strength = poisson * (1 + z) * matter.comoving_distance(z) * depth
    multipole = 360 / patch.pixel_deg * _mode_frequency(patch.box_pixels, half=False)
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
