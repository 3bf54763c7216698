"""The units that files declare: their spellings, and their sizes for each kind of column."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log10

import numpy as np
from astropy import units

from phenoz.arrays import FloatArray
from phenoz.catalog.columns import ABSENT_WORDS, is_marker
from phenoz.catalog.fluxes import NEGATIVE_MARKERS, POSITIVE_MARKERS
from phenoz.catalog.table import Table
from phenoz.errors import InputError

#: What catalogues write, in any letter case, and Astropy's symbols for it. They apply in turn.
_SPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"_|^\[|\]$": " ",
    r"\b(j?2000(\.0)?|icrs|fk5|e\(b-v\))(?!\w)|(?<![a-z])ab(?=mag|\b)": "",
    r"\(\s*\)": "",
    r"\s+per\s+": "/",
    r"nano[- ]?|\bn(?=jy|mgy)": "n",
    "(micro|\N{MICRO SIGN})[- ]?|m?u(?=jy)": "u",
    "milli[- ]?": "m",
    "jansk(ys?|ies)|jy": "Jy",
    "magg(y|ies?)|mgy": "mgy",
    r"mag(nitude)?s?\b": "mag",
    r"arc[- ]?min(ute)?s?|minutes? of arc|\bamin\b|^'$": "arcmin",
    r"arc[- ]?s(ec(ond)?s?)?\b|seconds? of arc|\basec\b|^(''|\")$": "arcsec",
    r"\bsec(ond)?s?\b": "s",
    r"\bkms(-1)?$": "km/s",
    r"\bkm\b|kilomet(er|re)s?": "km",
    r"deg(ree)?s?\b|^d$|\N{DEGREE SIGN}": "deg",  # No column of ours is in days, or in hours.
    r"\b(hour[- ]?angle|hours?|hrs?)\b|^h$": "hourangle",
    r"rad(ian)?s?\b": "rad",
    r"\b(count|ct|pixel|electron|adu)s?\b": lambda match: match[1].lower(),
}
#: Magnitudes on other systems than AB, and sexagesimal angles, which no factor converts.
_OTHER_SYSTEMS = re.compile(r"vega|\bst ?mag|\b[hd]+:?m+:?s+\b", re.IGNORECASE)
_AB_MAGNITUDES = {units.Jy: 8.9, units.mgy: 0.0}
#: An error or an E(B-V) may well be 99 mmag.
_MARKERS = (*NEGATIVE_MARKERS, *(marker for marker in POSITIVE_MARKERS if marker > 100))


@lru_cache(maxsize=256)
def parse_unit(declared: str | None) -> units.UnitBase | None:
    """Return the `declared` unit; None if the text names no unit, as "redshift" or "float".

    One that cannot be understood is an `UnrecognizedUnit`, which converts to nothing.
    """
    text = (declared or "").strip()
    unknown = units.UnrecognizedUnit(text)
    if text.lower() in ABSENT_WORDS:
        return None
    if _OTHER_SYSTEMS.search(text):
        return unknown
    text = text.lower() if text.isupper() else text
    for spelling, symbol in _SPELLINGS.items():
        text = re.sub(spelling, symbol, text, flags=re.IGNORECASE).strip()
    if (whole := _as_astropy_reads(text)) is not None:
        if not isinstance(whole, units.UnitBase):  # A function of a unit, such as mag(ST).
            return unknown
        return None if whole == units.one else whole
    # Among other words, as in "decimal degrees", one unit counts, unless a number could scale it.
    named = {_as_astropy_reads(word) for word in re.findall("Jy|[A-Za-z]{3,}", text)} - {None}
    if not named and "/" not in text:
        return None
    return named.pop() if len(named) == 1 and not re.search(r"[\d/]", text) else unknown


def _as_astropy_reads(text: str) -> units.UnitBase | None:
    with warnings.catch_warnings(action="ignore"):  # Astropy frowns on erg/s/cm2/Hz.
        unit = units.Unit(text, parse_strict="silent")
    return None if isinstance(unit, units.UnrecognizedUnit) else unit


@dataclass(frozen=True)
class Quantity:
    """What a column measures.

    Attributes
    ----------
    name
        What messages call it.
    units
        The sizes, in phenoz's own unit, of a unit of each kind in which it may be given.
    """

    name: str
    units: tuple[tuple[units.UnitBase, float], ...]

    def size(self, declared: str | None) -> float | None:
        """Return one `declared` unit in phenoz's: 1 if it is no unit, None if of another kind."""
        if (unit := parse_unit(declared)) is None:
            return 1.0
        sizes = (size * float(unit.to(own)) for own, size in self.units if unit.is_equivalent(own))
        return next(sizes, None)


ANGLE = Quantity("an angle", ((units.deg, 1.0),))
MAGNITUDE = Quantity("an AB magnitude", ((units.mag, 1.0),))
REDSHIFT = Quantity(
    "a redshift or a velocity", ((units.one, 1.0), (units.m / units.s, 1 / 299_792_458))
)


def unit_zero_point(declared: str | None) -> float | None:
    """Return the AB magnitude of a flux of 1, if the `declared` unit is a flux density."""
    unit = parse_unit(declared)
    for reference, magnitude in _AB_MAGNITUDES.items():
        if unit is not None and unit.is_equivalent(reference):
            return round(magnitude - 2.5 * log10(abs(unit.to(reference))), 9)
    return None


def column_size(
    table: Table, name: str, quantity: Quantity, *, key: str, remedy: str | None
) -> float:
    """Return the factor that takes a column to phenoz's own unit.

    Parameters
    ----------
    table, name
        The column, whose files may declare its unit.
    quantity
        What it measures.
    key
        The setting that messages name.
    remedy
        How to have a column in a unit of another kind read as it is. None, to read it so.

    Raises
    ------
    InputError
        If the unit is of another kind, or differs between the files.
    """
    sizes = {unit: quantity.size(unit) for unit in table.units(name)}
    listed = " and ".join(sorted(f'"{unit}"' if unit else "no unit" for unit in sizes))
    if remedy and None in sizes.values():
        raise InputError(
            f'"{name}" is in {listed}, which is not {quantity.name}. Name another column or, to '
            f"read it as it is, {remedy}.",
            key=key,
        )
    size, *others = {size or 1.0 for size in sizes.values()}
    if others:
        raise InputError(f'the files give "{name}" in {listed}. Save them in one unit.', key=key)
    return size


def term_size(table: Table, text: str, quantity: Quantity, *, key: str) -> float:
    """Do as `column_size`, with its `table`, `quantity` and `key`, for a column's name as `text`.

    An expression is the user's own conversion, so its factor is 1.
    """
    expression = table.expression(text, key=key)
    if not expression.is_column:
        return 1.0
    (name,) = expression.columns
    return column_size(table, name, quantity, key=key, remedy=f'write "1 * `{name}`"')


def converted(table: Table, text: str, quantity: Quantity, *, key: str) -> str:
    """Return `text` times its `term_size`, for that `table`, `quantity` and `key`."""
    size = term_size(table, text, quantity, key=key)
    return text if size == 1 else f"{size!r} * `{table.expression(text, key=key).columns[0]}`"


def rescaled(values: FloatArray, size: float, markers: Sequence[float] = ()) -> FloatArray:
    """Multiply `values` of any shape by `size`, except -99, 999, their kin and other `markers`."""
    if size == 1:
        return values
    return np.where(is_marker(values, (*_MARKERS, *markers)), values, size * values)
