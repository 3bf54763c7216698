"""The area that galaxies cover, from their positions."""

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray

MIN_POSITIONS, MAX_POSITIONS = 100, 50_000
NEIGHBOURS = 4
#: A stray position counts for no more than this many times a typical one's share of the sky.
MAX_SHARE = 10
WHOLE_SKY_DEG2 = 41253.0


def covered_area(ra: FloatArray, dec: FloatArray) -> float | None:
    """Return the area in square degrees, or None if the positions are too few to tell.

    Among random points, the circle out to a point's k-th neighbour holds k points' share of the
    area on average. The sum of those shares follows any outline, and leaves out holes and the
    gaps between fields. Edges make it too large by about 1.5 / sqrt(points).
    """
    rows = np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MAX_POSITIONS), replace=False)
    ra, dec = np.radians(np.unique(np.column_stack([ra[rows], dec[rows]]), axis=0).T)
    if len(ra) < MIN_POSITIONS:
        return None
    points = np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    chord, _ = KDTree(points).query(points, k=[NEIGHBOURS + 1])
    share = np.pi * np.degrees(chord) ** 2 / NEIGHBOURS
    return min(float(np.minimum(share, MAX_SHARE * np.median(share)).sum()), WHOLE_SKY_DEG2)
