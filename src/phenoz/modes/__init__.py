"""Compressing an ensemble of n(z) to a few parameters."""

from phenoz.modes.compression import Compression, Discarded, compress
from phenoz.modes.prior import Modes, ShiftStretch, shift_stretch

__all__ = ["Compression", "Discarded", "Modes", "ShiftStretch", "compress", "shift_stretch"]
