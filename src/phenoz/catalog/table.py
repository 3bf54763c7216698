"""A table in one file, in many, or in memory, read a chunk of rows at a time."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.arrays import BoolArray, IntArray
from phenoz.catalog.columns import Array, Columns, hide, is_marker, join, with_every_digit, with_nan
from phenoz.catalog.expression import Expression
from phenoz.catalog.files import find_files, partition_keys
from phenoz.catalog.formats import JoinedSource, MemoryTable, Source, naming_file, open_source
from phenoz.catalog.galaxies import RowCounts
from phenoz.catalog.settings import TableSettings
from phenoz.errors import InputError, Problems, blaming, did_you_mean
from phenoz.settings import narrowed

WHOLE_TABLE_CHUNK_ROWS = 1 << 20

#: Words that no operator joins, which can only be meant as a column's name.
_WORDS = re.compile(r"(?!.*\b(and|or|not|in)\b)\w+( \w+)+", re.IGNORECASE)


@dataclass(frozen=True)
class Chunk:
    """A range of rows, counted from 0 through all the files of a table.

    Attributes
    ----------
    start, stop
        Its first row, and the one after its last.
    """

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class Table:
    """The layout of a table. It can be pickled, and read from many threads at once.

    Attributes
    ----------
    settings
        Where it is, and which of its rows count.
    key
        Its section of the configuration, which messages name.
    sources
        The layout of each file that holds rows, or of the table in memory.
    source_starts
        The first row of each source, and then the number of rows.

    Notes
    -----
    The format is recognised from the content. Column names match in any letter case, unless that is
    ambiguous. The units that a file declares are used, and the nulls that it declares are absent
    values.

    - **Parquet and Feather** may have row groups of any size, and pandas' named index is a column.
      A HATS folder is read without its margins and thumbnails.
    - **FITS** may hold binary or ASCII tables, or the objects of a FITS_LDAC file. A bit column is
      a vector, as in ``flags[3]``. `group` is the extension's number or name.
    - **HDF5** may have a dataset per column, a dataset of records, or pandas' fixed or table
      format. Pickled text, pandas' categories and Blosc compression are refused, so save such a
      table as Parquet.
    - **VOTable** may be TABLEDATA, BINARY or BINARY2, but not a link to data elsewhere. `group` is
      the table's name, or its number from 1.
    - **NumPy** files hold a structured array or, in an .npz file, an array per column. Pickled
      objects are refused.
    - **IPAC, CDS and MRT** tables may be described above their rows, or in a file ``ReadMe`` beside
      them, as VizieR keeps it.
    - **Other text** is UTF-8, separated by commas, semicolons, tabs, bars or spaces, or of fixed
      width. The header may be plain, commented, ECSV's or SExtractor's. Decimal commas, titles, a
      row of units, empty rows and ``#`` comments are understood. In a table aligned with spaces, a
      cell may be blank or hold spaces only if a line of dashes marks the columns. A SExtractor
      vector becomes the columns ``FLUX_APER``, ``FLUX_APER_1`` and so on. A file that was cut short
      at the end of a row, or within its last number, cannot be told from a whole one.
    - **A BPZ .columns file** gives each filter the columns ``NAME`` and ``NAME_err``, and calls the
      others ``col1`` and so on. It is refused if it declares Vega magnitudes or an offset, since
      neither is applied.

    A folder is read with its subfolders, ``part2`` before ``part10``. Hidden files, names that
    begin with an underscore, and notes such as READMEs, checksums, JSON and YAML are passed over. A
    subfolder such as ``tract=9813`` gives its files the column ``tract``.

    Memory follows the size of a chunk, with two exceptions. Each worker reads a VOTable or .npz
    file whole, and decodes a compressed Feather file a record batch at a time. Text is scanned once
    when it is opened. Compressed files and Parquet row groups can only be decoded forwards, so each
    worker decodes them up to its last chunk.

    A table may have 1,000,000 files. A line of text, a header or a ``ReadMe`` may take 1 MiB, and a
    VOTable or .npz file 256 MiB once it is uncompressed.

    Examples
    --------
    >>> settings = TableSettings(table={"z": [0.3, 0.5], "flag": [4, 2]}, select="flag >= 3")
    >>> rows, values, counts = Table.open(settings, key="spectra").read_all({"z": "z"})
    """

    settings: TableSettings
    key: str
    sources: tuple[Source, ...]
    source_starts: tuple[int, ...]

    @classmethod
    def open(cls, settings: TableSettings, *, key: str) -> "Table":
        """Read the layout of every file, or of a table in memory.

        Parameters
        ----------
        settings
            Where it is, and which of its rows count.
        key
            What messages call it, such as ``"wide"``.

        Returns
        -------
        Table
            It holds no file open.

        Raises
        ------
        InputError
            With a problem for each file that cannot be read, or if there are no rows.
        """
        sources = [source for source in _open_sources(settings, key) if source.n_rows]
        if not sources:
            raise InputError(f"{settings.path} has no rows.", key=key)
        if settings.added_columns is not None:
            sources = _with_added_columns(sources, settings.added_columns, f"{key}.added_columns")
        starts = accumulate((source.n_rows for source in sources), initial=0)
        return cls(settings, key, tuple(sources), tuple(starts))

    @property
    def n_rows(self) -> int:
        """The number of rows, before any selection."""
        return self.source_starts[-1]

    @property
    def columns(self) -> list[str]:
        """The names of the first file's columns."""
        return list(self.sources[0].columns)

    @property
    def files(self) -> list[Path]:
        """The files that hold rows, in the order of reading; none for a table in memory."""
        return [path for source in self.sources for path in source.paths()[:1]]

    def require(self, column: str, *, key: str | None = None) -> str:
        """Check that every file has a column.

        Parameters
        ----------
        column
            Its name, in any letter case unless that is ambiguous.
        key
            The setting that messages name; by default, the table's.

        Returns
        -------
        str
            Its spelling in the first file.

        Raises
        ------
        InputError
            If a file lacks it, or it holds neither numbers nor text.
        """
        spellings, failures = [], []
        for source in self.sources:
            try:
                spellings.append(_spelling(source, column))
            except InputError as error:
                failures.append(f"{source.name} {error}")
        if failures:
            others = f" ({len(failures)} files have this fault.)" if failures[1:] else ""
            raise InputError(failures[0] + others, key=key or self.key)
        return spellings[0]

    def units(self, column: str) -> set[str | None]:
        """Return the units that the files declare for a column.

        Parameters
        ----------
        column
            Its name.

        Returns
        -------
        set
            Each distinct unit as text, with None if a file declares none.
        """
        return {source.columns[_spelling(source, column)].unit for source in self.sources}

    def expression(self, text: str, *, key: str) -> Expression:
        """Parse a column's name or an expression, and check the columns that it reads.

        Parameters
        ----------
        text
            Such as ``"z"`` or ``"flux_i / flux_err_i > 10"``.
        key
            The setting that messages name, such as ``"wide.select"``.

        Returns
        -------
        Expression
            For `evaluate` or `read_rows`.

        Raises
        ------
        InputError
            If `text` is not valid, or for each column that a file lacks.
        """
        if text.lower() in (name.lower() for name in self.columns) or _WORDS.fullmatch(text):
            expression = Expression.column(text, key=key)
        else:
            expression = Expression.parse(text, key=key)
        if not expression.columns:
            raise InputError(f'"{text}" names no column.', key=key)
        problems = Problems()
        for column in expression.columns:
            with problems.collecting():
                self.require(column, key=key)
        problems.raise_any()
        return expression

    def selection(self) -> Expression | None:
        """Return the parsed and checked `select` setting."""
        text = self.settings.select
        return None if text is None else self.expression(text, key=f"{self.key}.select")

    def with_selection(self, text: str, *, key: str) -> "Table":
        """Return the table with the expression `text`, which messages call `key`, as its cut."""
        self.expression(text, key=key)
        return replace(self, settings=self.settings.model_copy(update={"select": text}))

    def fingerprint(self) -> str:
        """Return a digest that changes when a file, or the table in memory, is edited."""
        digest = hashlib.sha256()
        for source in self.sources:
            with naming_file(source.name, self.key):
                digest.update(source.fingerprint().encode())
        return digest.hexdigest()

    def chunks(self, rows: int) -> list[Chunk]:
        """Split the table into chunks, whatever files they lie in.

        Parameters
        ----------
        rows
            The number of rows in each but the last.

        Returns
        -------
        list of Chunk
            In order, covering every row.
        """
        if rows < 1:
            raise InputError(f"a chunk needs at least one row, not {rows}.", key=self.key)
        return [Chunk(n, min(n + rows, self.n_rows)) for n in range(0, self.n_rows, rows)]

    def read(self, chunk: Chunk, columns: Iterable[str]) -> dict[str, Array]:
        """Return every row of a chunk, as stored: without `select`, `index` or `missing`.

        Parameters
        ----------
        chunk
            The rows to read.
        columns
            The names of the columns to read.

        Returns
        -------
        dict
            Each column, of shape (rows,) or (rows, values). Absent numbers are NaN, except among
            integers too long for a float, where they are `MISSING_INTEGER`.
        """
        return {name: with_nan(values) for name, values in self._read(chunk, columns).items()}

    def read_rows(
        self,
        chunk: Chunk,
        columns: Iterable[str],
        selection: Expression | None,
        among: BoolArray | None = None,
    ) -> tuple[IntArray, dict[str, Array]]:
        """Return the rows of a chunk that are in `index` and pass a selection.

        Parameters
        ----------
        chunk
            The rows to read.
        columns
            The names of the columns to read.
        selection
            Usually `selection()`; None for no cut.
        among
            Shape (rows,): if given, only the rows that it marks are returned.

        Returns
        -------
        rows
            Shape (selected,): their places in the table, from 0.
        columns
            Each of shape (selected,) or (selected, values), with absent integers masked.
        """
        columns = list(columns)
        values = self._read(chunk, [*columns, *(selection.columns if selection else ())])
        selected = self._listed(chunk) if among is None else self._listed(chunk) & among
        if selection is not None:
            selected &= selection.holds(values)
        kept = np.flatnonzero(selected)
        if len(kept) == len(chunk):
            return chunk.start + kept, {name: values[name] for name in columns}
        return chunk.start + kept, {name: values[name][kept] for name in columns}

    def evaluate(self, expression: Expression, columns: Columns) -> Array:
        """Evaluate an expression, with the `missing` values as NaN among floats.

        Parameters
        ----------
        expression
            What `expression` returned.
        columns
            What `read` or `read_rows` returned, each of shape (rows,) or (rows, values).

        Returns
        -------
        Array
            Shape (rows,). A bare column keeps its type and shape.
        """
        values = {name: columns[name] for name in expression.columns}
        for name, column in values.items():
            if self.settings.missing and column.dtype.kind == "f":
                values[name] = hide(column, is_marker(column, self.settings.missing))
        if expression.is_column:
            return with_every_digit(values[expression.columns[0]])
        return expression.evaluate(values)

    def read_all(self, wanted: Mapping[str, str]) -> tuple[IntArray, dict[str, Array], RowCounts]:
        """Read some columns or expressions for all the selected rows.

        Parameters
        ----------
        wanted
            Each column or expression, by the key that names it in messages and in the result.

        Returns
        -------
        rows
            Shape (selected,): their places in the table, from 0.
        values
            By key, each of shape (selected,) or (selected, values).
        counts
            The rows read, and those not selected.
        """
        selection = self.selection()
        expressions = [self.expression(text, key=key) for key, text in wanted.items()]
        names = [name for expression in expressions for name in expression.columns]
        parts: dict[str, list[Array]] = {key: [] for key in wanted}
        selected = []
        for chunk in self.chunks(WHOLE_TABLE_CHUNK_ROWS):
            rows, columns = self.read_rows(chunk, names, selection)
            selected.append(rows)
            for expression in expressions:
                parts[expression.key].append(self.evaluate(expression, columns))
        rows = np.concatenate(selected)
        counts = RowCounts(self.n_rows, {"not_selected": self.n_rows - len(rows)})
        return rows, {key: join(pieces, what=key) for key, pieces in parts.items()}, counts

    def read_column(self, expression: Expression) -> Array:
        """Return the value of an `expression` on every row, selected or not."""
        chunks = (
            self._read(each, expression.columns) for each in self.chunks(WHOLE_TABLE_CHUNK_ROWS)
        )
        return join([self.evaluate(expression, columns) for columns in chunks], what=expression.key)

    def _read(self, chunk: Chunk, columns: Iterable[str]) -> dict[str, Array]:
        pieces: dict[str, list[Array]] = {name: [] for name in columns}
        for source, start, stop in self._spans(chunk) if pieces else ():
            with naming_file(source.name, self.key):
                for name, read in _read_source(source, start, stop, pieces).items():
                    pieces[name] += read
        with blaming(self.key):
            return {name: join(pieces.pop(name), what=f'column "{name}"') for name in list(pieces)}

    def _listed(self, chunk: Chunk) -> BoolArray:
        parts = []
        for source, start, stop in self._spans(chunk):
            with naming_file(source.name, self.key):
                parts.append(source.listed(start, stop))
        return np.concatenate(parts)

    def _spans(self, chunk: Chunk) -> Iterator[tuple[Source, int, int]]:
        """Yield each file that a chunk touches, with the range of its own rows."""
        if not 0 <= chunk.start < chunk.stop <= self.n_rows:
            raise IndexError(f"{chunk} is not within the table's {self.n_rows} rows")
        start = chunk.start
        while start < chunk.stop:
            place = bisect_right(self.source_starts, start) - 1
            first, end = self.source_starts[place : place + 2]
            yield self.sources[place], start - first, min(chunk.stop, end) - first
            start = end


