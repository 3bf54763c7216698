"""Importance sampling of a run's draws, spread over the workers."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy import special

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.cuda.problem import Problem
from phenoz.clustering.importance import Weighted
from phenoz.clustering.likelihood import ClusteringLikelihood
from phenoz.clustering.tempering import PosteriorDraws
from phenoz.errors import InputError
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.runtime.workers import Workers
from phenoz.simd.devices import Device, uses_gpu
from phenoz.uncertainty.sampler import Sampler, Slices
from phenoz.uncertainty.streaming import split_draws

BATCH = 1 << 15
#: A task with fewer draws would leave most of a GPU idle, so "auto" gives it to the CPU.
MIN_GPU_DRAWS = 20_000
#: The draws that are kept for each effective sample that is asked for.
KEPT = 5
#: The least share of the hypercube's points that must still count.
MIN_POINT_SHARE = 0.1


def weigh_draws(
    model: ErrorModel,
    size: int,
    slices: Slices,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    wanted: int,
    seed: int,
    workers: Workers,
    device: Device,
) -> PosteriorDraws:
    """Weigh `size` draws and resample them, or refuse if under `wanted` effective ones remain."""
    points, rng = model.perturbations.points, np.random.default_rng(seed)
    split = split_draws(size, points)
    weigh = partial(_weigh, model, slices, likelihood, mean_z, KEPT * wanted, seed, device)
    parts = workers.map("Weighing n(z)", (partial(weigh, *task) for task in split), len(split))
    totals: list[Weighted] = []
    by_point = np.full((points, len(likelihood.groups)), -np.inf)
    for (point, _), part in zip(split, parts, strict=True):
        by_point[point] = np.logaddexp(by_point[point], [group.log_total for group in part])
        totals = _merged(rng, totals, part)

    reached = np.concatenate([group.effective_samples for group in totals])
    counting = (1 / np.sum(special.softmax(by_point, axis=0) ** 2, axis=0)).min()
    if reached.min() < wanted or counting < MIN_POINT_SHARE * points:
        raise InputError(
            f"importance sampling collapsed: of {size:,} draws at {points} points, bin "
            f"{reached.argmin() + 1} keeps {reached.min():,.0f} effective samples, where "
            f"clustering.effective_samples asks for {wanted:,}, and as few as {counting:.0f} "
            "points count. Raise uncertainty.realizations, or use clustering.method: tempered."
        )
    return PosteriorDraws(np.hstack([group.sample for group in totals]), reached, size)


def _weigh(
    model: ErrorModel,
    slices: Slices,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    kept: int,
    seed: int,
    device: Device,
    point: int,
    numbers: range,
) -> list[Weighted]:
    sampler, rng = model.sampler(point), np.random.default_rng([seed, numbers.start, 1])
    conversion, starts = slices.conversion(sampler.spreads), slices.starts
    worthwhile = device == "gpu" or len(numbers) >= MIN_GPU_DRAWS
    if worthwhile and Problem.suits(sampler, likelihood) and uses_gpu(device):
        return _weigh_on_gpu(sampler, conversion, likelihood, mean_z, numbers, kept, rng)

    def weighed(batch: range) -> list[Weighted]:
        mass = sampler.draw(np.arange(batch.start, batch.stop, batch.step)) @ conversion
        means, groups = mass @ mean_z, []
        for group, log_weight in zip(
            likelihood.groups, likelihood.evaluate(mass)[1].T, strict=True
        ):
            own = mass[:, starts[group.bins[0]] : starts[group.bins[-1] + 1]]
            groups.append(Weighted.of(log_weight, means[:, group.bins], own, kept, rng))
        return groups

    batches = (numbers[start : start + BATCH] for start in range(0, len(numbers), BATCH))
    return reduce(partial(_merged, rng), map(weighed, batches))


def _weigh_on_gpu(
    sampler: Sampler,
    conversion: FloatArray,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    numbers: range,
    kept: int,
    rng: np.random.Generator,
) -> list[Weighted]:
    """The GPU returns the numbers of the draws that it keeps, and the CPU makes them again."""
    from phenoz.clustering.cuda.weighing import weigh

    def on_cpu(some: IntArray) -> tuple[FloatArray, FloatArray]:
        mass = sampler.draw(some) @ conversion
        return likelihood.evaluate(mass)[1], mass @ mean_z

    def remade(group: Weighted, columns: FloatArray) -> Weighted:
        distinct, places = np.unique(group.sample.astype(np.int64), return_inverse=True)
        return replace(group, sample=(sampler.draw(distinct) @ columns)[places])

    problem = Problem.of(sampler, conversion, likelihood, mean_z)
    ends = np.cumsum(likelihood.sizes)[problem.first_bin[1:-1] - 1]
    groups = weigh(problem, numbers, kept, rng, on_cpu)
    return list(map(remade, groups, np.split(conversion, ends, axis=1)))


def _merged(
    rng: np.random.Generator, totals: list[Weighted], part: list[Weighted]
) -> list[Weighted]:
    return [a.merged(b, rng) for a, b in zip(totals, part, strict=True)] if totals else part
