"""The distances on a map: two metrics between a galaxy and a cell, and that between two cells.

Equation numbers are those of Campos et al. (2024).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError

SNR_CEILING = 1e9
"""No band counts as more precise than this: rounding in its residual would swamp the others."""

TIE = 1e-10
"""Distances within this fraction of the least are equal, and the first such cell wins.

Early in training, cells on either side of a winner can become identical. Without this margin,
rounding would choose between them, and the map would change with the unit of flux.
"""

BLEND_PIVOT = 4.0
"""The S/N at which SOMF is halfway between linear and logarithmic flux (Eq 19)."""

BLEND_CAP = 1000.0
"""The largest value of W in Eq 19, as in the DES code."""

SCALE_RANGE = 3.0
"""The bound on the scale s of Eq 17, in units of its prior width, as in the DES code."""


NO_CELL = -1
"""The cell of a galaxy that has too few observed bands to be placed."""

Shape = tuple[int, int]


def _require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a finite number above zero, not {value!r}.")


def _require_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be None or an integer of at least {least}, not {value!r}.")


@dataclass(frozen=True)
class SOMF:
    """The metric for faint galaxies (Eq 14-19), on a map with edges.

    It compares linear flux in faint bands and log flux in bright ones, and lets a cell be scaled by
    exp(s) at a cost of (s / `scale_sigma`)². As in the DES code, W of Eq 19 is capped at 1000. The
    cells' fluxes must be positive.

    The defaults follow the paper, but the DES code does not. It trains with ``SOMF(max_snr=50,
    scale_steps=41)``, and assigns with ``SOMF(max_snr=None, scale_steps=41)``.

    Parameters
    ----------
    max_snr
        Errors are raised to at least ``abs(flux) / max_snr`` (Eq 14). None for no cap.
    scale_steps
        Take the scale s of Eq 17 from this many evenly spaced values. None for a continuous s.
    scale_sigma
        Width of the prior on s, which is bounded at three times this.
    """

    max_snr: float | None = 50.0
    scale_steps: int | None = None
    scale_sigma: float = 0.4

    periodic: ClassVar[bool] = False
    min_bands: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.max_snr is not None:
            _require_positive("max_snr", self.max_snr)
        if self.scale_steps is not None:
            _require_integer("scale_steps", self.scale_steps, 2)
        _require_positive("scale_sigma", self.scale_sigma)
        if not 1e-6 <= self.scale_sigma <= 3:
            raise InputError(f"scale_sigma must be from 1e-6 to 3, not {self.scale_sigma!r}.")

    @property
    def snr_cap(self) -> float:
        """The largest S/N that a band is given."""
        return SNR_CEILING if self.max_snr is None else min(float(self.max_snr), SNR_CEILING)

    @property
    def scale_bound(self) -> float:
        """The largest absolute value of s."""
        return SCALE_RANGE * float(self.scale_sigma)

    @property
    def scale_prior(self) -> float:
        """What s costs, over its square."""
        return float(self.scale_sigma) ** -2

    @property
    def scale_spacing(self) -> float:
        """The distance between the values of s, or zero if it is continuous."""
        steps = self.scale_steps
        return 0.0 if steps is None else float(2 * self.scale_bound / (steps - 1))


DES_ASSIGNMENT = SOMF(max_snr=None, scale_steps=41)
"""The metric with which the DES code assigns galaxies."""


@dataclass(frozen=True)
class Chi2:
    """The DES Y3 metric (Eq 2): chi-square of lupti-colours, on a periodic map.

    The covariance is the full one, in which colours that share a band are correlated.

    The colours and any one luptitude hold the same information, so the cells do not depend on which
    `magnitude_band` is named. Without one, a galaxy needs two observed bands, and a cell's
    brightness is a running mean of its galaxies' that has no part in the distance.

    Parameters
    ----------
    magnitude_band
        Index of a band whose luptitude joins the colours, as on the DES Y3 wide map.
    softening
        For each band, the flux b in the luptitude ``-asinh(flux / 2b) - ln b``. With None,
        training sets it to the band's median error.
    """

    magnitude_band: int | None = None
    softening: tuple[float, ...] | None = None

    periodic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.magnitude_band is not None:
            _require_integer("magnitude_band", self.magnitude_band, 0)
        if self.softening is not None:
            if np.ndim(self.softening) != 1:
                raise InputError(f"softening must hold one flux per band, not {self.softening!r}.")
            for value in self.softening:
                _require_positive("softening", value)
            object.__setattr__(self, "softening", tuple(map(float, self.softening)))

    @property
    def min_bands(self) -> int:
        """The fewest observed bands that place a galaxy: a colour needs two."""
        return 2 if self.magnitude_band is None else 1

    def luptitude(self, flux: FloatArray) -> FloatArray:
        """Return the luptitudes ``-asinh(flux / 2b) - ln b``, where b is the `softening`.

        Parameters
        ----------
        flux
            Shape (..., bands), in the unit of `softening`.

        Returns
        -------
        FloatArray
            Of the same shape, in e-folds of flux and with no zero point.
        """
        softening = np.asarray(self.softening)
        return -np.arcsinh(flux / (2 * softening)) - np.log(softening)

    def luptitude_err(self, flux: FloatArray, flux_err: FloatArray) -> FloatArray:
        """Return the error of `luptitude`, to first order.

        Parameters
        ----------
        flux, flux_err
            Shape (..., bands), in the unit of `softening`.

        Returns
        -------
        FloatArray
            Of the same shape, in e-folds of flux.
        """
        return flux_err / np.hypot(flux, 2 * np.asarray(self.softening))

    def flux(self, luptitude: FloatArray) -> FloatArray:
        """Return the fluxes that have these luptitudes.

        Parameters
        ----------
        luptitude
            Shape (..., bands), as `luptitude` gives them.

        Returns
        -------
        FloatArray
            Of the same shape, in the unit of `softening`.
        """
        softening = np.asarray(self.softening)
        return -2 * softening * np.sinh(luptitude + np.log(softening))


Metric = SOMF | Chi2


def check_metric(metric: Metric, n_bands: int) -> None:
    """Raise `InputError` unless `metric` can be used with this many bands."""
    if not isinstance(metric, SOMF | Chi2):
        raise InputError(f"metric must be SOMF(...) or Chi2(...), not {metric!r}.")
    if isinstance(metric, SOMF):
        return
    if n_bands < metric.min_bands:
        raise InputError("One band has no colour. Use Chi2(magnitude_band=0) or SOMF().")
    if metric.magnitude_band is not None and metric.magnitude_band >= n_bands:
        raise InputError(
            f"magnitude_band is {metric.magnitude_band}, but the bands are 0 to {n_bands - 1}."
        )
    if metric.softening is not None and len(metric.softening) != n_bands:
        raise InputError(f"softening has {len(metric.softening)} values for {n_bands} bands.")


def checked_shape(shape: Sequence[int]) -> Shape:
    """Return `shape` as (rows, columns), or raise `InputError`."""
    sides = list(shape) if np.ndim(shape) == 1 else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and side >= 1 for side in sides):
        raise InputError(f"shape must be two positive integers, such as (32, 32), not {shape!r}.")
    return int(sides[0]), int(sides[1])


def checked_cells(cells: ArrayLike, shape: Shape) -> IntArray:
    """Return `cells` as an array, or raise `InputError` if one is not on the grid."""
    numbers = np.asarray(cells)
    n_cells = shape[0] * shape[1]
    if numbers.size and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= n_cells
    ):
        raise InputError(
            f"Cells must be integers from 0 to {n_cells - 1}. Leave out rows with NO_CELL."
        )
    return numbers.astype(np.int64)


def squared_distance(
    cells_a: IntArray | int, cells_b: IntArray | int, shape: Shape, *, periodic: bool
) -> IntArray:
    """Return the squared distance between cells on the grid (Campos et al. 2024, Eq 4).

    Parameters
    ----------
    cells_a, cells_b
        Numbers of cells, counted row by row. They broadcast against each other.
    shape
        Rows and columns of the grid.
    periodic
        Whether the grid wraps round at its edges.

    Returns
    -------
    IntArray
        Of the broadcast shape, in squared spacings of the cells.
    """
    rows, columns = shape
    down = np.abs(cells_a // columns - cells_b // columns)
    across = np.abs(cells_a % columns - cells_b % columns)
    if periodic:
        down = np.minimum(down, rows - down)
        across = np.minimum(across, columns - across)
    return down**2 + across**2
