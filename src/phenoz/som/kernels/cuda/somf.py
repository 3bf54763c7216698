"""One thread's search under SOMF. Only bounds discard cells, so the answer is that of trying all.

1. A pass with tangents in place of the residuals guesses a cell, whose cost sets a limit.
2. A pass with secants, which lie nearer zero than the residuals, marks the cells within it.
3. Float32 brackets each survivor's distance, which lowers the limit and leaves one or two.
4. Float64 decides.

The distance to one cell (Campos et al. 2024, Eq 14-19) is computed in the precision of its terms.
With y the logarithm of a scaled cell's S/N, a band costs ``weight * f(y)**2``, where

    f(y) = softness * asinh(exp(y)) + (1 - softness) * y + constant.

The residual f rises, is convex, and has f'' <= f' <= 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import clip, greater, lesser, on_device
from phenoz.som.kernels import (
    ASYMPTOTE,
    MAX_STEPS,
    ROOT_STEPS,
    ROOTED_SNR,
    SCALE_TOLERANCE,
    SHORTEST_SECANT,
)
from phenoz.som.kernels.cuda import screening
from phenoz.som.kernels.cuda.screening import (
    CENTRE,
    EXTENT,
    INTERCEPT,
    LOWEST,
    ROUNDING,
    SLACK,
    SLOPE,
)
from phenoz.som.kernels.reference import SCALE_SCAN_STEP
from phenoz.som.metrics import BLEND_CAP, BLEND_PIVOT, NO_CELL, SOMF, TIE

# The rows of a galaxy's terms, whose columns are bands. The first two arrive holding its fluxes
# and their errors. OFFSET turns a feature into y, and ``RISE * (y - ZERO)`` is a tangent of f.
FLUX, ERROR, WEIGHT, SOFTNESS, CONSTANT, OFFSET, ZERO, RISE = range(8)
TERMS = 8

SECANT_GROWTH = 1.25

PEAK_BEND = 0.385
"""The second derivative of asinh(exp(y)) is less than this, and less than exp(y)."""

_LOG_BLEND_CAP, _LN2 = math.log(BLEND_CAP), math.log(2)


class ScaleTerms(NamedTuple):
    """The scale s of Eq 17, which costs ``prior * s**2``. `step` is zero if it is continuous.

    Half the cost's curvature in s is at least ``firmness - sag``. The prior and bright bands give
    the first, and faint bands the second.
    """

    prior: Any
    bound: Any
    step: Any
    firmness: Any
    sag: Any


def settings(metric: SOMF) -> tuple[float, ...]:
    """Return the prior, bound and step of the scale, and the cap on S/N."""
    return metric.scale_prior, metric.scale_bound, metric.scale_spacing, metric.snr_cap


@on_device
def nearest(
    table: FloatArray, exact: FloatArray, band_stats: FloatArray, options: Any, space: Any
) -> int:
    """Return a galaxy's nearest cell.

    Parameters
    ----------
    table, exact
        The cells' centred features, of shape (cells, bands): padded float32, and float64.
    band_stats, options
        The map's statistics by band, and the metric's `settings`.
    space
        The thread's own arrays: terms in float64 and in float32, lines, and marks.
    """
    terms, rough, lines, marks = space
    scale, noise = _prepare(terms, band_stats, options)
    if noise == 0:  # No band has any weight.
        return NO_CELL
    for band in range(terms.shape[1]):
        _set_line(lines, terms, band, terms[RISE, band])
        for row in range(WEIGHT, TERMS):
            rough[row, band] = terms[row, band]
    cell = screening.guess(table, lines, scale.prior, scale.bound)
    upper = _bracket(rough, table, cell, _rounded(scale), 2)[1]
    limit = screening.limit_of(np.float64(upper), noise)

    reach = lesser(scale.bound, math.sqrt(limit / scale.prior))
    for band in range(terms.shape[1]):
        lowest = band_stats[LOWEST, band] + terms[OFFSET, band] - reach
        _set_line(lines, terms, band, _secant_rise(terms, band, lowest, limit))
    screening.mark(table, lines, scale.prior, scale.bound, limit, marks)
    _sift(rough, table, _rounded(scale), marks, len(exact), limit, noise)

    # Cells come in falling order, so the last one to tie with the best is the first of equals.
    best, winner, cell = math.inf, NO_CELL, screening.marked_below(marks, len(exact))
    while cell >= 0:
        distance = _distance_to(terms, exact, cell, scale)
        best = lesser(best, distance)
        if distance <= best * (1 + TIE):
            winner = cell
        cell = screening.marked_below(marks, cell)
    return winner


@on_device
def residual(terms: FloatArray, band: int, y: Any) -> tuple[Any, Any, Any]:
    """Return f(y) and its first two derivatives."""
    real = terms.dtype.type
    softness, held = terms[SOFTNESS, band], lesser(y, real(ASYMPTOTE))
    snr = real(math.exp(held))
    root = real(math.sqrt(real(1) + snr * snr))
    inverse, hardness = real(1) / root, real(1) - softness
    asinh, soft_rise = real(math.log(snr + root)) + (y - held), softness * snr * inverse
    value = softness * asinh + hardness * y + terms[CONSTANT, band]
    return value, soft_rise + hardness, soft_rise * inverse * inverse


@on_device
def _cost_at(
    terms: FloatArray, table: FloatArray, cell: int, scale: ScaleTerms, at: Any
) -> tuple[Any, Any, Any]:
    """Return the bracket of Eq 17 at s = `at`, and half its first two derivatives."""
    cost, slope, bend = scale.prior * at * at, scale.prior * at, scale.prior
    for band in range(terms.shape[1]):
        value, rise, turn = residual(terms, band, table[cell, band] + terms[OFFSET, band] + at)
        weighted = terms[WEIGHT, band] * value
        cost += weighted * value
        slope += weighted * rise
        bend += weighted * turn + terms[WEIGHT, band] * rise * rise
    return cost, slope, bend


@on_device
def _likely_scale(terms: FloatArray, table: FloatArray, cell: int, scale: ScaleTerms) -> Any:
    """Return the best s, were each residual its tangent."""
    tilt, stiffness = terms.dtype.type(0), scale.prior
    for band in range(terms.shape[1]):
        pull = terms[WEIGHT, band] * terms[RISE, band] * terms[RISE, band]
        tilt += pull * (terms[ZERO, band] - terms[OFFSET, band] - table[cell, band])
        stiffness += pull
    return clip(tilt / stiffness, -scale.bound, scale.bound)


@on_device
def _least_curvature(terms: FloatArray, scale: ScaleTerms, cost: Any) -> Any:
    """Bound half the curvature from below, between any two scales that cost no more than `cost`.

    Only negative residuals lower it, each by at most a quarter of its term since f'' <= f', and
    those terms shrink as s grows.
    """
    return scale.firmness - lesser(cost * terms.dtype.type(0.25), scale.sag)


@on_device
def _local_minimum(
    terms: FloatArray, exact: FloatArray, cell: int, scale: ScaleTerms, low: float, high: float
) -> tuple[float, float]:
    """Return the cost and s of a local minimum from `low` to `high`, by bracketed Newton steps."""
    at, cost = clip(_likely_scale(terms, exact, cell, scale), low, high), math.inf
    left, right = -math.inf, math.inf
    for _ in range(MAX_STEPS):
        cost, slope, bend = _cost_at(terms, exact, cell, scale, at)
        left, right = (at, right) if slope < 0 else (left, at)
        proposal = at - slope / bend if bend > 0 else math.copysign(math.inf, -slope)
        proposal = clip(proposal, low, high)
        if abs(proposal - at) < SCALE_TOLERANCE or right - left < SCALE_TOLERANCE:
            break
        at = proposal if left < proposal < right else (greater(left, low) + lesser(right, high)) / 2
    return cost, at


@on_device
def _scan(terms: FloatArray, exact: FloatArray, cell: int, scale: ScaleTerms) -> float:
    """Return the least cost, however many minima there are in s."""
    intervals = int(2 * scale.bound / SCALE_SCAN_STEP) + 1
    if scale.step > 0:
        intervals = int(2 * scale.bound / scale.step + 0.5)
    spacing, best, fell = 2 * scale.bound / intervals, math.inf, False
    for node in range(intervals + 1):
        at = node * spacing - scale.bound
        cost, slope, _ = _cost_at(terms, exact, cell, scale, at)
        if fell and slope >= 0 and scale.step == 0:
            cost = lesser(cost, _local_minimum(terms, exact, cell, scale, at - spacing, at)[0])
        best, fell = lesser(best, cost), slope < 0
    return best


@on_device
def _distance_to(terms: FloatArray, exact: FloatArray, cell: int, scale: ScaleTerms) -> float:
    """Eq 17, in float64."""
    local, at = _local_minimum(terms, exact, cell, scale, -scale.bound, scale.bound)
    cost = local
    if scale.step > 0:
        cost, below = math.inf, math.floor((at + scale.bound) / scale.step)
        for side in range(2):
            node = lesser((below + side) * scale.step - scale.bound, scale.bound)
            cost = lesser(cost, _cost_at(terms, exact, cell, scale, node)[0])
    if _least_curvature(terms, scale, greater(cost, local)) > 0:
        return cost
    return _scan(terms, exact, cell, scale)


@on_device
def _prepare_band(terms: FloatArray, band: int, centre: float, snr_cap: float) -> None:
    """Set a band's terms (Eq 14-15, 19), and put its S/N in the place of its flux."""
    flux, error = terms[FLUX, band], terms[ERROR, band]
    snr = offset = weight = 0.0
    if math.isfinite(flux) and 0 < error < math.inf:
        error = greater(error, abs(flux) / snr_cap)
        snr, offset = flux / error, centre - math.log(error)
        weight = 1 + snr * snr
    softness = 1 / (1 + math.exp(lesser(2 * (snr - BLEND_PIVOT), _LOG_BLEND_CAP)))
    terms[FLUX, band], terms[WEIGHT, band], terms[OFFSET, band] = snr, weight, offset
    terms[SOFTNESS, band] = softness
    terms[CONSTANT, band] = (1 - softness) * _LN2 - math.asinh(snr)
    y = math.log(greater(snr, ROOTED_SNR))
    for _ in range(ROOT_STEPS):
        y = y if snr >= ROOTED_SNR else 0.0
        value, terms[RISE, band], _bend = residual(terms, band, y)
        y -= value / terms[RISE, band]
    terms[ZERO, band] = y


