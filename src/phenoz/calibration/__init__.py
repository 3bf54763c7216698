"""From cells and redshifts to tomographic bins and their n(z)."""

from phenoz.calibration.estimator import DES, Calibration, Estimator, calibrate
from phenoz.calibration.redshifts import Redshifts, redshift_grid
from phenoz.calibration.sample import CalibrationSample, Injections
from phenoz.calibration.tomography import NO_BIN, Binning, EqualCounts, OneBin, Vote

__all__ = [
    "DES",
    "NO_BIN",
    "Binning",
    "Calibration",
    "CalibrationSample",
    "EqualCounts",
    "Estimator",
    "Injections",
    "OneBin",
    "Redshifts",
    "Vote",
    "calibrate",
    "redshift_grid",
]
