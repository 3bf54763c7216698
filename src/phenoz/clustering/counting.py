"""Measuring the cross-correlations of tomographic bins with slices of a reference sample.

TreeCorr counts the pairs around each slice's galaxies and around its random points. Their ratio
gives w, and the slice's pairs with itself give its bias. A pair belongs to the patch of its
reference galaxy or random point, so the jackknife leaves out each pair once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from phenoz import matter
from phenoz.arrays import FloatArray, effective_count
from phenoz.clustering.correlation_model import matter_correlation
from phenoz.clustering.jackknife import (
    Patches,
    invertible_covariance,
    jackknife_covariance,
    with_neighbours,
)
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.clustering.sky import Footprint, Objects, Slice, cut_slices
from phenoz.errors import InputError

#: The signal-to-noise below which an autocorrelation's square root says little.
MIN_DETECTION = 3.0
#: The jackknife's patches where there is room, and the fewest that will do.
DEFAULT_PATCHES, MIN_PATCHES = 150, 20
#: An annulus's greatest width in ln R.
ANNULUS = 0.21
#: The separations, in Mpc, over which the correlation is summed for the integral constraint.
CONSTRAINT_EDGES = np.geomspace(0.5, 100, 11)
#: The random points that are used for it, and the largest share of w that it may correct.
CONSTRAINT_POINTS, MAX_CONSTRAINT = 2000, 0.3


@dataclass(frozen=True, kw_only=True)
class PairSettings:
    """How `cross_correlate` counts pairs and estimates their covariance.

    Attributes
    ----------
    scales
        The least and the greatest separation, in comoving Mpc at each slice's mean redshift.
    patches
        The number of jackknife patches. By default it is 150, or as many as are twice as wide as
        the greatest separation at the middle redshift.
    joint
        Whether the bins will be fitted together, which decides the covariance's blocks.
    bias
        The reference sample's linear bias and its error, if they are not to be measured.
    bin_slop
        The error allowed in a separation, in widths of an annulus. 0 is exact.
    seed
        Fixes the patches, and which random points are used.
    """

    scales: tuple[float, float] = (1.5, 5.0)
    patches: int | None = None
    joint: bool = False
    bias: tuple[float, float] | None = None
    bin_slop: float = 0.6
    seed: int = 1


def cross_correlate(
    bins: Sequence[Objects],
    reference: Objects,
    randoms: Objects,
    z_edges: FloatArray,
    settings: PairSettings | None = None,
    *,
    name: str = "reference",
    wide_randoms: Objects | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> CrossCorrelation:
    """Measure the angular correlation of each tomographic bin with each reference slice.

    The estimator is that of Davis and Peebles (1983) or, given `wide_randoms`, Hamilton's (1993).
    It is averaged over the separations R with weight dR/R, and corrected for the integral
    constraint. All the samples must cover the same sky; `Footprint` cuts one to another's.

    That correction divides w by 1 - C. Here C is the matter's mean correlation over all pairs of
    the slice's random points, out to 100 Mpc, divided by its mean within the scales. A slice uses
    the random points at its own redshifts, up to ten for each galaxy. Its n(z) is recorded in five
    steps, so that a steep reference n(z) does not shift the result.

    A slice's bias b comes from its autocorrelation, b² w_m / Δz, with a jackknife error. If that is
    detected at under 3σ, the slice takes the mean b² of itself and its neighbours.

    The jackknife's patches are found by k-means. Each slice's variance is multiplied by 1 + A / χ,
    where χ is its distance and A is fitted to the correlations between patches that touch. The
    covariance keeps the largest blocks that have six patches for each row. For bins that are fitted
    together, those are the whole matrix or else the bins of one slice. For other bins, they are the
    slices of one bin. Failing that, only the diagonal is kept.

    Parameters
    ----------
    bins
        The galaxies of each tomographic bin, with their weights in n(z). They need no redshifts.
    reference
        The reference galaxies, with redshifts.
    randoms
        The reference sample's random points. Without redshifts, they serve every slice.
    z_edges
        Shape (slices + 1,): the rising redshifts at which the reference sample is cut.
    settings
        By default, those of ``PairSettings()``.
    name
        What the result, and messages about it, call the reference sample.
    wide_randoms
        Random points that follow the depth and completeness of `bins`.
    progress
        Called with the slices done, and their number.

    Returns
    -------
    CrossCorrelation
        w of shape (bins, slices), its jackknife covariance, and each slice's bias and n(z).

    Raises
    ------
    InputError
        If a position or weight is not valid, a slice is too sparse, the footprint is too small for
        the separations, or the reference sample's own clustering is not detected.
    """
    settings = settings or PairSettings()
    samples = {f"bins[{index}]": each for index, each in enumerate(bins)}
    _check_samples(
        samples | {"reference": reference, "randoms": randoms, "wide_randoms": wide_randoms}
    )
    rng = np.random.default_rng(settings.seed)
    slices = cut_slices(reference, randoms, z_edges, rng)
    patches = Patches(
        randoms, settings.patches or _patch_count(randoms, z_edges, settings, rng), rng
    )
    trees = [pair_tree(each) for each in bins]
    masks = [] if wide_randoms is None else [pair_tree(wide_randoms)]
    measured: list[_SliceEstimates] = []
    for part in slices:
        if progress:
            progress(len(measured), len(slices))
        measured.append(_measure_slice(part, trees, masks, patches, settings, rng))
    if progress:
        progress(len(slices), len(slices))
    return _assemble(name, slices, measured, patches, settings)


def _check_samples(samples: Mapping[str, Objects | None]) -> None:
    for key, objects in samples.items():
        if objects is None:
            continue
        if not len(objects):
            raise InputError("it holds no objects.", key=key)
        usable = np.isfinite(objects.ra) & (np.abs(objects.dec) <= 90) & np.isfinite(objects.weight)
        if not usable.all():
            raise InputError(
                f"{np.sum(~usable):,} objects have no valid position or weight. Give RA, then Dec, "
                "in degrees, and leave out rows with NaN.",
                key=key,
            )


def _patch_count(
    randoms: Objects, z_edges: FloatArray, settings: PairSettings, rng: np.random.Generator
) -> int:
    """Return how many patches fit in the footprint, each twice as wide as the pairs."""
    area = Footprint(randoms, rng).area
    reach = settings.scales[1] / matter.comoving_distance(np.median(z_edges))
    if (count := int(area / (2 * reach) ** 2)) < MIN_PATCHES:
        raise InputError(
            f"the samples share about {area * np.degrees(1) ** 2:.2g} square degrees, too little "
            f"for {MIN_PATCHES} jackknife patches wider than the pairs. Use smaller scales."
        )
    return min(count, DEFAULT_PATCHES)


@dataclass(frozen=True, eq=False)
class _SliceEstimates:
    """One slice's estimates: from all the patches in row 0, then without each."""

    cross: FloatArray
    auto: FloatArray
    patches: float


