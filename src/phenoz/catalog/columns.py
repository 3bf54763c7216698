"""Columns as arrays: absent values, text that holds numbers, and joining without loss.

Readers give absent floats as NaN and absent text as ``""``. They mask absent integers and
booleans, so that each use can choose between NaN and keeping every digit.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import BoolArray, FloatArray
from phenoz.errors import InputError

Array = NDArray[Any]
Columns = Mapping[str, Array]

MISSING_INTEGER = int(np.iinfo(np.int64).min)
"""Stands for an absent value in a column of integers that must stay exact."""

ABSENT_WORDS = (
    *("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "...", "?", "\\n", "indef", "masked"),
    *("na", "n/a", "<na>", "nan", "none", "null", "#n/a", "#num!", "#div/0!", "#value!"),
)
_EXACT_IN_FLOAT = 2**53
_DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def is_text(values: Array) -> bool:
    return values.dtype.kind in "UT"


def as_numbers(values: Array, *, what: str) -> FloatArray:
    """Return `values` as float64, with NaN where absent. `what` names them in a message."""
    if values.dtype == np.int64:
        values = hide(values, np.ma.filled(values == MISSING_INTEGER, True))
    if not is_text(values):
        return np.ma.filled(values.astype(np.float64, copy=False), np.nan)
    words = np.where(np.isin(np.char.lower(values), ABSENT_WORDS), "nan", values)
    try:
        return words.astype(np.float64)
    except ValueError:
        raise InputError(f"{what} must hold numbers, but {_describe_text(words)}") from None


def _describe_text(words: Array) -> str:
    unreadable = [word for word in words.ravel().tolist() if not is_number(word)]
    for word in unreadable:
        if not _DIGITS_AND_MARKS.fullmatch(word):
            return f'holds "{word[:60]}". Correct that value, or leave it empty.'
    return (
        f'holds "{unreadable[0]}", whose decimal mark is ambiguous. '
        "Write every number with a decimal point and no thousands separator."
    )


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def with_nan(values: Array) -> Array:
    """Unmask a column: as floats with NaN, unless its integers are too long for a float."""
    if not np.ma.is_masked(values):
        return np.ma.getdata(values)
    if _fits_float(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return with_every_digit(values)


def with_every_digit(values: Array) -> Array:
    """Unmask a column, keeping its type: absent integers become `MISSING_INTEGER`."""
    if not np.ma.is_masked(values):
        return np.ma.getdata(values)
    if values.dtype.kind == "b":
        return np.ma.filled(values, False)
    if values.dtype == np.uint64:
        return np.ma.filled(values, np.iinfo(np.uint64).max)
    return np.ma.filled(values.astype(np.int64), MISSING_INTEGER)


def hide(values: Array, absent: BoolArray) -> Array:
    """Return `values` with the `absent` ones marked as their type requires."""
    if not absent.any():
        return values
    if values.dtype.kind in "iub":
        return np.ma.masked_array(values, absent)
    return np.where(absent, "" if is_text(values) else np.nan, values)


def is_marker(values: FloatArray, markers: Sequence[float]) -> BoolArray:
    """Find the `markers` at single precision, in which many files store -99.9."""
    if not values.size:
        return np.zeros(values.shape, dtype=bool)
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), np.array(markers, np.float32))


def join(parts: Sequence[Array], *, what: str) -> Array:
    """Concatenate parts of a column whose types may differ, without rounding an integer."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError(f"{what} does not hold the same number of values in every row.")
    if any(is_text(part) for part in parts):
        return np.concatenate([np.ma.filled(part.astype(str), "") for part in parts])
    if np.result_type(*{part.dtype for part in parts}).kind == "f":
        if all(part.dtype.kind == "f" or _fits_float(part) for part in parts):
            return np.concatenate([_absent_as_nan(part) for part in parts])
        if any(part.dtype.kind == "f" or np.ma.filled(part < 0, False).any() for part in parts):
            raise InputError(
                f"{what} mixes 64-bit integers with other kinds of number, which would round "
                "them. Store it as one integer type throughout."
            )
        parts = [part.astype(np.uint64) for part in parts]
    masked = any(np.ma.is_masked(part) for part in parts)
    return np.ma.concatenate(parts) if masked else np.concatenate(parts)


def _absent_as_nan(values: Array) -> Array:
    return with_nan(hide(values, values == MISSING_INTEGER) if values.dtype == np.int64 else values)


def _fits_float(integers: Array) -> bool:
    present = np.ma.compressed(integers)
    if present.dtype.itemsize < 8:
        return True
    present = present[present != MISSING_INTEGER]
    return not present.size or max(-int(present.min()), int(present.max())) <= _EXACT_IN_FLOAT
