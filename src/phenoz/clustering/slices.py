"""A reference sample cut into slices of redshift."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.clustering.sky import Objects
from phenoz.errors import InputError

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
