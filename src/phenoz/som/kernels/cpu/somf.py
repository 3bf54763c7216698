"""Assignment and training under the SOMF metric.

The search for one galaxy's nearest cell has four steps.

1. With secants in place of the residuals, a quadratic bounds every cell from below.
2. The least true cost in the tile of the lowest bound is a limit that the nearest cell cannot
   exceed. For most galaxies only one cell's bound is within it.
3. Newton steps in s, for 16 survivors at a time, narrow each distance from above and below.
4. If float32 rounding leaves more than one cell in contention, float64 decides.

A cell is only ever discarded by a bound, so the answer is that of trying them all.

For a cell far from a faint galaxy, the cost can have two minima in s. It has only one if a band is
bright enough, or if the distance is under 4 / scale_sigma². Otherwise a bound on the curvature
still discards most cells, and the whole range of s is scanned for the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import called, inlined, kernel
from phenoz.simd.lanes import (
    ROUNDING,
    WIDTH,
    Lanes,
    aligned_zeros,
    bits,
    clip,
    floor,
    full,
    gather,
    least,
    load,
    maximum,
    minimum,
    store,
    where,
)
from phenoz.som.kernels import ROOTED_SNR, SHORTEST_SECANT
from phenoz.som.kernels.cpu.boxes import Cells, fit_boxes
from phenoz.som.kernels.cpu.learning import Update, learn
from phenoz.som.kernels.cpu.screening import Screen, bound_tiles, find, make_screen, pick
from phenoz.som.kernels.cpu.somf_cost import (
    BATCH,
    FIRM_SNR,
    Bands,
    ScalePrior,
    make_bands,
    prepare,
    read_galaxy,
    residual,
    settle,
)
from phenoz.som.metrics import NO_CELL, SOMF
from phenoz.som.training import LOW_SNR

MAX_NEWTON_STEPS = 8
CONVERGED = 1e-5
"""Newton steps stop when the next would gain less than this fraction of the cost."""

USUAL_LIMIT = 1.5
"""Secants are drawn for a nearest cell within this distance per band, and redrawn if none is."""

_SECANT_LENGTHS = np.append(1 + np.geomspace(0.03, 4, WIDTH - 1), 1e9).astype(np.float32)
"""Secants to try, as multiples of the distance at which the tangent reaches the limit."""

_LANE = np.arange(WIDTH, dtype=np.float32)

_LOG_LOW_SNR = math.log(LOW_SNR)


class SomfSearch(NamedTuple):
    """The metric's settings, and one thread's working space.

    Attributes
    ----------
    log_snr
        Shape (bands, WIDTH); the unscaled y of the cells that are in the lanes.
    lower
        A lower bound on the distance of each cell in ``screen.slots``.
    terms
        Working space for `settle`.
    """

    scale: ScalePrior
    snr_cap: float
    bands: Bands
    screen: Screen
    log_snr: FloatArray
    lower: FloatArray
    terms: FloatArray


class Galaxy(NamedTuple):
    """Sums over one galaxy's bands, which start at index `first` of the batch.

    Attributes
    ----------
    firmness, sag
        Half the curvature in s is at least ``firmness - sag``: bright bands and the prior give
        the first, and faint bands the second.
    noise
        The most by which float32 residuals move the square root of a distance.
    slack
        The most by which float32 sums move a distance or a bound, as a fraction of the cost.
    """

    first: int
    firmness: float
    sag: float
    noise: float
    slack: float


def make_search(cells: Cells, metric: SOMF) -> SomfSearch:
    """Allocate the working space for this map."""
    n_bands, n_slots = len(cells.centre), len(cells.number)
    return SomfSearch(
        scale=ScalePrior(metric.scale_prior, metric.scale_bound, metric.scale_spacing),
        snr_cap=metric.snr_cap,
        bands=make_bands(n_bands),
        screen=make_screen(cells),
        log_snr=aligned_zeros(n_bands, WIDTH),
        lower=aligned_zeros(n_slots + WIDTH),
        terms=np.zeros((4, n_bands)),
    )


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


@kernel
def train(
    cells: Cells,
    search: SomfSearch,
    flux: FloatArray,
    flux_err: FloatArray,
    rate: FloatArray,
    falloff: FloatArray,
    update: Update,
) -> None:
    """Move `cells` by each galaxy in turn, with its own `rate` and `falloff`."""
    n_bands, boxes = flux.shape[1], search.screen.boxes
    fit_boxes(cells, boxes)
    for start in range(0, len(flux), BATCH):
        count = min(BATCH, len(flux) - start)
        for galaxy in range(count):
            row, first = start + galaxy, galaxy * n_bands
            read_galaxy(search.bands, first, cells, flux[row], flux_err[row], search.snr_cap)
        prepare(search.bands, count * n_bands)
        _refresh_lowest(cells)
        for galaxy in range(count):
            step, first = start + galaxy, galaxy * n_bands
            winner = nearest(cells, search, first)
            if winner != NO_CELL:
                _set_update(cells, update, search.bands, first)
                learn(cells, boxes, update, winner, rate[step], falloff[step], False)


@inlined
def nearest(cells: Cells, search: SomfSearch, first: int) -> int:
    """Return the nearest cell to the galaxy whose bands start at index `first` of the batch."""
    scale, slots = search.scale, search.screen.slots
    galaxy = summarise(search.bands, first, len(cells.lowest), scale)
    if galaxy.noise == 0:  # No band has any weight.
        return NO_CELL
    best, limit, holds_to = math.inf, USUAL_LIMIT * len(cells.lowest), 0.0
    while limit > holds_to:
        holds_to = set_secants(cells, search, first, limit)
        form = bound_tiles(search.screen, scale.prior, scale.bound)
        best = min(best, _least_in_tile(cells, search, first, find(cells, search.screen, form)))
        limit = limit_for(galaxy, best)
    count = pick(cells, search.screen, form, limit)
    if count == 1:
        return cells.number[slots[0]]

    # Lanes past the last survivor hold cells of earlier searches. Their costs are true ones, so
    # they may lower `best` like any other.
    for start in range(0, count, WIDTH):
        best = _narrow(cells, search, galaxy, start, count, best)
    limit, left = limit_for(galaxy, best), 0
    for index in range(count):
        slots[left] = slots[index]
        left += search.lower[index] <= limit
    if left == 1:
        return cells.number[slots[0]]
    firmness = galaxy.firmness - galaxy.sag
    return settle(cells, search.bands, first, search.screen, left, scale, firmness, search.terms)


@inlined
def summarise(bands: Bands, first: int, n_bands: int, scale: ScalePrior) -> Galaxy:
    """Return the sums over the bands of the galaxy that starts at index `first`."""
    firmness, sag, noise = scale.prior, 0.0, 0.0
    for index in range(first, first + n_bands):
        firmness += max(bands.firmness[index], 0.0)
        sag -= min(bands.firmness[index], 0.0)
        size = 2 * abs(bands.offset[index]) + abs(bands.target[index]) + scale.bound + 3
        noise += bands.weight[index] * size * size
    slack = 8 * (n_bands + 8) * ROUNDING
    return Galaxy(first, firmness, sag, ROUNDING * math.sqrt(noise), slack)


@inlined
def limit_for(galaxy: Galaxy, best: float) -> float:
    """Return the largest float32 distance that a cell truly nearer than `best` could show."""
    root = math.sqrt(best) + 2 * galaxy.noise
    return root * root * (1 + galaxy.slack)


@inlined
def set_secants(cells: Cells, search: SomfSearch, first: int, limit: float) -> float:
    """Draw lines that bound every distance up to `limit`, and return how far they do hold."""
    bands, holds_to = search.bands, math.inf
    reach = min(search.scale.bound, math.sqrt(limit / search.scale.prior))
    for band in range(len(cells.lowest)):
        index = first + band
        rise = 1.0 - bands.softness[index]  # The residual is nowhere less steep.
        if bands.rounded_snr[index] < FIRM_SNR and bands.weight[index] > 0:
            lowest = cells.lowest[band] + bands.offset[index] - reach
            rise, holds_to = _secant_rise(bands, index, lowest, limit), limit
        slope = math.sqrt(bands.weight[index]) * rise
        search.screen.slope[band] = slope
        search.screen.intercept[band] = slope * (bands.zero[index] - bands.offset[index])
    return holds_to


@inlined
def guess_scale(bands: Bands, log_snr: FloatArray, first: int, scale: ScalePrior) -> Lanes:
    """Return the best s for the cells in the lanes, were each residual its tangent."""
    tilt, stiffness = full(0.0), scale.prior
    for band in range(len(log_snr)):
        index = first + band
        pull = bands.weight[index] * bands.rise[index] * bands.rise[index]
        tilt += (load(log_snr, (band, 0)) - bands.zero[index]) * pull
        stiffness += pull
    return clip(tilt * (-1 / stiffness), scale.bound)


@inlined
def _secant_rise(bands: Bands, index: int, lowest: float, limit: float) -> float:
    """Return a slope for the band's line that keeps it nearer zero than the residual.

    That need hold only where the winner can be: above `lowest`, and where this band alone does
    not cost more than `limit`.
    """
    depth = math.sqrt(limit / bands.weight[index])
    longest = max(bands.zero[index] - lowest, SHORTEST_SECANT)
    unit = max(depth / bands.rise[index], SHORTEST_SECANT)
    length = minimum(load(_SECANT_LENGTHS, 0) * unit, longest)
    y = bands.zero[index] - length
    value, _, _ = residual(y, full(bands.softness[index]), full(bands.target[index]))
    reaches = (value <= -depth) | (length >= longest)
    # The line's zero is the residual's own if it is rooted; otherwise the residual must stay
    # positive, and the line dips below zero by no more than that.
    fall = value if bands.rounded_snr[index] >= np.float32(ROOTED_SNR) else 0.0 - value
    rise = -least(where(reaches, fall / length, 0.0))
    return min(max(rise, 0.0), bands.rise[index])


@inlined
def _cost(
    bands: Bands, log_snr: FloatArray, first: int, prior: float, at: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the bracket of Eq 17 at scale `at`, and half its first two derivatives."""
    cost, slope, bend = at * at * prior, at * prior, full(prior)
    for band in range(len(log_snr)):
        index = first + band
        y = load(log_snr, (band, 0)) + at
        value, rise, turn = residual(y, full(bands.softness[index]), full(bands.target[index]))
        weighted = value * bands.weight[index]
        cost += weighted * value
        slope += weighted * rise
        bend += weighted * turn + rise * rise * bands.weight[index]
    return cost, slope, bend


