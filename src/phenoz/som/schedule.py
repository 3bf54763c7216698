"""The order in which training presents galaxies, and how much the map learns from each."""

from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.metrics import SOMF, Metric, Shape

MIN_LEARNING = 1e-3
"""A cell that would learn a smaller fraction than this does not move."""

LOW_SNR = 2.0
"""Under SOMF, a band does not move where both galaxy and cell have a lower S/N."""

SOMF_RATE = (0.5, 0.1)
SOMF_WIDTH = (30.0, 1.0)
CHI2_FINAL_RATE = 0.1


class Schedule(NamedTuple):
    """The steps of a training.

    At each step a cell at grid distance D from the winner learns ``rate * exp(-falloff * D**2)``
    from the galaxy in row ``order``. All three have shape (steps,).
    """

    order: IntArray
    rate: FloatArray
    falloff: FloatArray


def make_schedule(order: IntArray, shape: Shape, metric: Metric) -> Schedule:
    """Return the schedule that presents the rows in `order`.

    Under SOMF the reciprocals of rate and width vary linearly, as in the DES code. Under Chi2
    both fall geometrically (Campos et al. 2024, Eq 3, 5 and 7).

    Parameters
    ----------
    order
        Shape (steps,): the galaxy's row at each step.
    shape
        Rows and columns of the grid.
    metric
        It decides which rule is used.

    Returns
    -------
    Schedule
        The rate and the width of the neighbourhood at each step.
    """
    time = np.arange(len(order)) / max(len(order), 1)
    if isinstance(metric, SOMF):
        rate = 1 / ((1 - time) / SOMF_RATE[0] + time / SOMF_RATE[1])
        falloff = 0.5 * ((1 - time) / SOMF_WIDTH[0] + time / SOMF_WIDTH[1]) ** 2
    else:
        rate = CHI2_FINAL_RATE**time
        falloff = max(max(shape) / 2, 1.0) ** (2 * (time - 1))
    return Schedule(np.ascontiguousarray(order, dtype=np.int64), rate, falloff)
