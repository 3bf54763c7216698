"""The few parameters that stand for an ensemble of n(z) in a chain, and their priors.

They are either the amplitudes of modes (Giannini et al. 2025, Eq 11-12), each with its own
distribution and joined by a Gaussian copula, or a shift and a stretch of each bin (Eq 13-15),
which are jointly normal. After a correction for blending, the shear biases m join either set.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.errors import InputError
from phenoz.nz import midpoints, moved_mass, sigma68

#: The `Modes.bin` of a mode that moves all the bins.
JOINT = -1
#: CosmoSIS's ``g_convention``: the last of the standard normal values, and their step.
G_CONVENTION = (6.0, 0.25)
#: The standard normal values at which the amplitudes' quantiles are tabulated.
SCORES = np.linspace(-G_CONVENTION[0], G_CONVENTION[0], 49)
#: A quantile is taken from the draws only if this many lie beyond it.
TAIL_DRAWS = 5
#: Keeps quantiles increasing and the correlation invertible, however few or alike the draws.
_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class Modes:
    """n = mean + sum of amplitudes times decoder (Giannini et al. 2025, Eq 11-12).

    A run's ``modes.npz`` holds these arrays and ``format_version``, with `bin` at -1 for a joint
    mode. Negative tails of a decoded n(z) are not clipped.

    Attributes
    ----------
    z_edges
        Shape (n_z + 1,): the edges of the redshift intervals.
    mean
        Shape (bins, n_z): the ensemble's mean, as probability in each interval.
    decoder, encoder
        Shape (modes, bins, n_z). Each of the decoder's rows sums to zero.
    bin
        Shape (modes,): the one bin, from 0, that a mode moves, or `JOINT`. A bin's modes are
        consecutive, the most important first.
    amplitudes
        Shape (draws, modes): the draws' own, of mean zero and unit variance. They are the prior.
    """

    z_edges: FloatArray
    mean: FloatArray
    decoder: FloatArray
    encoder: FloatArray
    bin: IntArray
    amplitudes: FloatArray

    @property
    def joint(self) -> bool:
        """Whether each mode moves all the bins."""
        return bool(np.all(self.bin == JOINT))

    @property
    def per_bin(self) -> IntArray:
        """How many modes move each bin, of shape (bins,)."""
        moves = (self.bin[:, None] == np.arange(len(self.mean))) | (self.bin[:, None] == JOINT)
        return moves.sum(axis=0)

    @property
    def rank(self) -> IntArray:
        """Each mode's place, from 0, among its bin's modes or the joint ones; shape (modes,)."""
        return np.arange(len(self.bin)) - np.searchsorted(self.bin, self.bin)

    def encode(self, mass: FloatArray) -> FloatArray:
        """Project n(z) on the modes.

        Parameters
        ----------
        mass
            Shape (..., bins, n_z): the probability in each interval. Each bin sums to one.

        Returns
        -------
        FloatArray
            Shape (..., modes): the amplitudes, in units of their scatter over the draws.
        """
        return np.tensordot(mass - self.mean, self.encoder, ((-2, -1), (1, 2)))

    def decode(self, amplitudes: FloatArray) -> FloatArray:
        """Return the n(z) that amplitudes stand for.

        Parameters
        ----------
        amplitudes
            Shape (..., modes).

        Returns
        -------
        FloatArray
            Shape (..., bins, n_z): the probability in each interval. Each bin sums to one, and
            negative tails stay unclipped.
        """
        return self.mean + np.tensordot(amplitudes, self.decoder, 1)


@dataclass(frozen=True, eq=False)
class AmplitudePrior:
    """Amplitudes as increasing functions of correlated standard normal scores.

    Attributes
    ----------
    quantiles
        Shape (modes, scores): each amplitude where its score is `SCORES`.
    correlation
        Shape (modes, modes): that of the scores. It holds the correlations between the modes of
        different bins.
    """

    quantiles: FloatArray
    correlation: FloatArray

    @classmethod
    def of(cls, amplitudes: FloatArray) -> Self:
        """Learn the prior from draws of it. Beyond them, its tails are normal.

        Parameters
        ----------
        amplitudes
            Shape (draws, modes), such as `Modes.amplitudes`.

        Returns
        -------
        AmplitudePrior
            With the draws' quantiles, and the correlation of their normal scores.
        """
        size, count = amplitudes.shape
        reach = max(-float(ndtri(min(TAIL_DRAWS / size, 0.5))), 1.0)

        def at(scores: FloatArray) -> FloatArray:
            return np.quantile(amplitudes, ndtr(scores), axis=0, method="hazen").T

        inside = np.clip(SCORES, -reach, reach)
        ends = at(np.array([-reach, 1 - reach, reach - 1, reach]))
        slope = np.where(SCORES < 0, ends[:, 1:2] - ends[:, :1], ends[:, 3:] - ends[:, 2:3])
        quantiles = at(inside) + slope * (SCORES - inside) + _FLOOR * SCORES
        scores = ndtri(np.apply_along_axis(_levels, 0, amplitudes))
        correlation = np.atleast_2d(np.corrcoef(scores, rowvar=False))
        return cls(quantiles, (1 - _FLOOR) * correlation + _FLOOR * np.eye(count))

    def to_amplitudes(self, normal: FloatArray) -> FloatArray:
        """Turn normal variates into draws from the prior.

        Parameters
        ----------
        normal
            Shape (..., modes): independent standard normal values.

        Returns
        -------
        FloatArray
            Shape (..., modes): amplitudes, for `Modes.decode`.
        """
        scores = np.moveaxis(normal @ np.linalg.cholesky(self.correlation).T, -1, 0)
        pairs = zip(scores, self.quantiles, strict=True)
        return np.stack([_interpolate(values, SCORES, row) for values, row in pairs], axis=-1)

    def pctile(self, modes: Modes) -> FloatArray:
        """Return the quantiles as the table ``pctile`` of CosmoSIS's module ``photoz_uz``.

        Parameters
        ----------
        modes
            The modes whose amplitudes these are.

        Returns
        -------
        FloatArray
            Shape (modes, scores) if they are joint, or else (modes of a bin, bins, scores). A bin
            with fewer modes than the others is filled up with standard normal ones.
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


