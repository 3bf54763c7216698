"""One thread's search under SOMF. Only bounds discard cells, so the answer is that of trying all.

1. A pass with tangents in place of the residuals guesses a cell, whose cost sets a limit.
2. A pass with secants, which lie nearer zero than the residuals, marks the cells within it.
3. Float32 brackets each survivor's distance, which lowers the limit and leaves one or two.
4. Float64 decides.
"""

import math
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.scalars import clip, greater, lesser, on_device
from phenoz.som.kernels.constants import ROOT_STEPS, ROOTED_SNR, SHORTEST_SECANT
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
from phenoz.som.kernels.cuda.somf_cost import (
    CONSTANT,
    ERROR,
    FLUX,
    OFFSET,
    RISE,
    SOFTNESS,
    TERMS,
    WEIGHT,
    ZERO,
    ScalePrior,
    cost_at,
    distance_to,
    least_curvature,
    likely_scale,
    residual,
)
from phenoz.som.metrics import BLEND_CAP, BLEND_PIVOT, NO_CELL, SOMF, TIE

SECANT_GROWTH = 1.25

PEAK_BEND = 0.385
"""The second derivative of asinh(exp(y)) is less than this, and less than exp(y)."""

_LOG_BLEND_CAP, _LN2 = math.log(BLEND_CAP), math.log(2)


def settings(metric: SOMF) -> tuple[float, ...]:
    """Return the prior, bound and step of the scale, and the cap on S/N."""
    return metric.scale_prior, metric.scale_bound, metric.scale_spacing, metric.snr_cap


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
def _allowed(scale: ScalePrior, at: Any) -> Any:
    """Return the nearest float32 scale to `at` that Eq 17 may take."""
    at = clip(at, -scale.bound, scale.bound)
    if scale.step > np.float32(0):
        node = np.float32(math.floor((at + scale.bound) / scale.step + np.float32(0.5)))
        at = lesser(node * scale.step - scale.bound, scale.bound)
    return at


@on_device
def _bracket(
    rough: FloatArray, table: FloatArray, cell: int, scale: ScalePrior, steps: int
) -> tuple[Any, Any]:
    """Return float32 bounds on a distance, below and above, from this many Newton steps in s."""
    at = likely_scale(rough, table, cell, scale)
    lower, upper = np.float32(0), np.float32(np.inf)
    for _ in range(steps):
        at = _allowed(scale, at)
        cost, slope, bend = cost_at(rough, table, cell, scale, at)
        upper, curvature = lesser(upper, cost), least_curvature(rough, scale, cost)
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
    scale: ScalePrior,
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
def _prepare(terms: FloatArray, facts: FloatArray, given: Any) -> tuple[ScalePrior, float]:
    """Set the terms. Return the scale, and how far float32 can move the root of a distance."""
    prior, bound, step, snr_cap = given
    firmness, sag, noise = prior, 0.0, 0.0
    for band in range(terms.shape[1]):
        _prepare_band(terms, band, facts[CENTRE, band], snr_cap)
        share = _least_share(terms, band)
        firmness, sag = firmness + greater(share, 0.0), sag - lesser(share, 0.0)
        size = facts[EXTENT, band] + abs(terms[OFFSET, band]) + abs(terms[CONSTANT, band])
        noise += terms[WEIGHT, band] * (size + bound + 3) * (size + bound + 3)
    return ScalePrior(prior, bound, step, firmness, sag), ROUNDING * math.sqrt(noise)


@on_device
def _rounded(scale: ScalePrior) -> ScalePrior:
    return ScalePrior(
        np.float32(scale.prior),
        np.float32(scale.bound),
        np.float32(scale.step),
        np.float32(scale.firmness),
        np.float32(scale.sag),
    )


@on_device
def nearest(table: FloatArray, exact: FloatArray, facts: FloatArray, given: Any, space: Any) -> int:
    """Return a galaxy's nearest cell.

    Parameters
    ----------
    table, exact
        The cells' centred features, of shape (cells, bands): padded float32, and float64.
    facts, given
        The map's facts by band, and the metric's `settings`.
    space
        The thread's own arrays: terms in float64 and in float32, lines, and marks.
    """
    terms, rough, lines, marks = space
    scale, noise = _prepare(terms, facts, given)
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
        lowest = facts[LOWEST, band] + terms[OFFSET, band] - reach
        _set_line(lines, terms, band, _secant_rise(terms, band, lowest, limit))
    screening.mark(table, lines, scale.prior, scale.bound, limit, marks)
    _sift(rough, table, _rounded(scale), marks, len(exact), limit, noise)

    # Cells come in falling order, so the last one to tie with the best is the first of equals.
    best, winner, cell = math.inf, NO_CELL, screening.marked_below(marks, len(exact))
    while cell >= 0:
        distance = distance_to(terms, exact, cell, scale)
        best = lesser(best, distance)
        if distance <= best * (1 + TIE):
            winner = cell
        cell = screening.marked_below(marks, cell)
    return winner
