"""IPAC, CDS and MRT tables. Astropy reads the header, and the rows are streamed as other text."""

import re
import warnings
from itertools import takewhile
from pathlib import Path
from typing import Any

from astropy.io import ascii

from phenoz.catalog.formats.fixed_width import Widths
from phenoz.catalog.formats.text_layout import MAX_BYTES, NOT_A_ROW, TextLayout
from phenoz.errors import InputError

_BLANK = r"[ \t]*+"
_CDS_RULE = re.compile(r"(-{6,}|={7,})\s*")
#: What follows a table's name in the names of its parts, and of its compressed copies.
_PART = re.compile(r"(\.[0-9]{2,3})?(\.(gz|bz2|xz))?$")
#: Astropy leaves a null in the description if the mark of a note comes before it.
_NOTED_NULL = re.compile(r"\*\S*?\?=(\S+)")


def find_readme(path: Path) -> Path | None:
    """Return the ReadMe that CDS would keep beside the table at `path`, if there is one."""
    readme = path.with_name("ReadMe")
    return readme if readme.is_file() and readme.stat().st_size <= MAX_BYTES else None


def archive_layout(lines: list[str], name: str, readme: Path | None) -> TextLayout | None:
    """Return the layout that a file's first `lines` declare, or that a `readme` gives its `name`.

    It is None for any other text.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A unit that Astropy does not know stays as written.
            return _ipac(lines) or _cds(lines) or (_described(name, readme) if readme else None)
    except (ValueError, IndexError) as error:
        raise InputError(f"has a damaged IPAC or CDS header: {error}") from error


def _ipac(lines: list[str]) -> TextLayout | None:
    """Keywords come first, and then up to four lines between bars. The rows have no bars."""
    start = len(list(takewhile(lambda line: line[:1] == "\\" or not line.strip(), lines)))
    bars = list(takewhile(lambda line: line.startswith("|"), lines[start:]))
    stop = start + len(bars)
    row = next((line for line in lines[stop:] if not re.fullmatch(NOT_A_ROW, line)), "|")
    if not 0 < len(bars) <= 4 or row.startswith("|"):
        return None
    reader = ascii.Ipac()
    reader.header.get_cols(bars)
    widths = Widths.between([column.end for column in reader.header.cols[:-1]])
    return _layout(reader, stop, widths)


def _cds(lines: list[str]) -> TextLayout | None:
    """The description comes first, and the rows follow the last rule."""
    if not any(line.lower().startswith("byte-by-byte description") for line in lines):
        return None
    reader = ascii.Cds()
    reader.header.get_cols(lines)
    rules = [place for place, line in enumerate(lines) if _CDS_RULE.fullmatch(line)]
    return _layout(reader, rules[-1] + 1)


def _described(name: str, readme: Path) -> TextLayout | None:
    reader = ascii.Cds(readme=["", *readme.read_text("utf-8", "replace").splitlines(), ""])
    reader.data.table_name = _PART.sub("", name, count=1)
    try:
        reader.header.get_cols([])
    except ascii.InconsistentTableError:  # It describes other files.
        return None
    return _layout(reader, 0)


def _layout(reader: Any, first_line: int, widths: Widths | None = None) -> TextLayout:
    columns = reader.header.cols
    nulls = {name: null for null, _, *names in reader.data.fill_values for name in names}
    declared = {}
    for column in columns:
        noted = _NOTED_NULL.match(getattr(column, "description", ""))
        declared[column.name] = {
            "unit": str(getattr(column, "unit", None) or ""),
            "datatype": "string" if column.type is ascii.StrType else "",
            "null": noted[1] if noted else nulls.get(column.name, ""),
        }
    widths = widths or Widths(tuple((column.start, column.end) for column in columns))
    names = tuple(column.name for column in columns)
    return TextLayout(widths, names, first_line, declared, not_a_row=_BLANK)
