"""Rows whose columns lie at fixed places, so that a cell may be blank or hold spaces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

_RULE = re.compile(r" *[-=]+( +[-=]+)+ *")
_END_OF_LINE = 1 << 30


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
