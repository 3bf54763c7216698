"""Which columns hold each band, and the zero points that their units imply."""

import logging
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import log10

import numpy as np
from astropy import units

from phenoz.arrays import FloatArray
from phenoz.catalog.columns import Array, Columns, as_numbers
from phenoz.catalog.expression import Expression
from phenoz.catalog.fluxes import errors_are_limits
from phenoz.catalog.settings import CatalogSettings
from phenoz.catalog.table import Table
from phenoz.errors import InputError, Problems, blaming

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,6})\]")

_LOG = logging.getLogger(__name__)
_AB_MAGNITUDES = {units.Jy: 8.9, units.mgy: 0.0}
_POWERS = {"flux_err": 1, "flux_var": 2, "flux_ivar": -2}
#: Spellings that catalogues use, and Astropy's symbols for them.
_SYMBOLS = {
    "jansk(ys?|ies)": "Jy",
    "magg(y|ies?)|mgy": "mgy",
    "nano[- ]?": "n",
    "micro[- ]?|mu(?=Jy)": "u",
    "milli[- ]?": "m",
}


@dataclass(frozen=True)
class BandColumn:
    """One band's column, or its `element` of a vector column that must have `width` of them."""

    key: str
    name: str
    element: int | None = None
    width: int | None = None

    def extract(self, columns: Columns) -> FloatArray:
        """Return this band's stored values.

        Parameters
        ----------
        columns
            Rows of the table by column, each of shape (rows,) or (rows, values).

        Returns
        -------
        FloatArray
            Shape (rows,), in the column's own unit, with NaN where absent.

        Raises
        ------
        InputError
            If the column holds text, or another number of values a row than the settings imply.
        """
        with blaming(self.key):
            return self._extract(columns[self.name])

    def _extract(self, values: Array) -> FloatArray:
        what = f'column "{self.name}"'
        width = values.shape[1] if values.ndim > 1 else 1
        if not len(values):
            return np.empty(0)
        if self.width not in (None, width):
            remedy = (
                "List all of its bands, in order, under vector_bands."
                if width > 1
                else 'Give a pattern such as "flux_{band}", or a list of columns.'
            )
            raise InputError(f"{what} holds {width} value(s) a row, not {self.width}. {remedy}")
        if (self.element is None and width > 1) or (self.element or 0) >= width:
            raise InputError(
                f"{what} holds {width} value(s) a row. "
                f'Pick one, from "{self.name}[0]" to "{self.name}[{width - 1}]".'
            )
        return as_numbers(values[:, self.element or 0] if values.ndim > 1 else values, what=what)


@dataclass(frozen=True)
class Constant(BandColumn):
    """One `value` that stands for a column, and has as many rows as the column `name`."""

    value: float = np.nan

    def _extract(self, values: Array) -> FloatArray:
        return np.full(len(values), self.value)


def find_band_columns(table: Table, settings: CatalogSettings, setting: str) -> list[BandColumn]:
    """Return the column of each band under one `setting`, such as ``flux_err``."""
    key, given = f"{table.key}.{setting}", getattr(settings, setting)
    if setting == "depth":
        values = zip(settings.bands, find_band_columns(table, settings, "mag"), strict=True)
        return [Constant(key, column.name, value=given[band]) for band, column in values]
    if isinstance(given, str) and "{band}" not in given.lower():
        order = settings.vector_bands or settings.bands
        if len(order) > 1 or not _ELEMENT.fullmatch(given):
            table.require(given, key=key)
            return [BandColumn(key, given, order.index(b), len(order)) for b in settings.bands]
    if isinstance(given, str):
        given = [given.replace("{band}", b).replace("{BAND}", b.upper()) for b in settings.bands]
    problems, columns = Problems(), []
    for place, name in enumerate(given):
        match = None if name in table.columns else _ELEMENT.fullmatch(name)
        name, element = (match[1], int(match[2])) if match else (name, None)
        with problems.collecting():
            table.require(name, key=f"{key}[{place}]")
            columns.append(BandColumn(f"{key}[{place}]", name, element))
    problems.raise_any()
    return columns


