"""Smoothing one bin's n(z), and its draws, on the scale below which its structure is noise.

A histogram of redshifts has the shot noise and the large-scale structure of the deep fields, and a
draw about it has them twice. Clustering goes as the integral of n(z)², and would take both for
signal.

The *estimate* is a Wiener filter on ln n(z). The histogram's counts are negative binomial, with the
variance of both kinds of noise. The prior on the curvature of ln n(z) is normal, and its strength
is that of the highest marginal likelihood. So the filter is wide where galaxies are few, and narrow
if the data show sharp features. A *draw* is smoothed by a kernel of the filter's local width, which
leaves it the scatter of that posterior. Both keep their mean and their width σ68.

The draws of a bin all pass through one matrix. It is that kernel, rescaled to take the histogram to
the estimate, and then a shift and a stretch of the bin's core that restore the mean and the width.
On a grid finer than 0.01, the kernel is found at that spacing, or at half its own scale if that is
less, and interpolated.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import least_squares
from scipy.special import softmax

from phenoz.arrays import BoolArray, FloatArray, ratio
from phenoz.nz import midpoints, sigma68, width_gradient

#: The filter's widths that are tried, at the bin's peak, run from this many σ68 down to this many
#: intervals, in steps of this factor.
WIDEST, NARROWEST, STEP = 2.0, 0.25, 2**-0.25
#: A logistic kernel whose scale is this many of the filter's widths h passes as much white noise as
#: the posterior has variance: 1 / (6 scale) = 1 / (√8 h).
KERNEL_SCALE = 8**0.5 / 6
#: Tails are followed down to this many galaxies per unit redshift.
FAINTEST = 1e-3
#: The moments are restored within this central share of a bin, so that tails stay positive.
CORE = 0.96
NEWTON_STEPS, RESCALINGS = 50, 300
#: On a finer grid than this, a wide kernel is found at about this spacing and interpolated.
KERNEL_STEP = 0.01


@dataclass(frozen=True, eq=False)
class Smoothing:
    """The matrix ``diag(stays) + left @ right``, whose size grows only as the grid's does.

    Attributes
    ----------
    stays, left, right
        Shapes (n_z,), (n_z, terms), which is sparse, and (terms, n_z).
    """

    stays: FloatArray
    left: sparse.csr_array
    right: FloatArray

    __array_ufunc__ = None  # So NumPy leaves ``array @ smoothing`` to this class.

    @classmethod
    def of(cls, matrix: FloatArray) -> Self:
        """Return a `matrix`, of shape (n_z, n_z), in this form."""
        return cls(np.zeros(len(matrix)), sparse.eye_array(len(matrix), format="csr"), matrix)

    def __rmatmul__(self, mass: FloatArray) -> FloatArray:
        return mass * self.stays + mass @ self.left @ self.right

    def __matmul__(self, columns: FloatArray) -> FloatArray:
        return (self.stays * columns.T).T + self.left @ (self.right @ columns)


def learnt_smoothing(
    z_edges: FloatArray,
    mass: FloatArray,
    galaxies: float,
    density_variance: FloatArray,
    *,
    z_max: float | None = None,
) -> FloatArray:
    """Return the matrix that smooths one bin's histogram, or a draw of it, as ``mass @ matrix``.

    It keeps the sum and the mean of anything that it multiplies. It keeps the histogram's σ68, and
    a draw's to first order. A peak in the first interval, where stars are, stays there.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), evenly spaced.
    mass
        Shape (n_z,), summing to one: the weighted histogram of redshifts.
    galaxies
        Their effective number, which sets the shot noise.
    density_variance
        Shape (n_z,): the variance of the overdensity in each interval, taken as independent.
    z_max
        No probability moves across this redshift, so that a pile-up there keeps the mean too.

    Returns
    -------
    FloatArray
        Shape (n_z, n_z). It is the identity for a bin that is too narrow for the grid.
    """
    factored = factored_smoothing(z_edges, mass, galaxies, density_variance, z_max=z_max)
    return np.diag(factored.stays) + factored.left @ factored.right


def factored_smoothing(
    z_edges: FloatArray,
    mass: FloatArray,
    galaxies: float,
    density_variance: FloatArray,
    *,
    z_max: float | None = None,
) -> Smoothing:
    """Return `learnt_smoothing` of the same arguments, without multiplying it out."""
    n_z = len(mass)
    identity = Smoothing(np.ones(n_z), sparse.csr_array((n_z, 1)), np.zeros((1, n_z)))
    step, width = z_edges[1] - z_edges[0], float(sigma68(z_edges, mass))
    if width < step or mass[1:].sum() < 1 / galaxies:
        return identity
    free = np.append(mass[:2].min(), mass[1:])
    counts, scale = _wiener_filter(z_edges, galaxies * free, density_variance, width)
    used = counts > FAINTEST * step
    used &= z_edges[1:] <= (z_max or np.inf) + 1e-9
    fixed = mass - free * used
    target = _with_moments(z_edges, counts[used], used, fixed, mass)
    if target is None:
        return identity

    z, scale = midpoints(z_edges), KERNEL_SCALE * scale
    rows = np.flatnonzero(used)
    stride = max(int(min(KERNEL_STEP, scale[rows].min() / 2) / step + 1e-6), 1)
    nodes = np.union1d(rows[::stride], rows[-1:])
    place = np.interp(rows, nodes, np.arange(len(nodes)))
    below = np.minimum(place.astype(np.int64), len(nodes) - 2)
    entries = np.append(1 - place + below, place - below), (np.tile(rows, 2), [*below, *below + 1])
    to_nodes = sparse.csr_array(entries, shape=(n_z, len(nodes)))
    kernel = np.zeros((len(nodes), n_z))
    kernel[:, rows] = _coupling(z[rows] - z[nodes, None], scale[nodes], free @ to_nodes, target)
    stays = np.where(used, ratio(fixed, mass), 1)
    matrix = Smoothing(stays, sparse.csr_array(sparse.diags_array(1 - stays) @ to_nodes), kernel)
    matrix = _keeping_moments(z_edges, mass, matrix, used, galaxies)
    kept = np.allclose(matrix @ z, z, rtol=0, atol=1e-8)
    return matrix if kept and (mass @ matrix).min() >= 0 else identity


def _wiener_filter(
    z_edges: FloatArray, counts: FloatArray, variance: FloatArray, width: float
) -> tuple[FloatArray, FloatArray]:
    """Return the most probable smooth counts, and the filter's width in redshift at each."""
    n_z, step, variance = len(counts), z_edges[1] - z_edges[0], variance + 1e-9
    stiffness = (1 + midpoints(z_edges)) ** 3  # Features are taken to be alike in ln(1 + z).
    second = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n_z - 2, n_z))
    curvature = sparse.csr_array(sparse.diags_array(np.sqrt(stiffness[1:-1])) @ second)
    information = counts / (1 + variance * counts) / stiffness

    log_counts, fits = np.full(n_z, np.log(counts.mean())), []
    for intervals in np.exp(np.arange(*np.log([WIDEST * width / step, NARROWEST, STEP]))):
        strength = intervals**4 * np.average(information, weights=counts)
        log_counts, evidence = _fit(counts, variance, curvature, strength, log_counts)
        fits.append((evidence, strength, log_counts))
    _, strength, log_counts = max(fits, key=lambda fit: fit[0])
    smooth = np.exp(log_counts)
    scale = step * (strength * stiffness * (1 / (smooth + 1e-30) + variance)) ** 0.25
    return smooth, np.minimum(scale, WIDEST * width)


