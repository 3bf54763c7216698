"""The report's sections on the means without some redshifts, and on the spectra's sky."""

from phenoz.report.page import Block, PageTable, Section
from phenoz.results.summary import LeftOutSummary, Summary
from phenoz.results.text_tables import bin_headings

#: A shift of more than this many errors is pointed out.
STANDS_OUT = 3.0


def left_out_section(summary: Summary) -> Section | None:
    """Show how far each mean moves without each catalogue's or field's redshifts."""
    if not (entries := summary.get("left_out")):
        return None
    bins = bin_headings(summary)
    shifts = [[_title(e), *map(_shift, e["shift"], e["shift_err"])] for e in entries]
    shares = [[_title(e), *(f"{share:.1%}" for share in e["share"])] for e in entries]
    blocks: list[Block] = [
        "The estimate was made again without each catalogue or field in turn, on the same maps "
        "and bins. A galaxy that lost its redshift took the next catalogue's, if it had one. "
        + _largest(entries),
        PageTable(
            "The change in mean z from the photometry alone, with its error from shot noise and "
            f"sample variance. A star marks a change of over {STANDS_OUT:g} errors: those "
            "redshifts disagree with the rest, or cover galaxies that the rest do not.",
            ["without", *bins],
            shifts,
        ),
        PageTable("The share of each n(z) that those redshifts give.", ["from", *bins], shares),
    ]
    return Section("Redshifts left out", blocks, folded="Whether any catalogue or field sways it.")


def footprint_section(summary: Summary) -> Section | None:
    """Show the patches of sky that were measured from the spectra's positions."""
    if not (patches := summary.get("patches")):
        return None
    rows = [
        [
            str(number),
            ", ".join(patch["catalogs"]),
            f"{patch['ra']:.2f}",
            f"{patch['dec']:+.2f}",
            f"{patch['area_deg2']:,.0f}"
            if patch["area_deg2"] >= 100
            else f"{patch['area_deg2']:.3g}",
            f"{patch['n_spectra']:,}",
            *(f"{share:.1%}" for share in patch["share"]),
        ]
        for number, patch in enumerate(patches, start=1)
    ]
    header = ["patch", "catalogues", "RA", "Dec", "deg²", "spectra", *bin_headings(summary)]
    caption = (
        "The patches of sky that the spectra cover, as measured from their positions, and each "
        "one's share of each n(z). A spectrum counts in the smallest patch that holds it."
    )
    table = PageTable(caption, header, rows, first_number=2)
    return Section("Sky of the spectra", [table], folded="The areas that set the sample variance.")


def _title(entry: LeftOutSummary) -> str:
    return f"{entry['kind']} {entry['name']}"


def _shift(shift: float | None, error: float | None) -> str:
    if shift is None or error is None:
        return "no redshifts left"
    return "* " * (abs(shift) > STANDS_OUT * error > 0) + f"{shift:+.4f} ± {error:.4f}"


def _largest(entries: list[LeftOutSummary]) -> str:
    pulls = [
        (abs(shift) / error, number, _title(entry))
        for entry in entries
        for number, (shift, error) in enumerate(
            zip(entry["shift"], entry["shift_err"], strict=True), start=1
        )
        if shift and error
    ]
    if not pulls:
        return ""
    pull, number, title = max(pulls)
    return (
        f"The most significant of the {len(pulls)} changes is {pull:.1f} times its error, in "
        f"bin {number} without {title}."
    )
