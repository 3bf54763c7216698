"""Arrays of fluxes: their magnitudes, which of their entries are data, and checks on their form."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import BoolArray, FloatArray
from phenoz.errors import InputError

__all__ = [
    "ZERO_POINT",
    "flux_ratio",
    "observed_bands",
    "physical_colours",
    "to_luptitude",
    "to_magnitude",
]


COLOUR_CUT_SIGMAS = 3.0
"""How far beyond the limit, in units of its error, a colour must lie to be unphysical."""


MAX_BANDS = 256
ZERO_POINT = 30.0
"""The AB magnitude of a flux of one, for every catalogue whose units are known."""
LN_FLUX_PER_MAGNITUDE = 0.4 * float(np.log(10))


def to_magnitude(flux: FloatArray) -> FloatArray:
    """Return the AB magnitudes of fluxes.

    Parameters
    ----------
    flux
        Of any shape, on `ZERO_POINT`: a flux of 1 has magnitude 30.

    Returns
    -------
    FloatArray
        Of the same shape; NaN where the flux is not positive.
    """
    return ZERO_POINT - 2.5 * np.log10(np.where(flux > 0, flux, np.nan))


def to_luptitude(flux: FloatArray, softening: FloatArray) -> FloatArray:
    """Return asinh magnitudes, which stay finite for faint and negative fluxes.

    Parameters
    ----------
    flux
        Of any shape, on `ZERO_POINT`.
    softening
        The positive flux below which they turn linear. It broadcasts against `flux`.

    Returns
    -------
    FloatArray
        Of the broadcast shape, in magnitudes. Well above `softening` they equal `to_magnitude`.
    """
    level = np.arcsinh(flux / (2 * softening)) + np.log(softening)
    return ZERO_POINT - level / LN_FLUX_PER_MAGNITUDE


def flux_ratio(magnitudes: FloatArray) -> FloatArray:
    """Return the ratio of two fluxes, of which the first is brighter by `magnitudes`.

    Parameters
    ----------
    magnitudes
        Of any shape.

    Returns
    -------
    FloatArray
        ``10 ** (0.4 * magnitudes)``, of the same shape.
    """
    return np.exp(LN_FLUX_PER_MAGNITUDE * magnitudes)


def observed_bands(flux: FloatArray, flux_err: FloatArray) -> BoolArray:
    """Return which entries are measurements.

    Parameters
    ----------
    flux, flux_err
        Of one shape, usually (galaxies, bands).

    Returns
    -------
    BoolArray
        Of that shape; True where the flux is finite and its error is finite and positive.
    """
    return np.isfinite(flux) & np.isfinite(flux_err) & (flux_err > 0)


def physical_colours(flux: ArrayLike, flux_err: ArrayLike, min_colour: float = -1.0) -> BoolArray:
    """Return which galaxies have no colour significantly bluer than `min_colour`.

    The test is made on fluxes, so that it holds for faint and negative ones: a galaxy fails if
    ``blue - ratio * red`` is more than three times its error, where ratio is the flux ratio of
    `min_colour`. A colour with an unobserved band is not tested.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), with bands from blue to red and on one zero point.
    min_colour
        The bluest physical colour of neighbouring bands, in magnitudes.

    Returns
    -------
    BoolArray
        Shape (galaxies,); True for galaxies to keep.
    """
    values, errors = checked_photometry(flux, flux_err)
    if not np.isfinite(min_colour):
        raise InputError(f"min_colour must be a finite number of magnitudes, not {min_colour!r}.")
    values = np.where(observed_bands(values, errors), values, np.nan)
    ratio = 10 ** (-0.4 * min_colour)
    excess = values[:, :-1] - ratio * values[:, 1:]
    noise = np.hypot(errors[:, :-1], ratio * errors[:, 1:])
    return ~np.any(excess > COLOUR_CUT_SIGMAS * noise, axis=1)


def main_band(bands: Sequence[str], named: str | None) -> int:
    """Return the index of the band that stands for brightness: `named`, i, or the middle one."""
    wanted = spelt_as(bands, named or "i")
    return list(bands).index(wanted) if wanted in bands else len(bands) // 2


def spelt_as(bands: Collection[str], name: str) -> str:
    """Return the one of `bands` that `name` means in any letter case, or else `name` itself.

    An exact match comes first, so that y and Y can be two bands.
    """
    alike = [band for band in bands if band.lower() == name.lower()]
    return alike[0] if alike and name not in alike else name


def band_places(bands: Sequence[str], names: Iterable[str]) -> list[int]:
    """Return the index in `bands` of each of the `names` that is among them, in any letter case."""
    spelt = (spelt_as(bands, name) for name in names)
    return [list(bands).index(name) for name in spelt if name in bands]


def same_bands(bands: Sequence[str], names: Sequence[str], *, in_order: bool = False) -> bool:
    """Return whether `names` are just `bands` in any letter case, and if asked `in_order`."""
    places = band_places(bands, names)
    every = list(range(len(bands)))
    return len(names) == len(bands) and (places if in_order else sorted(places)) == every


def checked_photometry(flux: ArrayLike, flux_err: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Return fluxes and errors in the form that the kernels take.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands). They may be masked arrays.

    Returns
    -------
    flux, flux_err : FloatArray
        Contiguous float64 of that shape, with NaN for masked entries.

    Raises
    ------
    InputError
        If they are not numbers, or not both of that shape.
    """
    values, errors = _as_float64("flux", flux), _as_float64("flux_err", flux_err)
    if values.ndim != 2 or values.shape[1] == 0:
        raise InputError(f"flux must have shape (galaxies, bands), not {values.shape}.")
    if errors.shape != values.shape:
        raise InputError(f"flux has shape {values.shape}, but flux_err has {errors.shape}.")
    return values, errors


def checked_bands(bands: Sequence[str] | None, n_bands: int) -> tuple[str, ...] | None:
    """Return the band names as a tuple, or raise `InputError` unless each column has its own."""
    if bands is None:
        return None
    names = tuple(str(band) for band in bands)
    if len(names) != n_bands or len(set(names)) != n_bands:
        raise InputError(f"bands must be {n_bands} different names, one per column, not {names}.")
    return names


def _as_float64(name: str, values: ArrayLike) -> FloatArray:
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
        return np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
