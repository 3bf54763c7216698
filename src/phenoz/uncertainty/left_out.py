"""How far each mean moves when some redshifts are left out, and how far it would by chance.

The symbols are those of `phenoz.uncertainty.response`, and a prime marks the estimate that lacks
the redshifts. Both estimates have the same galaxies, injections and bins, so the terms of their
influences that act through the transfer function cancel. A galaxy's influence on the difference is
what remains::

    D_g = (u'_g - u_g) (e_g - m_c) + u'_g (q'_g - q_g)

Here e = q - B x is the part of a redshift that balancing leaves, and m_c is its mean in the deep
cell. The last term is zero unless the galaxy falls back on another catalogue. A cell that has one
redshift, or loses them all, takes m_c from the cells that stand for it. Shot noise is the sum of
D_g^2, and the response to a shell of a field is the sum of D_g over it. Only galaxies with
redshifts have any, which makes this far cheaper than a second set of responses.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibrationSample
from phenoz.calibration.sample import neighbour_average
from phenoz.errors import InputError
from phenoz.nz import midpoints
from phenoz.uncertainty.factored import one_hot, scale_rows
from phenoz.uncertainty.response import ALONE, FixedBins


@dataclass(frozen=True, eq=False)
class MeanShifts:
    """What leaving out each set of redshifts does. Both are NaN for a bin that is left with none.

    Attributes
    ----------
    shift
        Shape (sets, bins): the mean redshift without them, less the mean with them.
    error
        Shape (sets, bins): the standard deviation of that, from shot noise and sample variance.
    """

    shift: FloatArray
    error: FloatArray

    @classmethod
    def from_rows(cls, found: Iterable[FloatArray], n_bins: int) -> Self:
        """Return the shifts that `Baseline.compare` has `found`, in `n_bins` bins."""
        shift, variance = np.reshape(list(found), (-1, 2, n_bins)).transpose(1, 0, 2)
        return cls(shift, np.sqrt(variance))


def mean_shifts(
    bins: FixedBins, others: Iterable[CalibrationSample], *, z_max: float | None = None
) -> MeanShifts:
    """Estimate the same bins' means from fewer redshifts, and give the differences errors.

    The two estimates share most of their data, so the error of their difference is far below that
    of two independent runs. A galaxy's influence on the difference is the change in its weight,
    times its redshift's distance from the mean of its deep cell once balancing has taken out what
    photometry predicts. Shot noise is the sum of the influences' squares. Their sums by field and
    redshift shell give the sample variance.

    When a run leaves out a catalogue, field or patch, the galaxies stay in the deep sample with
    their injections. Without its catalogue, a galaxy takes the redshift of the next catalogue that
    has it and may be used, but never a whole p(z). Without its field or patch it has no redshift.
    Failed targets that were given redshifts go with their catalogue or field. The bins are then
    balanced and corrected for wrong redshifts again. Two cases that would leave out the same
    redshifts are listed once.

    Parameters
    ----------
    bins
        The estimate from all the redshifts, from `fix_bins`.
    others
        Copies of its sample with other `redshifts`, from `dataclasses.replace`. Each galaxy keeps
        its redshift, loses it, or has another catalogue's.
    z_max
        Higher redshifts count as this one, as they do when a run piles them up.

    Returns
    -------
    MeanShifts
        A row for each of the `others`.

    Raises
    ------
    InputError
        If one of the `others` has other galaxies, or a redshift that the whole sample lacks.
    """
    return MeanShifts.from_rows(map(Baseline.from_bins(bins, z_max).compare, others), bins.n_bins)


@dataclass(frozen=True, eq=False)
class Baseline:
    """The estimate from all the redshifts, with what every comparison needs of it.

    Attributes
    ----------
    bins, z_mid
        That estimate, and the redshift that each interval counts as.
    rows, z
        The indices of the galaxies with redshifts, and those redshifts.
    means, unexplained
        For each bin, its mean and those galaxies' e.
    """

    bins: FixedBins
    z_mid: FloatArray
    rows: IntArray
    z: FloatArray
    means: list[float]
    unexplained: list[FloatArray]

    @classmethod
    def from_bins(cls, bins: FixedBins, z_max: float | None) -> Self:
        """Return the baseline for `bins` and `z_max`, which are as for `mean_shifts`."""
        rows = np.flatnonzero(bins.sample.has_redshift)
        z_mid = midpoints(bins.sample.redshifts.z_edges).clip(max=z_max or np.inf)
        z = bins.sample.redshifts.mass[rows] @ z_mid
        means = [_mean(bins, index, rows, z) for index in range(bins.n_bins)]
        unexplained = [_unexplained(bins, index, rows, z) for index in range(bins.n_bins)]
        return cls(bins, z_mid, rows, z, means, unexplained)

    def compare(self, sample: CalibrationSample) -> FloatArray:
        """Return the shifts and variances for a `sample` with fewer redshifts: shape (2, bins)."""
        bins, rows, known = self.bins, self.rows, self.bins.sample.has_redshift
        if len(sample.has_redshift) != len(known) or np.any(sample.has_redshift & ~known):
            raise InputError("each must be the same sample, with no new redshifts", key="others")
        other, z = replace(bins, sample=sample), sample.redshifts.mass[rows] @ self.z_mid
        found = np.full((2, bins.n_bins), np.nan)
        for index, (mean, e) in enumerate(zip(self.means, self.unexplained, strict=True)):
            if bins.sharing.wide_weight_per_galaxy[sample.has_redshift, index].any():
                variance = _variance(bins, other, index, rows, e, z - self.z)
                found[:, index] = _mean(other, index, rows, z) - mean, variance
        return found


def _weight(bins: FixedBins, index: int, rows: IntArray) -> FloatArray:
    """Return u, which sums to one, for the galaxies with redshifts, whose indices are `rows`."""
    sharing = bins.sharing
    weight = sharing.share[rows, index] * sharing.cell_weight[bins.sample.deep_cell[rows], index]
    return ratio(weight, weight.sum())


def _mean(bins: FixedBins, index: int, rows: IntArray, z: FloatArray) -> float:
    """Return a bin's mean, corrected for wrong redshifts as the run's own is."""
    weight, wrong = _weight(bins, index, rows), bins.sample.wrong
    if wrong is not None:
        wrong = replace(wrong, share=wrong.share[rows], error=wrong.error[rows])
        weight = wrong.corrected(weight, bins.sample.redshifts.point[rows])
    return float(weight @ z)


def _unexplained(bins: FixedBins, index: int, rows: IntArray, z: FloatArray) -> FloatArray:
    """Return e, for the galaxies whose indices are `rows`."""
    balances, proxies = bins.sharing.balances, bins.sample.proxies
    if not balances or proxies is None:
        return z
    x, weight = balances[index].features(proxies[rows]), _weight(bins, index, rows)
    weighted = weight[:, None] * (x - weight @ x)
    ridge = balances[index].ridge * np.eye(x.shape[1])
    return z - x @ np.linalg.solve(weighted.T @ x + ridge, weighted.T @ z)


def _variance(
    bins: FixedBins, other: FixedBins, index: int, rows: IntArray, e: FloatArray, moved: FloatArray
) -> float:
    """Return the variance of one bin's shift. `moved` is q' - q."""
    residual, visible_share = _residuals(bins, other, index, rows, e)
    after = _weight(other, index, rows)
    change = (after - _weight(bins, index, rows)) * residual
    fallback = after * (moved - after @ moved)
    noise = np.sum((change / np.sqrt(visible_share) + fallback) ** 2)

    influence, covariances = change / np.minimum(visible_share, 1) + fallback, bins.log_covariances
    field, shells = bins.fields.index[rows], bins.shells[rows]
    in_field = one_hot(field, len(covariances)).T
    response = (in_field @ scale_rows(influence, shells)).toarray()
    # The responses are measured with shot noise, which their squares would count again.
    twice = (in_field @ scale_rows(influence**2, shells.power(2))).toarray()
    structure = np.einsum("fs,fst,ft", response, covariances, response)
    return float(noise + max(structure - np.einsum("fs,fss", twice, covariances), 0))


def _residuals(
    bins: FixedBins, other: FixedBins, index: int, rows: IntArray, e: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each galaxy's e - m, and the share of its cell's variance that this shows."""
    sample, cell = bins.sample, bins.sample.deep_cell[rows]
    share = bins.sharing.share[rows, index]
    means, concentration, left = (
        np.bincount(cell, values, sample.n_deep).astype(np.float64)
        for values in (share * e, share**2, other.sharing.share[rows, index])
    )
    alone = concentration > ALONE
    centres = neighbour_average(sample.deep_positions, concentration > 0, 1.0 * alone)
    emptied = 1.0 * (left == 0)
    centres = scale_rows(1 - emptied, centres)
    centres += scale_rows(emptied, other.sharing.neighbours[index])
    own = centres.diagonal()[cell] * share
    visible_share = 1 - 2 * own + (centres.power(2) @ concentration)[cell]
    return e - (centres @ means)[cell], np.maximum(visible_share, 1e-6)
