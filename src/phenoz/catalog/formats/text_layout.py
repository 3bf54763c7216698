"""The layout of a text table, from its first lines: separator, names and decimal mark.

The names may instead be listed by the user, or be those of a BPZ ``.columns`` file.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from phenoz.catalog.columns import ABSENT_WORDS, is_number
from phenoz.catalog.formats.fixed_width import Widths
from phenoz.catalog.formats.source import declared_columns
from phenoz.errors import InputError

MAX_BYTES = 1 << 20

_ENTRY = re.compile(r"(\S+)\s+([0-9]{1,5}(?:\s*,\s*[0-9]{1,5})*)(\s.*)?")
_REMEDY = "Correct it, or list the names under columns, as in [id, g, g_err]."
ALIGNED_REMEDY = (
    " If cells are blank or hold spaces, underline each column of the header with dashes, or "
    "save the table as CSV."
)

NOT_A_ROW = (
    r'(?:[ \t,;|"]*+(?:#(?!N/A|NUM!|DIV/0!|VALUE!)[^\n]*)?'
    r"|(?=[-=+|:;, \t]*?(?:---|===))[-=+|:;, \t]++)"
)
"""An empty row, a comment or a rule. A spreadsheet's error values begin as a comment does."""

_SEPARATORS = ("\t", ";", "|", ",")
_ECSV = "# %ECSV"
_SAMPLED_LINES = 200
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NUMBERED_NAME = re.compile(r"\s*#\s*([0-9]{1,5})\s+([^\s\d]\S*)(?:.*\s\[(.+)\]\s*|.*)")


@dataclass(frozen=True)
class TextLayout:
    """How to split the rows of a text table, which begin at line `first_line` (from 0).

    `declared` has what the header says of each column: its ``unit``, ``datatype`` and ``null``.
    `aligned` has the places of columns that spaces separate, if they hold text and line up.
    """

    separator: str | Widths
    names: tuple[str, ...]
    first_line: int
    declared: dict[str, dict[str, str]]
    header: str | None = None
    decimal_comma: bool = False
    not_a_row: str = NOT_A_ROW
    aligned: Widths | None = None

    def is_other_header(self, comment: str) -> bool:
        """Say whether a comment names most of the columns, but not all in their order."""
        names = tuple(_split(comment.strip(), self.separator))
        shared = len(set(names) & set(self.names) - {""})
        return len(names) == len(self.names) < 2 * shared and names != self.names


def find_layout(lines: list[str], given: list[str] | str | None) -> TextLayout:
    """Work out the layout from a file's first `lines`. `given` replaces its header."""
    places = [place for place, line in enumerate(lines) if not re.fullmatch(NOT_A_ROW, line)]
    places = places[:_SAMPLED_LINES]
    if not places:
        raise InputError("has no rows.")
    separator = _choose_separator(lines, places, given)
    rows = {place: _split(lines[place], separator) for place in places}
    width, first_full_row = _find_body(rows)
    above = lines[:first_full_row]
    if lines[0].startswith(_ECSV):
        above = ["" if line.startswith("#") else line for line in above]
    header_line, header = _find_header(above, separator, width)
    in_body = header_line in rows
    units: Sequence[str] = ()
    fits = len(header) == width and not _NUMBERED_NAME.fullmatch(lines[header_line])
    if not (fits and in_body):
        header, units = _numbered_names(lines[: places[0]], width, whole=fits) or (header, units)
    names = _read_bpz_columns(given, width) if isinstance(given, str) else given
    if len(names or header) != width:
        hint = ALIGNED_REMEDY if separator == " " and in_body else ""
        raise InputError(_describe_mismatch(names, header, width) + hint, key="columns")

    below = {place: row for place, row in rows.items() if place > header_line or not in_body}
    first_line, unit_row = _find_start(below, rows[first_full_row], has_titles=not in_body)
    body = [field for place in places if place >= first_line for field in rows[place]]
    names = names or header
    declared = {name: {"unit": u} for name, u in zip(names, unit_row or units, strict=False) if u}
    aligned = None
    if separator == " " and len(header) == width and fits and _count_numbers(body) < len(body):
        aligned = Widths.from_header(
            lines[header_line], [lines[n] for n in places if n >= first_line]
        )
    return TextLayout(
        separator=separator,
        names=tuple(names),
        first_line=first_line,
        declared=declared | _ecsv_columns(lines),
        header=lines[header_line] if in_body else None,
        decimal_comma=_has_decimal_commas(body, separator),
        aligned=aligned,
    )


