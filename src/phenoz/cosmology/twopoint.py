"""A two-point data vector, and the survey's numbers that its covariance needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

__all__ = [
    "CL_GALAXY",
    "CL_GALAXY_SHEAR",
    "CL_SHEAR",
    "GAMMAT",
    "STATISTICS",
    "STATISTIC_NAMES",
    "WTHETA",
    "XIM",
    "XIP",
    "Layout",
    "Statistic",
    "Survey",
    "TwoPoint",
    "Window",
    "effective_density",
    "shape_noise",
]

ARCMIN2_PER_DEG2 = 3600
#: The samples whose shapes or counts a statistic correlates.
SHEAR, GALAXY_SHEAR, CLUSTERING = ("source", "source"), ("lens", "source"), ("lens", "lens")


@dataclass(frozen=True)
class Statistic:
    """A kind of two-point measurement.

    Attributes
    ----------
    name, label
        What settings and messages call it, and its symbol in a figure.
    tracers
        The samples of its first and second bins: "source" for shapes, and "lens" for counts.
    unit
        That of its scales: "arcmin" in real space, and "multipole" in harmonic space.
    b_mode_sign
        How many times the shapes' B modes count in it, where their E modes count once.
    """

    name: str
    label: str
    tracers: tuple[str, str]
    unit: str
    b_mode_sign: int = 0

    @property
    def harmonic(self) -> bool:
        """Whether it is an angular spectrum, and not a correlation function."""
        return self.unit == "multipole"

    @property
    def symmetric(self) -> bool:
        """Whether its two bins may be swapped."""
        return self.tracers[0] == self.tracers[1]


STATISTICS = (
    Statistic("xip", "ξ+", SHEAR, "arcmin", b_mode_sign=1),
    Statistic("xim", "ξ−", SHEAR, "arcmin", b_mode_sign=-1),
    Statistic("gammat", "γt", GALAXY_SHEAR, "arcmin"),
    Statistic("wtheta", "w", CLUSTERING, "arcmin"),
    Statistic("cl_shear", "Cℓ(EE)", SHEAR, "multipole"),
    Statistic("cl_galaxy_shear", "Cℓ(gE)", GALAXY_SHEAR, "multipole"),
    Statistic("cl_galaxy", "Cℓ(gg)", CLUSTERING, "multipole"),
)
STATISTIC_NAMES = tuple(statistic.name for statistic in STATISTICS)
XIP, XIM, GAMMAT, WTHETA, CL_SHEAR, CL_GALAXY_SHEAR, CL_GALAXY = range(len(STATISTICS))


@dataclass(frozen=True, eq=False)
class Window:
    """The weights with which a band averages C_l.

    Attributes
    ----------
    ell, weight
        Shape (multipoles,). The weights sum to one.
    """

    ell: FloatArray
    weight: FloatArray

    @classmethod
    def of_modes(cls, low: float, high: float) -> Self:
        """Return the mean over the modes with `low` <= l < `high`, or C_l at `low` if equal."""
        ell = np.arange(np.ceil(low), high) if high > low else np.array([low])
        if not ell.size:
            raise InputError(f"the band from {low:.4g} to {high:.4g} holds no whole multipole")
        return cls(ell, (2 * ell + 1) / np.sum(2 * ell + 1))


@dataclass(frozen=True, eq=False)
class Layout:
    """What each point of a data vector is. The points may come in any order.

    Every attribute has shape (points,).

    Attributes
    ----------
    statistic
        An index of `STATISTICS`.
    first, second
        Tomographic bins, from 0, of the statistic's two tracers.
    angle, angle_min, angle_max
        The representative scale and its bin's edges, in the statistic's unit: arcminutes or
        multipoles. A C_l that is given at one multipole has that for both edges.
    windows
        An array of objects, or None if no point has one: each point's `Window`, or None. A band
        without one is `Window.of_modes` between its edges.
    pairs_kept
        The share of each angular bin's pairs that the footprint's edges and holes leave, or None
        if it is unknown. Only a computed covariance uses it.
    """

    statistic: IntArray
    first: IntArray
    second: IntArray
    angle: FloatArray
    angle_min: FloatArray
    angle_max: FloatArray
    windows: np.ndarray | None = None
    pairs_kept: FloatArray | None = None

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
        return cls._of_statistics((XIP, XIM, GAMMAT, WTHETA), edges, sources, lenses)

    @classmethod
    def of_bands(cls, edges: FloatArray, *, sources: int = 0, lenses: int = 0) -> Self:
        """Return the layout of angular spectra, for the same pairs of bins as `of`.

        Parameters
        ----------
        edges
            Shape (bands + 1,): increasing multipoles.
        sources, lenses
            The numbers of tomographic bins.

        Returns
        -------
        Layout
            The spectra of shear, of counts with shear and of counts in turn, each by pair of bins
            and then by band. A point's multipole is the mean over the area of its annulus.
        """
        return cls._of_statistics((CL_SHEAR, CL_GALAXY_SHEAR, CL_GALAXY), edges, sources, lenses)

    @classmethod
    def _of_statistics(
        cls, statistics: Sequence[int], edges: FloatArray, sources: int, lenses: int
    ) -> Self:
        pairs = {
            SHEAR: [(i, j) for i in range(sources) for j in range(i, sources)],
            GALAXY_SHEAR: [(i, j) for i in range(lenses) for j in range(sources)],
            CLUSTERING: [(i, i) for i in range(lenses)],
        }
        curves = [(each, *pair) for each in statistics for pair in pairs[STATISTICS[each].tracers]]
        statistic, first, second = np.repeat(curves, len(edges) - 1, axis=0).T
        edges = np.asarray(edges, dtype=np.float64)
        low, high = np.tile(edges[:-1], len(curves)), np.tile(edges[1:], len(curves))
        mean_over_area = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
        return cls(statistic, first, second, mean_over_area, low, high)

    def __len__(self) -> int:
        return len(self.statistic)

    @property
    def statistic_names(self) -> list[str]:
        """The statistics that have points, in the order of `STATISTICS`."""
        return [STATISTIC_NAMES[index] for index in np.unique(self.statistic)]

    @property
    def harmonic(self) -> BoolArray:
        """Which points are of angular spectra, with shape (points,)."""
        return np.array([each.harmonic for each in STATISTICS])[self.statistic]

    @property
    def is_lens(self) -> BoolArray:
        """Whether each point's first and second bins are of lenses, with shape (points, 2)."""
        return (np.array([each.tracers for each in STATISTICS]) == "lens")[self.statistic]

    @property
    def bins_in_use(self) -> tuple[IntArray, IntArray]:
        """The source bins and the lens bins that the points need, sorted and from 0."""
        bins, is_lens = np.column_stack([self.first, self.second]), self.is_lens
        return np.unique(bins[~is_lens]), np.unique(bins[is_lens])

    def window(self, point: int) -> Window:
        """Return the window of the angular spectrum whose place in the layout is `point`."""
        given = None if self.windows is None else self.windows[point]
        return given or Window.of_modes(self.angle_min[point], self.angle_max[point])

    def distinct_scales(self) -> tuple[Self, IntArray]:
        """Return a point for each statistic's annulus or band, and each point's place in those."""
        numbers: dict[Window | None, int] = {}
        given = [None] * len(self) if self.windows is None else self.windows
        windows = [numbers.setdefault(window, len(numbers)) for window in given]
        keys = np.array([self.statistic, self.angle_min, self.angle_max, windows])
        _, distinct, place = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        return self.take(distinct), place.ravel()

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return the points that `which` picks: a mask of shape (points,), or their indices."""
        return replace(self, **{name: v[which] for name, v in vars(self).items() if v is not None})


@dataclass(frozen=True, eq=False)
class TwoPoint:
    """A data vector, with what is needed to model it.

    Attributes
    ----------
    layout
        What each point is.
    values
        Shape (points,): the correlations, which have no unit, or C_l without noise, in steradians.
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
