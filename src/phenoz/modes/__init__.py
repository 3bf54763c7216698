"""Compressing an ensemble of n(z) to a few parameters."""

from phenoz.modes.compression import Compression, Discarded, compress
from phenoz.modes.shifts import shift_stretch
from phenoz.modes.values import Modes, ShiftStretch

__all__ = ["Compression", "Discarded", "Modes", "ShiftStretch", "compress", "shift_stretch"]
