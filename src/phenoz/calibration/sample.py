"""Deep galaxies and their injections on a pair of maps: all that ties wide cells to redshift."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self, cast

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.calibration.redshifts import Redshifts
from phenoz.calibration.wrong_redshifts import WrongRedshifts
from phenoz.parallel import cached_property

NEIGHBOURS = 3
#: So many of each cell's nearest cells are listed once for a map. Most neighbours are among them.
LISTED_CELLS = 24
#: A cell this many times as far as the nearest one is no longer a neighbour.
REACH = 1.5
#: Beside appended wide galaxies, a spectrum's injection counts this little in the survey's make-up.
SPECTRUM_WEIGHT = 1e-6
#: The redshifts end where this share of them is fainter, if that many times more galaxies are.
FAINTEST, BEYOND_CHANCE = 0.005, 5


def neighbour_average(
    positions: FloatArray, filled: BoolArray, borrowed: FloatArray | None = None
) -> sparse.csr_array:
    """Return the matrix whose row for a cell averages it with its nearest filled cells.

    Parameters
    ----------
    positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    filled
        Shape (cells,): which have values to lend; at least one.
    borrowed
        The share that each cell takes from the nearest other filled cells. By default, all for an
        empty cell and none for a filled one.

    Returns
    -------
    scipy.sparse.csr_array
        Shape (cells, cells); rows sum to one.
    """
    borrowed = 1.0 * ~filled if borrowed is None else borrowed
    donors = np.flatnonzero(filled)
    borrowed = np.where(filled & (len(donors) == 1), 0, borrowed)
    cells = np.flatnonzero(borrowed)
    distance, nearest = _nearest_filled(positions, filled, cells, min(NEIGHBOURS + 1, len(donors)))
    other = nearest != cells[:, None]
    close = other & (np.cumsum(other, axis=1) <= NEIGHBOURS)
    close &= distance <= REACH * np.min(
        distance, axis=1, where=other, initial=np.inf, keepdims=True
    )
    share = borrowed[cells, None] * close / close.sum(axis=1, keepdims=True)
    values = np.zeros((len(filled), 1 + share.shape[1]))
    columns = np.zeros(values.shape, dtype=np.int32)
    values[:, 0], columns[:, 0] = 1 - borrowed, np.arange(len(filled))
    values[cells, 1:], columns[cells, 1:] = share, nearest
    used = values != 0
    parts = values[used], columns[used], np.append(0, np.cumsum(used.sum(axis=1))).astype(np.int32)
    return sparse.csr_array(parts, shape=(len(filled), len(filled)))


def _nearest_filled(
    positions: FloatArray, filled: BoolArray, cells: IntArray, count: int
) -> tuple[FloatArray, IntArray]:
    """Return the distances and numbers of the filled cells nearest `cells`: (cells, `count`)."""
    distance, nearest = _listed_cells(positions.astype(np.float64).tobytes(), len(positions))
    first = np.argsort(~filled[nearest[cells]], axis=1, kind="stable")[:, :count]
    distance, nearest = distance[cells[:, None], first], nearest[cells[:, None], first]
    if (far := np.flatnonzero(~filled[nearest].all(axis=1))).size:
        donors, ranks = np.flatnonzero(filled), np.arange(count) + 1
        distance[far], found = KDTree(positions[donors]).query(positions[cells[far]], k=ranks)
        nearest[far] = donors[found]
    return distance, nearest


@lru_cache(maxsize=16)
def _listed_cells(content: bytes, n_cells: int) -> tuple[FloatArray, IntArray]:
    """Return the distances and numbers of each cell's nearest, from the bytes of the positions."""
    positions = np.frombuffer(content).reshape(n_cells, -1)
    return KDTree(positions).query(positions, k=np.arange(min(LISTED_CELLS, n_cells)) + 1)


