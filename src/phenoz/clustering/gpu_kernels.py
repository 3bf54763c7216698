"""The CUDA kernels of importance sampling.

In the first, each thread makes one lognormal draw of n(z) and finds its likelihood. Its random
numbers are those of `phenoz.simd.random`, so the CPU can make the same draw. The second kernel
sums each run of consecutive draws, and the third picks draws within runs.
`WeighingProblem.evaluate` defines the answer, and that class gives the shapes of the inputs.

The draw is made in float32 and its likelihood in float64, so a GPU needs fast float64.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering.importance import TILE
from phenoz.simd.compiling import greater, lesser, on_device
from phenoz.simd.cuda import DeviceArray, Kernel, cuda
from phenoz.simd.random import (
    KEY_STEPS,
    MULTIPLIERS,
    NORMAL_ROUNDS,
    NORMAL_STREAM,
    WORD_BITS,
    WORD_MASK,
)

# Numba makes a signed integer of any mixture with one.
_BITS, _MASK = np.uint64(WORD_BITS), np.uint64(WORD_MASK)
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = map(np.uint64, MULTIPLIERS)
_LOW_STEP, _HIGH_STEP = map(np.uint64, KEY_STEPS)


@cache
def weighing_kernel(n_slices: int, n_rows: int) -> Kernel:
    """Return the kernel for problems of this size, which it holds as constants.

    For the draws numbered `start`, ``start + step`` and so on, the kernel sets `log_weight`, of
    shape (draws, groups), and `mean_z`, of shape (draws, bins).
    """
    n_normals, n_pairs, n_sums = n_slices + -n_slices % TILE, n_rows * (n_rows + 1) // 2, TILE

    def weigh(
        problem: Any, start: int, step: int, log_weight: DeviceArray, mean_z: DeviceArray
    ) -> None:
        normal = cuda.local.array(n_normals, np.float32)
        tile = cuda.local.array(n_sums, np.float32)
        mass = cuda.local.array(n_slices, np.float32)
        design = cuda.local.array(n_rows, np.float64)
        gram = cuda.local.array(n_pairs, np.float64)
        draw = cuda.grid(1)
        if draw < len(log_weight):
            make_draw(problem, start + draw * step, normal, tile, mass)
            for index in range(mean_z.shape[1]):
                mean_z[draw, index] = normalise(problem, index, mass)
            for group in range(log_weight.shape[1]):
                log_weight[draw, group] = log_likelihood(problem, group, mass, design, gram)

    return weigh


@on_device
def make_draw(problem: Any, number: int, normal: FloatArray, tile: FloatArray, mass: Any) -> None:
    """Set `mass`, of shape (slices,), to the draw `number`, not yet normalised.

    `normal` and `tile` are work space: for the slices, padded to whole tiles, and for one tile.
    """
    for position in range((len(mass) + 3) // 4):
        words = _words(problem.key, np.uint64(number), position)
        normal[4 * position], normal[4 * position + 1] = _normal_pair(words[0], words[1])
        normal[4 * position + 2], normal[4 * position + 3] = _normal_pair(words[2], words[3])
    for start in range(0, len(mass), len(tile)):
        for place in range(len(tile)):
            tile[place] = 0
        for row in range(len(mass)):
            value = normal[np.uint64(row)]
            for place in range(len(tile)):
                tile[place] += value * problem.factor[np.uint64(row), np.uint64(start + place)]
        for place in range(len(tile)):
            if start + place < len(mass):
                mass[start + place] = math.exp(tile[place] + problem.log_centre[start + place])


@on_device
def _words(key: Any, number: Any, position: int) -> tuple[Any, Any, Any, Any]:
    first, second = number & _MASK, number >> _BITS
    third, fourth = np.uint64(position), np.uint64(NORMAL_STREAM)
    low, high = key & _MASK, key >> _BITS
    for _ in range(NORMAL_ROUNDS):
        left, right = (first & _MASK) * _FIRST_MULTIPLIER, (third & _MASK) * _SECOND_MULTIPLIER
        first, second = (right >> _BITS) ^ second ^ low, right & _MASK
        third, fourth = (left >> _BITS) ^ fourth ^ high, left & _MASK
        low, high = (low + _LOW_STEP) & _MASK, (high + _HIGH_STEP) & _MASK
    return first, second, third, fourth


@on_device
def _uniform(word: Any) -> Any:
    return (np.float32(np.uint32(word)) + np.float32(0.5)) * np.float32(2.0**-WORD_BITS)


@on_device
def _normal_pair(radial: Any, angular: Any) -> tuple[Any, Any]:
    radius = np.float32(math.sqrt(np.float32(-2) * math.log(_uniform(radial))))
    angle = (_uniform(angular) - np.float32(0.5)) * np.float32(2 * math.pi)
    return radius * math.cos(angle), radius * math.sin(angle)


@on_device
def normalise(problem: Any, index: int, mass: FloatArray) -> float:
    """Make the `mass` of bin `index` sum to one, and return its mean redshift."""
    total = moment = 0.0
    for place in range(problem.first_slice[index], problem.first_slice[index + 1]):
        total += np.float64(mass[place])
        moment += mass[place] * problem.slice_z[place]
    inverse = 1 / total
    for place in range(problem.first_slice[index], problem.first_slice[index + 1]):
        mass[place] *= inverse
    return moment * inverse


@on_device
def log_likelihood(
    problem: Any, group: int, mass: FloatArray, design: FloatArray, gram: FloatArray
) -> float:
    """Return a group's ln L, from the pivots of its Gram matrix. The last is χ² + 1.

    `design` and `gram` are work space: for a value in each row, and for a triangle of rows.
    """
    _set_gram(problem, group, mass, design, gram)
    n_rows, log_determinant = len(design), 0.0
    for done in range(n_rows - 1):
        pivot = gram[done * (done + 1) // 2 + done]
        log_determinant += math.log(pivot)
        for row in range(done + 1, n_rows):
            design[row] = gram[row * (row + 1) // 2 + done]
            ratio = design[row] / pivot
            for column in range(done + 1, row + 1):
                gram[row * (row + 1) // 2 + column] -= ratio * design[column]
    return -(gram[len(gram) - 1] - 1 + log_determinant) / 2


@on_device
def _set_gram(problem: Any, group: int, mass: FloatArray, design: FloatArray, gram: Any) -> None:
    """Set the lower triangle, row by row, of the design's Gram matrix plus the identity."""
    n_rows = len(design)
    for row in range(n_rows):
        for column in range(row + 1):
            gram[row * (row + 1) // 2 + column] = 1.0 if row == column else 0.0
    start = problem.first_slice[problem.first_bin[group]]
    stop = problem.first_slice[problem.first_bin[group + 1]]
    for point in range(len(problem.terms)):
        for row in range(n_rows):
            design[row] = problem.data[group, point] if row == n_rows - 1 else 0.0
        for place in range(start, stop):
            amount = np.float64(mass[np.uint64(place)])
            for row in range(n_rows):
                design[row] += amount * problem.terms[point, np.uint64(place), row]
        for row in range(n_rows):
            for column in range(row + 1):
                gram[row * (row + 1) // 2 + column] += design[row] * design[column]


def sum_runs(
    log_weight: DeviceArray,
    mean_z: DeviceArray,
    group_of_bin: DeviceArray,
    length: int,
    peaks: DeviceArray,
    sums: DeviceArray,
) -> None:
    """Sum the weights of each run of `length` consecutive draws.

    `peaks`, of shape (runs, bins), gets the greatest log weight. `sums`, of shape
    (runs, 2, 3, bins), gets the sums of `WeightedDraws` in units of that weight.
    """
    run, index = divmod(cuda.grid(1), mean_z.shape[1])
    if run >= len(sums):
        return
    group, stop, peak = group_of_bin[index], lesser((run + 1) * length, len(mean_z)), -math.inf
    for draw in range(run * length, stop):
        peak = greater(peak, log_weight[draw, group])
    peaks[run, index] = peak
    for power in range(2):
        total = first = second = 0.0
        for draw in range(run * length, stop):
            weight, z = (
                math.exp((log_weight[draw, group] - peak) * (power + 1)),
                mean_z[draw, index],
            )
            total, first, second = total + weight, first + weight * z, second + weight * z * z
        sums[run, power, 0, index], sums[run, power, 1, index] = total, first
        sums[run, power, 2, index] = second


def pick_draws(
    log_weight: DeviceArray, length: int, units: DeviceArray, picks: DeviceArray
) -> None:
    """Replace each run in `picks` by its first draw at which the weights sum to ``exp(unit)``.

    `units` and `picks` have the shape (kept, groups), and a run has `length` draws.
    """
    index, group = divmod(cuda.grid(1), picks.shape[1])
    if index >= len(picks):
        return
    draw, total = picks[index, group] * length, 0.0
    last = lesser(draw + length, len(log_weight)) - 1
    while draw < last:
        total += math.exp(lesser(log_weight[draw, group] - units[index, group], 1.0))
        if total >= 1:
            break
        draw += 1
    picks[index, group] = draw
