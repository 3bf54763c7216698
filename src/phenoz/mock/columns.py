"""What every part of a mock shares: catalogues as columns, magnitudes, and random streams."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE, ZERO_POINT

#: A catalogue: each column's name, and its array of shape (rows,).
Columns = dict[str, NDArray[Any]]

#: The values of the column `kind`.
GALAXY, STAR, QUASAR = 0, 1, 2


def flux_of_magnitude(magnitude: Any) -> Any:
    """Return the flux of an AB magnitude, or of an array of them, on a zero point of 30."""
    return np.exp(LN_FLUX_PER_MAGNITUDE * (ZERO_POINT - magnitude))


def clipped_magnitude(flux: FloatArray) -> FloatArray:
    """Return AB magnitudes that are always finite, unlike those of `photometry.to_magnitude`.

    Parameters
    ----------
    flux
        Of any shape, on a zero point of 30.

    Returns
    -------
    FloatArray
        Of the same shape and precision. It is 37.5 for a flux below 0.001 or negative.
    """
    return ZERO_POINT - np.log(np.maximum(flux, 1e-3)) / LN_FLUX_PER_MAGNITUDE


def photometry(catalog: Columns, bands: Iterable[str]) -> tuple[FloatArray, FloatArray]:
    """Return a mock catalogue's fluxes and their errors, as the maps take them.

    Parameters
    ----------
    catalog
        Such as `Universe.wide`, with the columns ``flux_{band}`` and ``flux_err_{band}``.
    bands
        Their names, such as ``"griz"``.

    Returns
    -------
    flux, flux_err : FloatArray
        Shape (rows, bands), on a zero point of 30.
    """
    names = list(bands)
    return (
        np.column_stack([catalog[f"flux_{band}"] for band in names]),
        np.column_stack([catalog[f"flux_err_{band}"] for band in names]),
    )


def take(catalog: Columns, rows: NDArray[Any] | slice) -> Columns:
    """Return a catalogue's `rows`, which are indices, a mask or a slice."""
    return {name: column[rows] for name, column in catalog.items()}


def concatenate(catalogs: Sequence[Columns]) -> Columns:
    """Return the catalogues end to end."""
    return {name: np.concatenate([part[name] for part in catalogs]) for name in catalogs[0]}


def stream(seed: int, *key: str | int) -> np.random.Generator:
    """Return the generator for the work that `key` names."""
    numbers = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in key)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=numbers))


def normal(rng: np.random.Generator, *shape: int) -> FloatArray:
    """Return standard normal numbers in single precision."""
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(rng: np.random.Generator, *shape: int) -> FloatArray:
    """Return numbers in [0, 1) in single precision."""
    return rng.random(shape, dtype=np.float32)
