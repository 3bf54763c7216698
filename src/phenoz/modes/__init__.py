"""Compressing an ensemble of n(z) to a few parameters.

`compress` finds the modes that a data vector can see, and `AmplitudePrior` is the prior on their
amplitudes. `shift_stretch` gives the prior on a shift and a stretch of each bin instead, and
`covariance_with_m` joins the shear biases to either.
"""

from phenoz.modes.compression import (
    Compression,
    Discarded,
    compress,
    compress_ensemble,
    learn_modes,
)
from phenoz.modes.prior import (
    JOINT,
    SCORES,
    AmplitudePrior,
    Modes,
    ShiftStretch,
    covariance_with_m,
    shift_stretch,
)

__all__ = [
    "JOINT",
    "SCORES",
    "AmplitudePrior",
    "Compression",
    "Discarded",
    "Modes",
    "ShiftStretch",
    "compress",
    "compress_ensemble",
    "covariance_with_m",
    "learn_modes",
    "shift_stretch",
]
