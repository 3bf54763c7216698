"""The units that files declare for columns of positions and redshifts."""

import re
from dataclasses import dataclass

from astropy import units

from phenoz.catalog.columns import ABSENT_WORDS
from phenoz.catalog.table import Table
from phenoz.errors import InputError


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
        text = (declared or "").strip()
        if text.lower() in (*ABSENT_WORDS, "j2000"):  # Astropy would read it as a power of joules.
            return 1.0
        # People write "Radians" or "degrees (J2000)", which no standard allows.
        words = [word.removesuffix("s") for word in re.findall("[a-z]{3,}", text.lower())]
        spellings = text, text.lower(), *words
        whole, *others = (units.Unit(each, parse_strict="silent") for each in spellings)
        for unit in (whole, *others):
            for reference, size in self.units:
                if unit.is_equivalent(reference):
                    return size * float(unit.to(reference))
        return 1.0 if isinstance(whole, units.UnrecognizedUnit) else None


ANGLE = Quantity("an angle", ((units.deg, 1.0), (units.hour, 15.0)))
REDSHIFT = Quantity(
    "a redshift or a velocity", ((units.one, 1.0), (units.m / units.s, 1 / 299_792_458))
)


def converted(table: Table, text: str, quantity: Quantity, *, key: str) -> str:
    """Return an expression that gives a column in degrees, or as a redshift.

    Parameters
    ----------
    table
        Whose files may declare the column's unit.
    text
        The column's name. An expression is the user's own conversion, and is returned as it is.
    quantity
        `ANGLE`, which may be in hours, or `REDSHIFT`, which may be a velocity cz.
    key
        The setting that messages name.

    Raises
    ------
    InputError
        If the unit is of another kind, or differs between the files.
    """
    expression = table.expression(text, key=key)
    if not expression.is_column:
        return text
    (name,) = expression.columns
    sizes = {unit: quantity.size(unit) for unit in table.units(name)}
    listed = " and ".join(sorted(f'"{unit}"' if unit else "no unit" for unit in sizes))
    size, *others = set(sizes.values())
    if others:
        raise InputError(f'the files give "{name}" in {listed}. Save them in one unit.', key=key)
    if size is None:
        raise InputError(
            f'"{name}" is in {listed}, which is not {quantity.name}. Name another column or, if '
            f'the unit is wrong, write "1 * `{name}`".',
            key=key,
        )
    return text if size == 1 else f"{size!r} * `{name}`"
