"""Elementary functions of float32 lanes, good to a few units in the last place."""

import math

from phenoz.simd.compiling import inlined
from phenoz.simd.lanes import Lanes, binary_exponent, floor, maximum, minimum, power_of_two

LN2 = math.log(2)
SQRT2 = math.sqrt(2)

ROUNDING = 2.0**-22
"""Four times the largest relative error of one float32 operation."""


@inlined
def clip(value: Lanes, bound: float) -> Lanes:
    """Return `value` limited to between -bound and bound."""
    return minimum(maximum(value, -bound), bound)


@inlined
def exp(value: Lanes) -> Lanes:
    """Return the exponential of values from -87 to 87, by a Taylor series about a power of 2."""
    exponent = floor(value * (1 / LN2) + 0.5)
    rest = value - exponent * LN2
    square = rest * rest
    even = 1.0 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720)))
    odd = 1.0 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040)))
    return (even + rest * odd) * power_of_two(exponent)


@inlined
def log(value: Lanes) -> Lanes:
    """Return the logarithm of positive values, by the series of atanh about a power of 2."""
    exponent = binary_exponent(value * SQRT2)
    nearest = power_of_two(exponent)
    ratio = (value - nearest) / (value + nearest)
    square = ratio * ratio
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return exponent * LN2 + ratio * series
