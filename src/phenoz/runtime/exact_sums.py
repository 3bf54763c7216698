"""Sums by cell with no rounding, so that they do not depend on how rows are split into chunks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import cached

#: The digits of 2^35 rows add up exactly in an int64.
DIGIT_BITS = 28
#: A float64 is its 53-bit mantissa times 2 to the power of its exponent field less this.
EXPONENT_BIAS = 1075


@dataclass(frozen=True, eq=False)
class ExactSums:
    """Totals as digits in base 2^28: row k of `digits` counts units of 2^(28 places[k])."""

    places: IntArray
    digits: IntArray

    def __add__(self, other: Self) -> Self:
        places = np.union1d(self.places, other.places)
        digits = np.zeros((len(places), self.digits.shape[1]), dtype=np.int64)
        for term in (self, other):
            digits[np.searchsorted(places, term.places)] += term.digits
        return type(self)(places, digits)

    def folded(self, n_cells: int) -> Self:
        """Add up the cells whose numbers are equal modulo `n_cells`."""
        shape = len(self.places), self.digits.shape[1] // n_cells, n_cells
        return type(self)(self.places, self.digits.reshape(shape).sum(axis=1))

    @property
    def total(self) -> FloatArray:
        """Each cell's sum."""
        terms = np.ldexp(self.digits.astype(np.float64), self.places[:, None] * DIGIT_BITS)
        return sum(terms, np.zeros(self.digits.shape[1]))


def sum_exactly(cell: IntArray, values: FloatArray, n_cells: int) -> ExactSums:
    """Sum finite `values` by `cell`, both of shape (rows,), over `n_cells` cells."""
    if len(cell) and not 0 <= cell.min() <= cell.max() < n_cells:
        raise ValueError("a cell lies outside the map")
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    first, digits = _digits(np.asarray(cell, dtype=np.int64), bits, n_cells)
    used = np.flatnonzero(digits.any(axis=0))
    return ExactSums(first + used, np.ascontiguousarray(digits[:, used].T))


def count_exactly(cell: IntArray, n_cells: int) -> ExactSums:
    """Count the rows in each of `n_cells` cells, given each one's `cell`."""
    return ExactSums(np.zeros(1, dtype=np.int64), np.bincount(cell, minlength=n_cells)[None])


@cached()
def _digits(cell: IntArray, bits: IntArray, n_cells: int) -> tuple[int, IntArray]:
    """Return the lowest place, and digits of shape (cells, places). A value spans three places."""
    low, high = 2047, 0
    for row in range(len(bits)):  # With no branch, this loop is vectorised.
        field = (bits[row] >> 52) & 2047
        low, high = min(low, field if bits[row] << 1 else 2047), max(high, field)
    first = (max(low, 1) - EXPONENT_BIAS) // DIGIT_BITS
    last = (max(high, low, 1) - EXPONENT_BIAS) // DIGIT_BITS
    width, mask = last - first + 3, (1 << DIGIT_BITS) - 1
    digits = np.zeros(n_cells * width, np.int64)
    offsets = np.maximum(np.arange(2048), max(low, 1)) - EXPONENT_BIAS - first * DIGIT_BITS
    places, shifts = offsets // DIGIT_BITS, offsets % DIGIT_BITS
    for row in range(len(bits)):
        value = bits[row]
        field, sign = (value >> 52) & 2047, (value >> 63) | 1
        mantissa, shift = value & ((1 << 52) - 1) | (min(field, 1) << 52), shifts[field]
        upper = mantissa >> (DIGIT_BITS - shift)
        place = np.uint64(cell[row] * width + places[field])  # Unsigned, it needs no wrapping.
        digits[place] += sign * ((mantissa << shift) & mask)
        digits[place + np.uint64(1)] += sign * (upper & mask)
        digits[place + np.uint64(2)] += sign * (upper >> DIGIT_BITS)
    return first, digits.reshape(n_cells, width)
