"""Independent seeds for the pieces of a run."""

from enum import IntEnum

import numpy as np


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


def stream_seed(seed: int, stream: Stream, *piece: int) -> int:
    """Return a 32-bit seed for one piece of work."""
    return int(np.random.SeedSequence(seed, spawn_key=(int(stream), *piece)).generate_state(1)[0])
