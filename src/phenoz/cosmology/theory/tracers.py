"""The radial kernels of sources and lenses, with their nuisance parameters.

An n(z) has any modes added, and is shifted and stretched onto one grid of redshift (Giannini et al.
2025, Eq 12-15). The geometry of a cosmology then turns it into density and lensing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.theory.parameters import Parameters, per_bin, side_by_side
from phenoz.cosmology.theory.spectra import (
    HUBBLE_DISTANCE,
    N_NODES,
    Tables,
    node_coordinate,
    redshift_nodes,
)
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution, moved_mass, moved_slopes

_STEP, _FINEST_STEP = 0.01, 0.002
_STEPS_PER_SIGMA = 4
_TAIL_START, _TAIL_STEP = 3.0, 0.05
# A last interval is a pile-up if it is this much denser than its neighbour, yet holds little.
_PILE_UP_CONTRAST, _PILE_UP_MASS = 5.0, 0.05
_PILE_UP_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class Grid:
    """The intervals of the redshift integrals.

    Attributes
    ----------
    z_nodes
        Shape (nodes,): the redshifts of the tables.
    z_edges, z_mid
        Shapes (intervals + 1,) and (intervals,).
    spline
        Shape (intervals, nodes): interpolates from the nodes to `z_mid`.
    """

    z_nodes: FloatArray
    z_edges: FloatArray
    z_mid: FloatArray
    spline: FloatArray

    @classmethod
    def from_samples(cls, z_max: float, samples: list[RedshiftDistribution]) -> Self:
        """Return a grid to `z_max` that resolves the `samples`, and is coarser in their tail."""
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
    """The grid in a batch of cosmologies. Each array has shape (batch, 1, intervals).

    Attributes
    ----------
    distance, depth
        The comoving distance to each interval, and its comoving length, in Mpc/h.
    lensing
        3/2 Omega_m (H0/c)² distance / a, in h/Mpc.
    """

    distance: FloatArray
    depth: FloatArray
    lensing: FloatArray

    @classmethod
    def from_tables(cls, tables: Tables, grid: Grid) -> Self:
        """Interpolate the `tables` onto the `grid`."""
        distance = (tables.distance / grid.z_nodes) @ grid.spline.T * grid.z_mid
        depth = (HUBBLE_DISTANCE / tables.expansion) @ grid.spline.T * np.diff(grid.z_edges)
        lensing = 1.5 * tables.omega_m[:, None] / HUBBLE_DISTANCE**2 * distance * (1 + grid.z_mid)
        return cls(distance[:, None], depth[:, None], lensing[:, None])

    def density(self, mass: FloatArray) -> FloatArray:
        """Return a sample's probability per unit comoving distance.

        Parameters
        ----------
        mass
            Shape (batch or 1, bins, intervals): the probability in each interval of the grid.

        Returns
        -------
        ndarray
            Shape (batch, bins, intervals), in h/Mpc.
        """
        return mass / self.depth

    def convergence(self, mass: FloatArray) -> FloatArray:
        """Return the convergence of a sample per unit comoving distance of overdensity.

        Parameters
        ----------
        mass
            Shape (batch or 1, bins, intervals): the probability in each interval of the grid.

        Returns
        -------
        ndarray
            Shape (batch, bins, intervals), in h/Mpc.
        """
        behind = _sum_from_end(mass) - self.distance * _sum_from_end(mass / self.distance)
        return self.lensing * behind


def _sum_from_end(values: FloatArray) -> FloatArray:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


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
        """Return an n(z) with the modes added.

        Parameters
        ----------
        mass
            Shape (batch or 1, bins, n_z): the probability in each interval.
        parameters
            They include the amplitudes, each a scalar or of shape (batch,).

        Returns
        -------
        ndarray
            Shape (batch or 1, bins, n_z). It is not normalised again after clipping.
        """
        amplitudes = side_by_side(parameters, self.names, 0.0)
        mass = mass + np.tensordot(amplitudes, self.decoder, 1)
        return np.maximum(mass, 0) if self.clip else mass


@dataclass(frozen=True, eq=False)
class TracerSample:
    """Some bins of the sources or of the lenses.

    Attributes
    ----------
    kind
        "source" or "lens".
    distribution
        The n(z) of all the sample's bins.
    bins
        Those in use, counted from 0.
    modes
        What is added to the n(z), if anything.
    """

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
        """Return the n(z) of the bins in use, with its modes, shifted and stretched.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,).
        grid
            The intervals to put it on.
        replacement
            Shape (batch or 1, all the bins, n_z): what to use in place of the sample's own
            mass.

        Returns
        -------
        ndarray
            Shape (batch or 1, bins, intervals): the probability in each interval of the grid.
        """
        mass, shift, stretch = self._unmoved(parameters, replacement)
        return moved_mass(self.z_edges, mass, shift, stretch, grid.z_edges)

    def mass_slopes(self, parameters: Parameters, grid: Grid) -> FloatArray:
        """Return the derivatives of `mass`, in each bin, by that bin's own n(z).

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.
        grid
            The intervals to put it on.

        Returns
        -------
        ndarray
            Shape (n_z, bins, intervals).
        """
        mass, shift, stretch = (each[0] for each in self._unmoved(parameters, None))
        each_bin = zip(mass, shift, stretch, strict=True)
        slopes = np.stack([moved_slopes(self.z_edges, *each, grid.z_edges) for each in each_bin], 1)
        return slopes * (mass.T > 0)[..., None] if self.modes and self.modes.clip else slopes

    def _unmoved(
        self, parameters: Parameters, replacement: FloatArray | None
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the n(z) of the bins in use, with its modes, and their shifts and stretches."""
        mass = self.distribution.mass[None] if replacement is None else replacement
        if self.modes is not None:
            mass = self.modes.added_to(mass, parameters)
        shift = per_bin(parameters, f"{self.kind}_shift", self.bins, 0.0)
        stretch = per_bin(parameters, f"{self.kind}_stretch", self.bins, 1.0)
        if not np.all(stretch > 0):
            raise InputError(f"a {self.kind} stretch is {stretch.min()}: it must be positive")
        return mass[:, self.bins], shift, stretch


