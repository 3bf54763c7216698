"""Philox4x32-10 (Salmon et al. 2011), which turns a key and a counter into four random words.

The counter's words are the two halves of a draw's number, a position within the draw, and a stream.
Each kind of variate has streams of its own, so all are independent even under one key.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.errors import InputError
from phenoz.som.kernels.cpu.lanes import WIDTH, LanesType

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
WORD_BITS = 32
WORD_MASK = 2**WORD_BITS - 1
WORDS = 4

NORMAL_STREAM = 0
GAMMA_STREAM = 1
"""The stream of first attempts. Each later attempt takes the next one."""


def checked_key(key: int) -> np.uint64:
    """Return `key` as the kernels take it."""
    if not 0 <= operator.index(key) < 2**64:
        raise InputError(f"key: {key} is out of range. Give an integer from 0 to 2**64 - 1.")
    return np.uint64(key)


def padded_numbers(numbers: IntArray) -> NDArray[np.uint64]:
    """Return the draws' numbers, followed by enough zeros to fill the last vector."""
    numbers = np.asarray(numbers)
    if numbers.ndim != 1 or (
        numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0)
    ):
        raise InputError("numbers: give a one-dimensional array of integers, none negative.")
    padded = np.zeros(len(numbers) + -len(numbers) % WIDTH, dtype=np.uint64)
    padded[: len(numbers)] = numbers
    return padded


@intrinsic
def uniforms(typing: Any, key: Any, numbers: Any, position: Any, stream: Any) -> Any:
    """Return four float32 vectors, uniform from 2**-33 to 1, for a vector of uint64 `numbers`.

    `position` is an integer, or a vector of 32-bit integers.
    """
    varies = isinstance(position, LanesType)
    floats = LanesType(types.float32, numbers.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Each word lies in the low half of 64 bits, as vector multipliers want it. The high half
        # may hold anything.
        wide = values[1].type
        single = context.get_value_type(floats)
        narrow = ir.VectorType(ir.IntType(WORD_BITS), numbers.width)

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(wide(None), scalar, narrow.element(0))
            return builder.shuffle_vector(first, first, narrow(None))

        def high(pair: Any) -> Any:
            return builder.lshr(pair, wide(WORD_BITS))

        def product(word: Any, multiplier: int) -> Any:
            return builder.mul(builder.and_(word, wide(WORD_MASK)), wide(multiplier))

        def uniform(word: Any) -> Any:
            whole = builder.uitofp(builder.trunc(word, narrow), single)
            return builder.fmul(builder.fadd(whole, single(0.5)), single(2.0**-WORD_BITS))

        keys = [spread(values[0]), high(spread(values[0]))]
        place = builder.zext(values[2], wide) if varies else spread(values[2])
        words = [values[1], high(values[1]), place, spread(values[3])]
        for _ in range(ROUNDS):
            first, second = product(words[0], MULTIPLIERS[0]), product(words[2], MULTIPLIERS[1])
            words = [
                builder.xor(high(second), builder.xor(words[1], keys[0])),
                second,
                builder.xor(high(first), builder.xor(words[3], keys[1])),
                first,
            ]
            keys = [builder.add(k, wide(step)) for k, step in zip(keys, KEY_STEPS, strict=True)]
        return context.make_tuple(builder, signature.return_type, list(map(uniform, words)))

    arguments = types.uint64, numbers, position if varies else types.int64, types.int64
    return types.UniTuple(floats, WORDS)(*arguments), emit
