"""The two compressed forms of an ensemble."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray, IntArray

JOINT = -1


@dataclass(frozen=True, eq=False)
class Modes:
    """n = mean + sum of amplitudes times decoder (Giannini et al. 2025, Eq 11-12).

    Attributes
    ----------
    mean
        Shape (bins, n_z): the ensemble's mean, as probability in each interval.
    decoder, encoder
        Shape (modes, bins, n_z). Each of the decoder's rows sums to zero.
    bin
        Shape (modes,): the one bin, from 0, that a mode moves, or `JOINT`. A bin's modes are
        consecutive, the most important first.
    amplitudes
        Shape (draws, modes): the draws' own, of mean zero and unit variance. They are the prior.
    """

    z_edges: FloatArray
    mean: FloatArray
    decoder: FloatArray
    encoder: FloatArray
    bin: IntArray
    amplitudes: FloatArray

    @property
    def joint(self) -> bool:
        """Whether each mode moves all the bins."""
        return bool(np.all(self.bin == JOINT))

    @property
    def per_bin(self) -> IntArray:
        """How many modes move each bin."""
        moves = (self.bin[:, None] == np.arange(len(self.mean))) | (self.bin[:, None] == JOINT)
        return moves.sum(axis=0)

    @property
    def rank(self) -> IntArray:
        """Each mode's place, from 0, among its bin's modes or among the joint ones."""
        return np.arange(len(self.bin)) - np.searchsorted(self.bin, self.bin)

    def encode(self, mass: FloatArray) -> FloatArray:
        """Return the amplitudes, of shape (..., modes), of n(z) of shape (..., bins, n_z)."""
        return np.tensordot(mass - self.mean, self.encoder, ((-2, -1), (1, 2)))

    def decode(self, amplitudes: FloatArray) -> FloatArray:
        """Return the n(z) that amplitudes stand for. Negative tails stay unclipped."""
        return self.mean + np.tensordot(amplitudes, self.decoder, 1)


@dataclass(frozen=True, eq=False)
class ShiftStretch:
    """A normal prior for n'(z) = n(z̄ + (z - z̄ - shift) / stretch) / stretch (Eq 13-15).

    Attributes
    ----------
    mean
        Shape (2, bins): the shifts, then the stretches. A stretch above 1 broadens.
    covariance
        Of ``mean.ravel()``.
    """

    mean: FloatArray
    covariance: FloatArray

    @property
    def std(self) -> FloatArray:
        """The standard deviations, with the shape of `mean`."""
        return np.sqrt(np.diag(self.covariance)).reshape(self.mean.shape)