def _fit(
    counts: FloatArray,
    variance: FloatArray,
    curvature: sparse.csr_array,
    strength: float,
    log_mean: FloatArray,
) -> tuple[FloatArray, float]:
    """Climb from `log_mean` to the posterior's peak. Return it, and Laplace's log evidence."""

    def log_posterior(at: FloatArray) -> float:
        likelihood = counts @ at - (counts + 1 / variance) @ np.logaddexp(0, at + np.log(variance))
        return float(likelihood - strength / 2 * np.sum((curvature @ at) ** 2))

    precision = strength * (curvature.T @ curvature)
    bands, value = np.zeros((3, len(counts))), log_posterior(log_mean)
    for offset in range(3):
        bands[2 - offset, offset:] = precision.diagonal(offset)
    prior = bands[2] * (1 + 1e-13)  # Keeps the factor positive along an empty tail of a fine grid.
    for _ in range(NEWTON_STEPS):
        mean = np.exp(log_mean)
        bands[2] = prior + mean * (1 + variance * counts) / (1 + variance * mean) ** 2
        factor = cholesky_banded(bands)
        slope = (counts - mean) / (1 + variance * mean) - precision @ log_mean
        change = cho_solve_banded((factor, False), slope)
        while slope @ change > 1e-6 and (higher := log_posterior(log_mean + change)) < value:
            change /= 2
        if slope @ change <= 1e-6:
            break
        log_mean, value = log_mean + change, higher
    return log_mean, value - np.log(factor[2]).sum() + curvature.shape[0] / 2 * np.log(strength)


