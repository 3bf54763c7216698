"""Catalogues as columns of arrays, and the units that they share."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray

Columns = dict[str, NDArray[Any]]

#: The AB magnitude of a flux of 1.
ZERO_POINT = 30.0
#: The values of the column `kind`.
GALAXY, STAR, QUASAR = 0, 1, 2
#: A change of one magnitude, in the natural logarithm of flux.
LN_PER_MAG = 0.9210340371976184


def to_flux(magnitude: Any) -> Any:
    """Return the flux of an AB magnitude."""
    return np.exp(LN_PER_MAG * (ZERO_POINT - magnitude))


def to_magnitude(flux: FloatArray) -> FloatArray:
    """Return the AB magnitude of a flux: 37.5 at most, also for a negative flux."""
    return ZERO_POINT - np.log(np.maximum(flux, 1e-3)) / LN_PER_MAG


def photometry(catalog: Columns, bands: Iterable[str]) -> tuple[FloatArray, FloatArray]:
    """Return a catalogue's fluxes and their errors, each of shape (rows, bands)."""
    names = list(bands)
    return (
        np.column_stack([catalog[f"flux_{band}"] for band in names]),
        np.column_stack([catalog[f"flux_err_{band}"] for band in names]),
    )


def take(catalog: Columns, rows: NDArray[Any] | slice) -> Columns:
    """Return the given rows."""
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
