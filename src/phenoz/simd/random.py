"""Philox4x32 (Salmon et al. 2011), which turns a key and a counter into four random words.

The counter's words are the two halves of a draw's number, a position within the draw, and a stream.
Each kind of variate has streams of its own, so all are independent even under one key.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.errors import InputError
from phenoz.simd.compiling import inlined, kernel
from phenoz.simd.lanes import WIDTH, Lanes, LanesType, load, log, sqrt, store

NORMAL_ROUNDS = 10
GAMMA_ROUNDS = 7
"""The fewest that Salmon et al. found to pass BigCrush. Ten is their default, with a margin."""

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
WORD_BITS = 32
WORD_MASK = 2**WORD_BITS - 1
WORDS = 4

NORMAL_STREAM = 0
GAMMA_STREAM = 1
"""The stream of first attempts. Each later attempt takes the next one."""

_WORD = ir.IntType(WORD_BITS)


def checked_key(key: int) -> np.uint64:
    """Return `key` as the kernels take it."""
    if not 0 <= operator.index(key) < 2**64:
        raise InputError(f"{key} is out of range. Give an integer from 0 to 2**64 - 1.", key="key")
    return np.uint64(key)


def padded_numbers(numbers: IntArray) -> NDArray[np.uint64]:
    """Return the draws' numbers, followed by enough zeros to fill the last vector."""
    numbers = np.asarray(numbers)
    if numbers.ndim != 1 or (
        numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0)
    ):
        raise InputError("give a one-dimensional array of integers, none negative.", key="numbers")
    padded = np.zeros(len(numbers) + -len(numbers) % WIDTH, dtype=np.uint64)
    padded[: len(numbers)] = numbers
    return padded


def _spread(builder: Any, scalar: Any, vector: Any) -> Any:
    picks = ir.VectorType(_WORD, vector.count)(None)
    first = builder.insert_element(vector(None), scalar, _WORD(0))
    return builder.shuffle_vector(first, first, picks)


def _scramble(builder: Any, key: Any, words: list[Any], rounds: int) -> list[Any]:
    """Emit the rounds. Each word is the low half of 64 bits, as vector multipliers want it."""
    wide = key.type

    def high(pair: Any) -> Any:
        return builder.lshr(pair, wide(WORD_BITS))

    def product(word: Any, multiplier: int) -> Any:
        return builder.mul(builder.and_(word, wide(WORD_MASK)), wide(multiplier))

    keys = [key, high(key)]
    for _ in range(rounds):
        first, second = product(words[0], MULTIPLIERS[0]), product(words[2], MULTIPLIERS[1])
        words = [
            builder.xor(high(second), builder.xor(words[1], keys[0])),
            second,
            builder.xor(high(first), builder.xor(words[3], keys[1])),
            first,
        ]
        keys = [builder.add(part, wide(step)) for part, step in zip(keys, KEY_STEPS, strict=True)]
    return words


def _generator(rounds: int) -> Any:
    def uniforms(typing: Any, key: Any, numbers: Any, position: Any, stream: Any) -> Any:
        """Return four float32 vectors, uniform from 2**-33 to 1, for a vector of uint64 `numbers`.

        `position` is an integer, or a vector of 32-bit integers.
        """
        floats, varies = LanesType(types.float32, numbers.width), isinstance(position, LanesType)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            wide, single = values[1].type, context.get_value_type(floats)
            counter = [
                values[1],
                builder.lshr(values[1], wide(WORD_BITS)),
                builder.zext(values[2], wide) if varies else _spread(builder, values[2], wide),
                _spread(builder, values[3], wide),
            ]
            vectors = []
            for word in _scramble(builder, _spread(builder, values[0], wide), counter, rounds):
                low = builder.trunc(word, ir.VectorType(_WORD, numbers.width))
                centred = builder.fadd(builder.uitofp(low, single), single(0.5))
                vectors.append(builder.fmul(centred, single(2.0**-WORD_BITS)))
            return context.make_tuple(builder, signature.return_type, vectors)

        arguments = types.uint64, numbers, position if varies else types.int64, types.int64
        return types.UniTuple(floats, WORDS)(*arguments), emit

    return intrinsic(uniforms)


normal_uniforms = _generator(NORMAL_ROUNDS)
gamma_uniforms = _generator(GAMMA_ROUNDS)


def normals(key: int, numbers: IntArray, size: int) -> NDArray[np.float32]:
    """Return independent standard normals, none of which exceeds 6.8 in magnitude.

    Parameters
    ----------
    key
        From 0 to 2**64 - 1.
    numbers
        Shape (draws,): the number of each draw, none negative.
    size
        The normals in a draw.

    Returns
    -------
    NDArray[np.float32]
        Shape (draws, size). Element (i, j) depends only on `key`, ``numbers[i]`` and j.
    """
    padded = padded_numbers(numbers)
    out = np.empty((len(numbers), size), dtype=np.float32)
    _fill(checked_key(key), padded, np.empty((size + WORDS, WIDTH), dtype=np.float32), out)
    return out


@inlined
def normal_pair(radial: Lanes, angular: Lanes) -> tuple[Lanes, Lanes]:
    """Return two independent normals made from two uniforms."""
    radius = sqrt(-2.0 * log(radial))
    half = (angular - 0.5) * math.pi  # Taylor series converge quickly for half of the angle.
    square = half * half
    fourth = square * square
    sine = half * (
        (1.0 - square * (1 / 6))
        + fourth
        * ((1 / 120 - square * (1 / 5040)) + fourth * (1 / 362880 - square * (1 / 39916800)))
    )
    cosine = (1.0 - square * (1 / 2)) + fourth * (
        (1 / 24 - square * (1 / 720))
        + fourth * (1 / 40320 - square * (1 / 3628800) + fourth * (1 / 479001600))
    )
    return radius * (cosine * cosine - sine * sine), radius * (2.0 * sine * cosine)


@kernel
def _fill(
    key: np.uint64,
    numbers: NDArray[np.uint64],
    columns: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    rows, size = out.shape
    for start in range(0, rows, WIDTH):
        draws = load(numbers, start)
        for column in range(0, size, WORDS):
            random = normal_uniforms(key, draws, column // WORDS, NORMAL_STREAM)
            store(columns, (column, 0), random[0])
            store(columns, (column + 1, 0), random[1])
            store(columns, (column + 2, 0), random[2])
            store(columns, (column + 3, 0), random[3])
        for column in range(0, size, 2):
            first, second = normal_pair(load(columns, (column, 0)), load(columns, (column + 1, 0)))
            store(columns, (column, 0), first)
            store(columns, (column + 1, 0), second)
        for lane in range(min(WIDTH, rows - start)):
            for column in range(size):
                out[start + lane, column] = columns[column, lane]
