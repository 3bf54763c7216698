"""Rules that put wide cells, or galaxies, in tomographic bins. Bins count from 0."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.sample import CalibrationSample

NO_BIN = -1


class Binning(Protocol):
    """A rule that gives each wide cell a bin."""

    @property
    def n_bins(self) -> int:
        """The number of bins."""

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        """Return each wide cell's bin or `NO_BIN`, from the redshifts of the `used` galaxies."""


@dataclass(frozen=True)
class OneBin:
    """Every wide cell in one bin, as for a lens bin that has its own maps."""

    n_bins: int = 1

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        return np.zeros(sample.n_wide, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class EqualCounts:
    """Wide cells in order of mean redshift, cut into bins of near-equal numbers of galaxies."""

    n_bins: int
    wide_count: IntArray

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        mean_z = sample.wide_cell_means(sample.redshifts.moment(1)[:, None], used)[:, 0]
        order = np.argsort(mean_z, kind="stable")
        count = self.wide_count[order]
        place = (np.cumsum(count) - count / 2) / count.sum()
        cell_bin = np.empty(sample.n_wide, dtype=np.int64)
        cell_bin[order] = np.minimum(place * self.n_bins, self.n_bins - 1)
        return cell_bin


@dataclass(frozen=True, eq=False)
class Vote:
    """Each wide cell in the redshift interval that holds most of its injections, as in DES.

    Intervals are open below and closed above. Redshifts outside the edges vote for no bin, and the
    transfer function settles ties and cells with no vote. With `abstain`, those redshifts abstain
    and a cell with no vote has no bin.
    """

    edges: FloatArray
    abstain: bool = False

    @property
    def n_bins(self) -> int:
        return len(self.edges) - 1

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        n_choices = self.n_bins + 2  # Below the first edge, each bin, beyond the last edge.
        choice = np.searchsorted(self.edges, sample.redshifts.point)
        found = sample.injections
        voter = used[found.galaxy]
        ballot = found.wide_cell[voter].astype(np.int64) * n_choices + choice[found.galaxy[voter]]
        votes = np.bincount(ballot, minlength=sample.n_wide * n_choices).reshape(-1, n_choices)
        if self.abstain:
            inside = votes[:, 1:-1]
            return np.where(inside.any(axis=1), inside.argmax(axis=1), NO_BIN)
        expected = sample.wide_cell_means(np.eye(n_choices)[choice], used)
        winner = np.argmax(votes + expected / 2, axis=1)
        return np.where(winner <= self.n_bins, winner - 1, NO_BIN)


def bins_by_edges(values: FloatArray, edges: FloatArray) -> IntArray:
    """Return the bin of each value, such as a photo-z; bins are closed below and open above."""
    # In the column's own precision, so that a float32 0.7 is on the edge 0.7 and not below it.
    precision = values.dtype if values.dtype.kind == "f" else np.float64
    index = np.searchsorted(np.asarray(edges, dtype=precision), values, side="right") - 1
    return np.where(index < len(edges) - 1, index, NO_BIN)
