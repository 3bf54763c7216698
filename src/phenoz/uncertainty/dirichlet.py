"""Sample variance and shot noise by three-step Dirichlet sampling (3sDir), as published.

The redshift sample's weighted counts N_zc come as lists of their non-zero entries: `shell`, `cell`
and `count`. Cells without redshifts are dropped, with their deep galaxies.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.errors import InputError
from phenoz.uncertainty.factored import scale_rows
from phenoz.uncertainty.kernels.cascade import Indices, Splits, Terms, histograms
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sample_variance import nearest_shell

MAX_SUPERPHENOTYPES = 6
SUPERPHENOTYPE_SHARE = 1 / 5
NO_SUPERPHENOTYPE = -1


class Lambdas(NamedTuple):
    """The ratios of total variance to shot noise, by which counts are divided."""

    superphenotype: FloatArray
    """lambda_T, for each superphenotype in use."""
    redshift: float
    """lambda_R. It cancels from the draws."""
    deep: float
    """lambda_D."""


def superphenotypes(shell: IntArray, cell: IntArray, count: FloatArray, n_cells: int) -> IntArray:
    """Group the deep cells by their mean redshift.

    Cells are taken in order of their rounded mean shell. A shell whose cells would take a group
    past a fifth of the sample opens the next group, until there are six.

    Parameters
    ----------
    shell, cell, count
        Shape (entries,): the pairs of a shell and a cell that have redshifts, and their counts.
    n_cells
        The number of deep cells.

    Returns
    -------
    IntArray
        Shape (cells,): each one's group from 0, or `NO_SUPERPHENOTYPE` if it has no redshifts.
    """
    in_cell = np.bincount(cell, count, n_cells)
    used = in_cell > 0
    mean_shell = np.rint(np.bincount(cell, count * shell, n_cells)[used] / in_cell[used]).astype(
        int
    )
    at_mean = np.bincount(mean_shell, in_cell[used])
    limit = SUPERPHENOTYPE_SHARE * at_mean.sum()
    group_at_mean = np.zeros(len(at_mean), dtype=int)
    group, in_group = 0, 0.0
    for index in np.flatnonzero(at_mean):
        if in_group > 0 and in_group + at_mean[index] > limit and group + 1 < MAX_SUPERPHENOTYPES:
            group, in_group = group + 1, 0.0
        in_group += at_mean[index]
        group_at_mean[index] = group
    groups = np.full(n_cells, NO_SUPERPHENOTYPE)
    groups[used] = group_at_mean[mean_shell]
    return groups


def lambdas(
    shell: IntArray,
    cell: IntArray,
    count: FloatArray,
    deep_count: FloatArray,
    redshift_variance: FloatArray,
    deep_variance: FloatArray,
    groups: IntArray,
) -> Lambdas:
    """Return the means of 1 + N_z V_z over the galaxies with redshifts.

    Parameters
    ----------
    shell, cell, count
        Shape (entries,): the pairs of a shell and a cell that have redshifts, and their counts.
    deep_count
        Shape (cells,): the deep sample's weighted counts.
    redshift_variance, deep_variance
        Shape (shells,): V_z, each sample's relative sample variance.
    groups
        Shape (cells,), from `superphenotypes`.

    Returns
    -------
    Lambdas
        Each is 1 where there is only shot noise.
    """
    shells, group = len(redshift_variance), groups[cell]
    in_shell = np.bincount(shell, count, shells)
    ratio = 1 + in_shell * redshift_variance
    deep_in_entry = count / np.bincount(cell, count)[cell] * deep_count[cell]
    deep_ratio = 1 + np.bincount(shell, deep_in_entry, shells) * deep_variance
    return Lambdas(
        superphenotype=np.bincount(group, count * ratio[shell]) / np.bincount(group, count),
        redshift=float(np.average(ratio, weights=in_shell)),
        deep=float(np.average(deep_ratio, weights=in_shell)),
    )


@dataclass(frozen=True, eq=False)
class ThreeStepDirichlet:
    """Draws of n(z) for tomographic bins that share one deep map. `from_counts` makes one.

    There is a gamma variate for each entry, each cell, each pair of a superphenotype and a shell,
    and each superphenotype, in that order.

    This is the method as DES ran it (Giannini et al. 2025, Section 4.1), with up to six
    superphenotypes, and with lens bins independent. A sample that spans several fields takes their
    variances, weighted by the square of its share in each.

    Attributes
    ----------
    point_estimate
        Shape (bins, shells); rows sum to one.
    concentration
        Shape (variates,): each gamma variate's shape parameter.
    split_parent, split_start, split_member, split_final
        The fields of `splits`.
    term_start, term_variate, term_shell, term_log_factor
        The fields of `terms`.
    """

    point_estimate: FloatArray
    concentration: FloatArray
    split_parent: Indices
    split_start: Indices
    split_member: Indices
    split_final: int
    term_start: Indices
    term_variate: Indices
    term_shell: Indices
    term_log_factor: NDArray[np.float64]

    @classmethod
    def from_counts(
        cls,
        shell: IntArray,
        cell: IntArray,
        count: FloatArray,
        deep_count: FloatArray,
        redshift_variance: FloatArray,
        deep_variance: FloatArray,
        target: FloatArray,
    ) -> Self:
        """Prepare the draws.

        Parameters
        ----------
        shell, cell, count
            Shape (entries,): unique pairs of a shell and a cell, and their positive counts. Their
            order does not affect the draws.
        deep_count
            Shape (cells,): the deep sample's weighted counts.
        redshift_variance, deep_variance
            Shape (shells,): each sample's relative sample variance, galaxy bias included.
        target
            Shape (entries, bins): the point estimate's mass, in any normalisation. It sets the
            fixed factors by which unperturbed counts return the point estimate.

        Returns
        -------
        ThreeStepDirichlet
            A sampler whose ``draw`` gives realisations of every bin's n(z).
        """
        shell, cell = (
            np.asarray(index).astype(int, casting="same_kind") for index in (shell, cell)
        )
        count, deep_count, redshift_variance, deep_variance, target = (
            np.asarray(values, dtype=np.float64)
            for values in (count, deep_count, redshift_variance, deep_variance, target)
        )
        _check(shell, cell, count, deep_count, redshift_variance, deep_variance, target)
        shells = len(redshift_variance)
        order = _entry_order(shell, cell, shells)
        shell, cell, count = shell[order], cell[order], count[order]
        mass = np.ascontiguousarray(target.take(order, axis=0).T)

        groups = superphenotypes(shell, cell, count, len(deep_count))
        ratios = lambdas(shell, cell, count, deep_count, redshift_variance, deep_variance, groups)
        concentration, splits = _cascade(shell, cell, count, deep_count, groups, ratios)
        unperturbed = count / np.bincount(cell, count)[cell] * deep_count[cell]
        estimate = np.array([np.bincount(shell, row, shells) for row in mass], dtype=float)
        estimate /= estimate.sum(axis=1, keepdims=True)
        terms = _terms(shell, mass, unperturbed)
        return cls(estimate, concentration, *splits, *terms)

    @property
    def splits(self) -> Splits:
        """The Dirichlet steps, as the kernels take them."""
        return Splits(self.split_parent, self.split_start, self.split_member, self.split_final)

    @property
    def terms(self) -> Terms:
        """The sum over cells, as the kernels take it."""
        return Terms(self.term_start, self.term_variate, self.term_shell, self.term_log_factor)

    def draw(self, key: int, numbers: IntArray) -> FloatArray:
        """Make some of the draws.

        Parameters
        ----------
        key
            Fixes the random numbers.
        numbers
            Shape (draws,): which, from 0. Each depends only on `key` and on its number.

        Returns
        -------
        FloatArray
            Shape (draws, bins, shells): probability mass. Each bin's sums to one.
        """
        shells = self.point_estimate.shape[1]
        return histograms(key, numbers, self.concentration, self.splits, self.terms, shells)


def _cascade(
    shell: IntArray,
    cell: IntArray,
    count: FloatArray,
    deep_count: FloatArray,
    groups: IntArray,
    ratios: Lambdas,
) -> tuple[FloatArray, Splits]:
    """Return the variates, and the splits that leave each entry with the weight f(z|c) d_c.

    The sums that would normalise d_T and f(z|T) cancel, so those stay as gamma variates.
    """
    used = groups != NO_SUPERPHENOTYPE
    group_of_cell, shells = groups[used], shell.max() + 1
    pair = groups[cell] * shells + shell
    in_pair = np.bincount(pair, count)
    pairs = np.flatnonzero(in_pair)
    parts = [
        count,
        deep_count[used],
        in_pair[pairs] / ratios.superphenotype[pairs // shells],
        np.bincount(group_of_cell, deep_count[used]) / ratios.deep,
    ]
    entry_rows, cell_rows, pair_rows, group_rows = np.split(
        np.arange(sum(map(len, parts))), np.cumsum([len(part) for part in parts[:-1]])
    )
    steps = [
        (group_rows, cell_rows, group_of_cell),  # d_c = d_T d(c|T)
        (pair_rows, entry_rows, pair),  # f(z|T) f(c|z,T)
        (cell_rows, entry_rows, cell),  # d_c f(z|c)
    ]
    parents, sizes, members = [], [np.zeros(1, dtype=int)], []
    for parent_rows, member_rows, label in steps:
        size = np.bincount(label)
        narrowest = label.astype(np.min_scalar_type(len(size)))  # NumPy sorts these by radix.
        parents.append(parent_rows)
        sizes.append(size[size > 0])
        members.append(member_rows[np.argsort(narrowest, kind="stable")])
    start, final = _joined(sizes).cumsum(dtype=np.uint32), len(group_rows) + len(pair_rows)
    return np.concatenate(parts), Splits(_joined(parents), start, _joined(members), final)


def _terms(shell: IntArray, mass: FloatArray, unperturbed: FloatArray) -> Terms:
    entries = [np.flatnonzero(row > 0) for row in mass]
    if any((unperturbed[entry] == 0).any() for entry in entries):
        raise InputError(
            "it is 0 in a cell where target has mass. "
            "Count the galaxies with redshifts in the deep sample too.",
            key="deep_count",
        )
    factors = [row[entry] / unperturbed[entry] for row, entry in zip(mass, entries, strict=True)]
    return Terms(
        start=np.cumsum([0, *map(len, entries)], dtype=np.uint32),
        variate=_joined(entries),
        shell=_joined([shell[entry] for entry in entries]),
        log_factor=np.log(np.concatenate(factors)),
    )


def _joined(parts: list) -> Indices:
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")


def _entry_order(shell: IntArray, cell: IntArray, n_shells: int) -> IntArray:
    place = cell * n_shells + shell
    order = np.argsort(place)
    if (np.diff(place[order]) == 0).any():
        raise InputError("shell, cell: a pair is listed twice. Sum its counts into one entry.")
    return order


def _check(
    shell: IntArray,
    cell: IntArray,
    count: FloatArray,
    deep_count: FloatArray,
    redshift_variance: FloatArray,
    deep_variance: FloatArray,
    target: FloatArray,
) -> None:
    if count.ndim != 1 or not count.size or not shell.shape == cell.shape == count.shape:
        raise InputError("shell, cell, count: give three lists of one length, and not empty.")
    if target.ndim != 2 or len(target) != len(count) or not target.size:
        raise InputError(f"its shape is {target.shape}. Give ({len(count)}, bins).", key="target")
    if redshift_variance.ndim != 1 or deep_variance.shape != redshift_variance.shape:
        raise InputError("redshift_variance, deep_variance: give one value of each per shell.")
    for name, index, size in ("shell", shell, deep_variance.size), ("cell", cell, len(deep_count)):
        if index.min() < 0 or index.max() >= size:
            raise InputError(f"{name}: some are out of range. Give indices from 0 to {size - 1}.")
    amounts = {
        "count": count,
        "deep_count": deep_count,
        "redshift_variance": redshift_variance,
        "deep_variance": deep_variance,
        "target": target,
    }
    for name, values in amounts.items():
        if not 0 <= values.min() <= values.max() < np.inf:
            raise InputError(f"{name}: some are negative or not finite. Give numbers from 0 up.")
    if count.min() == 0:
        raise InputError("some are 0. Leave those entries out.", key="count")
    for number, column in enumerate(target.T):
        if column.max() == 0:
            raise InputError(f"column {number} has no mass. Leave that bin out.", key="target")


@dataclass(frozen=True, eq=False)
class PublishedSampler:
    """3sDir for one pair of maps, as factors on the slices of its estimate.

    Attributes
    ----------
    dirichlet
        Draws the mass in each bin and shell.
    place
        Shape (slices,): each slice's flat index in an array of shape (bins, shells).
    """

    dirichlet: ThreeStepDirichlet
    place: IntArray

    @classmethod
    def from_bins(cls, bins: FixedBins, mass: FloatArray) -> Self:
        """Prepare the draws, counting each galaxy by its weighted chance of being selected.

        Parameters
        ----------
        bins
            The estimate, with its bins held fixed.
        mass
            Shape (bins, n_z): the n(z) that the factors will multiply.

        Returns
        -------
        PublishedSampler
            With a slice for each shell in which `mass` has some.
        """
        sample, z_edges = bins.sample, bins.sample.redshifts.z_edges
        # The weights' unit is arbitrary: a selected injection counts as one galaxy on average.
        count = sample.galaxy_weight / np.mean(
            sample.injections.weight * sample.injections.times_injected
        )
        known = count * sample.has_redshift
        shells = sample.redshifts.mass @ nearest_shell(z_edges)
        entries = (sample.members @ scale_rows(known, shells)).tocoo()
        entries.eliminate_zeros()
        target = [
            (sample.members @ scale_rows(weight, shells)).toarray()[entries.row, entries.col]
            for weight in bins.weight.T
        ]
        of_redshifts, of_deep = (
            bins.fields.combined_variance(z_edges[-1], w) for w in (known, count)
        )
        dirichlet = ThreeStepDirichlet.from_counts(
            entries.col,
            entries.row,
            entries.data,
            sample.members @ count,
            of_redshifts,
            of_deep,
            np.transpose(target),
        )
        return cls(dirichlet, np.flatnonzero(mass @ nearest_shell(z_edges) > 0))

    def ratios(self, key: int, numbers: IntArray) -> FloatArray:
        """Return the draws of these `numbers` and this `key`, over the unperturbed estimate.

        The shape is (draws, slices).
        """
        drawn = self.dirichlet.draw(key, numbers).reshape(len(numbers), -1)[:, self.place]
        estimate = self.dirichlet.point_estimate.ravel()[self.place]
        return np.where(estimate > 0, ratio(drawn, estimate), 1)
