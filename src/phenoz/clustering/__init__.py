"""Clustering redshifts: cross-correlations with reference samples, and their likelihood.

`cross_correlate` measures a `CrossCorrelation` from positions on the sky. `ClusteringLikelihood`
compares any n(z) with such measurements, and `temper` samples the posterior.

Names are imported on first use, so that the GPU kernels load with NumPy and Numba alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phenoz.clustering.counting import PairSettings, cross_correlate
    from phenoz.clustering.data import CrossCorrelation
    from phenoz.clustering.importance import Weighted
    from phenoz.clustering.likelihood import ClusteringLikelihood, with_bias_errors
    from phenoz.clustering.model import Kernels, fitted_bias, kernels, matter_correlation
    from phenoz.clustering.sky import Footprint, Objects
    from phenoz.clustering.tempering import LEARNING_DRAWS, LearntPrior, PosteriorDraws, temper

__all__ = [
    "LEARNING_DRAWS",
    "ClusteringLikelihood",
    "CrossCorrelation",
    "Footprint",
    "Kernels",
    "LearntPrior",
    "Objects",
    "PairSettings",
    "PosteriorDraws",
    "Weighted",
    "cross_correlate",
    "fitted_bias",
    "kernels",
    "matter_correlation",
    "temper",
    "with_bias_errors",
]

#: The modules that define those names, the quickest to import first.
_MODULES = ("data", "importance", "sky", "model", "counting", "likelihood", "tempering")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
