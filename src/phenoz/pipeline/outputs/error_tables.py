"""The errors, for ``summary.json``."""

from typing import Any

import numpy as np

from phenoz.nz import Ensemble
from phenoz.pipeline.findings import Findings
from phenoz.pipeline.products import Products

SUMMARIES = ("mean_z", "sigma68")
#: The error on a mean, over 1 + z, that each survey allows: the LSST DESC Science Requirements
#: Document (arXiv:1809.01669) and the Euclid Definition Study Report (arXiv:1110.3193).
SOURCE_REQUIREMENTS = {"LSST year 1": 0.002, "LSST year 10": 0.001, "Euclid": 0.002}
LENS_REQUIREMENTS = {"LSST year 1": 0.005, "LSST year 10": 0.003, "Euclid": 0.002}


def error_columns(ensemble: Ensemble) -> dict[str, Any]:
    """Return the errors that each bin's entry gains."""
    columns = {}
    for index, key in enumerate(SUMMARIES):
        columns[f"{key}_err"] = ensemble.summary_err[index]
        columns[f"{key}_quantiles"] = ensemble.summary_quantiles[:, index].T
    return columns


def error_summary(products: Products, findings: Findings) -> dict[str, Any]:
    """Return the budget, as signed roots of variances, and what goes with it."""
    config, nz, uncertainty = products.config, findings.nz, findings.uncertainty
    assert uncertainty is not None and findings.ensemble is not None
    roots = {name: np.sign(v) * np.sqrt(np.abs(v)) for name, v in uncertainty.budget.items()}
    required = LENS_REQUIREMENTS if config.is_lens else SOURCE_REQUIREMENTS
    covariance = findings.ensemble.summary_covariance
    return {
        "method": config.uncertainty.method,
        "realizations": uncertainty.ensemble.size,
        "points": uncertainty.points,
        "mean_z_covariance": covariance[: nz.n_bins, : nz.n_bins].tolist(),
        "budget": {
            key: {name: root[index].tolist() for name, root in roots.items()}
            for index, key in enumerate(SUMMARIES)
        },
        "requirements": {
            name: (limit * (1 + nz.mean)).tolist() for name, limit in required.items()
        },
        "bias_maps": [
            {"name": name, "measured": found.measured}
            | {
                key: getattr(found, key).tolist()
                for key in ("magnitude_edges", "z_edges", "matches", "bias", "scatter")
            }
            for name, found in products.bias_maps
        ],
    }
