"""The uncertainty of a set of n(z), as what is kept of many draws."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.nz.rebinning import share_below
from phenoz.nz.summaries import ONE_SIGMA_QUANTILES

#: The median and the ends of the central 68.3% and 95% intervals.
LEVELS = (0.025, ONE_SIGMA_QUANTILES[0], 0.5, ONE_SIGMA_QUANTILES[1], 0.975)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Draws of every tomographic bin's n(z), as probability in each redshift interval.

    "Summaries" are the bins' means and their widths σ68, of shape (2, bins).

    Attributes
    ----------
    size
        How many draws the moments come from.
    mean
        Shape (bins, n_z).
    covariance_edges, covariance
        Every few of `z_edges`, and the covariance on them: bin by bin, interval by interval.
    draws
        The first draws, of shape (draws, bins, n_z).
    summary_mean, summary_covariance
        The summaries' mean, and their covariance: all the means, then all the widths.
    summary_quantiles
        At `LEVELS`, of shape (levels, 2, bins), from the first 10,000 draws.
    """

    z_edges: FloatArray
    size: int
    mean: FloatArray
    covariance_edges: FloatArray
    covariance: FloatArray
    draws: FloatArray
    summary_mean: FloatArray
    summary_covariance: FloatArray
    summary_quantiles: FloatArray

    @property
    def summary_err(self) -> FloatArray:
        """The standard deviation of each bin's mean and width, of shape (2, bins)."""
        return np.sqrt(np.diag(self.summary_covariance)).reshape(2, -1)

    def bands(self, z_edges: FloatArray | None = None) -> FloatArray:
        """Return the stored draws' quantiles of density, of shape (levels, bins, intervals).

        They are on `z_edges`, by default the ensemble's own.
        """
        z_edges = self.z_edges if z_edges is None else np.asarray(z_edges)
        if z_edges.ndim != 1 or not np.all(np.diff(z_edges) > 0):
            raise InputError("z_edges must increase")
        below = share_below(self.z_edges, z_edges)
        return np.quantile(self.draws @ np.diff(below, axis=1), LEVELS, axis=0) / np.diff(z_edges)
