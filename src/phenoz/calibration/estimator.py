"""The SOMPZ estimate of n(z) (Campos et al. 2024, Eq 8-13; Giannini et al. 2025, Eq 3).

Every variant of the estimate is a weighted sum of the deep galaxies' own redshifts, so the work
here is to find one weight per deep galaxy and tomographic bin.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.sample import CalibrationSample, stand_ins
from phenoz.calibration.tomography import Binning, OneBin
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

#: Within a deep cell, the nearest cells count as much as this many of its typical galaxies. It
#: was chosen on mocks, to cancel the bias of weighted means over one or two redshifts.
NEIGHBOURS_SAY = 0.25


@dataclass(frozen=True)
class Estimator:
    """The choices within the method.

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
        Weight each of this many parts of the deep sample by bins made without that part.
        Bins made from the very galaxies that calibrate them look further apart than they are.
    """

    conditioning: bool = True
    match_wide: bool = True
    fill_empty: bool = True
    folds: int = 20


#: The estimate as the DES scripts make it.
DES = Estimator(match_wide=False, fill_empty=False, folds=1)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The estimate, and what it rests on.

    Attributes
    ----------
    cell_bin
        Each wide cell's bin, from 0, or `NO_BIN`.
    galaxy_weight
        Shape (galaxies, bins): each deep galaxy's share of each n(z). Columns sum to one.
    deep_weight
        Shape (deep cells, bins): each deep cell's share of each bin.
    uncalibrated_fraction
        Each bin's weight in deep cells without redshifts or wide cells without injections.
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
    estimator: Estimator = Estimator(),
    seed: int = 0,
) -> Calibration:
    """Estimate each tomographic bin's n(z), given the wide sample's weight in each wide cell."""
    if not sample.has_redshift.any():
        raise InputError("no deep galaxy has both a redshift and a selected injection")
    cell_bin = binning.cell_bins(sample, sample.has_redshift)
    bin_weight = weight_by_bin(wide_weight, cell_bin, binning.n_bins)
    weight = galaxy_weights(sample, bin_weight, cell_bin, estimator)
    _refuse_empty_bins(bin_weight, weight)

    if estimator.folds > 1 and not isinstance(binning, OneBin):
        carried = _cross_fitted(sample, wide_weight, binning, estimator.folds, seed)
        sharing = share_out(sample, bin_weight, cell_bin, estimator, carried)
        crossed = sharing.galaxy_weight(sample)
        # A bin that only exists through single redshifts has nothing left to cross-check it.
        weight = np.where(carried[sample.has_redshift].any(axis=0), crossed, weight)
    weight /= weight.sum(axis=0)

    deep_weight = sample.transfer @ (bin_weight / bin_weight.sum(axis=0))
    covered = sample.members @ sample.has_redshift > 0
    no_injections = (sample.injected_weight == 0) & bin_weight.any(axis=1)
    return Calibration(
        nz=RedshiftDistribution(sample.redshifts.z_edges, (sample.redshifts.mass.T @ weight).T),
        cell_bin=cell_bin,
        galaxy_weight=weight,
        deep_weight=deep_weight,
        uncalibrated_fraction=deep_weight[~covered].sum(axis=0)
        + bin_weight[no_injections].sum(axis=0) / bin_weight.sum(axis=0),
        cells_without_redshifts=np.flatnonzero(~covered & deep_weight.any(axis=1)),
        cells_without_injections=np.flatnonzero(no_injections),
    )


def weight_by_bin(wide_weight: FloatArray, cell_bin: IntArray, n_bins: int) -> FloatArray:
    """Return the wide weight in shape (wide cells, bins), zero outside each cell's own bin."""
    return wide_weight[:, None] * (cell_bin[:, None] == np.arange(n_bins))


