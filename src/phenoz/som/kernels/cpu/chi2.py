"""Assignment and training under the DES Y3 metric (Campos et al. 2024, Eq 1-7).

The distance is a quadratic in luptitudes, less a free common offset if only colours count. A
float32 pass finds the few cells that rounding cannot rule out, and float64 decides.
"""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import called, inlined, kernel
from phenoz.simd.lanes import ROUNDING
from phenoz.som.kernels import FREE_OFFSET
from phenoz.som.kernels.cpu.boxes import Cells, fit_boxes
from phenoz.som.kernels.cpu.learning import Update, learn
from phenoz.som.kernels.cpu.screening import (
    Screen,
    bound_tiles,
    find,
    first_of_nearest,
    make_screen,
    pick,
)
from phenoz.som.metrics import NO_CELL, SNR_CEILING, Chi2


class Chi2Search(NamedTuple):
    """The metric's settings, and one thread's working space.

    Attributes
    ----------
    luptitude, precision
        Shape (bands,); the current galaxy's centred luptitudes, and their inverse variances as
        fractions of the total. Both are zero in a band that is not observed.
    """

    softening: FloatArray
    log_softening: FloatArray
    colours_only: bool
    luptitude: FloatArray
    precision: FloatArray
    screen: Screen


def make_search(cells: Cells, metric: Chi2) -> Chi2Search:
    """Allocate the working space for this map."""
    softening = np.array(metric.softening)
    luptitude, precision = np.zeros((2, len(softening)))
    colours_only = metric.magnitude_band is None
    screen = make_screen(cells)
    return Chi2Search(softening, np.log(softening), colours_only, luptitude, precision, screen)


@inlined
def _read_galaxy(cells: Cells, search: Chi2Search, flux: FloatArray, flux_err: FloatArray) -> int:
    """Set the galaxy's luptitudes and precisions, and return its number of observed bands."""
    n_observed, total = 0, 0.0
    for band in range(len(flux)):
        search.luptitude[band] = search.precision[band] = 0.0
        if math.isfinite(flux[band]) and 0 < flux_err[band] < math.inf:
            knee = 2 * search.softening[band]
            origin = search.log_softening[band] + cells.centre[band]
            snr = math.hypot(flux[band], knee) / flux_err[band]
            search.luptitude[band] = -math.asinh(flux[band] / knee) - origin
            search.precision[band] = min(max(snr, 1 / SNR_CEILING), SNR_CEILING) ** 2
            total += search.precision[band]
            n_observed += 1
    for band in range(len(flux)):
        search.precision[band] /= total
    return n_observed


@inlined
def _distance(cells: Cells, search: Chi2Search, slot: int) -> float:
    """Eq 2 in float64, divided by the galaxy's total precision."""
    offset = distance = 0.0
    if search.colours_only:
        for band in range(len(search.precision)):
            offset += search.precision[band] * (search.luptitude[band] - cells.exact[band, slot])
    for band in range(len(search.precision)):
        residual = search.luptitude[band] - cells.exact[band, slot] - offset
        distance += search.precision[band] * residual * residual
    return distance


@called
def _nearest(cells: Cells, search: Chi2Search, flux: FloatArray, flux_err: FloatArray) -> int:
    if _read_galaxy(cells, search, flux, flux_err) < (2 if search.colours_only else 1):
        return NO_CELL
    screen, noise = search.screen, 0.0
    for band in range(len(flux)):
        slope = math.sqrt(search.precision[band])
        screen.slope[band] = slope
        screen.intercept[band] = slope * search.luptitude[band]
        noise += (ROUNDING * slope * search.luptitude[band]) ** 2
    form = bound_tiles(screen, 0.0, FREE_OFFSET if search.colours_only else 0.0)

    best = _distance(cells, search, find(cells, screen, form))
    limit = (math.sqrt(best) + math.sqrt(noise)) ** 2 * (1 + 4 * ROUNDING)
    count = pick(cells, screen, form, limit)
    for index in range(count):
        screen.settled[index] = _distance(cells, search, screen.slots[index])
    return first_of_nearest(cells, screen, count)


@kernel
def assign(
    cells: Cells, search: Chi2Search, flux: FloatArray, flux_err: FloatArray, out: IntArray
) -> None:
    """Write each galaxy's nearest cell to `out`."""
    fit_boxes(cells, search.screen.boxes)
    for row in range(len(flux)):
        out[row] = _nearest(cells, search, flux[row], flux_err[row])


@kernel
def train(
    cells: Cells,
    search: Chi2Search,
    flux: FloatArray,
    flux_err: FloatArray,
    rate: FloatArray,
    falloff: FloatArray,
    update: Update,
) -> None:
    """Move `cells` by each galaxy in turn, with its own `rate` and `falloff`."""
    fit_boxes(cells, search.screen.boxes)
    for row in range(len(flux)):
        winner = _nearest(cells, search, flux[row], flux_err[row])
        if winner == NO_CELL:
            continue
        follows = False
        for band in range(len(update.target)):
            observed = search.precision[band] > 0
            update.target[band] = search.luptitude[band]
            update.threshold[band] = -math.inf if observed else math.inf
            update.share[band] = search.precision[band]
            follows |= search.colours_only and not observed
        learn(cells, search.screen.boxes, update, winner, rate[row], falloff[row], follows)