@inlined
def _firmness(galaxy: Galaxy, cost: Lanes) -> Lanes:
    """Bound half the curvature from below, between any two scales of no more than `cost`.

    Only negative residuals lower it, each by at most a quarter of its term as f'' <= f', and
    these terms only shrink as s grows.
    """
    return galaxy.firmness - minimum(cost * 0.25, galaxy.sag)


@inlined
def _lower_bound(galaxy: Galaxy, bound: float, at: Lanes, cost: Lanes, slope: Lanes) -> Lanes:
    """Return what the cost cannot fall below, for any s: the least of a parabola beneath it."""
    firmness = _firmness(galaxy, cost)
    # A parabola that opens downward is least at the end towards which it falls from s = 0.
    to_end = where(slope > firmness * at, full(-np.inf), np.inf)
    move = where(firmness > 0.0, 0.0 - slope / firmness, to_end)
    move = minimum(maximum(move, -bound - at), bound - at)
    return cost * (1 - galaxy.slack) + move * (2.0 * slope + firmness * move)


@inlined
def _node_below(scale: ScalePrior, at: Lanes) -> Lanes:
    node = floor((at + scale.bound) * (1 / scale.step)) * scale.step - scale.bound
    return minimum(node, scale.bound - scale.step)


@called
def _bracket_on_grid(
    bands: Bands, log_snr: FloatArray, galaxy: Galaxy, scale: ScalePrior, at: Lanes
) -> tuple[Lanes, Lanes]:
    """Return lower and upper bounds on the least cost at the nodes of s, from those beside `at`."""
    node = _node_below(scale, at)
    upper, enclosed = full(np.inf), full(1.0)
    for side in (-1.0, 1.0):
        cost, slope, _ = _cost(bands, log_snr, galaxy.first, scale.prior, node)
        closed = (slope * side >= 0.0) | (node * side > scale.bound - scale.step / 2)
        enclosed = where(closed & (_firmness(galaxy, cost) > 0.0), enclosed, 0.0)
        upper = minimum(upper, cost)
        node += scale.step
    return upper * enclosed * (1 - galaxy.slack), upper


