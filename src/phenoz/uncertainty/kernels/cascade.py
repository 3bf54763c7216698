"""Cascades of Dirichlet draws, summed into histograms, for a vector of draws at once.

A Dirichlet draw is a set of gamma variates over their sum. The variates come from Marsaglia &
Tsang (2000), as logarithms, which do not underflow: for alpha below 1, the draw is
ln Gamma(alpha + 1) + ln(U) / alpha. Every variate gets one attempt in step with the other draws.
The few that fail are then packed into vectors of their own, so that no lane waits for another.

Weights stay float64 logarithms through the cascade, and each sum is taken relative to its largest
term. A concentration of 1e-6 gives logarithms near -1e6, and their differences still come out
right. The last splits and the histograms are tried in plain float32 first, which is quicker. A
histogram that holds too little of the weight for that is done again in logarithms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.simd.compiling import called, inlined, kernel
from phenoz.simd.lanes import (
    WIDTH,
    Lanes,
    absolute,
    aligned_zeros,
    bits,
    exp,
    full,
    full_float64,
    gather,
    load,
    log,
    lowest_bit,
    maximum,
    narrow,
    store,
    where,
    widen,
)
from phenoz.simd.random import (
    GAMMA_STREAM,
    checked_key,
    gamma_uniforms,
    normal_pair,
    padded_numbers,
)

NEGLIGIBLE = -40.0
"""The logarithm of the least ratio to the largest term of a sum. Smaller terms are raised to it."""
LEAST_PLAIN_TOTAL = 1e-6
"""A plain sum this large is right to float32 rounding with up to 10,000 negligible terms."""
Indices = NDArray[np.uint32]
CONCENTRATION_RANGE = (1e-30, 1e30)
"""Concentrations are clipped to this, which float32 can hold."""
CHUNK = 64
"""Variates that pass through each stage together, staying in the fastest cache."""
ALL_LANES = 2**WIDTH - 1
ROWS_PER_WORD = 64 // WIDTH
SERIES_LIMIT = 0.1
SMALLEST_ROOT = 1e-30


class Splits(NamedTuple):
    """Steps, taken in order, that each share a parent's weight among members.

    Step i rescales the weights of ``member[start[i] : start[i + 1]]``, of which there is at least
    one, so that they sum to the weight of ``parent[i]``. The steps from `final` on have no
    member in common, and none of their members is a parent.
    """

    parent: Indices
    start: Indices
    member: Indices
    final: int


class Terms(NamedTuple):
    """What the histograms sum.

    Histogram i has the terms from ``start[i]`` to ``start[i + 1]``, and at least one. Each adds
    the weight of its `variate`, times a factor, to its `shell`. Only members of the final splits
    may be terms.
    """

    start: Indices
    variate: Indices
    shell: Indices
    log_factor: NDArray[np.float64]


def histograms(
    key: int,
    numbers: IntArray,
    concentration: FloatArray,
    splits: Splits,
    terms: Terms,
    shells: int,
) -> FloatArray:
    """Draw gamma variates, share their weight down a cascade, and sum it into histograms.

    Parameters
    ----------
    key
        The key of the random numbers, from 0 to 2⁶⁴ − 1.
    numbers
        Shape (draws,): the draws' numbers. A draw depends only on its own, and on `key`.
    concentration
        Shape (variates,): the shape parameters of the gamma variates that the weights start as.
    splits, terms
        The steps of the cascade, and what the histograms sum. Their indices are not checked.
    shells
        The number of redshift shells in a histogram.

    Returns
    -------
    FloatArray
        Shape (draws, histograms, shells). Each histogram sums to one.
    """
    padded = padded_numbers(numbers)
    log_factors = np.split(terms.log_factor, terms.start[1:-1])
    work = _Work(
        factor=np.exp(
            np.concatenate([part - part.max() for part in log_factors], dtype=np.float32)
        ),
        weights=aligned_zeros(len(concentration), WIDTH, dtype=np.float32),
        sums=aligned_zeros(shells, WIDTH, dtype=np.float32),
        exact_sums=aligned_zeros(shells, WIDTH, dtype=np.float32),
        masses=aligned_zeros(shells, WIDTH, dtype=np.float64),
    )
    out = np.empty((len(numbers), len(log_factors), shells))
    _fill_histograms(
        checked_key(key), padded, _make_sampler(concentration), splits, terms, work, out
    )
    return out


def log_gammas(key: int, numbers: IntArray, concentration: FloatArray) -> FloatArray:
    """Return the logarithms of gamma variates of unit scale, as `histograms` draws them.

    Parameters
    ----------
    key
        The key of the random numbers, from 0 to 2⁶⁴ − 1.
    numbers
        Shape (draws,): the draws' numbers.
    concentration
        Shape (variates,): the shape parameters.

    Returns
    -------
    FloatArray
        Shape (draws, variates). Element (i, j) depends only on `key`, ``numbers[i]``, j and
        ``concentration[j]``.

    Raises
    ------
    InputError
        If a concentration is negative or NaN.
    """
    padded = padded_numbers(numbers)
    out = np.empty((len(numbers), len(concentration)))
    _fill_log_gammas(checked_key(key), padded, _make_sampler(concentration), out)
    return out


class _Work(NamedTuple):
    factor: NDArray[np.float32]  # of each term, over the largest in its histogram
    weights: NDArray[np.float32]
    sums: NDArray[np.float32]
    exact_sums: NDArray[np.float32]
    masses: FloatArray  # float64


class _GammaSampler(NamedTuple):
    """The constants of each variate, padded to fill a word of bits, and one thread's work space."""

    scale: NDArray[np.float32]  # d of Marsaglia & Tsang
    slope: NDArray[np.float32]  # their c
    log_scale: NDArray[np.float32]
    power: NDArray[np.float32]  # 1 / alpha where alpha < 1, and 0 elsewhere
    random: NDArray[np.float32]
    failed: NDArray[np.int32]
    pending_row: NDArray[np.int32]
    pending_lane: NDArray[np.int32]
    logs: FloatArray  # float64: the result, of shape (variates, WIDTH)


