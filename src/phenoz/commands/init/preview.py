"""A file's columns, and a sample of its rows, to make guesses from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import Table, TableSettings, as_numbers
from phenoz.catalog.catalog import sample_windows
from phenoz.catalog.columns import Array, join
from phenoz.commands.init.conventions import TABLE, Conventions, matching
from phenoz.errors import InputError


@dataclass(frozen=True, eq=False)
class Preview:
    """A table whose columns are read when they are first asked for."""

    table: Table

    @classmethod
    def open(cls, path: str, groups: Sequence[str], columns: Sequence[str] | None) -> Self:
        """Open a file, with one of `groups` or with `columns` if it needs them."""
        errors = []
        for layout in _layouts(groups, columns):
            try:
                table = Table.open(TableSettings(path=path, **layout), key="init")
            except InputError as error:
                errors.append((layout, error))
                continue
            if "group" in layout:
                with suppress(InputError):
                    indexed = TableSettings(path=path, index=TABLE["index"], **layout)
                    table = Table.open(indexed, key="init")
            return cls(table)
        raise InputError(_explain(errors))

    @property
    def path(self) -> Path:
        """The file, folder or glob, as it was given."""
        return Path(str(self.table.settings.path))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.name

    @property
    def layout(self) -> dict[str, Any]:
        """The settings, besides the path, that the file needs to be read."""
        return self.table.settings.model_dump(
            include={"group", "index", "columns"}, exclude_none=True
        )

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns that can be read."""
        described = self.table.sources[0].columns
        return [name for name, column in described.items() if column.problem is None]

    @cached_property
    def conventions(self) -> Conventions:
        """What the columns' names mean, in the surveys that they come from."""
        return Conventions.of(self.columns)

    @cached_property
    def _loaded(self) -> dict[str, Array]:
        return {}

    def load(self, names: Sequence[str]) -> None:
        """Read several columns in one pass."""
        wanted = [name for name in dict.fromkeys(names) if name not in self._loaded]
        parts = [self.table.read(window, wanted) for window in sample_windows(self.table.n_rows)]
        for name in wanted:
            self._loaded[name] = join([part[name] for part in parts], what=f'column "{name}"')

    def values(self, name: str) -> Array:
        """Return a column's sampled rows, as stored."""
        self.load([name])
        return self._loaded[name]

    def numbers(self, name: str) -> FloatArray:
        """Return the same as floats."""
        return numbers_or_nan(self.values(name))

    def whole(self, *names: str) -> list[Array]:
        """Return every row of a few columns."""
        return list(self.table.read_all({str(n): name for n, name in enumerate(names)})[1].values())

    def named(self, *kinds: str) -> list[str]:
        """Return the columns of these `kinds` of the table's names, best first."""
        return self.matching(*(each for kind in kinds for each in self.conventions.names[kind]))

    def matching(self, *patterns: str) -> list[str]:
        """Return the columns of one value a row that match a pattern, best first."""
        self.load(names := matching(self.columns, patterns))
        return [name for name in names if self.values(name).ndim == 1]


def numbers_or_nan(values: Array) -> FloatArray:
    """Return a column's `values` as floats, which are all NaN if it holds words."""
    try:
        return as_numbers(values, what="")
    except InputError:
        return np.full(values.shape, np.nan)


def _layouts(groups: Sequence[str], columns: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    yield from ({"group": group} for group in groups)
    yield {}
    if columns:
        yield {"columns": list(columns)}
    if not groups:
        yield from ({"group": group} for group in TABLE["groups"])


def _explain(errors: list[tuple[dict[str, Any], InputError]]) -> str:
    """Return the complaint about the file as it is, with the option that answers it."""
    plain = next(error for layout, error in errors if not layout)
    keys, text = {problem.key for problem in plain.problems}, _without_keys(plain)
    if "init.columns" in keys:
        given = [_without_keys(error) for layout, error in errors if "columns" in layout]
        return given[0] if given else f'{text} Here, give them as --columns "NAME NAME ...".'
    return f"{text} Here, give it as --group NAME." if "init.group" in keys else text


def _without_keys(error: InputError) -> str:
    return "\n".join(problem.message for problem in error.problems)
