"""Each band's zero point, from the settings or from the units that the files declare."""

import logging
import re
import warnings
from functools import lru_cache
from math import log10

from astropy import units

from phenoz.catalog.bands import BandColumn
from phenoz.catalog.settings import CatalogSettings
from phenoz.catalog.table import Table
from phenoz.errors import InputError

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


def find_zero_points(
    table: Table, settings: CatalogSettings, values: list[BandColumn], errors: list[BandColumn]
) -> list[float] | None:
    """Return the zero point of each band's fluxes; None if they are unknown."""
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
                f'{value.key}: the unit of "{value.name}" is absent, or differs between files or '
                f"from its error's. If all fluxes share one unit, set {table.key}.zero_point."
            )
        zero_points.append(zero_point)
    return zero_points


def declared_zero_points(table: Table, values: list[BandColumn]) -> set[float]:
    """Return the zero points that the units in the files imply."""
    found = (_zero_point(unit, 1) for column in values for unit in table.units(column.name))
    return {zero_point for zero_point in found if zero_point is not None}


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
