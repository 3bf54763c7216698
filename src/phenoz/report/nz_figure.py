"""Drawing redshift distributions."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.report.curves import display_edges, label_axes, number_peaks, shade_bands, steps
from phenoz.report.style import colour, line, numbered_line, page_figure, panel_grid, top_legend


def overlay_figure(curves: Mapping[str, Sequence[RedshiftDistribution | None]]) -> Figure:
    """Draw a panel for each bin, with the n(z) of each named series that has one there."""
    figure, panels = panel_grid(max(map(len, curves.values())), height=2.4)
    styles = [line(series, lw=1.2) for series in range(len(curves))]
    for index, axes in enumerate(panels):
        series = zip(curves.values(), styles, strict=True)
        drawn = [(nz, style) for bins, style in series if index < len(bins) and (nz := bins[index])]
        axes.set_title(f"bin {index + 1}")
        for nz, style in drawn:
            shown = nz.rebin(display_edges(nz))
            axes.plot(shown.z_mid, shown.density[0], **style)
        if drawn:
            label_axes(axes, max((nz for nz, _ in drawn), key=lambda nz: nz.mean[0]))
    top_legend(figure, [Line2D([], [], **style) for style in styles], list(curves))
    return figure


def nz_figure(nz: RedshiftDistribution, ensemble: Ensemble | None) -> Figure:
    """Draw each bin's n(z), its mean and its bands (Giannini et al. 2025, Fig 7)."""
    figure = page_figure(3.8)
    axes, shown = figure.subplots(), nz.rebin(display_edges(nz))
    z, density = steps(shown.z_edges, shown.density)
    labels, lines = [], []
    for index, mean in enumerate(nz.mean):
        error = f" ± {ensemble.summary_err[0, index]:.4f}" if ensemble else ""
        labels.append(f"bin {index + 1}: ⟨z⟩ = {mean:.4f}{error}")
        lines += axes.plot(z, density[index], lw=1.2, **numbered_line(index))
        axes.axvline(mean, color=colour(index), lw=0.8, ls=":")
    for index, band in enumerate(ensemble.bands(shown.z_edges).swapaxes(0, 1) if ensemble else []):
        shade_bands(axes, *steps(shown.z_edges, band), index)
    label_axes(axes, nz)
    number_peaks(axes, z, density)
    top_legend(figure, lines, labels)
    return figure
