"""One thread's search under the DES Y3 metric (Campos et al. 2024, Eq 2).

The quadratic distance is this metric itself, so float32 leaves float64 only the near ties.
"""

import math
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import clip, lesser, on_device
from phenoz.som.kernels import FREE_OFFSET
from phenoz.som.kernels.cuda import screening
from phenoz.som.kernels.cuda.screening import (
    CENTRE,
    EXTENT,
    INTERCEPT,
    ROUNDING,
    SLOPE,
    SOFTENING,
)
from phenoz.som.metrics import NO_CELL, SNR_CEILING, TIE, Chi2

# The rows of a galaxy's terms. The first two arrive holding its fluxes and their errors.
FLUX, ERROR, LUPTITUDE, PRECISION = range(4)

UNDERFLOW = 1e-15
"""Float32 loses the square of a residual that is much smaller than this."""


def settings(metric: Chi2) -> tuple[float, ...]:
    """Return the bound on the luptitudes' common offset, and the fewest bands that will do."""
    return FREE_OFFSET if metric.magnitude_band is None else 0.0, float(metric.min_bands)


@on_device
def _prepare(terms: FloatArray, band_stats: FloatArray) -> int:
    """Set luptitudes, and precisions that sum to one. Return the number of observed bands."""
    n_observed, total = 0, 0.0
    for band in range(terms.shape[1]):
        flux, error, softening = terms[FLUX, band], terms[ERROR, band], band_stats[SOFTENING, band]
        luptitude = precision = 0.0
        if math.isfinite(flux) and 0 < error < math.inf:
            luptitude = -math.asinh(flux / (2 * softening)) - math.log(softening)
            luptitude -= band_stats[CENTRE, band]
            snr = clip(math.hypot(flux, 2 * softening) / error, 1 / SNR_CEILING, SNR_CEILING)
            precision = snr * snr
            n_observed += 1
        terms[LUPTITUDE, band], terms[PRECISION, band] = luptitude, precision
        total += precision
    for band in range(terms.shape[1]):
        terms[PRECISION, band] /= total if n_observed else 1.0
    return n_observed


@on_device
def _distance(terms: FloatArray, exact: FloatArray, cell: int, bound: float) -> float:
    offset = distance = 0.0
    for band in range(terms.shape[1]):
        offset += terms[PRECISION, band] * (terms[LUPTITUDE, band] - exact[cell, band])
    offset = clip(offset, -bound, bound)
    for band in range(terms.shape[1]):
        residual = terms[LUPTITUDE, band] - exact[cell, band] - offset
        distance += terms[PRECISION, band] * residual * residual
    return distance


@on_device
def nearest(
    table: FloatArray, exact: FloatArray, band_stats: FloatArray, options: Any, space: Any
) -> int:
    """Return a galaxy's nearest cell. The arguments are as in `somf.nearest`."""
    bound, min_bands = options
    terms, _, lines, marks = space
    if _prepare(terms, band_stats) < min_bands:
        return NO_CELL
    noise = 0.0
    for band in range(terms.shape[1]):
        slope = math.sqrt(terms[PRECISION, band])
        lines[SLOPE, band], lines[INTERCEPT, band] = slope, slope * terms[LUPTITUDE, band]
        noise += slope * (abs(terms[LUPTITUDE, band]) + band_stats[EXTENT, band])
    first = _distance(terms, exact, screening.guess(table, lines, 0.0, bound), bound)
    limit = screening.limit_of(first, ROUNDING * noise + UNDERFLOW)
    screening.mark(table, lines, 0.0, bound, limit, marks)

    # Cells come in falling order, so the last one to tie with the best is the first of equals.
    best, winner, cell = np.inf, NO_CELL, screening.marked_below(marks, len(exact))
    while cell >= 0:
        distance = _distance(terms, exact, cell, bound)
        best = lesser(best, distance)
        if distance <= best * (1 + TIE):
            winner = cell
        cell = screening.marked_below(marks, cell)
    return winner