def _make_sampler(concentration: FloatArray) -> _GammaSampler:
    """Return a sampler of gamma variates with these shape parameters and unit scale."""
    if not np.all(concentration >= 0):  # A NaN would be rejected for ever.
        raise InputError("some are negative or NaN. Give numbers from 0 up.", key="concentration")
    alpha = np.ones(len(concentration) + -len(concentration) % ROWS_PER_WORD, dtype=np.float32)
    alpha[: len(concentration)] = np.clip(concentration, *CONCENTRATION_RANGE)
    small = alpha < 1
    scale = alpha + small - np.float32(1 / 3)
    return _GammaSampler(
        scale=scale,
        slope=1 / (3 * np.sqrt(scale)),
        log_scale=np.log(scale),
        power=np.where(small, 1 / alpha, np.float32(0)),
        random=aligned_zeros(2 * CHUNK, WIDTH, dtype=np.float32),
        failed=np.empty(len(alpha), dtype=np.int32),
        pending_row=np.empty((len(alpha) + 1) * WIDTH, dtype=np.int32),
        pending_lane=np.empty((len(alpha) + 1) * WIDTH, dtype=np.int32),
        logs=aligned_zeros(len(alpha), WIDTH, dtype=np.float64),
    )


@inlined
def _attempt(
    normal: Lanes, uniform: Lanes, scale: Lanes, slope: Lanes, log_scale: Lanes, power: Lanes
) -> tuple[Lanes, int]:
    """Return the logarithms of proposed variates, and a bit for each lane that is rejected."""
    step = normal * slope
    log_root = log(maximum(1.0 + step, SMALLEST_ROOT))
    # The log of the chance of acceptance is 3 d times what ln(1 + step) has beyond its cubic.
    # Large concentrations would lose that to rounding, and so sum its series.
    square = step * step
    series = square * square * (step * (1 / 5) - 1 / 4 + square * (step * (1 / 7) - 1 / 6))
    direct = log_root - step + square * (1 / 2 - step * (1 / 3))
    remainder = where(absolute(step) < SERIES_LIMIT, series, direct)
    # The exponential distribution has no memory, so the margin of an accepted proposal is the
    # logarithm of a fresh uniform. A step below -1 has a margin above 80, and is rejected.
    margin = log(uniform) - 3.0 * remainder * scale
    return log_scale + 3.0 * log_root + margin * power, bits(margin < 0.0) ^ ALL_LANES


