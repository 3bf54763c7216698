"""A self-contained HTML page of sections, tables and figures. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

DPI = 110


@dataclass(frozen=True)
class Table:
    """Rows of text. Columns from `first_number` on are set flush right."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    first_number: int = 1


@dataclass(frozen=True)
class Picture:
    """A figure, held as a base64 PNG."""

    caption: str
    png: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        """Render a figure."""
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI, metadata={"Software": None})
        return cls(caption, base64.b64encode(buffer.getvalue()).decode())


@dataclass(frozen=True)
class Notice:
    """A line that stands out. `level` is "ok" or "warning"."""

    level: str
    message: str


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its caption."""

    caption: str
    listing: str


Block = str | Table | Picture | Notice | Listing


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A string is a paragraph."""

    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def is_our_page(path: Path, *, title: str) -> bool:
    """Return whether a file starts as the pages that `render` gives this title do."""
    start = render(title, "", []).partition("<style>")[0].encode()
    with path.open("rb") as file:
        return file.read(len(start)) == start


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """Return the page's HTML."""
    environment = Environment(
        loader=PackageLoader("phenoz.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    return template.render(title=title, subtitle=subtitle, sections=sections)
