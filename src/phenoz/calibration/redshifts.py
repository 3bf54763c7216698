"""Point redshifts and whole p(z) of deep galaxies, as mass on one grid.

Where several catalogues give redshifts, `merge` takes the best and `quality` tests each.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.nz import ONE_SIGMA_QUANTILES, midpoints

#: Catalogues mark a failed redshift with 9, 9.99 or 99, and no survey galaxy is so far.
HIGHEST_REDSHIFT = 9.0
NO_CATALOG = -1
#: A photo-z further than this from the spectrum, over 1 + z, is an outlier.
OUTLIER = 0.1


def redshift_grid(z_top: float, step: float, *, first_edge: float = 0.0) -> FloatArray:
    """Return even edges whose last interval is centred beyond `z_top`.

    Parameters
    ----------
    z_top
        The highest redshift that the grid must hold.
    step
        The width of an interval.
    first_edge
        Where the grid starts.

    Returns
    -------
    FloatArray
        Shape (n_z + 1,).
    """
    return first_edge + step * np.arange(int((z_top - first_edge) / step + 0.5) + 2)


@dataclass(frozen=True, eq=False)
class Redshifts:
    """What is known of each deep galaxy's redshift.

    Attributes
    ----------
    z_edges
        Shape (n_z + 1,).
    point
        Shape (galaxies,): the best single value, NaN where unknown.
    mass
        Sparse, of shape (galaxies, n_z). A row sums to one, or is empty where unknown.
    """

    z_edges: FloatArray
    point: FloatArray
    mass: sparse.csr_array

    @classmethod
    def from_points(cls, z: FloatArray, z_edges: FloatArray, *, linear: bool = True) -> Self:
        """Put point redshifts on a grid.

        Parameters
        ----------
        z
            Shape (galaxies,). NaN or a negative value is unknown.
        z_edges
            Shape (n_z + 1,), from `redshift_grid`.
        linear
            Share each redshift between the two nearest interval centres, which keeps its value as
            the mean even if the catalogue rounds redshifts to the grid's edges. Otherwise it is one
            count of a histogram, as in the DES scripts.

        Returns
        -------
        Redshifts
            With a row for every galaxy.

        Raises
        ------
        ValueError
            If a redshift lies beyond the last edge.
        """
        point = np.where(z >= 0, z, np.nan).astype(np.float64)
        galaxy = np.flatnonzero(np.isfinite(point))
        n_z = len(z_edges) - 1
        if np.any(point[galaxy] > z_edges[-1]):
            raise ValueError("the redshift grid must reach the highest redshift")
        if linear:
            place = np.interp(point[galaxy], midpoints(z_edges), np.arange(n_z))
        else:
            place = np.searchsorted(z_edges[1:-1], point[galaxy], side="right").astype(np.float64)
        below = place.astype(np.int64)
        share = np.concatenate([1 - (place - below), place - below])
        interval = np.concatenate([below, np.minimum(below + 1, n_z - 1)])
        places = np.array([np.tile(galaxy, 2), interval], dtype=np.int32)
        mass = sparse.csr_array((share, places), shape=(len(point), n_z))
        mass.eliminate_zeros()
        return cls(z_edges, point, mass)

    def with_points(self, z: FloatArray, z_top: float) -> Self:
        """Give point redshifts to some of the galaxies that have none.

        Parameters
        ----------
        z
            Shape (galaxies,), NaN for no change.
        z_top
            The grid is extended to hold this redshift, which must be the highest of `z` or more.

        Returns
        -------
        Redshifts
            A copy.
        """
        first, step = self.z_edges[0], self.z_edges[1] - self.z_edges[0]
        z_edges = max(self.z_edges, redshift_grid(z_top, step, first_edge=first), key=len)
        added, mass = self.from_points(np.where(self.known, np.nan, z), z_edges), self.mass.copy()
        mass.resize(added.mass.shape)
        return type(self)(z_edges, np.fmax(self.point, added.point), mass + added.mass)

    def with_densities(self, galaxy: IntArray, z: FloatArray, density: FloatArray) -> Self:
        """Give some galaxies a whole p(z) in place of a point.

        Parameters
        ----------
        galaxy
            Shape (chosen,): their indices.
        z
            Shape (nodes,), increasing.
        density
            Shape (chosen, nodes), with any normalisation. It is linear between the nodes.

        Returns
        -------
        Redshifts
            A copy, in which a chosen galaxy with no point redshift has the mean of its p(z) as one.
        """
        integrate = _integration_matrix(z, self.z_edges)
        rows = sparse.csr_array(density) @ integrate
        rows = sparse.diags_array(1 / rows.sum(axis=1)) @ rows
        n_galaxies = len(self.point)
        place = sparse.csr_array(
            (np.ones(len(galaxy)), (galaxy, np.arange(len(galaxy)))), (n_galaxies, len(galaxy))
        )
        untouched = sparse.diags_array(1 - place.sum(axis=1))
        mass = sparse.csr_array(untouched @ self.mass + place @ rows)
        point = self.point.copy()
        point[galaxy] = np.where(
            np.isnan(point[galaxy]), rows @ midpoints(self.z_edges), point[galaxy]
        )
        return type(self)(self.z_edges, point, mass)

    def with_unknown(self, count: int) -> Self:
        """Return a copy with `count` more galaxies at the end, which have no redshift."""
        mass = self.mass.copy()
        mass.resize((len(self.point) + count, mass.shape[1]))
        return type(self)(self.z_edges, np.append(self.point, np.full(count, np.nan)), mass)

    @property
    def known(self) -> BoolArray:
        """Whether each galaxy has a redshift, of shape (galaxies,)."""
        return np.isfinite(self.point)

    def moment(self, order: int) -> FloatArray:
        """Return each galaxy's mean of z to the power `order`, or zero where unknown."""
        return self.mass @ midpoints(self.z_edges) ** order

    def take(self, galaxy: IntArray) -> Self:
        """Return the redshifts of the galaxies whose indices are `galaxy`."""
        return type(self)(self.z_edges, self.point[galaxy], self.mass[galaxy])


