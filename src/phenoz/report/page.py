"""A self-contained HTML page of tables and figures, and the sections that all pages share.

A `Page` holds plain text, and the template ``page.html`` escapes all of it.
"""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from phenoz.plotting import NARROW_DPI, NARROW_WIDTH, figure_style
from phenoz.results.cosmo_summary import CosmoSummary
from phenoz.results.summary import CheckSummary, Summary
from phenoz.results.verdict import ASSUMES, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PNG_DPI = 110
#: The resolution of a PDF's dense layers, which are rasterised.
PDF_DPI = 200
CREATOR = "phenoz"

#: Every kind of figure, with its alternative text. A PDF is named by its kind and a number alone.
KINDS = {
    "nz": "Curves of n(z) against redshift, one for each bin",
    "error_budget": "A bar for each bin, split by each cause's share of its variance",
    "weighting": "Magnitudes and colours of the survey, and of the redshifts' galaxies as weighted",
    "photo_z_bias": "Maps of photo-z bias and scatter over magnitude and photo-z",
    "clustering_nz": "Bands of each bin's n(z) before and after clustering",
    "cross_correlations": "Measured and modelled cross-correlations against reference redshift",
    "modes_discarded_chi2": "Curves of the discarded χ² against the number of modes",
    "modes_rebuilt_nz": "Bands of n(z) as the modes rebuild it, above bands of the change",
    "modes_shapes": "Curves of the leading modes, beside histograms of their amplitudes",
    "nz_by_region": "Curves of n(z) for each region, in a panel for each bin",
    "photo_z_quality": "Curves of photo-z bias, scatter and outlier rate against magnitude",
    "learnt_photo_z": "Photo-z against redshift, beside a histogram of redshifts' levels in p(z)",
    "redshift_make_up": "Histograms of each bin's magnitudes, stacked by redshift catalogue",
    "deep_fields": "Sky positions of the calibrating galaxies, marked by redshift catalogue",
    "deep_map": "Grids of the deep map's cells: counts, redshifts, magnitudes and colours",
    "wide_map": "Grids of the wide map's cells: counts, redshifts, magnitudes and colours",
    "cell_scatter": "The redshift scatter of wide cells against their mean, and its distribution",
    "overlap": "Bars of the overlap between pairs of bins, one for each run",
    "cosmology_contours": "Contours and densities of the cosmological parameters",
    "alignment_contours": "Contours and densities of the intrinsic alignment parameters",
    "source_modes": "Curves of the source modes against redshift, in a panel for each bin",
    "lens_modes": "Curves of the lens modes against redshift, in a panel for each bin",
    "source_amplitudes": "The prior and posterior density of each source mode's amplitude",
    "lens_amplitudes": "The prior and posterior density of each lens mode's amplitude",
    "xi_plus": "The shear correlation ξ+ against angle, in a panel for each pair of bins",
    "xi_minus": "The shear correlation ξ− against angle, in a panel for each pair of bins",
    "gamma_t": "The tangential shear against angle, in a panel for each pair of bins",
    "w_theta": "The clustering of the lenses against angle, in a panel for each bin",
    "cl_shear": "The angular spectrum of shear, in a panel for each pair of source bins",
    "cl_galaxy_shear": "The spectrum of lenses with shear, in a panel for each pair of bins",
    "cl_galaxy": "The angular spectrum of the lenses, in a panel for each pair of bins",
}

#: The page and the folder of its PDFs, in an output folder.
REPORT, FIGURES = "report.html", "figures"
COMPARISON_TITLE = "Runs compared"

#: The page wraps long lines itself. YAML would do so inside names.
NO_WRAP = 10**6


@dataclass(frozen=True)
class Picture:
    """A figure, held as a base64 PNG and as the bytes of the PDF called `file_name`.

    A phone shows a `narrow` one whole, and scrolls the others.
    """

    file_name: str
    alt: str
    caption: str
    png: str
    pdf: bytes
    narrow: bool


@dataclass(frozen=True, eq=False)
class Drawing:
    """A figure that is yet to be drawn, with the other arguments of `render_picture`.

    `draw` is a partial function of all that the figure shows, so that it can be keyed and sent to
    another process.
    """

    draw: Callable[[], Figure]
    kind: str
    caption: str
    number: int | None = None

    def render(self) -> Picture:
        """Draw and render the figure."""
        with figure_style():
            return render_picture(self.draw(), self.kind, self.caption, number=self.number)


@dataclass(frozen=True)
class PageTable:
    """Rows of text. Columns from `first_number` on are set flush right."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    first_number: int = 1


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its caption."""

    caption: str
    listing: str


@dataclass(frozen=True)
class Finding:
    """A paragraph whose first sentence, the `lead`, stands out."""

    lead: str
    text: str


Block = str | PageTable | Drawing | Picture | Verdict | Listing | Finding


@dataclass(frozen=True)
class Section:
    """A heading, its blocks, of which a string is a paragraph, and then its own sections.

    A section within another may be `folded` away, behind a sentence that says what it holds.
    """

    title: str
    blocks: Sequence[Block] = ()
    sections: Sequence[Section] = ()
    folded: str = ""

    def all_blocks(self) -> Iterator[Block]:
        """Yield the blocks of this section and of those within it."""
        yield from self.blocks
        for section in self.sections:
            yield from section.all_blocks()

    def drawn(self, pictures: Mapping[Drawing, Picture]) -> Section:
        """Return the section with each drawing replaced by its entry in `pictures`."""
        blocks = [pictures[block] if isinstance(block, Drawing) else block for block in self.blocks]
        return replace(self, blocks=blocks, sections=[s.drawn(pictures) for s in self.sections])