@inlined
def _first_attempts(key: np.uint64, draws: Lanes, sampler: _GammaSampler, first: int) -> None:
    random, size = sampler.random, min(CHUNK, len(sampler.scale) - first)
    # Three short loops let the processor overlap more of their turns than one long loop would.
    for at in range(0, size, 2):
        words = gamma_uniforms(key, draws, (first + at) >> 1, GAMMA_STREAM)
        store(random, (at, 0), words[0])
        store(random, (at + 1, 0), words[1])
        store(random, (CHUNK + at, 0), words[2])
        store(random, (CHUNK + at + 1, 0), words[3])
    for at in range(0, size, 2):
        pair = normal_pair(load(random, (at, 0)), load(random, (at + 1, 0)))
        store(random, (at, 0), pair[0])
        store(random, (at + 1, 0), pair[1])
    for at in range(size):
        row = np.uint64(first + at)
        value, failed = _attempt(
            load(random, (at, 0)),
            load(random, (CHUNK + at, 0)),
            sampler.scale[row],
            sampler.slope[row],
            sampler.log_scale[row],
            sampler.power[row],
        )
        store(sampler.logs, (row, 0), widen(value))
        sampler.failed[row] = failed


@inlined
def _list_failures(sampler: _GammaSampler) -> int:
    pending = 0
    for first in range(0, len(sampler.failed), ROWS_PER_WORD):
        failed = 0
        for row in range(ROWS_PER_WORD):
            failed |= int(sampler.failed[np.uint64(first + row)]) << row * WIDTH
        while failed:
            bit = lowest_bit(failed)
            sampler.pending_row[pending] = first + bit // WIDTH
            sampler.pending_lane[pending] = bit % WIDTH
            pending += 1
            failed &= failed - 1
    return pending


@inlined
def _retry(
    key: np.uint64, numbers: NDArray[np.uint64], sampler: _GammaSampler, pending: int, stream: int
) -> int:
    """Attempt the pending variates again, and return how many are left."""
    rows, lanes, left = sampler.pending_row, sampler.pending_lane, 0
    for at in range(pending, pending + WIDTH):
        rows[at] = lanes[at] = 0
    for first in range(0, pending, WIDTH):
        words = gamma_uniforms(key, gather(numbers, 0, lanes, first), load(rows, first), stream)
        value, failed = _attempt(
            normal_pair(words[0], words[1])[0],
            words[2],
            gather(sampler.scale, 0, rows, first),
            gather(sampler.slope, 0, rows, first),
            gather(sampler.log_scale, 0, rows, first),
            gather(sampler.power, 0, rows, first),
        )
        store(sampler.random, (0, 0), value)
        for at in range(min(WIDTH, pending - first)):
            row, lane = rows[first + at], lanes[first + at]
            sampler.logs[row, lane] = sampler.random[0, at]
            rows[left], lanes[left] = row, lane
            left += failed >> at & 1
    return left


@called
def _sample_gammas(key: np.uint64, numbers: NDArray[np.uint64], sampler: _GammaSampler) -> None:
    """Fill ``sampler.logs`` for the first `WIDTH` of `numbers`."""
    draws = load(numbers, 0)
    for first in range(0, len(sampler.scale), CHUNK):
        _first_attempts(key, draws, sampler, first)
    pending, stream = _list_failures(sampler), GAMMA_STREAM
    while pending:
        stream += 1
        pending = _retry(key, numbers, sampler, pending, stream)


@kernel
def _fill_log_gammas(
    key: np.uint64, numbers: NDArray[np.uint64], sampler: _GammaSampler, out: FloatArray
) -> None:
    for start in range(0, len(out), WIDTH):
        _sample_gammas(key, numbers[start:], sampler)
        for lane in range(min(WIDTH, len(out) - start)):
            for column in range(out.shape[1]):
                out[start + lane, column] = sampler.logs[column, lane]


@inlined
def _ratio(log_weight: Lanes, peak: Lanes) -> Lanes:
    return exp(maximum(narrow(log_weight - peak), NEGLIGIBLE))


@inlined
def _peak(logs: FloatArray, rows: Indices, first: int, last: int) -> Lanes:
    peak = full_float64(-np.inf)
    for at in range(first, last):
        peak = maximum(peak, load(logs, (rows[np.uint64(at)], 0)))
    return peak


@inlined
def _clear(sums: FloatArray) -> None:
    for shell in range(len(sums)):
        store(sums, (shell, 0), full(0.0))


