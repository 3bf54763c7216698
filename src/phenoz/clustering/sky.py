"""Samples of objects on the sky, the footprints that they trace, and their slices in redshift.

No mask is needed anywhere: a footprint is the sky near a sample's own points.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, effective_count, unit_vectors
from phenoz.errors import InputError

#: The most points that outline a footprint, and that are used to find its spacing or its patches.
OUTLINE_POINTS, PROBE_POINTS = 2_000_000, 30_000
#: A footprint's spacing is the distance within which a point has this many neighbours.
NEIGHBOURS = 3
#: The fewest reference galaxies that a slice may hold.
MIN_GALAXIES = 50
#: Further random points would cost time, and take under 5% from the errors.
RANDOMS_PER_GALAXY = 10
#: The steps in which a slice's own n(z) is recorded.
STEPS = 5


@dataclass(frozen=True, eq=False)
class Objects:
    """Weighted galaxies or random points. Index it like an array to take some of them.

    Attributes
    ----------
    ra, dec
        Shape (objects,): right ascension and declination, in degrees.
    weight
        Shape (objects,), in any unit. A source's includes its shear response, and may be negative.
    z
        Shape (objects,): the redshifts, if they are known.

    Raises
    ------
    InputError
        If the arrays do not all have one dimension and the same length, or hold masked values.
    """

    ra: FloatArray
    dec: FloatArray
    weight: FloatArray
    z: FloatArray | None = None

    def __post_init__(self) -> None:
        for name in ("ra", "dec", "weight", "z"):
            if getattr(self, name) is None and name == "z":
                continue
            if np.ma.is_masked(getattr(self, name)):
                raise InputError("some values are masked. Leave those objects out.", key=name)
            values = np.asarray(getattr(self, name))  # A table's column becomes a plain array.
            object.__setattr__(self, name, values)
            if values.ndim != 1 or values.shape != self.ra.shape:
                raise InputError(
                    f"its shape is {values.shape}. Give one number for each object.", key=name
                )

    def __len__(self) -> int:
        return len(self.ra)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        z = None if self.z is None else self.z[rows]
        return type(self)(self.ra[rows], self.dec[rows], self.weight[rows], z)

    @property
    def directions(self) -> FloatArray:
        """Unit vectors, of shape (objects, 3)."""
        return unit_vectors(self.ra, self.dec)

    @property
    def effective_count(self) -> float:
        """The number of equal weights that would give the same noise."""
        return effective_count(self.weight)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """Return at most `most` of the objects, chosen at random by `rng`, in their order."""
        if len(self) <= most:
            return self
        return self[np.sort(rng.choice(len(self), most, replace=False))]


class Footprint:
    """The sky near some points.

    Its reach follows from their spacing, so that a gap which chance leaves among them is inside.

    The reach is 1.5 times the distance within which 99% of the points have three neighbours. A run
    keeps the wide galaxies that are near the reference's random points. It keeps the reference's
    galaxies and random points that are near the wide sample, or near its random points if it has
    any.

    Parameters
    ----------
    points
        Random points, or galaxies, that fill the footprint. Their weights are ignored.
    rng
        Chooses which points are used, if there are very many.

    Attributes
    ----------
    area
        In steradians; rough, and meant for unclustered points.

    Raises
    ------
    InputError
        If there are fewer than four distinct positions.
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
        """Return which objects lie inside.

        Parameters
        ----------
        objects
            The objects to test.

        Returns
        -------
        BoolArray
            Shape (objects,).
        """
        distance = self._tree.query(objects.directions, distance_upper_bound=self._reach)[0]
        return np.isfinite(distance)


@dataclass(frozen=True, eq=False)
class Slice:
    """A reference sample's galaxies and random points from redshift `low` up to `high`."""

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
    def density(self) -> tuple[FloatArray, FloatArray]:
        """Rising redshifts, and the galaxies' n(z) there per unit redshift, which ends in zeros."""
        step = (self.high - self.low) / STEPS
        z = self.low + step * (np.arange(-1, STEPS + 1) + 0.5)
        return np.maximum(z, 0), np.pad(self._shares, 1) / step

    @property
    def effective_width(self) -> float:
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


def cut_slices(
    galaxies: Objects, randoms: Objects, z_edges: FloatArray, rng: np.random.Generator
) -> list[Slice]:
    """Cut a reference sample into slices of redshift.

    Parameters
    ----------
    galaxies
        The reference galaxies, with redshifts.
    randoms
        Their random points. Without redshifts, they all serve every slice.
    z_edges
        Shape (slices + 1,), rising.
    rng
        Thins each slice's random points to `RANDOMS_PER_GALAXY`.

    Returns
    -------
    list[Slice]
        In order of redshift.

    Raises
    ------
    InputError
        If a slice has too few galaxies or random points.
    """
    if galaxies.z is None:
        raise InputError("the reference galaxies need redshifts.")
    refuse_sparse(galaxies.z, z_edges)
    slices = []
    for low, high in pairwise(z_edges.tolist()):
        members = galaxies[_between(galaxies.z, low, high)]
        points = randoms if randoms.z is None else randoms[_between(randoms.z, low, high)]
        part = Slice(low, high, members, points.thinned(RANDOMS_PER_GALAXY * len(members), rng))
        if len(points) < len(members) / 2:
            raise InputError(
                f"{part} has {len(points):,} random points for {len(members):,} galaxies. Give "
                "more, over the whole range of redshift."
            )
        slices.append(part)
    return slices


def refuse_sparse(z: FloatArray, z_edges: FloatArray) -> None:
    """Raise `InputError` if a slice holds fewer than `MIN_GALAXIES`.

    Parameters
    ----------
    z
        Shape (galaxies,): the reference galaxies' redshifts.
    z_edges
        Shape (slices + 1,), rising.
    """
    for low, high in pairwise(z_edges):
        if (count := _between(z, low, high).sum()) < MIN_GALAXIES:
            raise InputError(
                f"z = {low:.4g} to {high:.4g} has {count} usable reference galaxies, and a slice "
                f"needs {MIN_GALAXIES}. Use wider slices or a narrower range of redshift."
            )


def _between(z: FloatArray, low: float, high: float) -> BoolArray:
    return (z >= low) & (z < high)
