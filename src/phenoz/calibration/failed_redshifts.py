"""Redshifts that failed, most of all past z = 1.4, where [O II] leaves an optical spectrograph.

No weight can restore galaxies that have no spectrum at all, but magnitudes say about how many there
should be. Failures that are marked take their share of that tail, and so enter the estimate. Where
none are marked, a tail that is far too thin can only widen the errors, since the law is rough.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from phenoz.arrays import BoolArray, FloatArray

#: The tail starts here, and falls exponentially over this share of that redshift.
DESERT, TAIL_SCALE = 1.4, 0.35
#: The share of galaxies in the tail is a logistic function of AB magnitude in i: its limit, its
#: midpoint and its scale. Real and simulated galaxies differ from it by about `LAW_FACTOR`.
FAINT_SHARE, MIDPOINT, SOFTNESS, LAW_FACTOR = 0.32, 23.8, 0.5, 2.0
#: Their 4000 Å break lies beyond z, so they are flat in griz. That share holds at this mean colour
#: of neighbouring bands, and its odds fall by a factor of e for each step redder.
TYPICAL_COLOUR, COLOUR_STEP = 0.33, 0.15
#: Fainter than this in i, a red galaxy may be a passive one in the tail, with up to half the odds.
PASSIVE, PASSIVE_SOFTNESS, PASSIVE_ODDS = 24.0, 0.3, 0.5
#: The tail is counted from here, since some spectrographs follow [O II] to z = 1.5.
COUNTED = 1.6
#: A tail is thin if it has under this share of the law, which must expect this many galaxies.
THIN, MIN_EXPECTED = 0.5, 6
#: With no law, the share of the failures that are in the tail: at least, likely, and at most.
UNKNOWN_SHARES = np.array([0.0, 0.3, 0.6])
#: The error of a failure's place in the tail, over its distance from its predicted redshift.
PLACE_ERROR = 0.25
#: The rate of failure is measured in this many groups of predicted redshift.
GROUPS = 8


def tail_chance(magnitude: FloatArray, colour: FloatArray) -> FloatArray:
    """Return each galaxy's rough chance of lying past `DESERT`.

    Parameters
    ----------
    magnitude, colour
        Shape (galaxies,): AB magnitudes in i, and the mean of g - r, r - i and i - z, or NaN.

    Returns
    -------
    FloatArray
        Shape (galaxies,). It is near zero for bright galaxies, and for all but faint red ones.
    """
    share = FAINT_SHARE * special.expit((magnitude - MIDPOINT) / SOFTNESS)
    flat = np.exp((TYPICAL_COLOUR - colour.clip(min=0)) / COLOUR_STEP)
    passive = PASSIVE_ODDS * special.expit((magnitude - PASSIVE) / PASSIVE_SOFTNESS)
    odds = share / (1 - share) * np.maximum(np.nan_to_num(flat, nan=1.0), passive)
    return np.nan_to_num(odds / (1 + odds))


def chance_from_fluxes(
    flux: FloatArray, noise: FloatArray, bands: Sequence[str], zero_point: float | None
) -> FloatArray | None:
    """Return `tail_chance` from photometry.

    Parameters
    ----------
    flux, noise, bands
        Shapes (galaxies, bands) and (bands,): fluxes, their typical errors, and the bands' names.
    zero_point
        The AB magnitude of a flux of one, if it is known.

    Returns
    -------
    FloatArray or None
        Shape (galaxies,). None without a zero point or a band named i.
    """
    names = [band.lower() for band in bands]
    if zero_point is None or "i" not in names:
        return None

    def magnitude(band: str) -> FloatArray:
        if band not in names:
            return np.full(len(flux), np.nan)
        index = names.index(band)
        return zero_point - 2.5 * np.log10(np.maximum(flux[:, index], noise[index]))

    colours = np.ma.masked_invalid(-np.diff([magnitude(band) for band in "griz"], axis=0))
    return tail_chance(magnitude("i"), colours.mean(axis=0).filled(np.nan))


@dataclass(frozen=True)
class Tail:
    """How many of the redshifts lie past `COUNTED`: `observed`, and `expected` by the law."""

    observed: int
    expected: float

    @classmethod
    def from_redshifts(cls, z: FloatArray, chance: FloatArray) -> Self:
        """Return the tail of `z`, NaN where unknown, of galaxies with this `tail_chance`."""
        beyond = np.exp((1 - COUNTED / DESERT) / TAIL_SCALE)
        return cls(int(np.sum(z > COUNTED)), float(beyond * chance[np.isfinite(z)].sum()))

    @property
    def is_thin(self) -> bool:
        """Whether there are fewer than any known galaxies of those magnitudes would give."""
        return self.expected >= MIN_EXPECTED and self.observed < THIN * self.expected

    def share_kept(self, part: Self) -> float:
        """Return the share of the law that a `part` of the galaxies has, against the whole's."""
        like_whole = part.expected * min(self.observed / max(self.expected, 1e-9), 1)
        return min((part.observed + 1) / (like_whole + 1), 1)


