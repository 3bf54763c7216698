"""Sums by cell with no rounding, so that they do not depend on how rows are split into chunks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray

#: The digits of a chunk of 2^25 rows add up exactly in a float64, and of 2^35 rows in an int64.
DIGIT_BITS = 28


@dataclass(frozen=True, eq=False)
class ExactSums:
    """Totals as digits in base 2^28: row k of `digits` counts units of 2^(28 places[k])."""

    places: IntArray
    digits: IntArray

    @classmethod
    def of(cls, cell: IntArray, values: FloatArray, n_cells: int) -> Self:
        """Sum finite `values` by cell."""
        places: list[int] = []  # Increasing, so that totals always round in the same order.
        digits: list[IntArray] = []
        rest = np.asarray(values, dtype=np.float64)
        while largest := np.abs(rest).max(initial=0):
            place = (int(np.frexp(largest)[1]) - 1) // DIGIT_BITS
            digit = np.trunc(np.ldexp(rest, -place * DIGIT_BITS))
            rest = rest - np.ldexp(digit, place * DIGIT_BITS)
            places.insert(0, place)
            digits.insert(0, np.bincount(cell, digit, n_cells))
        return cls(np.array(places, np.int64), np.array(digits, np.int64).reshape(-1, n_cells))

    def __add__(self, other: Self) -> Self:
        places = np.union1d(self.places, other.places)
        digits = np.zeros((len(places), self.digits.shape[1]), dtype=np.int64)
        for term in (self, other):
            digits[np.searchsorted(places, term.places)] += term.digits
        return type(self)(places, digits)

    @property
    def total(self) -> FloatArray:
        """Each cell's sum."""
        terms = np.ldexp(self.digits.astype(np.float64), self.places[:, None] * DIGIT_BITS)
        return sum(terms, np.zeros(self.digits.shape[1]))
