"""CSV, ECSV, whitespace and fixed-width tables.

Opening a file counts the rows in each block of it, so that a chunk parses only its own blocks. A
column takes the narrowest type that holds all its words exactly.
"""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phenoz.catalog.columns import ABSENT_WORDS, Array, is_number
from phenoz.catalog.formats.archive_headers import archive_layout, find_readme
from phenoz.catalog.formats.arrow import to_numpy
from phenoz.catalog.formats.cursors import read_bytes
from phenoz.catalog.formats.fixed_width import Widths
from phenoz.catalog.formats.source import REPEATED, Column, FileSource, Stamp
from phenoz.catalog.formats.text_layout import ALIGNED_REMEDY, TextLayout, find_layout
from phenoz.errors import InputError

_TRUTH_WORDS = ("true", "false")

BLOCK_BYTES = 1 << 20
"""The unit of reading, and so the limit on the length of a line and of the header."""

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_COMMENT_TEXT = re.compile(rb"#+([^\r\n]*)")
_SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "mean", "average", "median")


def open_text(stamp: Stamp, given: list[str] | str | None) -> FileSource:
    """Scan a file. The `given` names, or those in a BPZ file at that path, replace its header."""
    blocks = _blocks(stamp)
    head = next(blocks)
    spaced = head.replace(_NO_BREAK_SPACE, b" ")
    lines = [line.decode("utf-8-sig", "replace") for line in spaced.splitlines()]
    readme = find_readme(stamp.path)
    layout = None if given else archive_layout(lines, stamp.path.name, readme)
    others = [Path(given)] if isinstance(given, str) else [readme] if layout and readme else []
    layout = layout or find_layout(lines, given)
    header_bytes = sum(map(len, head.splitlines(keepends=True)[: layout.first_line]))

    offsets, starts, first, last = [header_bytes], [0], b"", b""
    for block in chain([head[header_bytes:]], blocks):
        _check_comments(block, layout)
        last = _rows_only(block, layout)
        first = first or last
        offsets.append(offsets[-1] + len(block))
        starts.append(starts[-1] + last.count(b"\n"))
    if last:
        _check_ending(last, layout, first_row=starts[-2], ended=block.endswith((b"\n", b"\r")))

    sample = _parse(first, layout, range(len(layout.names)), first_row=0)
    columns, types = _describe(sample, layout)
    return _TextSource(
        starts[-1], columns, stamp, layout, types, tuple(offsets), tuple(starts), tuple(others)
    )


@dataclass(frozen=True)
class _TextSource(FileSource):
    """A text table, with the byte and the row at which each of its blocks begins."""

    layout: TextLayout
    types: dict[str, pa.DataType]
    block_offsets: tuple[int, ...]
    block_starts: tuple[int, ...]
    other_paths: tuple[Path, ...]

    def paths(self) -> tuple[Path, ...]:
        return (self.stamp.path, *self.other_paths)

    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        places = [self.layout.names.index(name) for name in names]
        while start < stop:
            block = bisect_right(self.block_starts, start) - 1
            first, end = self.block_starts[block : block + 2]
            rows = _rows_only(self._read_block(block, again=stop < end), self.layout)
            parsed = _parse(rows, self.layout, places, first_row=first)
            for name, words in zip(names, parsed, strict=True):
                # The whole block is converted, so that a type never depends on the chunking.
                values = _values(words, name, self.types[name], self.layout)
                pieces[name].append(to_numpy(values[start - first : stop - first], name))
            start = end
        return pieces

    def _read_block(self, block: int, *, again: bool) -> bytes:
        offset, following = self.block_offsets[block : block + 2]
        return read_bytes(
            self.stamp,
            offset,
            following - offset,
            end=self.block_offsets[-1],
            keep_from=offset if again else following,
        )


def _describe(
    sample: list[pa.Array], layout: TextLayout
) -> tuple[dict[str, Column], dict[str, pa.DataType]]:
    """Return the columns, and the type that each has in the first block."""
    columns, types = {}, {}
    for name, words in zip(layout.names, sample, strict=True):
        facts = layout.declared.get(name, {})
        columns[name] = REPEATED if name in columns else Column(facts.get("unit") or None)
        is_text = facts.get("datatype") == "string"
        types[name] = pa.string() if is_text else _values(words, name, pa.int64(), layout).type
    columns.pop("", None)
    return columns, types


def _check_comments(block: bytes, layout: TextLayout) -> None:
    """Refuse tables of different columns that were joined into one file."""
    for comment in _COMMENT_TEXT.findall(block) if b"#" in block else ():
        if layout.is_other_header(comment.decode(errors="replace")):
            raise InputError(
                "has a second header among its rows, with other columns or another order. "
                "Keep the tables in separate files, and set path to a glob or their folder."
            )