@dataclass(frozen=True, eq=False)
class Sharing:
    """The steps by which the wide weight of fixed bins reaches the galaxies with redshifts.

    Attributes
    ----------
    wide_weight
        Shape (wide cells, bins), once cells without injections have passed theirs on.
    carried
        Shape (galaxies, bins): what each deep galaxy's injections carry of that.
    stand_ins
        For each bin and deep cell, the cells whose redshifts it takes.
    cell_weight
        Shape (deep cells, bins), once cells without redshifts have passed theirs on.
    share
        Shape (galaxies, bins): each galaxy's share of its cell's weight.
    """

    wide_weight: FloatArray
    carried: FloatArray
    stand_ins: list[sparse.csr_array]
    cell_weight: FloatArray
    share: FloatArray

    def galaxy_weight(self, sample: CalibrationSample) -> FloatArray:
        """Return what reaches each of the sample's galaxies, of shape (galaxies, bins)."""
        return self.share * self.cell_weight[sample.deep_cell]


def share_out(
    sample: CalibrationSample,
    bin_weight: FloatArray,
    cell_bin: IntArray,
    estimator: Estimator,
    carried: FloatArray | None = None,
) -> Sharing:
    """Follow the wide weight of fixed bins to the deep galaxies, in the units of `bin_weight`.

    `carried` replaces what each galaxy's injections would carry in those bins.
    """
    if estimator.fill_empty:
        bin_weight = sample.wide_stand_ins.T @ bin_weight
    carried = sample.wide_shares @ bin_weight if carried is None else carried

    in_cell = np.repeat(sample.galaxy_weight[:, None], carried.shape[1], axis=1)
    in_bin = in_cell
    if estimator.conditioning:
        indicator = weight_by_bin(np.ones(sample.n_wide), cell_bin, bin_weight.shape[1])
        in_bin = carried if estimator.match_wide else sample.links @ indicator
    own = sample.members @ (in_bin * sample.has_redshift[:, None])
    if estimator.fill_empty:
        voice = np.where(own.any(axis=0), in_bin, in_cell)
        donors = [_donors(sample, column) for column in voice.T]
    else:
        voice = np.where(own[sample.deep_cell] > 0, in_bin, in_cell)
        donors = [sparse.eye_array(sample.n_deep, format="csr")] * carried.shape[1]

    voice = voice * sample.say[:, None]
    share = ratio(voice, (sample.members @ voice)[sample.deep_cell])
    received = [d.T @ held for d, held in zip(donors, (sample.members @ carried).T, strict=True)]
    return Sharing(bin_weight, carried, donors, np.column_stack(received), share)


def _donors(sample: CalibrationSample, weight: FloatArray) -> sparse.csr_array:
    """Return the cells that give each cell its p(z), where the galaxies have this `weight`.

    A cell's only redshift may be of a galaxy that hardly counts, such as one that seldom scatters
    into the bin. So the nearest cells have a say too, which a complete cell does without.
    """
    total, own = sample.members @ weight, sample.members @ (weight * sample.has_redshift)
    lacking = ratio(sample.members @ (weight * ~sample.has_redshift), total)
    say = NEIGHBOURS_SAY * ratio(sample.members @ weight**2, total) * lacking
    return stand_ins(sample.deep_positions, own > 0, np.where(own > 0, ratio(say, say + own), 1))


def galaxy_weights(
    sample: CalibrationSample, bin_weight: FloatArray, cell_bin: IntArray, estimator: Estimator
) -> FloatArray:
    """Return each deep galaxy's weight in fixed bins, of shape (galaxies, bins)."""
    return share_out(sample, bin_weight, cell_bin, estimator).galaxy_weight(sample)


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
    carried = np.zeros((len(fold), binning.n_bins))
    for index in np.unique(fold):
        rest = sample.with_injections(fold[sample.injections.galaxy] != index)
        if rest.has_redshift.any():
            blind = weight_by_bin(
                wide_weight, binning.cell_bins(rest, rest.has_redshift), binning.n_bins
            )
            own = np.flatnonzero(fold == index)
            carried[own] = sample.wide_shares[own] @ (sample.wide_stand_ins.T @ blind)
    return carried


def _refuse_empty_bins(bin_weight: FloatArray, galaxy_weight: FloatArray) -> None:
    for weight, lack in ((bin_weight, "holds no wide galaxy"), (galaxy_weight, "has no redshift")):
        empty = np.flatnonzero(~weight.any(axis=0))
        if empty.size:
            raise InputError(
                f"bin {empty[0] + 1} of {weight.shape[1]} is empty: it {lack}. "
                "Ask for fewer bins or other edges, or give the wide map more cells.",
                key="tomography",
            )
