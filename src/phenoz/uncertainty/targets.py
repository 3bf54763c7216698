"""Which deep galaxies' spectra would shrink the errors on the means most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.sample import ratio
from phenoz.uncertainty.response import Response, sample_variance, shot_noise

#: A cell's scatter is pooled over this many cells, lest chance scatter attract all the targets.
POOLED_CELLS = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """Galaxies to observe, best first, and the variance of each bin's mean.

    Attributes
    ----------
    gain
        Shape (targets, bins): the shot noise that each takes away, after those before it.
    before, after
        From shot noise and sample variance, without the new spectra and with them all.
    """

    galaxies: IntArray
    gain: FloatArray
    before: FloatArray
    after: FloatArray


@dataclass(eq=False)
class _Strata:
    """Every bin's deep cells, whose variance is `scale` × `squares` / `total`², but for a constant.

    `weight` has a row for each deep galaxy: what it would add to `total`.
    """

    weight: sparse.csr_array
    scale: FloatArray
    total: FloatArray
    squares: FloatArray
    #: That variance if every galaxy had a redshift.
    least: FloatArray

    def change(self, strata: IntArray, weight: FloatArray) -> FloatArray:
        """Return the fall in variance from one more redshift in each of these strata."""
        total, squares = self.total[strata], self.squares[strata]
        now = np.where(total > 0, ratio(squares, total**2), 1)
        return self.scale[strata] * (now - (squares + weight**2) / (total + weight) ** 2)

    def of(self, galaxy: int) -> tuple[IntArray, FloatArray]:
        """Return a galaxy's strata and its weights in them."""
        entries = slice(*self.weight.indptr[galaxy : galaxy + 2])
        return self.weight.indices[entries], self.weight.data[entries]


def plan_targets(responses: Sequence[Response], eligible: BoolArray, count: int) -> Plan:
    """Choose up to `count` of the `eligible` deep galaxies, one at a time.

    `responses` are of each bin's mean redshift. Each choice lowers the sum over bins of its
    variance over (1 + z)² most.
    """
    strata = _strata(responses, len(eligible))
    stratum_bin = np.repeat(np.arange(len(responses)), [r.sample.n_deep for r in responses])
    means = np.array([(r.weight @ r.features).item() / r.weight.sum() for r in responses])
    worth = (1 + means[stratum_bin]) ** -2
    least = 1.0 * np.bincount(stratum_bin, strata.least)
    reducible = (
        np.bincount(stratum_bin, strata.scale * ratio(strata.squares, strata.total**2)) - least
    )
    galaxies, falls = _choose(strata, worth, eligible, count)
    gain = (
        np.reshape(
            [np.bincount(stratum_bin[own], fall, len(responses)) for own, fall in falls],
            (-1, len(responses)),
        )
        * 1.0
    )
    noise = np.array([shot_noise([response]).item() for response in responses])
    structure = np.array([max(sample_variance([response]).item(), 0) for response in responses])
    # The strata's pooled scatter is rougher than the response's, which sets how much can go.
    least = least + [_between_cells(response) for response in responses]
    gain = gain * ratio(np.maximum(noise - least, 0), reducible)
    left = [
        _sample_variance_left(r, galaxies, now) for r, now in zip(responses, structure, strict=True)
    ]
    before, after = noise + structure, noise - gain.sum(axis=0) + left
    return Plan(galaxies, gain, before, after)


