"""The slices of redshift within which a bin's n(z) rises and falls as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray, IntArray
from phenoz.nz import RedshiftDistribution
from phenoz.uncertainty.factored import one_hot
from phenoz.uncertainty.sample_variance import nearest_shell

#: Shells are cut further at this many quantiles. Scatter within such slices adds next to nothing
#: to the error on a mean or a width, and each still holds enough galaxies to be near normal.
QUANTILES = 24


@dataclass(frozen=True, eq=False)
class Slices:
    """Runs of grid intervals, numbered through all the bins. Each holds some of the estimate.

    Attributes
    ----------
    label
        Shape (bins, n_z): the slice of each interval.
    """

    estimate: RedshiftDistribution
    label: IntArray

    @classmethod
    def of(cls, estimate: RedshiftDistribution, *, quantiles: int = QUANTILES) -> Self:
        """Cut each bin at the shells' edges and at its own quantiles."""
        shell, labels, start = nearest_shell(estimate.z_edges).indices, [], 0
        for mass in estimate.mass:
            filled = np.flatnonzero(mass > 0)
            part = np.minimum(quantiles * (np.cumsum(mass) - mass / 2), quantiles - 1).astype(int)
            opens = np.zeros(len(mass), dtype=np.int64)
            opens[filled[1:]] = np.diff((shell + part)[filled]) > 0
            labels.append(start + np.cumsum(opens))
            start = labels[-1][-1] + 1
        return cls(estimate, np.array(labels))

    @cached_property
    def starts(self) -> IntArray:
        """Each bin's first slice, and lastly the number of slices."""
        return np.append(self.label[:, 0], self.label[-1, -1] + 1)

    @cached_property
    def parts(self) -> list[slice]:
        """Each bin's range of slices."""
        return [slice(int(start), int(stop)) for start, stop in pairwise(self.starts)]

    @cached_property
    def mass(self) -> FloatArray:
        """The estimate in each slice."""
        return self.total(self.estimate.mass)

    def total(self, values: FloatArray) -> FloatArray:
        """Sum values of shape (bins, n_z) into the slices."""
        return np.bincount(self.label.ravel(), values.ravel()).astype(np.float64)

    def rescaled(self, before: FloatArray, after: FloatArray) -> FloatArray:
        """Return `mass`, changed in proportion as an n(z) changes from `before` to `after`."""
        old, new = self.total(before), self.total(after)
        mass = self.mass * np.divide(new, old, out=np.ones(len(old)), where=old > 0)
        return mass / np.repeat(np.add.reduceat(mass, self.starts[:-1]), np.diff(self.starts))

    def matrix(self, index: int) -> sparse.csr_array:
        """Return the matrix that sums one bin's intervals into its own slices."""
        own = self.label[index] - self.starts[index]
        return one_hot(own, int(own[-1]) + 1)

    def conversion(self, spreads: Sequence[FloatArray]) -> FloatArray:
        """Return the matrix that turns amounts of other shapes, given by bin, into these slices."""
        blocks = [spread @ self.matrix(index) for index, spread in enumerate(spreads)]
        return block_diag(*blocks).astype(np.float32)

    def spread(self, index: int) -> FloatArray:
        """Return the estimate's shape within each of a bin's slices, as rows that sum to one."""
        rows = self.matrix(index).T.toarray() * self.estimate.mass[index]
        return rows / rows.sum(axis=1, keepdims=True)
