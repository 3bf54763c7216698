"""The covariance of cross-correlations, by leaving out one patch of the sky at a time.

The plain jackknife is corrected twice: for the structure that neighbouring patches share, and for
the bias and noise in the inverse of a matrix that is estimated from few patches.
"""

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.sky import PROBE_POINTS, Objects
from phenoz.errors import InputError

#: Patches touch if their centres are within this many typical spacings: a honeycomb's first ring.
TOUCHING = 1.6
#: The patches needed for each row of a block. With fewer, noise in its inverse would scatter
#: fitted parameters by over a tenth more than their errors say (Dodelson and Schneider 2013).
PATCHES_PER_ROW = 6


class Patches:
    """Compact regions that hold similar numbers of some random points, by k-means.

    Parameters
    ----------
    randoms
        Points that fill the footprint.
    count
        The number of patches.
    rng
        Chooses the points that are used, and the first centres.
    """

    def __init__(self, randoms: Objects, count: int, rng: np.random.Generator) -> None:
        from scipy.cluster.vq import kmeans2

        points = np.unique(randoms.thinned(PROBE_POINTS, rng).directions, axis=0)
        if len(points) < 5 * count:
            raise InputError(f"{len(points):,} random points cannot mark out {count} patches.")
        first = rng.choice(points, count, replace=False)
        self._centres = KDTree(kmeans2(points, first, iter=20, minit="matrix")[0])
        self.count = count

    @property
    def neighbours(self) -> IntArray:
        """The pairs of patches that touch, going by their centres, of shape (pairs, 2)."""
        nearest = self._centres.query(self._centres.data, [2])[0]
        return self._centres.query_pairs(TOUCHING * np.median(nearest), output_type="ndarray")

    def assign(self, objects: Objects) -> IntArray:
        """Return the patch of each of the `objects`, from 0, with shape (objects,)."""
        return self._centres.query(objects.directions)[1]


def jackknife_covariance(left_out: FloatArray) -> FloatArray:
    """Return the covariance of an estimate, from its values without each patch.

    Parameters
    ----------
    left_out
        Shape (patches, values).

    Returns
    -------
    FloatArray
        Shape (values, values).
    """
    deviation = left_out - left_out.mean(axis=0)
    return (len(left_out) - 1) / len(left_out) * deviation.T @ deviation


def with_neighbours(left_out: FloatArray, neighbours: IntArray, distance: FloatArray) -> FloatArray:
    """Widen the jackknife's scatter by the covariance between patches that touch.

    A jackknife takes its patches to be independent, but structure straddles their borders. Its
    share of the variance goes as one over a patch's width in Mpc, so one factor is fitted to the
    neighbours' correlations in all the slices.

    Parameters
    ----------
    left_out
        Shape (patches, series, slices): the estimates without each patch.
    neighbours
        Shape (pairs, 2): the patches that touch.
    distance
        Shape (slices,): each slice's comoving distance, in Mpc.

    Returns
    -------
    FloatArray
        `left_out`, with the same mean and a scatter that is no smaller.
    """
    mean = left_out.mean(axis=0)
    deviation = left_out - mean
    shared = 2 * deviation[neighbours].prod(axis=1).sum(axis=0) / np.sum(deviation**2, axis=0)
    # Taking out the mean anticorrelates even independent patches.
    shared += 2 * len(neighbours) / (len(left_out) * (len(left_out) - 1))
    slope = max(float(np.sum(shared.mean(axis=0) / distance) / np.sum(distance**-2.0)), 0)
    return mean + deviation * np.sqrt(1 + slope / distance)


def invertible_covariance(left_out: FloatArray, patches: float, *, joint: bool) -> FloatArray:
    """Return a covariance whose inverse is unbiased and not noisy.

    It keeps the largest diagonal blocks that there are enough patches for, with the factor of
    Hartlap et al. (2007) for their size.

    Parameters
    ----------
    left_out
        Shape (patches, bins, slices): the estimate without each patch.
    patches
        The effective number of patches.
    joint
        Whether the bins will be fitted together. A block is then the whole matrix, or the bins of
        one slice, which share its galaxies. Otherwise it holds the slices of one bin.

    Returns
    -------
    FloatArray
        Shape (bins × slices, bins × slices), with the slices of one bin adjacent.
    """
    _, bins, slices = left_out.shape
    of_bin, of_slice = np.divmod(np.arange(bins * slices), slices)
    choices = [(bins * slices, 0 * of_bin), (bins, of_slice)] if joint else [(slices, of_bin)]
    size, block = next(
        (choice for choice in choices if PATCHES_PER_ROW * choice[0] <= patches),
        (1, np.arange(bins * slices)),
    )
    covariance = jackknife_covariance(left_out.reshape(len(left_out), -1))
    return covariance * (block[:, None] == block) * (patches - 1) / (patches - size - 2)
