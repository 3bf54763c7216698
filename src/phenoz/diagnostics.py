"""Tests of a calibration that need no truth. `diagnose` runs them all.

`mismatch` asks whether two samples fill the wide map alike, as the injections and the wide sample
should. `cross_calibrate` asks whether one half of the deep sample recovers the mean redshifts of
the other. `estimate_region` gives the n(z) of a part of the survey, such as its shallowest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, Calibration, CalibrationSample, Estimator, WideCounts
from phenoz.calibration.estimator import weight_by_bin
from phenoz.calibration.parts import injected_part
from phenoz.nz import midpoints
from phenoz.parallel import Map
from phenoz.uncertainty.response import (
    GALAXY_BIAS,
    FixedBins,
    fix_bins,
    sample_variance,
    shot_noise,
)
from phenoz.uncertainty.sample_variance import Fields, in_shells, shell_covariance

__all__ = [
    "Diagnosis",
    "HalfTest",
    "Mismatch",
    "Occupancy",
    "RegionEstimate",
    "RegionSplit",
    "cross_calibrate",
    "diagnose",
    "estimate_region",
    "mismatch",
    "shell_patterns",
]

#: The upper end of the search for `Mismatch.excess`.
LARGEST_EXCESS = 3.0
#: Regions may differ as much as patches of this area do through large-scale structure.
REGION_AREA_DEG2 = 2.0
#: The fewest redshifts in each half for which the halves are compared.
MIN_REDSHIFTS = 50
#: Whole fields make the halves only if each half then has this share of the redshifts.
MIN_SHARE = 0.25
#: With fewer redshifts than this, a region's own injections add more noise than they take away.
MIN_REGION_REDSHIFTS = 200


@dataclass(frozen=True, eq=False)
class Occupancy:
    """How a sample fills the wide map.

    Attributes
    ----------
    share
        Shape (wide cells,): each cell's share of the weight; they sum to one.
    noise
        Shape (wide cells,): that share's variance from shot noise, over the share.
    """

    share: FloatArray
    noise: FloatArray

    @classmethod
    def from_sums(cls, weight: FloatArray, squared: FloatArray) -> Self:
        """Make an occupancy from sums over independent objects.

        Parameters
        ----------
        weight, squared
            Shape (wide cells,): each cell's sum of weights, and of squared weights.

        Returns
        -------
        Occupancy
            It does not depend on the weights' unit.
        """
        total, typical = weight.sum(), squared.sum() / weight.sum()
        # One typical object more keeps the noise of a nearly empty cell from vanishing.
        return cls(weight / total, (squared + typical**2) / (weight + typical) / total)

    @classmethod
    def from_injections(cls, sample: CalibrationSample) -> Self:
        """Return the occupancy of the injections of a `sample`.

        The independent objects are the deep galaxies, however often each was injected.
        """
        return cls.from_sums(sample.injected_weight, sample.links.power(2).sum(axis=0))


@dataclass(frozen=True)
class Mismatch:
    """How unlike two occupancies are.

    Attributes
    ----------
    excess
        The rms fractional difference between cells that chance does not explain.
    significance
        How far chi-square lies above its expectation, in standard deviations.
    """

    excess: float
    significance: float


def shell_patterns(sample: CalibrationSample, variance: FloatArray) -> FloatArray:
    """Return how large-scale structure changes the occupancy of the wide map.

    Parameters
    ----------
    sample
        The deep galaxies on their maps.
    variance
        Shape (shells,): the variance of galaxy overdensity in each redshift shell.

    Returns
    -------
    FloatArray
        Shape (wide cells, shells): the fractional change in each cell's share, for one standard
        deviation of each shell's density.
    """
    shells = sample.redshifts.mass @ in_shells(sample.redshifts.z_edges)
    by_cell = sample.wide_cell_means(shells, sample.has_redshift)
    overall = np.average(by_cell, axis=0, weights=sample.injected_weight)
    return (by_cell - overall) * np.sqrt(variance)


def mismatch(first: Occupancy, second: Occupancy, patterns: FloatArray) -> Mismatch:
    """Compare two occupancies, allowing for shot noise and large-scale structure.

    Parameters
    ----------
    first, second
        Of independent samples, on one wide map.
    patterns
        Shape (wide cells, patterns), from `shell_patterns`. Each column may be in the fractional
        difference, with a unit normal amplitude.

    Returns
    -------
    Mismatch
        What those do not explain.
    """
    share = (first.share + second.share) / 2
    used = share > 0
    difference = ratio(first.share - second.share, share)[used]
    variance, patterns = ratio(first.noise + second.noise, share)[used], patterns[used]
    freedom = max(int(used.sum()) - 1, 1)

    def surplus(excess: float) -> float:
        scaled = patterns.T / (variance + excess**2)
        projection = scaled @ difference
        explained = projection @ np.linalg.solve(
            np.eye(len(scaled)) + scaled @ patterns, projection
        )
        return np.sum(difference**2 / (variance + excess**2)) - explained - freedom

    excess = optimize.brentq(surplus, 0, LARGEST_EXCESS, xtol=1e-4) if surplus(0) > 0 else 0.0
    return Mismatch(float(excess), float(surplus(0) / np.sqrt(2 * freedom)))


@dataclass(frozen=True, eq=False)
class HalfTest:
    """Each bin's mean redshift for the injections of one half, NaN where a half has none.

    Attributes
    ----------
    split
        How the halves were made: "field", "position" or "random".
    own, other
        Shape (bins,): from that half's own redshifts, and as calibrated by the other half.
    error
        Shape (bins,): the standard deviation of their difference, from shot noise and sample
        variance.
    """

    split: str
    own: FloatArray
    other: FloatArray
    error: FloatArray


def cross_calibrate(
    sample: CalibrationSample,
    cell_bin: IntArray,
    estimator: Estimator,
    fields: Fields,
    *,
    ra: FloatArray | None,
    seed: int,
    map: Map = map,
) -> HalfTest | None:
    """Treat one half's injections as a wide sample, and calibrate them with the other half.

    Parameters
    ----------
    sample
        The deep galaxies on their maps.
    cell_bin
        Shape (wide cells,): each cell's bin from 0, or `NO_BIN`.
    estimator
        What makes each half's estimate.
    fields
        The deep fields. The halves are whole fields if that shares the redshifts evenly enough.
    ra
        Shape (galaxies,), in degrees. Failing whole fields, each is cut at its median.
    seed
        Fixes the random halves that are used without `ra`.
    map
        Shares out the halves, as the `map` of an executor does.

    Returns
    -------
    HalfTest or None
        None if either half has under 50 redshifts.
    """
    split, first, fields = _split(sample.has_redshift, fields, ra, seed)
    if min(np.sum(sample.has_redshift & half) for half in (first, ~first)) < MIN_REDSHIFTS:
        return None
    injections = sample.injections
    weight = np.bincount(
        injections.wide_cell, injections.weight * first[injections.galaxy], sample.n_wide
    )
    bin_weight = weight_by_bin(1.0 * weight, cell_bin, int(cell_bin.max()) + 1)
    bins = FixedBins(sample, bin_weight, cell_bin, estimator, fields, np.arange(len(first)))
    (own, variance), (other, other_variance) = map(partial(_half_means, bins), (first, ~first))
    return HalfTest(split, own, other, np.sqrt(variance + other_variance))


def _half_means(bins: FixedBins, half: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return each bin's mean redshift from the galaxies of one `half`, and its variance."""
    sample, rows = injected_part(bins.sample.with_injections(half[bins.sample.injections.galaxy]))
    fields = replace(bins.fields, index=bins.fields.index[rows])
    bins = replace(bins, sample=sample, fields=fields, galaxies=rows)
    # With few redshifts, the noise that is taken off the sample variance may exceed it.
    variance = [
        shot_noise([response]).item() + max(sample_variance([response]).item(), 0)
        for response in map(bins.mean_response, range(bins.n_bins))
    ]
    mean = bins.mass @ midpoints(sample.redshifts.z_edges)
    return np.where(bins.mass.any(axis=1), mean, np.nan), np.array(variance)