def _check_ending(rows: bytes, layout: TextLayout, *, first_row: int, ended: bool) -> None:
    """Refuse a file that was cut short, or that ends in a spreadsheet's totals."""
    if isinstance(layout.separator, Widths) and not ended:
        *others, last = map(len, rows.splitlines())
        if last < min(others, default=0):
            raise InputError(
                "ends in a short row, and may be truncated. If it is whole, add a line break."
            )
    label = _parse(rows, layout, [0], first_row=first_row)[0][-1].as_py()
    if label.lower().rstrip(":") in _SUMMARY_LABELS:
        raise InputError(f'ends in a row labelled "{label}", which is no galaxy. Remove it.')


def _blocks(stamp: Stamp) -> Iterator[bytes]:
    """Yield the whole content of a file in blocks of whole lines."""
    with stamp.open() as stream:
        block = stream.read(BLOCK_BYTES)
        while more := stream.read(BLOCK_BYTES):
            cut = 1 + max(block.rfind(b"\n"), block.rfind(b"\r"))
            if len(block) - cut + len(re.split(rb"[\r\n]", more, maxsplit=1)[0]) >= BLOCK_BYTES:
                raise InputError(f"has a line longer than the limit of {BLOCK_BYTES:,} bytes.")
            yield block[:cut]
            block = block[cut:] + more
        yield block


def _rows_only(block: bytes, layout: TextLayout) -> bytes:
    """Return a block's rows, one a line, without comments, empty rows or repeated headers."""
    text = b"\n" + block.replace(b"\r", b"\n").replace(codecs.BOM_UTF8, b"") + b"\n"
    text = text.replace(_NO_BREAK_SPACE, b" ")
    if layout.header:
        text = text.replace(f"\n{layout.header}\n".encode(), b"\n")
    return re.sub(rf"\n{layout.not_a_row}(?=\n)".encode(), b"", text)[1:]


def _single_spaced(rows: bytes) -> bytes:
    rows = rows.replace(b"\t", b" ")
    codes = np.frombuffer(b"\n" + rows, np.uint8)
    repeated = (codes[1:] == ord(" ")) & (codes[:-1] <= ord(" "))
    return codes[1:][~repeated].tobytes().replace(b" \n", b"\n")


def _parse(
    rows: bytes, layout: TextLayout, places: Sequence[int], *, first_row: int
) -> list[pa.Array]:
    """Split rows into the words of the columns at `places`."""
    rows = rows if rows.isascii() else rows.decode("utf-8", "replace").encode()
    separator, aligned = layout.separator, layout.aligned
    if isinstance(separator, Widths):
        if (words := separator.cut(rows, places)) is not None:
            return words
        # A value that outgrew its column has pushed the others along.
        aligned = separator
        separator = " "
    for row in aligned.with_blank_cells(rows.decode().split("\n")) if aligned else ():
        if len(row.split()) == len(layout.names):
            raise InputError(
                f'has a blank cell and a cell with a space in "{row[:80]}".{ALIGNED_REMEDY}'
            )
    rows = _single_spaced(rows) if separator == " " else rows
    wanted = [str(place) for place in places]
    uneven = []

    def note_uneven(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(rows),
        pyarrow.csv.ReadOptions(
            column_names=[str(place) for place in range(len(layout.names))],
            use_threads=False,
            block_size=len(rows) + 1,
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=note_uneven),
        pyarrow.csv.ConvertOptions(
            include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
        ),
    )
    if uneven:
        row = uneven[0]
        raise InputError(
            f"has {row.actual_columns} values instead of {row.expected_columns} in data row "
            f'{first_row + row.number:,} ("{row.text[:80]}"). The file may be truncated; if it '
            f"is not, correct or remove that line.{ALIGNED_REMEDY if separator == ' ' else ''}"
        )
    if len(table) != rows.count(b"\n"):
        raise InputError("has an unclosed quote, or a line break inside quotes. Remove it.")
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]


def _values(words: pa.Array, name: str, narrowest: pa.DataType, layout: TextLayout) -> pa.Array:
    """Convert a column, without the null that it declares. A null of -99 also means -99.00."""
    null = layout.declared.get(name, {}).get("null")
    if not null:
        return _convert(words, narrowest, layout)
    values = _convert(pc.if_else(pc.equal(words, null), "", words), narrowest, layout)
    if is_number(null) and (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return pc.if_else(
            pc.equal(values.cast(pa.float64(), safe=False), float(null)), None, values
        )
    return values


def _convert(words: pa.Array, narrowest: pa.DataType, layout: TextLayout) -> pa.Array:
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


def _respell(words: pa.Array, layout: TextLayout) -> pa.Array:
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
