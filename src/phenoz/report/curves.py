"""Ways of drawing curves against redshift that several figures share."""

import numpy as np
from matplotlib.axes import Axes

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.nz.summaries import quantile
from phenoz.report.style import colour

INTERVALS_PER_WIDTH = 5


def display_edges(nz: RedshiftDistribution) -> FloatArray:
    """Return every few edges of the grid, so that the narrowest bin still shows its shape."""
    step = np.diff(nz.z_edges).mean()
    stride = max(1, round(nz.sigma68.min() / INTERVALS_PER_WIDTH / step))
    return np.append(nz.z_edges[:-1:stride], nz.z_edges[-1])


def label_axes(axes: Axes, nz: RedshiftDistribution) -> None:
    """Label the axes, and end them where the last bin's tail has nearly run out."""
    z_top = min(1.15 * quantile(nz.z_edges, nz.mass, 0.99).max(), nz.z_edges[-1])
    axes.set(xlabel="redshift z", ylabel="n(z)", xlim=(0, z_top))
    axes.set_ylim(bottom=0)


def steps(edges: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the corners of histograms along the last axis. `Axes.stairs` is far slower."""
    return np.repeat(edges, 2)[1:-1], np.repeat(values, 2, axis=-1)


def shade_bands(axes: Axes, z: FloatArray, levels: FloatArray, index: int) -> None:
    """Shade a series' 68% and 95% bands. `levels` has shape (5, n_z), at an ensemble's `LEVELS`."""
    for low, high in ((levels[0], levels[-1]), (levels[1], levels[-2])):
        axes.fill_between(z, low, high, color=colour(index), alpha=0.2, lw=0)


def number_peaks(axes: Axes, z: FloatArray, curves: FloatArray) -> None:
    """Write each bin's number above the peak of its curve, and leave room for it."""
    for number, curve in enumerate(curves, start=1):
        peak = z[curve == curve.max()].mean(), curve.max()
        axes.annotate(
            str(number), peak, (0, 3), textcoords="offset points", ha="center", weight="bold"
        )
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.1 * curves.max()))
