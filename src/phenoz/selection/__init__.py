"""The selection of a lens sample, as for MagLim++ (Giannini et al. 2025, Section 2.1)."""

from phenoz.selection.cleaning import Cleaning, CleaningRule, train_cleaning
from phenoz.selection.cuts import is_star, within_magnitude_limits

__all__ = ["Cleaning", "CleaningRule", "is_star", "train_cleaning", "within_magnitude_limits"]
