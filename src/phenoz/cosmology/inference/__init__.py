"""From a data vector and a named model to a posterior, by a Fisher forecast or a chain.

Start from `build_analysis`, and give its result to `fisher_forecast` or `run_chain`.
"""

from phenoz.cosmology.inference.analysis import Analysis, build_analysis
from phenoz.cosmology.inference.chain import (
    ChainResult,
    FirstFit,
    emulator_source,
    first_fit,
    run_chain,
)
from phenoz.cosmology.inference.corrections import PsfTerms
from phenoz.cosmology.inference.fitting import (
    Likelihood,
    best_fit,
    derivatives,
    fisher_covariance,
)
from phenoz.cosmology.inference.forecast import fisher_forecast, redshift_chi2
from phenoz.cosmology.inference.models import Model, kept_points
from phenoz.cosmology.inference.nz_treatment import NzTreatment, shift_stretch_prior
from phenoz.cosmology.inference.priors import GaussianCopula, Prior, joint_calibration_prior
from phenoz.cosmology.inference.space import Posterior, Space, first_box

__all__ = [
    "Analysis",
    "ChainResult",
    "FirstFit",
    "GaussianCopula",
    "Likelihood",
    "Model",
    "NzTreatment",
    "Posterior",
    "Prior",
    "PsfTerms",
    "Space",
    "best_fit",
    "build_analysis",
    "derivatives",
    "emulator_source",
    "first_box",
    "first_fit",
    "fisher_covariance",
    "fisher_forecast",
    "joint_calibration_prior",
    "kept_points",
    "redshift_chi2",
    "run_chain",
    "shift_stretch_prior",
]
