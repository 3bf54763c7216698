"""Redshift distributions n(z) as histograms: their summaries, regridding, shifts and smoothing.

An n(z) is held as *mass*, the probability in each of the n_z intervals between `z_edges`, and is
taken to be even within an interval. *Density* is mass per unit redshift. A *bin* is always a
tomographic bin.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq, root
from scipy.special import softmax

from phenoz.arrays import FloatArray, ratio
from phenoz.errors import InputError

__all__ = [
    "LEVELS",
    "Ensemble",
    "RedshiftDistribution",
    "midpoints",
    "moved_mass",
    "quantile",
    "rebinning",
    "sawtooth",
    "sigma68",
    "smooth",
    "summaries",
]

#: The ends of the central 68.3% interval.
ONE_SIGMA_QUANTILES = (0.15865525393145707, 0.8413447460685429)
#: The median and the ends of the central 68.3% and 95% intervals.
LEVELS = (0.025, ONE_SIGMA_QUANTILES[0], 0.5, ONE_SIGMA_QUANTILES[1], 0.975)
#: The density at a quantile is taken over this much probability on either side.
SECANT = 0.04
#: Over the cube root of a sample's size, this is the best such range for 95% intervals.
HALL_SHEATHER = 0.48
#: The distance in redshift between the peaks of the `sawtooth`'s triangles.
SPACING = 0.05
#: The e-folds by which `smoothing_matrix`'s kernel falls across a window, and its rescalings.
KERNEL_DECAY, RESCALINGS = 12.0, 100


@dataclass(frozen=True, eq=False)
class RedshiftDistribution:
    """Histograms in redshift, one per tomographic bin.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (bins, n_z): the probability in each interval. Rows are scaled to sum to one.

    Raises
    ------
    InputError
        If the edges do not increase or do not fit `mass`, or a bin is empty or not finite.
    """

    z_edges: FloatArray
    mass: FloatArray

    def __post_init__(self) -> None:
        z_edges = np.asarray(self.z_edges, dtype=np.float64)
        mass = np.atleast_2d(np.asarray(self.mass, dtype=np.float64))
        if z_edges.shape != (mass.shape[1] + 1,) or not np.all(np.diff(z_edges) > 0):
            raise InputError(
                f"an n(z) of {mass.shape[1]} intervals needs {mass.shape[1] + 1} increasing "
                "edges; give edges, not centres"
            )
        total = mass.sum(axis=1, keepdims=True)
        empty = np.flatnonzero(~(np.isfinite(total) & (total > 0)))
        if empty.size:
            raise InputError(f"the n(z) of bin {empty[0] + 1} is empty or not finite")
        object.__setattr__(self, "z_edges", z_edges)
        object.__setattr__(self, "mass", mass / total)

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return len(self.mass)

    @property
    def z_mid(self) -> FloatArray:
        """The centre of each redshift interval, of shape (n_z,)."""
        return midpoints(self.z_edges)

    @property
    def density(self) -> FloatArray:
        """Probability per unit redshift, of shape (bins, n_z)."""
        return self.mass / np.diff(self.z_edges)

    @property
    def mean(self) -> FloatArray:
        """The mean redshift of each bin, of shape (bins,)."""
        return self.mass @ self.z_mid

    @property
    def sigma68(self) -> FloatArray:
        """Half the width in redshift of each bin's central 68.3% interval, of shape (bins,)."""
        return sigma68(self.z_edges, self.mass)

    @property
    def overlap(self) -> FloatArray:
        """The normalised Gram matrix, of shape (bins, bins) (Campos et al. 2024, Eq 21-22)."""
        gram = self.density @ self.mass.T
        return gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram)))

    def rebin(self, z_edges: FloatArray) -> Self:
        """Return the distribution on other edges. Mass outside them joins the end intervals.

        Parameters
        ----------
        z_edges
            Shape (new intervals + 1,), increasing.

        Returns
        -------
        RedshiftDistribution
            The same bins on `z_edges`.
        """
        cumulative = np.pad(np.cumsum(self.mass, axis=1), ((0, 0), (1, 0)))
        below = np.array([np.interp(z_edges, self.z_edges, row) for row in cumulative])
        below[:, 0], below[:, -1] = 0.0, cumulative[:, -1]
        return type(self)(z_edges, np.diff(below, axis=1))

    def pile_up(self, z_max: float) -> Self:
        """End the grid at its last edge not above `z_max`, with the tail in the last interval.

        Parameters
        ----------
        z_max
            The highest redshift to keep.

        Returns
        -------
        RedshiftDistribution
            The same bins on the shorter grid.

        Raises
        ------
        InputError
            If `z_max` is below the end of the first interval.
        """
        kept = int(np.searchsorted(self.z_edges, z_max + 1e-9, side="right")) - 1
        if kept < 1:
            raise InputError(f"z_max = {z_max} lies below the first redshift interval")
        mass = self.mass[:, :kept].copy()
        mass[:, -1] += self.mass[:, kept:].sum(axis=1)
        return type(self)(self.z_edges[: kept + 1], mass)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Draws of every tomographic bin's n(z), as probability in each redshift interval.

    "Summaries" are the bins' means and their widths σ68, of shape (2, bins).

    Attributes
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    size
        How many draws the moments come from.
    mean
        Shape (bins, n_z): the mean of the draws. Each row sums to one.
    covariance_edges, covariance
        Every few of `z_edges`, and the covariance of the mass between them. Its rows run through
        the first bin's intervals, then the second's, and so on.
    draws
        The first draws, of shape (draws, bins, n_z).
    summary_mean, summary_covariance
        The summaries' mean, and their covariance. The latter has shape (2 * bins, 2 * bins): all
        the means, then all the widths.
    summary_quantiles
        At 2.5, 15.9, 50, 84.1 and 97.5%, of shape (5, 2, bins), from the first 10,000 draws.
    m
        After a correction for blending, each stored draw's shear biases, of shape (draws, bins).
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
    m: FloatArray | None = None

    @property
    def summary_err(self) -> FloatArray:
        """The standard deviation of each bin's mean and width, of shape (2, bins)."""
        return np.sqrt(np.diag(self.summary_covariance)).reshape(2, -1)

    def bands(self, z_edges: FloatArray | None = None) -> FloatArray:
        """Return the quantiles of density among the stored draws, which are n(z)'s error bands.

        Parameters
        ----------
        z_edges
            Shape (intervals + 1,), increasing; by default the ensemble's. Mass outside them is left
            out.

        Returns
        -------
        FloatArray
            Shape (5, bins, intervals): the quantiles at 2.5, 15.9, 50, 84.1 and 97.5%, in
            probability per unit redshift.
        """
        if z_edges is None:
            return draw_levels(self.draws) / np.diff(self.z_edges)
        z_edges = np.asarray(z_edges)
        if z_edges.ndim != 1 or not np.all(np.diff(z_edges) > 0):
            raise InputError("z_edges must increase")
        below = share_below(self.z_edges, z_edges)
        return draw_levels(np.tensordot(self.draws, np.diff(below, axis=1), 1)) / np.diff(z_edges)


