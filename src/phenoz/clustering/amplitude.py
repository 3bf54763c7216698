"""The galaxy bias that cross-correlations imply, as a check on them."""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering.data import CrossCorrelation
from phenoz.clustering.model import kernels
from phenoz.nz import RedshiftDistribution

#: The error of a bias that no reference slice constrains.
UNKNOWN = 1e3


def fitted_bias(references: Sequence[CrossCorrelation], nz: RedshiftDistribution) -> FloatArray:
    """Return each bin's constant bias and its error, of shape (2, bins), with no magnification."""
    pull, information = np.zeros(nz.n_bins), np.full(nz.n_bins, UNKNOWN**-2)
    for data in references:
        slices, unit = len(data.z), data.bias * (nz.mass @ kernels(nz.z_edges, data).clustering)
        for index in range(nz.n_bins):
            own = slice(index * slices, (index + 1) * slices)
            weight = np.linalg.solve(data.covariance[own, own], unit[index])
            pull[index] += weight @ data.w[index]
            information[index] += weight @ unit[index]
    return np.array([pull / information, information**-0.5])
