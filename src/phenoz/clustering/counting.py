"""Measuring the cross-correlations of tomographic bins with slices of a reference sample.

A pair belongs to the patch of its reference galaxy or random point, so the jackknife leaves out
each pair once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from phenoz import matter
from phenoz.arrays import FloatArray, effective_count
from phenoz.clustering.data import CrossCorrelation
from phenoz.clustering.model import matter_correlation
from phenoz.clustering.sky import (
    Footprint,
    Objects,
    Patches,
    Slice,
    invertible_covariance,
    jackknife_covariance,
    slices_of,
    with_neighbours,
)
from phenoz.errors import InputError

#: The signal-to-noise below which an autocorrelation's square root says little.
MIN_DETECTION = 3.0


def reference_bias(
    slices: Sequence[Slice], auto: Sequence[FloatArray], scales: tuple[float, float]
) -> tuple[FloatArray, FloatArray]:
    """Return each slice's bias and its error, from w = b² w_m / Δz.

    A slice whose autocorrelation is not clearly detected takes the mean b² of itself and as few
    neighbours as give a detection. It keeps its own error on b².

    Parameters
    ----------
    auto
        For each slice, its autocorrelation from all the patches, and then without each.
    """
    unit = [matter_correlation(part.mean_z, scales) / part.depth for part in slices]
    squared = np.transpose(auto) / np.array(unit)
    variance = np.diag(jackknife_covariance(squared[1:]))
    bias = np.sqrt([_pooled(squared[0], variance, index) for index in range(len(slices))])
    return bias, np.sqrt(variance) / (2 * bias)


def _pooled(squared: FloatArray, variance: FloatArray, index: int) -> float:
    for reach in range(len(squared)):
        near = slice(max(index - reach, 0), index + reach + 1)
        if squared[near].sum() > MIN_DETECTION * np.sqrt(variance[near].sum()):
            return float(squared[near].mean())
    raise InputError(
        "the reference sample's autocorrelation is not detected, so it gives no bias. Check its "
        "redshifts and random points, leave out its sparsest redshifts, or set bias."
    )


def tree_of(objects: Objects) -> Any:
    """Return a TreeCorr catalogue, which keeps its tree from one count to the next."""
    import treecorr

    return treecorr.Catalog(
        # Given RA and Dec, TreeCorr would start a team of threads for each small patch.
        **dict(zip("xyz", objects.directions.T, strict=True)),
        w=objects.weight,
        # A shear response can be negative, which a cell's centre cannot be weighted by.
        wpos=np.abs(objects.weight) if objects.weight.min() < 0 else None,
    )


class Annuli:
    """Counts pairs between `edges`, which are in radians and evenly spaced in their logarithm."""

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
        """Return the summed products of weights in each annulus, between two trees."""
        self._pairs.clear()
        self._pairs.process_cross(first, second, metric="Arc", num_threads=1, corr_only=True)
        return np.array(self._pairs.weight)

    def by_patch(
        self, centres: Objects, patches: Patches, trees: Sequence[Any]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the pairs (patches, trees, annuli) around `centres`, and each patch's weight."""
        patch = patches.of(centres)
        pairs = np.zeros((patches.count, len(trees), self._size))
        for index in np.unique(patch):
            own = tree_of(centres[patch == index])
            pairs[index] = [self.count(own, tree) for tree in trees]
        return pairs, np.bincount(patch, centres.weight, patches.count).astype(np.float64)


DEFAULT_PATCHES, MIN_PATCHES = 150, 20
#: An annulus's greatest width in ln R.
ANNULUS = 0.21
#: The separations, in Mpc, over which the correlation is summed for the integral constraint.
CONSTRAINT_EDGES = np.geomspace(0.5, 100, 11)
CONSTRAINT_POINTS = 2000
MAX_CONSTRAINT = 0.3


@dataclass(frozen=True, kw_only=True)
class PairSettings:
    """How to measure.

    Attributes
    ----------
    scales
        In comoving Mpc, at each slice's mean redshift.
    patches
        By default, `DEFAULT_PATCHES` or as many as are twice as wide as the middle slice's pairs.
    joint
        Whether the bins will be fitted together, which decides the covariance's blocks.
    bias
        The reference bias and its error, if they are not to be measured.
    bin_slop
        The error allowed in a separation, in widths of an annulus. 0 is exact.
    """

    scales: tuple[float, float] = (1.5, 5.0)
    patches: int | None = None
    joint: bool = False
    bias: tuple[float, float] | None = None
    bin_slop: float = 0.6
    seed: int = 1


@dataclass(frozen=True, eq=False)
class _Measured:
    """One slice's estimates: from all the patches in row 0, then without each."""

    cross: FloatArray
    auto: FloatArray
    patches: float


