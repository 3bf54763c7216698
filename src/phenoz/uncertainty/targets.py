"""Which deep galaxies' spectra would shrink the errors on the means most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.uncertainty.factored import one_hot, scale_rows
from phenoz.uncertainty.response import Response, sample_variance, shot_noise

#: A cell's scatter is pooled over this many cells, lest chance scatter attract all the targets.
POOLED_CELLS = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """Galaxies to observe, best first, and the variance of each bin's mean.

    Attributes
    ----------
    galaxies
        Shape (targets,): their indices among all the deep galaxies.
    gain
        Shape (targets, bins): the shot noise that each takes away, after those before it.
    before, after
        Shape (bins,): the variance from shot noise and sample variance, without the new spectra
        and with them all.
    """

    galaxies: IntArray
    gain: FloatArray
    before: FloatArray
    after: FloatArray


@dataclass(frozen=True, eq=False)
class _Strata:
    """Every bin's deep cells, whose variance is `scale` × `squares` / `total`², but for a constant.

    Attributes
    ----------
    weight
        For each deep galaxy without a redshift, what it would add to `total`.
    total, squares
        The sums of the weights of the galaxies with redshifts, and of their squares.
    least
        That variance if every galaxy had a redshift.
    """

    weight: sparse.csr_array
    scale: FloatArray
    total: FloatArray
    squares: FloatArray
    least: FloatArray


def plan_targets(
    responses: Sequence[Response],
    eligible: BoolArray,
    count: int,
    rng: np.random.Generator,
    importance: FloatArray | None = None,
) -> Plan:
    """Choose up to `count` of the `eligible` deep galaxies, one at a time.

    Each step takes the deep cell in which one more spectrum lowers the sum over bins of the mean's
    weighted variance most, and a random galaxy in it. Taking the galaxies that count most
    would make them unlike their cell, and bias n(z).

    Parameters
    ----------
    responses
        Of each bin's mean redshift, from `FixedBins.mean_responses`.
    eligible
        Shape (deep galaxies,): which may be observed.
    count
        The most to choose.
    rng
        Orders the galaxies within each cell.
    importance
        Shape (bins,): the weight of each bin's variance. By default, 1 / (1 + z)².

    Returns
    -------
    Plan
        The targets, and the variances that they would leave.
    """
    strata = _strata(responses, len(eligible))
    stratum_bin = np.repeat(np.arange(len(responses)), [r.sample.n_deep for r in responses])
    in_bins = one_hot(stratum_bin, len(responses))
    means = np.array([(r.weight @ r.features).item() / r.weight.sum() for r in responses])
    candidates = rng.permutation(np.flatnonzero(eligible))
    _, group = np.unique(_home_cells(responses, len(eligible))[candidates], return_inverse=True)
    importance = (1 + means) ** -2 if importance is None else importance
    chosen, gain = _choose(strata, candidates, group, in_bins, importance, count)

    noise = np.array([shot_noise([response]).item() for response in responses])
    structure = np.array([max(sample_variance([response]).item(), 0) for response in responses])
    # The strata's pooled scatter is rougher than the response's, which sets how much can go.
    reducible = (strata.scale * ratio(strata.squares, strata.total**2) - strata.least) @ in_bins
    least = strata.least @ in_bins + [_between_cells(response) for response in responses]
    gain *= ratio(np.maximum(noise - least, 0), np.maximum(reducible, gain.sum(axis=0)))
    left = [
        _sample_variance_left(r, chosen, now) for r, now in zip(responses, structure, strict=True)
    ]
    return Plan(chosen, gain, noise + structure, noise - gain.sum(axis=0) + left)


def _home_cells(responses: Sequence[Response], n_galaxies: int) -> IntArray:
    """Number each galaxy's deep cell, on the map where it is most often selected."""
    home, most, start = np.zeros(n_galaxies, dtype=np.int64), np.zeros(n_galaxies), 0
    for bins in dict.fromkeys(response.bins for response in responses):
        more = bins.sample.galaxy_weight > most[bins.galaxies]
        home[bins.galaxies[more]] = start + bins.sample.deep_cell[more]
        most[bins.galaxies[more]] = bins.sample.galaxy_weight[more]
        start += bins.sample.n_deep
    return home


