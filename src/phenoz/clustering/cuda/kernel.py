"""The kernels that weigh draws, sum each run of consecutive draws, and pick draws within runs."""

import math
from functools import cache
from typing import Any

import numpy as np

from phenoz.clustering.cuda.draw import log_likelihood, make_draw, normalise
from phenoz.clustering.cuda.problem import TILE
from phenoz.simd.cuda import DeviceArray, Kernel, cuda
from phenoz.simd.scalars import greater, lesser


@cache
def weighing_kernel(n_slices: int, n_rows: int) -> Kernel:
    """Return the kernel for problems of this size, which it holds as constants."""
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


def sum_runs(
    log_weight: DeviceArray,
    mean_z: DeviceArray,
    group_of_bin: DeviceArray,
    length: int,
    peaks: DeviceArray,
    sums: DeviceArray,
) -> None:
    """Set each run's greatest log weight by bin, and in units of it the sums of `Weighted`."""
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
    """Replace each run in `picks` by its first draw at which the weights sum to ``exp(unit)``."""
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
