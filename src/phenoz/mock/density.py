"""Large-scale structure: independent lognormal redshift shells on flat, periodic patches of sky."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from phenoz import matter
from phenoz.arrays import FloatArray, IntArray
from phenoz.mock.spectra import Z_MAX
from phenoz.mock.streams import normal, stream

SHELL_DEPTH = 0.05
SHELLS = round(Z_MAX / SHELL_DEPTH)
SHELL_EDGES = SHELL_DEPTH * np.arange(SHELLS + 1)


@dataclass(frozen=True)
class Patch:
    """A square of sky, cut from the corner of a periodic box, and its density field.

    Grids are indexed [y, x]. From the square's centre, x runs east and y north, in degrees.
    """

    #: With `key`, fixes the field.
    seed: int
    key: tuple[str, int]
    #: The centre, in degrees.
    ra: float
    dec: float
    pixel_deg: float
    #: Pixels along a side of the square, and of the box.
    pixels: int
    box_pixels: int

    @property
    def area_deg2(self) -> float:
        """The square's area."""
        return (self.pixels * self.pixel_deg) ** 2

    def shell(self, index: int, *, bias: float = 1.0) -> FloatArray:
        """Return the overdensity between `SHELL_EDGES[index]` and the next edge.

        Its spectrum is `bias` squared times the matter's, averaged over pixels. Every bias is made
        from the same noise, so galaxies trace the matter, which has a bias of 1.
        """
        return self.box(index, bias=bias)[: self.pixels, : self.pixels]

    def box(self, index: int, *, bias: float = 1.0) -> FloatArray:
        """Return a shell over the whole periodic box."""
        size = self.box_pixels
        amplitude, variance = _gaussian_filter(index, size, self.pixel_deg, bias)
        noise = normal(stream(self.seed, "density", *self.key, index), size, size)
        gaussian = fft.irfft2(fft.rfft2(noise) * amplitude, s=noise.shape)
        return np.expm1(gaussian - variance / 2)

    def to_sky(self, x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return right ascension and declination, by Lambert's equal-area projection."""
        x, y, dec = np.radians(x), np.radians(y), np.radians(self.dec)
        squared = x * x + y * y
        along, across = 1 - squared / 2, np.sqrt(1 - squared / 4)
        outward = along * np.cos(dec) - across * y * np.sin(dec)
        polar = along * np.sin(dec) + across * y * np.cos(dec)
        ra = self.ra + np.degrees(np.arctan2(across * x, outward))
        return ra % 360, np.degrees(np.arcsin(polar))


class Placer:
    """Puts objects on patches with equal numbers of pixels, following their density fields.

    Parameters
    ----------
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
        """Return 1 + the mean overdensity of each shell over all the patches."""
        return np.array([self._cumulative(shell)[-1] for shell in range(SHELLS)]) / self._even[-1]

    def place(self, rng: np.random.Generator, z: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each object's patch, and (x, y) of shape (2, objects). z = 0 is unclustered."""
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


def mode_frequency(size: int, *, half: bool) -> FloatArray:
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
    frequency = mode_frequency(size, half=True)
    nodes = np.geomspace(frequency[0, 0], 0.71, 200)
    power = np.interp(frequency, nodes, matter.power(2 * np.pi * nodes / pixel_mpc, z))
    window = np.sinc(along_y) * np.sinc(along_x)
    # Limber: a shell of depth L has the two-dimensional spectrum P / L.
    per_mode = bias**2 * power * window**2 / ((far - near) * pixel_mpc**2)
    correlation = np.log1p(np.maximum(fft.irfft2(per_mode, s=(size, size)), -0.99))
    spectrum = np.maximum(fft.rfft2(correlation).real, 0)
    variance = fft.irfft2(spectrum, s=(size, size))[0, 0]
    return np.sqrt(spectrum).astype(np.float32), float(variance)
