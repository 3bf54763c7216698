"""Randomness that is keyed by the work: seeds for the pieces of a run, and ranks for its rows."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray, IntArray


class Stream(IntEnum):
    """The work that takes random numbers. Changing a value changes results."""

    WIDE_MAP = 0
    DEEP_MAP = 1
    HYPERCUBE = 2
    DRAWS = 3
    RETRAINED_MAP = 4
    TARGETS = 5
    CLUSTERING = 6
    PAIRS = 7
    REDSHIFT_MODEL = 8
    FAILURES = 9
    COLOUR_OFFSETS = 10
    GOLD_MAP = 11
    SURVEY_NOISE = 12
    BLENDING = 13
    THINNING = 20


def stream_seed(seed: int, stream: Stream, *piece: int) -> int:
    """Return a 32-bit seed for one piece of work."""
    return int(np.random.SeedSequence(seed, spawn_key=(int(stream), *piece)).generate_state(1)[0])


def row_hash(row: IntArray, seed: int) -> NDArray[np.uint64]:
    """Return a random rank for each row that depends only on its number and the seed.

    This is the SplitMix64 generator's output at step `row`, so no two rows share a rank.

    Parameters
    ----------
    row
        Shape (rows,): their numbers in the catalogue, none negative.
    seed
        Fixes the ranks.

    Returns
    -------
    NDArray[np.uint64]
        Shape (rows,), uniform over all 64-bit integers.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = start + row.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def lowest_ranks(row: IntArray, size: int, seed: int) -> IntArray:
    """Choose rows at random, by the least `row_hash`, so that chunks do not change the choice.

    Parameters
    ----------
    row
        Shape (rows,): their numbers in the catalogue.
    size
        The most to choose.
    seed
        Fixes the choice.

    Returns
    -------
    IntArray
        Shape (min(rows, size),): increasing indices into `row`.
    """
    if len(row) <= size:
        return np.arange(len(row))
    return np.sort(np.argpartition(row_hash(row, seed), size)[:size])


def flux_hash(flux: FloatArray) -> IntArray:
    """Number galaxies by their `flux`, of shape (galaxies, bands), to know them anywhere."""
    number = np.zeros(len(flux), dtype=np.uint64)
    for band in np.nan_to_num(flux).astype(np.float32).T:
        number = row_hash(number + band.copy().view(np.uint32), 0)
    return number.view(np.int64)
