"""Objects on the sky: the footprint that they trace, and its jackknife patches."""

from dataclasses import dataclass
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
