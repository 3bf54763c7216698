"""The variance of galaxy density between fields, in shells of redshift, from theory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import sparse, special

from phenoz import matter
from phenoz.arrays import FloatArray, IntArray
from phenoz.nz import midpoints, share_below
from phenoz.uncertainty.factored import one_hot

#: Shells this thick are nearly independent. The edges are those of the DES code.
SHELL_WIDTH, SHELL_OFFSET = 0.05, 0.01
FULL_SKY_DEG2 = 4 * np.pi * np.degrees(1) ** 2
#: Where the power spectrum is sampled, in units of one over a cylinder's radius or half-length.
_NODES = np.geomspace(1e-3, 300, 56)
_LOG_K = np.linspace(-14, 10, 160)


def shell_edges(z_top: float) -> FloatArray:
    """Return the edges of redshift shells from 0 to beyond `z_top`, of shape (shells + 1,)."""
    edges = SHELL_OFFSET + SHELL_WIDTH * np.arange(int(z_top / SHELL_WIDTH) + 2)
    return np.append(0, edges[1:])


def in_shells(z_edges: FloatArray) -> sparse.csr_array:
    """Return the share of each interval of a grid that lies in each shell.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,): the grid.

    Returns
    -------
    scipy.sparse.csr_array
        Shape (n_z, shells); rows sum to one.
    """
    below = share_below(z_edges, shell_edges(z_edges[-1])[1:-1])
    return sparse.csr_array(np.diff(below.round(9), axis=1, prepend=0, append=1))


def nearest_shell(z_edges: FloatArray) -> sparse.csr_array:
    """Return the matrix that puts each whole interval in the shell that holds its centre.

    Parameters
    ----------
    z_edges
        Shape (n_z + 1,): the grid.

    Returns
    -------
    scipy.sparse.csr_array
        Shape (n_z, shells); rows sum to one.
    """
    edges = shell_edges(z_edges[-1])
    return one_hot(np.searchsorted(edges[1:-1], midpoints(z_edges)), len(edges) - 1)


def matter_variance(z_low: FloatArray, z_high: FloatArray, area_deg2: float) -> FloatArray:
    """Return the variance of the mean matter overdensity in a round field, between redshifts.

    Each shell is a cylinder, and the non-linear power is integrated over its window both across and
    along the line of sight, without Limber's approximation.

    Parameters
    ----------
    z_low, z_high
        Shape (shells,): where each starts and ends.
    area_deg2
        The field's area in square degrees. The whole sky, or more, has no variance.

    Returns
    -------
    FloatArray
        Shape (shells,), dimensionless.
    """
    if area_deg2 >= FULL_SKY_DEG2:
        return np.zeros(len(z_low))
    z = (z_low + z_high) / 2
    radius = matter.comoving_distance(z) * np.radians(np.sqrt(area_deg2 / np.pi))
    half_length = (matter.comoving_distance(z_high) - matter.comoving_distance(z_low)) / 2
    across, along = _NODES / radius[:, None], _NODES / half_length[:, None]
    log_k = np.log(across[:, :, None] ** 2 + along[:, None, :] ** 2) / 2
    spectra = np.log(matter.power(np.exp(_LOG_K), z[:, None]))
    power = np.exp([np.interp(k, _LOG_K, row) for k, row in zip(log_k, spectra, strict=True)])
    integral = power @ _node_weights(_top_hat) @ _node_weights(_disc)
    return integral / (2 * np.pi**2 * radius**2 * half_length)


@lru_cache(maxsize=256)
def shell_covariance(z_top: float, area_deg2: float) -> FloatArray:
    """Return the covariance of the matter overdensity between the shells of a round field.

    Parameters
    ----------
    z_top
        The redshift that the shells must reach, as for `shell_edges`.
    area_deg2
        The field's area in square degrees. The whole sky, or more, has no variance.

    Returns
    -------
    FloatArray
        Shape (shells, shells), dimensionless and read-only. Only adjacent shells are correlated.
    """
    edges = shell_edges(z_top)
    depth = np.diff(matter.comoving_distance(edges))
    single = matter_variance(edges[:-1], edges[1:], area_deg2)
    # The variance of two shells together gives their covariance.
    double = matter_variance(edges[:-2], edges[2:], area_deg2) * (depth[:-1] + depth[1:]) ** 2
    of_column = single * depth**2
    adjacent = (double - of_column[:-1] - of_column[1:]) / (2 * depth[:-1] * depth[1:])
    limit = np.sqrt(single[:-1] * single[1:]) / 2  # Keeps the matrix positive definite.
    adjacent = np.clip(adjacent, 0, limit)
    covariance = np.diag(single) + np.diag(adjacent, 1) + np.diag(adjacent, -1)
    covariance.flags.writeable = False
    return covariance


@dataclass(frozen=True, eq=False)
class Fields:
    """The deep fields, far enough apart to be independent.

    Attributes
    ----------
    index
        Shape (galaxies,): each deep galaxy's field, from 0.
    area_deg2
        Shape (fields,), in square degrees; infinite for galaxies drawn from the whole sky.
    bias
        The galaxies' linear bias.
    """

    index: IntArray
    area_deg2: FloatArray
    bias: float

    def covariances(self, z_top: float) -> FloatArray:
        """Return the galaxy overdensity's covariance to `z_top`: (fields, shells, shells)."""
        matrices = [shell_covariance(float(z_top), float(area)) for area in self.area_deg2]
        return self.bias**2 * np.array(matrices)

    def combined_variance(self, z_top: float, weight: FloatArray) -> FloatArray:
        """Return the variance of overdensity in a sample that spans the fields.

        Parameters
        ----------
        z_top
            The redshift that the shells must reach.
        weight
            Shape (galaxies,): each one's weight in the sample, in any unit.

        Returns
        -------
        FloatArray
            Shape (shells,): the fields' variances, weighted by their squared shares of the sample.
        """
        share = np.bincount(self.index, weight, len(self.area_deg2)) / weight.sum()
        return share**2 @ np.diagonal(self.covariances(z_top), axis1=1, axis2=2)


def _disc(x: FloatArray) -> FloatArray:
    return x * (2 * special.j1(x) / x) ** 2


def _top_hat(x: FloatArray) -> FloatArray:
    return np.sinc(x / np.pi) ** 2


@cache
def _node_weights(window: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """Return the weights that integrate an oscillating `window` times a smooth function."""
    edges = np.union1d(np.geomspace(1e-6, 1, 400), np.arange(1, _NODES[-1], 0.02))
    x = midpoints(edges)
    place = np.interp(np.log(x), np.log(_NODES), np.arange(len(_NODES)))
    hats = np.maximum(1 - np.abs(place - np.arange(len(_NODES))[:, None]), 0)
    return hats @ (window(x) * np.diff(edges))
