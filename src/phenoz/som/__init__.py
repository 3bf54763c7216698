"""Self-organizing maps of galaxy photometry: metrics, training and assignment.

Start from `SOM.train` and `SOM.assign`. This package loads with NumPy and Numba alone.
"""

from phenoz.photometry import observed_bands, physical_colours
from phenoz.som.map import SOM, check_fit, misfit
from phenoz.som.metrics import DES_ASSIGNMENT, NO_CELL, SOMF, Chi2, Metric
from phenoz.som.redshift_band import RedshiftBand, without_redshift
from phenoz.som.rescaling import assign_rescaled

__all__ = [
    "DES_ASSIGNMENT",
    "NO_CELL",
    "SOM",
    "SOMF",
    "Chi2",
    "Metric",
    "RedshiftBand",
    "assign_rescaled",
    "check_fit",
    "misfit",
    "observed_bands",
    "physical_colours",
    "without_redshift",
]
