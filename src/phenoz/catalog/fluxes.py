"""From stored fluxes or magnitudes to fluxes and errors, with NaN where a band is unobserved.

A sample of rows also shows whether the columns named as fluxes hold magnitudes, or the reverse.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.catalog.columns import is_marker
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE, ZERO_POINT, flux_ratio

NEGATIVE_MARKERS = (
    *(-99.0, -99.9, -99.99, -99.999, -99.9999, -999.0, -999.9, -999.99, -999.999),
    *(-9999.0, -9999.9, -9999.99, -99999.0, -999999.0, -9999999.0, -9.999e9, -9.999999e8),
)
POSITIVE_MARKERS = (99.0, 99.9, 99.99, 99.999, 999.0, 999.9, 9999.0, 99999.0, 9.999e9)
NON_DETECTION = (90.0, 100.0)
"""Magnitudes that mean 99, also after someone has subtracted the extinction from them."""

_LIMITING_MAGNITUDES = (10.0, 40.0)
_DEPTH_SIGMAS = 5
_LARGEST = 1e30
_SMALLEST_ERROR = float(np.finfo(np.float32).tiny)
_LARGEST_SNR = 1e12

_USUAL_MAGNITUDES = (10.0, 35.0)
_POSSIBLE_MAGNITUDES = (5.0, 45.0)
_MAGNITUDE_NAME = re.compile(r"(?<!i)mag(?!g)", re.IGNORECASE)


def to_flux(
    value: FloatArray,
    error: FloatArray,
    *,
    error_key: str,
    missing: Sequence[float],
    softening: float | None = None,
    limit: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Return one band's flux and one-sigma error, both NaN where it is unobserved.

    Parameters
    ----------
    value, error
        The stored columns, each of shape (rows,).
    error_key
        What `error` holds: ``flux_err``, ``flux_var``, ``flux_ivar``; or, if `value` holds
        magnitudes, ``mag_err`` or a 5-sigma ``depth``. Magnitudes become fluxes at `ZERO_POINT`.
    missing
        Further values that mark an unobserved band, in either column.
    softening
        The b of asinh magnitudes (Lupton, Gunn and Szalay 1999), in maggies.
    limit
        Shape (rows,). Beside ``mag_err``, the one-sigma limiting magnitude of a magnitude of 99.
        By default it is `error`.

    Returns
    -------
    flux, flux_err
        Each of shape (rows,). Fluxes keep their stored unit.
    """
    with np.errstate(all="ignore"):
        if error_key == "mag_err":
            limit = error if limit is None else limit
            flux, sigma, unobserved = _from_magnitudes(value, error, limit, softening or 0.0)
        elif error_key == "depth":
            limit = error + 2.5 * np.log10(_DEPTH_SIGMAS)
            flux, _, unobserved = _from_magnitudes(value, error, limit, softening or 0.0)
            sigma = flux_ratio(ZERO_POINT - limit)
        else:
            flux, sigma = value, _standard_deviation(error, error_key)
            unobserved = _flux_markers(value, error)
        size = np.abs(flux)
        unobserved |= ~((sigma >= _SMALLEST_ERROR) & (sigma < _LARGEST) & (size < _LARGEST))
        unobserved |= size > _LARGEST_SNR * sigma
    if missing:
        unobserved |= is_marker(value, missing) | is_marker(error, missing)
    if not unobserved.any():
        return flux, sigma
    return np.where(unobserved, np.nan, flux), np.where(unobserved, np.nan, sigma)


def is_undetected(mag: FloatArray) -> BoolArray:
    """Find the magnitudes in `mag`, of any shape, that stand for a non-detection."""
    return (mag >= NON_DETECTION[0]) & (mag < NON_DETECTION[1])


def errors_are_limits(mag: FloatArray, mag_err: FloatArray) -> bool:
    """Return whether `mag_err` holds a limiting magnitude beside most of the 99s in `mag`.

    Both have shape (rows,). KiDS keeps 1.086 sigma / |flux| there, which only by chance looks like
    a magnitude. Errors that are markers are no evidence either way.
    """
    errors = mag_err[is_undetected(mag) & (mag_err > 0) & ~is_marker(mag_err, POSITIVE_MARKERS)]
    return _share_within(errors, _LIMITING_MAGNITUDES) > 0.5


@dataclass(frozen=True)
class BandSample:
    """The measured values of one band in a sample of rows, and their errors.

    Attributes
    ----------
    column
        The name of the values' column.
    value, error
        Each of shape (measured rows,), as stored.
    """

    column: str
    value: FloatArray
    error: FloatArray

    @classmethod
    def from_columns(
        cls, column: str, value: FloatArray, error: FloatArray, missing: Sequence[float]
    ) -> "BandSample":
        """Keep the rows that are measurements whether read as fluxes or as magnitudes.

        Parameters
        ----------
        column
            The name of the values' column.
        value, error
            Each of shape (rows,), as stored.
        missing
            Further values that mark an unobserved band.

        Returns
        -------
        BandSample
            Those rows.
        """
        measured = np.isfinite(value) & np.isfinite(error) & (error > 0)
        measured &= ~is_marker(value, [*NEGATIVE_MARKERS, *missing]) & ~is_marker(error, missing)
        measured &= (np.abs(value) < NON_DETECTION[0]) | (np.abs(value) > NON_DETECTION[1] + 1)
        return cls(column, value[measured], error[measured])

    def describe(self) -> str:
        """Return the column's name and its 2nd and 98th percentiles, for a message."""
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


def _standard_deviation(error: FloatArray, error_key: str) -> FloatArray:
    if error_key == "flux_err":
        return error
    return np.sqrt(error) if error_key == "flux_var" else 1 / np.sqrt(error)


def _flux_markers(flux: FloatArray, error: FloatArray) -> BoolArray:
    """Find -99 and its kin. An error of 999 can be real, so it counts only beside 0 or itself."""
    marked = np.zeros(len(flux), dtype=bool)
    low = np.flatnonzero(flux <= -99)
    marked[low] = is_marker(flux[low], NEGATIVE_MARKERS)
    blank = np.flatnonzero((flux == 0) | (flux == error))
    marked[blank] = is_marker(error[blank], POSITIVE_MARKERS)
    return marked


def _from_magnitudes(
    mag: FloatArray, mag_err: FloatArray, limit: FloatArray, softening: float
) -> tuple[FloatArray, FloatArray, BoolArray]:
    flux = flux_ratio(ZERO_POINT - mag)
    slope = flux
    if softening:  # 2b sinh(x) and 2b cosh(x), where b exp(x) is the flux of a plain magnitude
        tail = (softening * 10 ** (0.4 * ZERO_POINT)) ** 2 / flux
        flux, slope = flux - tail, flux + tail
    sigma = LN_FLUX_PER_MAGNITUDE * slope * mag_err
    unobserved = ~((mag > 0) & (mag < NON_DETECTION[0]))
    large = np.flatnonzero(mag_err >= 99)
    unobserved[large] |= is_marker(mag_err[large], POSITIVE_MARKERS)

    undetected = np.flatnonzero(is_undetected(mag))
    limit = limit[undetected]
    flux[undetected] = 0
    sigma[undetected] = flux_ratio(ZERO_POINT - limit)
    unobserved[undetected] = ~(
        (limit > _LIMITING_MAGNITUDES[0]) & (limit < _LIMITING_MAGNITUDES[1])
    )
    return flux, sigma, unobserved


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
