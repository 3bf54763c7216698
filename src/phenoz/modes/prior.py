"""The prior on the modes' amplitudes: each one's own distribution, and a Gaussian copula."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from phenoz.arrays import FloatArray
from phenoz.modes.values import Modes

#: CosmoSIS's ``g_convention``: the last of the standard normal values, and their step.
G_CONVENTION = (6.0, 0.25)
SCORES = np.linspace(-G_CONVENTION[0], G_CONVENTION[0], 49)
#: A quantile is taken from the draws only if this many lie beyond it.
TAIL_DRAWS = 5
#: Keeps quantiles increasing and the correlation invertible, however few or alike the draws.
_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class AmplitudePrior:
    """Amplitudes as increasing functions of correlated standard normal scores.

    Attributes
    ----------
    quantiles
        Shape (modes, scores): each amplitude where its score is `SCORES`.
    correlation
        Of the scores. It holds the correlations between the modes of different bins.
    """

    quantiles: FloatArray
    correlation: FloatArray

    @classmethod
    def of(cls, amplitudes: FloatArray) -> Self:
        """Learn it from draws of shape (draws, modes). Beyond them, the tails are normal."""
        size, count = amplitudes.shape
        reach = max(-float(ndtri(min(TAIL_DRAWS / size, 0.5))), 1.0)

        def at(scores: FloatArray) -> FloatArray:
            return np.quantile(amplitudes, ndtr(scores), axis=0, method="hazen").T

        inside = np.clip(SCORES, -reach, reach)
        ends = at(np.array([-reach, 1 - reach, reach - 1, reach]))
        slope = np.where(SCORES < 0, ends[:, 1:2] - ends[:, :1], ends[:, 3:] - ends[:, 2:3])
        quantiles = at(inside) + slope * (SCORES - inside) + _FLOOR * SCORES
        scores = ndtri((rankdata(amplitudes, axis=0) - 0.5) / size)
        correlation = np.atleast_2d(np.corrcoef(scores, rowvar=False))
        return cls(quantiles, (1 - _FLOOR) * correlation + _FLOOR * np.eye(count))

    def to_amplitudes(self, normal: FloatArray) -> FloatArray:
        """Turn independent standard normal values, of shape (..., modes), into draws."""
        scores = np.moveaxis(normal @ np.linalg.cholesky(self.correlation).T, -1, 0)
        pairs = zip(scores, self.quantiles, strict=True)
        return np.stack([_interpolate(values, SCORES, row) for values, row in pairs], axis=-1)

    def pctile(self, modes: Modes) -> FloatArray:
        """Return CosmoSIS's table: of shape (modes, scores) if joint, or (modes, bins, scores).

        A bin with fewer modes than the others is filled up with standard normal ones.
        """
        if modes.joint:
            return self.quantiles
        table = np.tile(SCORES, (modes.per_bin.max(), len(modes.mean), 1))
        table[modes.rank, modes.bin] = self.quantiles
        return table


def _interpolate(x: FloatArray, nodes: FloatArray, values: FloatArray) -> FloatArray:
    """Join the nodes by straight lines, and continue the first and the last."""
    index = np.clip(np.searchsorted(nodes, x) - 1, 0, len(nodes) - 2)
    return values[index] + (x - nodes[index]) * (np.diff(values) / np.diff(nodes))[index]
