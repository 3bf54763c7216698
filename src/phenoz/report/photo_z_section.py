"""The report's sections on the learnt photo-z, and on the gold weights."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.photo_z import OUTLIER
from phenoz.plotting import PALETTES, line, panel_grid
from phenoz.report.page import Drawing, PageTable, Section
from phenoz.results.summary import PhotoZQualitySummary, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def photo_z_section(
    summary: Summary, tested: tuple[FloatArray, FloatArray] | None
) -> Section | None:
    """Show the bias, scatter, outliers and calibration of the p(z), from `tested` z and photo-z."""
    if not (photo_z := summary.get("photo_z")) or tested is None:
        return None
    kinds = {"as they are": photo_z["spectra"], "weighted like the survey": photo_z["weighted"]}
    rows = [
        [
            name,
            f"{q['bias']:+z.4f}",
            f"{q['nmad']:.4f}",
            f"{q['outlier_rate']:.1%}",
            f"{q['coverage']:.1%}",
        ]
        for name, q in kinds.items()
    ]
    caption = (
        f"The photo-z errors, Δz / (1 + z), of {photo_z['galaxies']:,} galaxies with redshifts. "
        "Each photo-z is from a fit that left that galaxy out. NMAD is a scatter that ignores "
        f"outliers, which are off by over {OUTLIER}."
    )
    table = PageTable(caption, ["galaxies", "bias", "NMAD", "outliers", "in 68% interval"], rows)
    caption = (
        "Left: photo-z against redshift, with outliers beyond the dashed lines. Right: the share "
        "of each galaxy's p(z) that lies below its true redshift (the PIT). The histogram is flat "
        "if the p(z) have the right widths. They were tuned to flatten the unweighted curve, so "
        "the weighted one is the test."
    )
    picture = Drawing(partial(_photo_z_figure, *tested, kinds), "learnt_photo_z", caption)
    return Section("Photo-z", [table, picture], folded="How good each galaxy's own redshift is.")


def gold_section(summary: Summary) -> Section | None:
    """Say how much of the sample the gold weights keep."""
    if not (gold := summary.get("gold")):
        return None
    means = ", ".join(f"{mean:.3f}" for mean in gold["mean"]) + " by bin" * (len(gold["mean"]) > 1)
    text = (
        f"Each galaxy is weighted by the share of {gold['maps']} maps on which its cell holds a "
        f"redshift. The mean of that weight is {means}. Every n(z) and density here is the "
        "weighted sample's, so measure the shear with the weights in assignments/."
    )
    return Section("Gold sample", [text], folded="How much of the sample the redshifts cover.")


def _photo_z_figure(
    z: FloatArray, median: FloatArray, kinds: dict[str, PhotoZQualitySummary]
) -> Figure:
    from matplotlib.colors import LogNorm

    figure, (left, right) = panel_grid(2, height=3.2)
    ends = np.array([0, 1.05 * np.quantile(z, 0.998)])
    left.hist2d(
        z,
        median,
        np.linspace(0, ends[1], 81),
        norm=LogNorm(),
        cmap=PALETTES["count"],
        rasterized=True,
    )
    for sign in (-1, 1):
        left.plot(ends, ends + sign * OUTLIER * (1 + ends), color="0.4", lw=0.6, ls="--")
    left.set(xlabel="redshift", ylabel="photo-z", xlim=ends, ylim=ends)
    for index, (name, quality) in enumerate(kinds.items()):
        edges = np.linspace(0, 1, len(quality["levels"]) + 1)
        right.stairs(quality["levels"], edges, baseline=None, label=name, **line(index))
    right.axhline(1, color="0.6", lw=0.6)
    right.set(
        xlabel="share of p(z) below the true redshift",
        ylabel="density",
        xlim=(0, 1),
        ylim=(0, None),
    )
    right.legend(loc="lower center")
    return figure
