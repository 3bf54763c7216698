"""What a covariance needs of each bin: its density and its shape noise."""

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.pipeline.products import Products

ARCMIN2_PER_DEG2 = 3600


def survey_columns(products: Products) -> dict[str, FloatArray]:
    """Return those that are known (Heymans et al. 2012; with a response, Gatti et al. 2021)."""
    wide, shear_weight = products.config.wide, products.by_bin("shear_weight")
    columns: dict[str, FloatArray] = {}
    if wide.area_deg2 is not None:
        effective = shear_weight**2 / products.by_bin("shear_weight_squared")
        columns["n_eff_arcmin2"] = effective / (wide.area_deg2 * ARCMIN2_PER_DEG2)
    if wide.shapes is not None:
        squared = ratio(products.by_bin("shape_squared"), products.by_bin("shape_weight_squared"))
        columns["shape_noise"] = np.sqrt(squared / 2) * shear_weight / products.by_bin("weight")
    return columns