def _choose(
    strata: _Strata,
    candidates: IntArray,
    group: IntArray,
    in_bins: sparse.csr_array,
    bin_importance: FloatArray,
    count: int,
) -> tuple[IntArray, FloatArray]:
    """Return each chosen group's next candidate, and the expected fall in each bin's variance."""
    remaining = np.bincount(group)
    average = scale_rows(1 / remaining, one_hot(group, len(remaining)).T)
    weight, square = (average @ strata.weight[candidates].power(n) for n in (1, 2))
    weight.sort_indices()
    square.sort_indices()
    row, stratum = np.repeat(np.arange(len(remaining)), np.diff(weight.indptr)), weight.indices
    entry_bin, total, squares = in_bins.indices[stratum], strata.total.copy(), strata.squares.copy()
    queue, ends = candidates[np.argsort(group, kind="stable")], np.cumsum(remaining)

    chosen = np.empty(min(count, len(candidates)), dtype=np.int64)
    gain = np.zeros((len(chosen), len(bin_importance)))
    for rank in range(len(chosen)):
        before, after = (
            (squares[stratum] + n * square.data) / (total[stratum] + n * weight.data) ** 2
            for n in (0, 1)
        )
        fall = strata.scale[stratum] * (before - after)
        best = np.where(
            remaining > 0,
            np.bincount(row, fall * bin_importance[entry_bin], len(remaining)),
            -np.inf,
        ).argmax()
        entries = slice(*weight.indptr[best : best + 2])
        chosen[rank], gain[rank] = (
            queue[ends[best] - remaining[best]],
            np.bincount(entry_bin[entries], fall[entries], len(bin_importance)),
        )
        total[stratum[entries]] += weight.data[entries]
        squares[stratum[entries]] += square.data[entries]
        remaining[best] -= 1
    return chosen, gain


def _strata(responses: Sequence[Response], n_galaxies: int) -> _Strata:
    weights, columns = [], []
    for response in responses:
        sample, received = response.sample, _weight_in_cell(response)
        rows = np.flatnonzero((received > 0) & ~sample.has_redshift)
        place = (response.bins.galaxies[rows], sample.deep_cell[rows])
        weights.append(sparse.csr_array((received[rows], place), shape=(n_galaxies, sample.n_deep)))
        in_cell, squared = sample.members @ received, sample.members @ received**2
        scale = (sample.members @ response.wide_weight_per_galaxy) ** 2 * _cell_variance(response)
        typical = ratio(squared, in_cell)
        # Expected sums, since chance weights would hide the need for more. With what it borrows
        # from its neighbours, even a cell without redshifts has about one galaxy's worth.
        # A direct run's spectra are no fair part of a cell, so only those in the bin can tell.
        counted = (sample.galaxy_weight if sample.appended is None else received) > 0
        known = ratio(sample.members @ (counted & sample.has_redshift), sample.members @ counted)
        total = np.maximum(known * in_cell, np.minimum(typical, in_cell))
        columns.append([scale, total, total * typical, scale * ratio(typical, in_cell)])
    return _Strata(sparse.hstack(weights, format="csr"), *np.hstack(columns))


def _weight_in_cell(response: Response) -> FloatArray:
    """Return how much each galaxy's redshift counts in its deep cell, or would if it had one."""
    sample, received = response.sample, response.wide_weight_per_galaxy
    if sample.appended is None:
        return received
    return (received > 0) * sample.own_weight


def _between_cells(response: Response) -> float:
    """Return the shot noise of the transfer function, from the galaxies that act only on it."""
    unknown, squared = ~response.sample.has_redshift, response.wide_weight_per_galaxy**2
    variance = np.sum(response.influence.dense()[unknown] ** 2)
    return variance * squared.sum() / squared[unknown].sum() if variance else 0.0


def _cell_variance(response: Response) -> FloatArray:
    """Return the variance of redshift within each deep cell, pooled with its nearest cells."""
    sample, (residual, visible_share) = response.sample, response.residual()
    unpooled = sample.members @ (response.share * residual.dense()[:, 0] ** 2 / visible_share)
    filled = np.flatnonzero(response.concentration > 0)
    ranks = np.arange(min(POOLED_CELLS, len(filled))) + 1
    nearest = filled[KDTree(sample.deep_positions[filled]).query(sample.deep_positions, k=ranks)[1]]
    freedom = np.maximum(1 / response.concentration[nearest] - 1, 0.5)
    return np.average(unpooled[nearest], axis=1, weights=freedom / ranks)


def _sample_variance_left(response: Response, targets: IntArray, variance: float) -> float:
    """Return what is left of `variance` once new redshifts move cells' p(z) to their fields."""
    sample, fields = response.sample, response.bins.fields
    in_cell = sample.members @ response.wide_weight_per_galaxy
    weight, chosen = _weight_in_cell(response), np.isin(response.bins.galaxies, targets)
    before, after = weight * sample.has_redshift, weight * (sample.has_redshift | chosen)
    # It falls no faster than the variance of the redshifts' fields, taken together, does.
    z_top = sample.redshifts.z_edges[-1]
    old_fields, new_fields = (fields.combined_variance(z_top, w).sum() for w in (before, after))
    least = variance * new_fields / old_fields if old_fields > 0 else 0.0
    for field, covariance in enumerate(response.bins.log_covariances):
        shares = [
            ratio(sample.members @ (w * (fields.index == field)), sample.members @ w)
            for w in (before, after)
        ]
        moved = response.within_cells(in_cell * (shares[1] - shares[0]))
        old = response.shell_response[field, :, 0]
        variance += moved[:, 0] @ covariance @ (moved[:, 0] + 2 * old)
    return max(variance, least)
