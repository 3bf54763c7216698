"""The source and lens samples, with their nuisance parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.theory.parameters import Parameters, per_bin, side_by_side
from phenoz.cosmology.theory.tables import (
    HUBBLE_DISTANCE,
    N_NODES,
    Tables,
    node_coordinate,
    redshift_nodes,
)
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution, moved_mass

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


# A last interval is a pile-up if it is this much denser than its neighbour, yet holds little.
_PILE_UP_CONTRAST, _PILE_UP_MASS = 5.0, 0.05
_PILE_UP_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class ModeBasis:
    """Changes to an n(z), whose amplitudes are parameters (Giannini et al. 2025, Eq 12).

    Attributes
    ----------
    names
        The parameter of each mode. One that is absent is zero.
    decoder
        Shape (modes, bins, n_z): probability on the grid of the n(z).
    clip
        Whether to set the sum to zero where it is negative (their Appendix C).
    """

    names: tuple[str, ...]
    decoder: FloatArray
    clip: bool = False

    def added_to(self, mass: FloatArray, parameters: Parameters) -> FloatArray:
        """Return `mass`, of shape (batch or 1, bins, n_z), with the modes added."""
        amplitudes = side_by_side(parameters, self.names, 0.0)
        mass = mass + np.tensordot(amplitudes, self.decoder, 1)
        return np.maximum(mass, 0) if self.clip else mass


@dataclass(frozen=True, eq=False)
class TracerSample:
    """Some bins of the sources or of the lenses. `kind` is "source" or "lens"."""

    kind: str
    distribution: RedshiftDistribution
    bins: IntArray
    modes: ModeBasis | None = None

    @cached_property
    def z_edges(self) -> FloatArray:
        """The distribution's edges, with the last interval widened if it is a pile-up.

        Such an interval stands for all the galaxies beyond the grid. Left as a thin sheet, they
        would be aligned with one another: for DES Y3 that can add 15% to the first bin's xi+.
        """
        whole, edges = self.distribution, self.distribution.z_edges.copy()
        density = np.abs(whole.density).sum(axis=0)
        dense = len(density) > 1 and density[-1] > _PILE_UP_CONTRAST * density[-2]
        if dense and whole.mass[:, -1].max() < _PILE_UP_MASS:
            edges[-1] += _PILE_UP_SPREAD
        return edges

    def mass(
        self, parameters: Parameters, grid: Grid, replacement: FloatArray | None = None
    ) -> FloatArray:
        """Return the n(z) with its modes, shifted and stretched: (batch or 1, bins, intervals)."""
        mass = self.distribution.mass[None] if replacement is None else replacement
        if self.modes is not None:
            mass = self.modes.added_to(mass, parameters)
        shift = per_bin(parameters, f"{self.kind}_shift", self.bins, 0.0)
        stretch = per_bin(parameters, f"{self.kind}_stretch", self.bins, 1.0)
        if not np.all(stretch > 0):
            raise InputError(f"a {self.kind} stretch is {stretch.min()}: it must be positive")
        return moved_mass(self.z_edges, mass[:, self.bins], shift, stretch, grid.z_edges)


def source_kernels(
    sources: TracerSample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> tuple[FloatArray, FloatArray]:
    """Return the kernels of lensing and of alignments, each with its bin's shear calibration."""
    calibrated = mass * (1 + per_bin(parameters, "m", sources.bins, 0.0))[..., None]
    return geometry.convergence(calibrated), geometry.density(calibrated)


def lens_kernels(
    lenses: TracerSample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> FloatArray:
    """Return the kernels of the lenses' counts: linear bias, and magnification."""
    counts = per_bin(parameters, "bias", lenses.bins)[..., None] * geometry.density(mass)
    magnification = per_bin(parameters, "magnification", lenses.bins, 0.0)[..., None]
    if not np.any(magnification):
        return counts
    return counts + magnification * geometry.convergence(mass)
