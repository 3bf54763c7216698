"""Weighted samples of the parameters."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz.ensemble import LEVELS

#: Every posterior has these first, whether they are sampled, derived or fixed.
DERIVED = ("s8", "omega_m", "sigma8", "a_s")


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
        variance *= bool(np.ptp(values) > 1e-9 * abs(mean))  # Rounding is no scatter.
        levels = np.quantile(values, LEVELS, weights=self.weight, method="inverted_cdf")
        return {"mean": mean, "std": float(np.sqrt(variance)), "quantiles": levels.tolist()}

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, FloatArray]:
        """Return equally weighted samples."""
        rows = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        return {name: values[rows] for name, values in self.samples.items()}
