"""Importance sampling on an NVIDIA GPU, with a run of its draws checked on the CPU.

Only sums and the numbers of the resampled draws come back. It needs NumPy and Numba alone.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.gpu_kernels import pick_draws, sum_runs, weighing_kernel
from phenoz.clustering.importance import WeighingProblem, WeightedDraws
from phenoz.simd.cuda import DeviceArray, cuda, download, launch
from phenoz.simd.devices import refuse_difference

RUN = 256
"""The draws that one thread sums. The host sees only these sums."""

DRAW_ROUNDING = 1e-5
"""How far, as a fraction, two float32 calculations of one draw may differ."""

#: Returns the ln L and mean z of the draws of some numbers, as `WeighingProblem.evaluate` does.
Evaluate = Callable[[IntArray], tuple[FloatArray, FloatArray]]


class _DeviceDraws(NamedTuple):
    """The draws' results on the GPU, and each run's sums on the host."""

    stream: Any
    log_weight: DeviceArray
    mean_z: DeviceArray
    peaks: FloatArray
    sums: FloatArray

    @classmethod
    def from_problem(cls, problem: WeighingProblem, numbers: range) -> Self:
        stream, size, sizes = cuda.stream(), len(numbers), np.diff(problem.first_bin)
        n_runs, n_bins = -(-size // RUN), int(sizes.sum())
        group_of_bin, *arrays = (
            cuda.to_device(array, stream=stream)
            for array in (np.repeat(np.arange(len(sizes)), sizes), *problem[1:])
        )
        shapes = (size, len(sizes)), (size, n_bins), (n_runs, n_bins), (n_runs, 2, 3, n_bins)
        log_weight, mean_z, peaks, sums = (cuda.device_array(each, np.float64) for each in shapes)
        kernel, uploaded = (
            weighing_kernel(*problem.terms.shape[1:]),
            WeighingProblem(problem.key, *arrays),
        )
        launch(kernel, size, stream, uploaded, numbers.start, numbers.step, log_weight, mean_z)
        launch(sum_runs, peaks.size, stream, log_weight, mean_z, group_of_bin, RUN, peaks, sums)
        return cls(stream, log_weight, mean_z, download(peaks, stream), download(sums, stream))

    def pick(self, runs: IntArray, units: FloatArray) -> IntArray:
        picks, limits = (cuda.to_device(each, stream=self.stream) for each in (runs, units))
        launch(pick_draws, runs.size, self.stream, self.log_weight, RUN, limits, picks)
        picked: IntArray = download(picks, self.stream)
        return picked


def weigh(
    problem: WeighingProblem, numbers: range, kept: int, rng: np.random.Generator, on_cpu: Evaluate
) -> list[WeightedDraws]:
    """Make some draws on the GPU, weigh them by their likelihood, and resample them.

    Parameters
    ----------
    problem
        The sampler and the likelihood.
    numbers
        The numbers of the draws.
    kept
        The size of each group's sample.
    rng
        Chooses the samples.
    on_cpu
        Gives ln L and mean z on the CPU, for the run of draws that holds the first pick.

    Returns
    -------
    list[WeightedDraws]
        One for each group. Its sample, of shape (kept,), holds the numbers of the draws.

    Raises
    ------
    InputError
        If the GPU and `on_cpu` disagree.
    """
    draws, firsts = _DeviceDraws.from_problem(problem, numbers), problem.first_bin[:-1]
    if not (np.isfinite(draws.peaks).all() and np.isfinite(draws.sums).all()):
        raise refuse_difference("whether the draws' weights are finite")
    scale = draws.peaks.max(axis=0)
    shares = np.exp((draws.peaks - scale)[:, None, None] * np.array([1, 2])[:, None, None])
    sums = np.sum(draws.sums * shares, axis=0)

    # A pick takes a run in proportion to its weight, then a draw in proportion within the run.
    chances = (draws.sums[:, 0, 0] * shares[:, 0, 0] / sums[0, 0])[:, firsts]
    runs = np.column_stack([rng.choice(len(chances), kept, p=chance) for chance in chances.T])
    reached = draws.sums[runs, 0, 0, firsts] * (1 - rng.random(runs.shape))
    units = draws.peaks[runs, firsts] + np.log(reached)
    picks = draws.pick(runs, units)
    _check(problem, numbers, draws, int(picks[0, 0]), units[0, 0], on_cpu)

    chosen = numbers.start + numbers.step * picks
    return [
        WeightedDraws(float(scale[first]), sums[:, :, first:stop], sample)
        for (first, stop), sample in zip(pairwise(problem.first_bin), chosen.T, strict=True)
    ]


def _check(
    problem: WeighingProblem,
    numbers: range,
    draws: _DeviceDraws,
    pick: int,
    unit: float,
    on_cpu: Evaluate,
) -> None:
    """Stop unless the run that holds `pick` has the CPU's weights, means, sums and pick."""
    run, place = divmod(pick, RUN)
    rows = slice(run * RUN, min((run + 1) * RUN, len(numbers)))
    log_weight, mean_z = (
        download(each[rows], draws.stream) for each in (draws.log_weight, draws.mean_z)
    )
    expected, expected_z = on_cpu(np.array(numbers[rows]))
    # Rounding moves the whitened model by a share of its size, and ln L by that times the misfit.
    misfit = np.sqrt(1 + 2 * np.abs(expected))
    allowed = DRAW_ROUNDING * misfit * (np.linalg.norm(problem.data, axis=1) + misfit)
    if not np.all(np.abs(log_weight - expected) <= allowed):
        raise refuse_difference("a draw's clustering likelihood")
    if not np.allclose(mean_z, expected_z, rtol=DRAW_ROUNDING, atol=0):
        raise refuse_difference("a draw's mean redshift")

    by_bin = np.repeat(log_weight, np.diff(problem.first_bin), axis=1)
    weight = np.exp(by_bin - draws.peaks[run])
    sums = [[np.sum(weight**i * mean_z**j, axis=0) for j in range(3)] for i in (1, 2)]
    running = np.append(-np.inf, np.logaddexp.accumulate(log_weight[:, 0])) - unit
    margin = 1e-9 * (1 + abs(unit))
    picked = running[place] < margin and running[place + 1] > -margin
    if not (picked and np.allclose(draws.sums[run], sums, rtol=1e-9, atol=0)):
        raise refuse_difference("the sums of the draws' weights")