def draw_levels(values: FloatArray) -> FloatArray:
    """Return the quantiles at `LEVELS`: shape (levels, ...), from (draws, ...)."""
    rows = np.array(np.moveaxis(values, 0, -1), order="C")
    rows.sort()  # This is several times as fast as the partition in `np.quantile`.
    place = np.multiply(LEVELS, len(values) - 1)
    low, high = (rows[..., index.astype(int)].astype(float) for index in (place, np.ceil(place)))
    return np.moveaxis(low + place % 1 * (high - low), -1, 0)


def midpoints(z_edges: FloatArray) -> FloatArray:
    """Return the centre of each interval.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.

    Returns
    -------
    FloatArray
        Shape (n_z,).
    """
    return (z_edges[:-1] + z_edges[1:]) / 2


def quantile(z_edges: FloatArray, mass: FloatArray, level: float) -> FloatArray:
    """Return the redshift below which a given share of each distribution lies.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (..., n_z), summing to one along the last axis.
    level
        The share, between 0 and 1.

    Returns
    -------
    FloatArray
        Shape (...).
    """
    return _crossing(z_edges, mass, np.cumsum(mass, axis=-1), level)


def _crossing(
    z_edges: FloatArray, mass: FloatArray, cumulative: FloatArray, level: float
) -> FloatArray:
    index = np.argmax(cumulative >= level, axis=-1, keepdims=True)
    excess = np.take_along_axis(cumulative, index, axis=-1) - level
    unfilled = excess / np.take_along_axis(mass, index, axis=-1)
    return (z_edges[index + 1] - unfilled * np.diff(z_edges)[index])[..., 0]


