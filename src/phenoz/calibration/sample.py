"""Deep galaxies and their injections on a pair of maps: all that ties wide cells to redshift."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.calibration.redshifts import Redshifts

NEIGHBOURS = 3
#: A cell this many times as far as the nearest one is no longer a neighbour.
REACH = 1.5


def stand_ins(
    positions: FloatArray, filled: BoolArray, borrowed: FloatArray | None = None
) -> sparse.csr_array:
    """Return the matrix whose row for a cell averages the cells that stand for it.

    Parameters
    ----------
    positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    filled
        Shape (cells,): which can stand for others; at least one.
    borrowed
        The share that each cell takes from the nearest other filled cells. By default, all for an
        empty cell and none for a filled one.
    """
    borrowed = 1.0 * ~filled if borrowed is None else borrowed
    donors = np.flatnonzero(filled)
    borrowed = np.where(filled & (len(donors) == 1), 0, borrowed)
    cells = np.flatnonzero(borrowed)
    ranks = np.arange(min(NEIGHBOURS + 1, len(donors))) + 1
    distance, nearest = KDTree(positions[donors]).query(positions[cells], k=ranks)
    other = donors[nearest] != cells[:, None]
    close = other & (np.cumsum(other, axis=1) <= NEIGHBOURS)
    close &= distance <= REACH * np.min(
        distance, axis=1, where=other, initial=np.inf, keepdims=True
    )
    share = borrowed[cells, None] * close / close.sum(axis=1, keepdims=True)
    entries = (share.ravel(), (np.repeat(cells, len(ranks)), donors[nearest].ravel()))
    from_others = sparse.csr_array(entries, shape=(len(filled), len(filled)))
    return sparse.csr_array(from_others + sparse.diags_array(1 - borrowed))


@dataclass(frozen=True, eq=False)
class Injections:
    """The detected and selected injections.

    Attributes
    ----------
    galaxy
        The index of each one's deep galaxy.
    wide_cell
        Its cell on the wide map.
    weight
        Its shear weight times its response, over the times that its galaxy was injected.
    """

    galaxy: IntArray
    wide_cell: IntArray
    weight: FloatArray

    def take(self, which: BoolArray) -> Self:
        """Return some of the injections."""
        return type(self)(self.galaxy[which], self.wide_cell[which], self.weight[which])


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """The deep galaxies, their redshifts and their injections.

    Attributes
    ----------
    deep_cell
        Shape (galaxies,).
    deep_positions, wide_positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    redshift_weight
        Shape (galaxies,): how much each redshift counts within its cell, if not all alike.
    """

    deep_cell: IntArray
    redshifts: Redshifts
    injections: Injections
    deep_positions: FloatArray
    wide_positions: FloatArray
    redshift_weight: FloatArray | None = None

    def on_deep_cells(self, cell: IntArray, positions: FloatArray | None = None) -> Self:
        """Return the sample with its galaxies in other cells, of this deep map or another."""
        positions = self.deep_positions if positions is None else positions
        moved = replace(self, deep_cell=cell, deep_positions=positions)
        for name in ("links", "galaxy_weight", "injected_weight", "wide_shares", "wide_stand_ins"):
            vars(moved)[name] = getattr(self, name)  # Cached, and the same on any deep map.
        return moved

    def with_injections(self, which: BoolArray) -> Self:
        """Return the sample that some of the injections make."""
        return replace(self, injections=self.injections.take(which))

    @property
    def n_deep(self) -> int:
        """The number of deep cells."""
        return len(self.deep_positions)

    @property
    def n_wide(self) -> int:
        """The number of wide cells."""
        return len(self.wide_positions)

    @cached_property
    def links(self) -> sparse.csr_array:
        """Injection weight by deep galaxy and wide cell, of shape (galaxies, wide cells)."""
        found = self.injections
        shape = (len(self.deep_cell), self.n_wide)
        places = np.array([found.galaxy, found.wide_cell], dtype=np.int32)
        return sparse.csr_array((found.weight, places), shape=shape)

    @cached_property
    def members(self) -> sparse.csr_array:
        """The matrix that sums over each deep cell's galaxies, of shape (deep cells, galaxies)."""
        return self.in_cell.T.tocsr()

    @cached_property
    def in_cell(self) -> sparse.csr_array:
        """The transpose of `members`."""
        count = len(self.deep_cell)
        places = self.deep_cell.astype(np.int32), np.arange(count + 1, dtype=np.int32)
        return sparse.csr_array((np.ones(count), *places), shape=(count, self.n_deep))

    @cached_property
    def galaxy_weight(self) -> FloatArray:
        """Each deep galaxy's chance of being selected, times its mean weight when it is."""
        return self.links.sum(axis=1)

    @cached_property
    def injected_weight(self) -> FloatArray:
        """The injection weight in each wide cell."""
        return self.links.sum(axis=0)

    @cached_property
    def has_redshift(self) -> BoolArray:
        """Whether each galaxy has a redshift and carries weight."""
        return self.redshifts.known & (self.galaxy_weight > 0)

    @cached_property
    def say(self) -> FloatArray:
        """Each galaxy's `redshift_weight`, or zero if it has no redshift."""
        return self.has_redshift * (1.0 if self.redshift_weight is None else self.redshift_weight)

    @cached_property
    def wide_shares(self) -> sparse.csr_array:
        """Each galaxy's share of each wide cell's injections."""
        per_weight = sparse.diags_array(ratio(np.ones(self.n_wide), self.injected_weight))
        return sparse.csr_array(self.links @ per_weight)

    @cached_property
    def transfer(self) -> sparse.csr_array:
        """p(deep cell | wide cell) (Campos et al. 2024, Eq 12), of shape (deep, wide cells)."""
        return sparse.csr_array(self.members @ self.wide_shares)

    @cached_property
    def wide_stand_ins(self) -> sparse.csr_array:
        """For each wide cell, itself or else the nearest cells that have injections."""
        return stand_ins(self.wide_positions, self.injected_weight > 0)

    def deep_cell_means(self, values: FloatArray | sparse.csr_array, used: BoolArray) -> FloatArray:
        """Average columns of per-galaxy `values` over each deep cell's `used` galaxies.

        A cell with none takes the average of its stand-ins.
        """
        weight = self.galaxy_weight * self.say * used
        total = self.members @ weight
        sums = self.members @ (sparse.diags_array(weight) @ values)
        means = ratio(sums.toarray() if sparse.issparse(sums) else sums, total[:, None])
        return stand_ins(self.deep_positions, total > 0) @ means

    def wide_cell_means(self, values: FloatArray | sparse.csr_array, used: BoolArray) -> FloatArray:
        """Carry `deep_cell_means` to the wide cells through the transfer function (Eq 8)."""
        return self.wide_stand_ins @ (self.transfer.T @ self.deep_cell_means(values, used))


@dataclass(frozen=True, eq=False)
class CellRedshifts:
    """Per cell: the galaxies with redshifts, and the mean and scatter of p(z), NaN if unknown."""

    count: IntArray
    mean: FloatArray
    sigma: FloatArray


def deep_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Summarise p(z | deep cell)."""
    count = np.bincount(sample.deep_cell[sample.has_redshift], minlength=sample.n_deep)
    moments = sample.deep_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, shown=count > 0)


def wide_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Summarise p(z | wide cell) (Campos et al. 2024, Eq 8, with p(z | deep cell))."""
    linked = sample.links[np.flatnonzero(sample.has_redshift)]
    count = np.bincount(linked.indices, minlength=sample.n_wide)
    moments = sample.wide_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, shown=sample.injected_weight > 0)


def _moments(sample: CalibrationSample) -> FloatArray:
    return np.column_stack([sample.redshifts.moment(1), sample.redshifts.moment(2)])


def _summarise(count: IntArray, moments: FloatArray, *, shown: BoolArray) -> CellRedshifts:
    mean, square = np.where(shown, moments.T, np.nan)
    return CellRedshifts(count, mean, np.sqrt(np.maximum(square - mean**2, 0)))