@dataclass(frozen=True)
class Page:
    """A verdict with any `failures` behind it, then the table of contents and the sections."""

    title: str
    subtitle: str
    verdict: Verdict
    sections: Sequence[Section]
    failures: Sequence[Verdict] = ()

    @property
    def _blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.all_blocks()]

    def pdfs(self) -> dict[str, bytes]:
        """Return each figure's PDF, by its file name."""
        return {block.file_name: block.pdf for block in self._blocks if isinstance(block, Picture)}

    def drawings(self) -> list[Drawing]:
        """Return the figures that are yet to be drawn."""
        return [block for block in self._blocks if isinstance(block, Drawing)]

    def drawn(self, pictures: Mapping[Drawing, Picture]) -> Page:
        """Return the page with each of its `drawings` replaced by its entry in `pictures`."""
        return replace(self, sections=[section.drawn(pictures) for section in self.sections])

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
        folder = quote(os.fsencode(figures), safe="")
        text = template.render(page=self, figures=folder, assumes=ASSUMES)
        return text.encode(errors="backslashreplace")  # A path need not be valid Unicode.

    def write(self, folder: Path) -> None:
        """Write the page and its PDFs into a staging folder."""
        (folder / REPORT).write_bytes(self.html())
        (folder / FIGURES).mkdir()
        for name, pdf in self.pdfs().items():
            (folder / FIGURES / name).write_bytes(pdf)


def render_picture(
    figure: Figure, kind: str, caption: str, *, number: int | None = None
) -> Picture:
    """Render a figure as a PNG and a PDF, whose bytes depend on nothing else.

    Parameters
    ----------
    figure
        It is laid out here, once.
    kind
        One of `KINDS`, which gives the PDF's name and the alternative text.
    caption
        Plain text.
    number
        Tells apart the figures of one kind on a page.
    """
    alt, name = KINDS[kind], kind if number is None else f"{kind}_{number:d}"
    narrow = bool(figure.get_figwidth() <= NARROW_WIDTH)
    figure.set_dpi(NARROW_DPI if narrow else PNG_DPI)
    if engine := figure.get_layout_engine():  # With one, every save lays out and draws anew.
        engine.execute(figure)
        figure.set_layout_engine(None)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=figure.dpi, metadata={"Software": None})
    metadata = {"Title": name, "Creator": CREATOR, "Producer": None, "CreationDate": None}
    figure.savefig(pdf, format="pdf", dpi=PDF_DPI, metadata=metadata)
    encoded = base64.b64encode(png.getvalue()).decode()
    return Picture(f"{name}.pdf", alt, caption, encoded, pdf.getvalue(), narrow)


def check_notices(checks: Sequence[CheckSummary]) -> list[Verdict]:
    """Return a notice for each of the `checks`, the failed ones first."""
    return [
        Verdict(c["passed"], f"{'Passed' if c['passed'] else 'Failed'}: {c['name']}.", c["message"])
        for c in sorted(checks, key=lambda check: check["passed"])
    ]


def checks_section(checks: Sequence[CheckSummary]) -> Section:
    """Show all the `checks`, the failed ones first."""
    return Section("Checks", check_notices(checks) or ["No check applies to this task."])


def verdicts_section(verdicts: Mapping[str, Verdict]) -> Section:
    """Show the `verdicts` on the named runs."""
    notices = [replace(v, lead=f"{name}: {v.lead}") for name, v in verdicts.items()]
    return Section("Checks", notices)


def provenance_section(summaries: Mapping[str, Summary | CosmoSummary]) -> Section:
    """Show each named run's version, seed, input fingerprints and configuration."""
    blocks: list[Block] = []
    for name, summary in summaries.items():
        rows = [[f"{key} fingerprint", str(digest)] for key, digest in summary["inputs"].items()]
        rows = [["seed", str(summary["seed"])], *rows]
        header = ["phenoz version", summary["phenoz_version"]]
        blocks.append(
            PageTable(f"The version, seed and inputs of {name}.", header, rows, first_number=2)
        )
        settings = yaml.safe_dump(
            summary["config"],
            default_flow_style=None,
            sort_keys=False,
            allow_unicode=True,
            width=NO_WRAP,
        )
        blocks.append(Listing(f"The configuration of {name}, without the defaults", settings))
    return Section("Provenance", blocks)


def is_our_pdf(path: Path) -> bool:
    """Return whether a file is a `Picture`'s PDF, still under the name that it was given."""
    content = path.read_bytes() if path.is_file() else b""
    entries = (f"/Creator ({CREATOR})", f"/Title ({path.stem})")
    return all(os.fsencode(entry) in content for entry in entries)


def is_comparison(path: Path) -> bool:
    """Return whether a file starts as a page of compared runs does."""
    start = Page(COMPARISON_TITLE, "", Verdict(True, "", ""), []).html().partition(b"<style>")[0]
    with path.open("rb") as file:
        return file.read(len(start)) == start