@dataclass(frozen=True, eq=False)
class Injections:
    """Deep galaxies as the wide survey detected and selected them. Arrays have shape (injections,).

    Attributes
    ----------
    galaxy
        The index of each one's deep galaxy.
    wide_cell
        Its cell on the wide map.
    weight
        Its shear weight times its response, over the times that its galaxy was injected.
    times
        How often its galaxy was injected, detected or not. By default, as often as it is listed.
    """

    galaxy: IntArray
    wide_cell: IntArray
    weight: FloatArray
    times: FloatArray | None = None

    @property
    def times_injected(self) -> FloatArray:
        """`times`, or its default, of shape (injections,)."""
        return 1.0 * np.bincount(self.galaxy)[self.galaxy] if self.times is None else self.times

    def take(self, which: BoolArray) -> Self:
        """Return the injections for which `which`, of shape (injections,), is true."""
        times = None if self.times is None else self.times[which]
        return type(self)(self.galaxy[which], self.wide_cell[which], self.weight[which], times)


@dataclass(frozen=True, eq=False)
class _WideLinks:
    """The sums over injections, which are the same on any deep map and for any redshifts."""

    injections: Injections
    positions: FloatArray
    n_galaxies: int

    @cached_property
    def matrix(self) -> sparse.csr_array:
        places = np.array([self.injections.galaxy, self.injections.wide_cell], dtype=np.int32)
        shape = (self.n_galaxies, len(self.positions))
        return sparse.csr_array((self.injections.weight, places), shape=shape)

    @cached_property
    def by_galaxy(self) -> FloatArray:
        return 1.0 * np.bincount(self.injections.galaxy, self.injections.weight, self.n_galaxies)

    @cached_property
    def by_cell(self) -> FloatArray:
        injections = self.injections
        return 1.0 * np.bincount(injections.wide_cell, injections.weight, len(self.positions))

    @cached_property
    def shares(self) -> sparse.csr_array:
        links = self.matrix
        shares = links.data * ratio(np.ones(len(self.positions)), self.by_cell)[links.indices]
        return sparse.csr_array((shares, links.indices, links.indptr), shape=links.shape)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        return neighbour_average(self.positions, self.by_cell > 0)


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """The deep galaxies on a pair of maps, with their redshifts and their injections.

    `pair_maps` makes one from photometry. `dataclasses.replace` gives the same sample on other
    deep cells or with other redshifts, and keeps the sums over its injections.

    Attributes
    ----------
    deep_cell
        Shape (galaxies,): each galaxy's cell on the deep map.
    redshifts
        What is known of each galaxy's redshift.
    injections
        The galaxies as the wide survey sees them.
    deep_positions, wide_positions
        Shape (cells, dimensions): where each cell lies in colour and magnitude.
    reweighting
        Shape (galaxies,): how much each redshift counts within its cell, if not all alike.
    proxies
        Shape (galaxies, 2): what each bin's weights are balanced on, if they are; see `balance`.
    wrong
        The share of the redshifts that are wrong, if it is corrected for.
    appended
        Shape (galaxies,), in direct calibration: which are a fair sample of the wide galaxies. The
        injections of the others, the spectra, have `SPECTRUM_WEIGHT` in their weights.
    selection
        Shape (galaxies,): the bias that the spectra's selection leaves, if it is corrected for.
    stands_for
        Shape (galaxies,), in a thinned sample: the factor by which each one's weights were raised.
    """

    deep_cell: IntArray
    redshifts: Redshifts
    injections: Injections
    deep_positions: FloatArray
    wide_positions: FloatArray
    reweighting: FloatArray | None = None
    proxies: FloatArray | None = None
    wrong: WrongRedshifts | None = None
    appended: BoolArray | None = None
    selection: FloatArray | None = None
    stands_for: FloatArray | None = None
    _wide: _WideLinks = field(default=cast(_WideLinks, None), compare=False, repr=False)

    def __post_init__(self) -> None:
        links = _WideLinks(self.injections, self.wide_positions, len(self.deep_cell))
        kept = self._wide or links
        same = kept.injections is links.injections and kept.positions is links.positions
        object.__setattr__(
            self, "_wide", kept if same and kept.n_galaxies == links.n_galaxies else links
        )

    def with_injections(self, which: BoolArray) -> Self:
        """Return the sample with only the injections that the mask `which` picks."""
        return replace(self, injections=self.injections.take(which))

    @property
    def n_deep(self) -> int:
        """The number of deep cells."""
        return len(self.deep_positions)

    @property
    def n_wide(self) -> int:
        """The number of wide cells."""
        return len(self.wide_positions)

    @property
    def links(self) -> sparse.csr_array:
        """Injection weight by deep galaxy and wide cell, of shape (galaxies, wide cells)."""
        return self._wide.matrix

    @cached_property
    def members(self) -> sparse.csr_array:
        """The matrix that sums over each deep cell's galaxies, of shape (deep cells, galaxies)."""
        return self.in_cell.T.tocsr()

    @cached_property
    def in_cell(self) -> sparse.csr_array:
        """The transpose of `members`."""
        return self.in_cell_of(slice(None))

    @property
    def galaxy_weight(self) -> FloatArray:
        """Shape (galaxies,): the chance of being selected, times the mean weight if selected."""
        return self._wide.by_galaxy

    @property
    def own_weight(self) -> FloatArray:
        """Shape (galaxies,): `galaxy_weight`, with any spectra's as it was given."""
        light = 1.0 if self.appended is None else np.where(self.appended, 1, SPECTRUM_WEIGHT)
        return self.galaxy_weight / light

    @property
    def injected_weight(self) -> FloatArray:
        """The injection weight in each wide cell, of shape (wide cells,)."""
        return self._wide.by_cell

    @cached_property
    def has_redshift(self) -> BoolArray:
        """Whether each galaxy has a redshift and some weight, of shape (galaxies,)."""
        return self.redshifts.known & (self.galaxy_weight > 0)

    @cached_property
    def calibrators(self) -> IntArray:
        """The indices of the galaxies for which `has_redshift` is true."""
        return np.flatnonzero(self.has_redshift)

    def cell_sums(self, values: FloatArray, rows: IntArray | None = None) -> FloatArray:
        """Sum values over each deep cell's galaxies.

        Parameters
        ----------
        values
            Shape (galaxies,) or (galaxies, columns).
        rows
            The indices of those galaxies, if they are not the whole sample.

        Returns
        -------
        FloatArray
            Shape (deep cells,) or (deep cells, columns).
        """
        return (self.in_cell if rows is None else self.in_cell_of(rows)).T @ values

    def in_cell_of(self, rows: IntArray | slice) -> sparse.csr_array:
        """Return these `rows` of `in_cell`, of shape (rows, deep cells)."""
        cell = self.deep_cell[rows].astype(np.int32, copy=False)
        places = cell, np.arange(len(cell) + 1, dtype=np.int32)
        return sparse.csr_array((np.ones(len(cell)), *places), shape=(len(cell), self.n_deep))

    @cached_property
    def too_faint(self) -> BoolArray:
        """Whether each galaxy is fainter than the redshifts reach, in a cell that has some."""
        if self.proxies is None:
            return np.zeros(len(self.deep_cell), dtype=bool)
        level = max(FAINTEST, 1 / self.has_redshift.sum())
        fainter = self.proxies[:, 1] < np.quantile(self.proxies[self.has_redshift, 1], level)
        fainter &= np.average(fainter, weights=self.galaxy_weight) > BEYOND_CHANCE * level
        return fainter & (self.members @ self.has_redshift > 0)[self.deep_cell]

    @cached_property
    def redshift_weight(self) -> FloatArray:
        """Each galaxy's `reweighting`, or zero if it has no redshift, of shape (galaxies,)."""
        return self.has_redshift * (1.0 if self.reweighting is None else self.reweighting)

    @property
    def wide_shares(self) -> sparse.csr_array:
        """Each galaxy's share of each wide cell's injections, of shape (galaxies, wide cells)."""
        return self._wide.shares

    @cached_property
    def transfer(self) -> sparse.csr_array:
        """p(deep cell | wide cell) (Campos et al. 2024, Eq 12), of shape (deep, wide cells)."""
        return sparse.csr_array(self.members @ self.wide_shares)

    @property
    def wide_neighbours(self) -> sparse.csr_array:
        """The `neighbour_average` of wide cells, in which those with injections are filled."""
        return self._wide.neighbours

    def deep_cell_means(self, values: FloatArray | sparse.csr_array, used: BoolArray) -> FloatArray:
        """Average values over each deep cell's galaxies with redshifts, by their weights.

        Parameters
        ----------
        values
            Shape (galaxies, columns), dense or sparse.
        used
            Shape (galaxies,): which may count. Of those, only galaxies with redshifts do.

        Returns
        -------
        FloatArray
            Shape (deep cells, columns). A cell with no such galaxy takes the mean of its
            neighbours.
        """
        rows = np.flatnonzero(self.has_redshift & used)
        weight = self.galaxy_weight[rows] * self.redshift_weight[rows]
        weighted = self.in_cell_of(rows)
        weighted.data = weight
        total, sums = self.cell_sums(weight, rows), weighted.T @ values[rows]
        means = ratio(sums.toarray() if sparse.issparse(sums) else sums, total[:, None])
        return neighbour_average(self.deep_positions, total > 0) @ means

    def wide_cell_means(self, values: FloatArray | sparse.csr_array, used: BoolArray) -> FloatArray:
        """Take `deep_cell_means` to the wide cells through the transfer function (Eq 8).

        Parameters
        ----------
        values
            Shape (galaxies, columns), dense or sparse.
        used
            Shape (galaxies,): which may count. Of those, only galaxies with redshifts do.

        Returns
        -------
        FloatArray
            Shape (wide cells, columns). A cell with no injection takes the mean of its neighbours.
        """
        means, found = self.deep_cell_means(values, used), self.injections
        if means.shape[1] > 1:
            return self.wide_neighbours @ (self.transfer.T @ means)
        # One column is summed sooner than the transfer function is made.
        weighted = found.weight * means[:, 0].take(self.deep_cell).take(found.galaxy)
        sums = np.bincount(found.wide_cell, weighted, self.n_wide)
        return self.wide_neighbours @ ratio(1.0 * sums, self.injected_weight)[:, None]


