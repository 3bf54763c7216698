"""One thread's draw and its likelihood. The random numbers are those of `uncertainty.kernels`."""

import math
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.random import (
    KEY_STEPS,
    MULTIPLIERS,
    NORMAL_ROUNDS,
    NORMAL_STREAM,
    WORD_BITS,
    WORD_MASK,
)
from phenoz.simd.scalars import on_device

# Numba makes a signed integer of any mixture with one.
_BITS, _MASK = np.uint64(WORD_BITS), np.uint64(WORD_MASK)
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = map(np.uint64, MULTIPLIERS)
_LOW_STEP, _HIGH_STEP = map(np.uint64, KEY_STEPS)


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
def make_draw(problem: Any, number: int, normal: FloatArray, tile: FloatArray, mass: Any) -> None:
    """Set `mass`, not yet normalised. `normal` has room for whole tiles."""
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
def normalise(problem: Any, index: int, mass: FloatArray) -> float:
    """Make one bin's mass sum to one, and return its mean redshift."""
    total = moment = 0.0
    for place in range(problem.first_slice[index], problem.first_slice[index + 1]):
        total += np.float64(mass[place])
        moment += mass[place] * problem.slice_z[place]
    inverse = 1 / total
    for place in range(problem.first_slice[index], problem.first_slice[index + 1]):
        mass[place] *= inverse
    return moment * inverse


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


@on_device
def log_likelihood(
    problem: Any, group: int, mass: FloatArray, design: FloatArray, gram: FloatArray
) -> float:
    """Return a group's ln L, from the pivots of its Gram matrix. The last is χ² + 1."""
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
