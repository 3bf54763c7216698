"""Clustering redshifts: cross-correlations with reference samples, and their likelihood."""

from phenoz.clustering.data import CrossCorrelation

__all__ = ["CrossCorrelation"]
