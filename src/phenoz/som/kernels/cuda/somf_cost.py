"""The SOMF distance to one cell (Campos et al. 2024, Eq 14-19), in the precision of the terms.

With y the logarithm of a scaled cell's S/N, a band costs ``weight * f(y)**2``, where

    f(y) = softness * asinh(exp(y)) + (1 - softness) * y + constant.

The residual f rises, is convex, and has f'' <= f' <= 1.
"""

import math
from typing import Any, NamedTuple

from phenoz.arrays import FloatArray
from phenoz.simd.scalars import clip, greater, lesser, on_device
from phenoz.som.kernels.constants import ASYMPTOTE, MAX_STEPS, SCALE_TOLERANCE
from phenoz.som.kernels.reference import SCALE_SCAN_STEP

# The rows of a galaxy's terms, whose columns are bands. The first two arrive holding its fluxes
# and their errors. OFFSET turns a feature into y, and ``RISE * (y - ZERO)`` is a tangent of f.
FLUX, ERROR, WEIGHT, SOFTNESS, CONSTANT, OFFSET, ZERO, RISE = range(8)
TERMS = 8


class ScalePrior(NamedTuple):
    """The scale s of Eq 17, which costs ``prior * s**2``. `step` is zero if it is continuous.

    Half the cost's curvature in s is at least ``firmness - sag``. The prior and bright bands give
    the first, and faint bands the second.
    """

    prior: Any
    bound: Any
    step: Any
    firmness: Any
    sag: Any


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
def cost_at(
    terms: FloatArray, table: FloatArray, cell: int, scale: ScalePrior, at: Any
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
def likely_scale(terms: FloatArray, table: FloatArray, cell: int, scale: ScalePrior) -> Any:
    """Return the best s, were each residual its tangent."""
    tilt, stiffness = terms.dtype.type(0), scale.prior
    for band in range(terms.shape[1]):
        pull = terms[WEIGHT, band] * terms[RISE, band] * terms[RISE, band]
        tilt += pull * (terms[ZERO, band] - terms[OFFSET, band] - table[cell, band])
        stiffness += pull
    return clip(tilt / stiffness, -scale.bound, scale.bound)


@on_device
def least_curvature(terms: FloatArray, scale: ScalePrior, cost: Any) -> Any:
    """Bound half the curvature from below, between any two scales that cost no more than `cost`.

    Only negative residuals lower it, each by at most a quarter of its term since f'' <= f', and
    those terms shrink as s grows.
    """
    return scale.firmness - lesser(cost * terms.dtype.type(0.25), scale.sag)


@on_device
def _local_minimum(
    terms: FloatArray, exact: FloatArray, cell: int, scale: ScalePrior, low: float, high: float
) -> tuple[float, float]:
    """Return the cost and s of a local minimum from `low` to `high`, by bracketed Newton steps."""
    at, cost = clip(likely_scale(terms, exact, cell, scale), low, high), math.inf
    left, right = -math.inf, math.inf
    for _ in range(MAX_STEPS):
        cost, slope, bend = cost_at(terms, exact, cell, scale, at)
        left, right = (at, right) if slope < 0 else (left, at)
        proposal = at - slope / bend if bend > 0 else math.copysign(math.inf, -slope)
        proposal = clip(proposal, low, high)
        if abs(proposal - at) < SCALE_TOLERANCE or right - left < SCALE_TOLERANCE:
            break
        at = proposal if left < proposal < right else (greater(left, low) + lesser(right, high)) / 2
    return cost, at


@on_device
def _scan(terms: FloatArray, exact: FloatArray, cell: int, scale: ScalePrior) -> float:
    """Return the least cost, however many minima there are in s."""
    intervals = int(2 * scale.bound / SCALE_SCAN_STEP) + 1
    if scale.step > 0:
        intervals = int(2 * scale.bound / scale.step + 0.5)
    spacing, best, fell = 2 * scale.bound / intervals, math.inf, False
    for node in range(intervals + 1):
        at = node * spacing - scale.bound
        cost, slope, _ = cost_at(terms, exact, cell, scale, at)
        if fell and slope >= 0 and scale.step == 0:
            cost = lesser(cost, _local_minimum(terms, exact, cell, scale, at - spacing, at)[0])
        best, fell = lesser(best, cost), slope < 0
    return best


@on_device
def distance_to(terms: FloatArray, exact: FloatArray, cell: int, scale: ScalePrior) -> float:
    """Eq 17, in float64."""
    local, at = _local_minimum(terms, exact, cell, scale, -scale.bound, scale.bound)
    cost = local
    if scale.step > 0:
        cost, below = math.inf, math.floor((at + scale.bound) / scale.step)
        for side in range(2):
            node = lesser((below + side) * scale.step - scale.bound, scale.bound)
            cost = lesser(cost, cost_at(terms, exact, cell, scale, node)[0])
    if least_curvature(terms, scale, greater(cost, local)) > 0:
        return cost
    return _scan(terms, exact, cell, scale)
