"""Reading positions, weights and shapes for chosen rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog.columns import Array, as_numbers, join
from phenoz.catalog.expression import Expression
from phenoz.catalog.galaxies import RowCounts
from phenoz.catalog.matching import NO_MATCH, check_declinations, find_ids
from phenoz.catalog.settings import ResponseSettings
from phenoz.catalog.shear_response import ResponseTable
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS, Table
from phenoz.catalog.units import ANGLE, REDSHIFT, converted
from phenoz.catalog.weights import NegativeMarkers, refuse_outlying_weights
from phenoz.errors import InputError, Problems, blaming

#: For each quantity, its key in messages and its column or expression.
Wanted = Mapping[str, tuple[str, str]]

QUANTITIES = {"ra": ANGLE, "dec": ANGLE, "redshift": REDSHIFT}

#: Noise takes measured ellipticities past 1, but one beyond this marks a failed measurement.
MAX_ELLIPTICITY = 5.0


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns of equal length, and the count of the rows dropped on the way to them."""

    columns: dict[str, Array]
    counts: RowCounts = field(default_factory=RowCounts)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def drop(self, mask: BoolArray, reason: str) -> Self:
        """Drop some rows, and count them.

        Parameters
        ----------
        mask
            Shape (rows,); true for those to drop.
        reason
            What they are counted under.

        Returns
        -------
        Rows
            The others.
        """
        if not mask.any():
            return self
        columns = {name: values[~mask] for name, values in self.columns.items()}
        return type(self)(columns, self.counts + RowCounts(0, {reason: int(mask.sum())}))


@dataclass(frozen=True, eq=False)
class ColumnReader:
    """Reads a few checked columns of a table, for chosen rows."""

    table: Table
    terms: dict[str, Expression]
    id: Expression | None
    response_table: ResponseTable | None
    #: Whether the table's own `select` and `index` limit the rows that an ID can match.
    selects: bool

    @classmethod
    def open(
        cls,
        table: Table,
        wanted: Wanted,
        *,
        response: tuple[str, ResponseSettings] | None = None,
        selects: bool = False,
    ) -> Self:
        """Check every column, listing all that is wrong. `wanted` may hold an ``id``."""
        problems, terms, grid = Problems(), {}, None
        if response is not None:
            key, settings = response
            wanted = dict(wanted) | {
                name: (f"{key}.{name}", getattr(settings, name)) for name in ("snr", "size_ratio")
            }
            with problems.collecting():
                grid = ResponseTable.load(settings, key=key)
        for name, (key, text) in wanted.items():
            with problems.collecting():
                if name in QUANTITIES:
                    text = converted(table, text, QUANTITIES[name], key=key)
                terms[name] = table.expression(text, key=key)
        problems.raise_any()
        identifier = terms.pop("id", None)
        return cls(table, terms, identifier, grid, selects)

    def find(self, ids: Array, *, key: str) -> IntArray:
        """Match IDs to the table's rows.

        Parameters
        ----------
        ids
            Shape (galaxies,).
        key
            The setting that names their column, for messages.

        Returns
        -------
        IntArray
            Shape (galaxies,): each one's row, from 0, or `NO_MATCH`.
        """
        assert self.id is not None
        rows, known = self._identifiers
        place = find_ids(ids, known, keys=(key, self.id.key))
        return np.append(rows, NO_MATCH)[place]

    def usable(self, rows: Rows) -> Rows:
        """Add the quantities to `rows`, by their ``row``, and drop those that lack any."""
        read = self._read(rows["row"])
        if self.response_table is not None:
            read["response"] = self.response_table.look_up(read.pop("snr"), read.pop("size_ratio"))
        read.setdefault("weight", np.ones(len(rows["row"])))
        check_declinations(read["dec"], self.terms["dec"].key)
        rows = replace(rows, columns=rows.columns | read)
        placed = (np.abs(rows["ra"]) <= 720) & (np.abs(rows["dec"]) <= 90)
        rows = rows.drop(~placed, "no_position")
        if "e1" in read:
            rows = rows.drop(~(np.hypot(rows["e1"], rows["e2"]) < MAX_ELLIPTICITY), "no_shape")
        if "response" in read:
            rows = rows.drop(~np.isfinite(rows["response"]), "non_finite_response")
        rows = drop_bad_weights(rows, "weight")
        if "weight" in self.terms:
            refuse_outlying_weights(rows["weight"], self.terms["weight"].key.rpartition(".")[0])
        return rows

    @cached_property
    def _markers(self) -> NegativeMarkers:
        return NegativeMarkers.find(self.table, [self.terms["response"]])

    @cached_property
    def _identifiers(self) -> tuple[IntArray, Array]:
        assert self.id is not None
        table, term = self.table, self.id
        if self.selects:
            rows, columns, _ = table.read_all({term.key: term.text})
            return rows, columns[term.key]
        chunks = table.chunks(WHOLE_TABLE_CHUNK_ROWS)
        parts = [table.evaluate(term, table.read(chunk, term.columns)) for chunk in chunks]
        return np.arange(table.n_rows), join(parts, what=term.key)

    def _read(self, rows: IntArray) -> dict[str, FloatArray]:
        order = np.argsort(rows, kind="stable")
        ranked = rows[order]
        names = {name for term in self.terms.values() for name in term.columns}
        values: dict[str, FloatArray] = {name: np.empty(len(rows)) for name in self.terms}
        for chunk in self.table.chunks(WHOLE_TABLE_CHUNK_ROWS):
            inside = slice(*np.searchsorted(ranked, [chunk.start, chunk.stop]))
            if inside.start == inside.stop:
                continue
            stored = self.table.read(chunk, names)
            stored = {name: stored[name][ranked[inside] - chunk.start] for name in names}
            for name, term in self.terms.items():
                numbers = _numbers(term, self.table.evaluate(term, stored))
                if name == "response":  # A marker stands for an absent one.
                    numbers = np.where(self._markers.rows(term, numbers, stored), np.nan, numbers)
                values[name][order[inside]] = numbers
        return values


def position_columns(position: tuple[str, str] | None, key: str) -> dict[str, tuple[str, str]]:
    """Return what is `Wanted` of a section's ``position``."""
    named = enumerate(zip(("ra", "dec"), position or (), strict=False))
    return {name: (f"{key}.position[{axis}]", text) for axis, (name, text) in named}


def drop_bad_weights(rows: Rows, name: str) -> Rows:
    """Return the rows in which the column `name` is a positive weight."""
    rows = rows.drop(~np.isfinite(rows[name]), "non_finite_weight")
    rows = rows.drop(rows[name] < 0, "negative_weight")
    return rows.drop(rows[name] == 0, "zero_weight")


def _numbers(term: Expression, values: Array) -> FloatArray:
    if values.ndim > 1:
        raise InputError(
            f'"{term.text}" is a vector column. Pick an element, as in {term.text}[0].',
            key=term.key,
        )
    with blaming(term.key):
        return as_numbers(values, what=f'"{term.text}"')
