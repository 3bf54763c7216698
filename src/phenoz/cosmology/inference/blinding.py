"""The hidden cosmology toward which blinded data are moved."""

import hashlib
from collections.abc import Collection, Mapping

import numpy as np

#: The largest offsets: a few times DES's errors.
OFFSETS = {"s8": 0.075, "omega_m": 0.05, "w": 0.3}


def hidden_cosmology(
    known: Mapping[str, float], varied: Collection[str], secret: str
) -> dict[str, float]:
    """Offset the `varied` parameters. The offset of a fixed one would only spoil the fit."""
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(secret.encode()).digest()))
    offsets = {name: largest * rng.uniform(-1, 1) for name, largest in OFFSETS.items()}
    return {name: value + offsets.get(name, 0) * (name in varied) for name, value in known.items()}
