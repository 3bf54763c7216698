"""Priors that give an ensemble's means and widths in the codes that will apply them.

Each code shifts and stretches n(z) in its own way, and loses what that carries below z = 0. So
fixed draws of a prior are put through the code's interpolation, and the prior is corrected.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.interpolate import Akima1DInterpolator
from scipy.linalg import pascal
from scipy.linalg.blas import dger
from scipy.special import ndtri

from phenoz.arrays import FloatArray, ratio
from phenoz.modes.prior import JOINT, Modes, ShiftStretch
from phenoz.nz import Ensemble, midpoints, representative, sigma68, summaries

#: From z and one bin's density, and shifts and stretches of shape (draws, 1), to the new densities.
Mover = Callable[[FloatArray, FloatArray, FloatArray, FloatArray], FloatArray]
DRAWS, ROUNDS = 256, 3
#: Keeps the draws of a very wide prior from turning n(z) inside out.
LEAST_STRETCH = 0.05
#: The shares of the scatter of the means, and of the widths, that exported modes must hold.
HELD = np.array([[0.98], [0.96]])


def as_cosmosis(
    z: FloatArray, density: FloatArray, shift: FloatArray, stretch: FloatArray
) -> FloatArray:
    """Move n(z) as `photoz_bias` and then `photoz_width` do, each with linear interpolation."""
    shifted = np.interp(z - shift, z, density, left=0, right=0)
    mean = ratio(shifted @ z, shifted.sum(axis=1))[:, None]
    pairs = zip(mean + (z - mean) / stretch, shifted, strict=True)
    return np.array([np.interp(origin, z, row, left=0, right=0) for origin, row in pairs])


def as_firecrown(
    z: FloatArray, density: FloatArray, shift: FloatArray, stretch: FloatArray
) -> FloatArray:
    """Move n(z) as Firecrown does, in one step with modified Akima interpolation."""
    mean = np.average(z, weights=density)
    moved = Akima1DInterpolator(z, density, method="makima")(mean + (z - mean - shift) / stretch)
    return np.fmax(moved, 0)


def matched(
    prior: ShiftStretch, z: FloatArray, points: FloatArray, ensemble: Ensemble | None, move: Mover
) -> ShiftStretch:
    """Return the prior under which a code gives the ensemble's means and widths, and their errors.

    Parameters
    ----------
    prior
        Its centres and errors are corrected, and its correlations kept. A fixed stretch stays so.
    z, points
        Shapes (n_z,) and (bins, n_z): the density that the code is given.
    ensemble
        Without one there is nothing to match, and `prior` is returned.
    move
        How the code shifts and stretches.

    Returns
    -------
    ShiftStretch
        With phenoz's signs.
    """
    if ensemble is None:
        return prior
    bins, edges = len(points), np.concatenate([z[:1], midpoints(z), z[-1:]])  # As trapezoids weigh.
    first, second = ndtri(_sobol_points() + 0.5 / DRAWS)
    centre, scale, varies = prior.mean.copy(), np.ones((2, bins)), prior.std > 0
    paired = _ratio(np.diag(prior.covariance, bins), prior.std.prod(axis=0), 0).clip(-1, 1)[:, None]
    normal = np.array([np.tile(first, (bins, 1)), paired * first + np.sqrt(1 - paired**2) * second])
    normal /= normal.std(axis=-1, keepdims=True)
    for _ in range(ROUNDS):
        shift, stretch = (centre[..., None] + (scale * prior.std)[..., None] * normal)[..., None]
        each_bin = zip(points, shift, np.maximum(stretch, LEAST_STRETCH), strict=True)
        mass = np.stack([move(z, *each) for each in each_bin], axis=1)
        mass = (mass + 1e-12 * points) * np.diff(edges)  # A draw may leave the grid altogether.
        found = summaries(edges, mass / mass.sum(axis=-1, keepdims=True))
        (mean, width), (wanted_mean, wanted_width) = found.mean(axis=0), ensemble.summary_mean
        scale *= _ratio(ensemble.summary_err, found.std(axis=0), 1).clip(0.5, 2)
        centre[0] += wanted_mean - mean
        centre[1] *= np.where(varies[1], (wanted_width / width).clip(0.5, 2), 1)
    return ShiftStretch(centre, prior.covariance * np.outer(scale, scale))


def completed(modes: Modes, ensemble: Ensemble | None) -> Modes:
    """Add modes until they hold the scatter of every bin's mean and width.

    A run's modes hold what one analysis can see. Each further mode is the part of the draws that
    goes with the mean or width that is held least.

    Parameters
    ----------
    modes
        Those of the run.
    ensemble
        The draws that they came from. Without it `modes` is returned.

    Returns
    -------
    Modes
        For decoding alone: the further modes' encoders are zero.
    """
    if ensemble is None:
        return modes
    draws = representative(ensemble)
    wanted = summaries(modes.z_edges, draws)
    modes = replace(modes, amplitudes=modes.encode(draws))
    decoded, z = modes.decode(modes.amplitudes), midpoints(modes.z_edges)
    below = np.cumsum(decoded, axis=-1)
    for _ in range(wanted[0].size):
        found = np.stack([decoded @ z, sigma68(modes.z_edges, decoded, cumulative=below)], axis=1)
        held = _ratio(found.std(axis=0), wanted.std(axis=0), 1) / HELD
        if held.min() >= 1:
            break
        kind, index = np.unravel_index(held.argmin(), held.shape)
        missed = (wanted - found)[:, kind, index]
        amplitude = (missed - missed.mean()) / missed.std()
        share = amplitude / len(draws)
        decoder = np.tensordot(share, draws, 1) - np.tensordot(share, decoded, 1)
        own = JOINT if modes.joint else index
        decoder *= (modes.joint | (np.arange(len(decoder)) == own))[:, None]
        decoded = _add_outer(decoded, amplitude, decoder)
        below = _add_outer(below, amplitude, np.cumsum(decoder, axis=-1))
        place = np.searchsorted(modes.bin, own, side="right")
        modes = replace(
            modes,
            decoder=np.insert(modes.decoder, place, decoder, axis=0),
            encoder=np.insert(modes.encoder, place, 0, axis=0),
            bin=np.insert(modes.bin, place, own),
            amplitudes=np.insert(modes.amplitudes, place, amplitude, axis=1),
        )
    return modes


def _add_outer(total: FloatArray, first: FloatArray, second: FloatArray) -> FloatArray:
    """Return `total` plus the outer product of the others, in the memory of `total`."""
    matrix = total.reshape(len(first), -1).T
    return dger(1.0, second.ravel(), first, a=matrix, overwrite_a=True).T.reshape(total.shape)


def _sobol_points() -> FloatArray:
    """Return Sobol's first `DRAWS` points in a square, (2, DRAWS). scipy.stats is slow to load."""
    numbers, places = np.arange(DRAWS), np.arange(DRAWS.bit_length() - 1)
    bits = (numbers ^ numbers >> 1)[:, None] >> places & 1
    return np.array([bits, bits @ pascal(len(places), "lower") % 2]) @ 0.5 ** (places + 1)


def _ratio(top: FloatArray, bottom: FloatArray, otherwise: float) -> FloatArray:
    """Divide by a scatter, where it is more than rounding."""
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom > 1e-12)
