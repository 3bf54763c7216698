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
        """Put each wide cell in a bin.

        Parameters
        ----------
        sample
            The deep galaxies on their maps.
        used
            Shape (galaxies,): those whose redshifts may be used. Cross-fitting leaves some out.

        Returns
        -------
        IntArray
            Shape (wide cells,): each cell's bin from 0, or `NO_BIN`.
        """


@dataclass(frozen=True)
class OneBin:
    """Every wide cell in one bin, as for a lens bin that has its own maps. `n_bins` is 1."""

    n_bins: int = 1

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        """See `Binning.cell_bins`."""
        return np.zeros(sample.n_wide, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class EqualCounts:
    """Wide cells in order of mean redshift, cut into bins of near-equal numbers of galaxies.

    Attributes
    ----------
    n_bins
        The number of bins.
    wide_count
        Shape (wide cells,): the number of wide galaxies in each cell.
    """

    n_bins: int
    wide_count: IntArray

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        """See `Binning.cell_bins`."""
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

    The ranges below the first edge and above the last get votes too, and a cell in which one of
    them wins has no bin. The transfer function settles ties, and cells with no vote.

    Attributes
    ----------
    edges
        Shape (bins + 1,), in redshift. Intervals are open below and closed above.
    abstain
        Whether redshifts outside the edges abstain instead, and a cell with no vote has no bin.
    """

    edges: FloatArray
    abstain: bool = False

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return len(self.edges) - 1

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        """See `Binning.cell_bins`."""
        n_choices = self.n_bins + 2  # Below the first edge, each bin, beyond the last edge.
        choice = np.searchsorted(self.edges, sample.redshifts.point)
        injections = sample.injections
        voter = used[injections.galaxy]
        ballot = (
            injections.wide_cell[voter].astype(np.int64) * n_choices
            + choice[injections.galaxy[voter]]
        )
        votes = np.bincount(ballot, minlength=sample.n_wide * n_choices).reshape(-1, n_choices)
        if self.abstain:
            inside = votes[:, 1:-1]
            return np.where(inside.any(axis=1), inside.argmax(axis=1), NO_BIN)
        expected = sample.wide_cell_means(np.eye(n_choices)[choice], used)
        winner = np.argmax(votes + expected / 2, axis=1)
        return np.where(winner <= self.n_bins, winner - 1, NO_BIN)


@dataclass(frozen=True, eq=False)
class GivenBins:
    """Another run's bins of the same wide cells.

    That run probably chose them with many of these redshifts, so cross-fitting is still needed.
    A cell leaves its given bin wherever leaving a fold out would change the bin that `rule` gives.

    Attributes
    ----------
    cell_bin
        Shape (wide cells,): each cell's bin from 0, or `NO_BIN`.
    rule, by_rule
        The rule that made them, and what it gives for the whole of this sample.
    """

    cell_bin: IntArray
    rule: Binning
    by_rule: IntArray

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return self.rule.n_bins

    def cell_bins(self, sample: CalibrationSample, used: BoolArray) -> IntArray:
        """See `Binning.cell_bins`."""
        now = self.rule.cell_bins(sample, used)
        return np.where(now == self.by_rule, self.cell_bin, now)


def bins_by_edges(values: FloatArray, edges: FloatArray) -> IntArray:
    """Bin galaxies by a value of each, such as a photo-z.

    Parameters
    ----------
    values
        Shape (galaxies,).
    edges
        Shape (bins + 1,), increasing. Bins are closed below and open above.

    Returns
    -------
    IntArray
        Shape (galaxies,): each one's bin from 0, or `NO_BIN`.
    """
    # In the column's own precision, so that a float32 0.7 is on the edge 0.7 and not below it.
    precision = values.dtype if values.dtype.kind == "f" else np.float64
    index = np.searchsorted(np.asarray(edges, dtype=precision), values, side="right") - 1
    return np.where(index < len(edges) - 1, index, NO_BIN)
