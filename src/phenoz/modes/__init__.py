"""Compressing an ensemble of n(z) to a few parameters."""

from phenoz.modes.values import Modes, ShiftStretch

__all__ = ["Modes", "ShiftStretch"]
