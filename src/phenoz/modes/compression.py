"""Finding the modes of an ensemble of n(z) (Giannini et al. 2025, Section 5.3, Eq 10-12).

The modes are the principal components of the draws, in the metric of a data vector's Fisher
matrix. Their number is set by the chi-square that they leave in draws not learnt from. Modes that
may serve another analysis begin with the bins' mean redshifts, whose errors they then hold whole.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import eigh, qr

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.modes.prior import JOINT, Modes
from phenoz.nz import Ensemble, midpoints

#: Directions with less than this share of the first one's chi-square are rounding error.
NEGLIGIBLE = 1e-10
#: From n(z) of shape (batch, bins, n_z) to whitened data vectors of shape (batch, points).
Predict = Callable[[FloatArray], FloatArray]
#: The numbers of modes that are tried first. The search then narrows between two of them.
TRIAL_COUNTS = (0, 1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
#: Every fourth draw is held out, up to this many.
HELD_OUT_STEP, MAX_HELD_OUT = 4, 500
MIN_DRAWS = 8
#: The held-out draws must meet the limit by this many standard errors, so that new draws do too.
MARGIN = 2
#: The `shape_weight` where the Fisher matrix alone falls short. From 0.01 to 0.1, little changes.
SHAPE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Discarded:
    """The mean chi-square between held-out draws and their reconstructions, all bins at once.

    Attributes
    ----------
    counts
        Shape (tried,): numbers of modes, increasing: for each bin or, if joint, in all.
    linear, true
        Shape (tried,): the chi-square by the Jacobian, and by the theory itself if it is known.
    error
        Shape (tried,): the standard error of `true`, or else of `linear`.
    """

    counts: IntArray
    linear: FloatArray
    true: FloatArray | None
    error: FloatArray


@dataclass(frozen=True, eq=False)
class Compression:
    """The modes, and what they leave out.

    Attributes
    ----------
    modes
        The modes kept, learnt from all the draws.
    count, reached
        Their number, for each bin or jointly, and whether they leave less than was allowed.
    shape_weight
        0 if the modes are the Fisher matrix's alone. See `learn_modes`.
    discarded
        The chi-square that is left, against the number of these modes.
    published_count, published
        The same for the published recipe: the Fisher matrix alone, and the linear criterion.
    held_out
        The number of draws on which the chi-squares were measured.
    """

    modes: Modes
    count: int
    reached: bool
    shape_weight: float
    discarded: Discarded
    published_count: int
    published: Discarded
    held_out: int


def compress(
    z_edges: FloatArray,
    draws: FloatArray,
    whitened_jacobian: FloatArray,
    *,
    joint: bool,
    predict: Predict | None = None,
    max_chi2: float = 0.15,
    by_linear: bool = False,
    count: int | None = None,
    hold_means: bool = False,
) -> Compression:
    """Return the fewest modes that leave out a chi-square of less than `max_chi2`.

    At least one mode is kept. If no number of modes reaches the limit, the best number is kept.

    The chi-square is measured on a quarter of the draws with modes learnt from the rest. Unless
    `by_linear`, it must be two standard errors under the limit. The modes returned are then
    learnt from all.

    Clustering is quadratic in n(z), so it answers to wiggles that the Jacobian cannot see. Where
    Fisher modes do not reach `max_chi2` by one more than the linear criterion asks for, the
    metric gains the integral of δn(z)², with 1% of the Fisher matrix's weight, which
    brings the wiggles in. At most 64 modes are tried.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,): the edges of the redshift intervals.
    draws
        Shape (draws, bins, n_z), equally weighted: the probability in each interval. Each bin sums
        to one.
    whitened_jacobian
        Shape (points, bins, n_z): the derivative, with respect to those probabilities, of a data
        vector whose covariance is the identity.
    joint
        Whether each mode moves all the bins, as for sources, or one bin, as for lenses.
    predict
        That data vector itself, from shape (batch, bins, n_z) to (batch, points). It gives the
        true chi-square.
    max_chi2
        The mean chi-square that may be discarded.
    by_linear
        Decide by the Jacobian's chi-square, as the paper does, even if `predict` is given.
    count
        Keep this many modes instead: in all if `joint`, and otherwise for each bin.
    hold_means
        Begin with a mode for each bin's mean redshift, so that its whole error is kept whatever
        the data vector sees. Only a `count` of joint modes below that of the bins loses any.

    Returns
    -------
    Compression
        The modes, and the chi-square that they leave out.

    Raises
    ------
    InputError
        If the shapes disagree, a bin does not sum to one, or the draws are fewer than 8 or all
        the same.
    """
    draws = _normalised_draws(z_edges, draws, whitened_jacobian)
    learn = partial(learn_modes, z_edges, whitened_jacobian=whitened_jacobian, joint=joint)
    held, most = (
        np.arange(len(draws))[::HELD_OUT_STEP][:MAX_HELD_OUT],
        max(TRIAL_COUNTS[-1], count or 0),
    )

    def test(shape_weight: float, hold_means: bool = hold_means) -> _HeldOutTest:
        others = np.delete(draws, held, axis=0)
        modes = learn(others, count=most, shape_weight=shape_weight, hold_means=hold_means)
        return _HeldOutTest(modes, shape_weight, draws[held], whitened_jacobian, predict)

    published = test(0.0, hold_means=False)
    published_count = published.fewest(max_chi2, by_linear=True)
    chosen = fisher = test(0.0) if hold_means else published
    least = draws.shape[1] if hold_means and joint else 1
    if predict is not None and not by_linear:
        linear = max(fisher.fewest(max_chi2, by_linear=True), least)
        tried = [count] if count else [linear, linear + 1]
        if min(fisher.chi2(number, by_linear=False) for number in tried) >= max_chi2:
            chosen = test(SHAPE_WEIGHT)
        if count and fisher.chi2(count, by_linear=False) < chosen.chi2(count, by_linear=False):
            chosen = fisher
    kept = min(count or max(chosen.fewest(max_chi2, by_linear=by_linear), least), chosen.available)
    return Compression(
        modes=learn(draws, count=kept, shape_weight=chosen.shape_weight, hold_means=hold_means),
        count=kept,
        reached=chosen.chi2(kept, by_linear=by_linear) < max_chi2,
        shape_weight=chosen.shape_weight,
        discarded=chosen.curve(kept),
        published_count=published_count,
        published=published.curve(published_count),
        held_out=len(held),
    )


def compress_ensemble(
    ensemble: Ensemble,
    jacobian: FloatArray,
    *,
    joint: bool,
    predict: Predict | None = None,
    max_chi2: float = 0.15,
    by_linear: bool = False,
    count: int | None = None,
    hold_means: bool = False,
) -> Compression:
    """Compress an ensemble's stored draws, centred on the mean of all the draws that were made.

    Parameters
    ----------
    ensemble
        Its draws have shape (draws, bins, n_z). Each bin is normalised here.
    jacobian
        Shape (points, bins, n_z): the derivative of a whitened data vector with respect to the
        probability in each redshift interval.
    joint, predict, max_chi2, by_linear, count, hold_means
        As in `compress`.

    Returns
    -------
    Compression
        The modes, whose mean is the ensemble's, and the chi-square that they leave out.

    Raises
    ------
    InputError
        If the shapes disagree, or the draws are fewer than 8 or all the same.
    """
    draws, mean = (
        mass / mass.sum(axis=-1, keepdims=True, dtype=np.float64)
        for mass in (ensemble.draws, ensemble.mean)
    )
    return compress(
        ensemble.z_edges,
        draws - draws.mean(axis=0) + mean,
        jacobian,
        joint=joint,
        predict=predict,
        max_chi2=max_chi2,
        by_linear=by_linear,
        count=count,
        hold_means=hold_means,
    )


def _normalised_draws(z_edges: FloatArray, draws: FloatArray, jacobian: FloatArray) -> FloatArray:
    draws = np.asarray(draws, dtype=np.float64)
    if draws.ndim != 3 or draws.shape[2] != len(z_edges) - 1 or len(draws) < MIN_DRAWS:
        raise InputError(
            f"the draws have shape {draws.shape}, not (at least {MIN_DRAWS} draws, bins, "
            f"{len(z_edges) - 1} intervals)"
        )
    if jacobian.shape[1:] != draws.shape[1:]:
        raise InputError(f"the Jacobian has shape {jacobian.shape}, and the draws {draws.shape}")
    total = draws.sum(axis=2, keepdims=True)
    if not (np.isfinite(jacobian).all() and np.allclose(total, 1, atol=1e-4)):
        raise InputError("the Jacobian must be finite, and each bin of each draw must sum to one")
    return draws / total


def learn_modes(
    z_edges: FloatArray,
    draws: FloatArray,
    whitened_jacobian: FloatArray,
    *,
    joint: bool,
    count: int,
    shape_weight: float = 0.0,
    hold_means: bool = False,
) -> Modes:
    """Return the first `count` modes, jointly or of each bin, or as many as the draws hold.

    The encoder projects in the metric itself, and not by the inverse of the draws' covariance.
    The two agree on the draws, and this one also serves an n(z) outside their span.

    Parameters
    ----------
    z_edges, draws, whitened_jacobian, joint, hold_means
        As in `compress`, but not checked.
    count
        The number of modes: in all if `joint`, and otherwise for each bin.
    shape_weight
        Adds a multiple of the integral of δn(z)² to the Fisher metric, of such a size that its
        mean over the draws is this share of the chi-square's.

    Returns
    -------
    Modes
        With the sign for which a positive amplitude raises the mean redshift.
    """
    mean = draws.mean(axis=0)
    deviations, varies = draws - mean, np.ptp(draws, axis=0) > 0
    widths = np.broadcast_to(np.diff(z_edges), mean.shape)
    means = np.eye(len(mean))[..., None] * midpoints(z_edges)
    encoders, bins = [], []
    for index in [JOINT] if joint else range(len(mean)):
        fitted: BoolArray = varies & (joint | (np.arange(len(mean)) == index))[:, None]
        part = deviations[:, fitted], whitened_jacobian[:, fitted], widths[fitted]
        if hold_means and fitted.any():
            rows = _encoder_after(means[:, fitted], *part, count, shape_weight)
        else:
            rows = _encoder(*part, count, shape_weight)
        encoders.append(np.zeros((len(rows), *mean.shape)))
        encoders[-1][:, fitted] = rows
        bins += [index] * len(rows)
    encoder, bin_of = np.concatenate(encoders), np.array(bins, dtype=np.int64)
    amplitudes = np.tensordot(deviations, encoder, ((1, 2), (1, 2)))
    decoder = np.tensordot(amplitudes.T, deviations, 1) / len(draws)
    if not joint:
        decoder *= (bin_of[:, None] == np.arange(len(mean)))[..., None]
    # A positive amplitude raises the mean redshift.
    sign = np.where(decoder.sum(axis=1) @ (z_edges[1:] + z_edges[:-1]) < 0, -1.0, 1.0)
    decoder, encoder = decoder * sign[:, None, None], encoder * sign[:, None, None]
    return Modes(z_edges, mean, decoder, encoder, bin_of, amplitudes * sign)


def _encoder_after(
    held: FloatArray,
    deviations: FloatArray,
    jacobian: FloatArray,
    widths: FloatArray,
    count: int,
    weight: float,
) -> FloatArray:
    """Return rows that span the `held` ones, and then `_encoder`'s for what those leave."""
    first = _principal_axes(deviations @ held.T, len(held)) @ held
    decoder = first @ deviations.T @ deviations / len(deviations)
    seen = decoder @ jacobian.T
    by_chi2 = eigh(seen @ seen.T)[1].T[::-1]
    first, decoder = by_chi2 @ first, by_chi2 @ decoder
    left = deviations - deviations @ first.T @ decoder
    if count <= len(first) or np.sum(left**2) < NEGLIGIBLE * np.sum(deviations**2):
        return first[:count]
    rest = _encoder(left, jacobian, widths, count - len(first), weight)
    return np.vstack([first, rest - rest @ decoder.T @ first])


