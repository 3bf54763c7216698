"""Telling measured weights from the values that stand for none."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog.columns import Array, Columns, as_numbers, is_marker
from phenoz.catalog.expression import Expression
from phenoz.catalog.fluxes import NEGATIVE_MARKERS
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS, Chunk, Table
from phenoz.errors import InputError

#: A float64 lies between 2 to these powers.
_POWERS = np.arange(-1074, 1024)
#: Weights stand apart if this many doublings below them hold no weight, a factor of 32 at least.
EMPTY_OCTAVES = 5
#: Such weights are refused if they hold this share of the total.
MAX_SHARE = 0.05

#: A column's values are judged, and forgotten, once this many distinct ones have been seen.
_MOST_VALUES = 1 << 17
#: How often a value should occur is learnt from this many distinct values on each side of it.
_NEIGHBOURS = 5
#: A marker occurs this many times too often, or is this many times the largest positive value.
_FAR = 3
#: A table of responses has no more entries than this. DES's has 400.
_LARGEST_TABLE = 2500
_NINES = (-9.9, -9.99, -9.999, -9.9999, -9.99999, *NEGATIVE_MARKERS)


@dataclass(frozen=True)
class NegativeMarkers:
    """The negative `values` that stand for no weight or response, by column."""

    values: dict[str, list[float]]

    @classmethod
    def find(cls, table: Table, terms: Iterable[Expression]) -> Self:
        """Read every row of the columns of a `table` that the `terms` use, in bounded memory."""
        names = [name for term in terms for name in term.columns]
        chunks = table.chunks(WHOLE_TABLE_CHUNK_ROWS) if names else []
        tallies: dict[str, _Tally] = {}
        for index, chunk in enumerate(chunks):
            for name, numbers in _read_numbers(table, chunk, names):
                if name not in tallies and (numbers < 0).any():  # Most columns never need a tally.
                    tallies[name] = _Tally()
                    for earlier in chunks[:index]:
                        for _, before in _read_numbers(table, earlier, [name]):
                            tallies[name].add(before)
                if name in tallies:
                    tallies[name].add(numbers)
        found = {name: sorted(tally.markers()) for name, tally in tallies.items()}
        return cls({name: markers for name, markers in found.items() if markers})

    def rows(self, term: Expression, result: FloatArray, columns: Columns) -> BoolArray:
        """Find where a marker among the `columns` makes a `term`'s `result`, (rows,), negative."""
        marked, negative = np.zeros(len(result), dtype=bool), np.flatnonzero(result < 0)
        for name in self.values.keys() & term.columns:
            found = is_marker(as_numbers(columns[name][negative], what=name), self.values[name])
            marked[negative] |= found.any(axis=tuple(range(1, found.ndim)))
        return marked


def _read_numbers(table: Table, chunk: Chunk, names: list[str]) -> Iterator[tuple[str, Array]]:
    for name, values in table.read(chunk, names).items():
        with suppress(InputError):  # An expression may compare a column of words.
            yield name, values if values.dtype.kind == "f" else as_numbers(values, what=name)


class _Tally:
    """How often each value of a column occurs, at the single precision of `is_marker`."""

    def __init__(self) -> None:
        self._found: set[float] = set()
        self._value: FloatArray = np.empty(0)
        self._count: Array = np.empty(0)

    def add(self, numbers: FloatArray) -> None:
        with np.errstate(over="ignore"):
            finite = numbers[np.isfinite(numbers)].astype(np.float32)
        value, count = np.unique(finite, return_counts=True)
        if len(self._value) > _MOST_VALUES:
            self._found = self.markers()
        elif len(self._value):
            value, place = np.unique(np.r_[self._value, value], return_inverse=True)
            count = np.bincount(place, np.r_[self._count, count])
        self._value, self._count = value, count

    def markers(self) -> set[float]:
        value, count = self._value, self._count
        if not len(value) or value[0] >= 0:
            return self._found
        marks = _is_apart(value, count) | _is_round(value)
        if not _may_be_table(value, count):
            marks |= _is_spike(value, count)
        return self._found | set(value[marks & (value < 0)].tolist())


def _may_be_table(value: FloatArray, count: FloatArray) -> bool:
    """Say whether a few sorted values recur, not through rounding, so any may be common."""
    if len(value) > _LARGEST_TABLE or np.mean(count == 1) > 0.9:
        return False
    if len(value) < 4 * _NEIGHBOURS:
        return True
    decimals = np.log10(np.median(np.diff(value)))
    return bool(abs(decimals - np.rint(decimals)) > 1e-3)


def _is_spike(value: FloatArray, count: FloatArray) -> BoolArray:
    """Find the sorted values that outnumber their neighbours far more than positive ones do."""
    excess = np.zeros(len(value))
    place = np.flatnonzero(count > 4)
    windows = sliding_window_view(np.pad(count, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    excess[place] = (count[place] - 2 * np.sqrt(count[place])) / np.median(windows[place], axis=1)
    positive = np.sort(excess[place[value[place] > 0]])
    return excess > _FAR * positive[:-2].max(initial=1)  # Two may be a default and a cap.


def _is_apart(value: FloatArray, count: FloatArray) -> BoolArray:
    """Find the repeated values far beyond the positive ones, or beside a constant one."""
    positive = value[value > 0]
    reach = positive[-1] if len(positive) > 1 else 0 if len(positive) else np.inf
    return (count > 1) & (value / _FAR < -reach)


def _is_round(value: FloatArray) -> BoolArray:
    """Find -1, -9.99 and their kin, unless the next value up shows that rounding made them."""
    place = np.flatnonzero((value == np.rint(value)) | is_marker(value, _NINES))
    own, above = (value[each].astype(float) for each in (place, (place + 1) % len(value)))
    close = (own < above) & (above < own + 0.11) & ~is_marker(above, _NINES)
    marks = np.zeros(len(value), dtype=bool)
    marks[place] = ~(close & np.isclose(above, above.round(3), rtol=0, atol=1e-6))
    return marks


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