def sigma68(
    z_edges: FloatArray, mass: FloatArray, *, cumulative: FloatArray | None = None
) -> FloatArray:
    """Return half the width of the central interval that holds 68.3% of the mass.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (..., n_z), summing to one along the last axis.
    cumulative
        The running sums of `mass` along that axis, if they are at hand.

    Returns
    -------
    FloatArray
        Shape (...), in redshift. For a Gaussian it is the standard deviation.
    """
    cumulative = np.cumsum(mass, axis=-1) if cumulative is None else cumulative
    low, high = (_crossing(z_edges, mass, cumulative, level) for level in ONE_SIGMA_QUANTILES)
    return (high - low) / 2


def summaries(z_edges: FloatArray, draws: FloatArray) -> FloatArray:
    """Return the means and σ68, of shape (draws, 2, bins), of `draws` on `z_edges`."""
    return np.stack([draws @ midpoints(z_edges), sigma68(z_edges, draws)], axis=1)


def representative(ensemble: Ensemble) -> FloatArray:
    """Return the stored draws, tilted so that their means scatter as all the ensemble's do.

    A thousand draws alone would miss the centre by 0.03 errors, and the error by 2%.

    Parameters
    ----------
    ensemble
        If it stores all its draws, they are unchanged.

    Returns
    -------
    FloatArray
        Shape (draws, bins, n_z): the probability in each interval.
    """
    draws, z = ensemble.draws.astype(float), midpoints(ensemble.z_edges)
    if ensemble.size <= len(draws):
        return draws
    mean = draws @ z
    scale = ratio(ensemble.summary_err[0], mean.std(axis=0))
    wanted = ensemble.summary_mean[0] + scale * (mean - mean.mean(axis=0))
    distance = z - mean[..., None]
    variance = np.sum(draws * distance**2, axis=-1)
    slope = ratio(wanted - mean, variance * (variance > 1e-12))
    draws *= np.maximum(1 + slope[..., None] * distance, 0)
    return draws / draws.sum(axis=-1, keepdims=True)


def width_gradient(z_edges: FloatArray, mass: FloatArray, galaxies: float = np.inf) -> FloatArray:
    """Return the derivative of `sigma68` by each interval's mass, up to a constant.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (..., n_z), summing to one along the last axis.
    galaxies
        The effective number in a histogram. The fewer they are, the wider is the range over which
        the density at each quantile is measured (Hall and Sheather 1988).

    Returns
    -------
    FloatArray
        Shape (..., n_z), in redshift.
    """
    gradient = np.zeros(mass.shape)
    secant = float(np.clip(HALL_SHEATHER / np.cbrt(galaxies), SECANT, 3 * SECANT))
    for level, sign in zip(ONE_SIGMA_QUANTILES, (-1, 1), strict=True):
        low, at, high = (quantile(z_edges, mass, level + n * secant)[..., None] for n in (-1, 0, 1))
        below = np.clip((at - z_edges[:-1]) / np.diff(z_edges), 0, 1)
        gradient -= sign / 2 * below * (high - low) / (2 * secant)
    return gradient


