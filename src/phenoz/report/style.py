"""The look that all figures share."""

from contextlib import AbstractContextManager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", ":", "-.")


def colour(index: int) -> str:
    """Return the colour of a bin or a series."""
    return COLOURS[index % len(COLOURS)]


def panel_grid(count: int, *, height: float) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure of `count` panels, up to four in a row, each `height` inches."""
    n_rows = -(-count // 4)
    figure = Figure(figsize=(10, height * n_rows + 0.3), layout="constrained")
    n_columns = max(-(-count // n_rows), 2)
    return figure, [figure.add_subplot(n_rows, n_columns, n + 1) for n in range(count)]


def figure_style() -> AbstractContextManager[None]:
    """Return the context in which to build and render figures. Users' names stay plain text."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        }
    )
