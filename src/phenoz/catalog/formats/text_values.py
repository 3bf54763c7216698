"""The words of a text table's column, as the narrowest type that loses nothing."""

import pyarrow as pa
import pyarrow.compute as pc

from phenoz.catalog.columns import ABSENT_WORDS
from phenoz.catalog.formats.text_layout import Layout

_TRUTH_WORDS = ("true", "false")


def convert(words: pa.Array, narrowest: pa.DataType, layout: Layout) -> pa.Array:
    """Give words the first type, from `narrowest` on, that holds them all exactly."""
    if narrowest == pa.string():
        return words
    if narrowest == pa.float64() and not layout.decimal_comma:
        numbers = _cast(words, narrowest)
        if numbers is not None:
            return numbers
    lower = pc.utf8_lower(words)
    present = pc.if_else(pc.is_in(lower, pa.array(ABSENT_WORDS)), None, lower)
    if present.null_count == len(present):
        return pa.nulls(len(present), narrowest)
    if narrowest != pa.float64() and _all(pc.match_substring_regex(present, r"^[-+]?\d+$")):
        return _integers(words, present, narrowest)
    if _all(pc.or_(pc.is_in(present, pa.array(_TRUTH_WORDS)), present.is_null())):
        return pc.equal(present, "true")
    numbers = _cast(_respell(present, layout), pa.float64())
    return words if numbers is None else numbers


def _integers(words: pa.Array, present: pa.Array, narrowest: pa.DataType) -> pa.Array:
    """Convert whole numbers. Those with leading zeros, or beyond 64 bits, stay as text."""
    if not pc.any(pc.match_substring_regex(present, r"^0\d")).as_py():
        for kind in (pa.uint64(),) if narrowest == pa.uint64() else (pa.int64(), pa.uint64()):
            integers = _cast(pc.utf8_ltrim(present, "+"), kind)
            if integers is not None:
                return integers
    return words


def _respell(words: pa.Array, layout: Layout) -> pa.Array:
    """Rewrite decimal commas, typeset minus signs and Fortran's exponents."""
    changes = [("\N{MINUS SIGN}", "-"), ("d+", "e+"), ("d-", "e-")]
    if layout.decimal_comma:
        # Beside decimal commas a point may group thousands, so it must not pass as a number.
        changes += [(".", "?"), (",", ".")]
    for old, new in changes:
        words = pc.replace_substring(words, old, new)
    return words


def _all(conditions: pa.Array) -> bool:
    return bool(pc.all(conditions).as_py())


def _cast(words: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return words.cast(kind)
    except pa.ArrowInvalid:
        return None