def _integration_matrix(z: FloatArray, z_edges: FloatArray) -> sparse.csr_array:
    """Return the map from a piecewise linear density's nodes to its mass in each interval."""
    cuts = np.union1d(z, z_edges)
    cuts = cuts[(cuts >= max(z[0], z_edges[0])) & (cuts <= min(z[-1], z_edges[-1]))]
    centre, width = midpoints(cuts), np.diff(cuts)
    interval = np.searchsorted(z_edges[1:-1], centre)
    node = np.searchsorted(z[1:-1], centre)
    upper = (centre - z[node]) / (z[node + 1] - z[node])
    return sparse.csr_array(
        (
            np.concatenate([width * (1 - upper), width * upper]),
            (np.concatenate([node, node + 1]), np.tile(interval, 2)),
        ),
        shape=(len(z), len(z_edges) - 1),
    )


def merge(z: FloatArray, allowed: BoolArray | bool = True) -> tuple[FloatArray, IntArray]:
    """Take each galaxy's redshift from the best catalogue that has one.

    Parameters
    ----------
    z
        Shape (galaxies, catalogues), best first, with NaN where a catalogue has none.
    allowed
        Which of those may be used; it broadcasts against `z`.

    Returns
    -------
    best : FloatArray
        Shape (galaxies,): the redshift, or NaN.
    source : IntArray
        Shape (galaxies,): its catalogue from 0, or `NO_CATALOG`.
    """
    best, source = np.full(len(z), np.nan), np.full(len(z), NO_CATALOG)
    usable = np.isfinite(z) & allowed
    for index in reversed(range(z.shape[1])):
        best[usable[:, index]], source[usable[:, index]] = z[usable[:, index], index], index
    return best, source


@dataclass(frozen=True)
class Quality:
    """A catalogue's error against spectra, (z_phot - z_spec) / (1 + z_spec).

    Attributes
    ----------
    matches
        The number of galaxies that have both.
    bias, sigma68
        The error's median, and the half-width of its central 68%.
    outlier_rate
        The share whose error is beyond `OUTLIER`.
    """

    matches: int
    bias: float
    sigma68: float
    outlier_rate: float


def quality(photo_z: FloatArray, spec_z: FloatArray) -> Quality | None:
    """Compare a catalogue with spectra.

    Parameters
    ----------
    photo_z, spec_z
        Shape (galaxies,), NaN where unknown.

    Returns
    -------
    Quality or None
        None if no galaxy has both.
    """
    error = (photo_z - spec_z) / (1 + spec_z)
    error = error[np.isfinite(error)]
    if not error.size:
        return None
    low, high, median = np.quantile(error, [*ONE_SIGMA_QUANTILES, 0.5]).tolist()
    return Quality(error.size, median, (high - low) / 2, float(np.mean(np.abs(error) > OUTLIER)))
