"""The step of training that moves the winner's neighbourhood (Campos et al. 2024, Eq 6)."""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import inlined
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
from phenoz.som.kernels.cpu.boxes import Boxes, Cells, fit_box, fit_boxes
from phenoz.som.training import MIN_LEARNING

WIDE_SHARE = 0.07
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
    by_row, by_column
        The Gaussian's two factors over the grid.
    """

    target: FloatArray
    threshold: FloatArray
    share: FloatArray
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
        by_row=np.zeros(round_up(cells.rows, WIDTH)),
        by_column=np.zeros(round_up(cells.columns, WIDTH)),
        periodic=periodic,
    )


@inlined
def _fill_factor(
    factor: FloatArray, size: int, centre: int, peak: float, decay: float, periodic: bool
) -> tuple[int, int]:
    """Set `factor` to ``peak * decay ** distance**2``, or to 0 where that is too small to learn.

    Return the start of the first tile that it reaches, and the end of its reach.
    """
    for start in range(0, len(factor), WIDTH):
        store(factor, start, full_float64(0.0))
    value, ratio, growth, first, last = peak, decay, decay * decay, centre, centre
    for distance in range(size // 2 + 1 if periodic else size):
        if value < MIN_LEARNING:
            break
        first, last = centre - distance, centre + distance
        if periodic:
            factor[first + size * (first < 0)] = factor[last - size * (last >= size)] = value
        else:
            if first >= 0:
                factor[first] = value
            if last < size:
                factor[last] = value
        value *= ratio
        ratio *= growth
    if periodic and (first < 0 or last >= size):
        return 0, size
    return max(first, 0) // TILE_SIDE * TILE_SIDE, min(last + 1, size)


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


@inlined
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
    if wide:
        boxes.stale[0] = True
    elif boxes.stale[0]:
        fit_boxes(cells, boxes)
    (y, x), decay = divmod(winner, cells.columns), math.exp(-falloff)
    top, bottom = _fill_factor(update.by_row, cells.rows, y, rate, decay, update.periodic)
    left, right = _fill_factor(update.by_column, cells.columns, x, 1.0, decay, update.periodic)
    across = (cells.columns + TILE_SIDE - 1) // TILE_SIDE
    for row in range(top, bottom, TILE_SIDE):
        if update.periodic and not bits(outer(update.by_row, row, update.by_row, row) > 0.0):
            continue
        for column in range(left, right, TILE_SIDE):
            learning = outer(update.by_row, row, update.by_column, column)
            near = learning >= MIN_LEARNING
            if bits(near):
                tile = (row * across + column) // TILE_SIDE
                _move_tile(cells, update, tile * WIDTH, where(near, learning, 0.0), follows)
                if not wide:
                    fit_box(cells, boxes, tile)
