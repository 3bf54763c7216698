"""Independent random streams, so that no part of a mock disturbs another's numbers."""

import zlib

import numpy as np

from phenoz.arrays import FloatArray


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
