"""Standard normal variates, by the Box-Muller transform, for a vector of draws at once."""

import math

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.som.kernels.cpu.compiling import inlined
from phenoz.som.kernels.cpu.elementary import log
from phenoz.som.kernels.cpu.lanes import WIDTH, Lanes, load, sqrt, store
from phenoz.uncertainty.kernels.compiling import kernel
from phenoz.uncertainty.kernels.philox import (
    NORMAL_STREAM,
    WORDS,
    checked_key,
    normal_uniforms,
    padded_numbers,
)


def normals(key: int, numbers: IntArray, size: int) -> NDArray[np.float32]:
    """Return independent standard normals, of shape (len(numbers), size).

    Element (i, j) depends only on `key`, ``numbers[i]`` and j. None exceeds 6.8 in magnitude.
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
