"""A jackknife covariance, cut down to the blocks that the patches can pin down."""

import numpy as np

from phenoz.arrays import FloatArray, IntArray

#: The patches needed for each row of a block. With fewer, noise in its inverse would scatter
#: fitted parameters by over a tenth more than their errors say (Dodelson and Schneider 2013).
PATCHES_PER_ROW = 6


def jackknife_covariance(left_out: FloatArray) -> FloatArray:
    """Return the covariance of an estimate, from its values (patches, n) without each patch."""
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
        Shape (pairs, 2).
    distance
        Each slice's comoving distance.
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
