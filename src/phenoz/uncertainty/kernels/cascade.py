"""Cascades of Dirichlet draws, summed into histograms, for a vector of draws at once.

Weights are kept as float64 logarithms, and each sum is taken relative to its largest term. A
concentration of 1e-6 gives logarithms near -1e6, and their differences still come out right.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.kernels.cpu.compiling import called, inlined
from phenoz.som.kernels.cpu.elementary import exp, log
from phenoz.som.kernels.cpu.lanes import WIDTH, Lanes, full, full_float64, load, maximum, store
from phenoz.uncertainty.kernels.compiling import kernel
from phenoz.uncertainty.kernels.gamma import Sampler, make_sampler, sample
from phenoz.uncertainty.kernels.philox import checked_key, padded_numbers
from phenoz.uncertainty.kernels.precision import narrow, widen

NEGLIGIBLE = -69.0
"""The logarithm of the least ratio to the largest term of a sum. Smaller terms are raised to it."""

Indices = NDArray[np.uint32]


class Splits(NamedTuple):
    """Steps, taken in order, that each share a parent's weight among members.

    Step i rescales the weights of ``member[start[i] : start[i + 1]]``, of which there is at least
    one, so that they sum to the weight of ``parent[i]``.
    """

    parent: Indices
    start: Indices
    member: Indices


class Terms(NamedTuple):
    """What the histograms sum.

    Histogram i has the terms from ``start[i]`` to ``start[i + 1]``, and at least one. Each adds
    the weight of its `variate`, times a factor, to its `shell`.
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
    """Return histograms that sum to 1, of shape (len(numbers), histograms, shells).

    The weights start as gamma variates of the given `concentration`. Indices are not checked.
    """
    padded = padded_numbers(numbers)
    out = np.empty((len(numbers), len(terms.start) - 1, shells))
    sums, totals = np.empty((shells, WIDTH), dtype=np.float32), np.empty(WIDTH)
    _fill(checked_key(key), padded, make_sampler(concentration), splits, terms, sums, totals, out)
    return out


@inlined
def _ratio(log_weight: Lanes, peak: Lanes) -> Lanes:
    return exp(maximum(narrow(log_weight - peak), NEGLIGIBLE))


@called
def _split(logs: FloatArray, splits: Splits) -> None:
    member = splits.member
    for step in range(len(splits.parent)):
        first, last = splits.start[step], splits.start[step + 1]
        peak = full_float64(-np.inf)
        for at in range(first, last):
            peak = maximum(peak, load(logs, (member[at], 0)))
        total = full(0.0)
        for at in range(first, last):
            total += _ratio(load(logs, (member[at], 0)), peak)
        shift = load(logs, (splits.parent[step], 0)) - widen(log(total))
        for at in range(first, last):
            store(logs, (member[at], 0), (load(logs, (member[at], 0)) - peak) + shift)


@called
def _sum_terms(logs: FloatArray, terms: Terms, histogram: int, sums: FloatArray) -> None:
    first, last = terms.start[histogram], terms.start[histogram + 1]
    peak = full_float64(-np.inf)
    for at in range(first, last):
        peak = maximum(peak, load(logs, (terms.variate[at], 0)) + terms.log_factor[at])
    for shell in range(len(sums)):
        store(sums, (shell, 0), full(0.0))
    for at in range(first, last):
        weight = _ratio(load(logs, (terms.variate[at], 0)) + terms.log_factor[at], peak)
        store(sums, (terms.shell[at], 0), load(sums, (terms.shell[at], 0)) + weight)


@kernel
def _fill(
    key: np.uint64,
    numbers: NDArray[np.uint64],
    sampler: Sampler,
    splits: Splits,
    terms: Terms,
    sums: FloatArray,
    totals: FloatArray,
    out: FloatArray,
) -> None:
    logs = sampler.logs
    for start in range(0, len(out), WIDTH):
        sample(key, numbers[start:], sampler)
        _split(logs, splits)
        for histogram in range(out.shape[1]):
            _sum_terms(logs, terms, histogram, sums)
            total = full_float64(0.0)
            for shell in range(len(sums)):
                total += widen(load(sums, (shell, 0)))
            store(totals, 0, total)
            for lane in range(min(WIDTH, len(out) - start)):
                scale = 1.0 / totals[lane]
                for shell in range(len(sums)):
                    out[start + lane, histogram, shell] = sums[shell, lane] * scale