@inlined
def _narrow(
    cells: Cells, search: SomfSearch, galaxy: Galaxy, start: int, count: int, best: float
) -> float:
    """Set ``search.lower`` for a vector of survivors, and return the least cost seen so far."""
    scale = search.scale
    for band in range(len(cells.lowest)):
        features = gather(cells.rounded, (band, 0), search.screen.slots, start)
        store(search.log_snr, (band, 0), features + search.bands.offset[galaxy.first + band])
    at = guess_scale(search.bands, search.log_snr, galaxy.first, scale)
    lower = where(load(_LANE, 0) < count - start, full(0.0), np.inf)
    for _ in range(MAX_NEWTON_STEPS):
        cost, slope, bend = _cost(search.bands, search.log_snr, galaxy.first, scale.prior, at)
        lower = maximum(lower, _lower_bound(galaxy, scale.bound, at, cost, slope))
        if scale.step == 0:
            best = min(best, least(cost))
        move = clip(at - slope / maximum(bend, scale.prior), scale.bound) - at
        at += move
        contends = bits(lower <= limit_for(galaxy, best))
        decided = count <= WIDTH and contends & (contends - 1) == 0
        if decided or not contends & bits(move * move * bend > cost * CONVERGED):
            break
    if scale.step > 0:
        on_grid, upper = _bracket_on_grid(search.bands, search.log_snr, galaxy, scale, at)
        lower, best = maximum(lower, on_grid), min(best, least(upper))
    store(search.lower, start, lower)
    return best


