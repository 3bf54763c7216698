"""From stored fluxes or magnitudes to fluxes and errors, with NaN where a band is unobserved."""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.catalog.columns import is_marker

ZERO_POINT = 30.0
"""The AB magnitude of a flux of one, for every catalogue whose units are known."""

NEGATIVE_MARKERS = (
    *(-99.0, -99.9, -99.99, -99.999, -99.9999, -999.0, -999.9, -999.99, -999.999),
    *(-9999.0, -9999.9, -9999.99, -99999.0, -999999.0, -9999999.0, -9.999e9, -9.999999e8),
)
POSITIVE_MARKERS = (99.0, 99.9, 99.99, 99.999, 999.0, 999.9, 9999.0, 99999.0, 9.999e9)
NON_DETECTION = (90.0, 100.0)
"""Magnitudes that mean 99, also after someone has subtracted the extinction from them."""

_LIMITING_MAGNITUDES = (10.0, 40.0)
_LN_FLUX_PER_MAGNITUDE = 0.4 * float(np.log(10))
_LARGEST = 1e30
_SMALLEST_ERROR = float(np.finfo(np.float32).tiny)
_LARGEST_SNR = 1e12


def flux_ratio(magnitudes: FloatArray) -> FloatArray:
    """Return the factor by which a source this many magnitudes brighter is brighter."""
    return np.exp(_LN_FLUX_PER_MAGNITUDE * magnitudes)


def to_magnitude(flux: FloatArray) -> FloatArray:
    """Return magnitudes of fluxes on `ZERO_POINT`, or NaN where they are not positive."""
    return ZERO_POINT - 2.5 * np.log10(np.where(flux > 0, flux, np.nan))


def to_luptitude(flux: FloatArray, softening: FloatArray) -> FloatArray:
    """Return magnitudes that stay finite for fluxes near or below `softening`."""
    level = np.arcsinh(flux / (2 * softening)) + np.log(softening)
    return ZERO_POINT - level / _LN_FLUX_PER_MAGNITUDE


def main_band(bands: Sequence[str], named: str | None) -> int:
    """Return the index of the band that stands for brightness: `named`, i, or the middle one."""
    wanted = named or "i"
    return list(bands).index(wanted) if wanted in bands else len(bands) // 2


def to_flux(
    value: FloatArray,
    error: FloatArray,
    *,
    error_key: str,
    missing: Sequence[float],
    softening: float | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Return one band's flux and one-sigma error, both NaN where it is unobserved.

    Parameters
    ----------
    value, error
        The stored columns.
    error_key
        What `error` holds: ``flux_err``, ``flux_var``, ``flux_ivar``, or ``mag_err`` if `value`
        holds magnitudes. Those become fluxes at `ZERO_POINT`.
    missing
        Further values that mark an unobserved band, in either column.
    softening
        The b of asinh magnitudes (Lupton, Gunn and Szalay 1999), in maggies.
    """
    with np.errstate(all="ignore"):
        if error_key == "mag_err":
            flux, sigma, unobserved = _from_magnitudes(value, error, softening or 0.0)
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
    mag: FloatArray, mag_err: FloatArray, softening: float
) -> tuple[FloatArray, FloatArray, BoolArray]:
    flux = flux_ratio(ZERO_POINT - mag)
    slope = flux
    if softening:  # 2b sinh(x) and 2b cosh(x), where b exp(x) is the flux of a plain magnitude
        tail = (softening * 10 ** (0.4 * ZERO_POINT)) ** 2 / flux
        flux, slope = flux - tail, flux + tail
    sigma = _LN_FLUX_PER_MAGNITUDE * slope * mag_err
    unobserved = ~((mag > 0) & (mag < NON_DETECTION[0]))
    large = np.flatnonzero(mag_err >= 99)
    unobserved[large] |= is_marker(mag_err[large], POSITIVE_MARKERS)

    undetected = np.flatnonzero((mag >= NON_DETECTION[0]) & (mag < NON_DETECTION[1]))
    limit = mag_err[undetected]
    flux[undetected] = 0
    sigma[undetected] = flux_ratio(ZERO_POINT - limit)
    unobserved[undetected] = ~(
        (limit > _LIMITING_MAGNITUDES[0]) & (limit < _LIMITING_MAGNITUDES[1])
    )
    return flux, sigma, unobserved
