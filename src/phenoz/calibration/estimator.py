"""The SOMPZ estimate of n(z) (Campos et al. 2024, Eq 8-13; Giannini et al. 2025, Eq 3).

Every variant of the estimate is a weighted sum of the deep galaxies' own redshifts, so the work
here is to find one weight per deep galaxy and tomographic bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.balancing import Balance, balance, shifted
from phenoz.calibration.sample import CalibrationSample, neighbour_average
from phenoz.calibration.tomography import Binning, OneBin
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

#: Within a deep cell, the nearest cells count as much as this many of its typical galaxies. It
#: was chosen on mocks, to cancel the bias of weighted means over one or two redshifts.
NEIGHBOUR_WEIGHT = 0.25


@dataclass(frozen=True, eq=False)
class Sharing:
    """The steps by which the wide weight of fixed bins reaches the galaxies with redshifts.

    Attributes
    ----------
    wide_weight
        Shape (wide cells, bins), once cells without injections have passed theirs on.
    wide_weight_per_galaxy
        Shape (galaxies, bins): each deep galaxy's part of that, through its injections.
    neighbours
        For each bin, a matrix of shape (deep cells, deep cells), whose row for a cell averages the
        cells whose redshifts it takes. Only the rows of cells with weight in the bin matter.
    cell_weight
        Shape (deep cells, bins), once cells without redshifts have passed theirs on.
    share
        Shape (galaxies, bins): each galaxy's share of its cell's weight.
    balances
        For each bin, what `cell_weight` and `share` were balanced on. Empty if they were not.
    """

    wide_weight: FloatArray
    wide_weight_per_galaxy: FloatArray
    neighbours: list[sparse.csr_array]
    cell_weight: FloatArray
    share: FloatArray
    balances: Sequence[Balance] = ()

    def galaxy_weight(self, sample: CalibrationSample) -> FloatArray:
        """Return what reaches each of the `sample`'s galaxies, of shape (galaxies, bins)."""
        return self.share * self.cell_weight.take(sample.deep_cell, axis=0)

    def calibrator_weight(self, sample: CalibrationSample) -> FloatArray:
        """Return the rows of `galaxy_weight` for the `sample`'s `calibrators`. The rest are 0."""
        rows = sample.calibrators
        return self.share.take(rows, axis=0) * self.cell_weight.take(sample.deep_cell[rows], axis=0)

    def balanced(self, sample: CalibrationSample) -> Self:
        """Return these steps with each bin balanced on the `sample`'s proxies, if it has any."""
        if sample.proxies is None:
            return self
        rows, proxies = sample.calibrators, sample.proxies
        columns = zip(self.calibrator_weight(sample).T, self.wide_weight_per_galaxy.T, strict=True)
        weights, balances = zip(*(balance(*each, proxies, rows) for each in columns), strict=True)
        weight = np.column_stack(weights)
        cell_weight = sample.cell_sums(weight, rows)
        in_cell, share = cell_weight.take(sample.deep_cell[rows], axis=0), self.share.copy()
        share[rows] = np.divide(weight, in_cell, out=share.take(rows, axis=0), where=in_cell > 0)
        return replace(self, cell_weight=cell_weight, share=share, balances=balances)


class Estimator(Protocol):
    """What turns a calibration sample into a weight for each galaxy with a redshift, in each bin.

    The estimate, its errors and its checks use an estimator only through this interface.
    """

    @property
    def drops_uncalibrated(self) -> bool:
        """Whether weight in cells without redshifts or injections is left out of n(z)."""

    @property
    def unseen_galaxies(self) -> float:
        """How many outliers that each bin's redshifts happened to miss are in its shot noise."""

    def share_out(
        self, sample: CalibrationSample, bin_weight: FloatArray, cell_bin: IntArray
    ) -> Sharing:
        """Follow the wide weight of bins that are held fixed to the deep galaxies.

        The errors are the derivatives of this, and the checks apply it to parts of the sample.

        Parameters
        ----------
        sample
            The deep galaxies on their maps.
        bin_weight
            Shape (wide cells, bins), from `weight_by_bin`, in any unit.
        cell_bin
            Shape (wide cells,): each cell's bin from 0, or `NO_BIN`.

        Returns
        -------
        Sharing
            Each step on the way, in the unit of `bin_weight`.
        """

    def galaxy_weights(
        self,
        sample: CalibrationSample,
        wide_weight: FloatArray,
        binning: Binning,
        cell_bin: IntArray,
        seed: int,
    ) -> FloatArray:
        """Return the weights of the estimate itself, which may allow for how its bins were chosen.

        Parameters
        ----------
        sample
            The deep galaxies on their maps.
        wide_weight
            Shape (wide cells,): the wide sample's weight, in any unit.
        binning, cell_bin
            The rule for the bins, and the bin that it gave each wide cell from the whole sample.
        seed
            Fixes any random choice.

        Returns
        -------
        FloatArray
            Shape (galaxies, bins), with any normalisation, and zero where there is no redshift.
        """