def _ecsv_columns(lines: list[str]) -> dict[str, dict[str, str]]:
    """Return what an ECSV header declares about each column; nothing for other text."""
    if not lines[0].startswith(_ECSV):
        return {}
    return declared_columns("\n".join(line[2:] for line in lines[1:] if line.startswith("# ")))


def _split(line: str, separator: str | Widths) -> list[str]:
    if isinstance(separator, Widths):
        return separator.split(line)
    line = " ".join(line.split()) if separator == " " else line
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [field.strip() for field in fields]


def _count_numbers(fields: list[str]) -> int:
    return sum(is_number(field) or bool(_DECIMAL_COMMA.fullmatch(field)) for field in fields)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(len(fields) for fields in reversed(rows)).most_common(1)[0][0]


def _choose_separator(
    lines: list[str], places: list[int], given: list[str] | str | None
) -> str | Widths:
    """Return what best splits the rows at `places`.

    Spaces do not, however many numbers they find, if they lie within the cells of a separator that
    gives every cell a name.
    """

    def score(mark: str | Widths) -> tuple[bool, float, bool]:
        rows = {place: _split(lines[place], mark) for place in places}
        if not (fit := _fit(list(rows.values()))):
            return False, fit, False
        width, first = _find_body(rows)
        names = given if isinstance(given, list) else _find_header(lines[:first], mark, width)[1]
        body = [row for place, row in rows.items() if place >= first and len(row) == width]
        named = len(names) == width
        return named, fit, named and any(any(map(_has_inner_space, names, row)) for row in body)

    marks: list[str | Widths] = [*Widths.from_rule(lines[: places[-1] + 1], places), *_SEPARATORS]
    scores = {mark: score(mark) for mark in marks}
    best = max(scores, key=scores.__getitem__)
    _, fit, holds_spaces = scores[best]
    return best if holds_spaces or fit >= score(" ")[1] else " "


def _has_inner_space(name: str, cell: str) -> bool:
    """Say whether either has a space that does not just part some numbers, and as many names."""
    words = cell.split()
    are_columns = len(name.split()) == len(words) == _count_numbers(words)
    return (" " in name or " " in cell) and not are_columns


def _fit(rows: list[list[str]]) -> float:
    """Score a separator by how far it splits the rows into equal numbers of values."""
    rows = [fields for fields in rows if _count_numbers(fields)]
    if not rows or (width := _usual_width(rows)) == 1:
        return 0.0
    even = [fields for fields in rows if len(fields) == width]
    absent = sum(f.lower() in ABSENT_WORDS and not is_number(f) for row in even for f in row)
    return (sum(map(_count_numbers, even)) + absent) / width


def _find_body(rows: dict[int, list[str]]) -> tuple[int, int]:
    """Return the number of values in a row, and the first line that is surely a row."""
    numbers = {place: count for place, row in rows.items() if (count := _count_numbers(row))}
    if not numbers:
        raise InputError("has no rows of numbers.")
    width = _usual_width([rows[place] for place in numbers])
    full = {place: count for place, count in numbers.items() if len(rows[place]) == width}
    usual = median(full.values())
    return width, next(place for place, count in full.items() if 2 * count > usual)


def _find_start(
    rows: dict[int, list[str]], full_row: list[str], *, has_titles: bool
) -> tuple[int, tuple[str, ...]]:
    """Return the line of the first row of data, and the words of a row of units above it.

    A row of units, or of types, has no numbers, and has words where a `full_row` has numbers.
    """
    units: tuple[str, ...] = ()
    for place, fields in rows.items():  # noqa: B007
        numbers = _count_numbers(fields)
        if len(fields) != len(full_row):
            if not has_titles or 2 * numbers > len(fields):
                break
            continue
        pairs = zip(fields, full_row, strict=True)
        under_words = [value for word, value in pairs if word.lower() not in ABSENT_WORDS]
        if numbers or not _count_numbers(under_words):
            break
        units = units or tuple(word.strip("[]()") for word in fields)
    return place, units


