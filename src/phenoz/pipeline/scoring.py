"""Scoring a finished calibration against ``wide.truth``, which nothing else in a run reads.

It is one more pass, over the written assignments and that column. Its sums are exact.
"""

from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk, Table, as_numbers
from phenoz.catalog.units import REDSHIFT, converted
from phenoz.challenge import score_bins, scoring_grid
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.results.row_bins import bins_of_rows, row_ranges
from phenoz.results.summary import ScoreSummary
from phenoz.runtime.exact_sums import ExactSums, sum_exactly
from phenoz.runtime.workers import Workers

KEY = "wide.truth"
CHECKED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TruthSums:
    """Sums over selected rows that have a true redshift.

    Attributes
    ----------
    count
        Shape (bins + 1,): those in no bin, and then those in each.
    right
        Those in the bin that holds their true redshift.
    weight
        By bin, counted likewise, and then by redshift interval.
    """

    count: IntArray
    right: int
    weight: ExactSums

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count, self.right + other.right, self.weight + other.weight
        )


def check_truth(table: Table, column: str | None) -> None:
    """Raise `InputError` unless the `table` has this `column` of numbers, if one is named."""
    if column is not None:
        _read_truth(table, column, Chunk(0, min(table.n_rows, CHECKED_ROWS)))


def score_run(
    folder: Path, config: Config, table: Table, nz: RedshiftDistribution, workers: Workers
) -> ScoreSummary:
    """Score `nz`, and the assignments under `folder`, against the truth in the wide `table`."""
    assert config.wide.truth is not None
    edges = config.tomography.edges
    grid, inner = scoring_grid(edges), np.array((edges or [])[1:-1])
    tally = partial(_tally, table, config.wide.truth, grid, inner, nz.n_bins)
    parts = workers.mapper("Scoring against the truth")(tally, row_ranges(folder, table.n_rows))
    sums = reduce(TruthSums.__add__, parts)
    truth, known = sums.weight.total.reshape(nz.n_bins + 1, -1)[1:], int(sums.count.sum())
    summary: ScoreSummary = {"n_galaxies": known, "unbinned": int(sums.count[0]), "z_max": grid[-1]}
    if not truth.any(axis=1).all():
        number = 1 + int(truth.any(axis=1).argmin())
        summary["skipped"] = f"no galaxy in bin {number} has a true redshift from 0 to {grid[-1]:g}"
        return summary
    accuracy = sums.right / known if edges else None
    score = score_bins(nz, truth, grid, count=sums.count[1:], accuracy=accuracy)
    summary["metrics"], summary["tiers"] = score.metrics, score.tiers
    summary["by_bin"] = {
        name: each.tolist() for name, each in vars(score).items() if name != "metrics"
    }
    return summary


def _read_truth(table: Table, column: str, chunk: Chunk) -> tuple[IntArray, FloatArray]:
    """Return the selected rows of a `chunk` that have a true redshift, and those redshifts."""
    term = table.expression(converted(table, column, REDSHIFT, key=KEY), key=KEY)
    rows, columns = table.read_rows(chunk, term.columns, table.selection())
    z = as_numbers(table.evaluate(term, columns), what=f'{KEY}: "{column}"')
    if z.ndim != 1:
        raise InputError("this column must hold one value per row", key=KEY)
    known = np.isfinite(z) & (z >= 0)
    return rows[known], z[known]


def _tally(
    table: Table,
    column: str,
    grid: FloatArray,
    inner_edges: FloatArray,
    n_bins: int,
    span: tuple[Chunk, Path | None],
) -> TruthSums:
    rows, z = _read_truth(table, column, span[0])
    number, weight = (each[rows - span[0].start] for each in bins_of_rows(*span))
    size, on_grid = len(grid) - 1, z <= grid[-1]
    cell = number * size + np.digitize(z, grid[1:-1])
    return TruthSums(
        np.bincount(number, minlength=n_bins + 1),
        int(np.sum(number == 1 + np.digitize(z, inner_edges))),
        sum_exactly(cell[on_grid], weight[on_grid], (n_bins + 1) * size),
    )
