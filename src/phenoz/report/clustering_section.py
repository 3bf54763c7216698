"""The report's section on clustering: the data against the model, and n(z) before and after."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering import CrossCorrelation
from phenoz.nz import Ensemble, RedshiftDistribution, quantile
from phenoz.plotting import display_edges, line, panel_grid, shade_bands, top_legend
from phenoz.report.page import Block, Drawing, PageTable, Section
from phenoz.results.summary import ClusteringSummary, FitSummary, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = {"tempered": "The tempered sampler", "importance": "Importance sampling"}
#: The place in the palette of the n(z) before and after, which is drawn solid.
SERIES = {"photometry alone": 1, "with clustering": 0}


@dataclass(frozen=True, eq=False)
class ClusteringView:
    """What is drawn of clustering.

    Attributes
    ----------
    ensembles
        The n(z) before it, and after.
    measurements
        The cross-correlations with each reference.
    before, after
        For each reference, of shape (bins, slices): the best fit of each ensemble's mean n(z).
    """

    ensembles: tuple[Ensemble, Ensemble]
    measurements: Sequence[CrossCorrelation]
    before: Sequence[FloatArray]
    after: Sequence[FloatArray]


def clustering_section(summary: Summary, view: ClusteringView | None) -> Section | None:
    """Show what clustering changed, and how well its model fits."""
    if view is None:
        return None
    content = summary["clustering"]
    blocks: list[Block] = [
        "A bin's galaxies cluster with reference galaxies only where their redshifts overlap. The "
        "run favoured the draws of the n(z) that fit this signal. "
        f"{METHODS[content['method']]} took {content['likelihood_calls']:,} likelihood calls.",
        _changes(content, view.ensembles[1]),
        Drawing(
            partial(_bands, *view.ensembles),
            "clustering_nz",
            "Each bin's mean n(z), with 68% and 95% of the draws.",
        ),
        _fits(content["fits"]),
    ]
    references = zip(view.measurements, view.before, view.after, strict=True)
    for number, (data, *models) in enumerate(references, start=1):
        caption = (
            f"Cross-correlations with {data.name}, from {data.scales[0]:g} to {data.scales[1]:g} "
            "Mpc. Points are measured. Lines are what the mean n(z) predicts, with the galaxy "
            "bias and the magnification at their best fit."
        )
        blocks.append(
            Drawing(partial(_data, data, models), "cross_correlations", caption, number=number)
        )
    return Section("Clustering", blocks, folded="What cross-correlations did to the n(z).")


def _changes(content: ClusteringSummary, clustered: Ensemble) -> PageTable:
    before, rows = content["photometric"], []
    after = RedshiftDistribution(clustered.z_edges, clustered.mean)
    for index, (mean_err, sigma68_err) in enumerate(clustered.summary_err.T):
        measures = [
            (before["mean_z"][index], before["mean_z_err"][index]),
            (after.mean[index], mean_err),
            (before["sigma68"][index], before["sigma68_err"][index]),
            (after.sigma68[index], sigma68_err),
        ]
        cells = [f"{value:.4f} ± {error:.4f}" for value, error in measures]
        rows.append([str(index + 1), *cells, f"{content['tension'][index]:+.1f}"])
    return PageTable(
        "Each bin before and after clustering. The tension is how far the mean moved, in units of "
        "the move that the errors expect.",
        ["bin", "mean z before", "after", "σ68 before", "after", "tension"],
        rows,
    )


def _fits(fits: Sequence[FitSummary]) -> PageTable:
    rows = [
        [
            ", ".join(map(str, fit["bins"])),
            str(fit["points"]),
            f"{fit['chi2_before']:.1f}",
            f"{fit['chi2']:.1f}",
            f"{fit['p_value']:.2g}",
        ]
        for fit in fits
    ]
    caption = "How well the n(z) fits the cross-correlations. A very small p means a bad fit."
    return PageTable(caption, ["bins", "points", "χ² before", "χ² after", "p"], rows)


def _bands(*ensembles: Ensemble) -> Figure:
    means = [RedshiftDistribution(each.z_edges, each.mean) for each in ensembles]
    figure, panels = panel_grid(means[0].n_bins, height=2.4)
    edges = display_edges(means[0])
    for series, ensemble, mean in zip(SERIES.values(), ensembles, means, strict=True):
        bands, shown = ensemble.bands(edges), mean.rebin(edges)
        for index, axes in enumerate(panels):
            axes.plot(shown.z_mid, shown.density[index], lw=1.2, **line(series))
            shade_bands(axes, shown.z_mid, bands[:, index], series)
    low, high = (quantile(means[0].z_edges, means[0].mass, level) for level in (0.02, 0.98))
    for index, axes in enumerate(panels):
        margin = 0.2 * (high[index] - low[index])
        limits = max(low[index] - margin, 0), high[index] + margin
        axes.set(title=f"bin {index + 1}", xlabel="redshift z", ylabel="n(z)", xlim=limits)
        axes.set_ylim(bottom=0)
    return _with_legend(figure)


def _data(data: CrossCorrelation, models: Sequence[FloatArray]) -> Figure:
    figure, panels = panel_grid(len(data.w), height=2.4)
    errors = np.sqrt(np.diag(data.covariance)).reshape(data.w.shape)
    for index, axes in enumerate(panels):
        axes.axhline(0, color="0.8", lw=0.6)
        axes.errorbar(data.z, data.w[index], errors[index], fmt="k.", ms=3, lw=0.7)
        for series, model in zip(SERIES.values(), models, strict=True):
            axes.plot(data.z, model[index], **line(series))
        axes.set(title=f"bin {index + 1}", xlabel="reference redshift", ylabel="w")
    return _with_legend(figure)


def _with_legend(figure: Figure) -> Figure:
    from matplotlib.lines import Line2D

    top_legend(figure, [Line2D([], [], **line(series)) for series in SERIES.values()], list(SERIES))
    return figure
