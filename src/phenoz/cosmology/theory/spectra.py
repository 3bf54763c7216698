"""The tables that hold all that depends on cosmology, their grids, and what gives them.

Distances, growth and power are tabulated at a few redshifts, the nodes. `Spectra` is any source of
such tables: CAMB, an emulator, or the one bundled cosmology. Lengths are in Mpc/h.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import Parameters
from phenoz.nz import RedshiftDistribution

HUBBLE_DISTANCE = 2997.92458
ELL_MAX = 40_000
N_NODES, N_ELL, N_K, N_LOOPS = 40, 90, 168, 8

# l + 1/2 and k share one logarithmic step, so that k = (l + 1/2) / distance is a slice of K.
LOG_STEP = float(np.log((ELL_MAX + 0.5) / 1.5) / (N_ELL - 1))
ELL = 1.5 * np.exp(LOG_STEP * np.arange(N_ELL)) - 0.5
K = 3e-5 * np.exp(LOG_STEP * np.arange(N_K))

_LOWEST_NODE, _NODE_SOFTENING = 0.005, 0.1


def node_coordinate(z: FloatArray) -> FloatArray:
    """Return the function of redshift `z` in which the nodes are evenly spaced, in its shape."""
    return np.log(z + _NODE_SOFTENING)


def redshift_nodes(z_max: float) -> FloatArray:
    """Return the redshifts of tables that end at `z_max`, of shape (nodes,)."""
    ends = node_coordinate(np.array([_LOWEST_NODE, z_max]))
    return np.exp(np.linspace(ends[0], ends[1], N_NODES)) - _NODE_SOFTENING


def highest_redshift(distribution: RedshiftDistribution) -> float:
    """Return the upper edge of the last interval of `distribution` that holds any mass."""
    return float(distribution.z_edges[np.flatnonzero(distribution.mass.any(axis=0))[-1] + 1])


def z_max_for(sources: RedshiftDistribution | None, lenses: RedshiftDistribution | None) -> float:
    """Return a `z_max` that holds the samples, with room for shifts.

    Parameters
    ----------
    sources, lenses
        Each sample's n(z), or None.

    Returns
    -------
    float
        A whole number plus 0.1, and at least 2.1, so that similar samples can share an
        emulator.
    """
    tops = [highest_redshift(sample) for sample in (sources, lenses) if sample is not None]
    return round(float(np.ceil(max([2.0, *tops]) - 0.02)) + 0.1, 1)


@dataclass(frozen=True, eq=False)
class Tables:
    """A batch of cosmologies, at the redshift nodes.

    Attributes
    ----------
    omega_m, sigma8
        Shape (batch,).
    distance, expansion, growth
        Shape (batch, nodes): comoving distance, H / H0, and linear growth, which is 1 today.
    power
        Shape (batch, nodes, multipoles): the nonlinear P((l + 1/2) / distance, z) at `ELL`.
    loops
        Shape (batch, 8, wavenumbers): the one-loop spectra of alignments today, at `K`.
    """

    omega_m: FloatArray
    sigma8: FloatArray
    distance: FloatArray
    expansion: FloatArray
    growth: FloatArray
    power: FloatArray
    loops: FloatArray

    @classmethod
    def unpack(cls, rows: FloatArray, omega_m: FloatArray, sigma8: FloatArray) -> Self:
        """Undo `pack`, for a batch of cosmologies.

        Parameters
        ----------
        rows
            Shape (batch, numbers).
        omega_m, sigma8
            Shape (batch,).

        Returns
        -------
        Tables
            One for each row.
        """
        background, power, loops = np.split(rows, [3 * N_NODES, (3 + N_ELL) * N_NODES], axis=1)
        distance, expansion, growth = np.exp(background).reshape(-1, 3, N_NODES).swapaxes(0, 1)
        ratios = loops.reshape(-1, N_LOOPS, N_K)
        torque = np.exp(ratios[:, :1])
        spectra = ratios * torque
        spectra[:, :1] = torque
        power = np.exp(power).reshape(-1, N_NODES, N_ELL)
        return cls(omega_m, sigma8, distance, expansion, growth, power, spectra)


def pack(background: FloatArray, log_power: FloatArray, loops: FloatArray) -> FloatArray:
    """Return one cosmology's tables as a row of numbers that vary slowly with its parameters.

    Parameters
    ----------
    background
        Shape (3, nodes): distance, expansion and growth.
    log_power
        Shape (nodes, multipoles): the natural logarithm of `Tables.power`.
    loops
        Shape (8, wavenumbers). Some change sign, so they are kept as ratios to the first, which
        is positive.

    Returns
    -------
    ndarray
        Shape (numbers,).
    """
    parts = [np.log(background), log_power, np.log(loops[0]), loops[1:] / loops[0]]
    return np.concatenate([part.ravel() for part in parts])


class Spectra(Protocol):
    """A source of the tables of distance, growth and power, such as CAMB or an emulator."""

    @property
    def nonlinear(self) -> str:
        """The model of nonlinear power."""

    @property
    def z_max(self) -> float:
        """The redshift of the last node."""

    def tables(self, parameters: Parameters) -> Tables:
        """Return the tables of distance, growth and power.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,).

        Returns
        -------
        Tables
            A batch, or one if the cosmological parameters are all scalars.
        """

    def amplitudes(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return all three measures of the amplitude of the power spectrum.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,). They have one of `a_s` and
            `s8`.

        Returns
        -------
        dict
            `a_s`, `sigma8` and `s8`, each of shape (batch or 1,).
        """


@dataclass(frozen=True)
class FixedSpectra:
    """The tables of one bundled cosmology, whatever the cosmological parameters.

    It needs no extra, and serves Limber's approximation and NLA alignments up to `z_max`.
    """

    z_max: float
    nonlinear: str = "halofit"

    def tables(self, parameters: Parameters) -> Tables:
        """Return the one cosmology's tables, with no one-loop spectra and an unknown sigma8."""
        return self._tables

    def amplitudes(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return none: the bundled table does not record them."""
        return {}

    @cached_property
    def _tables(self) -> Tables:
        z, h = redshift_nodes(self.z_max), matter.H0 / 100
        distance = matter.comoving_distance(z)
        return Tables(
            omega_m=np.array([matter.OMEGA_M]),
            sigma8=np.array([np.nan]),
            distance=distance[None] * h,
            expansion=HUBBLE_DISTANCE / (matter.hubble_distance(z)[None] * h),
            growth=matter.growth(z)[None],
            power=matter.power((ELL + 0.5) / distance[:, None], z[:, None])[None] * h**3,
            loops=np.zeros((1, N_LOOPS, N_K)),
        )
