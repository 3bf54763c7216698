"""The modes of a fit, with their priors and posteriors (Giannini et al. 2025, Fig 17-18)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.posterior import Posterior
from phenoz.nz import RedshiftDistribution
from phenoz.report.page import Block
from phenoz.report.picture import Picture
from phenoz.report.style import colour, line, panel_grid, top_legend

#: A panel draws this many of its bin's modes, and the page this many of the amplitudes.
MAX_CURVES, MAX_AMPLITUDES = 4, 24
PIXELS, SMOOTHING = 100, 2.0


@dataclass(frozen=True, eq=False)
class ModesView:
    """The modes that vary in a sample, each of shape (bins, n_z), and draws from their prior."""

    sample: str
    mean: RedshiftDistribution
    modes: Mapping[str, FloatArray]
    prior: Mapping[str, FloatArray]


def mode_blocks(view: ModesView, posterior: Posterior) -> list[Block]:
    """Return the two figures of a sample."""
    shown = sorted(view.modes, key=_rank)[:MAX_AMPLITUDES]
    return [
        Picture.of(
            _basis_figure(view),
            f"{view.sample}_modes",
            f"The {view.sample} modes: the change in n(z) for an amplitude of 1, for up to "
            f"{MAX_CURVES} modes a bin. The mean n(z) is shaded, to a smaller scale.",
        ),
        Picture.of(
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
    panels[0].set_ylabel("U(z)")
    if legend:
        top_legend(figure, list(legend.values()), [f"mode {rank}" for rank in legend])
    return figure


def _amplitude_figure(view: ModesView, names: list[str], posterior: Posterior) -> Figure:
    figure, panels = panel_grid(len(names), height=1.3)
    for axes, name in zip(panels, names, strict=True):
        prior, found = view.prior[name], posterior.samples[name]
        ends = np.quantile([prior[: len(found)], found[: len(prior)]], [0.001, 0.999])
        edges = np.linspace(min(ends[0], -4), max(ends[1], 4), PIXELS + 1)
        before, after = (
            gaussian_filter1d(np.histogram(v, edges, weights=w, density=True)[0], SMOOTHING)
            for v, w in ((prior, None), (found, posterior.weight))
        )
        centres = (edges[1:] + edges[:-1]) / 2
        axes.fill_between(centres, before, color="0.8", lw=0)
        axes.plot(centres, after, color=colour(0))
        axes.set(yticks=[], ylim=(0, None))
        axes.set_title(name, fontsize=9)
    return figure