def _measure_slice(
    part: Slice,
    trees: list[Any],
    masks: list[Any],
    patches: Patches,
    settings: PairSettings,
    rng: np.random.Generator,
) -> _SliceEstimates:
    """`trees` has one for each bin, and `masks` that of the wide sample's random points, if any."""
    low, high = settings.scales
    kept = 1 - integral_constraint(
        part.randoms.thinned(CONSTRAINT_POINTS, rng), part.mean_z, settings.scales
    )
    if kept < 1 - MAX_CONSTRAINT:
        raise InputError(f"at {part}, the footprint is hardly wider than the pairs. Raise z_min.")
    edges = np.geomspace(low, high, int(np.ceil(np.log(high / low) / ANNULUS)) + 1)
    annuli = Annuli(edges / matter.comoving_distance(part.mean_z), settings.bin_slop)
    targets = [pair_tree(part.galaxies), pair_tree(part.randoms), *trees, *masks]
    data, data_weight = annuli.by_patch(part.galaxies, patches, targets)
    random, weight = annuli.by_patch(part.randoms, patches, targets)
    ratio = _neighbour_ratio(data, data_weight, random, weight)
    # Each sample has N (N - 1) pairs with itself, and not N².
    distinct = [1 - 1 / each.effective_count for each in (part.galaxies, part.randoms)]
    with np.errstate(divide="ignore", invalid="ignore"):
        auto = ratio[:, 0] / ratio[:, 1] * distinct[1] / distinct[0] - 1
        cross = (ratio[:, 2:-1] / ratio[:, -1:] if masks else ratio[:, 2:]) - 1
    effective = effective_count(weight)
    if not (np.isfinite(cross).all() and np.isfinite(auto).all()) or effective < MIN_PATCHES / 2:
        raise InputError(
            f"at {part}, too few patches hold pairs with every bin. Use wider slices, a narrower "
            "range of redshift, or more random points."
        )
    return _SliceEstimates(cross / kept, auto / kept, effective)


