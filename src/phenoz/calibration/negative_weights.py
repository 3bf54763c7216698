"""Weights that noise has made negative, as a measured shear response often is.

The shear estimator counts such galaxies with their sign, so n(z) must too: without them, faint
galaxies have too much weight. Sums by cell take the sign as it is. A sample that is drawn from or
trained on needs positive weights, so there each negative one is taken off similar galaxies.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration.maps import checked_weights, typical_errors
from phenoz.photometry import checked_photometry, to_luptitude

#: This many similar rows keep their total weight, which noise then rarely makes negative.
GROUP_ROWS = 64
#: A step in redshift counts as this many magnitudes of colour.
REDSHIFT_SCALE = 4.0


def cancel_negative_weights(
    weight: ArrayLike,
    flux: ArrayLike,
    flux_err: ArrayLike,
    *,
    redshift: ArrayLike | None = None,
    galaxy: ArrayLike | None = None,
    label: ArrayLike = 0,
) -> FloatArray:
    """Set negative weights to zero, and lower those of similar galaxies by as much.

    Parameters
    ----------
    weight
        Shape (rows,), of either sign.
    flux, flux_err
        Shape (galaxies, bands); NaN where unobserved.
    redshift
        Shape (galaxies,); NaN where unknown.
    galaxy
        Shape (rows,): each row's galaxy, if the rows are injections. By default they are the same.
    label
        Shape (rows,): each row's tomographic bin, if it has one already.

    Returns
    -------
    FloatArray
        Shape (rows,), none negative. Its sums over any range of magnitude, colour or redshift are
        those of `weight`, but for the rows near the range's ends.
    """
    weight = checked_weights(weight, np.size(weight), signed=True)
    if not np.any(weight < 0):
        return weight
    flux, flux_err = checked_photometry(flux, flux_err)
    level = np.ma.masked_invalid(to_luptitude(flux, typical_errors(flux_err)))
    colours = np.ma.diff(level, axis=1)
    features = [level.mean(axis=1).filled(0), (colours - colours.mean(axis=0)).filled(0)]
    if redshift is not None:
        z = np.asarray(redshift, dtype=np.float64)
        features.append(REDSHIFT_SCALE * np.where(np.isfinite(z), z, -10))
    # Galaxies that are next to each other in the tree's order are alike.
    rank = np.argsort(KDTree(np.column_stack(features)).indices)
    rank = rank if galaxy is None else rank[np.asarray(galaxy)]
    group = np.argsort(np.lexsort((rank, np.broadcast_to(label, rank.shape)))) // GROUP_ROWS
    positive = weight.clip(min=0)
    kept = ratio(np.bincount(group, weight).clip(min=0), 1.0 * np.bincount(group, positive))
    return positive * kept[group]
