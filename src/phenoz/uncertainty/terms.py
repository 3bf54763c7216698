"""The covariance of every bin's slices, from each source of error that needs no hypercube.

A function of one `Response` gives the covariance of that bin's features. `covariance_terms` takes
the slices as the features, and joins the bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from scipy import sparse, special
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration.balancing import shifted
from phenoz.nz import midpoints
from phenoz.uncertainty.factored import gram
from phenoz.uncertainty.response import FixedBins, Response, sample_variance, shot_noise
from phenoz.uncertainty.sampler import Slices

#: The share of a difference between two reasonable estimates that is taken as the error of either.
ERROR_FRACTION = 0.5
#: Noise scatters spectra past their limit, which hides about a third of the galaxies beyond it.
FAINT_FACTOR = 1.5


class ErrorSource(StrEnum):
    """The terms of the error budget, in the order in which they are shown.

    A new term is a member here, and a covariance under that member in `covariance_terms`. The
    draws, the budget, the summary and the report then all have it.
    """

    SHOT_NOISE = "shot_noise"
    SAMPLE_VARIANCE = "sample_variance"
    ZERO_POINTS = "zero_points"
    COLOUR_OFFSETS = "colour_offsets"
    REDSHIFT_BIAS = "redshift_bias"
    WRONG_REDSHIFTS = "wrong_redshifts"
    FAILED_REDSHIFTS = "failed_redshifts"
    INJECTIONS = "injections"
    UNCALIBRATED = "uncalibrated"
    REWEIGHTING = "reweighting"
    DEEP_MAP = "deep_map"
    WIDE_SAMPLE = "wide_sample"


def injection_noise(response: Response) -> FloatArray:
    """Return the part of the shot noise that endless injections of the same galaxies would remove.

    A galaxy that was injected once shows no scatter.

    Parameters
    ----------
    response
        Of one bin.

    Returns
    -------
    FloatArray
        Shape (features, features).
    """
    sample, injections = response.sample, response.sample.injections
    means = response.wide_means  # First, since making them takes the most memory.
    times = injections.times_injected
    per_weight = ratio(response.bins.sharing.wide_weight[:, response.index], sample.injected_weight)
    rows = np.flatnonzero((per_weight[injections.wide_cell] > 0) & (times > 1))
    galaxy, cell, times = injections.galaxy[rows], injections.wide_cell[rows], times[rows]
    # The sum over injections of a² (y - Y)², less that over galaxies of (sum of b (y - Y))².
    a = injections.weight[rows] * per_weight[cell] * np.sqrt(times / (times - 1))
    b, count = a / np.sqrt(times), len(sample.deep_cell)
    a_squared, b_total = np.bincount(galaxy, a**2, count), np.bincount(galaxy, b, count)
    places, shape = np.array([cell, galaxy], dtype=np.int32), (sample.n_wide, count)
    y = response.outcome
    cross = y.summed(sparse.csr_array((a**2 - b * b_total[galaxy], places), shape=shape)).T @ means
    links = sparse.csr_array((b, places), shape=shape)
    of_means = sparse.diags_array(1.0 * np.bincount(cell, a**2, sample.n_wide)) - links @ links.T
    of_outcomes = gram([y.scaled(np.sqrt(np.maximum(a_squared - b_total**2, 0)))])
    return of_outcomes - cross - cross.T + means.T @ (of_means @ means)


def wide_sample_noise(response: Response, squared: FloatArray) -> FloatArray:
    """Return the scatter of a finite wide sample's true n(z) about that of its cells.

    Parameters
    ----------
    response
        Of one bin, whose features are a histogram of redshift.
    squared
        Shape (wide cells,): each cell's sum of squared weights.

    Returns
    -------
    FloatArray
        Shape (features, features).
    """
    sample, weight = response.sample, response.bins.bin_weight[:, response.index]
    by_cell = sample.wide_neighbours @ (sample.transfer.T @ response.cell_means)
    by_cell = ratio(by_cell, by_cell.sum(axis=1, keepdims=True))
    variance = np.where(weight > 0, squared, 0) / weight.sum() ** 2
    return np.diag(variance @ by_cell) - (by_cell.T * variance) @ by_cell


def uncalibrated_noise(response: Response) -> FloatArray:
    """Return the covariance from weight in cells that have no redshifts.

    A cell that lacks redshifts in the bin by chance has an independent error: part of the
    difference between its neighbours' redshifts in the bin and its own in any bin. Weight that
    lacks them beyond chance is a kind of galaxy that no redshift shows: all of it may be off by the
    bin's width, in mean and in width.

    Parameters
    ----------
    response
        Of one bin, whose features are a histogram of redshift.

    Returns
    -------
    FloatArray
        Shape (features, features).
    """
    sample = response.sample
    cell_weight = sample.members @ response.wide_weight_per_galaxy
    alternative = sample.deep_cell_means(response.features, sample.has_redshift)
    lacking = (cell_weight > 0) & (response.concentration == 0)
    rows = (
        ERROR_FRACTION * cell_weight[lacking, None] * (alternative - response.cell_means)[lacking]
    )

    return rows.T @ rows + _beyond_chance(response, cell_weight) ** 2 * _by_own_width(response)


def unseen_noise(response: Response) -> FloatArray:
    """Return the shot noise of rare outliers, which a bin's few redshifts may all have missed.

    By the rule of succession, one more galaxy of typical weight may lie at any redshift that the
    whole sample has. It matters where a bin has under a few hundred redshifts.

    Parameters
    ----------
    response
        Of one bin, whose features are a histogram of redshift.

    Returns
    -------
    FloatArray
        Shape (features, features).
    """
    sample, share = response.sample, ratio(response.weight, response.weight.sum())
    z, known = sample.redshifts.moment(1), sample.has_redshift
    squared = (z - share @ z) ** 2
    distance = ratio(squared[known].mean(), share @ squared)
    variance = response.bins.estimator.unseen_galaxies * (share @ share) ** 2 * distance
    return min(float(variance), 1) * _by_own_width(response)


def _by_own_width(response: Response) -> FloatArray:
    """Return the covariance of a bin whose mean and width may each be off by about that width."""
    mass = response.weight @ response.features
    score = special.ndtri(np.clip((np.cumsum(mass) - mass / 2) / mass.sum(), 1e-3, 1 - 1e-3))
    tilts = np.array([score, score**2 / np.sqrt(2)])
    tilts = mass * (tilts - np.average(tilts, axis=1, weights=mass, keepdims=True))
    return tilts.T @ tilts


def _beyond_chance(response: Response, cell_weight: FloatArray) -> float:
    """Return how much more of a bin lacks redshifts or injections than random ones would leave."""
    sample, wide = response.sample, response.bins.bin_weight[:, response.index]
    members = sample.members @ (sample.galaxy_weight > 0)
    unknown = 1 - sample.has_redshift.sum() / members.sum()
    wide = wide / wide.sum()
    links = sample.links[:, np.flatnonzero(wide)].nnz
    # Deep photometry shows what the faintest galaxies are like. The wide bands alone do not.
    excess = (
        0.0
        if sample.appended is None
        else FAINT_FACTOR * response.wide_weight_per_galaxy @ sample.too_faint
    )
    for weight, empty, chance in (
        (cell_weight, sample.members @ sample.has_redshift == 0, unknown**members),
        (wide, sample.injected_weight == 0, np.exp(-links * wide)),
    ):
        deviation = np.sqrt(weight**2 @ (chance * (1 - chance)))
        excess += max(weight @ (empty - chance) - deviation, 0)
    return float(excess)


@dataclass(frozen=True, eq=False)
class MapEstimate:
    """The estimate on one deep map, and the shot noise of its means.

    Attributes
    ----------
    mass, mean_z
        Shapes (bins, n_z) and (bins,): each bin's n(z), which sums to one, and its mean.
    influence
        Shape (bins, galaxies): each galaxy's influence on each mean.
    hidden
        Shape (bins,): the variance that the influences do not show.
    """

    mass: FloatArray
    mean_z: FloatArray
    influence: FloatArray
    hidden: FloatArray

    @classmethod
    def from_bins(cls, bins: FixedBins) -> Self:
        """Return the little of `bins` that is needed to compare deep maps."""
        noise = [
            (r.influence.dense()[:, 0].astype(np.float32), np.sum(r.hidden_scatter.dense() ** 2))
            for r in map(bins.mean_response, range(bins.n_bins))
        ]
        mean_z = bins.mass @ midpoints(bins.sample.redshifts.z_edges)
        return cls(bins.mass, mean_z, *map(np.array, zip(*noise, strict=True)))


def unexplained_share(maps: Sequence[MapEstimate]) -> FloatArray:
    """Return the share of each mean's variance between deep maps that shot noise does not explain.

    Two maps weight the same galaxies differently, so their estimates differ by chance, and the shot
    noise of either already holds that.

    Parameters
    ----------
    maps
        The estimate on each of two or more deep maps.

    Returns
    -------
    FloatArray
        Shape (bins,), from 0 to 1.
    """
    observed = np.var([each.mean_z for each in maps], axis=0, ddof=1)
    by_bin = zip(*(each.influence for each in maps), strict=True)
    visible = [np.var(rows, axis=0, ddof=1, dtype=np.float64).sum() for rows in by_bin]
    expected = visible + np.mean([each.hidden for each in maps], axis=0)
    return ratio(np.maximum(observed - expected, 0), observed)


@dataclass(frozen=True, eq=False)
class ErrorInputs:
    """What the errors of one pair of maps come from.

    Attributes
    ----------
    bins
        The estimate, with its bins held fixed.
    wide_squared
        Shape (wide cells,): each cell's sum of squared weights.
    """

    bins: FixedBins
    wide_squared: FloatArray


def covariance_terms(
    inputs: Sequence[ErrorInputs], slices: Slices, *, deep_sample: bool = True
) -> dict[ErrorSource, FloatArray]:
    """Return the covariance of the slices from each source of error that these inputs show.

    Parameters
    ----------
    inputs
        One for each pair of maps.
    slices
        Of all their bins, in order.
    deep_sample
        Whether to include shot noise and sample variance, which 3sDir draws by itself.

    Returns
    -------
    dict
        By `ErrorSource`, matrices of shape (slices, slices).
    """
    # This first: its memory is free again before the responses take theirs.
    reweighting = _reweighting(inputs, slices)
    pairs = [(each, index) for each in inputs for index in range(each.bins.n_bins)]
    responses = [
        Response(each.bins, index, each.bins.sample.redshifts.mass @ slices.matrix(number))
        for number, (each, index) in enumerate(pairs)
    ]
    by_bin = list(zip(responses, (each for each, _ in pairs), strict=True))
    injections = block_diag(*map(injection_noise, responses))
    terms = {}
    if deep_sample:
        unseen = block_diag(*map(unseen_noise, responses))
        terms[ErrorSource.SHOT_NOISE] = shot_noise(responses) - injections + unseen
        terms[ErrorSource.SAMPLE_VARIANCE] = sample_variance(responses)
    return terms | {
        ErrorSource.WRONG_REDSHIFTS: _wrong_redshifts(inputs, slices),
        ErrorSource.INJECTIONS: injections,
        ErrorSource.UNCALIBRATED: block_diag(*map(uncalibrated_noise, responses)),
        ErrorSource.REWEIGHTING: reweighting,
        ErrorSource.WIDE_SAMPLE: block_diag(
            *(wide_sample_noise(r, each.wide_squared) for r, each in by_bin)
        ),
    }


def _reweighting(inputs: Sequence[ErrorInputs], slices: Slices) -> FloatArray:
    """Count part of the weights' effect as an error: they undo only what photometry shows.

    In direct calibration, all of the correction for what it cannot show is an error too.
    """
    changes, unseen = [], []
    for bins in (each.bins for each in inputs):
        plain = bins if bins.sample.reweighting is None else bins.unweighted()
        changes.append(bins.mass - plain.mass)
        redshifts, bias = bins.sample.redshifts, bins.sample.selection
        for weight in ratio(bins.weight, bins.weight.sum(axis=0)).T:
            tilted = weight if bias is None else shifted(weight, redshifts.point, weight @ bias)
            unseen.append((tilted - weight) @ redshifts.mass)
    rows = np.array(
        [ERROR_FRACTION * slices.total(np.vstack(changes)), slices.total(np.array(unseen))]
    )
    return rows.T @ rows


def _wrong_redshifts(inputs: Sequence[ErrorInputs], slices: Slices) -> FloatArray:
    """Return the covariance from one error more or less in the share of wrong redshifts."""
    changes = []
    for bins in (each.bins for each in inputs):
        redshifts, wrong = bins.sample.redshifts, bins.sample.wrong
        for weight in ratio(bins.weight, bins.weight.sum(axis=0)).T:
            slope = wrong.slope(weight, redshifts.point) if wrong else np.zeros(len(weight))
            changes.append(slope @ redshifts.mass)
    change = slices.total(np.array(changes))
    return np.outer(change, change)


def deep_map_noise(
    maps: Sequence[Sequence[MapEstimate]], n_bins: Sequence[int], slices: Slices
) -> FloatArray:
    """Return the covariance of the slices from the scatter between deep maps.

    Parameters
    ----------
    maps
        For each pair, the estimate on its own deep map and on others, or else nothing.
    n_bins
        The number of each pair's bins.
    slices
        Of all those bins, in order.

    Returns
    -------
    FloatArray
        Shape (slices, slices).
    """
    count = max(1, *map(len, maps))
    changes = [np.zeros((count, size, slices.label.shape[1])) for size in n_bins]
    for versions, change in zip(maps, changes, strict=True):
        if versions:
            mass = np.array([version.mass for version in versions])
            scale = np.sqrt(unexplained_share(versions) / (count - 1))
            change[:] = scale[:, None] * (mass - mass.mean(axis=0))
    rows = np.array([slices.total(change) for change in np.concatenate(changes, axis=1)])
    # Each pair's maps are trained by themselves, so any correlation between pairs is chance.
    pair = np.repeat(np.repeat(np.arange(len(maps)), n_bins), np.diff(slices.starts))
    return (rows.T @ rows) * (pair == pair[:, None])
