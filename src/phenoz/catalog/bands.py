"""Which columns hold each band, and the scales and zero points that their units imply."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from astropy.units import UnitBase, UnrecognizedUnit

from phenoz.arrays import FloatArray
from phenoz.catalog.columns import Array, Columns, as_numbers
from phenoz.catalog.expression import Expression
from phenoz.catalog.fluxes import POSITIVE_MARKERS, errors_are_limits
from phenoz.catalog.settings import CatalogSettings
from phenoz.catalog.table import Table
from phenoz.catalog.units import MAGNITUDE, column_size, parse_unit, rescaled, unit_zero_point
from phenoz.errors import InputError, Problems, blaming

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,6})\]")

_LOG = logging.getLogger(__name__)
_POWERS = {"flux_err": 1, "flux_var": 2, "flux_ivar": -2}


@dataclass(frozen=True)
class BandColumn:
    """One band's column, or its `element` of a vector column that must have `width` of them.

    Its values, other than `markers`, are multiplied by `size`, the size of its unit.
    """

    key: str
    name: str
    element: int | None = None
    width: int | None = None
    size: float = 1.0
    markers: tuple[float, ...] = ()

    def extract(self, columns: Columns) -> FloatArray:
        """Return this band's values.

        Parameters
        ----------
        columns
            Rows of the table by column, each of shape (rows,) or (rows, values).

        Returns
        -------
        FloatArray
            Shape (rows,), in magnitudes or the fluxes' own unit, with NaN where absent.

        Raises
        ------
        InputError
            If the column holds text, or another number of values a row than the settings imply.
        """
        with blaming(self.key):
            return rescaled(self._extract(columns[self.name]), self.size, self.markers)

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
    columns = _named_columns(table, settings, setting)
    if not setting.startswith("mag"):
        return columns
    remedy = _overruling(table) if settings.check_photometry else None
    markers = (*settings.missing, *(() if setting == "mag_err" else POSITIVE_MARKERS))
    sizes = (column_size(table, c.name, MAGNITUDE, key=c.key, remedy=remedy) for c in columns)
    return [replace(c, size=size, markers=markers) for c, size in zip(columns, sizes, strict=True)]


def _overruling(table: Table) -> str:
    return f"set {table.key}.check_photometry to false"


def _named_columns(table: Table, settings: CatalogSettings, setting: str) -> list[BandColumn]:
    key, given = f"{table.key}.{setting}", getattr(settings, setting)
    if setting == "depth":
        values = zip(settings.bands, _named_columns(table, settings, "mag"), strict=True)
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


def refuse_flux_units(
    table: Table, settings: CatalogSettings, values: list[BandColumn], errors: list[BandColumn]
) -> None:
    """Refuse `values` that the `table` declares as magnitudes, or `errors` in another unit.

    Fluxes may be in any other unit, such as counts. `settings` say what the errors are.
    """
    power, remedy = _POWERS[settings.error_key], f"If the unit is wrong, {_overruling(table)}."
    for value, error in zip(values, errors, strict=True):
        own, others = (
            {
                text: unit
                for text in table.units(each.name)
                if (unit := parse_unit(text)) is not None
            }
            for each in (value, error)
        )
        for text, unit in own.items():
            if re.search(r"vega|mag\b", str(unit), re.IGNORECASE):
                raise InputError(
                    f'"{value.name}" is in "{text}". Name magnitudes under mag. {remedy}',
                    key=value.key,
                )
        for text, unit in others.items():
            if own and all(_differs(unit, base, power) for base in own.values()):
                raise InputError(
                    f'the unit of "{value.name}", "{min(map(str, own))}", differs from its '
                    f'error\'s, "{text}". {remedy}',
                    key=error.key,
                )


def _differs(unit: UnitBase, base: UnitBase, power: int) -> bool:
    """Say whether both are understood, and `unit` is not `base` to that `power`."""
    understood = not any(isinstance(each, UnrecognizedUnit) for each in (unit, base))
    return understood and unit != base**power


def find_zero_points(
    table: Table, settings: CatalogSettings, values: list[BandColumn]
) -> list[float] | None:
    """Return the AB magnitude of a flux of 1 in each band; None if it is unknown.

    `settings` overrule the units that the `table` declares for its `values`.
    """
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
    zero_points = []
    for value in values:
        zero_point, *others = {unit_zero_point(unit) for unit in table.units(value.name)}
        if others or zero_point is None:
            raise InputError(
                f'the unit of "{value.name}" is absent, or differs between files. '
                f"If all fluxes share one unit, set {table.key}.zero_point.",
                key=value.key,
            )
        zero_points.append(zero_point)
    return zero_points


def declared_zero_points(table: Table, values: list[BandColumn]) -> set[float]:
    """Return the zero points that the units in the files imply."""
    implied = (unit_zero_point(unit) for column in values for unit in table.units(column.name))
    return {zero_point for zero_point in implied if zero_point is not None}