def _split(
    known: BoolArray, fields: Fields, ra: FloatArray | None, seed: int
) -> tuple[str, BoolArray, Fields]:
    """Return the kind of split, the first half, and the fields as each half sees them."""
    count = np.bincount(fields.index[known], minlength=len(fields.area_deg2))
    chosen = np.zeros(len(count), dtype=bool)
    for field in np.argsort(-count, kind="stable"):
        chosen[field] = count[chosen].sum() <= count.sum() / 2 - count[field] / 2
    if MIN_SHARE <= count[chosen].sum() / count.sum() <= 1 - MIN_SHARE:
        return "field", chosen[fields.index], fields
    if ra is None:
        first = np.random.default_rng(seed).random(len(known)) < 0.5
        return "random", first, replace(fields, bias=0.0)

    first = np.zeros(len(known), dtype=bool)
    for field in np.unique(fields.index):
        inside = (fields.index == field) & np.isfinite(ra)
        if inside.any():
            east = (ra - ra[inside][0] + 180) % 360  # A field may straddle RA = 0.
            first |= inside & (
                east < np.median(east[inside & known if any(inside & known) else inside])
            )
    return "position", first, replace(fields, area_deg2=fields.area_deg2 / 2)


@dataclass(frozen=True, eq=False)
class RegionEstimate:
    """One region, on one pair of maps.

    Attributes
    ----------
    mass
        Shape (bins, n_z). A row is zero if the region has no galaxy in that bin.
    own_injections
        Whether the region's own injections gave the transfer function.
    mismatch
        How differently it fills the wide map from the whole survey, beyond what its own
        injections predict.
    """

    mass: FloatArray
    own_injections: bool
    mismatch: Mismatch


