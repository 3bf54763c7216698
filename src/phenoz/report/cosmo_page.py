"""The report of a cosmological analysis, and the page that overlays several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.space import Posterior
from phenoz.cosmology.twopoint import STATISTICS
from phenoz.nz import RedshiftDistribution
from phenoz.plotting import colour, figure_style, line, panel_grid, top_legend
from phenoz.report.cosmo_figures import (
    ALIGNMENTS,
    COSMOLOGY,
    FITS,
    FitView,
    fit_figure,
    triangle_figure,
)
from phenoz.report.cosmo_tables import (
    ComparedChain,
    chain_tables,
    headline,
    parameter_table,
    statements,
)
from phenoz.report.page import (
    COMPARISON_TITLE,
    Block,
    Page,
    Section,
    checks_section,
    provenance_section,
    render_picture,
    verdicts_section,
)
from phenoz.results.cosmo_summary import CosmoSummary
from phenoz.results.verdict import (
    comparison_verdict,
    cosmo_verdict,
)

#: A panel draws this many of its bin's modes, and the page this many of the amplitudes.
MAX_CURVES, MAX_AMPLITUDES = 4, 24
PIXELS, SMOOTHING = 100, 2.0

TITLES = {
    "predict": "Prediction",
    "forecast": "Forecast",
    "chain": "Cosmology",
    "measure": "Measurement",
}
CONTOURS = {
    "cosmology_contours": ("Cosmology", COSMOLOGY),
    "alignment_contours": ("Intrinsic alignments", ALIGNMENTS),
}


@dataclass(frozen=True, eq=False)
class ModesView:
    """What is drawn of the modes that vary in one sample.

    Attributes
    ----------
    sample
        "source" or "lens".
    mean
        The n(z) that the modes change.
    modes
        By parameter, of shape (bins, n_z): the probability that an amplitude of 1 adds to each
        redshift interval.
    prior
        By parameter, of shape (draws,): amplitudes from the prior.
    """

    sample: str
    mean: RedshiftDistribution
    modes: Mapping[str, FloatArray]
    prior: Mapping[str, FloatArray]


def cosmo_page(
    summary: CosmoSummary,
    fit: FitView,
    posterior: Posterior | None,
    modes: Sequence[ModesView],
) -> Page:
    """Return the report. Without a posterior, the data vector is the result."""
    results, diagnostics = [], []
    with figure_style():
        data = Section("Data and theory" if fit.theory is not None else "Data", _fits(fit))
        if posterior is None:
            results.append(data)
        else:
            blocks = [*_contours({"": posterior}), parameter_table(summary)]
            results.append(Section("Posterior", blocks))
            diagnostics.append(data)
            if figures := [block for view in modes for block in _mode_blocks(view, posterior)]:
                table = parameter_table(summary, modes=True)
                folded = "What the data say about the n(z)."
                diagnostics.append(Section("Redshift modes", [*figures, table], folded=folded))
    sections = [checks_section(summary["checks"]), Section("Results", statements(summary), results)]
    sections += [Section("Diagnostics", sections=diagnostics)] if diagnostics else []
    sections.append(provenance_section({"this analysis": summary}))
    verdict = cosmo_verdict(summary, headline=headline(summary))
    return Page(TITLES[summary["task"]], f"The model is {summary['model']}.", verdict, sections)


def chains_page(chains: Sequence[ComparedChain]) -> Page:
    """Return the page that overlays chains."""
    verdicts = {c.name: cosmo_verdict(c.summary, headline=headline(c.summary)) for c in chains}
    with figure_style():
        figures = _contours({chain.name: chain.posterior for chain in chains})
    sections = [
        verdicts_section(verdicts),
        Section("Results", [*chain_tables(chains), *figures]),
        provenance_section({chain.name: chain.summary for chain in chains}),
    ]
    if any(chain.summary["blinded"] for chain in chains):
        message = "Blinded means compare only with others of the same secret."
    else:
        s8 = [chain.summary["parameters"]["s8"]["mean"] for chain in chains]
        message = f"Their means of S8 span {np.ptp(s8):.4f}."
    verdict = comparison_verdict(verdicts, message)
    return Page(COMPARISON_TITLE, "Chains and forecasts.", verdict, sections)


def _fits(fit: FitView) -> list[Block]:
    return [
        render_picture(
            fit_figure(fit, statistic),
            FITS[STATISTICS[statistic].name][0],
            f"{STATISTICS[statistic].label} for each pair of bins. The scale cuts leave out the "
            "pale, open points.",
        )
        for statistic in np.unique(fit.data.layout.statistic).tolist()
    ]


def _contours(posteriors: Mapping[str, Posterior]) -> list[Block]:
    return [
        render_picture(figure, kind, f"{title}. The contours hold 68% and 95% of the posterior.")
        for kind, (title, names) in CONTOURS.items()
        if (figure := triangle_figure(posteriors, names))
    ]


def _mode_blocks(view: ModesView, posterior: Posterior) -> list[Block]:
    """Return the two figures of a sample."""
    shown = sorted(view.modes, key=_rank)[:MAX_AMPLITUDES]
    return [
        render_picture(
            _basis_figure(view),
            f"{view.sample}_modes",
            f"The {view.sample} modes: the change in n(z) for an amplitude of 1, for up to "
            f"{MAX_CURVES} modes a bin. The mean n(z) is shaded, to a smaller scale.",
        ),
        render_picture(
            _amplitude_figure(view, [name for name in view.modes if name in shown], posterior),
            f"{view.sample}_amplitudes",
            f"The prior (shaded) and posterior (line) of the amplitudes of the leading "
            f"{len(shown)} of {len(view.modes)} {view.sample} modes. Where they match, the data "
            "add nothing.",
        ),
    ]


def _rank(name: str) -> int:
    return int(name.rpartition("_")[2])


def _basis_figure(view: ModesView) -> Figure:
    mean = view.mean
    moved = np.flatnonzero(np.any(list(view.modes.values()), axis=(0, 2)))
    figure, panels = panel_grid(len(moved), height=2.4)
    legend = {}
    for axes, index in zip(panels, moved, strict=True):
        curves = {
            _rank(name): mode[index] / np.diff(mean.z_edges)
            for name, mode in view.modes.items()
            if mode[index].any() and _rank(name) <= MAX_CURVES
        }
        top = np.abs([np.zeros(len(mean.z_mid)), *curves.values()]).max()
        shade = mean.density[index] * top / mean.density[index].max()
        axes.fill_between(mean.z_mid, shade, color="0.9", lw=0)
        for rank, curve in curves.items():
            (legend[rank],) = axes.plot(mean.z_mid, curve, lw=1.2, **line(rank - 1))
        ends = np.interp([0.002, 0.99], np.cumsum(mean.mass[index]), mean.z_edges[1:])
        limits = ends + 0.1 * np.ptp(ends) * np.array([-1, 1])
        axes.set(title=f"bin {index + 1}", xlabel="redshift z", xlim=np.maximum(limits, 0))
    panels[0].set_ylabel("change in n(z)")
    if legend:
        top_legend(figure, list(legend.values()), [f"mode {rank}" for rank in legend])
    return figure


def _amplitude_figure(view: ModesView, names: list[str], posterior: Posterior) -> Figure:
    figure, panels = panel_grid(len(names), height=1.7)
    for axes, name in zip(panels, names, strict=True):
        prior, samples = view.prior[name], posterior.samples[name]
        ends = np.quantile([prior[: len(samples)], samples[: len(prior)]], [0.001, 0.999])
        edges = np.linspace(min(ends[0], -4), max(ends[1], 4), PIXELS + 1)
        before, after = (
            gaussian_filter1d(np.histogram(v, edges, weights=w, density=True)[0], SMOOTHING)
            for v, w in ((prior, None), (samples, posterior.weight))
        )
        centres = (edges[1:] + edges[:-1]) / 2
        axes.fill_between(centres, before, color="0.8", lw=0)
        axes.plot(centres, after, color=colour(0))
        axes.set(yticks=[], ylim=(0, None))
        axes.set_title(name, fontsize=9)
    return figure
