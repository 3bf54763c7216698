"""The survey's magnitudes and colours beside those of the galaxies with redshifts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.plotting import NO_VALUE, line, panel_grid, short_name, steps, top_legend
from phenoz.report.page import Drawing, PageTable, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class WeightingView:
    """Three samples: the survey, and the galaxies with redshifts before and after weighting.

    Attributes
    ----------
    names
        The quantities that are compared: a magnitude, and then colours.
    edges
        Shape (quantities, steps + 1), in magnitudes.
    density
        Shape (3, quantities, steps): each sample's share per magnitude, over all the bins.
    mean
        Shape (3, bins, quantities). NaN where a sample has no galaxy with those bands.
    direct
        Whether the galaxies with redshifts are spectra in the survey's own bands.
    """

    names: list[str]
    edges: FloatArray
    density: FloatArray
    mean: FloatArray
    direct: bool

    @property
    def calibrators(self) -> str:
        """What the galaxies with redshifts are called."""
        return "spectra" if self.direct else "redshift sample"


def weighting_drawing(view: WeightingView) -> Drawing:
    """Return the figure of the three samples."""
    seen = (
        "" if view.direct else " Deep galaxies are shown as the survey measures their injections."
    )
    caption = (
        f"The survey's galaxies in all the bins, and the {view.calibrators} before and after the "
        f"weighting that makes the n(z). All three carry any weights that the catalogues give."
        f"{seen} Magnitudes are asinh magnitudes, which stay finite for faint galaxies. Of a large "
        "sample, a random part is drawn."
    )
    return Drawing(partial(_figure, view), "weighting", caption)


def weighting_section(view: WeightingView) -> Section:
    """Show how well the weights make the galaxies with redshifts resemble the survey."""
    text = (
        f"The n(z) is a weighted histogram of the redshifts, so the weighted {view.calibrators} "
        "should look like the survey: the solid line should follow the grey histogram. Where it "
        "falls short, redshifts are lacking. A match cannot show that the redshifts are right, or "
        "that galaxies of the same colours had the same chance of getting one."
    )
    survey, before, after = view.mean
    rows = [
        [str(number), *map(_change, old, new)]
        for number, (old, new) in enumerate(zip(before - survey, after - survey, strict=True), 1)
    ]
    caption = (
        f"The mean of the {view.calibrators} less the survey's, in magnitudes, before → after "
        "weighting. A negative value means brighter or bluer than the survey."
    )
    table = PageTable(caption, ["bin", *view.names], rows)
    return Section("Do the redshifts represent the survey?", [text, weighting_drawing(view), table])


def _change(before: float, after: float) -> str:
    return f"{before:+z.3f} → {after:+z.3f}" if np.isfinite(before + after) else ""


def _figure(view: WeightingView) -> Figure:
    figure, panels = panel_grid(len(view.names), height=2.4)
    for axes, name, edges, *heights in zip(
        panels, view.names, view.edges, *view.density, strict=True
    ):
        x, (survey, before, after) = steps(edges, np.array(heights))
        handles = [
            axes.fill_between(x, survey, color=NO_VALUE, lw=0),
            *axes.plot(x, before, lw=1.1, **line(1)),
            *axes.plot(x, after, lw=1.3, **line(0)),
        ]
        axes.set(xlabel=short_name(name, 30), xlim=(x[0], x[-1]), ylim=(0, None))
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        if axes.get_subplotspec().is_first_col():
            axes.set_ylabel("share per magnitude")
    names = [f"{view.calibrators}, {when} weighting" for when in ("before", "after")]
    top_legend(figure, handles, ["survey", *names])
    return figure