class OpenTables:
    """Opens each table once, however many sections of a configuration name it."""

    def __init__(self) -> None:
        self._tables: list[Table] = []

    def open(self, settings: TableSettings, key: str) -> Table:
        """Do as `Table.open`. The table keeps only those of the `settings` that are a table's."""
        settings = narrowed(settings, TableSettings)
        rows = {"select": settings.select, "missing": settings.missing}
        for table in self._tables:
            if dict(table.settings) | rows == dict(settings):
                return replace(table, settings=settings, key=key)
        self._tables.append(Table.open(settings, key=key))
        return self._tables[-1]


def _open_sources(settings: TableSettings, key: str) -> list[Source]:
    tables: Mapping[Any, Mapping[str, int | str | None]] = {settings.path: {}}
    try:
        if isinstance(settings.path, str):
            tables = partition_keys(settings.path, find_files(settings.path))
    except (InputError, OSError) as error:
        raise InputError(f"{error}", key=f"{key}.path") from None
    problems = Problems()
    sources: list[Source] = []
    for path, keys in tables.items():
        with problems.collecting(), naming_file(path, key):
            source = open_source(
                path,
                keys=keys,
                group=settings.group,
                index=settings.index,
                columns=settings.columns,
            )
            if sources and source.columns == sources[-1].columns:
                # Shared, the names of a thousand like files are pickled once.
                source = replace(source, columns=sources[-1].columns)
            sources.append(source)
    problems.raise_any()
    return sources