def _encoder(
    deviations: FloatArray, jacobian: FloatArray, widths: FloatArray, count: int, weight: float
) -> FloatArray:
    """Return rows that take a deviation to amplitudes of unit variance."""
    if not deviations.size:
        return np.empty((0, len(widths)))
    if len(jacobian) > len(widths):
        jacobian = qr(jacobian, mode="r")[0][: len(widths)]
    changes = deviations @ jacobian.T
    chi2 = np.sum(changes**2)
    if chi2 and not weight:
        return _principal_axes(changes, count) @ jacobian
    # A bin that the data do not see at all gets the principal components of its shape.
    scale = np.sqrt((weight * chi2 or 1.0) / np.sum(deviations**2 / widths) / widths)
    axes = _principal_axes(np.hstack([changes, deviations * scale]), count)
    return axes[:, : len(jacobian)] @ jacobian + axes[:, len(jacobian) :] * scale


def _principal_axes(features: FloatArray, count: int) -> FloatArray:
    """Return the leading axes of centred rows, each divided by the rows' scatter along it."""
    tall = len(features) >= features.shape[1]
    gram = features.T @ features if tall else features @ features.T
    values, vectors = eigh(gram, subset_by_index=[max(len(gram) - count, 0), len(gram) - 1])
    kept = np.flatnonzero(values > NEGLIGIBLE * values[-1])[::-1]
    values, vectors = values[kept], vectors[:, kept]
    axes = vectors if tall else features.T @ vectors / np.sqrt(values)
    return (axes * np.sqrt(len(features) / values)).T


