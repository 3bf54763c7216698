"""A jackknife covariance, cut down to the blocks that the patches can pin down."""

import numpy as np

from phenoz.arrays import FloatArray

#: The patches needed for each row of a block. With fewer, noise in its inverse would scatter
#: fitted parameters by over a tenth more than their errors say (Dodelson and Schneider 2013).
PATCHES_PER_ROW = 6


def jackknife_covariance(left_out: FloatArray) -> FloatArray:
    """Return the covariance of an estimate, from its values (patches, n) without each patch."""
    deviation = left_out - left_out.mean(axis=0)
    return (len(left_out) - 1) / len(left_out) * deviation.T @ deviation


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