@on_device
def _least_share(terms: FloatArray, band: int) -> float:
    """Bound ``weight * (f'**2 + f f'')``, a band's share of half the curvature, for every y.

    The slope f' is at least 1 - softness, and a negative f is no further from zero than y from
    `ZERO`.
    """
    softness, zero = terms[SOFTNESS, band], terms[ZERO, band]
    dip = math.exp(lesser(zero, 0.0) - 1) + PEAK_BEND * greater(zero, 0.0)
    return terms[WEIGHT, band] * ((1 - softness) * (1 - softness) - softness * dip)


@on_device
def _secant_rise(terms: FloatArray, band: int, lowest: float, limit: float) -> float:
    """Return a slope that keeps the band's line nearer zero than f, wherever the winner can be.

    That is above y = `lowest`, and where this band alone costs no more than `limit`.
    """
    zero, rise = terms[ZERO, band], terms[RISE, band]
    longest, rooted = greater(zero - lowest, SHORTEST_SECANT), terms[FLUX, band] >= ROOTED_SNR
    depth = math.sqrt(limit / greater(terms[WEIGHT, band], 1.0))
    length = greater(depth / rise, SHORTEST_SECANT) if rooted else longest
    value = 0.0
    while value > -depth:
        length = lesser(length * SECANT_GROWTH, longest)
        value = residual(terms, band, zero - length)[0]
        if length >= longest:
            break
    # Without a root, f stays positive, and the line may dip as far below zero as f stays above.
    return clip((-value if rooted else value) / length, 0.0, rise)


