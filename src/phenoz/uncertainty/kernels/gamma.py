"""Logarithms of gamma variates, by Marsaglia & Tsang (2000), for a vector of draws at once.

Logarithms do not underflow: for alpha below 1, the draw is ln Gamma(alpha + 1) + ln(U) / alpha.
Every variate gets one attempt in step with the other draws. The few that fail are then packed
into vectors of their own, so that no lane waits for another.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.simd.compiling import called, inlined, kernel
from phenoz.simd.elementary import log
from phenoz.simd.lanes import (
    WIDTH,
    Lanes,
    absolute,
    bits,
    gather,
    load,
    lowest_bit,
    maximum,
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
from phenoz.som.kernels.cpu.boxes import aligned_zeros

CONCENTRATION_RANGE = (1e-30, 1e30)
"""Concentrations are clipped to this, which float32 can hold."""

CHUNK = 64
"""Variates that pass through each stage together, staying in the fastest cache."""

ALL_LANES = 2**WIDTH - 1
ROWS_PER_WORD = 64 // WIDTH
SERIES_LIMIT = 0.1
SMALLEST_ROOT = 1e-30


class GammaSampler(NamedTuple):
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


def make_sampler(concentration: FloatArray) -> GammaSampler:
    """Return a sampler of gamma variates with these shape parameters and unit scale."""
    if not np.all(concentration >= 0):  # A NaN would be rejected for ever.
        raise InputError("some are negative or NaN. Give numbers from 0 up.", key="concentration")
    alpha = np.ones(len(concentration) + -len(concentration) % ROWS_PER_WORD, dtype=np.float32)
    alpha[: len(concentration)] = np.clip(concentration, *CONCENTRATION_RANGE)
    small = alpha < 1
    scale = alpha + small - np.float32(1 / 3)
    return GammaSampler(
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


def log_gammas(key: int, numbers: IntArray, concentration: FloatArray) -> FloatArray:
    """Return the logarithms of gamma variates, of shape (len(numbers), len(concentration)).

    Element (i, j) depends only on `key`, ``numbers[i]``, j and ``concentration[j]``.
    """
    padded = padded_numbers(numbers)
    out = np.empty((len(numbers), len(concentration)))
    _fill(checked_key(key), padded, make_sampler(concentration), out)
    return out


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
def _first_attempts(key: np.uint64, draws: Lanes, sampler: GammaSampler, first: int) -> None:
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
def _list_failures(sampler: GammaSampler) -> int:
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
    key: np.uint64, numbers: NDArray[np.uint64], sampler: GammaSampler, pending: int, stream: int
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
def sample(key: np.uint64, numbers: NDArray[np.uint64], sampler: GammaSampler) -> None:
    """Fill ``sampler.logs`` for the first `WIDTH` of `numbers`."""
    draws = load(numbers, 0)
    for first in range(0, len(sampler.scale), CHUNK):
        _first_attempts(key, draws, sampler, first)
    pending, stream = _list_failures(sampler), GAMMA_STREAM
    while pending:
        stream += 1
        pending = _retry(key, numbers, sampler, pending, stream)


@kernel
def _fill(
    key: np.uint64, numbers: NDArray[np.uint64], sampler: GammaSampler, out: FloatArray
) -> None:
    for start in range(0, len(out), WIDTH):
        sample(key, numbers[start:], sampler)
        for lane in range(min(WIDTH, len(out) - start)):
            for column in range(out.shape[1]):
                out[start + lane, column] = sampler.logs[column, lane]