def limits_in_errors(
    values: list[BandColumn], errors: list[BandColumn], sample: Columns
) -> list[BandColumn]:
    """Return the `errors` that hold limits beside the 99s of `values` in a `sample`, else NaN."""
    return [
        error
        if errors_are_limits(value.extract(sample), error.extract(sample))
        else Constant(error.key, error.name)
        for value, error in zip(values, errors, strict=True)
    ]


def refuse_shared_columns(table: Table, values: list[BandColumn], errors: list[BandColumn]) -> None:
    """Refuse one column for two bands, as happens to bands Y and y if the file has only one."""
    owners: dict[tuple[str, int | None], BandColumn] = {}
    for column in (*values, *(each for each in errors if not isinstance(each, Constant))):
        name = table.require(column.name)
        owner = owners.setdefault((name, column.element), column)
        if owner is not column and (owner in values or owner.name != column.name):
            raise InputError(f'column "{name}" is already used by {owner.key}.', key=column.key)


def refuse_lookalikes(table: Table, values: list[BandColumn], terms: Iterable[Expression]) -> None:
    """Refuse a redshift "Z" that only the z band's column matches, through its letter case."""
    bands = {table.require(column.name): column for column in values}
    for term in (term for term in terms if term.is_column):
        name = table.require(term.columns[0])
        if name in bands and term.columns[0] not in (name, bands[name].name):
            raise InputError(
                f'there is no column "{term.text}", and "{name}" is the photometry '
                f"of {bands[name].key}.",
                key=term.key,
            )


def find_zero_points(
    table: Table, settings: CatalogSettings, values: list[BandColumn], errors: list[BandColumn]
) -> list[float] | None:
    """Return the AB magnitude of a flux of 1 in each band; None if it is unknown.

    `settings` overrule the units that the `table` declares for its `values` and `errors`.
    """
    declared = [{_zero_point(unit, 1) for unit in table.units(column.name)} for column in values]
    known = declared_zero_points(table, values)
    if settings.zero_point is not None:
        if known - {settings.zero_point}:
            _LOG.warning(
                "%s.zero_point is %s and is used, although the file's units imply %s.",
                *(table.key, settings.zero_point, " and ".join(sorted(map(str, known)))),
            )
        return [settings.zero_point] * len(values)
    if not known:
        return None
    zero_points, power = [], _POWERS[settings.error_key]
    for value, error, options in zip(values, errors, declared, strict=True):
        options |= {_zero_point(unit, power) for unit in table.units(error.name)} - {None}
        zero_point = options.pop()
        if options or zero_point is None:
            raise InputError(
                f'the unit of "{value.name}" is absent, or differs between files or '
                f"from its error's. If all fluxes share one unit, set {table.key}.zero_point.",
                key=value.key,
            )
        zero_points.append(zero_point)
    return zero_points


def declared_zero_points(table: Table, values: list[BandColumn]) -> set[float]:
    """Return the zero points that the units in the files imply."""
    implied = (_zero_point(unit, 1) for column in values for unit in table.units(column.name))
    return {zero_point for zero_point in implied if zero_point is not None}


@lru_cache(maxsize=64)
def _zero_point(text: str | None, power: int) -> float | None:
    """Return the AB magnitude of a flux of 1, if `text` is a flux density to this `power`."""
    if not text:
        return None
    for spelling, symbol in _SYMBOLS.items():
        text = re.sub(spelling, symbol, text, flags=re.IGNORECASE)
    with warnings.catch_warnings(action="ignore"):  # Astropy frowns on erg/s/cm2/Hz.
        unit = units.Unit(text, parse_strict="silent")
    for reference, magnitude in _AB_MAGNITUDES.items():
        if isinstance(unit, units.UnitBase) and unit.is_equivalent(reference**power):
            return round(magnitude - 2.5 * log10(abs(unit.to(reference**power))) / power, 9)
    return None