def share_below(from_edges: FloatArray, z: FloatArray) -> FloatArray:
    """Return the share of each interval that lies below each redshift.

    Parameters
    ----------
    from_edges
        Shape (n_z + 1,), increasing.
    z
        Shape (redshifts,).

    Returns
    -------
    FloatArray
        Shape (n_z, redshifts), from 0 to 1.
    """
    return np.clip((z - from_edges[:-1, None]) / np.diff(from_edges)[:, None], 0, 1)


def rebinning(from_edges: FloatArray, z_edges: FloatArray) -> FloatArray:
    """Return the matrix that takes mass from one grid to another, as ``mass @ matrix``.

    Parameters
    ----------
    from_edges
        Shape (n_z + 1,), increasing.
    z_edges
        Shape (new intervals + 1,), increasing. Mass outside them joins the end intervals.

    Returns
    -------
    FloatArray
        Shape (n_z, new intervals). Each row sums to one.
    """
    return np.diff(share_below(from_edges, z_edges[1:-1]), axis=1, prepend=0, append=1)


def moved_mass(
    z_edges: FloatArray, mass: FloatArray, shift: FloatArray, stretch: FloatArray, onto: FloatArray
) -> FloatArray:
    """Shift and stretch distributions, giving n(mean + (z - mean - shift) / stretch) / stretch.

    The cumulative distribution is interpolated by cubics, so the result is smooth in the shift and
    the stretch. Mass below the first edge is dropped, as in CosmoSIS, and mass above the last joins
    the last interval.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (batch or 1, bins, n_z), in any normalisation.
    shift
        Shape (batch or 1, bins): the change in mean redshift.
    stretch
        Shape (batch or 1, bins): the factor on the width, which is 1 for no change.
    onto
        Shape (intervals + 1,): the increasing edges of the result.

    Returns
    -------
    FloatArray
        Mass of shape (batch, bins, intervals). Each bin sums to one.
    """
    total = mass.sum(axis=-1)
    mean = mass @ (z_edges[1:] + z_edges[:-1]) / (2 * total)
    origin = (mean - (mean + shift) / stretch)[..., None] + onto / stretch[..., None]
    n_z = mass.shape[-1]
    fraction = np.interp(origin, z_edges, np.arange(n_z + 1.0))
    index = np.minimum(fraction.astype(np.intp), n_z - 1)
    fraction -= index
    index += n_z * np.arange(total.size).reshape(*total.shape, 1)

    highest, *others = _cumulative_cubics(np.diff(z_edges), mass)
    below = highest.take(index)
    for coefficient in others:
        below *= fraction
        below += coefficient.take(index)
    below[..., -1] = total
    return np.diff(below, axis=-1) / (below[..., -1:] - below[..., :1])


