"""The directions in which draws differ most, as a data vector sees them (Bernstein et al. 2025)."""

import numpy as np
from scipy.linalg import eigh, qr

from phenoz.arrays import BoolArray, FloatArray
from phenoz.modes.values import JOINT, Modes

#: Directions with less than this share of the first one's chi-square are rounding error.
NEGLIGIBLE = 1e-10


def learn_modes(
    z_edges: FloatArray,
    draws: FloatArray,
    whitened_jacobian: FloatArray,
    *,
    joint: bool,
    count: int,
    shape_weight: float = 0.0,
) -> Modes:
    """Return the first `count` modes, jointly or of each bin, or as many as the draws hold.

    The encoder projects in the metric itself, and not by the inverse of the draws' covariance.
    The two agree on the draws, and this one also serves an n(z) outside their span.

    Parameters
    ----------
    shape_weight
        Adds a multiple of the integral of δn(z)² to the Fisher metric, of such a size that its
        mean over the draws is this share of the chi-square's.
    """
    mean = draws.mean(axis=0)
    deviations, varies = draws - mean, np.ptp(draws, axis=0) > 0
    widths = np.broadcast_to(np.diff(z_edges), mean.shape)
    encoders, bins = [], []
    for index in [JOINT] if joint else range(len(mean)):
        own: BoolArray = varies & (joint | (np.arange(len(mean)) == index))[:, None]
        rows = _encoder(
            deviations[:, own], whitened_jacobian[:, own], widths[own], count, shape_weight
        )
        encoders.append(np.zeros((len(rows), *mean.shape)))
        encoders[-1][:, own] = rows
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


def _encoder(
    deviations: FloatArray, jacobian: FloatArray, widths: FloatArray, count: int, weight: float
) -> FloatArray:
    """Return rows that take a deviation to amplitudes of unit variance."""
    if not deviations.size:
        return np.empty((0, len(widths)))
    if len(jacobian) > len(widths):
        jacobian = qr(jacobian, mode="r")[0][: len(widths)]
    seen = deviations @ jacobian.T
    chi2 = np.sum(seen**2)
    if chi2 and not weight:
        return _principal_axes(seen, count) @ jacobian
    # A bin that the data do not see at all gets the principal components of its shape.
    scale = np.sqrt((weight * chi2 or 1.0) / np.sum(deviations**2 / widths) / widths)
    axes = _principal_axes(np.hstack([seen, deviations * scale]), count)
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
