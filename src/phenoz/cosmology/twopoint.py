"""A two-point data vector, with what is needed to model it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.nz import RedshiftDistribution

STATISTICS = ("xip", "xim", "gammat", "wtheta")
XIP, XIM, GAMMAT, WTHETA = range(4)


@dataclass(frozen=True, eq=False)
class Layout:
    """What each point of a data vector is. The points may come in any order.

    Attributes
    ----------
    statistic
        An index of `STATISTICS`.
    first, second
        Tomographic bins, from 0: two sources, a lens and a source, or two lenses.
    angle, angle_min, angle_max
        The angular bin's representative angle and its edges, in arcminutes.
    """

    statistic: IntArray
    first: IntArray
    second: IntArray
    angle: FloatArray
    angle_min: FloatArray
    angle_max: FloatArray

    @classmethod
    def of(cls, edges: FloatArray, *, sources: int = 0, lenses: int = 0) -> Self:
        """Return DES's layout: every pair of bins but the lenses' cross-correlations."""
        shear = [(i, j) for i in range(sources) for j in range(i, sources)]
        pairs = [(statistic, *pair) for statistic in (XIP, XIM) for pair in shear]
        pairs += [(GAMMAT, i, j) for i in range(lenses) for j in range(sources)]
        pairs += [(WTHETA, i, i) for i in range(lenses)]
        statistic, first, second = np.repeat(pairs, len(edges) - 1, axis=0).T
        low, high = np.tile(edges[:-1], len(pairs)), np.tile(edges[1:], len(pairs))
        mean_over_area = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
        return cls(statistic, first, second, mean_over_area, low, high)

    def __len__(self) -> int:
        return len(self.statistic)

    @property
    def bins_in_use(self) -> tuple[IntArray, IntArray]:
        """The source bins and the lens bins that the points need."""
        bins = np.concatenate([self.first, self.second])
        is_lens = np.append(np.isin(self.statistic, [GAMMAT, WTHETA]), self.statistic == WTHETA)
        return np.unique(bins[~is_lens]), np.unique(bins[is_lens])

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return some of the points."""
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class TwoPoint:
    """Values, their covariance if known, and the n(z) of the samples that they use.

    `from_phenoz` marks a file that phenoz measured or predicted, which no survey's published
    calibrations describe.
    """

    layout: Layout
    values: FloatArray
    covariance: FloatArray | None
    sources: RedshiftDistribution | None
    lenses: RedshiftDistribution | None
    from_phenoz: bool = False

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return some of the points."""
        covariance = None if self.covariance is None else self.covariance[np.ix_(which, which)]
        return replace(
            self, layout=self.layout.take(which), values=self.values[which], covariance=covariance
        )


@dataclass(frozen=True, eq=False)
class Survey:
    """What a covariance needs of the survey. Densities are effective ones, per square arcminute.

    `shape_noise` is per component of ellipticity. Arrays have a value for each bin.
    """

    area_deg2: float
    source_density: FloatArray
    shape_noise: FloatArray
    lens_density: FloatArray