class _HeldOutTest:
    """Modes learnt from some draws, tried on others. Each number of modes is tried once."""

    def __init__(
        self,
        modes: Modes,
        shape_weight: float,
        draws: FloatArray,
        jacobian: FloatArray,
        predict: Predict | None,
    ) -> None:
        if not len(modes.bin):
            raise InputError("the draws are all the same, so they have no modes")
        self.shape_weight, self.available = shape_weight, int(modes.per_bin.max())
        self._modes, self._amplitudes, self._predict = modes, modes.encode(draws), predict
        self._draw_changes = np.tensordot(draws - modes.mean, jacobian, ((1, 2), (1, 2)))
        self._mode_changes = np.tensordot(modes.decoder, jacobian, ((1, 2), (1, 2)))
        self._exact = predict(draws) if predict else self._draw_changes
        self._counts = [number for number in TRIAL_COUNTS if number < self.available] + [
            self.available
        ]
        self._true: dict[int, FloatArray] = {}

    def chi2(self, count: int, *, by_linear: bool) -> float:
        """Return the mean chi-square: as published if `by_linear`, or else with its margin."""
        by_draw = self._chi2_by_draw(count, by_linear=by_linear)
        margin = 0 if by_linear else MARGIN * by_draw.std(ddof=1) / np.sqrt(len(by_draw))
        return float(by_draw.mean() + margin)

    def fewest(self, limit: float, *, by_linear: bool) -> int:
        chi2 = partial(self.chi2, by_linear=by_linear)
        for low, high in zip(self._counts, self._counts[1:], strict=False):
            if chi2(high) < limit:
                return bisect_left(range(high), True, low + 1, key=lambda n: chi2(n) < limit)
        return min(self._counts[1:], key=chi2)

    def curve(self, count: int) -> Discarded:
        """Return the chi-squares up to the first of `TRIAL_COUNTS` that exceeds `count`."""
        steps = self._counts[: bisect_left(self._counts, count + 1) + 1]
        counts = sorted({*steps, count, *self._true})
        linear, true = (
            np.array([self._chi2_by_draw(number, by_linear=by_linear) for number in counts])
            for by_linear in (True, False)
        )
        error = true.std(axis=1, ddof=1) / np.sqrt(true.shape[1])
        known = true.mean(axis=1) if self._predict else None
        return Discarded(np.array(counts), linear.mean(axis=1), known, error)

    def _chi2_by_draw(self, count: int, *, by_linear: bool) -> FloatArray:
        """Return each draw's chi-square. Without the theory, the linear one stands for the true."""
        kept = self._modes.rank < count
        amplitudes = self._amplitudes[:, kept]
        if by_linear or self._predict is None:
            return np.sum((self._draw_changes - amplitudes @ self._mode_changes[kept]) ** 2, axis=1)
        if count not in self._true:
            rebuilt = self._modes.mean + np.tensordot(amplitudes, self._modes.decoder[kept], 1)
            self._true[count] = np.sum((self._exact - self._predict(rebuilt)) ** 2, axis=1)
        return self._true[count]
