"""Which columns hold each band."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog.columns import Columns, as_numbers
from phenoz.catalog.expression import Expression
from phenoz.catalog.problems import Problems
from phenoz.catalog.settings import CatalogSettings
from phenoz.catalog.table import Table
from phenoz.errors import InputError

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,6})\]")


@dataclass(frozen=True)
class BandColumn:
    """One band's column, or its `element` of a vector column that must have `width` of them."""

    key: str
    name: str
    element: int | None = None
    width: int | None = None

    def extract(self, columns: Columns) -> FloatArray:
        values = columns[self.name]
        what = f'{self.key}: column "{self.name}"'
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


def find_band_columns(table: Table, settings: CatalogSettings, setting: str) -> list[BandColumn]:
    """Return the column of each band under one `setting`, such as ``flux_err``."""
    key, given = f"{table.key}.{setting}", getattr(settings, setting)
    if isinstance(given, str) and "{band}" not in given.lower():
        order = settings.vector_bands or settings.bands
        if len(order) > 1 or not _ELEMENT.fullmatch(given):
            table.require(given, key=key)
            return [BandColumn(key, given, order.index(b), len(order)) for b in settings.bands]
    if isinstance(given, str):
        given = [given.replace("{band}", b).replace("{BAND}", b.upper()) for b in settings.bands]
    problems, found = Problems(), []
    for place, name in enumerate(given):
        match = None if name in table.columns else _ELEMENT.fullmatch(name)
        name, element = (match[1], int(match[2])) if match else (name, None)
        with problems.collecting():
            table.require(name, key=f"{key}[{place}]")
            found.append(BandColumn(f"{key}[{place}]", name, element))
    problems.raise_any()
    return found


def refuse_shared_columns(table: Table, values: list[BandColumn], errors: list[BandColumn]) -> None:
    """Refuse one column for two bands, as happens to bands Y and y if the file has only one."""
    owners: dict[tuple[str, int | None], BandColumn] = {}
    for column in (*values, *errors):
        name = table.require(column.name)
        owner = owners.setdefault((name, column.element), column)
        if owner is not column and (owner in values or owner.name != column.name):
            raise InputError(f'{column.key}: column "{name}" is already used by {owner.key}.')


def refuse_lookalikes(table: Table, values: list[BandColumn], terms: Iterable[Expression]) -> None:
    """Refuse a redshift "Z" that only the z band's column matches, through its letter case."""
    bands = {table.require(column.name): column for column in values}
    for term in (term for term in terms if term.is_column):
        name = table.require(term.columns[0])
        if name in bands and term.columns[0] not in (name, bands[name].name):
            raise InputError(
                f'{term.key}: there is no column "{term.text}", and "{name}" is the photometry '
                f"of {bands[name].key}."
            )