def _with_added_columns(sources: list[Source], table: MemoryTable, key: str) -> list[Source]:
    with naming_file(table, key):
        added = table.open()
    *starts, n_rows = accumulate((source.n_rows for source in sources), initial=0)
    if added.n_rows != n_rows:
        raise InputError(
            f"these have {added.n_rows:,} rows, and the table has {n_rows:,}. They need one for "
            "each of its rows, selected or not, in the same order.",
            key=key,
        )
    pairs = zip(sources, starts, strict=True)
    return [JoinedSource.from_parts(source, added, start) for source, start in pairs]


def _read_source(
    source: Source, start: int, stop: int, names: Iterable[str]
) -> dict[str, list[Array]]:
    """Read columns in any letter case, applying the masks that Astropy stores beside them."""
    source.check_unchanged()
    spellings = {name: _spelling(source, name) for name in names}
    stored = set(spellings.values())
    masks = {name: f"{name}.mask" for name in stored if f"{name}.mask" in source.columns}
    pieces = source.read(start, stop, sorted(stored | set(masks.values())))
    for name, mask in masks.items():
        pairs = zip(pieces[name], pieces[mask], strict=True)
        pieces[name] = [hide(values, absent.astype(bool)) for values, absent in pairs]
    return {name: pieces[spelling] for name, spelling in spellings.items()}


def _spelling(source: Source, name: str) -> str:
    """Find a column by its exact name or, failing that, in any letter case."""
    matches = [name] if name in source.columns else []
    matches = matches or [known for known in source.columns if known.lower() == name.lower()]
    if not matches:
        listed = ", ".join(list(source.columns)[:40]) + (", ..." * (len(source.columns) > 40))
        # "flux_g [uJy]" is meant, although "flux_r" is nearer in spelling.
        labelled = [known for known in source.columns if _unlabelled(known) == name.lower()]
        hint = did_you_mean(name, source.columns) or f" Its columns are: {listed}."
        hint = f' Did you mean "{labelled[0]}"?' if labelled else hint
        raise InputError(f'has no column "{name}".{hint}')
    if len(matches) > 1:
        raise InputError(f'has columns {" and ".join(matches)}. Spell "{name}" as one of them.')
    if problem := source.columns[matches[0]].problem:
        raise InputError(f'has a column "{matches[0]}" that {problem}.')
    return matches[0]


def _unlabelled(name: str) -> str:
    return re.split(r"[\[(]", name)[0].strip().lower()
