"""One galaxy's nearest cells under many small shifts of its bands' zero points, under SOMF.

A shift adds to each band's y and changes nothing else. So a cell's cost, expanded once about no
shift, gives its distance under them all: the slopes are exact, and the curvature lies between two
bounds that are the same for every cell. The lanes here are shifts. Where the bounds leave more
than one cell in contention the answer is `UNDECIDED`, for the ordinary search to find.
"""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import inlined, kernel
from phenoz.simd.lanes import (
    BLOCK,
    WIDTH,
    Lanes,
    aligned_zeros,
    bits,
    full,
    full_block,
    gather,
    greatest,
    load,
    load_block,
    maximum,
    minimum,
    round_up,
    sqrt,
    store,
    where,
)
from phenoz.som.kernels.cpu.boxes import Cells, fit_boxes
from phenoz.som.kernels.cpu.screening import bound_tiles, find, pick
from phenoz.som.kernels.cpu.somf import (
    USUAL_LIMIT,
    Galaxy,
    SomfSearch,
    guess_scale,
    set_secants,
    summarise,
)
from phenoz.som.kernels.cpu.somf_cost import BATCH, Bands, prepare, read_galaxy, residual

UNDECIDED = -2

MAX_CELLS = 1 << 24
"""Lanes of float32 hold the numbers of this many cells."""

MIN_STIFFNESS = 1.0
"""A galaxy that is faint in every band may have no lower parabola in s. It is left undecided."""

# With x = exp(y) and h = x / (1 + x**2)**1.5, f'' is softness * h. These bound h, h asinh(x) and
# -h ln(2x) from above, and f + target lies between ln(2x) and asinh(x).
MAX_BEND, MAX_BEND_ABOVE, MAX_BEND_BELOW = 0.39, 0.33, 0.19

BELOW, ABOVE = range(2)
COST, SLOPE, SCALE = range(3)
CEILING, LOWEST, SECOND, LEADER = range(4)


class ShiftSearch(NamedTuple):
    """The shifts, and one thread's working space.

    Attributes
    ----------
    shifts
        Shape (bands, lanes); what is added to y.
    base, tilt, stiffness
        The curvature adds ``base + 2 tilt t + stiffness t**2`` to the cost, where s moves by t.
        Each has a first axis for the bounds `BELOW` and `ABOVE`.
    expansion, gradient
        For a vector of cells: the cost, half its slope in s, and s; and its slope in each y.
    standing
        For each shift: what the nearest cell cannot exceed, the two least lower bounds, and the
        cell that has the least.
    """

    shifts: FloatArray
    base: FloatArray
    tilt: FloatArray
    stiffness: FloatArray
    expansion: FloatArray
    gradient: FloatArray
    standing: FloatArray


def make_shift_search(shifts: FloatArray) -> ShiftSearch:
    """Allocate the working space for shifts of shape (shifts, bands)."""
    n_bands, n_lanes = shifts.shape[1], round_up(len(shifts), BLOCK)
    in_lanes = aligned_zeros(n_bands, n_lanes)
    in_lanes[:] = np.resize(shifts, (n_lanes, n_bands)).T
    base, tilt = aligned_zeros(2, 2, n_lanes)
    expansion, gradient = aligned_zeros(3, WIDTH), aligned_zeros(n_bands, WIDTH)
    return ShiftSearch(
        in_lanes, base, tilt, aligned_zeros(2), expansion, gradient, aligned_zeros(4, n_lanes)
    )


@inlined
def curvatures(bands: Bands, index: int) -> tuple[float, float]:
    """Return lower and upper bounds, over all y, on half the curvature of a band's term."""
    weight, softness, target = bands.weight[index], bands.softness[index], bands.target[index]
    below = (1 - softness) ** 2 - softness * (MAX_BEND_BELOW + MAX_BEND * max(target, 0.0))
    above = 1 + softness * (MAX_BEND_ABOVE + MAX_BEND * max(-target, 0.0))
    return max(weight * below, bands.firmness[index]), weight * above


@inlined
def _set_parabolas(search: SomfSearch, shifted: ShiftSearch, galaxy: Galaxy) -> None:
    """Sum the curvatures' bounds, each widened by what float32 can lose of the whole expansion."""
    for side in range(2):
        for start in range(0, shifted.shifts.shape[1], BLOCK):
            base, tilt, margin = full_block(0.0), full_block(0.0), (2 * side - 1) * galaxy.slack
            stiffness = search.scale.prior * (1 + margin)
            for band in range(len(shifted.shifts)):
                below, above = curvatures(search.bands, galaxy.first + band)
                curvature = above if side == ABOVE else below
                shift = load_block(shifted.shifts, (band, start))
                base += shift * shift * (curvature + margin * above)
                tilt += shift * curvature
                stiffness += curvature + margin * above
            store(shifted.base, (side, start), base)
            store(shifted.tilt, (side, start), tilt)
            shifted.stiffness[side] = stiffness


@inlined
def _expand(cells: Cells, search: SomfSearch, shifted: ShiftSearch, first: int, start: int) -> None:
    """Expand the costs of a vector of picked cells. Any s is valid, and the best is tightest."""
    bands, scale = search.bands, search.scale
    for band in range(len(shifted.shifts)):
        features = gather(cells.rounded, (band, 0), search.screen.slots, start)
        store(search.log_snr, (band, 0), features + bands.offset[first + band])
    at = guess_scale(bands, search.log_snr, first, scale)
    cost, slope = at * at * scale.prior, at * scale.prior
    for band in range(len(shifted.shifts)):
        index, y = first + band, load(search.log_snr, (band, 0)) + at
        value, rise, _ = residual(y, full(bands.softness[index]), full(bands.target[index]))
        weighted = value * bands.weight[index]
        cost += weighted * value
        slope += weighted * rise
        store(shifted.gradient, (band, 0), 2.0 * weighted * rise)
    store(shifted.expansion, (COST, 0), cost)
    store(shifted.expansion, (SLOPE, 0), slope)
    store(shifted.expansion, (SCALE, 0), at)