@on_device
def _set_line(lines: FloatArray, terms: FloatArray, band: int, rise: float) -> None:
    slope = math.sqrt(terms[WEIGHT, band]) * rise
    lines[SLOPE, band] = slope
    lines[INTERCEPT, band] = slope * (terms[ZERO, band] - terms[OFFSET, band])


@on_device
def _allowed(scale: ScaleTerms, at: Any) -> Any:
    """Return the nearest float32 scale to `at` that Eq 17 may take."""
    at = clip(at, -scale.bound, scale.bound)
    if scale.step > np.float32(0):
        node = np.float32(math.floor((at + scale.bound) / scale.step + np.float32(0.5)))
        at = lesser(node * scale.step - scale.bound, scale.bound)
    return at


@on_device
def _bracket(
    rough: FloatArray, table: FloatArray, cell: int, scale: ScaleTerms, steps: int
) -> tuple[Any, Any]:
    """Return float32 bounds on a distance, below and above, from this many Newton steps in s."""
    at = _likely_scale(rough, table, cell, scale)
    lower, upper = np.float32(0), np.float32(np.inf)
    for _ in range(steps):
        at = _allowed(scale, at)
        cost, slope, bend = _cost_at(rough, table, cell, scale, at)
        upper, curvature = lesser(upper, cost), _least_curvature(rough, scale, cost)
        if curvature > scale.prior * np.float32(0.1):  # Then this parabola lies under the minimum.
            curvature *= np.float32(1 - SLACK)
            move = _allowed(scale, at - slope / curvature) - at
            fall = move * (slope + slope + curvature * move)
            lower = greater(lower, cost * np.float32(1 - SLACK) + fall)
        at -= slope / greater(bend, scale.prior)
    return lower, upper


