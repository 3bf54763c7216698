"""Weighted samples of the parameters, and hiding their cosmology."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz.ensemble import LEVELS

#: Every posterior has these first, whether they are sampled, derived or fixed.
DERIVED = ("s8", "omega_m", "sigma8", "a_s")
#: The largest blinding offsets: a few times DES's errors.
BLIND_OFFSETS = {"s8": 0.075, "omega_m": 0.05, "w": 0.3}


@dataclass(frozen=True, eq=False)
class Posterior:
    """Samples by parameter name, with their weights and log likelihoods."""

    samples: dict[str, FloatArray]
    weight: FloatArray
    log_likelihood: FloatArray

    def describe(self, name: str) -> dict[str, float | list[float]]:
        """Return a parameter's mean, standard deviation and quantiles at `LEVELS`."""
        values = self.samples[name]
        mean = float(np.average(values, weights=self.weight))
        variance = np.average((values - mean) ** 2, weights=self.weight)
        levels = np.quantile(values, LEVELS, weights=self.weight, method="inverted_cdf")
        return {"mean": mean, "std": float(np.sqrt(variance)), "quantiles": levels.tolist()}

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, FloatArray]:
        """Return equally weighted samples."""
        rows = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        return {name: values[rows] for name, values in self.samples.items()}

    def blinded(self, secret: str) -> Self:
        """Return the samples with offsets that only the `secret` fixes, and without A_s."""
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(secret.encode()).digest()))
        samples = {name: values for name, values in self.samples.items() if name != "a_s"}
        for name, largest in BLIND_OFFSETS.items():
            offset = largest * rng.uniform(-1, 1)
            # A fixed parameter is known, so its offset would be too.
            if name in samples and np.ptp(samples[name]) > 0:
                samples[name] = samples[name] + offset
        samples["sigma8"] = samples["s8"] / np.sqrt(np.maximum(samples["omega_m"], 0.01) / 0.3)
        return replace(self, samples=samples)
