"""Interpolation in the table that tools/matter_table.py makes with CAMB."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline, RectBivariateSpline

from phenoz.arrays import FloatArray

OMEGA_M = 0.315
#: In km/s/Mpc.
H0 = 67.0


def comoving_distance(z: ArrayLike) -> FloatArray:
    """Return the comoving distance in Mpc, for 0 <= z <= 1100."""
    return _spline("z_distance", "comoving_distance")(np.log1p(z))


def hubble_distance(z: ArrayLike) -> FloatArray:
    """Return c / H(z) in Mpc, the derivative of the comoving distance."""
    return _spline("z_distance", "hubble_distance")(np.log1p(z))


def growth(z: ArrayLike) -> FloatArray:
    """Return the linear growth factor, 1 at z = 0. Beyond z = 6 it falls as 1 / (1 + z)."""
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
    with files(__package__).joinpath("table.npz").open("rb") as file, np.load(file) as table:
        return dict(table)


@cache
def _spline(redshifts: str, values: str) -> CubicSpline:
    return CubicSpline(np.log1p(_table()[redshifts]), _table()[values])


@cache
def _power_spline() -> RectBivariateSpline:
    table = _table()
    return RectBivariateSpline(np.log1p(table["z"]), np.log(table["k"]), table["ln_power"])
