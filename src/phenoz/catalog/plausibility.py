"""Noticing magnitudes named where fluxes are meant, and the reverse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog.columns import is_marker
from phenoz.catalog.photometry import NEGATIVE_MARKERS, NON_DETECTION

_USUAL_MAGNITUDES = (10.0, 35.0)
_POSSIBLE_MAGNITUDES = (5.0, 45.0)
_MAGNITUDE_NAME = re.compile(r"(?<!i)mag(?!g)", re.IGNORECASE)


@dataclass(frozen=True)
class BandSample:
    """The measured values of one band in a sample of rows, and their errors."""

    column: str
    value: FloatArray
    error: FloatArray

    @classmethod
    def of(
        cls, column: str, value: FloatArray, error: FloatArray, missing: Sequence[float]
    ) -> "BandSample":
        """Keep the rows that are measurements whether read as fluxes or as magnitudes."""
        measured = np.isfinite(value) & np.isfinite(error) & (error > 0)
        measured &= ~is_marker(value, [*NEGATIVE_MARKERS, *missing]) & ~is_marker(error, missing)
        measured &= (np.abs(value) < NON_DETECTION[0]) | (np.abs(value) > NON_DETECTION[1] + 1)
        return cls(column, value[measured], error[measured])

    def describe(self) -> str:
        low, high = np.percentile(self.value, [2, 98], method="nearest")
        return f'"{self.column}" runs from {low:.4g} to {high:.4g}'


def find_magnitudes(bands: Sequence[BandSample]) -> BandSample | None:
    """Return a band of supposed fluxes that holds magnitudes, if there is one.

    Real fluxes can lie between 10 and 35 in one band. It takes a second sign: the column's
    name, errors that grow faster than any flux error does, or the same range with small errors
    in every band.
    """
    bands = [band for band in bands if len(band.value)]
    suspects = [band for band in bands if _share_within(band.value, _USUAL_MAGNITUDES) >= 0.95]
    for band in suspects:
        named = _MAGNITUDE_NAME.search(band.column) and "flux" not in band.column.lower()
        if named or _errors_grow_steeply(band):
            return band
    if suspects and len(suspects) == len(bands):
        values = np.concatenate([band.value for band in bands])
        errors = np.concatenate([band.error for band in bands])
        if len(np.unique(values)) >= 10 and np.median(errors) < 0.5:
            return suspects[0]
    return None


def find_fluxes(bands: Sequence[BandSample]) -> BandSample | None:
    """Return a band of supposed magnitudes that holds fluxes, if there is one.

    Each distinct value counts once, so that an unknown marker is no evidence however common.
    """
    distinct = [np.unique(band.value) for band in bands]
    for band, values in zip(bands, distinct, strict=True):
        outside = 1 - _share_within(values, _POSSIBLE_MAGNITUDES)
        if outside > 0.1 and outside * len(values) > 3.5:
            return band
    pooled = np.unique(np.concatenate(distinct))
    if len(pooled) > 1 and _share_within(pooled, _POSSIBLE_MAGNITUDES) < 0.5:
        return min(bands, key=lambda band: _share_within(band.value, _POSSIBLE_MAGNITUDES))
    return None


def _share_within(values: FloatArray, limits: tuple[float, float]) -> float:
    return float(np.mean((values >= limits[0]) & (values <= limits[1]))) if len(values) else 1.0


def _errors_grow_steeply(band: BandSample) -> bool:
    """A flux's error grows at most in proportion to it; a magnitude's, as about its 15th power."""
    positive = band.value > 0
    ln_value, ln_error = np.log(band.value[positive]), np.log(band.error[positive])
    if len(ln_value) < 20 or np.ptp(ln_value) == 0:
        return False
    (value_variance, covariance), (_, error_variance) = np.cov(ln_value, ln_error)
    correlated = covariance > 0.6 * np.sqrt(value_variance * error_variance)
    return bool(correlated and covariance > 4 * value_variance)
