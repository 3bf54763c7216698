"""The SOMF distance (Campos et al. 2024, Eq 14-19): in float32 lanes, and in float64 for ties.

With y the logarithm of a scaled cell's S/N, a band's term is ``weight * f(y)**2``, where

    f(y) = softness * asinh(exp(y)) + (1 - softness) * (y + ln 2) - target,

weight is 1 + nu**2, softness is 1 / (1 + W) and target is asinh(nu). The residual f rises, is
convex, and has f'' <= f'. Every bound in the search rests on these three facts.
"""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import called, inlined
from phenoz.simd.lanes import (
    LN2,
    WIDTH,
    Lanes,
    absolute,
    aligned_zeros,
    clip,
    exp,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from phenoz.som.kernels import ASYMPTOTE, MAX_STEPS, ROOT_STEPS, ROOTED_SNR, SCALE_TOLERANCE
from phenoz.som.kernels.cpu.boxes import Cells
from phenoz.som.kernels.cpu.screening import Screen, first_of_nearest
from phenoz.som.kernels.reference import SCALE_SCAN_STEP
from phenoz.som.metrics import BLEND_CAP, BLEND_PIVOT

BATCH = 64
"""Galaxies prepared together, so that their bands fill the lanes."""

# Bounds on weight * (f'**2 + f f''), a band's share of half the curvature in s, over all y.
# From FIRM_SNR up it exceeds FIRMNESS * weight. Below, it exceeds -min(MAX_SAG, SAG_PER_SNR * nu).
FIRM_SNR, FIRMNESS = 5.5, 0.8
MAX_SAG, SAG_PER_SNR, MIN_SAG = 2.5, 0.85, 0.01

# The rows of the array of terms, whose columns are bands.
WEIGHT, SOFTNESS, TARGET, LOG_SNR = range(4)


class Bands(NamedTuple):
    """A batch of galaxies. Each array is indexed by ``galaxy * n_bands + band``.

    Attributes
    ----------
    snr, offset
        nu, and what turns a centred log flux into a log S/N; float64.
    rounded_snr
        nu in float32, as are the rest.
    weight, softness, target
        The constants of the term. The weight is zero in a band that is not observed.
    zero, rise
        A tangent of f is ``rise * (y - zero)``: from `ROOTED_SNR` up, the one at the zero of f.
    firmness
        A lower bound on the band's share of half the curvature in s.
    """

    snr: FloatArray
    offset: FloatArray
    rounded_snr: FloatArray
    weight: FloatArray
    softness: FloatArray
    target: FloatArray
    zero: FloatArray
    rise: FloatArray
    firmness: FloatArray


class ScalePrior(NamedTuple):
    """The scale s of Eq 17: it costs ``prior * s**2``, and `step` is zero if it is continuous."""

    prior: float
    bound: float
    step: float


def make_bands(n_bands: int) -> Bands:
    """Allocate one batch."""
    size = BATCH * n_bands
    return Bands(*aligned_zeros(2, size, dtype=np.float64), *aligned_zeros(7, size))


@inlined
def residual(y: Lanes, softness: Lanes, target: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return f(y) and its first two derivatives."""
    snr = exp(clip(y, ASYMPTOTE))
    square = 1.0 + snr * snr
    root = sqrt(square)
    inverse = 1.0 / square
    hardness = 1.0 - softness
    asinh = log(snr + root) + maximum(y - ASYMPTOTE, 0.0)
    soft_rise = softness * snr * root * inverse
    value = softness * asinh + (hardness * (y + LN2) - target)
    return value, soft_rise + hardness, soft_rise * inverse


@inlined
def read_galaxy(
    bands: Bands, first: int, cells: Cells, flux: FloatArray, flux_err: FloatArray, snr_cap: float
) -> None:
    """Enter a galaxy's S/N (Eq 14-15) from index `first` on. Only this sees the unit of flux."""
    for band in range(len(flux)):
        snr, offset, weight = 0.0, 0.0, 0.0
        if math.isfinite(flux[band]) and 0 < flux_err[band] < math.inf:
            error = max(flux_err[band], abs(flux[band]) / snr_cap)
            snr, offset = flux[band] / error, cells.centre[band] - math.log(error)
            weight = 1 + snr * snr
        index = first + band
        bands.snr[index] = bands.rounded_snr[index] = snr
        bands.offset[index] = offset
        bands.weight[index] = weight


@called
def prepare(bands: Bands, count: int) -> None:
    """Work out the remaining constants of the first `count` entries."""
    for start in range(0, count, WIDTH):
        snr, weight = load(bands.rounded_snr, start), load(bands.weight, start)
        blend = minimum(exp(clip(2.0 * (snr - BLEND_PIVOT), 2 * ASYMPTOTE)), BLEND_CAP)
        size = log(absolute(snr) + sqrt(1.0 + snr * snr))
        sag = minimum(maximum(SAG_PER_SNR * snr, MIN_SAG), MAX_SAG)
        store(bands.softness, start, 1.0 / (1.0 + blend))
        store(bands.target, start, where(snr < 0.0, 0.0 - size, size))
        store(bands.zero, start, log(maximum(snr, ROOTED_SNR)))
        store(bands.firmness, start, where(snr >= FIRM_SNR, FIRMNESS * weight, 0.0 - sag))
    for _ in range(ROOT_STEPS):
        for start in range(0, count, WIDTH):
            y = where(load(bands.rounded_snr, start) >= ROOTED_SNR, load(bands.zero, start), 0.0)
            value, rise, _bend = residual(y, load(bands.softness, start), load(bands.target, start))
            store(bands.zero, start, y - value / rise)
            store(bands.rise, start, rise)


@called
def settle(
    cells: Cells,
    bands: Bands,
    first: int,
    screen: Screen,
    count: int,
    scale: ScalePrior,
    firmness: float,
    terms: FloatArray,
) -> int:
    """Return the nearest of the first `count` picked cells; the bands start at `first`."""
    for band in range(terms.shape[1]):
        snr = bands.snr[first + band]
        terms[WEIGHT, band] = 1 + snr * snr if bands.weight[first + band] > 0 else 0.0
        terms[SOFTNESS, band] = 1 / (1 + min(math.exp(2 * (snr - BLEND_PIVOT)), BLEND_CAP))
        terms[TARGET, band] = math.asinh(snr)
    for index in range(count):
        slot = screen.slots[index]
        for band in range(terms.shape[1]):
            terms[LOG_SNR, band] = cells.exact[band, slot] + bands.offset[first + band]
        screen.settled[index] = _distance(terms, scale, firmness)
    return first_of_nearest(cells, screen, count)


@called
def _cost(terms: FloatArray, prior: float, scale: float) -> tuple[float, float, float]:
    """Return the bracket of Eq 17, and half its first two derivatives in s."""
    cost, slope, bend = prior * scale * scale, prior * scale, prior
    for band in range(terms.shape[1]):
        weight, softness = terms[WEIGHT, band], terms[SOFTNESS, band]
        y = terms[LOG_SNR, band] + scale
        snr = math.exp(min(y, ASYMPTOTE))
        root = math.sqrt(1 + snr * snr)
        asinh = math.log(snr + root) + max(y - ASYMPTOTE, 0.0)
        value = softness * asinh + (1 - softness) * (y + LN2) - terms[TARGET, band]
        rise = softness * snr / root + (1 - softness)
        cost += weight * value * value
        slope += weight * value * rise
        bend += weight * (rise * rise + value * softness * snr / (root * root * root))
    return cost, slope, bend


@called
def _local_minimum(terms: FloatArray, prior: float, low: float, high: float) -> tuple[float, float]:
    """Return a local minimum between `low` and `high`, and its s, by bracketed Newton steps."""
    left, right = low, high
    scale, cost = (low + high) / 2, math.inf
    for _ in range(MAX_STEPS):
        cost, slope, bend = _cost(terms, prior, scale)
        if slope < 0:
            left = scale
        else:
            right = scale
        proposal = min(max(scale - slope / bend, low), high)
        if not (bend > 0 and left <= proposal <= right):
            proposal = (left + right) / 2
        if abs(proposal - scale) < SCALE_TOLERANCE:
            break
        if proposal == left != low or proposal == right != high:
            proposal = (left + right) / 2
        scale = proposal
    return cost, scale


@called
def _scan(terms: FloatArray, scale: ScalePrior) -> float:
    """Return the least cost over s without assuming that there is only one minimum."""
    intervals = round(2 * scale.bound / (scale.step or SCALE_SCAN_STEP) + 0.25) or 1
    spacing = 2 * scale.bound / intervals
    best, was_falling = math.inf, False
    for node in range(intervals + 1):
        at = node * spacing - scale.bound
        cost, slope, _ = _cost(terms, scale.prior, at)
        if was_falling and slope >= 0 and scale.step == 0:
            cost = min(cost, _local_minimum(terms, scale.prior, at - spacing, at)[0])
        best, was_falling = min(best, cost), slope < 0
    return best


@called
def _distance(terms: FloatArray, scale: ScalePrior, firmness: float) -> float:
    """Eq 17. `firmness` is a lower bound on half the cost's curvature, for every s."""
    cost, at = _local_minimum(terms, scale.prior, -scale.bound, scale.bound)
    if scale.step > 0:
        below = math.floor((at + scale.bound) / scale.step) * scale.step - scale.bound
        above = min(below + scale.step, scale.bound)
        cost = min(_cost(terms, scale.prior, below)[0], _cost(terms, scale.prior, above)[0])
    # Half the curvature is at least prior - cost / 4 between any two points of no greater cost.
    if firmness > 0 or cost < 4 * scale.prior:
        return cost
    return _scan(terms, scale)
