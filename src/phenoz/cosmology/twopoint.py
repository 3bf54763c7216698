"""A two-point data vector, and the survey's numbers that its covariance needs."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.nz import RedshiftDistribution

__all__ = [
    "GAMMAT",
    "STATISTICS",
    "WTHETA",
    "XIM",
    "XIP",
    "Layout",
    "Survey",
    "TwoPoint",
    "effective_density",
    "shape_noise",
]

STATISTICS = ("xip", "xim", "gammat", "wtheta")
XIP, XIM, GAMMAT, WTHETA = range(4)
ARCMIN2_PER_DEG2 = 3600


@dataclass(frozen=True, eq=False)
class Layout:
    """What each point of a data vector is. The points may come in any order.

    Every attribute has shape (points,).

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
        """Return DES's layout: every pair of bins but the lenses' cross-correlations.

        Parameters
        ----------
        edges
            Shape (angular bins + 1,): increasing angles, in arcminutes.
        sources, lenses
            The numbers of tomographic bins.

        Returns
        -------
        Layout
            xi+, xi-, gamma_t and w(theta) in turn, each by pair of bins and then by angle. A
            point's angle is the mean over the area of its annulus.
        """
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
    def statistic_names(self) -> list[str]:
        """The statistics that have points, in the order of `STATISTICS`."""
        return [STATISTICS[index] for index in np.unique(self.statistic)]

    @property
    def bins_in_use(self) -> tuple[IntArray, IntArray]:
        """The source bins and the lens bins that the points need, sorted and from 0."""
        bins = np.concatenate([self.first, self.second])
        is_lens = np.append(np.isin(self.statistic, [GAMMAT, WTHETA]), self.statistic == WTHETA)
        return np.unique(bins[~is_lens]), np.unique(bins[is_lens])

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return the points that `which` picks: a mask of shape (points,), or their indices."""
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class TwoPoint:
    """A data vector, with what is needed to model it.

    Attributes
    ----------
    layout
        What each point is.
    values
        Shape (points,): the correlations, which have no unit.
    covariance
        Shape (points, points), or None if it is unknown.
    sources, lenses
        Each sample's n(z), or None.
    from_phenoz
        Whether phenoz measured or predicted it, so that no survey's published calibrations
        describe it.
    """

    layout: Layout
    values: FloatArray
    covariance: FloatArray | None
    sources: RedshiftDistribution | None
    lenses: RedshiftDistribution | None
    from_phenoz: bool = False

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return the points that `which` picks: a mask of shape (points,), or their indices."""
        covariance = None if self.covariance is None else self.covariance[np.ix_(which, which)]
        return replace(
            self, layout=self.layout.take(which), values=self.values[which], covariance=covariance
        )


@dataclass(frozen=True, eq=False)
class Survey:
    """What a covariance needs of the survey.

    Attributes
    ----------
    area_deg2
        The area, in square degrees.
    source_density, lens_density
        Shapes (source bins,) and (lens bins,): effective galaxies per square arcminute.
    shape_noise
        Shape (source bins,): the scatter of one component of ellipticity.
    """

    area_deg2: float
    source_density: FloatArray
    shape_noise: FloatArray
    lens_density: FloatArray


def effective_density(
    weight: FloatArray, weight_squared: FloatArray, area_deg2: float
) -> FloatArray:
    """Return the density of equally weighted galaxies with the same noise (Heymans et al. 2012).

    Parameters
    ----------
    weight, weight_squared
        Shape (bins,): the sums of the galaxies' shear weights, and of their squares.
    area_deg2
        The area that they cover, in square degrees.

    Returns
    -------
    ndarray
        Shape (bins,): n_eff, per square arcminute.
    """
    effective = weight**2 / weight_squared
    return effective / (area_deg2 * ARCMIN2_PER_DEG2)


def shape_noise(
    shape_squared: FloatArray,
    shape_weight_squared: FloatArray,
    shear_weight: FloatArray,
    weight: FloatArray,
) -> FloatArray:
    """Return the noise of one component of shear, given a response (Gatti et al. 2021).

    Each argument has shape (bins,), and is a sum over galaxies of shear weight w and response R.

    Parameters
    ----------
    shape_squared, shape_weight_squared
        The sums of w² (e1² + e2²) and of w², over the galaxies that have a shape.
    shear_weight, weight
        The sums of w and of w R, over all.

    Returns
    -------
    ndarray
        Shape (bins,): the noise that goes with `effective_density`.
    """
    squared = ratio(shape_squared, shape_weight_squared)
    return np.sqrt(squared / 2) * shear_weight / weight
