"""Redshifts that repeat far beyond chance, and whether they can be their objects' own.

Stars lie at zero and share their colours, and a cluster's galaxies resemble others at its redshift.
Any other pile is a marker of failure, or the limit at which a catalogue was clipped.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray
from phenoz.photometry import to_luptitude

MIN_REPEATS, MIN_SHARE = 10, 0.002
#: No group or cluster of galaxies is confined to so narrow a range of redshift.
PILE_WIDTH = 0.001
#: Redshifts that were rounded, among others that were not, repeat as often within this distance.
ROUNDING = 0.025
#: Objects share their colours if this share have another of them as their nearest in colour.
MIN_ALIKE = 0.3
#: Stars, or a cluster, are at most this share of a catalogue.
MAX_TRUE_SHARE = 0.2
#: Galaxies at a cluster's redshift resemble others within this much of 1 + z.
NEAR = 0.05
#: They are no stars if they resemble the galaxies above this quantile of redshift, and this share
#: of them lie among galaxies in colour.
HIGHEST, MIN_BORDER = 0.8, 0.02
COMPARED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Pile:
    """Galaxies with one redshift that cannot be their own.

    Attributes
    ----------
    value, exact
        That redshift, and whether they have it exactly, or else within half of `PILE_WIDTH`.
    members
        Shape (galaxies,): which they are.
    likely
        An estimate of their true mean redshift.
    clipped
        Whether they seem to lie beyond `value`, the catalogue's highest.
    """

    value: float
    exact: bool
    members: BoolArray
    likely: float
    clipped: bool


def false_piles(z: FloatArray, flux: FloatArray, noise: FloatArray) -> Iterator[Pile]:
    """Yield the piles in one catalogue that are neither stars nor a cluster.

    Parameters
    ----------
    z
        Shape (galaxies,): its redshifts, not finite where it has none.
    flux, noise
        Shape (galaxies, bands), NaN where unobserved, and each band's typical error.

    Yields
    ------
    Pile
        The exact ones first. No galaxy is in two.
    """
    known = np.isfinite(z)
    z, seen = z[known], np.zeros(known.sum(), dtype=bool)
    # A pile that one rounding splits in two is whole in the other.
    for rounded in (z, *(PILE_WIDTH * (np.round(z / PILE_WIDTH - s) + s) for s in (0, 0.5))):
        for value in _repeated(rounded):
            members = rounded == value
            if not seen[members].any():
                seen |= members
                if fault := _fault(z, members, to_luptitude(flux[known], noise)):
                    among_all = known.copy()
                    among_all[known] = members
                    yield Pile(value, rounded is z, among_all, *fault)


def _repeated(z: FloatArray) -> Iterator[float]:
    """Yield each value that is ten times as common as any of the six nearest."""
    values, counts = np.unique(z, return_counts=True)
    common = counts >= max(MIN_REPEATS, MIN_SHARE * len(z))
    for value, count in zip(values[common], counts[common], strict=True):
        distance = np.abs(values - value)
        nearest = counts[np.argsort(distance)[1:7]]
        rivals = counts[(distance > 2 * PILE_WIDTH) & (distance < ROUNDING)]
        if len(nearest) == 6 and count >= max(10 * nearest.max(), 3 * rivals.max(initial=0)):
            yield float(value)


def _fault(z: FloatArray, members: BoolArray, level: FloatArray) -> tuple[float, bool] | None:
    """Return a pile's `likely` and `clipped`, or None if its redshift may be true."""
    colours = np.nan_to_num(np.diff(level, axis=1) if level.shape[1] > 1 else level)
    own, rest = colours[members], ~members
    to_own = KDTree(own).query(own[:COMPARED_ROWS], k=[2])[0][:, 0]
    to_rest, nearest = KDTree(colours[rest], balanced_tree=False).query(own[:COMPARED_ROWS])
    value, others = float(np.median(z[members])), z[rest]
    alike, resembled = np.mean(to_own < to_rest) >= MIN_ALIKE, others[nearest]
    cluster = np.median(np.abs(resembled - value)) < NEAR * (1 + value)
    if value > others.max() and (alike or cluster):
        # An exponential tail's mean excess is the distance over which its count falls by e.
        start = np.quantile(others, max(1 - (np.e - 1) * len(own) / len(others), 0))
        return 2 * value - float(start), True
    borders = np.mean(to_rest < 2 * to_own) > MIN_BORDER
    distant = borders and np.median(resembled) > np.quantile(others, HIGHEST)
    stars = value < PILE_WIDTH and alike and not distant
    if (stars or cluster) and len(own) <= MAX_TRUE_SHARE * (len(own) + len(others)):
        return None
    return float(resembled.mean()), False
