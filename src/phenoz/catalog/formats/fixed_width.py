"""Rows whose columns lie at fixed places, so that a cell may be blank or hold spaces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenoz.arrays import BoolArray

_RULE = re.compile(r" *[-=]+( +[-=]+)+ *")
_END_OF_LINE = 1 << 30
#: A last cell with this many blanks is taken to be empty.
_LAST_CELL = 80


@dataclass(frozen=True)
class Widths:
    """Each column's first character and the one after its last, and the `gaps` that stay blank."""

    spans: tuple[tuple[int, int], ...]
    gaps: tuple[int, ...] = ()

    @classmethod
    def between(cls, gaps: Sequence[int]) -> Self:
        """Return the columns that the characters at `gaps` keep apart."""
        starts, stops = (0, *gaps), (*gaps, _END_OF_LINE)
        return cls(tuple(zip(starts, stops, strict=True)), tuple(gaps))

    @classmethod
    def from_rule(cls, lines: list[str], places: list[int]) -> list[Self]:
        """Return the columns that a line of dashes marks, if the rows at `places` keep to them."""
        for place, line in enumerate(lines):
            if place not in places and _RULE.fullmatch(line):
                widths = cls.between([gap.end() - 1 for gap in re.finditer(r"\S +(?=\S)", line)])
                return [widths] if all(widths._fits(lines[n]) for n in places if n > place) else []
        return []

    @classmethod
    def from_header(cls, header: str, rows: list[str]) -> Self | None:
        """Return the columns under the names of a `header`, if some `rows` are aligned with it."""
        names = [match.span() for match in re.finditer(r"[^\s#]\S*", header)]
        if len(names) < 2 or "\t" in header:
            return None
        filled, gaps = _filled(rows, len(header)), []
        for (_, start), (stop, _) in pairwise(names):
            blank = np.flatnonzero(~filled[:, start:stop].any(axis=0))
            if not len(blank):
                return None
            gaps.append(start + int(blank[-1]))
        widths = cls.between(gaps)
        starts, stops = zip(*(word.span() for word in re.finditer(r"\S+", rows[0])), strict=True)
        justified = sum(start in starts or stop in stops for start, stop in names)
        is_used = widths._used(_filled(rows, gaps[-1] + _LAST_CELL)).any(axis=0)
        return widths if is_used.all() or 2 * justified > len(names) else None

    def with_blank_cells(self, rows: list[str]) -> list[str]:
        """Return those `rows` that keep to the columns, and leave one blank."""
        filled = _filled(rows, self.gaps[-1] + _LAST_CELL)
        found = ~filled[:, self.gaps].any(axis=1) & ~self._used(filled).all(axis=1)
        return [rows[place] for place in np.flatnonzero(found)]

    def _used(self, filled: BoolArray) -> BoolArray:
        return np.logical_or.reduceat(filled, [start for start, _ in self.spans], axis=1)

    def split(self, line: str) -> list[str]:
        """Return the cells of a row, or the words of a line, such as a title, that is none."""
        return [line[a:b].strip() for a, b in self.spans] if self._fits(line) else line.split()

    def cut(self, rows: bytes, places: Sequence[int]) -> list[pa.Array] | None:
        """Return the words of the columns at `places`; None if a value runs into a gap."""
        # Bytes are sliced in constant time, and characters only by counting them.
        kind, piece = (
            (pa.binary(), pc.binary_slice)
            if rows.isascii()
            else (pa.string(), pc.utf8_slice_codeunits)
        )
        lines = pa.array(rows.splitlines(), kind)

        def words(start: int, stop: int) -> pa.Array:
            return pc.utf8_trim_whitespace(piece(lines, start, stop).cast(pa.string()))

        if any(pc.any(pc.not_equal(words(gap, gap + 1), "")).as_py() for gap in self.gaps):
            return None
        return [words(*self.spans[place]) for place in places]

    def _fits(self, line: str) -> bool:
        return not any(line[gap : gap + 1].strip() for gap in self.gaps)


def _filled(rows: list[str], length: int) -> BoolArray:
    """Return which of the first `length` characters of each row are not spaces."""
    codes = np.array(rows, f"U{length}").view(np.uint32).reshape(len(rows), length)
    return (codes != 0) & (codes != ord(" "))