def estimate_region(
    sample: CalibrationSample,
    local: CalibrationSample | None,
    calibration: Calibration,
    estimator: Estimator,
    *,
    region: Occupancy,
    whole: Occupancy,
    patterns: FloatArray,
) -> RegionEstimate:
    """Estimate a region's n(z) in the survey's bins.

    Parameters
    ----------
    sample
        The deep galaxies, with all their injections.
    local
        The same with only the region's injections, if those are known.
    calibration, estimator
        The whole survey's estimate, and what made it.
    region, whole
        How the region's wide galaxies, and the whole survey's, fill the wide map.
    patterns
        Shape (wide cells, shells), from `shell_patterns`, for a region's area.

    Returns
    -------
    RegionEstimate
        From `local` if that has at least 200 redshifts, and otherwise from `sample`.
    """
    fixed = _fixed_mass(calibration, estimator, whole, sample)
    survey = _Survey.from_sample(sample, calibration, estimator, whole, fixed)
    return survey.estimate(local, region, patterns)


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the estimates of all the regions share.

    `correction`, of shape (bins, n_z), is the survey's estimate less that with its bins held fixed.
    It allows for the choice of the bins, among other things, and so must each region's estimate.
    """

    sample: CalibrationSample
    calibration: Calibration
    estimator: Estimator
    whole: Occupancy
    injected: Occupancy
    correction: FloatArray

    @classmethod
    def from_sample(
        cls,
        sample: CalibrationSample,
        calibration: Calibration,
        estimator: Estimator,
        whole: Occupancy,
        fixed: FloatArray,
    ) -> Self:
        correction = (sample.redshifts.mass.T @ calibration.galaxy_weight).T - fixed
        injected = Occupancy.from_injections(sample)
        return cls(sample, calibration, estimator, whole, injected, correction)

    def estimate(
        self, local: CalibrationSample | None, region: Occupancy, patterns: FloatArray
    ) -> RegionEstimate:
        local, expected = local and injected_part(local)[0], self.whole
        if local is None or local.has_redshift.sum() < MIN_REGION_REDSHIFTS:
            local = self.sample
        else:
            # Against all the injections, since the two share their deep galaxies' fluctuations.
            inside = Occupancy.from_injections(local)
            share = np.maximum(self.whole.share + inside.share - self.injected.share, 0)
            expected = Occupancy(share / share.sum(), inside.noise)
        mass = _fixed_mass(self.calibration, self.estimator, region, local)
        mass = np.maximum(mass + self.correction * mass.any(axis=1, keepdims=True), 0)
        return RegionEstimate(mass, local is not self.sample, mismatch(region, expected, patterns))


def _fixed_mass(
    calibration: Calibration, estimator: Estimator, wide: Occupancy, sample: CalibrationSample
) -> FloatArray:
    """Return the n(z) that a `sample` gives in the `calibration`'s bins: (bins, n_z)."""
    bin_weight = weight_by_bin(wide.share, calibration.cell_bin, calibration.nz.n_bins)
    weight = estimator.share_out(sample, bin_weight, calibration.cell_bin).galaxy_weight(sample)
    return ratio(sample.redshifts.mass.T @ weight, weight.sum(axis=0)).T


