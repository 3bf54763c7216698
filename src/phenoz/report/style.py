"""The look that all figures share. No series is told from another by colour alone."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ((4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (9, 2), (2, 3), (4, 1, 1, 1, 1, 1))
LINE_STYLES = ("-", *((0, dashes) for dashes in DASHES))
MARKERS = ("o", "^", "s", "x", "v", "+", "D")
HATCHES = ("", "///", "..", "\\\\\\", "xxx", "---", "|||")
#: Colour maps by what they show. All but the signed one rise steadily in lightness.
PALETTES = {
    "count": "viridis",
    "redshift": "plasma",
    "scatter": "magma",
    "magnitude": "cividis",
    "signed": "RdBu_r",
}
NO_VALUE = "#D9D9D9"
PAGE_WIDTH = 10
LEGEND_ROW, LEGEND_LETTERS_PER_INCH = 0.2, 13


def colour(index: int) -> str:
    """Return the colour of a bin or a series."""
    return COLOURS[index % len(COLOURS)]


def _pattern(index: int) -> int:
    """Step through the patterns so that a colour meets another each time that it returns."""
    return sum(divmod(index, len(COLOURS))) % len(LINE_STYLES)


def line(index: int, **more: Any) -> dict[str, Any]:
    """Return the colour and dashes of a series' line, with any `more` of its properties."""
    return {"color": colour(index), "linestyle": LINE_STYLES[_pattern(index)], **more}


def numbered_line(index: int) -> dict[str, Any]:
    """Return the style of a line that bears its number, which is solid until the colours repeat."""
    return line(index, linestyle=LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)])


def points(index: int, **more: Any) -> dict[str, Any]:
    """Return the colour and marker of a series' points, with any `more` of their properties."""
    return {"color": colour(index), "marker": MARKERS[_pattern(index)], **more}


def fill(index: int) -> dict[str, Any]:
    """Return the colour and hatching of a series' area."""
    hatch = HATCHES[_pattern(index)]
    return {"facecolor": colour(index), "hatch": hatch, "edgecolor": "white", "linewidth": 0}


def short_name(name: str, length: int = 24) -> str:
    """Return a user's name as one line that fits a figure. Tables give it whole."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = length // 2
    return name if len(name) <= length else f"{name[:half]}…{name[1 - half :]}"


def page_figure(height: float) -> Figure:
    """Return a page-wide figure that lays itself out, `height` inches high."""
    return Figure(figsize=(PAGE_WIDTH, height), layout="constrained")


def panel_grid(count: int, *, height: float) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure of `count` panels, up to four in a row, each `height` inches."""
    n_rows = -(-count // 4)
    figure, n_columns = page_figure(height * n_rows + 0.1), max(-(-count // n_rows), 2)
    grid = figure.add_gridspec(n_rows, n_columns)
    return figure, [figure.add_subplot(grid[n]) for n in range(count)]


def top_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Put a legend above the panels, and make the figure taller by its rows."""
    labels = [short_name(name, 60) for name in names]
    letters = LEGEND_LETTERS_PER_INCH * figure.get_figwidth()
    n_columns = max(1, int(letters / (max(map(len, labels)) + 8)))
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW * -(-len(labels) // n_columns))
    figure.legend(handles, labels, loc="outside upper center", ncols=n_columns)


@contextmanager
def figure_style() -> Iterator[None]:
    """Build and render figures in this context, whatever the user's own Matplotlib settings."""
    settings = {
        "text.parse_math": False,  # Users' names stay plain text.
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titley": 1.0,  # Placing titles automatically measures every tick.
        "figure.constrained_layout.hspace": 0.05,
        "legend.frameon": False,
        "legend.handlelength": 3,
        "hatch.linewidth": 0.6,
        "image.composite_image": False,
    }
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
        yield