@inlined
def _total(sums: FloatArray) -> Lanes:
    total = full_float64(0.0)
    for shell in range(len(sums)):
        total += widen(load(sums, (shell, 0)))
    return total


@called
def _split_logs(logs: FloatArray, splits: Splits, first_step: int, last_step: int) -> None:
    member = splits.member
    for step in range(first_step, last_step):
        first, last = splits.start[step], splits.start[step + 1]
        peak, total = _peak(logs, member, first, last), full(0.0)
        for at in range(first, last):
            total += _ratio(load(logs, (member[at], 0)), peak)
        shift = load(logs, (splits.parent[step], 0)) - widen(log(total))
        for at in range(first, last):
            store(logs, (member[at], 0), (load(logs, (member[at], 0)) - peak) + shift)


@called
def _split_plain(logs: FloatArray, splits: Splits, weights: FloatArray) -> None:
    """Take the final steps, giving `weights` relative to the heaviest parent."""
    member, steps = splits.member, len(splits.parent)
    heaviest = _peak(logs, splits.parent, splits.final, steps)
    for step in range(splits.final, steps):
        first, last = splits.start[step], splits.start[step + 1]
        peak, total = _peak(logs, member, first, last), full(0.0)
        for at in range(first, last):
            ratio = _ratio(load(logs, (member[at], 0)), peak)
            store(weights, (member[at], 0), ratio)
            total += ratio
        scale = _ratio(load(logs, (splits.parent[step], 0)), heaviest) / total
        for at in range(first, last):
            store(weights, (member[at], 0), load(weights, (member[at], 0)) * scale)


@called
def _sum_plain(terms: Terms, histogram: int, work: _Work, sums: FloatArray) -> None:
    _clear(sums)
    for at in range(terms.start[histogram], terms.start[histogram + 1]):
        weight = load(work.weights, (terms.variate[at], 0)) * work.factor[at]
        store(sums, (terms.shell[at], 0), load(sums, (terms.shell[at], 0)) + weight)


@called
def _sum_logs(terms: Terms, histogram: int, logs: FloatArray, sums: FloatArray) -> None:
    first, last = terms.start[histogram], terms.start[histogram + 1]
    peak = full_float64(-np.inf)
    for at in range(first, last):
        peak = maximum(peak, load(logs, (terms.variate[at], 0)) + terms.log_factor[at])
    _clear(sums)
    for at in range(first, last):
        weight = _ratio(load(logs, (terms.variate[at], 0)) + terms.log_factor[at], peak)
        store(sums, (terms.shell[at], 0), load(sums, (terms.shell[at], 0)) + weight)


@called
def _write(
    sums: FloatArray, total: Lanes, masses: FloatArray, out: FloatArray, histogram: int
) -> None:
    scale = 1.0 / total
    for shell in range(len(sums)):
        store(masses, (shell, 0), widen(load(sums, (shell, 0))) * scale)
    for lane in range(len(out)):
        row = out[lane, histogram]
        for shell in range(len(sums)):
            row[shell] = masses[shell, lane]


@kernel
def _fill_histograms(
    key: np.uint64,
    numbers: NDArray[np.uint64],
    sampler: _GammaSampler,
    splits: Splits,
    terms: Terms,
    work: _Work,
    out: FloatArray,
) -> None:
    logs, sums, exact_sums = sampler.logs, work.sums, work.exact_sums
    for start in range(0, len(out), WIDTH):
        _sample_gammas(key, numbers[start:], sampler)
        _split_logs(logs, splits, 0, splits.final)
        _split_plain(logs, splits, work.weights)
        logs_are_final = False
        for histogram in range(out.shape[1]):
            _sum_plain(terms, histogram, work, sums)
            total = _total(sums)
            too_light = total < LEAST_PLAIN_TOTAL
            if bits(too_light):
                if not logs_are_final:
                    _split_logs(logs, splits, splits.final, len(splits.parent))
                    logs_are_final = True
                _sum_logs(terms, histogram, logs, exact_sums)
                for shell in range(len(sums)):  # Other lanes must not depend on this one.
                    at = shell, 0
                    store(sums, at, where(too_light, load(exact_sums, at), load(sums, at)))
                total = _total(sums)
            _write(sums, total, work.masses, out[start : start + WIDTH], histogram)
