"""The n(z) of a set of tomographic bins."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.nz import summaries


@dataclass(frozen=True, eq=False)
class RedshiftDistribution:
    """Histograms in redshift, one per tomographic bin.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,), increasing.
    mass
        Shape (bins, n_z): the probability in each interval. Rows are scaled to sum to one.
    """

    z_edges: FloatArray
    mass: FloatArray

    def __post_init__(self) -> None:
        z_edges = np.asarray(self.z_edges, dtype=np.float64)
        mass = np.atleast_2d(np.asarray(self.mass, dtype=np.float64))
        if z_edges.shape != (mass.shape[1] + 1,) or not np.all(np.diff(z_edges) > 0):
            raise InputError(
                f"an n(z) of {mass.shape[1]} intervals needs {mass.shape[1] + 1} increasing "
                "edges; give edges, not centres"
            )
        total = mass.sum(axis=1, keepdims=True)
        empty = np.flatnonzero(~(np.isfinite(total) & (total > 0)))
        if empty.size:
            raise InputError(f"the n(z) of bin {empty[0] + 1} is empty or not finite")
        object.__setattr__(self, "z_edges", z_edges)
        object.__setattr__(self, "mass", mass / total)

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return len(self.mass)

    @property
    def z_mid(self) -> FloatArray:
        """The centre of each redshift interval."""
        return summaries.midpoints(self.z_edges)

    @property
    def density(self) -> FloatArray:
        """Probability per unit redshift, of shape (bins, n_z)."""
        return self.mass / np.diff(self.z_edges)

    @property
    def mean(self) -> FloatArray:
        """The mean redshift of each bin."""
        return self.mass @ self.z_mid

    @property
    def sigma68(self) -> FloatArray:
        """Half the width of each bin's central 68.3% interval."""
        return summaries.sigma68(self.z_edges, self.mass)

    @property
    def overlap(self) -> FloatArray:
        """The normalised Gram matrix of the bins (Campos et al. 2024, Eq 21-22)."""
        gram = self.density @ self.mass.T
        return gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram)))

    def rebin(self, z_edges: FloatArray) -> Self:
        """Return the distribution on other edges. Mass outside them joins the end intervals."""
        cumulative = np.pad(np.cumsum(self.mass, axis=1), ((0, 0), (1, 0)))
        below = np.array([np.interp(z_edges, self.z_edges, row) for row in cumulative])
        below[:, 0], below[:, -1] = 0.0, cumulative[:, -1]
        return type(self)(z_edges, np.diff(below, axis=1))

    def pile_up(self, z_max: float) -> Self:
        """End the grid at its last edge not above `z_max`, with the tail in the last interval."""
        kept = int(np.searchsorted(self.z_edges, z_max + 1e-9, side="right")) - 1
        if kept < 1:
            raise InputError(f"z_max = {z_max} lies below the first redshift interval")
        mass = self.mass[:, :kept].copy()
        mass[:, -1] += self.mass[:, kept:].sum(axis=1)
        return type(self)(self.z_edges[: kept + 1], mass)
