"""The package through which RAIL discovers phenoz's stages."""

from phenoz import __version__
from phenoz.errors import require_extra

require_extra("rail", "rail.core")

from rail.estimation.algos.phenoz import (  # noqa: E402
    PhenozInformer,
    PhenozMaskedSummarizer,
    PhenozSummarizer,
)
from rail.estimation.algos.phenoz_pz import (  # noqa: E402
    PhenozClassifier,
    PhenozEstimator,
    PhenozPzInformer,
)

__all__ = [
    "PhenozClassifier",
    "PhenozEstimator",
    "PhenozInformer",
    "PhenozMaskedSummarizer",
    "PhenozPzInformer",
    "PhenozSummarizer",
    "__version__",
]
