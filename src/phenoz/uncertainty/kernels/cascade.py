"""Cascades of Dirichlet draws, summed into histograms, for a vector of draws at once.

Weights are kept as float64 logarithms, and each sum is taken relative to its largest term. A
concentration of 1e-6 gives logarithms near -1e6, and their differences still come out right.
The last splits and the histograms are tried in plain float32 first, which is quicker. A histogram
that holds too little of the weight for that is done again in logarithms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import called, inlined, kernel
from phenoz.simd.elementary import exp, log
from phenoz.simd.lanes import (
    WIDTH,
    Lanes,
    bits,
    full,
    full_float64,
    load,
    maximum,
    narrow,
    store,
    where,
    widen,
)
from phenoz.simd.random import checked_key, padded_numbers
from phenoz.som.kernels.cpu.boxes import aligned_zeros
from phenoz.uncertainty.kernels.gamma import GammaSampler, make_sampler, sample

NEGLIGIBLE = -40.0
"""The logarithm of the least ratio to the largest term of a sum. Smaller terms are raised to it."""

LEAST_PLAIN_TOTAL = 1e-6
"""A plain sum this large is right to float32 rounding with up to 10,000 negligible terms."""

Indices = NDArray[np.uint32]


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


class _Work(NamedTuple):
    factor: NDArray[np.float32]  # of each term, over the largest in its histogram
    weights: NDArray[np.float32]
    sums: NDArray[np.float32]
    exact_sums: NDArray[np.float32]
    masses: FloatArray  # float64


def histograms(
    key: int,
    numbers: IntArray,
    concentration: FloatArray,
    splits: Splits,
    terms: Terms,
    shells: int,
) -> FloatArray:
    """Return histograms that sum to 1, of shape (len(numbers), histograms, shells).

    The weights start as gamma variates of the given `concentration`. Indices are not checked.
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
    _fill(checked_key(key), padded, make_sampler(concentration), splits, terms, work, out)
    return out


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
def _fill(
    key: np.uint64,
    numbers: NDArray[np.uint64],
    sampler: GammaSampler,
    splits: Splits,
    terms: Terms,
    work: _Work,
    out: FloatArray,
) -> None:
    logs, sums, exact_sums = sampler.logs, work.sums, work.exact_sums
    for start in range(0, len(out), WIDTH):
        sample(key, numbers[start:], sampler)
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
