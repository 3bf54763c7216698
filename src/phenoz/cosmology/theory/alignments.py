"""Intrinsic alignments by tidal alignment and tidal torquing (TATT; Blazek et al. 2019).

The tidal alignment may follow the luminosities of a flux-limited sample's red galaxies (Krause,
Eifler and Blazek 2016), as in LSST's requirements document (arXiv:1809.01669).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import Parameters, column
from phenoz.cosmology.theory.spectra import ELL, LOG_STEP, N_ELL, N_K, N_LOOPS, K, Tables
from phenoz.errors import InputError

# The conventional amplitude, 5e-14 / (h^2 Msun / Mpc^3), times the critical density.
NORMALISATION = 0.013877
DEFAULT_PIVOT = 0.62

TORQUE_E, TORQUE_B, WEIGHTED_E, WEIGHTED_B, MIXED_E, MIXED_B, WEIGHTED_GI, TORQUE_GI = range(8)

_LOOP_K = np.geomspace(1e-5, 1e4, 512)
# Outside these wavenumbers the transforms ring, and the spectra are continued from inside.
_TRUSTED_K = (1e-3, 30.0)

# Above this redshift no alignment has been measured, and `ia_eta_high` adds to the evolution.
_HIGH_Z = 0.75
# The absolute magnitude, for h = 1, of the red galaxies whose amplitude is `ia_a1`.
_PIVOT_MAGNITUDE = -22.0
# Poggianti's (1997) k + e correction of an early-type galaxy in r, at z = 0, 0.2, ... 3.
_K_PLUS_E = (
    *(0.0, 0.01, 0.09, 0.45, 0.83, 0.92, 0.93, 0.84),
    *(0.59, 0.18, -0.23, -0.59, -0.91, -1.18, -1.42, -1.66),
)
_QUADRATURE = np.polynomial.legendre.leggauss(24)


@dataclass(frozen=True)
class EvolvingSchechter:
    """A Schechter function that evolves (Loveday et al. 2012).

    Attributes
    ----------
    density, slope, magnitude
        phi* today in (h/Mpc)³, alpha, and M* at z = 0.1 for h = 1.
    brightening, multiplying
        Q and P: the changes of M* and of phi*, in magnitudes for a unit of redshift.
    """

    density: float
    slope: float
    magnitude: float
    brightening: float
    multiplying: float

    def moment(self, z: FloatArray, faintest: FloatArray, beta: FloatArray | float) -> FloatArray:
        """Return the sum of (L / L_pivot)^beta over the galaxies in a unit of volume.

        Parameters
        ----------
        z
            Shape (nodes,).
        faintest
            Shape (batch or 1, nodes): the absolute magnitude that they must be brighter than.
        beta
            A number, or shape (batch or 1, 1).

        Returns
        -------
        ndarray
            Shape (batch or 1, nodes), in (h/Mpc)³.
        """
        knee = self.magnitude - self.brightening * (z - 0.1)
        lowest = 0.4 * np.log(10) * (knee - faintest)
        half = (np.log(np.exp(lowest) + 30) - lowest) / 2
        log_l = lowest[..., None] + half[..., None] * (1 + _QUADRATURE[0])
        power = np.asarray(self.slope + 1 + beta)[..., None]
        integral = half * (np.exp(power * log_l - np.exp(log_l)) @ _QUADRATURE[1])
        magnitudes = self.multiplying * z + beta * (_PIVOT_MAGNITUDE - knee)
        return self.density * 10 ** (0.4 * magnitudes) * integral


#: GAMA's, in the r band.
RED_GALAXIES = EvolvingSchechter(0.0111, -0.57, -20.34, 1.8, -1.2)
ALL_GALAXIES = EvolvingSchechter(0.0094, -1.23, -20.70, 0.7, 1.8)


@dataclass(frozen=True, eq=False)
class AlignmentPower:
    """The spectra of intrinsic shapes, in the shape and units of `Tables.power`.

    Attributes
    ----------
    gi
        That of matter with shapes.
    ee, bb
        Those of shapes with shapes, in E and B modes. NLA has no B modes, and `bb` is then
        None.
    """

    gi: FloatArray
    ee: FloatArray
    bb: FloatArray | None


def loop_spectra(linear_power: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """Return TATT's one-loop spectra today, by FAST-PT.

    Parameters
    ----------
    linear_power
        From k in h/Mpc to the linear P(k) today, in (Mpc/h)³.

    Returns
    -------
    ndarray
        Shape (8, wavenumbers), at `K`, in (Mpc/h)³.
    """
    integrals, power = _fast_pt(), linear_power(_LOOP_K)
    options = {"P_window": np.array([0.2, 0.2]), "C_window": 0.65}
    weighted_a, weighted_c, weighted_e, weighted_b = integrals.IA_ta(power, **options)
    torque_a, torque_b, mixed_e, mixed_b = integrals.IA_mix(power, **options)
    autos = [*integrals.IA_tt(power, **options), weighted_e, weighted_b, mixed_e, mixed_b]
    spectra = np.array([*autos, weighted_a + weighted_c, torque_a + torque_b])

    inside = np.clip(K, *_TRUSTED_K)
    loops = CubicSpline(np.log(_LOOP_K), spectra, axis=1)(np.log(inside))
    # The shapes' own spectra tend to constants on large scales; all else follows linear power.
    follow = linear_power(K) / linear_power(inside)
    loops[:WEIGHTED_GI] *= np.where(inside < K, follow, 1.0)
    loops[WEIGHTED_GI:] *= follow
    return loops


@cache
def _fast_pt() -> Any:
    from fastpt import FASTPT

    return FASTPT(_LOOP_K, n_pad=len(_LOOP_K))


def alignment_power(
    tables: Tables, z_nodes: FloatArray, parameters: Parameters
) -> AlignmentPower | None:
    """Return the spectra of alignments (Blazek et al. 2019, Eq 37-39).

    Parameters
    ----------
    tables
        A batch of cosmologies.
    z_nodes
        Shape (nodes,): their redshifts.
    parameters
        The theory's parameters, each a scalar or of shape (batch,).

    Returns
    -------
    AlignmentPower or None
        None if `ia_a1` and `ia_a2` are zero.
    """
    a1, a2, eta1, eta2, b_ta = (
        column(parameters, f"ia_{name}", 0.0)[:, None]
        for name in ("a1", "a2", "eta1", "eta2", "b_ta")
    )
    if not (a1.any() or a2.any()):
        return None
    evolution = (1 + z_nodes) / (1 + column(parameters, "ia_z0", DEFAULT_PIVOT)[:, None])
    unit = NORMALISATION * tables.omega_m[:, None] / tables.growth
    c1 = -a1 * unit * evolution**eta1 * _population_factor(tables.distance, z_nodes, parameters)
    linear = c1[..., None] * tables.power
    if not (a2.any() or b_ta.any()):
        return AlignmentPower(linear, c1[..., None] * linear, None)

    c2 = 5 * a2 * unit / tables.growth * evolution**eta2
    factors = _loop_factors(*np.broadcast_arrays(c1, b_ta * c1, c2))
    factors *= tables.growth[..., None, None] ** 4
    batch, nodes = factors.shape[:2]
    combined = (factors.reshape(batch, -1, N_LOOPS) @ tables.loops).reshape(batch, nodes, 3, N_K)
    gi, ee, bb = np.moveaxis(_at_multipoles(combined, tables.distance), 2, 0)
    return AlignmentPower(gi + linear, ee + c1[..., None] * linear, bb)


def _population_factor(distance: FloatArray, z: FloatArray, parameters: Parameters) -> FloatArray:
    """Return what multiplies the tidal alignment, with shape (batch or 1, nodes).

    Only red galaxies align, so it is their share of the sample times their mean (L / L_pivot)^beta.
    """
    beta, eta = (column(parameters, name, 0.0)[:, None] for name in ("ia_beta", "ia_eta_high"))
    factor = np.maximum((1 + z) / (1 + _HIGH_Z), 1) ** eta
    if "ia_mag_limit" not in parameters:
        if beta.any():
            raise InputError('"ia_beta" needs "ia_mag_limit", the sources\' faintest r magnitude')
        return factor
    correction = np.interp(z, np.linspace(0, 3, len(_K_PLUS_E)), _K_PLUS_E)
    modulus = 25 + 5 * np.log10(distance * (1 + z))
    faintest = column(parameters, "ia_mag_limit")[:, None] - modulus - correction
    return factor * RED_GALAXIES.moment(z, faintest, beta) / ALL_GALAXIES.moment(z, faintest, 0.0)


def _loop_factors(c1: FloatArray, c1_delta: FloatArray, c2: FloatArray) -> FloatArray:
    """Return each loop's factor in GI, EE and BB, with shape (batch, nodes, 3, loops)."""
    factors = np.zeros((*c1.shape, 3, N_LOOPS))
    gi, ee, bb = factors.transpose(2, 3, 0, 1)
    gi[WEIGHTED_GI], gi[TORQUE_GI] = c1_delta, c2
    ee[WEIGHTED_GI], ee[TORQUE_GI] = 2 * c1 * c1_delta, 2 * c1 * c2
    ee[TORQUE_E] = bb[TORQUE_B] = c2**2
    ee[WEIGHTED_E] = bb[WEIGHTED_B] = c1_delta**2
    ee[MIXED_E] = bb[MIXED_B] = 2 * c1_delta * c2
    return factors


def _at_multipoles(spectra: FloatArray, distance: FloatArray) -> FloatArray:
    """Interpolate (batch, nodes, spectra, K) to k = (l + 1/2) / distance, by cubics.

    All the multipoles of a node lie the same fraction of a step from the grid, and so share
    their four weights.
    """
    batch, nodes = spectra.shape[:2]
    place = np.broadcast_to(np.log((ELL[0] + 0.5) / (distance * K[0])) / LOG_STEP, (batch, nodes))
    start = np.clip(place.astype(np.intp), 1, N_K - N_ELL - 2)
    t = place - start
    outer, inner = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    weights = np.stack([outer * (2 - t), inner * (t - 1), -inner * t, outer * (t + 1)], axis=-1)
    windows = sliding_window_view(spectra, N_ELL + 3, axis=-1)
    near = windows[np.arange(batch)[:, None], np.arange(nodes), :, start - 1]
    return (weights[:, :, None, None] @ sliding_window_view(near, N_ELL, axis=-1))[..., 0, :]