@dataclass(frozen=True)
class CellEstimator:
    """The `Estimator` of SOMPZ, in which a deep cell's redshifts stand for all its galaxies.

    Attributes
    ----------
    conditioning
        Use p(z | deep cell, bin), and not p(z | deep cell).
    match_wide
        Within p(z | deep cell, bin), weight injections to fill the wide map as the wide sample
        does. With a complete redshift sample the estimate is then exactly Eq 10.
    fill_empty
        Let the nearest cells stand for deep cells without redshifts in the bin, and wide cells
        without injections. Otherwise a deep cell falls back on p(z | deep cell), or is dropped.
    folds
        Cross-fit in this many folds: each is weighted by bins that were made without it.
        Bins made from the very galaxies that calibrate them look further apart than they are.
    balanced
        Balance each bin's weights on the sample's `proxies`, if it has any.
    unseen_galaxies
        See `Estimator.unseen_galaxies`.
    """

    conditioning: bool = True
    match_wide: bool = True
    fill_empty: bool = True
    folds: int = 20
    balanced: bool = True
    unseen_galaxies: float = 1.0

    @property
    def drops_uncalibrated(self) -> bool:
        """See `Estimator.drops_uncalibrated`."""
        return not self.fill_empty

    def share_out(
        self, sample: CalibrationSample, bin_weight: FloatArray, cell_bin: IntArray
    ) -> Sharing:
        """See `Estimator.share_out`."""
        return self._share_out(sample, bin_weight, cell_bin, None)

    def galaxy_weights(
        self,
        sample: CalibrationSample,
        wide_weight: FloatArray,
        binning: Binning,
        cell_bin: IntArray,
        seed: int,
    ) -> FloatArray:
        """See `Estimator.galaxy_weights`."""
        bin_weight = weight_by_bin(wide_weight, cell_bin, binning.n_bins)
        crossed: FloatArray = np.zeros(binning.n_bins)
        checked = np.zeros(binning.n_bins, dtype=bool)
        if self.folds > 1 and not isinstance(binning, OneBin):
            per_galaxy = _cross_fitted(sample, wide_weight, binning, self.folds, seed)
            checked |= per_galaxy[sample.calibrators].any(axis=0)
            sharing = self._share_out(sample, bin_weight, cell_bin, per_galaxy)
            crossed = sharing.galaxy_weight(sample)
            if checked.all():
                return crossed
        # A bin that only exists through single redshifts has nothing left to cross-check it.
        weight = self.share_out(sample, bin_weight, cell_bin).galaxy_weight(sample)
        return np.where(checked, crossed, weight)

    def _share_out(
        self,
        sample: CalibrationSample,
        bin_weight: FloatArray,
        cell_bin: IntArray,
        per_galaxy: FloatArray | None,
    ) -> Sharing:
        """`per_galaxy` replaces the wide weight that each galaxy's injections have in the bins."""
        if self.fill_empty:
            bin_weight = sample.wide_neighbours.T @ bin_weight
        per_galaxy = sample.wide_shares @ bin_weight if per_galaxy is None else per_galaxy
        n_bins, rows = per_galaxy.shape[1], sample.calibrators
        in_any_bin = sample.galaxy_weight if sample.appended is None else sample.own_weight
        in_any_bin, cell = in_any_bin[:, None], sample.deep_cell[rows]
        if not self.conditioning:
            in_bin = np.repeat(in_any_bin, n_bins, axis=1)
        elif sample.appended is not None:  # The wide map cannot match spectra that do not fill it.
            in_bin = in_any_bin * (per_galaxy > 0)
        elif self.match_wide:
            in_bin = per_galaxy
        else:
            in_bin = sample.links @ weight_by_bin(np.ones(sample.n_wide), cell_bin, n_bins)
        by_cell, known = sample.cell_sums(per_galaxy), in_bin.take(rows, axis=0)
        if self.fill_empty:
            if not (calibrated := np.ones(len(known)) @ known > 0).all():
                in_bin = np.where(calibrated, in_bin, in_any_bin)
                known = in_bin.take(rows, axis=0)
            neighbours = _neighbours(sample, in_bin, known, by_cell)
        else:
            known = np.where(sample.cell_sums(known, rows)[cell] > 0, known, in_any_bin[rows])
            neighbours = [sparse.eye_array(sample.n_deep, format="csr")] * n_bins
        if sample.reweighting is not None:
            known *= sample.reweighting[rows, None]
        known *= ratio(np.ones(1), sample.cell_sums(known, rows)).take(cell, axis=0)
        share = np.zeros(per_galaxy.shape)
        share[rows] = known
        received = [column @ matrix for matrix, column in zip(neighbours, by_cell.T, strict=True)]
        sharing = Sharing(bin_weight, per_galaxy, neighbours, np.column_stack(received), share)
        return sharing.balanced(sample) if self.balanced else sharing