def _rank(mass: FloatArray) -> FloatArray:
    """Return each interval's place in the distribution, from -1 to 1."""
    return (2 * np.cumsum(mass) - mass) / mass.sum() - 1


def _with_moments(
    z_edges: FloatArray, counts: FloatArray, used: BoolArray, fixed: FloatArray, mass: FloatArray
) -> FloatArray | None:
    """Tilt the `counts` until, with the `fixed` mass, they have the moments of `mass`, or fail."""
    if len(counts) < 3 or fixed.sum() > 1 - 1e-6:
        return None
    rank, z, width = _rank(counts), midpoints(z_edges), sigma68(z_edges, mass)

    def tilted(slopes: FloatArray) -> FloatArray:
        return (1 - fixed.sum()) * softmax(np.log(counts) + slopes @ [rank, rank**2])

    def misses(slopes: FloatArray) -> FloatArray:
        whole = fixed.copy()
        whole[used] += tilted(slopes)
        return np.array([(whole - mass) @ z, sigma68(z_edges, whole) - width]) / width

    solved = least_squares(misses, np.zeros(2))
    return tilted(solved.x) if np.abs(solved.fun).max() < 1e-3 else None


def _coupling(
    gaps: FloatArray, scale: FloatArray, mass: FloatArray, target: FloatArray
) -> FloatArray:
    """Return a logistic kernel, rescaled so that its rows sum to 1 and take `mass` to `target`."""
    decay = np.exp(-np.minimum(np.abs(gaps) / scale[:, None], 200))
    kernel, columns = decay / (1 + decay) ** 2, np.ones(len(target))
    for _ in range(RESCALINGS):
        columns = target / ((mass / (kernel @ columns)) @ kernel)
    kernel *= columns
    return kernel / kernel.sum(axis=1, keepdims=True)


def _keeping_moments(
    z_edges: FloatArray, mass: FloatArray, matrix: Smoothing, used: BoolArray, galaxies: float
) -> Smoothing:
    """Add to each row the shift and stretch of the core that undo its change of mean and width."""
    smooth, z = mass @ matrix, midpoints(z_edges)
    before, after = (
        np.column_stack([np.ones(len(z)), z, (slope := width_gradient(z_edges, m, n)) - m @ slope])
        for m, n in ((mass, galaxies), (smooth, np.inf))
    )
    rank = _rank(smooth * used)
    changes = rank ** np.arange(3)[:, None] * smooth * used * (CORE**2 - rank**2).clip(min=0)
    amounts = sparse.csr_array((before - matrix @ after) @ np.linalg.pinv(changes @ after))
    left = sparse.hstack([matrix.left, amounts], format="csr")
    return replace(matrix, left=left, right=np.vstack([matrix.right, changes]))
