"""Self-organizing maps of galaxy photometry: metrics, training and assignment."""

from phenoz.som.fit import check_fit, misfit
from phenoz.som.grid import NO_CELL
from phenoz.som.map import SOM
from phenoz.som.metrics import DES_ASSIGNMENT, SOMF, Chi2, Metric
from phenoz.som.photometry import observed_bands, physical_colours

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
