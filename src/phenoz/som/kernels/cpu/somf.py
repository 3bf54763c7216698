"""Assignment and training under the SOMF metric."""

import math

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import inlined, kernel
from phenoz.simd.lanes import WIDTH, full, least, load, minimum
from phenoz.som.kernels.cpu.boxes import Cells, fit_boxes
from phenoz.som.kernels.cpu.learning import Lesson, learn
from phenoz.som.kernels.cpu.somf_bands import BATCH, Bands, prepare, read_galaxy
from phenoz.som.kernels.cpu.somf_search import SomfSearch, nearest
from phenoz.som.metrics import NO_CELL
from phenoz.som.schedule import LOW_SNR, Schedule

_LOG_LOW_SNR = math.log(LOW_SNR)


@kernel
def assign(
    cells: Cells, search: SomfSearch, flux: FloatArray, flux_err: FloatArray, out: IntArray
) -> None:
    """Write each galaxy's nearest cell to `out`."""
    n_bands, boxes = flux.shape[1], search.screen.boxes
    fit_boxes(cells, boxes)
    for start in range(0, len(flux), BATCH):
        count = min(BATCH, len(flux) - start)
        for galaxy in range(count):
            row, first = start + galaxy, galaxy * n_bands
            read_galaxy(search.bands, first, cells, flux[row], flux_err[row], search.snr_cap)
        prepare(search.bands, count * n_bands)
        for galaxy in range(count):
            out[start + galaxy] = nearest(cells, search, galaxy * n_bands)


@inlined
def _refresh_lowest(cells: Cells) -> None:
    for band in range(len(cells.lowest)):
        lowest = full(np.inf)
        for start in range(0, len(cells.number), WIDTH):
            lowest = minimum(lowest, load(cells.rounded, (band, start)))
        cells.lowest[band] = least(lowest)


@inlined
def _set_lesson(cells: Cells, lesson: Lesson, bands: Bands, first: int) -> None:
    """Aim at the galaxy's log flux, raised to its error, and keep ``cells.lowest`` a bound."""
    for band in range(len(lesson.target)):
        snr, log_error = bands.snr[first + band], -bands.offset[first + band]
        lesson.target[band] = log_error + math.log(max(snr, 1.0))
        if bands.weight[first + band] == 0:
            lesson.threshold[band] = math.inf
        else:
            lesson.threshold[band] = -math.inf if snr >= LOW_SNR else log_error + _LOG_LOW_SNR
            cells.lowest[band] = min(cells.lowest[band], lesson.target[band])


@kernel
def train(
    cells: Cells,
    search: SomfSearch,
    flux: FloatArray,
    flux_err: FloatArray,
    schedule: Schedule,
    lesson: Lesson,
) -> None:
    """Move `cells` through the steps of `schedule`."""
    n_bands, boxes = flux.shape[1], search.screen.boxes
    fit_boxes(cells, boxes)
    for start in range(0, len(schedule.order), BATCH):
        count = min(BATCH, len(schedule.order) - start)
        for galaxy in range(count):
            row, first = schedule.order[start + galaxy], galaxy * n_bands
            read_galaxy(search.bands, first, cells, flux[row], flux_err[row], search.snr_cap)
        prepare(search.bands, count * n_bands)
        _refresh_lowest(cells)
        for galaxy in range(count):
            step, first = start + galaxy, galaxy * n_bands
            winner = nearest(cells, search, first)
            if winner != NO_CELL:
                _set_lesson(cells, lesson, search.bands, first)
                rate, falloff = schedule.rate[step], schedule.falloff[step]
                learn(cells, boxes, lesson, winner, rate, falloff, False)
