"""A map as the GPU's search takes it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.som.kernels.cuda import chi2, somf
from phenoz.som.kernels.cuda.screening import CENTRE, EXTENT, LOWEST, SOFTENING, WORD
from phenoz.som.metrics import SOMF, Metric


class Layout(NamedTuple):
    """The search for a map's metric, and its arguments, as `somf.nearest` describes them."""

    nearest: Callable[..., int]
    table: FloatArray
    exact: FloatArray
    facts: FloatArray
    given: tuple[float, ...]

    @classmethod
    def of(cls, weights: FloatArray, metric: Metric) -> Self:
        """Lay out weights of shape (cells, bands)."""
        facts = np.zeros((4, weights.shape[1]))
        if isinstance(metric, SOMF):
            nearest, features, given = somf.nearest, np.log(weights), somf.settings(metric)
        else:
            nearest, features, given = (
                chi2.nearest,
                metric.luptitude(weights),
                chi2.settings(metric),
            )
            facts[SOFTENING] = metric.softening
        facts[CENTRE] = np.median(features, axis=0)
        exact = np.ascontiguousarray(features - facts[CENTRE])
        facts[LOWEST], facts[EXTENT] = exact.min(axis=0), np.abs(exact).max(axis=0)
        # The padding repeats the last cell, so it is never the first of the nearest.
        table = np.pad(exact, ((0, -len(exact) % WORD), (0, 0)), mode="edge").astype(np.float32)
        return cls(nearest, table, exact, facts, given)
