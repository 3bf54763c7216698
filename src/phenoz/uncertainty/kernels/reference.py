"""Plain NumPy twins of the kernels, which define their answers and take the same arguments.

Uniforms are rounded to float32, and all else is float64. A gamma proposal within rounding of its
threshold may be accepted by one twin only, which gives another, equally valid, variate.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.random import (
    GAMMA_ROUNDS,
    GAMMA_STREAM,
    KEY_STEPS,
    MULTIPLIERS,
    NORMAL_ROUNDS,
    NORMAL_STREAM,
    WORD_BITS,
    WORD_MASK,
    WORDS,
)
from phenoz.uncertainty.kernels.cascade import CONCENTRATION_RANGE, Splits, Terms


def philox(key: int, numbers: ArrayLike, position: ArrayLike, stream: int, rounds: int) -> IntArray:
    """Return the four random words, on a first axis, for each broadcast number and position."""
    number, place, third = np.broadcast_arrays(
        *(np.asarray(part, dtype=np.uint64) for part in (numbers, position, stream))
    )
    words = [number & WORD_MASK, number >> WORD_BITS, place, third]
    keys = [int(key) & WORD_MASK, int(key) >> WORD_BITS]
    for _ in range(rounds):
        first, second = words[0] * MULTIPLIERS[0], words[2] * MULTIPLIERS[1]
        words = [
            (second >> WORD_BITS) ^ words[1] ^ keys[0],
            second & WORD_MASK,
            (first >> WORD_BITS) ^ words[3] ^ keys[1],
            first & WORD_MASK,
        ]
        keys = [(part + step) & WORD_MASK for part, step in zip(keys, KEY_STEPS, strict=True)]
    return np.stack(words)


def _uniforms(key: int, numbers: IntArray, position: IntArray, stream: int) -> FloatArray:
    rounds = NORMAL_ROUNDS if stream == NORMAL_STREAM else GAMMA_ROUNDS
    words = philox(key, np.asarray(numbers)[:, None], position, stream, rounds)
    return (words.astype(np.float32) + np.float32(0.5)).astype(np.float64) / 2**WORD_BITS


def _normal(radial: FloatArray, angular: FloatArray, second: ArrayLike) -> FloatArray:
    angle = 2 * np.pi * (angular - 0.5)
    return np.sqrt(-2 * np.log(radial)) * np.where(second, np.sin(angle), np.cos(angle))


def normals(key: int, numbers: IntArray, size: int) -> FloatArray:
    """Return independent standard normals, of shape (len(numbers), size)."""
    column = np.arange(size)
    uniform = _uniforms(key, numbers, column // WORDS, NORMAL_STREAM)
    radial, angular = np.where(column % WORDS < 2, uniform[:2], uniform[2:])
    return _normal(radial, angular, column % 2)


def log_gammas(key: int, numbers: IntArray, concentration: FloatArray) -> FloatArray:
    """Return the logarithms of gamma variates, of shape (len(numbers), len(concentration))."""
    alpha = np.clip(concentration, *CONCENTRATION_RANGE)
    scale = alpha + (alpha < 1) - 1 / 3
    column = np.arange(len(alpha))
    out = np.full((len(numbers), len(alpha)), np.nan)
    stream = GAMMA_STREAM
    while np.isnan(out).any():
        # Two neighbouring variates share the words of their first attempt.
        position, second = np.divmod(column, 2 if stream == GAMMA_STREAM else 1)
        uniform = _uniforms(key, numbers, position, stream)
        normal = _normal(uniform[0], uniform[1], second)
        cube = (1 + normal / np.sqrt(9 * scale)) ** 3
        cube[cube <= 0] = np.nan
        log_chance = normal**2 / 2 + scale * (1 - cube + np.log(cube))
        margin = np.log(np.where(second, uniform[3], uniform[2])) - log_chance
        proposal = np.log(scale * cube) + (alpha < 1) * margin / alpha
        out = np.where(np.isnan(out) & (margin < 0), proposal, out)
        stream += 1
    return out


def _log_shares(logs: FloatArray) -> FloatArray:
    relative = logs - logs.max(axis=1, keepdims=True)
    return relative - np.log(np.exp(relative).sum(axis=1, keepdims=True))


def histograms(
    key: int,
    numbers: IntArray,
    concentration: FloatArray,
    splits: Splits,
    terms: Terms,
    shells: int,
) -> FloatArray:
    """Return histograms that sum to 1, of shape (len(numbers), histograms, shells)."""
    logs = log_gammas(key, numbers, concentration)
    for parent, (first, last) in zip(splits.parent, pairwise(splits.start), strict=True):
        members = splits.member[first:last]
        logs[:, members] = _log_shares(logs[:, members]) + logs[:, [parent]]
    out = np.empty((len(numbers), len(terms.start) - 1, shells))
    for histogram, (first, last) in enumerate(pairwise(terms.start)):
        shares = _log_shares(logs[:, terms.variate[first:last]] + terms.log_factor[first:last])
        out[:, histogram] = np.exp(shares) @ np.eye(shells)[terms.shell[first:last]]
    return out