def _neighbour_ratio(
    data: FloatArray, data_weight: FloatArray, random: FloatArray, random_weight: FloatArray
) -> FloatArray:
    """Return the neighbours of a galaxy over those of a random point, as (1 + patches, targets)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # Dividing by the expected pairs makes each annulus, or step in ln R, count alike.
        annulus_weight = 1 / random[:, 2:].sum(axis=(0, 1))
        around_data, around_random = (
            _jackknife_sums(pairs @ annulus_weight) / _jackknife_sums(weight)[:, None]
            for pairs, weight in ((data, data_weight), (random, random_weight))
        )
        return around_data / around_random


def _jackknife_sums(by_patch: FloatArray) -> FloatArray:
    """Return the sum over all the patches in row 0, and then the sum without each."""
    total = by_patch.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_patch])


def _assemble(
    name: str,
    slices: list[Slice],
    measured: list[_SliceEstimates],
    patches: Patches,
    settings: PairSettings,
) -> CrossCorrelation:
    cross = np.stack([each.cross for each in measured], axis=-1)
    auto = np.stack([each.auto[:, None] for each in measured], axis=-1)
    distance = matter.comoving_distance([part.mean_z for part in slices])
    for estimates in (cross, auto):
        estimates[1:] = with_neighbours(estimates[1:], patches.neighbours, distance)
    fewest = min(each.patches for each in measured)
    covariance = invertible_covariance(cross[1:], fewest, joint=settings.joint)
    if settings.bias is None:
        bias, bias_err = reference_bias(slices, list(auto[:, 0].T), settings.scales)
    else:
        bias, bias_err = np.outer(settings.bias, np.ones(len(slices)))
    points = np.unique(np.concatenate([part.density[0] for part in slices]).round(9))
    density = np.array([np.interp(points, *part.density) for part in slices])
    low, high = np.transpose([(part.low, part.high) for part in slices])
    return CrossCorrelation(
        name, low, high, cross[0], covariance, bias, bias_err, settings.scales, points, density
    )


def integral_constraint(randoms: Objects, z: float, scales: tuple[float, float]) -> float:
    """Return the share of w that is lost by taking the mean density from the footprint itself.

    Parameters
    ----------
    randoms
        Points that fill the footprint. All their pairs within 100 Mpc are counted.
    z
        The redshift at which angles become separations.
    scales
        The range of separations of w, in comoving Mpc.

    Returns
    -------
    float
        The mean of the matter's correlation over all the pairs, over its mean within `scales`.
    """
    tree, edges = pair_tree(randoms), CONSTRAINT_EDGES
    pairs = Annuli(edges / matter.comoving_distance(z), 0.3).count(tree, tree)
    share = pairs / (randoms.weight.sum() ** 2 - np.sum(randoms.weight**2))
    correlation = [matter_correlation(z, ends) for ends in pairwise(edges)]
    return float(share @ correlation / matter_correlation(z, scales))


def reference_bias(
    slices: Sequence[Slice], auto: Sequence[FloatArray], scales: tuple[float, float]
) -> tuple[FloatArray, FloatArray]:
    """Return each slice's bias and its error, from w = b² w_m / Δz.

    A slice whose autocorrelation is not clearly detected takes the mean b² of itself and as few
    neighbours as give a detection. It keeps its own error on b².

    Parameters
    ----------
    slices
        The reference sample's slices, in order of redshift.
    auto
        For each slice, shape (1 + patches,): its autocorrelation from all the patches, and then
        without each.
    scales
        The range of separations over which that is averaged, in comoving Mpc.

    Returns
    -------
    bias, error
        Each of shape (slices,).

    Raises
    ------
    InputError
        If not even all the slices together give a detection.
    """
    unit = [matter_correlation(part.mean_z, scales) / part.effective_width for part in slices]
    squared = np.transpose(auto) / np.array(unit)
    variance = np.diag(jackknife_covariance(squared[1:]))
    bias = np.sqrt([_pooled_square(squared[0], variance, index) for index in range(len(slices))])
    return bias, np.sqrt(variance) / (2 * bias)


def _pooled_square(squared: FloatArray, variance: FloatArray, index: int) -> float:
    """Return the mean b² of slice `index` and as few neighbours as give a detection."""
    for reach in range(len(squared)):
        near = slice(max(index - reach, 0), index + reach + 1)
        if squared[near].sum() > MIN_DETECTION * np.sqrt(variance[near].sum()):
            return float(squared[near].mean())
    raise InputError(
        "the reference sample's autocorrelation is not detected, so it gives no bias. Check its "
        "redshifts and random points, leave out its sparsest redshifts, or set bias."
    )


def pair_tree(objects: Objects) -> Any:
    """Return `objects` as a TreeCorr catalogue, which keeps its tree from one count to the next."""
    import treecorr

    return treecorr.Catalog(
        # Given RA and Dec, TreeCorr would start a team of threads for each small patch.
        **dict(zip("xyz", objects.directions.T, strict=True)),
        w=objects.weight,
        # A shear response can be negative, which a cell's centre cannot be weighted by.
        wpos=np.abs(objects.weight) if objects.weight.min() < 0 else None,
    )


class Annuli:
    """Counts pairs in annuli on the sky.

    Parameters
    ----------
    edges
        Shape (annuli + 1,), in radians and evenly spaced in their logarithm.
    bin_slop
        The error allowed in a separation, in widths of an annulus.
    """

    def __init__(self, edges: FloatArray, bin_slop: float) -> None:
        import treecorr

        self._size = len(edges) - 1
        # With great circles and no top layers, one tree serves every range of angles.
        self._pairs = treecorr.NNCorrelation(
            min_sep=edges[0],
            max_sep=edges[-1],
            nbins=self._size,
            metric="Arc",
            bin_slop=bin_slop,
            angle_slop=1,
            min_top=0,
            max_top=0,
            verbose=0,
        )

    def count(self, first: Any, second: Any) -> FloatArray:
        """Return the summed products of weights, of shape (annuli,), between two `pair_tree`s."""
        self._pairs.clear()
        self._pairs.process_cross(first, second, metric="Arc", num_threads=1, corr_only=True)
        return np.array(self._pairs.weight)

    def by_patch(
        self, centres: Objects, patches: Patches, trees: Sequence[Any]
    ) -> tuple[FloatArray, FloatArray]:
        """Count the pairs around the objects of each patch.

        Parameters
        ----------
        centres, patches
            The objects at the annuli's centres, and the patches among which they are shared.
        trees
            The `pair_tree` of each sample whose objects are counted in the annuli.

        Returns
        -------
        pairs
            Shape (patches, trees, annuli): the summed products of weights.
        weight
            Shape (patches,): the summed weight of `centres`.
        """
        patch = patches.assign(centres)
        pairs = np.zeros((patches.count, len(trees), self._size))
        for index in np.unique(patch):
            patch_tree = pair_tree(centres[patch == index])
            pairs[index] = [self.count(patch_tree, tree) for tree in trees]
        return pairs, np.bincount(patch, centres.weight, patches.count).astype(np.float64)
