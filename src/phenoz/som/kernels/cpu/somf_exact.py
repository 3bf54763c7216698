"""The SOMF distance in float64, one cell at a time, for the ties that float32 cannot break."""

import math
from typing import NamedTuple

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import called
from phenoz.simd.elementary import LN2
from phenoz.som.kernels.constants import ASYMPTOTE, MAX_STEPS, SCALE_TOLERANCE
from phenoz.som.kernels.cpu.boxes import Cells
from phenoz.som.kernels.cpu.screening import Screen, first_of_nearest
from phenoz.som.kernels.cpu.somf_bands import Bands
from phenoz.som.kernels.reference import SCALE_SCAN_STEP
from phenoz.som.metrics import BLEND_CAP, BLEND_PIVOT

# The rows of the array of terms, whose columns are bands.
WEIGHT, SOFTNESS, TARGET, LOG_SNR = range(4)


class Scale(NamedTuple):
    """The scale s of Eq 17: it costs ``prior * s**2``, and `step` is zero if it is continuous."""

    prior: float
    bound: float
    step: float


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
def _scan(terms: FloatArray, scale: Scale) -> float:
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
def _distance(terms: FloatArray, scale: Scale, firmness: float) -> float:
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


@called
def settle(
    cells: Cells,
    bands: Bands,
    first: int,
    screen: Screen,
    count: int,
    scale: Scale,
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