def moved_slopes(
    z_edges: FloatArray, mass: FloatArray, shift: float, stretch: float, onto: FloatArray
) -> FloatArray:
    """Return the derivatives of one bin's `moved_mass` by the mass in each interval.

    Parameters
    ----------
    z_edges, onto
        As for `moved_mass`.
    mass, shift, stretch
        Shape (n_z,), and two numbers.

    Returns
    -------
    FloatArray
        Shape (n_z, intervals).
    """
    n_z, total, z = len(mass), mass.sum(), midpoints(z_edges)
    mean, width, row = mass @ z / total, np.diff(z_edges), np.arange(n_z)[:, None]
    origin = mean + (onto - mean - shift) / stretch
    place = np.interp(origin, z_edges, np.arange(n_z + 1.0))
    index = np.minimum(place.astype(np.intp), n_z - 1)
    # A cubic depends on three neighbouring intervals, so three combs tell them all apart.
    combs = _cumulative_cubics(width, 1.0 * (np.arange(3)[:, None] == row.T % 3))
    within = np.polyval(np.array(combs[:3])[..., index], place - index) * (place - index)
    slopes = (row < index) + (np.abs(row - index) <= 1) * within[row[:, 0] % 3]
    slopes[:, -1] = 1
    below = mass @ slopes
    # A stretch is about the mean, which the mass moves.
    cubic = np.array(_cumulative_cubics(width, mass)[:3])[:, index] * [[3], [2], [1]]
    density = np.polyval(cubic, place - index) / width[index] * (place > 0) * (place < n_z)
    slopes[:, :-1] += np.outer((z - mean) / total * (1 - 1 / stretch), density[:-1])
    kept = below[-1] - below[0]
    return (np.diff(slopes) - np.outer(1 - slopes[:, 0], np.diff(below) / kept)) / kept


def smooth(nz: RedshiftDistribution, window: float) -> RedshiftDistribution:
    """Apply DES's quadratic Savitzky-Golay filter over `window` in redshift, on an even grid.

    The filter alone leaves negative densities and changes the area. Here they are clipped, and
    the result is tilted by a factor exp(t z) to restore the mean, then normalised.

    Parameters
    ----------
    nz
        The distribution, on evenly spaced edges.
    window
        The full width of the filter, in redshift. One of under four intervals changes nothing.

    Returns
    -------
    RedshiftDistribution
        The smoothed bins, on the same grid and with the same means.
    """
    points = 2 * int(window / np.diff(nz.z_edges).mean() / 2) + 1
    if points <= 3:  # A parabola passes through any three points.
        return nz
    from scipy.signal import savgol_filter  # It is slow to load.

    filtered = savgol_filter(nz.mass, points, polyorder=2, axis=1, mode="constant").clip(min=0)
    rows = [
        _tilted_to_mean(row, nz.z_mid, mean, otherwise=original)
        for row, mean, original in zip(filtered, nz.mean, nz.mass, strict=True)
    ]
    return RedshiftDistribution(nz.z_edges, np.array(rows))


