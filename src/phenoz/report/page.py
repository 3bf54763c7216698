"""A self-contained HTML page of sections, tables and figures. All text is escaped."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from phenoz.report.picture import Picture

#: The page and the folder of its PDFs, in an output folder.
REPORT, FIGURES = "report.html", "figures"
COMPARISON_TITLE = "Runs compared"


@dataclass(frozen=True)
class Table:
    """Rows of text. Columns from `first_number` on are set flush right."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    first_number: int = 1


@dataclass(frozen=True)
class Notice:
    """A statement that stands out, in bold as far as its `lead`."""

    passed: bool
    lead: str
    message: str


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its caption."""

    caption: str
    listing: str


Block = str | Table | Picture | Notice | Listing


@dataclass(frozen=True)
class Section:
    """A heading, its blocks, of which a string is a paragraph, and then its own sections."""

    title: str
    blocks: Sequence[Block] = ()
    sections: Sequence["Section"] = ()
    folded: bool = False

    def pictures(self) -> Iterator[Picture]:
        """Yield the figures of this section and of those within it."""
        yield from (block for block in self.blocks if isinstance(block, Picture))
        for section in self.sections:
            yield from section.pictures()


@dataclass(frozen=True)
class Page:
    """A verdict, then the table of contents, then the sections."""

    title: str
    subtitle: str
    verdict: Notice
    sections: Sequence[Section]

    def pdfs(self) -> dict[str, bytes]:
        """Return each figure's PDF, by its file name."""
        return {p.file_name: p.pdf for section in self.sections for p in section.pictures()}

    def html(self, *, figures: str = FIGURES) -> bytes:
        """Return the page, which links to its PDFs in the folder `figures` beside it."""
        environment = Environment(
            loader=PackageLoader("phenoz.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        template = environment.get_template("page.html")
        text = template.render(page=self, figures=quote(os.fsencode(figures), safe=""))
        return text.encode(errors="backslashreplace")  # A path need not be valid Unicode.

    def write(self, folder: Path) -> None:
        """Write the page and its PDFs into a staging folder."""
        (folder / REPORT).write_bytes(self.html())
        (folder / FIGURES).mkdir()
        for name, pdf in self.pdfs().items():
            (folder / FIGURES / name).write_bytes(pdf)


def is_comparison(path: Path) -> bool:
    """Return whether a file starts as a page of compared runs does."""
    start = Page(COMPARISON_TITLE, "", Notice(True, "", ""), []).html().partition(b"<style>")[0]
    with path.open("rb") as file:
        return file.read(len(start)) == start
