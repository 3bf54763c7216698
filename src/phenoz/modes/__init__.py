"""Compressing an ensemble of n(z) to a few parameters."""

from phenoz.modes.compression import Compression, Discarded, compress, compress_ensemble
from phenoz.modes.prior import Modes, ShiftStretch, shift_stretch

__all__ = [
    "Compression",
    "Discarded",
    "Modes",
    "ShiftStretch",
    "compress",
    "compress_ensemble",
    "shift_stretch",
]
