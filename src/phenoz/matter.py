"""Distances, growth and the matter power spectrum at one fixed cosmology.

It is flat LCDM with h = 0.67, Omega_m = 0.315, Omega_b = 0.045, A_s = 2.1e-9, n_s = 0.96 and
massless neutrinos. Lengths are comoving Mpc, with no factor of h. Values are interpolated in
matter.npz, which tools/matter_table.py makes with CAMB.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline, RectBivariateSpline

from phenoz.arrays import FloatArray

__all__ = ["H0", "OMEGA_M", "comoving_distance", "growth", "hubble_distance", "power"]


OMEGA_M = 0.315
#: In km/s/Mpc.
H0 = 67.0


def comoving_distance(z: ArrayLike) -> FloatArray:
    """Return the comoving distance along the line of sight.

    Parameters
    ----------
    z
        Redshifts from 0 to 1100, of any shape.

    Returns
    -------
    FloatArray
        Of the same shape, in Mpc.
    """
    return _spline("z_distance", "comoving_distance")(np.log1p(z))


def hubble_distance(z: ArrayLike) -> FloatArray:
    """Return c / H(z), the derivative of the comoving distance with redshift.

    Parameters
    ----------
    z
        Redshifts from 0 to 1100, of any shape.

    Returns
    -------
    FloatArray
        Of the same shape, in Mpc.
    """
    return _spline("z_distance", "hubble_distance")(np.log1p(z))


def growth(z: ArrayLike) -> FloatArray:
    """Return the linear growth factor.

    Parameters
    ----------
    z
        Redshifts of any shape. Beyond z = 6 the growth falls as 1 / (1 + z).

    Returns
    -------
    FloatArray
        Of the same shape; 1 at z = 0.
    """
    inside = np.minimum(z, _table()["z"][-1])
    return _spline("z", "growth")(np.log1p(inside)) * (1 + inside) / np.add(1, z)


def power(k: ArrayLike, z: ArrayLike) -> FloatArray:
    """Return the non-linear (halofit) matter power spectrum in Mpc^3.

    Parameters
    ----------
    k
        In 1/Mpc. Outside 1e-4 to 100 the spectrum continues as a power law, so P(0) = 0.
    z
        Broadcasts against `k`. Beyond z = 6 the spectrum scales as the square of the growth.

    Returns
    -------
    FloatArray
        Of the broadcast shape.
    """
    table, spline = _table(), _power_spline()
    with np.errstate(divide="ignore"):
        ln_k = np.log(np.asarray(k, dtype=np.float64))
    z_inside = np.minimum(z, table["z"][-1])
    ln_k, ln_1pz = np.broadcast_arrays(ln_k, np.log1p(z_inside))
    ln_k_inside = np.clip(ln_k, *np.log(table["k"][[0, -1]]))
    ln_power = spline.ev(ln_1pz, ln_k_inside)
    outside = ln_k != ln_k_inside
    slope = spline.ev(ln_1pz[outside], ln_k_inside[outside], dy=1)
    ln_power[outside] += slope * (ln_k[outside] - ln_k_inside[outside])
    return np.exp(ln_power) * ((1 + z_inside) / np.add(1, z)) ** 2


@cache
def _table() -> dict[str, FloatArray]:
    with np.load(Path(__file__).with_suffix(".npz")) as table:
        return dict(table)


@cache
def _spline(redshifts: str, values: str) -> CubicSpline:
    return CubicSpline(np.log1p(_table()[redshifts]), _table()[values])


@cache
def _power_spline() -> RectBivariateSpline:
    table = _table()
    return RectBivariateSpline(np.log1p(table["z"]), np.log(table["k"]), table["ln_power"])
