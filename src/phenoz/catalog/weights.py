"""Telling measured weights from the values that stand for none."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog.columns import Array, as_numbers, is_marker, is_text
from phenoz.catalog.fluxes import NEGATIVE_MARKERS
from phenoz.errors import InputError

#: A float64 lies between 2 to these powers.
_POWERS = np.arange(-1074, 1024)
#: Weights stand apart if this many doublings below them hold no weight, a factor of 32 at least.
EMPTY_OCTAVES = 5
#: Such weights are refused if they hold this share of the total.
MAX_SHARE = 0.05


def marks_no_weight(values: Array) -> BoolArray:
    """Find the rows of `values` with a negative whole number, or one like -99.9, unlike noise."""
    if is_text(values):
        return np.zeros(len(values), dtype=bool)
    numbers = as_numbers(values, what="a weight")
    marks = (numbers < 0) & (numbers == np.rint(numbers)) | is_marker(numbers, NEGATIVE_MARKERS)
    return marks.any(axis=tuple(range(1, marks.ndim)))


@dataclass(frozen=True, eq=False)
class WeightSizes:
    """The `count` of weights within each power of two. Those of two chunks add with ``+``."""

    count: IntArray

    @classmethod
    def from_weights(cls, weight: FloatArray) -> Self:
        """Count finite values of `weight`, of shape (rows,), by their size."""
        power = np.frexp(weight[weight != 0])[1] - 1
        return cls(np.bincount(power - _POWERS[0], minlength=len(_POWERS)))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.count + other.count)

    def refuse_outliers(self, key: str) -> None:
        """Raise `InputError` if a minority stands far above the other weights, as fill values do.

        Parameters
        ----------
        key
            The catalogue's section, for the message.
        """
        count, power = self.count[self.count > 0], _POWERS[self.count > 0]
        total = np.ldexp(count * 1.0, power - power.max(initial=_POWERS[0]))
        for last in np.flatnonzero(np.diff(power) > EMPTY_OCTAVES):
            apart, share = count[last + 1 :].sum(), total[last + 1 :].sum() / total.sum()
            if apart < count.sum() / 2 and share > MAX_SHARE:
                raise InputError(
                    f"{apart:,} of {count.sum():,} rows hold about {share:.0%} of the weight: "
                    f"theirs are {2.0 ** power[last + 1]:.2g} or more, and all others are under "
                    f"{2.0 ** (power[last] + 1):.2g}. If that is a fill value, list it under "
                    "missing. Otherwise cut those rows with select, or cap the weight with min().",
                    key=f"{key}.weight",
                )


def refuse_outlying_weights(weight: FloatArray, key: str) -> None:
    """Do as `WeightSizes.refuse_outliers`, for all of a catalogue's `weight` and its `key`."""
    WeightSizes.from_weights(weight).refuse_outliers(key)
