"""The GPU's rates, against one CPU core in the same run. It needs NumPy, Numba and numba-cuda."""

import argparse
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in ("src", "validation")]

import numpy as np
from gpu_problems import random_problem
from som.galaxies import observe

from phenoz import InputError
from phenoz.simd.devices import uses_gpu
from phenoz.som import SOM, SOMF, Chi2
from phenoz.uncertainty.kernels.mixtures import squared_pivots

ROUNDS = 3
CPU_ROWS, CPU_DRAWS = 200_000, 1 << 15
POINTS, KEPT = 100, 5000
#: A name, the map's shape, its bands, its metric, and the galaxies' median S/N.
JOBS = [
    ("SOMF, S/N 30", (32, 32), 4, SOMF(), 30.0),
    ("SOMF, S/N 5", (32, 32), 4, SOMF(), 5.0),
    ("SOMF, S/N 100", (64, 64), 8, SOMF(), 100.0),
    ("Chi2, S/N 30", (32, 32), 4, Chi2(), 30.0),
]


def seconds(work):
    """Return the median time by the clock, after a first call that compiles."""
    times = []
    for _ in range(ROUNDS + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def assignment_rates(cuda, rows, shape, n_bands, metric, median):
    """Return galaxies a second: on the device, from the host, and on one core."""
    rng = np.random.default_rng(0)
    som = SOM.train(*observe(rng, 20_000, n_bands, median=median), shape=shape, metric=metric)
    sample = observe(rng, min(rows, CPU_ROWS), n_bands, median=median)
    host = [np.resize(array, (rows, n_bands)) for array in sample]
    resident = [cuda.to_device(array) for array in host]
    expected = np.resize(som.assign(*sample, device="cpu"), rows)
    for cells in som.assign(*resident).copy_to_host(), som.assign(*host, device="gpu"):
        if (differing := np.count_nonzero(cells != expected)) > 0:
            sys.exit(f"{differing:,} of {rows:,} cells differ from the CPU's.")
    return (
        rows / seconds(lambda: som.assign(*resident)),
        rows / seconds(lambda: som.assign(*host, device="gpu")),
        len(sample[0]) / seconds(lambda: som.assign(*sample, device="cpu", threads=1)),
    )


def draw_times(size, n_bins):
    """Return the seconds to weigh lens draws, a task per point, and what one core would take."""
    from phenoz.clustering.gpu_weighing import weigh

    rng, points = np.random.default_rng(1), min(POINTS, size)
    problem = random_problem(rng, [32] * n_bins, list(range(n_bins + 1)), points=35, rows=7)
    weigh(problem, range(1), 1, rng, problem.evaluate)
    start = time.perf_counter()
    for point in range(points):
        weigh(problem, range(point, size, points), min(KEPT, size), rng, problem.evaluate)
    on_gpu = time.perf_counter() - start
    return on_gpu, seconds(lambda: weigh_on_cpu(problem)) * size / CPU_DRAWS


def weigh_on_cpu(problem):
    """Return a batch's ln L by bin, from the CPU's kernels."""
    mass, found = problem.draw(np.arange(CPU_DRAWS)), []
    for data, (start, stop) in zip(problem.data, pairwise(problem.first_slice), strict=True):
        terms = np.ascontiguousarray(problem.terms[:, start:stop].transpose(1, 2, 0))
        squares = squared_pivots(terms, data, mass[:, start:stop])
        found.append(-(squares[-1] - 1 + np.log(squares[:-1]).sum(axis=0)) / 2)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--galaxies", type=int, default=20_000_000)
    parser.add_argument("--draws", type=int, default=10**8)
    options = parser.parse_args()
    uses_gpu("gpu")
    from phenoz.simd.cuda import SIMULATED, cuda

    print("The simulator, whose times mean nothing" if SIMULATED else cuda.get_current_device())
    print("\n| Million galaxies a second | On the GPU | Ratio | From the host | Ratio | One core |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, shape, n_bands, *job in JOBS:
        resident, host, core = assignment_rates(cuda, options.galaxies, shape, n_bands, *job)
        print(
            f"| {name}, {shape[0]} x {shape[1]} x {n_bands} | {resident / 1e6:.1f} "
            f"| {resident / core:.1f} | {host / 1e6:.1f} | {host / core:.1f} | {core / 1e6:.2f} |"
        )
    print(f"\n| Seconds for {options.draws:,} draws | GPU | One core, extrapolated | Ratio |")
    print("|---|---:|---:|---:|")
    for name, n_bins in ("One lens bin", 1), ("Six lens bins", 6):
        on_gpu, core = draw_times(options.draws, n_bins)
        print(f"| {name} | {on_gpu:.2f} | {core:,.0f} | {core / on_gpu:,.0f} |")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