def missing_tail_shift(z: FloatArray, chance: FloatArray, tail: Tail) -> FloatArray:
    """Return how far the galaxies that a thin tail lacks could move the redshifts of their like.

    Parameters
    ----------
    z, chance
        Shape (galaxies,): redshifts, NaN where unknown, and `tail_chance`.
    tail
        Of those redshifts.

    Returns
    -------
    FloatArray
        Shape (galaxies,). Its weighted mean over a bin is the error of that bin's mean redshift.
    """
    odds = chance / (1 - chance)
    lacking = (LAW_FACTOR - tail.observed / tail.expected) * odds / (1 + LAW_FACTOR * odds)
    return np.nan_to_num(lacking * (DESERT * (1 + TAIL_SCALE) - z)).clip(min=0)


def place_failures(
    z: FloatArray,
    failed: BoolArray,
    predicted: FloatArray,
    chance: FloatArray | None,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Give a redshift in the tail to as many of the failed targets as are likely to be there.

    The other failures are taken to be like their cells, to within the scatter of the predictions.

    Parameters
    ----------
    z
        Shape (galaxies,): redshifts, NaN where unknown.
    failed
        Shape (galaxies,): which were targeted, and have no redshift.
    predicted
        Shape (galaxies,): the predicted ln(1 + z), out of fold.
    chance
        Shape (galaxies,), from `tail_chance`; or None if magnitudes cannot say.
    rng
        Chooses the failures and their redshifts.

    Returns
    -------
    placed : FloatArray
        Shape (galaxies,): the redshifts given, and NaN for all other galaxies.
    shifts : FloatArray
        Shape (galaxies, 2). A bin's weighted means of these are independent errors of its mean
        redshift: from the tail, and from the other failures.
    """
    known, rows = np.isfinite(z), rng.permutation(np.flatnonzero(failed))
    if chance is None:
        edge, counts = min(DESERT, float(np.quantile(z[known], 0.99))), len(rows) * UNKNOWN_SHARES
    else:
        expected = chance[known | failed].sum() * LAW_FACTOR ** np.array([-1.0, 0, 1])
        edge, counts = DESERT, (expected - np.sum(z > DESERT)).clip(0, len(rows))
    in_tail = np.zeros(len(z))
    in_tail[rows] = _chances(np.ones(len(rows)) if chance is None else chance[rows], counts.mean())

    limits = np.quantile(predicted[known | failed], np.arange(1, GROUPS) / GROUPS)
    group = np.searchsorted(limits, predicted)
    targets = np.bincount(group, known | failed).clip(min=1)
    others = (np.bincount(group, failed - in_tail) / targets)[group]
    # The other failures hand their weight to those that are placed too, so fewer must be. With s
    # successes to 1 - s failures, this solves t (1 - s) / (s + t (1 - s)) = in_tail (1 - s) for t.
    success = (np.bincount(group, known).clip(min=1) / targets)[group]
    thinned = in_tail * success / (1 - in_tail * (1 - success))
    chosen = rows[np.diff(np.floor(rng.random() + np.cumsum(thinned[rows])), prepend=0) > 0]
    levels = (np.arange(len(chosen)) + 0.5) / max(len(chosen), 1)
    placed = np.full(len(z), np.nan)
    placed[chosen] = edge * (1 - TAIL_SCALE * np.log1p(-0.99 * levels))

    doubt = np.hypot(np.ptp(counts) / 2 / (counts.mean() or 1), PLACE_ERROR)
    scatter = np.std((np.log1p(z) - predicted)[known])
    shifts = [doubt * (placed - np.expm1(predicted)), others * scatter * (1 + z)]
    return placed, np.nan_to_num(np.column_stack(shifts))


def _chances(relative: FloatArray, total: float) -> FloatArray:
    """Return chances of at most one that sum to `total`, and are otherwise as `relative`."""
    if not 0 < total < len(relative):
        return np.full(len(relative), float(total > 0))
    relative = relative + 1e-6
    scale = optimize.brentq(lambda x: np.minimum(x * relative, 1).sum() - total, 0, 2e6)
    return np.minimum(scale * relative, 1)
