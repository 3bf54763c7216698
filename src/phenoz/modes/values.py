"""The two compressed forms of an ensemble."""

from dataclasses import dataclass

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
