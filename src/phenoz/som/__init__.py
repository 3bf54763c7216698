"""Self-organizing maps of galaxy photometry: metrics, training and assignment."""

from phenoz.photometry import observed_bands, physical_colours
from phenoz.som.fit import check_fit, misfit
from phenoz.som.map import SOM
from phenoz.som.metrics import DES_ASSIGNMENT, NO_CELL, SOMF, Chi2, Metric

__all__ = [
    "DES_ASSIGNMENT",
    "NO_CELL",
    "SOM",
    "SOMF",
    "Chi2",
    "Metric",
    "check_fit",
    "misfit",
    "observed_bands",
    "physical_colours",
]