@inlined
def _curved(shifted: ShiftSearch, side: int, lane: int, start: int, bound: float) -> Lanes:
    """Return the least, over s, of all but the constant and linear terms in the shifts."""
    at, stiffness = shifted.expansion[SCALE, lane], shifted.stiffness[side]
    tilt = load_block(shifted.tilt, (side, start)) + shifted.expansion[SLOPE, lane]
    move = minimum(maximum(tilt * (np.float32(-1) / stiffness), -bound - at), bound - at)
    return load_block(shifted.base, (side, start)) + move * (move * stiffness + (tilt + tilt))


@inlined
def _enter(shifted: ShiftSearch, galaxy: Galaxy, bound: float, lane: int, cell: int) -> None:
    """Enter one expanded cell in the standings."""
    standing, cost = shifted.standing, shifted.expansion[COST, lane]
    for start in range(0, standing.shape[1], BLOCK):
        linear = full_block(cost * (1 - galaxy.slack))
        for band in range(len(shifted.shifts)):
            linear += load_block(shifted.shifts, (band, start)) * shifted.gradient[band, lane]
        lower = linear + _curved(shifted, BELOW, lane, start, bound)
        if not bits(lower <= load_block(standing, (CEILING, start))):
            continue
        upper = linear + 2 * cost * galaxy.slack + _curved(shifted, ABOVE, lane, start, bound)
        root = sqrt(maximum(upper, 0.0)) + 2 * galaxy.noise
        ceiling = minimum(root * root * (1 + galaxy.slack), load_block(standing, (CEILING, start)))
        store(standing, (CEILING, start), ceiling)
        lowest, leader = (
            load_block(standing, (LOWEST, start)),
            load_block(standing, (LEADER, start)),
        )
        second = minimum(maximum(lower, lowest), load_block(standing, (SECOND, start)))
        store(standing, (SECOND, start), second)
        store(standing, (LEADER, start), where(lower < lowest, cell, leader))
        store(standing, (LOWEST, start), minimum(lower, lowest))


@inlined
def _reach(search: SomfSearch, shifted: ShiftSearch, galaxy: Galaxy) -> float:
    """Return a distance by the current lines, without a shift, that holds every shift's winner."""
    reach = full_block(0.0)
    for start in range(0, shifted.shifts.shape[1], BLOCK):
        step = full_block(0.0)
        for band in range(len(shifted.shifts)):
            part = load_block(shifted.shifts, (band, start)) * search.screen.slope[band]
            step += part * part
        reach = maximum(reach, sqrt(step) + sqrt(load_block(shifted.standing, (CEILING, start))))
    return greatest(reach) ** 2 * (1 + galaxy.slack)


@inlined
def _search_shifts(cells: Cells, search: SomfSearch, shifted: ShiftSearch, galaxy: Galaxy) -> None:
    """Set the ceilings from one likely cell, and then try all that these leave."""
    screen, scale, standing = search.screen, search.scale, shifted.standing
    limit, n_lanes = USUAL_LIMIT * len(cells.lowest), standing.shape[1]
    for start in range(0, n_lanes, BLOCK):
        store(standing, (CEILING, start), full_block(np.inf))
    for final in range(2):
        set_secants(cells, search, galaxy.first, limit)
        form, count = bound_tiles(screen, scale.prior, scale.bound), 1
        if final:
            count = pick(cells, screen, form, _reach(search, shifted, galaxy))
        else:
            screen.slots[0] = find(cells, screen, form)
        for start in range(0, n_lanes, BLOCK):
            store(standing, (LOWEST, start), full_block(np.inf))
            store(standing, (SECOND, start), full_block(np.inf))
        for index in range(count):
            if index % WIDTH == 0:
                _expand(cells, search, shifted, galaxy.first, index)
            _enter(shifted, galaxy, scale.bound, index % WIDTH, cells.number[screen.slots[index]])
        for start in range(0, n_lanes, BLOCK):
            limit = max(limit, greatest(load_block(standing, (CEILING, start))))


@kernel
def assign(
    cells: Cells,
    search: SomfSearch,
    shifted: ShiftSearch,
    flux: FloatArray,
    flux_err: FloatArray,
    out: IntArray,
) -> None:
    """Write the cells that are certain over the `UNDECIDED` in `out`, of shape (galaxies, shifts).

    ``cells.lowest`` must allow for the shifts, and s must be continuous.
    """
    n_bands, standing = flux.shape[1], shifted.standing
    fit_boxes(cells, search.screen.boxes)
    for start in range(0, len(flux), BATCH):
        count = min(BATCH, len(flux) - start)
        for index in range(count):
            row, first = start + index, index * n_bands
            read_galaxy(search.bands, first, cells, flux[row], flux_err[row], search.snr_cap)
        prepare(search.bands, count * n_bands)
        for index in range(count):
            galaxy = summarise(search.bands, index * n_bands, n_bands, search.scale)
            _set_parabolas(search, shifted, galaxy)
            if galaxy.noise == 0 or shifted.stiffness[BELOW] < MIN_STIFFNESS:
                continue
            _search_shifts(cells, search, shifted, galaxy)
            for lane in range(out.shape[1]):
                alone = standing[LOWEST, lane] <= standing[CEILING, lane] < standing[SECOND, lane]
                out[start + index, lane] = int(standing[LEADER, lane]) if alone else UNDECIDED
