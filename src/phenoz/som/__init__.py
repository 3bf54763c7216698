"""Self-organizing maps of galaxy photometry: metrics, training and assignment.

Start from `SOM.train` and `SOM.assign`. This package loads with NumPy and Numba alone.

A map may have any shape and any number of bands. With fluxes and errors of shape (galaxies, 4):

    som = SOM.train(flux, flux_err, shape=(32, 32), seed=1, bands=["g", "r", "i", "z"])
    cells = som.assign(flux, flux_err)

A flux that is masked or not finite is missing, but zero and negative fluxes are data. The maps know
no markers such as -99, which `phenoz.catalog` translates. A signal-to-noise ratio above 10⁹ counts
as 10⁹.

Equation numbers are those of Campos et al. (2024).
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
