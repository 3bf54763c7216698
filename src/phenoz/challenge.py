"""The metrics of LSST DESC's n(z) data challenge, which set a calibration against true redshifts.

They follow the definitions in github.com/LSSTDESC/nz_data_challenge.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from phenoz.arrays import FloatArray, IntArray
from phenoz.nz import RedshiftDistribution, midpoints, share_below

__all__ = ["Score", "score_bins", "scoring_grid"]

#: The bins of the first task, whose galaxies are bright and are scored on a shorter grid.
FIRST_TASK_EDGES = (0.0, 0.32, 0.47, 0.61, 0.78, 2.5)
INTERVALS = 150
#: Galaxies added to every interval of both distributions, which keeps the divergence finite.
EMPTY = 1e-12
#: Where the first, second and third tiers end: for the accuracy, and for each of the errors.
ACCURACY_TIERS, ERROR_TIERS = (0.8, 0.6, 0.4), (0.01, 0.02, 0.03)


@dataclass(frozen=True, eq=False)
class Score:
    """How far the estimated n(z) lie from the true ones. `score_bins` makes one.

    Attributes
    ----------
    true_mean, true_std
        Shape (bins,): the true mean redshifts and standard deviations, on the grid.
    mean_error, std_error
        Shape (bins,): the estimate's, less those.
    kl_bits
        Shape (bins,): the Kullback-Leibler divergence KL(truth ‖ estimate).
    metrics
        `accuracy`, if the bins have edges; `rms_mean` and `rms_std`, over the bins; and `kl_bits`,
        averaged over the galaxies.
    """

    true_mean: FloatArray
    true_std: FloatArray
    mean_error: FloatArray
    std_error: FloatArray
    kl_bits: FloatArray
    metrics: dict[str, float]

    @property
    def tiers(self) -> dict[str, int]:
        """The tier of each of the `metrics`: 1 is the top, and 4 is outside all three."""
        return {
            name: 1 + sum(value < limit for limit in ACCURACY_TIERS)
            if name == "accuracy"
            else 1 + sum(value > limit for limit in ERROR_TIERS)
            for name, value in self.metrics.items()
        }


def scoring_grid(bin_edges: FloatArray | list[float] | None = None) -> FloatArray:
    """Return the edges of the 150 intervals on which the challenge compares n(z).

    Parameters
    ----------
    bin_edges
        Shape (bins + 1,): the tomographic bins' edges in redshift, if they have any.

    Returns
    -------
    FloatArray
        Shape (151,): from 0 to 1.5 for the bins of the first task, and otherwise to 3.
    """
    first_task = bin_edges is not None and tuple(bin_edges) == FIRST_TASK_EDGES
    return np.linspace(0, 1.5 if first_task else 3.0, INTERVALS + 1)


def score_bins(
    nz: RedshiftDistribution,
    truth: FloatArray,
    z_edges: FloatArray,
    *,
    count: IntArray,
    accuracy: float | None = None,
) -> Score:
    """Compare each bin's n(z) with its galaxies' true redshifts. What is off the grid is ignored.

    Parameters
    ----------
    nz
        The estimate, on any grid.
    truth
        Shape (bins, intervals): histograms of the true redshifts, in any unit. No bin may be
        empty.
    z_edges
        Shape (intervals + 1,): their edges, as from `scoring_grid`.
    count
        Shape (bins,): the galaxies in each bin.
    accuracy
        The share of the galaxies that are in their true bin, if the bins have edges.

    Returns
    -------
    Score
        The errors of each bin, and the metrics.

    Notes
    -----
    The challenge grades each metric in tiers 1, 2 and 3, and a run reports 4 for none. Their limits
    are at least 0.8, 0.6 and 0.4 for the accuracy, and at most 0.01, 0.02 and 0.03 for the others.
    Its other measures of the confusion matrix, and its Fisher forecasts, are not computed.

    When a run scores itself, the true bins are set by the inner edges alone, so the first and the
    last are open. A row that passes ``wide.select`` and gets no bin counts as wrong. The true n(z)
    has the run's weights, while the accuracy counts galaxies.

    Shot noise in the truth adds about 0.7 x (occupied intervals) / (galaxies in the bin) bits to
    the divergence, so it takes some 50,000 galaxies in a bin to judge the top tier.
    """
    estimate = nz.mass @ np.diff(share_below(nz.z_edges, z_edges), axis=1)
    both = np.stack([truth, np.maximum(estimate, 0)])
    both = count[:, None] * both / both.sum(axis=2, keepdims=True).clip(min=1e-300) + EMPTY
    both /= both.sum(axis=2, keepdims=True)
    z_mid = midpoints(z_edges)
    mean = both @ z_mid
    std = np.sqrt(np.sum(both * (z_mid - mean[..., None]) ** 2, axis=2))
    mean_error, std_error = mean[1] - mean[0], std[1] - std[0]
    kl_bits = rel_entr(both[0], both[1]).sum(axis=1) / np.log(2)
    metrics = ({} if accuracy is None else {"accuracy": accuracy}) | {
        "rms_mean": float(np.sqrt(np.mean(mean_error**2))),
        "rms_std": float(np.sqrt(np.mean(std_error**2))),
        "kl_bits": float(np.average(kl_bits, weights=count)),
    }
    return Score(mean[0], std[0], mean_error, std_error, kl_bits, metrics)
