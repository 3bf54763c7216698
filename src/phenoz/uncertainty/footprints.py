"""The patches of sky that a compilation of spectra covers, as fields for sample variance.

Each catalogue is cut into ranges of magnitude, since its faint spectra may cover far less sky than
its bright ones. Mutual nearest neighbours split each range into patches, and their density gives
each patch an area. Patches that coincide are one field, and a spectrum belongs to the smallest
field that holds it. All distances are chords of the unit sphere, so no place on the sky is special,
and a cap of chord r has the area pi r^2.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.uncertainty.sample_variance import FULL_SKY_DEG2

MAX_FIELDS = 32
#: A range of magnitude is this wide, or as much wider as it takes to hold `MIN_RANGE` spectra.
MAGNITUDE_STEP, MIN_RANGE = 1.0, 40
#: A range is traced by at most this many spectra. That bridges gaps of under 6% of a patch's side,
#: such as those between pointings, and measures density on scales where galaxies cluster little.
TRACERS = 1000
#: The neighbours that link tracers into patches, and the one whose distance gives their density.
LINKED, DENSITY_RANK = 12, 6
MIN_PATCH = 8
#: A part that is this many times as dense as its patch is a patch of its own.
CONTRAST = 5.0
#: Positions closer than about this, which is 2 arcseconds, are one galaxy's.
SAME_PLACE = 1e-5
#: A patch holds what is within this many mean spacings of a tracer, which is 99.9% of its inside.
REACH = 1.5
#: Overlapping patches whose areas differ by less than this factor, beyond chance, are one field.
SIMILAR = 2.5


@dataclass(frozen=True, eq=False)
class Footprints:
    """Fields measured from positions, the most populous first.

    Attributes
    ----------
    index
        Shape (spectra,): each one's field, from 0.
    area_deg2
        Shape (fields,), in square degrees. Where the density varies, it is the spectra's number
        over the mean density about them.
    """

    index: IntArray
    area_deg2: FloatArray


@dataclass(frozen=True, eq=False)
class _Patch:
    """Connected `tracers`, their `area` in steradians, and the `members` that they stand for."""

    tracers: KDTree
    area: float
    members: IntArray

    def holds(self, points: FloatArray) -> BoolArray:
        reach = REACH * np.sqrt(self.area / self.tracers.n)
        low, high = self.tracers.mins - reach, self.tracers.maxes + reach
        near = np.all((points >= low) & (points <= high), axis=1)
        near[near] = np.isfinite(self.tracers.query(points[near], distance_upper_bound=reach)[0])
        return near

    def coincides(self, other: "_Patch") -> bool:
        small, large = sorted((self, other), key=lambda patch: patch.area)
        chance = np.exp(2 / np.sqrt(min(small.tracers.n, large.tracers.n)))
        similar = large.area < SIMILAR * chance * small.area
        return bool(similar and large.holds(small.tracers.data).mean() >= 0.5)


def measure_footprints(
    ra: ArrayLike,
    dec: ArrayLike,
    *,
    catalog: ArrayLike | None = None,
    magnitude: ArrayLike | None = None,
    seed: int = 1,
) -> Footprints:
    """Divide spectra among fields whose large-scale structure is independent, and measure those.

    Parameters
    ----------
    ra, dec
        Shape (spectra,), in degrees. A spectrum without a position goes in the commonest field of
        those with its catalogue and magnitude.
    catalog
        Shape (spectra,): a label for each one's catalogue or field, if known.
    magnitude
        Shape (spectra,), with any zero point. NaN counts as the faintest.
    seed
        Fixes which spectra trace the footprints.

    Returns
    -------
    Footprints
        At most 32 fields. Beyond that, the least populous are pooled and their areas add, which
        overstates their variance.

    Raises
    ------
    InputError
        If the shapes differ, or the distinct positions are too few to show an area.

    Notes
    -----
    1. Each catalogue is cut into ranges of one magnitude, widened to hold at least 40 spectra.
    2. Up to 1,000 spectra of a range trace it. Those that are among each other's 12 nearest
       neighbours make a patch, and a part that is five times as dense as its patch is split off.
       Repeated positions count once.
    3. A patch's area is the number of its tracers over the mean density about them, corrected for
       its edge.
    4. Patches that mostly overlap are one field, if their areas agree to a factor of 2.5 beyond
       their noise. So catalogues that observed the same field share its structure.
    5. Each spectrum goes in the smallest field that holds it.

    The error model takes these fields to be round and independent, even if one lies inside another.
    The tests hold the areas within 25% of known ones, from 50 spectra to a million, and from 0.05
    square degrees to the whole sky. Where the density varies, by selection or by clustering, the
    area is less than the outline's.
    """
    points = _unit_vectors(np.asarray(ra, dtype=np.float64), np.asarray(dec, dtype=np.float64))
    placed, rng = np.isfinite(points.sum(axis=1)), np.random.default_rng(seed)
    ranges = _ranges(len(points), catalog, magnitude)
    patches = [patch for rows in ranges for patch in _patches(points, rows[placed[rows]], rng)]
    traced = np.zeros(len(points), dtype=bool)
    for patch in patches:
        traced[patch.members] = True
    patches += _patches(points, np.flatnonzero(placed & ~traced), rng)
    if not patches:
        raise InputError(f"under {MIN_PATCH} spectra have distinct positions, which show no area")

    index, fields = np.full(len(points), -1), list[_Patch]()
    for patch in sorted(patches, key=lambda patch: -len(patch.members)):
        same = next((n for n, field in enumerate(fields) if field.coincides(patch)), len(fields))
        fields += [patch] * (same == len(fields))
        index[patch.members] = same
    area = np.array([*(field.area for field in fields), np.inf])
    for number in np.argsort(-area[:-1], kind="stable"):
        free = np.flatnonzero(placed & (area[number] < SIMILAR * area[index]) & (index != number))
        index[free[fields[number].holds(points[free])]] = number
    commonest = np.bincount(index[index >= 0]).argmax()
    for rows in ranges:
        found = index[rows][index[rows] >= 0]
        index[rows[index[rows] < 0]] = np.bincount(found).argmax() if len(found) else commonest
    return _pooled(index, area[:-1] * np.degrees(1) ** 2)


def _unit_vectors(ra: FloatArray, dec: FloatArray) -> FloatArray:
    """Return shape (spectra, 3), with NaN where there is no such place."""
    if ra.ndim != 1 or ra.shape != dec.shape:
        raise InputError(f"ra and dec need one shape (spectra,), not {ra.shape} and {dec.shape}")
    ra, dec = np.radians(np.where(np.isfinite(ra) & (np.abs(dec) <= 90), [ra, dec], np.nan))
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def _ranges(count: int, catalog: ArrayLike | None, magnitude: ArrayLike | None) -> list[IntArray]:
    """Return the rows in each range of magnitude of each catalogue."""
    label, level = (np.zeros(count) if x is None else np.asarray(x) for x in (catalog, magnitude))
    for key, values in (("catalog", label), ("magnitude", level)):
        if values.shape != (count,):
            raise InputError(f"it needs shape {(count,)}, not {values.shape}", key=key)
    label, level = np.unique(label, return_inverse=True)[1], np.where(np.isnan(level), 99, level)
    order, ranges = np.lexsort([level, label]), list[IntArray]()
    for rows in np.split(order, np.flatnonzero(np.diff(label[order])) + 1):
        sorted_level, stop = level[rows], len(rows)
        while stop:  # From the faint end, where the pencil beams are.
            lowest = sorted_level[max(stop - MIN_RANGE, 0)]
            start = np.searchsorted(
                sorted_level, min(lowest, sorted_level[stop - 1] - MAGNITUDE_STEP)
            )
            ranges.append(rows[(first := int(start) * (start >= MIN_RANGE)) : stop])
            stop = first
    return ranges


def _patches(points: FloatArray, rows: IntArray, rng: np.random.Generator) -> list[_Patch]:
    """Split some `rows` of the `points` into patches. A straggler joins the nearest."""
    tracers = points[rng.permutation(rows)[: 10 * TRACERS]]
    distinct = np.unique(np.round(tracers / SAME_PLACE) + 0.0, axis=0, return_index=True)[1]
    tracers = tracers[np.sort(distinct)[:TRACERS]]
    if not (parts := _connected(tracers)):
        return []
    patch = np.repeat(np.arange(len(parts)), [part.n for part in parts])
    joined = patch[KDTree(np.vstack([part.data for part in parts])).query(points[rows])[1]]
    return [_Patch(part, _area(part), rows[joined == n]) for n, part in enumerate(parts)]


def _connected(tracers: FloatArray) -> list[KDTree]:
    """Return the groups of `tracers` that are linked and of like density, without stragglers."""
    if (count := len(tracers)) < MIN_PATCH:
        return []
    distance, nearest = KDTree(tracers).query(tracers, k=min(LINKED + 1, count))
    links = np.repeat(np.arange(count), nearest.shape[1]), nearest.ravel()
    graph = sparse.csr_array((np.ones(nearest.size), links), shape=(count, count))
    group, parts = connected_components(graph.multiply(graph.T), directed=False)[1], []
    for number in np.flatnonzero(np.bincount(group) >= MIN_PATCH):
        linked, room = tracers[group == number], distance[group == number, -1] ** 2
        dense = CONTRAST * room < room.mean()
        if dense.sum() < MIN_PATCH:
            parts.append(KDTree(linked))
        else:
            parts += _connected(linked[dense]) + _connected(linked[~dense])
    return parts


def _area(tracers: KDTree) -> float:
    """Return the tracers' number over their mean density, in steradians."""
    distance = tracers.query(tracers.data, k=[DENSITY_RANK + 1])[0]
    density = np.mean((DENSITY_RANK - 1) / (np.pi * distance**2))
    # Of a disc of radius r in a square of side L, 8 r / (3 pi L) lies outside on average.
    outside = 8 / (3 * np.pi) * np.sqrt(DENSITY_RANK / (np.pi * tracers.n))
    return float((tracers.n - 1) * (1 - outside) / density)


def _pooled(index: IntArray, area_deg2: FloatArray) -> Footprints:
    """Drop the empty fields, pool those of like area beyond `MAX_FIELDS`, and sort by number."""
    count = np.bincount(index, minlength=len(area_deg2))
    order = np.argsort(-count, kind="stable")[: np.count_nonzero(count)]
    pool = np.zeros(len(count), dtype=np.int64)
    pool[order] = np.arange(len(order))
    if len(order) > MAX_FIELDS:
        half, rest = MAX_FIELDS // 2, order[MAX_FIELDS // 2 :]
        by_area = rest[np.argsort(area_deg2[rest], kind="stable")]
        pool[by_area] = half + np.arange(len(rest)) * half // len(rest)
    total = np.bincount(pool, count)
    area_deg2 = np.minimum(total**2 / np.bincount(pool, count**2 / area_deg2), FULL_SKY_DEG2)
    rank = np.argsort(-total, kind="stable")
    return Footprints(np.argsort(rank)[pool[index]], area_deg2[rank])