@dataclass(frozen=True, eq=False)
class RegionSplit:
    """One way of splitting the wide survey, such as by depth, on one pair of maps.

    Attributes
    ----------
    wide
        The wide galaxies of each region, on the wide map.
    injection_region
        Shape (injections,): each one's region from 0, if the injections have regions.
    """

    wide: Sequence[WideCounts]
    injection_region: IntArray | None = None


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The diagnostics of one pair of maps.

    Attributes
    ----------
    occupancy
        Of the injections against the wide sample.
    reweighting_shift
        Shape (bins,): how far the weights on the redshifts move each mean, or would if applied.
    halves
        One half of the deep sample as calibrated by the other, or None if redshifts are too few
        or the calibration is direct.
    regions
        By split and region, with None for a region that has no galaxy on this pair.
    """

    occupancy: Mismatch
    reweighting_shift: FloatArray
    halves: HalfTest | None
    regions: list[list[RegionEstimate | None]]


def diagnose(
    pair: CalibratedPair,
    *,
    area_deg2: ArrayLike,
    galaxy_bias: float = GALAXY_BIAS,
    ra: FloatArray | None = None,
    splits: Sequence[RegionSplit] = (),
    seed: int = 1,
    map: Map = map,
) -> Diagnosis:
    """Run every test of a calibration that needs no truth.

    Parameters
    ----------
    pair
        From `phenoz.calibration.calibrate_pair`.
    area_deg2, galaxy_bias
        Of the deep fields, as for `phenoz.uncertainty.error_model`.
    ra
        Shape (deep galaxies,): right ascension in degrees, by which a field is cut in halves.
    splits
        The regions of the wide survey to estimate n(z) in.
    seed
        Fixes the halves, where neither fields nor positions can.
    map
        Shares out the tests, as the `map` of an executor does.

    Returns
    -------
    Diagnosis
        The tests' figures, with no verdict on them.
    """
    (bins,), sample = fix_bins([pair], area_deg2, galaxy_bias), pair.sample
    wide = Occupancy.from_sums(pair.wide.weight, pair.wide.weight_squared)
    variance = bins.fields.combined_variance(sample.redshifts.z_edges[-1], sample.galaxy_weight)
    halves = None
    if sample.appended is None:  # Half of the spectra are no wide sample.
        halves = cross_calibrate(
            sample, bins.cell_bin, pair.estimator, bins.fields, ra=ra, seed=seed, map=map
        )
    fixed, shift = _fixed_and_reweighting_shift(pair, wide, map)
    survey = _Survey.from_sample(sample, pair.calibration, pair.estimator, wide, fixed)
    z_top = float(sample.redshifts.z_edges[-1])
    unit = shell_patterns(sample, np.ones(len(variance)))
    in_region = galaxy_bias * unit * np.sqrt(np.diag(shell_covariance(z_top, REGION_AREA_DEG2)))
    regions = [
        list(map(partial(_region, survey, in_region, split), range(len(split.wide))))
        for split in splits
    ]
    occupancy = mismatch(survey.injected, wide, unit * np.sqrt(variance))
    return Diagnosis(occupancy, shift, halves, regions)


def _fixed_and_reweighting_shift(
    pair: CalibratedPair, wide: Occupancy, map: Map
) -> tuple[FloatArray, FloatArray]:
    """Return the pair's own `_fixed_mass`, and `Diagnosis.reweighting_shift`."""
    sample, weight = pair.sample, pair.resemblance.weight
    samples = {"own": sample}
    if weight is not None:
        samples["before"] = replace(sample, reweighting=None, proxies=None)
        if weight is not sample.reweighting:
            samples["after"] = replace(sample, reweighting=weight)
    estimate = partial(_fixed_mass, pair.calibration, pair.estimator, wide)
    mass = dict(zip(samples, map(estimate, samples.values()), strict=True))
    change = mass.get("after", mass["own"]) - mass.get("before", mass["own"])
    return mass["own"], change @ midpoints(sample.redshifts.z_edges)


def _region(
    survey: _Survey, patterns: FloatArray, split: RegionSplit, index: int
) -> RegionEstimate | None:
    wide, injected_in = split.wide[index], split.injection_region
    if not wide.weight.any():
        return None
    local = None if injected_in is None else survey.sample.with_injections(injected_in == index)
    return survey.estimate(local, Occupancy.from_sums(wide.weight, wide.weight_squared), patterns)