def _choose(
    strata: _Strata, worth: FloatArray, eligible: BoolArray, count: int
) -> tuple[IntArray, list[tuple[IntArray, FloatArray]]]:
    """Return the galaxies chosen, and for each its strata and the fall in their variance."""
    by_stratum = strata.weight.tocsc()
    stratum = np.repeat(np.arange(len(worth)), np.diff(by_stratum.indptr))
    entry_gain = strata.change(stratum, by_stratum.data) * worth[stratum]
    gain = np.where(eligible, np.bincount(by_stratum.indices, entry_gain, len(eligible)), -np.inf)
    chosen, falls = np.empty(min(count, int(eligible.sum())), dtype=np.int64), []
    for rank in range(len(chosen)):
        chosen[rank] = galaxy = int(gain.argmax())
        own, weight = strata.of(galaxy)
        falls.append((own, strata.change(own, weight)))
        strata.total[own] += weight
        strata.squares[own] += weight**2
        gain[galaxy] = -np.inf
        for index in own:
            entries = slice(*by_stratum.indptr[index : index + 2])
            lowered = strata.change(stratum[entries], by_stratum.data[entries]) * worth[index]
            gain[by_stratum.indices[entries]] += lowered - entry_gain[entries]
            entry_gain[entries] = lowered
    return chosen, falls


def _strata(responses: Sequence[Response], n_galaxies: int) -> _Strata:
    weights, scales, totals, squares, least = [], [], [], [], []
    for response in responses:
        sample, carried = response.sample, response.carried
        rows = np.flatnonzero((carried > 0) & ~sample.has_redshift)
        place = (response.bins.galaxies[rows], sample.deep_cell[rows])
        weights.append(sparse.csr_array((carried[rows], place), shape=(n_galaxies, sample.n_deep)))
        scales.append((sample.members @ carried) ** 2 * _cell_variance(response))
        known = carried * sample.has_redshift
        total, square = sample.members @ known, sample.members @ known**2
        # A cell without redshifts borrows about one galaxy's worth from its neighbours.
        typical = ratio(sample.members @ carried**2, sample.members @ carried)
        totals.append(np.where(total > 0, total, typical))
        squares.append(np.where(total > 0, square, typical**2))
        least.append(scales[-1] * ratio(typical, sample.members @ carried))
    return _Strata(
        sparse.hstack(weights, format="csr"), *map(np.concatenate, (scales, totals, squares, least))
    )


def _between_cells(response: Response) -> float:
    """Return the shot noise of the transfer function, from the galaxies that act only on it."""
    unknown, squared = ~response.sample.has_redshift, response.carried**2
    seen = np.sum(response.influence.dense()[unknown] ** 2)
    return seen * squared.sum() / squared[unknown].sum() if seen else 0.0


def _cell_variance(response: Response) -> FloatArray:
    """Return the variance of redshift within each deep cell, pooled with its nearest cells."""
    sample, (residual, shown) = response.sample, response.residual
    own = sample.members @ (response.share * residual.dense()[:, 0] ** 2 / shown)
    filled = np.flatnonzero(response.concentration > 0)
    ranks = np.arange(min(POOLED_CELLS, len(filled))) + 1
    nearest = filled[KDTree(sample.deep_positions[filled]).query(sample.deep_positions, k=ranks)[1]]
    freedom = np.maximum(1 / response.concentration[nearest] - 1, 0.5)
    return np.average(own[nearest], axis=1, weights=freedom / ranks)


def _sample_variance_left(response: Response, targets: IntArray, variance: float) -> float:
    """Return what is left of `variance` once new redshifts move cells' p(z) to their fields."""
    sample, fields = response.sample, response.bins.fields
    held = sample.members @ response.carried
    now = response.carried * sample.has_redshift
    then = response.carried * (sample.has_redshift | np.isin(response.bins.galaxies, targets))
    # It falls no faster than the variance of the redshifts' fields, taken together, does.
    z_top = sample.redshifts.z_edges[-1]
    old_fields, new_fields = (fields.combined_variance(z_top, w).sum() for w in (now, then))
    least = variance * new_fields / old_fields if old_fields > 0 else 0.0
    for field, covariance in enumerate(response.bins.log_covariances):
        shares = [
            ratio(sample.members @ (w * (fields.index == field)), sample.members @ w)
            for w in (now, then)
        ]
        moved = response.within_cells(held * (shares[1] - shares[0]))
        old = response.shell_response[field, :, 0]
        variance += moved[:, 0] @ covariance @ (moved[:, 0] + 2 * old)
    return max(variance, least)
