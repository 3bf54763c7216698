"""The step of training that moves the winner's neighbourhood (Campos et al. 2024, Eq 6)."""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import called, inlined
from phenoz.simd.lanes import (
    TILE_SIDE,
    WIDTH,
    Lanes,
    bits,
    full_float64,
    load,
    outer,
    round_up,
    store,
    where,
)
from phenoz.som.kernels.cpu.boxes import OPEN, Boxes, Cells, fit_box
from phenoz.som.training import MIN_LEARNING

WIDE_SHARE = 0.4
"""While a step moves more of the map than this, boxes cost more to redraw than they save."""


class Update(NamedTuple):
    """Where one galaxy moves the cells, and working space for its neighbourhood.

    Attributes
    ----------
    target
        Shape (bands,); the centred feature towards which cells move.
    threshold
        Shape (bands,); a cell whose feature is lower does not move in that band. Infinite for a
        band that is not observed.
    share
        Shape (bands,); weights of the mean step, which bands that are not observed follow.
    profile, by_row, by_column
        The Gaussian by distance, and its two factors over the grid.
    """

    target: FloatArray
    threshold: FloatArray
    share: FloatArray
    profile: FloatArray
    by_row: FloatArray
    by_column: FloatArray
    periodic: bool


def make_update(cells: Cells, *, periodic: bool) -> Update:
    """Allocate the working space for this map."""
    target, threshold, share = np.zeros((3, len(cells.centre)))
    return Update(
        target,
        threshold,
        share,
        profile=np.zeros(max(cells.rows, cells.columns)),
        by_row=np.zeros(round_up(cells.rows, TILE_SIDE)),
        by_column=np.zeros(round_up(cells.columns, TILE_SIDE)),
        periodic=periodic,
    )


@inlined
def _fill_profile(profile: FloatArray, falloff: float) -> None:
    """Set ``profile[d] = exp(-falloff * d**2)`` with one exponential, or 0 where too small."""
    value, ratio = 1.0, math.exp(-falloff)
    growth = ratio * ratio
    for distance in range(len(profile)):
        profile[distance] = value
        value *= ratio
        ratio *= growth
        if value < MIN_LEARNING / 2:
            value = ratio = 0.0


@inlined
def _fill_factor(factor: FloatArray, update: Update, size: int, centre: int, peak: float) -> None:
    period = size if update.periodic else 2 * size
    for position in range(size):
        distance = abs(position - centre)
        factor[position] = peak * update.profile[min(distance, period - distance)]


@inlined
def _move_tile(cells: Cells, update: Update, start: int, learning: Lanes, follows: bool) -> None:
    n_bands = len(update.target)
    mean_step = full_float64(0.0)
    if follows:
        for band in range(n_bands):
            step = update.target[band] - load(cells.exact, (band, start))
            mean_step += step * update.share[band]
    for band in range(n_bands):
        feature = load(cells.exact, (band, start))
        step = where(feature >= update.threshold[band], update.target[band] - feature, mean_step)
        feature += learning * step
        store(cells.exact, (band, start), feature)
        store(cells.rounded, (band, start), feature)


@called
def learn(
    cells: Cells,
    boxes: Boxes,
    update: Update,
    winner: int,
    rate: float,
    falloff: float,
    follows: bool,
) -> None:
    """Move the cells around cell `winner`; unobserved bands move too only if `follows`."""
    area = math.pi * math.log(rate / MIN_LEARNING) / falloff
    wide = area > WIDE_SHARE * cells.rows * cells.columns
    _fill_profile(update.profile, falloff)
    _fill_factor(update.by_row, update, cells.rows, winner // cells.columns, rate)
    _fill_factor(update.by_column, update, cells.columns, winner % cells.columns, 1.0)
    for row in range(0, cells.rows, TILE_SIDE):
        if not bits(outer(update.by_row, row, update.by_row, row) > 0.0):
            continue
        start = row * len(update.by_column)
        for column in range(0, cells.columns, TILE_SIDE):
            learning = outer(update.by_row, row, update.by_column, column)
            near = learning >= MIN_LEARNING
            if bits(near):
                _move_tile(cells, update, start, where(near, learning, 0.0), follows)
                if wide:
                    boxes.padding[start // WIDTH] = OPEN
                else:
                    fit_box(cells, boxes, start // WIDTH)
            start += WIDTH