#: The default estimate, and the estimate as the DES scripts make it.
DEFAULT_ESTIMATOR = CellEstimator()
DES = CellEstimator(match_wide=False, fill_empty=False, folds=1, balanced=False, unseen_galaxies=0)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The estimate, and what it rests on.

    Attributes
    ----------
    nz
        The estimate of each bin.
    cell_bin
        Shape (wide cells,): each cell's bin, from 0, or `NO_BIN`.
    galaxy_weight
        Shape (galaxies, bins): each deep galaxy's share of each n(z). Columns sum to one.
    deep_weight
        Shape (deep cells, bins): each deep cell's share of each bin.
    uncalibrated_fraction
        Shape (bins,): the weight in deep cells without redshifts, in wide cells without
        injections, or fainter than the redshifts reach.
    cells_without_redshifts, cells_without_injections
        The deep cells and the wide cells that hold that weight.
    """

    nz: RedshiftDistribution
    cell_bin: IntArray
    galaxy_weight: FloatArray
    deep_weight: FloatArray
    uncalibrated_fraction: FloatArray
    cells_without_redshifts: IntArray
    cells_without_injections: IntArray


def calibrate(
    sample: CalibrationSample,
    wide_weight: FloatArray,
    binning: Binning,
    *,
    estimator: Estimator = DEFAULT_ESTIMATOR,
    seed: int = 1,
) -> Calibration:
    """Put the wide cells in tomographic bins, and estimate each bin's n(z).

    Parameters
    ----------
    sample
        The deep galaxies on their maps.
    wide_weight
        Shape (wide cells,): the wide sample's weight in each cell, in any unit.
    binning
        The rule that gives each wide cell a bin.
    estimator
        What turns the sample into galaxy weights; `DES` is the DES scripts' way.
    seed
        Fixes the folds of the cross-fitting.

    Returns
    -------
    Calibration
        The n(z) on the grid of the sample's redshifts, and the weights that give it.

    Raises
    ------
    InputError
        If a bin holds no wide galaxy or no redshift.
    """
    if not sample.has_redshift.any():
        raise InputError("no deep galaxy has both a redshift and a selected injection")
    cell_bin = binning.cell_bins(sample, sample.has_redshift)
    bin_weight = weight_by_bin(wide_weight, cell_bin, binning.n_bins)
    _refuse_empty_bins(bin_weight, "holds no wide galaxy")
    weight = estimator.galaxy_weights(sample, wide_weight, binning, cell_bin, seed)
    _refuse_empty_bins(weight, "has no redshift")
    weight /= weight.sum(axis=0)
    if (bias := sample.selection) is not None:
        weight = np.column_stack([shifted(w, sample.redshifts.point, -w @ bias) for w in weight.T])
    if sample.wrong is not None:
        weight = np.column_stack(
            [sample.wrong.corrected(w, sample.redshifts.point) for w in weight.T]
        )

    deep_weight = sample.transfer @ (bin_weight / bin_weight.sum(axis=0))
    covered = sample.cell_sums(1.0 * sample.has_redshift) > 0
    no_injections = (sample.injected_weight == 0) & bin_weight.any(axis=1)
    faint = sample.too_faint @ sample.wide_shares @ bin_weight
    return Calibration(
        nz=RedshiftDistribution(sample.redshifts.z_edges, (sample.redshifts.mass.T @ weight).T),
        cell_bin=cell_bin,
        galaxy_weight=weight,
        deep_weight=deep_weight,
        uncalibrated_fraction=deep_weight[~covered].sum(axis=0)
        + (bin_weight[no_injections].sum(axis=0) + faint) / bin_weight.sum(axis=0),
        cells_without_redshifts=np.flatnonzero(~covered & deep_weight.any(axis=1)),
        cells_without_injections=np.flatnonzero(no_injections),
    )


def weight_by_bin(wide_weight: FloatArray, cell_bin: IntArray, n_bins: int) -> FloatArray:
    """Split the wide sample's weight by tomographic bin.

    Parameters
    ----------
    wide_weight, cell_bin
        Shape (wide cells,): each cell's weight, and its bin from 0 or `NO_BIN`.
    n_bins
        The number of bins.

    Returns
    -------
    FloatArray
        Shape (wide cells, bins), zero outside each cell's own bin.
    """
    return wide_weight[:, None] * (cell_bin[:, None] == np.arange(n_bins))


def _neighbours(
    sample: CalibrationSample, weight: FloatArray, of_calibrators: FloatArray, received: FloatArray
) -> list[sparse.csr_array]:
    """Return the cells that give each cell its p(z), in bins where the galaxies have this `weight`.

    A cell's only redshift may be of a galaxy that hardly counts, such as one that seldom scatters
    into the bin. So the nearest cells count a little too, unless all its galaxies have redshifts.
    A cell that has `received` no wide weight in a bin needs none.
    """
    total, known = sample.cell_sums(weight), sample.cell_sums(of_calibrators, sample.calibrators)
    squared = weight**2
    if sample.stands_for is not None:
        squared /= sample.stands_for[:, None]
    nearby = NEIGHBOUR_WEIGHT * ratio(sample.cell_sums(squared) * (total - known), total**2)
    borrowed = np.where(known > 0, ratio(nearby, nearby + known), received != 0)
    columns = zip(known.T > 0, borrowed.T, strict=True)
    return [neighbour_average(sample.deep_positions, *each) for each in columns]


def _cross_fitted(
    sample: CalibrationSample, wide_weight: FloatArray, binning: Binning, folds: int, seed: int
) -> FloatArray:
    """Return the wide weight that each galaxy carries, under bins that are made without it.

    A wide cell goes in a high bin if its redshifts are high by chance, and also if its injections
    are by chance of galaxies from high deep cells. So whole galaxies are left out, fold by fold.
    """
    order = np.random.default_rng(seed).permutation(len(sample.deep_cell))
    fold = np.empty(len(order), dtype=np.int64)
    fold[order[np.argsort(sample.has_redshift[order], kind="stable")]] = (
        np.arange(len(order)) % folds
    )
    weight = np.zeros((len(fold), binning.n_bins))
    found, injection_fold = sample.injections, fold[sample.injections.galaxy]
    for index in range(min(folds, len(fold))):
        without = replace(found, weight=found.weight * (injection_fold != index))
        rest = replace(sample, injections=without)
        if rest.has_redshift.any():
            weight_without_fold = weight_by_bin(
                wide_weight, binning.cell_bins(rest, rest.has_redshift), binning.n_bins
            )
            in_fold = np.flatnonzero(fold == index)
            weight[in_fold] = sample.wide_shares[in_fold] @ (
                sample.wide_neighbours.T @ weight_without_fold
            )
    return weight


def _refuse_empty_bins(weight: FloatArray, lack: str) -> None:
    if (empty := np.flatnonzero(~weight.any(axis=0))).size:
        raise InputError(
            f"bin {empty[0] + 1} of {weight.shape[1]} is empty: it {lack}. "
            "Ask for fewer bins or other edges, or give the wide map more cells.",
            key="tomography",
        )
