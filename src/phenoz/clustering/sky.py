"""Objects on the sky: the footprint that they trace, and its jackknife patches."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, effective_count
from phenoz.errors import InputError

#: The most points that outline a footprint, and that are used to find its spacing or its patches.
OUTLINE_POINTS, PROBE_POINTS = 2_000_000, 30_000
NEIGHBOURS = 3
#: Patches touch if their centres are within this many typical spacings: a honeycomb's first ring.
TOUCHING = 1.6


@dataclass(frozen=True, eq=False)
class Objects:
    """Weighted galaxies or random points, in degrees, with their redshifts if known."""

    ra: FloatArray
    dec: FloatArray
    weight: FloatArray
    z: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.ra)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        z = None if self.z is None else self.z[rows]
        return type(self)(self.ra[rows], self.dec[rows], self.weight[rows], z)

    @property
    def directions(self) -> FloatArray:
        """Unit vectors, of shape (objects, 3)."""
        ra, dec = np.radians(self.ra), np.radians(self.dec)
        return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])

    @property
    def effective_count(self) -> float:
        """The number of equal weights that would give the same noise."""
        return effective_count(self.weight)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """Return at most this many, chosen at random."""
        if len(self) <= most:
            return self
        return self[np.sort(rng.choice(len(self), most, replace=False))]


class Footprint:
    """The sky near some points.

    Its reach follows from their spacing, so that a gap which chance leaves among them is inside.

    Attributes
    ----------
    area
        In steradians; rough, and meant for unclustered points.
    """

    def __init__(self, points: Objects, rng: np.random.Generator) -> None:
        points = points.thinned(OUTLINE_POINTS, rng)
        # Catalogues of random points often repeat a position at several redshifts.
        points = points[np.unique(points.ra + 1j * points.dec, return_index=True)[1]]
        if len(points) <= NEIGHBOURS:
            raise InputError(f"{len(points)} distinct positions cannot outline a footprint.")
        self._tree = KDTree(points.directions, balanced_tree=False)
        probes = points.thinned(PROBE_POINTS, rng).directions
        spacing = self._tree.query(probes, [NEIGHBOURS + 1])[0]
        self._reach = 1.5 * float(np.quantile(spacing, 0.99))
        self.area = len(points) * np.pi * float(np.mean(np.minimum(spacing, self._reach) ** 2))
        self.area /= NEIGHBOURS

    def holds(self, objects: Objects) -> BoolArray:
        """Return which objects lie inside."""
        distance = self._tree.query(objects.directions, distance_upper_bound=self._reach)[0]
        return np.isfinite(distance)


class Patches:
    """Compact regions that hold similar numbers of some random points, by k-means."""

    def __init__(self, randoms: Objects, count: int, rng: np.random.Generator) -> None:
        points = np.unique(randoms.thinned(PROBE_POINTS, rng).directions, axis=0)
        if len(points) < 5 * count:
            raise InputError(f"{len(points):,} random points cannot mark out {count} patches.")
        first = rng.choice(points, count, replace=False)
        self._centres = KDTree(kmeans2(points, first, iter=20, minit="matrix")[0])
        self.count = count

    @property
    def neighbours(self) -> IntArray:
        """The pairs of patches that touch, going by their centres, of shape (pairs, 2)."""
        nearest = self._centres.query(self._centres.data, [2])[0]
        return self._centres.query_pairs(TOUCHING * np.median(nearest), output_type="ndarray")

    def of(self, objects: Objects) -> IntArray:
        """Return each object's patch."""
        return self._centres.query(objects.directions)[1]


MIN_GALAXIES = 50
#: Further random points would cost time, and take under 5% from the errors.
RANDOMS_PER_GALAXY = 10
#: The steps in which a slice's own n(z) is recorded.
STEPS = 5


@dataclass(frozen=True, eq=False)
class Slice:
    """The galaxies and random points from redshift `low` up to `high`."""

    low: float
    high: float
    galaxies: Objects
    randoms: Objects

    def __str__(self) -> str:
        return f"z = {self.low:.4g} to {self.high:.4g}"

    @cached_property
    def mean_z(self) -> float:
        """The galaxies' weighted mean redshift."""
        return float(np.average(self._z, weights=self.galaxies.weight))

    @cached_property
    def outline(self) -> tuple[FloatArray, FloatArray]:
        """Redshifts, and the galaxies' density there, which ends in zeros."""
        step = (self.high - self.low) / STEPS
        z = self.low + step * (np.arange(-1, STEPS + 1) + 0.5)
        return np.maximum(z, 0), np.pad(self._shares, 1) / step

    @property
    def depth(self) -> float:
        """The width of the top hat that has the same ∫n² dz, free of shot noise."""
        noise = 1 / self.galaxies.effective_count
        return float(
            (self.high - self.low) / STEPS * (1 - noise) / (np.sum(self._shares**2) - noise)
        )

    @property
    def _z(self) -> FloatArray:
        assert self.galaxies.z is not None
        return self.galaxies.z

    @cached_property
    def _shares(self) -> FloatArray:
        weight = self.galaxies.weight
        return np.histogram(self._z, STEPS, (self.low, self.high), weights=weight)[0] / weight.sum()