def source_kernels(
    sources: TracerSample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> tuple[FloatArray, FloatArray]:
    """Return the kernels of the sources' shapes, each with its bin's shear calibration.

    Parameters
    ----------
    sources
        The bins in use.
    mass
        Shape (batch or 1, bins, intervals): the probability in each interval of the grid.
    geometry
        The cosmologies.
    parameters
        The theory's parameters, each a scalar or of shape (batch,).

    Returns
    -------
    lensing, density : ndarray
        Shape (batch, bins, intervals), in h/Mpc. The second is the kernel of alignments.
    """
    calibrated = mass * (1 + per_bin(parameters, "m", sources.bins, 0.0))[..., None]
    return geometry.convergence(calibrated), geometry.density(calibrated)


def lens_kernels(
    lenses: TracerSample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> FloatArray:
    """Return the kernels of the lenses' counts: linear bias, and magnification.

    Parameters
    ----------
    lenses
        The bins in use.
    mass
        Shape (batch or 1, bins, intervals): the probability in each interval of the grid.
    geometry
        The cosmologies.
    parameters
        The theory's parameters, each a scalar or of shape (batch,).

    Returns
    -------
    ndarray
        Shape (batch, bins, intervals), in h/Mpc.
    """
    counts = per_bin(parameters, "bias", lenses.bins)[..., None] * geometry.density(mass)
    magnification = per_bin(parameters, "magnification", lenses.bins, 0.0)[..., None]
    if not np.any(magnification):
        return counts
    return counts + magnification * geometry.convergence(mass)
