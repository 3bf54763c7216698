"""A photo-z catalogue's bias and scatter against spectra (Giannini et al. 2025, Section 4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.redshifts import OUTLIER
from phenoz.nz import midpoints
from phenoz.uncertainty.factored import one_hot, scale_rows

MAGNITUDE_STEP, REDSHIFT_STEP = 0.5, 0.2
MIN_MATCHES = 10
BOOTSTRAPS = 1000
#: With more matches than this, the bootstraps' mean is the plain standard deviation.
BOOTSTRAPPED_MATCHES = 1000
#: The scatter, over 1 + z, given to a catalogue that no spectra test.
ASSUMED_SCATTER = 0.01


@dataclass(frozen=True, eq=False)
class BiasMap:
    """A catalogue's errors, in cells of magnitude and photo-z.

    Attributes
    ----------
    magnitude_edges, z_edges
        Shapes (magnitudes + 1,) and (redshifts + 1,). The outer cells take what lies beyond.
    matches
        Shape (magnitudes, redshifts): the number of galaxies with spectra.
    bias, scatter
        Of that shape too: the median and the standard deviation of photo-z less spectroscopic
        redshift, not divided by 1 + z.
    measured
        Whether spectra gave those. If not, there is no bias, and the scatter is 0.01 (1 + z).
    by_cell
        Whether there were enough to measure cells, and not just the catalogue as a whole.
    mean
        Of the shape of `bias`: the mean difference, in cells that were measured by their own
        matches, and NaN in the others. None stands for no such cell.
    """

    magnitude_edges: FloatArray
    z_edges: FloatArray
    matches: IntArray
    bias: FloatArray
    scatter: FloatArray
    measured: bool
    by_cell: bool
    mean: FloatArray | None = None

    def cell(self, magnitude: FloatArray, photo_z: FloatArray) -> IntArray:
        """Find each galaxy's cell.

        Parameters
        ----------
        magnitude, photo_z
            Shape (galaxies,). A NaN magnitude counts as the faintest.

        Returns
        -------
        IntArray
            Shape (galaxies,): indices into the flattened `bias` and `scatter`.
        """
        return _cell(magnitude, photo_z, self.magnitude_edges, self.z_edges)

    def corrected(self, magnitude: FloatArray, photo_z: FloatArray) -> FloatArray:
        """Subtract the bias from photometric redshifts.

        Parameters
        ----------
        magnitude, photo_z
            Shape (galaxies,). A NaN magnitude counts as the faintest.

        Returns
        -------
        FloatArray
            Shape (galaxies,). No redshift is moved below 0, and stars, at 0, stay there.
        """
        bias = self.bias.ravel()[self.cell(magnitude, photo_z)]
        return np.where(photo_z > 0, np.maximum(photo_z - bias, 0), photo_z)


def measure_bias(magnitude: FloatArray, photo_z: FloatArray, spec_z: FloatArray) -> BiasMap:
    """Compare a catalogue's redshifts with spectra.

    A cell with under ten matches copies the nearest that has them, unless most of that cell's are
    outliers: their bias is true of those bright galaxies, and not of the faint ones beside. If no
    cell has ten, the catalogue's matches are pooled.

    The bias is the median difference, and the scatter is the mean standard deviation of 1,000
    bootstrap samples. A cell is copied only if its bias is under 0.1 (1 + z). With under ten
    matches in all, the catalogue gets no bias and a scatter of 0.01 (1 + z). Such a catalogue, like
    a pooled one, errs as a whole by its scatter.

    Parameters
    ----------
    magnitude
        Shape (galaxies,), in one band.
    photo_z, spec_z
        Shape (galaxies,); not finite where unknown.

    Returns
    -------
    BiasMap
        With a bias and a scatter in every cell.
    """
    known = np.isfinite(photo_z) & (photo_z > 0)
    magnitude, photo_z, difference = magnitude[known], photo_z[known], (photo_z - spec_z)[known]
    edges = _edges(magnitude, MAGNITUDE_STEP), _edges(np.append(photo_z, 0), REDSHIFT_STEP)
    shape = (len(edges[0]) - 1, len(edges[1]) - 1)
    tested = np.isfinite(difference)
    cell, difference = _cell(magnitude, photo_z, *edges)[tested], difference[tested]
    matches = np.bincount(cell, minlength=shape[0] * shape[1])
    z = np.tile(midpoints(edges[1]), shape[0])
    bias, scatter, rng = np.zeros(len(z)), ASSUMED_SCATTER * (1 + z), np.random.default_rng(0)
    good, mean = matches >= MIN_MATCHES, np.full(len(z), np.nan)
    for index in np.flatnonzero(good):
        values = difference[cell == index]
        bias[index], mean[index] = np.median(values), values.mean()
        if len(values) <= BOOTSTRAPPED_MATCHES:
            values = rng.choice(values, (BOOTSTRAPS, len(values)))
        scatter[index] = np.std(values, axis=-1, ddof=1).mean()

    donors = np.flatnonzero(good & (np.abs(bias) < OUTLIER * (1 + z)))
    if len(donors):
        place = np.column_stack(np.unravel_index(np.arange(len(z)), shape))
        nearest = donors[KDTree(place[donors]).query(place[~good])[1]]
        bias[~good], scatter[~good] = bias[nearest], scatter[nearest]
    elif len(difference) >= MIN_MATCHES:
        relative = difference / (1 + photo_z[tested])
        bias, scatter = np.median(relative) * (1 + z), np.std(relative, ddof=1) * (1 + z)
    return BiasMap(
        *edges,
        matches.reshape(shape),
        bias.reshape(shape),
        scatter.reshape(shape),
        measured=len(difference) >= MIN_MATCHES,
        by_cell=bool(len(donors)),
        mean=mean.reshape(shape) if len(donors) else None,
    )


def bias_shifts(
    bias_maps: Sequence[BiasMap | None],
    magnitude: FloatArray,
    z: FloatArray,
    source: IntArray,
    *,
    by_cell: bool = True,
    subtracted: bool = True,
    fair_spectra: bool = False,
) -> sparse.csr_array:
    """Return how the photo-z catalogues' uncertain biases could move each galaxy's redshift.

    Outliers make a cell's mean difference unlike its median. With `fair_spectra`, that gap is one
    more error, which all of a catalogue's cells share. Redshifts that are shifted off the grid pile
    up at its ends.

    Parameters
    ----------
    bias_maps
        For each catalogue, from `measure_bias`, or None for spectra.
    magnitude
        Shape (galaxies,), in the band of the bias maps.
    z
        Shape (galaxies, catalogues): what each catalogue gives, before any correction.
    source
        Shape (galaxies,): the catalogue whose redshift is used, or -1 if it must not move.
    by_cell
        Whether each cell of a bias map errs by itself, or a whole catalogue together.
    subtracted
        Whether the measured bias was taken out. If not, it is one more error.
    fair_spectra
        Whether a cell's spectra stand for its other galaxies. Then a cell that they measure errs
        only by the error of their mean, and what the median leaves of that mean is one more error.
        Otherwise, or without `by_cell` and `subtracted`, it errs by the scatter of single galaxies.

    Returns
    -------
    scipy.sparse.csr_array
        Shape (galaxies, errors): the shift in redshift for one deviation of each independent error.
    """
    columns = [sparse.csr_array((len(source), 1))]
    for index, bias_map in enumerate(bias_maps):
        if bias_map is None:
            continue
        used, cell = source == index, bias_map.cell(magnitude, z[:, index])
        error = one_hot(cell * (by_cell and bias_map.by_cell), bias_map.scatter.size)
        deviation, left = bias_map.scatter, None if subtracted else bias_map.bias
        if fair_spectra and by_cell and subtracted and bias_map.mean is not None:
            deviation = deviation / np.sqrt(np.where(np.isnan(bias_map.mean), 1, bias_map.matches))
            left = np.nan_to_num(bias_map.mean - bias_map.bias)
        columns.append(scale_rows(-deviation.ravel()[cell] * used, error))
        if left is not None:
            columns.append(sparse.csr_array((left.ravel()[cell] * used)[:, None]))
    return sparse.hstack(columns, format="csr")


@dataclass(frozen=True, eq=False)
class ShiftGroups:
    """Redshifts that lie in one interval of the grid and move together, so count only by their sum.

    Attributes
    ----------
    members
        Shape (groups, galaxies): each galaxy's probability in each group.
    interval
        Shape (groups, n_z): a 1 at each group's interval.
    shifts
        Shape (groups, errors): how far one deviation of each error moves it in redshift.
    """

    members: sparse.csr_array
    interval: sparse.csr_array
    shifts: sparse.csr_array

    @classmethod
    def of(cls, mass: sparse.csr_array, shifts: sparse.csr_array) -> Self:
        """Group galaxies by their `mass`, of shape (galaxies, n_z), and their `bias_shifts`."""
        # Only equal rows have equal products with a random vector.
        label = shifts @ np.random.default_rng(0).random(shifts.shape[1])
        _, example, kind = np.unique(label, return_index=True, return_inverse=True)
        entries, n_z = mass.tocoo(), mass.shape[1]
        keys, group = np.unique(kind[entries.row] * n_z + entries.col, return_inverse=True)
        places = np.array([group, entries.row], dtype=np.int32)
        members = sparse.csr_array((entries.data, places), shape=(len(keys), mass.shape[0]))
        return cls(members, one_hot(keys % n_z, n_z), shifts[example[keys // n_z]])


def transport(mass: sparse.csr_array, weight: FloatArray, steps: FloatArray) -> sparse.csr_array:
    """Return the matrix that moves a bin's n(z) as its galaxies' redshifts move.

    Parameters
    ----------
    mass
        Shape (galaxies, n_z): each galaxy's redshift on the grid.
    weight
        Shape (galaxies,): its weight in the bin.
    steps
        Shape (galaxies,): how many grid intervals it moves by. Mass piles up at the ends.

    Returns
    -------
    scipy.sparse.csr_array
        Shape (n_z, n_z), from the old interval to the new; rows sum to one. An interval that no
        galaxy is in stays where it is.
    """
    galaxy, n_z = np.repeat(np.arange(len(weight)), np.diff(mass.indptr)), mass.shape[1]
    used = np.flatnonzero(weight[galaxy] * mass.data != 0)
    galaxy, start = galaxy[used], mass.indices[used]
    share = mass.data[used] * weight[galaxy]
    total = np.bincount(start, share, n_z)
    share, empty = share / total[start], np.flatnonzero(total == 0)
    place = np.clip(start + steps[galaxy], 0, n_z - 1)
    below = place.astype(np.int64)
    values = [share * (1 - place + below), share * (place - below), np.ones(len(empty))]
    places = [start, start, empty], [below, np.minimum(below + 1, n_z - 1), empty]
    return sparse.csr_array(
        (np.concatenate(values), tuple(map(np.concatenate, places))), (n_z, n_z)
    )


def _edges(values: FloatArray, step: float) -> FloatArray:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.1, 99.9]) if finite.size else (0, 0)
    return step * np.arange(np.floor(low / step), np.floor(high / step) + 2)


def _cell(
    magnitude: FloatArray, z: FloatArray, magnitude_edges: FloatArray, z_edges: FloatArray
) -> IntArray:
    row = np.searchsorted(magnitude_edges[1:-1], magnitude, side="right")
    return row * (len(z_edges) - 1) + np.searchsorted(z_edges[1:-1], z, side="right")