def cross_correlate(
    bins: Sequence[Objects],
    reference: Objects,
    randoms: Objects,
    z_edges: FloatArray,
    settings: PairSettings,
    *,
    name: str = "reference",
    wide_randoms: Objects | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> CrossCorrelation:
    """Return w for each bin and slice, averaged with weight dR/R, and the slices' bias.

    The estimator is that of Davis and Peebles (1983) or, given `wide_randoms`, Hamilton's (1993).
    It is corrected for the integral constraint.

    Parameters
    ----------
    randoms
        The reference sample's. Without redshifts, they serve every slice.
    progress
        Called with the slices done, and their number.
    """
    rng = np.random.default_rng(settings.seed)
    slices = slices_of(reference, randoms, z_edges, rng)
    patches = Patches(randoms, settings.patches or _room(randoms, z_edges, settings, rng), rng)
    trees = [tree_of(each) for each in bins]
    masks = [] if wide_randoms is None else [tree_of(wide_randoms)]
    measured: list[_Measured] = []
    for part in slices:
        if progress:
            progress(len(measured), len(slices))
        measured.append(_measure(part, trees, masks, patches, settings, rng))
    if progress:
        progress(len(slices), len(slices))
    return _assembled(name, slices, measured, patches, settings)


def _assembled(
    name: str,
    slices: list[Slice],
    measured: list[_Measured],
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
    points = np.unique(np.concatenate([part.outline[0] for part in slices]).round(9))
    density = np.array([np.interp(points, *part.outline) for part in slices])
    low, high = np.transpose([(part.low, part.high) for part in slices])
    return CrossCorrelation(
        name, low, high, cross[0], covariance, bias, bias_err, settings.scales, points, density
    )


def integral_constraint(randoms: Objects, z: float, scales: tuple[float, float]) -> float:
    """Return the share of w that is lost by taking the mean density from the footprint itself.

    That is the mean of the matter's correlation over all pairs of `randoms`, over its mean within
    `scales`. It is taken to be zero beyond 100 Mpc.
    """
    tree, edges = tree_of(randoms), CONSTRAINT_EDGES
    pairs = Annuli(edges / matter.comoving_distance(z), 0.3).count(tree, tree)
    share = pairs / (randoms.weight.sum() ** 2 - np.sum(randoms.weight**2))
    correlation = [matter_correlation(z, ends) for ends in pairwise(edges)]
    return float(share @ correlation / matter_correlation(z, scales))


def _room(
    randoms: Objects, z_edges: FloatArray, settings: PairSettings, rng: np.random.Generator
) -> int:
    area = Footprint(randoms, rng).area
    reach = settings.scales[1] / matter.comoving_distance(np.median(z_edges))
    if (room := int(area / (2 * reach) ** 2)) < MIN_PATCHES:
        raise InputError(
            f"the samples share about {area * np.degrees(1) ** 2:.2g} square degrees, too little "
            f"for {MIN_PATCHES} jackknife patches wider than the pairs. Use smaller scales."
        )
    return min(room, DEFAULT_PATCHES)


def _measure(
    part: Slice,
    trees: list[Any],
    masks: list[Any],
    patches: Patches,
    settings: PairSettings,
    rng: np.random.Generator,
) -> _Measured:
    low, high = settings.scales
    kept = 1 - integral_constraint(
        part.randoms.thinned(CONSTRAINT_POINTS, rng), part.mean_z, settings.scales
    )
    if kept < 1 - MAX_CONSTRAINT:
        raise InputError(f"at {part}, the footprint is hardly wider than the pairs. Raise z_min.")
    edges = np.geomspace(low, high, int(np.ceil(np.log(high / low) / ANNULUS)) + 1)
    annuli = Annuli(edges / matter.comoving_distance(part.mean_z), settings.bin_slop)
    targets = [tree_of(part.galaxies), tree_of(part.randoms), *trees, *masks]
    data, data_weight = annuli.by_patch(part.galaxies, patches, targets)
    random, weight = annuli.by_patch(part.randoms, patches, targets)
    excess = _excess(data, data_weight, random, weight)
    # Each sample has N (N - 1) pairs with itself, and not N².
    distinct = [1 - 1 / each.effective_count for each in (part.galaxies, part.randoms)]
    with np.errstate(divide="ignore", invalid="ignore"):
        auto = excess[:, 0] / excess[:, 1] * distinct[1] / distinct[0] - 1
        cross = (excess[:, 2:-1] / excess[:, -1:] if masks else excess[:, 2:]) - 1
    effective = effective_count(weight)
    if not (np.isfinite(cross).all() and np.isfinite(auto).all()) or effective < MIN_PATCHES / 2:
        raise InputError(
            f"at {part}, too few patches hold pairs with every bin. Use wider slices, a narrower "
            "range of redshift, or more random points."
        )
    return _Measured(cross / kept, auto / kept, effective)


def _excess(
    data: FloatArray, data_weight: FloatArray, random: FloatArray, random_weight: FloatArray
) -> FloatArray:
    """Return the neighbours of a galaxy over those of a random point, as (1 + patches, targets)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # Dividing by the expected pairs makes each annulus, or step in ln R, count alike.
        annulus_weight = 1 / random[:, 2:].sum(axis=(0, 1))
        around_data, around_random = (
            _leaving_out(pairs @ annulus_weight) / _leaving_out(weight)[:, None]
            for pairs, weight in ((data, data_weight), (random, random_weight))
        )
        return around_data / around_random


def _leaving_out(by_patch: FloatArray) -> FloatArray:
    total = by_patch.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_patch])
