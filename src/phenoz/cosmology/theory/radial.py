"""The samples' radial kernels, on a fine grid of redshift."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.tables import (
    HUBBLE_DISTANCE,
    N_NODES,
    Tables,
    node_coordinate,
    redshift_nodes,
)
from phenoz.nz import RedshiftDistribution

_STEP, _FINEST_STEP = 0.01, 0.002
_STEPS_PER_SIGMA = 4
_TAIL_START, _TAIL_STEP = 3.0, 0.05


@dataclass(frozen=True, eq=False)
class Grid:
    """The intervals of the redshift integrals, and the spline from the tables' nodes to them.

    `spline` has shape (intervals, nodes).
    """

    z_nodes: FloatArray
    z_edges: FloatArray
    z_mid: FloatArray
    spline: FloatArray

    @classmethod
    def of(cls, z_max: float, samples: list[RedshiftDistribution]) -> Self:
        """Return a grid that resolves the narrowest bin, and is coarser in the far tail."""
        narrowest = min(float(sample.sigma68.min()) for sample in samples)
        step = _STEP / np.ceil(_STEP / max(narrowest / _STEPS_PER_SIGMA, _FINEST_STEP))
        bulk = max(float(np.max(sample.mean + 3 * sample.sigma68)) for sample in samples)
        knee = min(z_max, max(_TAIL_START, bulk))
        body = np.linspace(0, knee, round(knee / step) + 1)
        tail = np.linspace(knee, z_max, int(np.ceil((z_max - knee) / _TAIL_STEP - 1e-6)) + 1)
        z_edges = np.concatenate([body, tail[1:]])
        z_nodes, z_mid = redshift_nodes(z_max), (z_edges[1:] + z_edges[:-1]) / 2
        spline = CubicSpline(node_coordinate(z_nodes), np.eye(N_NODES))(node_coordinate(z_mid))
        return cls(z_nodes, z_edges, z_mid, spline)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The grid in a batch of cosmologies. Arrays have shape (batch, 1, intervals).

    `depth` is each interval's comoving length, and `lensing` is 3/2 Omega_m (H0/c)^2 distance / a.
    """

    distance: FloatArray
    depth: FloatArray
    lensing: FloatArray

    @classmethod
    def of(cls, tables: Tables, grid: Grid) -> Self:
        """Interpolate the tables."""
        distance = (tables.distance / grid.z_nodes) @ grid.spline.T * grid.z_mid
        depth = (HUBBLE_DISTANCE / tables.expansion) @ grid.spline.T * np.diff(grid.z_edges)
        lensing = 1.5 * tables.omega_m[:, None] / HUBBLE_DISTANCE**2 * distance * (1 + grid.z_mid)
        return cls(distance[:, None], depth[:, None], lensing[:, None])

    def density(self, mass: FloatArray) -> FloatArray:
        """Return probability per unit comoving distance."""
        return mass / self.depth

    def convergence(self, mass: FloatArray) -> FloatArray:
        """Return the convergence of a sample per unit comoving distance of overdensity."""
        behind = _sum_from_end(mass) - self.distance * _sum_from_end(mass / self.distance)
        return self.lensing * behind


def _sum_from_end(values: FloatArray) -> FloatArray:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]