@on_device
def _sift(
    rough: FloatArray,
    table: FloatArray,
    scale: ScaleTerms,
    marks: IntArray,
    n_cells: int,
    limit: float,
    noise: float,
) -> None:
    """Unmark the cells that cannot be nearest. The second sweep knows the best of the first."""
    least = np.float32(np.inf)
    for steps in range(1, 3):
        cell = screening.marked_below(marks, n_cells)
        while cell >= 0:
            lower, upper = _bracket(rough, table, cell, scale, steps)
            if upper < least:
                least, limit = upper, lesser(limit, screening.limit_of(np.float64(upper), noise))
            if lower > limit:
                screening.unmark(marks, cell)
            cell = screening.marked_below(marks, cell)


@on_device
def _prepare(terms: FloatArray, band_stats: FloatArray, options: Any) -> tuple[ScaleTerms, float]:
    """Set the terms. Return the scale, and how far float32 can move the root of a distance."""
    prior, bound, step, snr_cap = options
    firmness, sag, noise = prior, 0.0, 0.0
    for band in range(terms.shape[1]):
        _prepare_band(terms, band, band_stats[CENTRE, band], snr_cap)
        share = _least_share(terms, band)
        firmness, sag = firmness + greater(share, 0.0), sag - lesser(share, 0.0)
        size = band_stats[EXTENT, band] + abs(terms[OFFSET, band]) + abs(terms[CONSTANT, band])
        noise += terms[WEIGHT, band] * (size + bound + 3) * (size + bound + 3)
    return ScaleTerms(prior, bound, step, firmness, sag), ROUNDING * math.sqrt(noise)


@on_device
def _rounded(scale: ScaleTerms) -> ScaleTerms:
    return ScaleTerms(
        np.float32(scale.prior),
        np.float32(scale.bound),
        np.float32(scale.step),
        np.float32(scale.firmness),
        np.float32(scale.sag),
    )
