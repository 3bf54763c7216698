"""Clustering redshifts: cross-correlations with reference samples, and their likelihood.

`cross_correlate` measures a `CrossCorrelation` from positions on the sky. `ClusteringLikelihood`
compares any n(z) with such measurements, and `combine` updates an ensemble by them.
"""

from typing import TYPE_CHECKING

from phenoz.lazy import lazy_exports

if TYPE_CHECKING:
    from phenoz.clustering.correlation_model import (
        Kernels,
        fitted_bias,
        kernels,
        matter_correlation,
    )
    from phenoz.clustering.counting import PairSettings, cross_correlate
    from phenoz.clustering.importance import WeightedDraws
    from phenoz.clustering.marginal_likelihood import ClusteringLikelihood, with_bias_errors
    from phenoz.clustering.measurement import CrossCorrelation
    from phenoz.clustering.posterior import (
        Clustered,
        CombineOptions,
        Fit,
        combine,
        importance_sample,
    )
    from phenoz.clustering.sky import Footprint, Objects
    from phenoz.clustering.tempering import LEARNING_DRAWS, LearntPrior, PosteriorDraws, temper
    from phenoz.nz import triangles

__getattr__, __dir__, __all__ = lazy_exports(__file__)