@inlined
def _least_in_tile(cells: Cells, search: SomfSearch, first: int, slot: int) -> float:
    """Return the least cost among the cells in the tile of `slot`, each at a likely scale."""
    bands, scale, start = search.bands, search.scale, slot - slot % WIDTH
    for band in range(len(cells.lowest)):
        features = load(cells.rounded, (band, start))
        store(search.log_snr, (band, 0), features + bands.offset[first + band])
    at = guess_scale(bands, search.log_snr, first, scale)
    if scale.step > 0:
        below = _node_below(scale, at)
        at = where(at - below > scale.step / 2, below + scale.step, below)
    cost, _, _ = _cost(bands, search.log_snr, first, scale.prior, at)
    return least(cost + load(cells.padding, start))


@inlined
def _refresh_lowest(cells: Cells) -> None:
    for band in range(len(cells.lowest)):
        lowest = full(np.inf)
        for start in range(0, len(cells.number), WIDTH):
            lowest = minimum(lowest, load(cells.rounded, (band, start)))
        cells.lowest[band] = least(lowest)


@inlined
def _set_update(cells: Cells, update: Update, bands: Bands, first: int) -> None:
    """Aim at the galaxy's log flux, raised to its error, and keep ``cells.lowest`` a bound."""
    for band in range(len(update.target)):
        snr, log_error = bands.snr[first + band], -bands.offset[first + band]
        update.target[band] = log_error + math.log(max(snr, 1.0))
        if bands.weight[first + band] == 0:
            update.threshold[band] = math.inf
        else:
            update.threshold[band] = -math.inf if snr >= LOW_SNR else log_error + _LOG_LOW_SNR
            cells.lowest[band] = min(cells.lowest[band], update.target[band])
