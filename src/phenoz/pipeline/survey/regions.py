"""Splitting the wide survey into regions by the columns that the user names."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.errors import InputError

MAX_REGIONS = 48
QUANTILES = (0.25, 0.5, 0.75)


def region_key(index: int) -> str:
    """Return the entry of `Galaxies.extra` that holds one of the columns."""
    return f"wide.regions[{index}]"


@dataclass(frozen=True, eq=False)
class Regions:
    """A region for each of a column's few `values`, or else between its inner `edges`.

    One more region, the last, takes whatever fits no other.
    """

    key: str
    values: NDArray[Any] | None
    edges: FloatArray | None

    @classmethod
    def learn(cls, key: str, galaxies: Galaxies) -> Self:
        """Choose the regions from a fair sample: its distinct values, or else its quartiles."""
        column = galaxies.extra[key]
        if column.ndim != 1:
            raise InputError("this column must hold one value per row", key=key)
        column = _comparable(column)
        is_text = column.dtype.kind == "U"
        column = column if is_text else column[np.isfinite(column)]
        values = np.unique(column)
        if len(values) <= MAX_REGIONS:
            return cls(key, values, None)
        if is_text:
            raise InputError(
                f"this names {len(values):,} regions; the limit is {MAX_REGIONS}", key=key
            )
        return cls(key, None, np.unique(np.quantile(column, QUANTILES)))

    @property
    def names(self) -> list[str]:
        """Describe each region."""
        if self.values is not None:
            names = [v if isinstance(v, str) else f"{v:.12g}" for v in self.values.tolist()]
        else:
            edges = [f"{edge:.4g}" for edge in np.asarray(self.edges)]
            inner = [f"{low} to {high}" for low, high in pairwise(edges)]
            names = [f"below {edges[0]}", *inner, f"from {edges[-1]}"]
        return [*names, "other"]

    def of(self, galaxies: Galaxies) -> IntArray:
        """Return each galaxy's region."""
        column, other = _comparable(galaxies.extra[self.key]), len(self.names) - 1
        known = np.asarray(self.edges) if self.values is None else self.values
        if not len(known) or column.ndim != 1 or column.dtype.kind != known.dtype.kind:
            return np.full(len(column), other)
        if self.values is None:
            return np.where(np.isfinite(column), np.searchsorted(known, column, "right"), other)
        place = np.searchsorted(known, column).clip(max=other - 1)
        return np.where(known[place] == column, place, other)


def _comparable(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind == "b":
        return np.where(column, "true", "false")
    if column.dtype.kind in "iuf":
        return column.astype(np.float64)
    return np.array(column.tolist(), dtype=str)
