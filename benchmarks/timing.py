"""A row of the benchmark's table, and how its times are taken."""

import time
from dataclasses import dataclass

import numpy as np

REPEATS = 5


@dataclass(frozen=True)
class Row:
    """CPU seconds for one unit of work, by phenoz and by whatever it is compared with.

    `bare_pass` is the time of one vector pass over the map, and `checked` counts the answers that
    were found equal to the NumPy twin's.
    """

    work: str
    ours: float
    baseline: str = ""
    theirs: float | None = None
    minisom: float | None = None
    bare_pass: float | None = None
    checked: int | None = None


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def median_seconds(work):
    """Return the median CPU time of several calls, after one that compiles."""
    work()
    return float(np.median([seconds(work) for _ in range(REPEATS)]))
