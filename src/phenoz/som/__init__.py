"""Self-organizing maps of galaxy photometry: metrics, training and assignment."""

from phenoz.som.grid import NO_CELL
from phenoz.som.map import SOM
from phenoz.som.metrics import SOMF, Chi2, Metric
from phenoz.som.photometry import observed_bands, physical_colours

__all__ = ["NO_CELL", "SOM", "SOMF", "Chi2", "Metric", "observed_bands", "physical_colours"]