@dataclass(frozen=True, eq=False)
class CellRedshifts:
    """The redshifts in each cell of a map. Arrays have shape (cells,).

    Attributes
    ----------
    count
        The number of deep galaxies with redshifts that reach the cell.
    mean, sigma
        The mean and standard deviation of its p(z), NaN if unknown.
    """

    count: IntArray
    mean: FloatArray
    sigma: FloatArray


def deep_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Return the summary of p(z | deep cell) for each of the deep cells of a `sample`."""
    count = np.bincount(sample.deep_cell[sample.has_redshift], minlength=sample.n_deep)
    moments = sample.deep_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, known=count > 0)


def wide_cell_redshifts(sample: CalibrationSample) -> CellRedshifts:
    """Return the summary of p(z | wide cell) for each of the wide cells of a `sample`.

    This is Eq 8 of Campos et al. (2024), with p(z | deep cell).
    """
    linked = sample.links[np.flatnonzero(sample.has_redshift)]
    count = np.bincount(linked.indices, minlength=sample.n_wide)
    moments = sample.wide_cell_means(_moments(sample), sample.has_redshift)
    return _summarise(count, moments, known=sample.injected_weight > 0)


def _moments(sample: CalibrationSample) -> FloatArray:
    return np.column_stack([sample.redshifts.moment(1), sample.redshifts.moment(2)])


def _summarise(count: IntArray, moments: FloatArray, *, known: BoolArray) -> CellRedshifts:
    mean, square = np.where(known, moments.T, np.nan)
    return CellRedshifts(count, mean, np.sqrt(np.maximum(square - mean**2, 0)))
