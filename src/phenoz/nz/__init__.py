"""Redshift distributions and their summaries."""

from phenoz.nz.distribution import RedshiftDistribution

__all__ = ["RedshiftDistribution"]