def made_positive(z_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Clip distributions at zero, and tilt those that this changes back to their means.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), evenly spaced.
    mass
        Shape (..., n_z), summing to one along the last axis.

    Returns
    -------
    FloatArray
        The same shape and sums.
    """
    z, clipped = midpoints(z_edges), mass.clip(min=0)
    for index in map(tuple, np.argwhere(mass.min(axis=-1) < -1e-9)):
        row = clipped[index] / clipped[index].sum()
        clipped[index] = _tilted_to_mean(row, z, mass[index] @ z, otherwise=row)
    return clipped


def smoothing_matrix(
    z: FloatArray, mass: FloatArray, target: FloatArray, window: float
) -> FloatArray:
    """Return a matrix that smooths one bin as `smooth` did, as ``mass @ matrix``.

    Smoothing is not linear, so this is a short-range kernel rescaled to do the same to this n(z).

    Parameters
    ----------
    z
        Shape (n_z,): the centres of the intervals.
    mass, target
        Shape (n_z,), each summing to one: the bin before and after smoothing.
    window
        The width of the filter, in redshift.

    Returns
    -------
    FloatArray
        Shape (n_z, n_z). Each row sums to one.
    """
    if np.array_equal(mass, target):
        return np.eye(len(mass))
    matrix = np.exp(-KERNEL_DECAY * np.abs(z - z[:, None]) / window) + 1e-200
    for _ in range(RESCALINGS):
        matrix *= (target + 1e-12) / (mass @ matrix + 1e-12)
        matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix


def sawtooth(nz: RedshiftDistribution, *, keep_width: bool = True) -> RedshiftDistribution:
    """Return a distribution as a sum of triangles 0.05 apart in redshift, as DES represents n(z).

    DES gives each triangle the probability within half a spacing of its peak, which adds `SPACING`²
    / 4 to the variance.

    Parameters
    ----------
    nz
        The distribution.
    keep_width
        Tilt those amounts by exp(a z + b z²), until the mean and the variance are as before. A bin
        narrower than one triangle is then left as it is.

    Returns
    -------
    RedshiftDistribution
        The bins on the same grid.
    """
    coarse = np.arange(nz.z_edges[0], nz.z_edges[-1] + SPACING - 1e-9, SPACING)
    basis, amounts = triangles(midpoints(coarse), nz.z_edges), nz.rebin(coarse).mass
    if not keep_width:
        return RedshiftDistribution(nz.z_edges, amounts @ basis)
    rows = [
        _with_moments_of(amount, basis, row, nz.z_mid)
        for amount, row in zip(amounts, nz.mass, strict=True)
    ]
    return RedshiftDistribution(nz.z_edges, np.array(rows))


def triangles(knots: FloatArray, z_edges: FloatArray) -> FloatArray:
    """Return the mass of each triangle of the `sawtooth`.

    A triangle peaks on its knot and ends on the next ones. The first rises from the grid's start,
    and whatever lies beyond the grid's end is in its last interval.

    Parameters
    ----------
    knots
        Shape (knots,): the increasing redshifts of the peaks.
    z_edges
        Shape (n_z + 1,), increasing.

    Returns
    -------
    FloatArray
        Shape (knots, n_z). Each row sums to one.
    """
    left = np.r_[z_edges[0], knots[:-1]][:, None]
    right = np.r_[knots[1:], knots[-1] + SPACING][:, None]
    peak = knots[:, None]
    rise, fall = np.clip(z_edges, left, peak) - left, right - np.clip(z_edges, peak, right)
    below = (rise**2 / (peak - left) + (right - peak) - fall**2 / (right - peak)) / (right - left)
    below[:, -1] = 1
    return np.diff(below, axis=1)


def _cumulative_cubics(width: FloatArray, mass: FloatArray) -> list[FloatArray]:
    """Return the coefficients of the cumulative mass across each interval, highest power first.

    The density at an edge is the mean over the two intervals that meet there.
    """
    inner = (mass[..., 1:] + mass[..., :-1]) / (width[1:] + width[:-1])
    left = np.concatenate([mass[..., :1], inner * width[1:]], axis=-1)
    right = np.concatenate([inner * width[:-1], mass[..., -1:]], axis=-1)
    cubic = left + right - 2 * mass
    return [cubic, mass - left - cubic, left, np.cumsum(mass, axis=-1) - mass]


def _with_moments_of(
    amounts: FloatArray, basis: FloatArray, mass: FloatArray, z: FloatArray
) -> FloatArray:
    offset = z - mass @ z
    variance = mass @ offset**2 + 1e-12
    used = amounts > 0
    moments = basis[used] @ np.column_stack([offset / np.sqrt(variance), offset**2 / variance - 1])

    def tilted(slopes: FloatArray) -> FloatArray:
        return softmax(np.log(amounts[used]) + moments @ slopes)

    solved = root(lambda slopes: tilted(slopes) @ moments, np.zeros(2), method="lm")
    return tilted(solved.x) @ basis[used] if np.abs(solved.fun).max() < 1e-6 else mass


def _tilted_to_mean(
    mass: FloatArray, z: FloatArray, mean: float, *, otherwise: FloatArray
) -> FloatArray:
    with np.errstate(divide="ignore"):
        log_mass = np.log(mass)

    def excess(slope: float) -> float:
        return float(softmax(log_mass + slope * z) @ z - mean)

    steepest = 1 / (z[1] - z[0])
    if not excess(-steepest) < 0 < excess(steepest):  # All the mass is at one end of the grid.
        return otherwise
    return softmax(log_mass + brentq(excess, -steepest, steepest) * z)
