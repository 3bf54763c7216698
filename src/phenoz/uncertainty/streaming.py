"""Summing any number of draws in constant memory. Draw n is made at point n modulo the points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.nz import LEVELS, Ensemble, RedshiftDistribution
from phenoz.uncertainty.sampler import Mixture, Sampler

#: The draws in one task. Tasks do not depend on the workers, so neither does any sum.
TASK_DRAWS = 1 << 20
#: The values drawn at a time, which stay in the processor's cache.
BLOCK_VALUES = 1 << 17
STORED_DRAWS, RANKED_DRAWS = 1000, 10_000
MAX_COVARIANCE_SIZE = 600


def split_draws(size: int, points: int) -> list[tuple[int, range]]:
    """Return the tasks of `size` draws over `points` points: a point and its draws' numbers."""
    numbers = [range(point, size, points) for point in range(points)]
    return [
        (point, at_point[start : start + TASK_DRAWS])
        for point, at_point in enumerate(numbers)
        for start in range(0, len(at_point), TASK_DRAWS)
    ]


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over draws, of differences from the estimate, and the first draws themselves.

    Attributes
    ----------
    count
        The number of draws.
    mass
        Shape (bins, n_z): the sum of the differences in mass.
    square
        The sum of their outer products, over bins and then the intervals of a coarser grid.
    summary, summary_square
        Shapes (2 bins,) and (2 bins, 2 bins): the same for the means and then the widths.
    numbers
        Shape (ranked,): the numbers of those draws that are below `RANKED_DRAWS`.
    summaries
        Shape (ranked, 2, bins): their means and widths.
    draws
        Shape (stored, bins, n_z): the mass of those whose numbers are below `STORED_DRAWS`.
    """

    count: int
    mass: FloatArray
    square: FloatArray
    summary: FloatArray
    summary_square: FloatArray
    numbers: IntArray
    summaries: FloatArray
    draws: FloatArray

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            self.mass + other.mass,
            self.square + other.square,
            self.summary + other.summary,
            self.summary_square + other.summary_square,
            np.concatenate([self.numbers, other.numbers]),
            np.concatenate([self.summaries, other.summaries]),
            np.concatenate([self.draws, other.draws]),
        )

    def ensemble(self, estimate: RedshiftDistribution) -> Ensemble:
        """Return what is kept of the draws, given the `estimate` that they differ from."""
        starts = _coarse_starts(estimate)
        coarse = np.add.reduceat(self.mass, starts, axis=1).ravel()
        return Ensemble(
            z_edges=estimate.z_edges,
            size=self.count,
            mean=np.maximum(estimate.mass + self.mass / self.count, 0),
            covariance_edges=np.append(estimate.z_edges[starts], estimate.z_edges[-1]),
            covariance=self._covariance(coarse, self.square),
            draws=self.draws[np.argsort(self.numbers[self.numbers < STORED_DRAWS])],
            summary_mean=_summaries(estimate) + self.summary.reshape(2, -1) / self.count,
            summary_covariance=self._covariance(self.summary, self.summary_square),
            summary_quantiles=np.quantile(self.summaries, LEVELS, axis=0),
        )

    def _covariance(self, total: FloatArray, square: FloatArray) -> FloatArray:
        return (square - np.outer(total, total) / self.count) / (self.count - 1)


def sum_draws(sampler: Sampler, numbers: range, estimate: RedshiftDistribution) -> Totals:
    """Return the totals of the `sampler`'s draws of these `numbers`, about the `estimate`."""
    return _sum(sampler, sampler.draw, numbers, estimate)


def ensemble_of(mixture: Mixture, draws: FloatArray) -> Ensemble:
    """Summarise draws that are already made.

    Parameters
    ----------
    mixture
        The slices, and the mass that the draws scatter about.
    draws
        Shape (draws, slices); each bin's mass sums to one.

    Returns
    -------
    Ensemble
        What is kept of them.
    """
    centre = RedshiftDistribution(mixture.z_edges, mixture.on_grid(mixture.centre))
    totals = _sum(mixture, draws.astype(np.float32).__getitem__, range(len(draws)), centre)
    return totals.ensemble(centre)


def _sum(
    mixture: Mixture,
    draw: Callable[[IntArray], FloatArray],
    numbers: range,
    estimate: RedshiftDistribution,
) -> Totals:
    size, centre, origin = (
        len(mixture.centre),
        mixture.centre.astype(np.float32),
        _summaries(estimate),
    )
    total, square = np.zeros(size), np.zeros((size, size))
    summary, summary_square = np.zeros(origin.size), np.zeros((origin.size, origin.size))
    ranked: list[FloatArray] = [np.empty((0, *origin.shape))]
    stored: list[FloatArray] = [np.empty((0, size), np.float32)]
    step = max(BLOCK_VALUES // size, 256)
    for block in (numbers[start : start + step] for start in range(0, len(numbers), step)):
        drawn = np.arange(block.start, block.stop, block.step)
        mass = draw(drawn)
        statistics = mixture.summaries(mass)
        if block.start < RANKED_DRAWS:
            ranked.append(statistics[drawn < RANKED_DRAWS])
            stored.append(mass[drawn < STORED_DRAWS])
        mass -= centre
        total += np.ones(len(mass), np.float32) @ mass
        square += mass.T @ mass
        change = (statistics - origin).reshape(len(mass), -1)
        summary += np.ones(len(mass)) @ change
        summary_square += change.T @ change

    # A draw less the estimate is its slices' change, spread on the grid, plus the point's offset.
    offset, starts = mixture.on_grid(centre) - estimate.mass, _coarse_starts(estimate)
    coarse = [np.add.reduceat(each, starts, axis=1) for each in mixture.spreads]

    def spread(rows: FloatArray) -> FloatArray:
        return np.concatenate([s.T @ rows[p] for s, p in zip(coarse, mixture.parts, strict=True)])

    shift = np.add.reduceat(offset, starts, axis=1).ravel()
    cross = np.outer(spread(total) + len(numbers) / 2 * shift, shift)
    return Totals(
        count=len(numbers),
        mass=mixture.on_grid(total) + len(numbers) * offset,
        square=spread(spread(square).T) + cross + cross.T,
        summary=summary,
        summary_square=summary_square,
        numbers=np.arange(numbers.start, min(numbers.stop, RANKED_DRAWS), numbers.step),
        summaries=np.concatenate(ranked),
        draws=mixture.histograms(np.concatenate(stored)).astype(np.float32),
    )


def _summaries(estimate: RedshiftDistribution) -> FloatArray:
    return np.array([estimate.mean, estimate.sigma68])


def _coarse_starts(estimate: RedshiftDistribution) -> IntArray:
    return np.arange(0, estimate.mass.shape[1], -(-estimate.mass.size // MAX_COVARIANCE_SIZE))