@dataclass(frozen=True, eq=False)
class ShiftStretch:
    """A normal prior for n'(z) = n(z̄ + (z - z̄ - shift) / stretch) / stretch.

    These are Eq 13-15 of Giannini et al. (2025).

    Attributes
    ----------
    mean
        Shape (2, bins): the shifts in redshift, then the stretches. A stretch above 1 broadens.
    covariance
        Shape (2 × bins, 2 × bins): that of ``mean.ravel()``.
    """

    mean: FloatArray
    covariance: FloatArray

    @property
    def std(self) -> FloatArray:
        """The standard deviations, with the shape of `mean`."""
        return np.sqrt(np.diag(self.covariance)).reshape(self.mean.shape)


def shift_stretch(z_edges: FloatArray, draws: FloatArray, fiducial: FloatArray) -> ShiftStretch:
    """Return the distribution of the shifts and stretches that give each draw's mean and σ68.

    Those are the offset from `fiducial`'s mean and the ratio to its σ68, corrected for what they
    would carry below z = 0, which is lost.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,): the edges of the redshift intervals.
    draws
        Shape (draws, bins, n_z): the probability in each interval. Each bin is normalised here.
    fiducial
        Shape (bins, n_z), likewise: the n(z) that is to be shifted and stretched.

    Returns
    -------
    ShiftStretch
        The mean and covariance over the draws.

    Raises
    ------
    InputError
        If the shapes disagree, or there is only one draw.
    """
    if draws.ndim != 3 or draws.shape[1:] != fiducial.shape or len(draws) < 2:
        raise InputError(
            f"the draws have shape {draws.shape}: give several of the fiducial's, {fiducial.shape}"
        )
    draws, fiducial = (m / m.sum(-1, keepdims=True, dtype=np.float64) for m in (draws, fiducial))
    z = midpoints(z_edges)
    mean, width = draws @ z, sigma68(z_edges, draws)
    shift, stretch = mean - fiducial @ z, width / sigma68(z_edges, fiducial)
    longer = np.append(z_edges, z_edges[-1] + z_edges[1 : len(z) // 4 + 2] - z_edges[0])
    shift += mean - moved_mass(z_edges, fiducial[None], shift, stretch, longer) @ midpoints(longer)
    values = np.hstack([shift, stretch])
    return ShiftStretch(values.mean(axis=0).reshape(2, -1), np.cov(values, rowvar=False))


def covariance_with_m(covariance: FloatArray, draws: FloatArray, m: FloatArray) -> FloatArray:
    """Extend the prior of an n(z)'s parameters to the shear biases (Giannini et al. 2025, Table 2).

    The biases are regressed on the parameters, each in units of its own scatter. So the result is a
    valid covariance even where a prior has been rescaled for another code.

    Parameters
    ----------
    covariance
        Shape (parameters, parameters): of amplitudes or their normal scores, or of shifts and
        stretches. There may be none.
    draws
        Shape (draws, ...), with a value for each parameter, in order: the amplitudes, or the
        `phenoz.nz.summaries` that shifts and stretches stand for.
    m
        Shape (draws, bins): `Ensemble.m`, of the same draws.

    Returns
    -------
    FloatArray
        Shape (parameters + bins, parameters + bins), with m last.
    """
    draws, m = draws.reshape(len(m), len(covariance)), m - m.mean(axis=0)
    scores = ratio(draws - draws.mean(axis=0), draws.std(axis=0, ddof=1))
    slopes = np.linalg.lstsq(scores, m, rcond=_FLOOR)[0]
    residual = m - scores @ slopes
    slopes = ratio(slopes, np.sqrt(np.diag(covariance))[:, None])
    cross = covariance @ slopes
    own = slopes.T @ cross + residual.T @ residual / (len(m) - 1)
    return np.block([[covariance, cross], [cross.T, own]])


def _levels(values: FloatArray) -> FloatArray:
    """Return the share of the `values` below each, where an equal one counts as half."""
    _, place, count = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(count) - count / 2)[place] / len(values)
