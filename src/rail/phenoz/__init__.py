"""The package through which RAIL discovers phenoz's stages."""

from phenoz import __version__
from phenoz.errors import require_extra

require_extra("rail", "rail.core")

from rail.estimation.algos.phenoz import (  # noqa: E402
    PhenozInformer,
    PhenozMaskedSummarizer,
    PhenozSummarizer,
)

__all__ = ["PhenozInformer", "PhenozMaskedSummarizer", "PhenozSummarizer", "__version__"]
