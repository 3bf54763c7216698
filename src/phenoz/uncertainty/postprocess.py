"""The estimate after postprocessing, whose learnt smoothing needs the noise in its histogram."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from phenoz.calibration import CalibratedPair, Postprocessing, stacked_nz
from phenoz.calibration.smoothing import Smoothing, factored_smoothing
from phenoz.nz import RedshiftDistribution
from phenoz.uncertainty.sample_variance import SHELL_WIDTH, Fields, nearest_shell


@dataclass(frozen=True, eq=False)
class Postprocessed:
    """The finished estimate, and how its draws are smoothed.

    Attributes
    ----------
    estimate
        Every bin, after smoothing and pile-up.
    smoothings
        For each bin a matrix of shape (n_z, n_z), on the histogram's grid. Empty if none smooths.
    learnt
        Whether those matrices were learnt from the data.
    """

    estimate: RedshiftDistribution
    smoothings: list[Smoothing]
    learnt: bool


def postprocess(
    pairs: Sequence[CalibratedPair],
    postprocessing: Postprocessing,
    area_deg2: ArrayLike,
    galaxy_bias: float,
) -> Postprocessed:
    """Smooth the estimate of the `pairs`, and pile it up. `error_model` has the arguments."""
    raw = stacked_nz(pairs)
    if not postprocessing.learnt:
        given = list(map(Smoothing.of, postprocessing.matrices(raw)))
        return Postprocessed(postprocessing.apply(raw), given, learnt=False)
    areas, z_edges, matrices = np.atleast_1d(np.asarray(area_deg2, float)), raw.z_edges, []
    # The structure along a narrow field is nearly white, so thinner slices vary more.
    to_intervals = nearest_shell(z_edges) * (SHELL_WIDTH / (z_edges[1] - z_edges[0]))
    for pair in pairs:
        fields = Fields(pair.deep.field, areas, galaxy_bias)
        for mass, weight in zip(pair.nz.mass, pair.calibration.galaxy_weight.T, strict=True):
            galaxies = weight.sum() ** 2 / (weight @ weight)
            variance = to_intervals @ fields.combined_variance(z_edges[-1], weight)
            matrices.append(
                factored_smoothing(z_edges, mass, galaxies, variance, z_max=postprocessing.z_max)
            )
    smooth = [mass @ matrix for mass, matrix in zip(raw.mass, matrices, strict=True)]
    estimate = postprocessing.apply(RedshiftDistribution(z_edges, np.array(smooth)))
    return Postprocessed(estimate, matrices, learnt=True)
