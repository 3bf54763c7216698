"""Intrinsic alignments by tidal alignment and tidal torquing (TATT; Blazek et al. 2019)."""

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

# The conventional amplitude, 5e-14 / (h^2 Msun / Mpc^3), times the critical density.
NORMALISATION = 0.013877
DEFAULT_PIVOT = 0.62

TORQUE_E, TORQUE_B, WEIGHTED_E, WEIGHTED_B, MIXED_E, MIXED_B, WEIGHTED_GI, TORQUE_GI = range(8)

_LOOP_K = np.geomspace(1e-5, 1e4, 512)
# Outside these wavenumbers the transforms ring, and the spectra are continued from inside.
_TRUSTED_K = (1e-3, 30.0)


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
    c1 = -a1 * unit * evolution**eta1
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
    return np.einsum("bzstl,bzt->bzsl", sliding_window_view(near, N_ELL, axis=-1), weights)
