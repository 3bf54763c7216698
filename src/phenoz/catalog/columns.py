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


def as_numbers(values: Array, *, what: str) -> FloatArray:
    """Return a column as floating-point numbers.

    Parameters
    ----------
    values
        Numbers, booleans, or text that spells numbers, of any shape. They may be masked.
    what
        What a message calls them.

    Returns
    -------
    FloatArray
        The same shape, in float64, with NaN where a value is absent.

    Raises
    ------
    InputError
        If some text is not a number.
    """
    if values.dtype == np.int64:
        values = hide(values, np.ma.filled(values == MISSING_INTEGER, True))
    if not is_text(values):
        return np.ma.filled(values.astype(np.float64, copy=False), np.nan)
    words = np.where(np.isin(np.char.lower(values), ABSENT_WORDS), "nan", values)
    try:
        return words.astype(np.float64)
    except ValueError:
        raise InputError(f"{what} must hold numbers, but {_describe_text(words)}") from None


def with_nan(values: Array) -> Array:
    """Unmask a column, for arithmetic.

    Parameters
    ----------
    values
        A column as a reader gives it, of shape (rows,) or (rows, values).

    Returns
    -------
    Array
        The same shape. Masked integers become float64 with NaN, unless they are too long for a
        float and are left as `with_every_digit` gives them.
    """
    if not np.ma.is_masked(values):
        return np.ma.getdata(values)
    if _fits_float(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return with_every_digit(values)


def with_every_digit(values: Array) -> Array:
    """Unmask a column, for identifiers and flags.

    Parameters
    ----------
    values
        A column as a reader gives it, of shape (rows,) or (rows, values).

    Returns
    -------
    Array
        The same shape. An absent integer is `MISSING_INTEGER`, or the largest uint64 in a column of
        those, and an absent boolean is false.
    """
    if not np.ma.is_masked(values):
        return np.ma.getdata(values)
    if values.dtype.kind == "b":
        return np.ma.filled(values, False)
    if values.dtype == np.uint64:
        return np.ma.filled(values, np.iinfo(np.uint64).max)
    return np.ma.filled(values.astype(np.int64), MISSING_INTEGER)


def hide(values: Array, absent: BoolArray) -> Array:
    """Mark some values as absent, in the way that their type allows.

    Parameters
    ----------
    values
        A column as a reader gives it, of shape (rows,) or (rows, values).
    absent
        The same shape; true where a value is absent.

    Returns
    -------
    Array
        The same shape: integers and booleans masked, floats with NaN, and text empty.
    """
    if not absent.any():
        return values
    if values.dtype.kind in "iub":
        return np.ma.masked_array(values, absent)
    return np.where(absent, "" if is_text(values) else np.nan, values)


def is_marker(values: FloatArray, markers: Sequence[float]) -> BoolArray:
    """Find the values that stand for no measurement.

    Parameters
    ----------
    values
        Numbers of any shape.
    markers
        Those to find. They are compared at single precision, in which many files store -99.9.

    Returns
    -------
    BoolArray
        The same shape as `values`.
    """
    if not values.size:
        return np.zeros(values.shape, dtype=bool)
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), np.array(markers, np.float32))


def join(parts: Sequence[Array], *, what: str) -> Array:
    """Concatenate parts of a column whose types may differ, without rounding an integer.

    Parameters
    ----------
    parts
        One or more, each of shape (rows,) or (rows, values).
    what
        What a message calls the column.

    Returns
    -------
    Array
        All their rows, in order; as text if any part is.

    Raises
    ------
    InputError
        If the parts differ in width, or no one type holds them all exactly.
    """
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


def is_text(values: Array) -> bool:
    """Say whether the column `values` holds text."""
    return values.dtype.kind in "UT"


def is_number(word: str) -> bool:
    """Say whether Python reads `word` as a number."""
    try:
        float(word)
    except ValueError:
        return False
    return True


def _describe_text(words: Array) -> str:
    unreadable = [word for word in words.ravel().tolist() if not is_number(word)]
    for word in unreadable:
        if not _DIGITS_AND_MARKS.fullmatch(word):
            return f'holds "{word[:60]}". Correct that value, or leave it empty.'
    return (
        f'holds "{unreadable[0]}", whose decimal mark is ambiguous. '
        "Write every number with a decimal point and no thousands separator."
    )


def _absent_as_nan(values: Array) -> Array:
    return with_nan(hide(values, values == MISSING_INTEGER) if values.dtype == np.int64 else values)


def _fits_float(integers: Array) -> bool:
    present = np.ma.compressed(integers)
    if present.dtype.itemsize < 8:
        return True
    present = present[present != MISSING_INTEGER]
    return not present.size or max(-int(present.min()), int(present.max())) <= _EXACT_IN_FLOAT