def _find_header(lines: list[str], separator: str | Widths, width: int) -> tuple[int, list[str]]:
    """Pick the line above the rows that best names `width` columns: its place and its names.

    Of equally good lines the last wins, unless it is a comment that begins like an earlier
    one: EAZY's catalogues repeat their header with filter numbers.
    """
    best: tuple[tuple[int, bool, int], int, list[str]] | None = None
    for place, line in enumerate(lines):
        commented = line.lstrip().startswith("#")
        names = _split(line.lstrip(" #") if commented else line, separator)
        if commented and len(names) == width + 1 and not names[0]:
            names = names[1:]
        words = {
            name
            for name in names
            if re.search(r"[^\W\d]", name)
            and not is_number(name)
            and name.lower() not in ABSENT_WORDS
        }
        if 2 * len(words) <= len(names) or (not commented and 2 * len(names) <= width):
            continue
        rank = (-abs(len(names) - width), not commented, len(words))
        repeats = best is not None and commented and rank == best[0] and names[0] == best[2][0]
        if best is None or (rank >= best[0] and not repeats):
            best = rank, place, names
    return (-1, []) if best is None else best[1:]


def _numbered_names(
    lines: list[str], width: int, *, whole: bool
) -> tuple[list[str], list[str]] | None:
    """Return the names and units in SExtractor's header, which numbers a column on each line.

    A vector skips numbers, and may come last unless the header has to be `whole`. Astropy's reader
    of this header cuts a name such as E(B-V) short, and cannot count from 0.
    """
    numbered = {int(m[1]): m for line in lines if (m := _NUMBERED_NAME.fullmatch(line))}
    last = min(numbered, default=2)
    numbers = range(last, last + width)
    if last > 1 or max(numbered) not in (numbers[-1:] if whole or len(numbered) < 2 else numbers):
        return None
    names, units = [], []
    for number in numbers:
        last = number if number in numbered else last
        _, name, unit = numbered[last].groups("")
        names.append(name if number == last else f"{name}_{number - last}")
        units.append(unit)
    return names, units


def _describe_mismatch(names: list[str] | None, header: list[str], width: int) -> str:
    if names:
        return f"has {width} values in a row, but columns lists {len(names)} names."
    remedy = f"List all {width} names under columns."
    if not header:
        return f"has no header that names its columns. {remedy}"
    shown = " ".join(header)[:200]
    return f"has {width} values in a row, but its header names {len(header)} ({shown}). {remedy}"


def _has_decimal_commas(fields: list[str], separator: str | Widths) -> bool:
    """Say whether commas are the decimal mark. Alone, 1,234 could as well be a thousand."""
    commas = [field for field in fields if _DECIMAL_COMMA.fullmatch(field)]
    if len(commas) <= sum(bool(_DECIMAL_POINT.fullmatch(field)) for field in fields):
        return False
    return separator == ";" or not all(_THOUSANDS.fullmatch(field) for field in commas)


def _read_bpz_columns(path: str, width: int) -> list[str]:
    """Return `width` names: NAME and NAME_err for a filter, and colN where the file has none."""
    names: dict[int, str] = {}
    aliases: dict[int, str] = {}
    for line in _read_lines(path):
        entry = _ENTRY.fullmatch(line)
        numbers = [int(number) for number in entry[2].split(",")] if entry else []
        if not entry or not all(1 <= number <= width for number in numbers):
            raise InputError(
                f'has {width} values in a row, which "{line[:80]}" in {path} does not fit. '
                f"{_REMEDY}",
                key="columns",
            )
        if len(numbers) == 2 and entry[1] != "OTHER":
            _refuse_corrections((entry[3] or "").split(), entry[1], path)
            names |= {numbers[0]: entry[1], numbers[1]: f"{entry[1]}_err"}
        elif len(numbers) == 1:  # M_0 repeats a filter's column, which keeps the filter's name.
            aliases[numbers[0]] = entry[1]
    return [(aliases | names).get(number, f"col{number}") for number in range(1, width + 1)]


def _read_lines(path: str) -> list[str]:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"takes its column names from {path}, which cannot be opened: {error.strerror}. "
            f"{_REMEDY}",
            key="columns",
        ) from None
    if len(text) > MAX_BYTES:
        raise InputError(
            f"takes its column names from {path}, over {MAX_BYTES:,} bytes. {_REMEDY}",
            key="columns",
        )
    return [entry for line in text.splitlines() if (entry := line.partition("#")[0].strip())]


def _refuse_corrections(words: list[str], band: str, path: str) -> None:
    """The `words` are the system, the zero point's error and its offset."""
    has_offset = any(not is_number(word) or float(word) for word in words[2:3])
    if has_offset or any(word.upper() != "AB" for word in words[:1]):
        raise InputError(
            f"is not in plain AB magnitudes: {path} gives {band} as {' '.join(words)}. phenoz "
            "applies neither Vega's zero points nor offsets. Add them to the catalogue, and set "
            "that line to AB with an offset of 0."
        )
