"""Redshift distributions and their summaries."""

from phenoz.nz.distribution import RedshiftDistribution
from phenoz.nz.ensemble import Ensemble

__all__ = ["Ensemble", "RedshiftDistribution"]