def slices_of(
    galaxies: Objects, randoms: Objects, z_edges: FloatArray, rng: np.random.Generator
) -> list[Slice]:
    """Return the slices, or raise `InputError` if one is too sparse."""
    if galaxies.z is None:
        raise InputError("the reference galaxies need redshifts.")
    refuse_sparse(galaxies.z, z_edges)
    slices = []
    for low, high in pairwise(z_edges.tolist()):
        own = galaxies[_between(galaxies.z, low, high)]
        points = randoms if randoms.z is None else randoms[_between(randoms.z, low, high)]
        part = Slice(low, high, own, points.thinned(RANDOMS_PER_GALAXY * len(own), rng))
        if len(points) < len(own) / 2:
            raise InputError(
                f"{part} has {len(points):,} random points for {len(own):,} galaxies. Give more, "
                "over the whole range of redshift."
            )
        slices.append(part)
    return slices


def refuse_sparse(z: FloatArray, z_edges: FloatArray) -> None:
    """Raise `InputError` if a slice holds too few of these redshifts."""
    for low, high in pairwise(z_edges):
        if (count := _between(z, low, high).sum()) < MIN_GALAXIES:
            raise InputError(
                f"z = {low:.4g} to {high:.4g} has {count} usable reference galaxies, and a slice "
                f"needs {MIN_GALAXIES}. Use wider slices or a narrower range of redshift."
            )


def _between(z: FloatArray, low: float, high: float) -> BoolArray:
    return (z >= low) & (z < high)


#: The patches needed for each row of a block. With fewer, noise in its inverse would scatter
#: fitted parameters by over a tenth more than their errors say (Dodelson and Schneider 2013).
PATCHES_PER_ROW = 6


def jackknife_covariance(left_out: FloatArray) -> FloatArray:
    """Return the covariance of an estimate, from its values (patches, n) without each patch."""
    deviation = left_out - left_out.mean(axis=0)
    return (len(left_out) - 1) / len(left_out) * deviation.T @ deviation


def with_neighbours(left_out: FloatArray, neighbours: IntArray, distance: FloatArray) -> FloatArray:
    """Widen the jackknife's scatter by the covariance between patches that touch.

    A jackknife takes its patches to be independent, but structure straddles their borders. Its
    share of the variance goes as one over a patch's width in Mpc, so one factor is fitted to the
    neighbours' correlations in all the slices.

    Parameters
    ----------
    left_out
        Shape (patches, series, slices): the estimates without each patch.
    neighbours
        Shape (pairs, 2).
    distance
        Each slice's comoving distance.
    """
    mean = left_out.mean(axis=0)
    deviation = left_out - mean
    shared = 2 * deviation[neighbours].prod(axis=1).sum(axis=0) / np.sum(deviation**2, axis=0)
    # Taking out the mean anticorrelates even independent patches.
    shared += 2 * len(neighbours) / (len(left_out) * (len(left_out) - 1))
    slope = max(float(np.sum(shared.mean(axis=0) / distance) / np.sum(distance**-2.0)), 0)
    return mean + deviation * np.sqrt(1 + slope / distance)


def invertible_covariance(left_out: FloatArray, patches: float, *, joint: bool) -> FloatArray:
    """Return a covariance whose inverse is unbiased and not noisy.

    It keeps the largest diagonal blocks that there are enough patches for, with the factor of
    Hartlap et al. (2007) for their size.

    Parameters
    ----------
    left_out
        Shape (patches, bins, slices): the estimate without each patch.
    patches
        The effective number of patches.
    joint
        Whether the bins will be fitted together. A block is then the whole matrix, or the bins of
        one slice, which share its galaxies. Otherwise it holds the slices of one bin.
    """
    _, bins, slices = left_out.shape
    of_bin, of_slice = np.divmod(np.arange(bins * slices), slices)
    choices = [(bins * slices, 0 * of_bin), (bins, of_slice)] if joint else [(slices, of_bin)]
    size, block = next(
        (choice for choice in choices if PATCHES_PER_ROW * choice[0] <= patches),
        (1, np.arange(bins * slices)),
    )
    covariance = jackknife_covariance(left_out.reshape(len(left_out), -1))
    return covariance * (block[:, None] == block) * (patches - 1) / (patches - size - 2)
