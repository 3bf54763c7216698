"""Cuts in magnitude and colour."""

from phenoz.arrays import BoolArray, FloatArray


def within_magnitude_limits(
    magnitude: FloatArray, photo_z: FloatArray, *, bright: float, intercept: float, slope: float
) -> BoolArray:
    """Return which galaxies pass the cut that slides with photo-z (Eq 1). NaN does not."""
    return (magnitude > bright) & (magnitude < intercept + slope * photo_z)


def is_star(r: FloatArray, z: FloatArray, w1: FloatArray, lines: FloatArray) -> BoolArray:
    """Return which objects are no redder in z - W1 than their line in r - z.

    `lines` holds each object's slope and intercept. One with a NaN magnitude is not a star.
    """
    return z - w1 <= lines[:, 0] * (r - z) + lines[:, 1]
