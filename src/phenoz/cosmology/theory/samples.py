"""The source and lens samples, with their nuisance parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.theory.parameters import Parameters, per_bin, side_by_side
from phenoz.cosmology.theory.radial import Geometry, Grid
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.nz.moving import moved_mass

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
class Sample:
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
    sources: Sample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> tuple[FloatArray, FloatArray]:
    """Return the kernels of lensing and of alignments, each with its bin's shear calibration."""
    calibrated = mass * (1 + per_bin(parameters, "m", sources.bins, 0.0))[..., None]
    return geometry.convergence(calibrated), geometry.density(calibrated)


def lens_kernels(
    lenses: Sample, mass: FloatArray, geometry: Geometry, parameters: Parameters
) -> FloatArray:
    """Return the kernels of the lenses' counts: linear bias, and magnification."""
    counts = per_bin(parameters, "bias", lenses.bins)[..., None] * geometry.density(mass)
    magnification = per_bin(parameters, "magnification", lenses.bins, 0.0)[..., None]
    if not np.any(magnification):
        return counts
    return counts + magnification * geometry.convergence(mass)
