"""The pairs that a survey's edges and holes leave it.

Without them, n galaxies per unit area over an area A would have n² A a ordered pairs in an annulus
of area a. A footprint keeps a share of those, and the variance of pure noise rises by its inverse
(Troxel et al. 2018). The share is `Layout.pairs_kept`.
"""

from dataclasses import replace

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.legendre import ARCMINUTE
from phenoz.cosmology.pairs import Points, pair_shares
from phenoz.cosmology.twopoint import XIP, Layout
from phenoz.errors import InputError

__all__ = ["compact_pairs_kept", "pairs_kept_by_randoms", "with_counted_pairs"]

DEG2 = (np.pi / 180) ** 2
#: The fewest random points that describe a footprint, and the most that are counted.
FEWEST_RANDOMS, MOST_RANDOMS = 10_000, 300_000
#: The pairs of random points in the innermost disc, within which the share is taken as constant.
INNER_PAIRS = 30_000
#: The width of the annuli beyond it, in ln(angle).
STEP = 0.1
#: The share of the closest pairs that a footprint can keep. Beyond it, an input is wrong.
PLAUSIBLE = (0.5, 1.5)


def disc_area(radius: FloatArray) -> FloatArray:
    """Return the solid angle, in steradians, within each `radius` in arcminutes."""
    return 4 * np.pi * np.sin(radius * ARCMINUTE / 2) ** 2


def annulus_area(layout: Layout) -> FloatArray:
    """Return the solid angle of each point's angular bin in `layout`, in steradians."""
    return disc_area(layout.angle_max) - disc_area(layout.angle_min)


def compact_pairs_kept(layout: Layout, area_deg2: float) -> FloatArray:
    """Return the share of pairs that a round footprint without holes keeps.

    It is the overlap of two caps whose centres are a pair's separation apart, over a cap's area.

    Parameters
    ----------
    layout
        Points of correlation functions.
    area_deg2
        The cap's area, in square degrees.

    Returns
    -------
    ndarray
        Shape (points,): the mean over each annulus. It is 0 beyond the cap's diameter.
    """
    area = min(area_deg2 * DEG2, 4 * np.pi)
    radius = _radius(area)
    steps = (np.arange(32)[:, None] + 0.5) / 32
    half = _radius(disc_area(layout.angle_min) + steps * annulus_area(layout)) / 2
    at_corner, at_centre = (
        np.arccos(np.clip(f(half) / f(radius), -1, 1)) for f in (np.sin, np.tan)
    )
    return 4 * (at_corner - np.cos(radius) * at_centre).mean(axis=0) / area


def pairs_kept_by_randoms(
    layout: Layout, randoms: Points, area_deg2: float, *, rng: np.random.Generator
) -> FloatArray:
    """Return the share of pairs that the footprint of some random points keeps.

    Parameters
    ----------
    layout
        Points of correlation functions.
    randoms
        Unclustered points over the footprint.
    area_deg2
        The area that the survey's densities refer to, in square degrees.
    rng
        Chooses `MOST_RANDOMS` of the points, if there are more.

    Returns
    -------
    ndarray
        Shape (points,).

    Raises
    ------
    InputError
        If the points are too few, or cover a very different area.
    """
    count, area = len(randoms.ra), area_deg2 * DEG2
    if count < FEWEST_RANDOMS:
        raise InputError(f"{count:,} points are too few for a footprint. Give {FEWEST_RANDOMS:,}")
    chosen = rng.choice(count, min(count, MOST_RANDOMS), replace=False)
    randoms = Points(randoms.ra[chosen], randoms.dec[chosen], randoms.weight[chosen])
    inner = _radius(area * 2 * INNER_PAIRS / len(chosen) ** 2) / ARCMINUTE
    first, last = inner / 100, max(layout.angle_max.max(), inner)
    edges = np.geomspace(first, last, round(np.log(last / first) / STEP) + 1)
    within = np.cumsum(pair_shares(edges, randoms)) * area
    outer = edges[1:] >= inner * (1 - STEP)
    discs, within = np.append(0, disc_area(edges[1:][outer])), np.append(0, within[outer])
    if not PLAUSIBLE[0] < (closest := within[1] / discs[1]) < PLAUSIBLE[1]:
        raise InputError(
            f"the footprint has {closest:.2g} times the close pairs of an area of {area_deg2:,.5g} "
            "deg2. Check that the two are of one survey"
        )
    low, high = (
        np.interp(disc_area(e), discs, within) for e in (layout.angle_min, layout.angle_max)
    )
    return (high - low) / annulus_area(layout)


def with_counted_pairs(layout: Layout, counts: FloatArray) -> Layout:
    """Return a layout with the share of pairs that a measurement's own counts show it to keep.

    Files weigh their counts in many ways. But the loss grows in proportion to a small angle, so a
    line through the first octave of angles gives the counts per area without any. Only xi+ is used,
    since sources cluster least, and the median of its pairs of bins serves every statistic.

    Parameters
    ----------
    layout
        The points.
    counts
        Shape (points,): their pairs, in a unit of each pair of bins' own. NaN where unknown.

    Returns
    -------
    Layout
        With `pairs_kept`. It is unchanged if the counts are absent, or do not grow as an annulus.
    """
    curves, usable = [], (layout.statistic == XIP) & (counts > 0) & (annulus_area(layout) > 0)
    usable &= np.isfinite(counts * layout.angle)
    bins = np.column_stack([layout.first, layout.second])
    for pair in np.unique(bins[usable], axis=0):
        rows = np.flatnonzero(usable & (bins == pair).all(axis=1))
        rows = rows[np.argsort(layout.angle[rows])]
        if len(rows) < 2:
            continue
        angle, per_area = layout.angle[rows], counts[rows] / annulus_area(layout.take(rows))
        near = max(np.count_nonzero(angle <= 2 * angle[0]), 2)
        whole = max(np.polyfit(angle[:near], per_area[:near], 1)[1], per_area[0])
        if per_area[:near].min() > PLAUSIBLE[0] * whole:
            curves.append(np.interp(layout.angle, angle, per_area / whole))
    return replace(layout, pairs_kept=np.median(curves, axis=0)) if curves else layout


def _radius(area: FloatArray | float) -> FloatArray:
    """Return the radius, in radians, of a cap of so many steradians."""
    return 2 * np.arcsin(np.sqrt(area / (4 * np.pi)))
