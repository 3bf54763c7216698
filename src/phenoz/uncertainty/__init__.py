"""How uncertain an estimate of n(z) is: its error model, its ensemble and its budget.

Start from `error_model`, which takes the pairs that `phenoz.calibration.calibrate_pair` makes.
`draw_ensemble` then gives the ensemble and the budget.
"""

from typing import TYPE_CHECKING

from phenoz.lazy import lazy_exports

if TYPE_CHECKING:
    from phenoz.uncertainty.blending import Blended, ImageSimulations, correct_blending
    from phenoz.uncertainty.colour_offsets import ColourOffsets, measure_offsets
    from phenoz.uncertainty.dirichlet import ThreeStepDirichlet, lambdas, superphenotypes
    from phenoz.uncertainty.ensemble import ErrorModel, Uncertainty, draw_ensemble, error_model
    from phenoz.uncertainty.footprints import Footprints, measure_footprints
    from phenoz.uncertainty.left_out import MeanShifts, mean_shifts
    from phenoz.uncertainty.perturbations import ZeroPoints, latin_hypercube
    from phenoz.uncertainty.redshift_bias import BiasMap, bias_shifts, measure_bias
    from phenoz.uncertainty.response import FixedBins, fix_bins
    from phenoz.uncertainty.sample_variance import shell_covariance, shell_edges
    from phenoz.uncertainty.streaming import sum_draws
    from phenoz.uncertainty.targets import Plan, plan_targets
    from phenoz.uncertainty.terms import ErrorSource

__getattr__, __dir__, __all__ = lazy_exports(__file__)
