"""Sizing and training the two maps (Campos et al. 2024, Section 3; Giannini et al. 2025, 3.1).

`phenoz.som` trains a map of any given shape. Here the shapes are chosen so that the injections
fill the wide map, and the redshifts the deep one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.redshifts import HIGHEST_REDSHIFT, Redshifts, redshift_grid
from phenoz.errors import InputError
from phenoz.photometry import (
    MAX_BANDS,
    checked_bands,
    checked_photometry,
    observed_bands,
    physical_colours,
)
from phenoz.seeds import Stream, lowest_ranks, stream_seed
from phenoz.simd.devices import Device
from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.redshift_band import RedshiftBand, without_redshift
from phenoz.som.rescaling import assign_rescaled

INJECTIONS_PER_WIDE_CELL = 20
REDSHIFTS_PER_DEEP_CELL = 10
#: The papers' sides are the largest defaults: of a wide map, of a deep map that all the bins
#: share, and of one that serves a single bin.
WIDE_SIDE, SHARED_DEEP_SIDE, ONE_BIN_DEEP_SIDE = 32, 64, 12
MIN_SIDE = 4
#: The share of weight that may lie in deep cells without redshifts (Giannini et al. 2025, 3.1.1).
MAX_UNCOVERED = 0.01
SHRINK_FACTORS = (1.0, 0.8, 0.64, 0.5)
#: Bands out of order, or on different zero points, make far more colours than this look unphysical.
MAX_COLOUR_CUT = 0.05
#: How much a step in magnitude counts, beside a step in colour, in finding a cell's neighbours.
MAGNITUDE_SCALE = 0.3
BLOCK_ROWS = 1 << 14
DEFAULT_METRIC = SOMF()


@dataclass(frozen=True, eq=False)
class WideCounts:
    """The wide sample on its map. Each array has shape (wide cells,).

    Attributes
    ----------
    count
        The number of galaxies.
    weight, weight_squared
        The sums of their weights, and of their squared weights. A sum that noise has made negative
        is set to zero.
    som
        The map that they were counted on, if that is known.
    """

    count: IntArray
    weight: FloatArray
    weight_squared: FloatArray
    som: SOM | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", np.maximum(self.weight, 0.0))


@dataclass(frozen=True, eq=False)
class WideMap:
    """A map of the wide survey's photometry.

    Attributes
    ----------
    som
        The map.
    noise
        Shape (bands,): the survey's typical flux errors, by which cells are judged to be near.
    """

    som: SOM
    noise: FloatArray

    def assign(self, flux: ArrayLike, flux_err: ArrayLike) -> IntArray:
        """Put galaxies, such as the injections, on the map.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in the unit that the map was trained in; NaN if unobserved.

        Returns
        -------
        IntArray
            Shape (galaxies,): each one's cell.

        Raises
        ------
        InputError
            If a galaxy has no usable band.
        """
        return self.som.assign(*_usable_photometry(flux, flux_err))

    def count(
        self, flux: ArrayLike, flux_err: ArrayLike, weight: ArrayLike | None = None
    ) -> WideCounts:
        """Put the wide sample on the map, and sum it by cell.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), as for `assign`.
        weight
            Shape (galaxies,): shear weight times response, of either sign. By default, ones.

        Returns
        -------
        WideCounts
            The sums, which are all that the method needs of the wide sample.
        """
        cell = self.assign(flux, flux_err)
        weight = np.ones(len(cell)) if weight is None else weight
        weights = checked_weights(weight, len(cell), signed=True)
        total = partial(np.bincount, cell, minlength=self.som.n_cells)
        return WideCounts(total(), 1.0 * total(weights), 1.0 * total(weights**2), self.som)


@dataclass(frozen=True, eq=False)
class DeepGalaxies:
    """The deep galaxies of one pair of maps. `from_arrays` makes them.

    Attributes
    ----------
    flux, flux_err
        Shape (galaxies, bands), from blue to red and in one unit; NaN where unobserved.
    redshifts
        What is known of each one's redshift.
    field
        Shape (galaxies,): each one's deep field, from 0.
    row
        Shape (galaxies,), increasing: each one's row in the whole deep catalogue. Lens bins that
        share a row share that galaxy's noise.
    noise
        Shape (bands,): the catalogue's typical flux errors.
    bands
        The bands' names, if they are known.
    appended
        Shape (galaxies,), for direct calibration: which are a fair sample of the wide galaxies,
        without redshifts. The others are spectra in the same bands, however they were chosen.
    """

    flux: FloatArray
    flux_err: FloatArray
    redshifts: Redshifts
    field: IntArray
    row: IntArray
    noise: FloatArray
    bands: tuple[str, ...] | None = None
    appended: BoolArray | None = None

    @classmethod
    def from_arrays(
        cls,
        flux: ArrayLike,
        flux_err: ArrayLike,
        z: ArrayLike,
        *,
        bands: Sequence[str],
        field: ArrayLike | None = None,
        appended: ArrayLike | None = None,
        z_step: float = 0.01,
    ) -> Self:
        """Check a deep catalogue's arrays, and put its redshifts on a grid.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), from blue to red and in one unit; NaN where unobserved.
        z
            Shape (galaxies,): redshifts. NaN, negative values and 9 or more mean unknown.
        bands
            The bands' names, by which the i band and DES's zero-point errors are found.
        field
            Shape (galaxies,): each one's deep field, as a whole number from 0. By default, one.
        appended
            Shape (galaxies,), for direct calibration: which are wide galaxies, and not spectra.
            Give them a field of their own, whose area is infinite.
        z_step
            The width of the grid's intervals, which start at 0.

        Returns
        -------
        DeepGalaxies
            All the galaxies, in their order.
        """
        flux, flux_err = _usable_photometry(flux, flux_err)
        z = np.ma.filled(np.ma.asarray(z, dtype=np.float64), np.nan)
        index = np.zeros(len(flux), dtype=np.int64) if field is None else np.asarray(field)
        mask = None if appended is None else np.asarray(appended, dtype=bool)
        for key, values in (("z", z), ("field", index), ("appended", mask)):
            if values is not None and values.shape != (len(flux),):
                raise InputError(f"it needs shape ({len(flux)},), not {values.shape}", key=key)
        if index.dtype.kind not in "iu" or np.any(index < 0):
            raise InputError("number the fields with whole numbers from 0", key="field")
        z = np.where((z >= 0) & (z < HIGHEST_REDSHIFT), z, np.nan)
        if np.isnan(z).all():
            raise InputError(f"no redshift lies between 0 and {HIGHEST_REDSHIFT:g}", key="z")
        redshifts = Redshifts.from_points(z, redshift_grid(np.nanmax(z), z_step))
        names = checked_bands(bands, flux.shape[1])
        rows = np.arange(len(flux))
        return cls(flux, flux_err, redshifts, index, rows, typical_errors(flux_err), names, mask)

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return the galaxies, such as a lens bin's, in `which`: a mask or increasing indices."""
        rows = np.arange(len(self.row))[which]
        if np.any(np.diff(rows) <= 0):
            raise InputError("give a mask, or indices that increase", key="which")
        arrays = {name: getattr(self, name)[rows] for name in ("flux", "flux_err", "field", "row")}
        appended = None if self.appended is None else self.appended[rows]
        return replace(self, redshifts=self.redshifts.take(rows), appended=appended, **arrays)


@dataclass(frozen=True)
class DeepMapOptions:
    """How a deep map is trained.

    Attributes
    ----------
    metric
        The distance between a galaxy and a cell.
    shape
        Rows and columns. By default there are ten redshifts a cell, or more if cells lack them.
    largest_side
        The limit on that default.
    min_colour
        Galaxies with a colour significantly bluer than this, in magnitudes, do not train the map.
    training_rows
        The most galaxies that train it.
    redshift_weight
        The weight λ of redshift as one more feature (Campos et al. 2024, Section 4.3).
    redshift_in
        Whether that feature is used in training only, or in assignment too.
    """

    metric: SOMF | Chi2 = DEFAULT_METRIC
    shape: tuple[int, int] | None = None
    largest_side: int = SHARED_DEEP_SIDE
    min_colour: float | None = -1.0
    training_rows: int = 300_000
    redshift_weight: float = 0.0
    redshift_in: Literal["training", "assignment"] = "training"


DEFAULT_OPTIONS = DeepMapOptions()


@dataclass(frozen=True, eq=False)
class DeepMap:
    """A deep map, with the cells of its galaxies and what is needed to train another like it.

    Attributes
    ----------
    som
        The map, in the real bands.
    cell
        Shape (galaxies,): each deep galaxy's cell.
    options, seed, label
        As given to `train_deep_map`.
    unphysical
        How many galaxies the colour cut kept out of training.
    band, with_redshift
        Where redshift is a feature in assignment too: its made-up band, and the map that has it.
    """

    som: SOM
    cell: IntArray
    options: DeepMapOptions = DEFAULT_OPTIONS
    seed: int = 1
    label: int = 1
    unphysical: int = 0
    band: RedshiftBand | None = None
    with_redshift: SOM | None = None

    def assign(
        self,
        flux: FloatArray,
        flux_err: FloatArray,
        z: FloatArray,
        *,
        threads: int | None = None,
        device: Device = "auto",
    ) -> IntArray:
        """Put deep galaxies on the map.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands).
        z
            Shape (galaxies,), NaN where unknown. It counts only if redshift is a feature.
        threads, device
            As for `SOM.assign`.

        Returns
        -------
        IntArray
            Shape (galaxies,): each one's cell.
        """
        som, flux, flux_err = self._features(flux, flux_err, z)
        return som.assign(flux, flux_err, threads=threads, device=device)

    def assign_rescaled(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray, ratios: FloatArray
    ) -> IntArray:
        """Put deep galaxies on the map under many small changes of their zero points.

        Parameters
        ----------
        flux, flux_err, z
            As for `assign`.
        ratios
            Shape (sets, bands): the factors on each band's fluxes and errors.

        Returns
        -------
        IntArray
            Shape (sets, galaxies): each one's cell.
        """
        if self.band is not None:
            ratios = np.column_stack([ratios, ratios[:, self.band.reference]])
        return assign_rescaled(*self._features(flux, flux_err, z), ratios)

    def retrained(
        self,
        deep: DeepGalaxies,
        number: int,
        *,
        assigned: DeepGalaxies | None = None,
        device: Device = "auto",
    ) -> "DeepMap":
        """Train another map of this shape, on one thread.

        Parameters
        ----------
        deep
            The galaxies of this map.
        number
            From 0. Each gives another map.
        assigned
            The galaxies whose cells the new map holds, if not all of `deep`.
        device
            Where the galaxies are assigned.

        Returns
        -------
        DeepMap
            A map that differs only in its random numbers.
        """
        stream = stream_seed(self.seed, Stream.RETRAINED_MAP, self.label, number)
        return _train(
            deep, self.som.shape, self.options, self.seed, self.label, stream, 1, device, assigned
        )

    def _features(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray
    ) -> tuple[SOM, FloatArray, FloatArray]:
        """Return the map that assigns, and the fluxes and errors that it takes."""
        if self.band is None or self.with_redshift is None:
            return self.som, flux, flux_err
        return self.with_redshift, *self.band.append(flux, flux_err, z)


def wide_map_shape(n_galaxies: int, n_injections: int, n_bins: int = 0) -> tuple[int, int]:
    """Return the default shape of a wide map: at most 32 × 32, with 20 injections in each cell.

    Parameters
    ----------
    n_galaxies, n_injections
        The galaxies that train it, and the selected injections.
    n_bins
        The bins of equal numbers that will be made of its cells. Each gets at least ten.

    Returns
    -------
    tuple
        Rows and columns.
    """
    side = math.isqrt(min(n_galaxies, n_injections // INJECTIONS_PER_WIDE_CELL))
    side = min(max(side, math.ceil(math.sqrt(10 * n_bins)), MIN_SIDE), WIDE_SIDE)
    return side, side


def train_wide_map(
    flux: ArrayLike,
    flux_err: ArrayLike,
    shape: tuple[int, int],
    *,
    metric: SOMF | Chi2 = DEFAULT_METRIC,
    bands: Sequence[str] | None = None,
    seed: int = 1,
    label: int = 1,
) -> WideMap:
    """Train a map on a fair sample of the wide survey.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), in one unit; NaN where unobserved. A run takes 300,000 galaxies.
    shape
        Rows and columns, as from `wide_map_shape`.
    metric
        The distance between a galaxy and a cell.
    bands
        The bands' names, to be kept with the map.
    seed, label
        Together they fix the map. `label` tells apart the maps of lens bins.

    Returns
    -------
    WideMap
        The map, which assigns the injections and counts the wide sample.
    """
    flux, flux_err = _usable_photometry(flux, flux_err)
    stream = stream_seed(seed, Stream.WIDE_MAP, label)
    som = SOM.train(flux, flux_err, shape=shape, seed=stream, metric=metric, bands=bands)
    return WideMap(som, typical_errors(flux_err))


def train_deep_map(
    deep: DeepGalaxies,
    weight: FloatArray | None = None,
    *,
    options: DeepMapOptions = DEFAULT_OPTIONS,
    seed: int = 1,
    label: int = 1,
    threads: int | None = None,
    device: Device = "auto",
) -> DeepMap:
    """Train a map on the deep galaxies, and assign them.

    Unless its shape is given, it shrinks until cells without redshifts hold under 1% of the
    weight. If even half the side does not get there, a part of colour space lacks redshifts, and
    the full size is kept so that this shows.

    The cut at ``options.min_colour`` is not applied if it would remove over 5% of the galaxies,
    which means that the bands are out of order or on different scales. Galaxies that it removes are
    still assigned.

    Parameters
    ----------
    deep
        The galaxies. Leave out those that the wide survey never selects.
    weight
        Shape (galaxies,): the weight of each one's injections, for that 1%. By default, ones.
    options
        How to train.
    seed, label
        Together they fix the map. `label` tells apart the maps of lens bins.
    threads, device
        Where the galaxies are assigned, as for `SOM.assign`.

    Returns
    -------
    DeepMap
        The map, and each galaxy's cell.
    """
    known, stream, tried = deep.redshifts.known, stream_seed(seed, Stream.DEEP_MAP, label), []
    for shape in [options.shape] if options.shape else _deep_shapes(int(known.sum()), options):
        tried.append(_train(deep, shape, options, seed, label, stream, threads, device))
        cell = tried[-1].cell
        if np.average(~np.isin(cell, cell[known]), weights=weight) < MAX_UNCOVERED:
            return tried[-1]
    return tried[0]


def cell_positions(som: SOM, noise: FloatArray) -> FloatArray:
    """Place each cell by its colours and, counting less, its magnitude.

    Parameters
    ----------
    som
        Either map.
    noise
        Shape (bands,): typical flux errors, below which differences in flux stop counting.

    Returns
    -------
    FloatArray
        Shape (cells, bands), in about the natural logarithm of flux. Near cells are alike.
    """
    level = np.arcsinh(som.weights / (2 * noise))
    return level - (1 - MAGNITUDE_SCALE) * level.mean(axis=1, keepdims=True)


def typical_errors(flux_err: FloatArray) -> FloatArray:
    """Return each band's median of `flux_err`: from shape (galaxies, bands) to (bands,)."""
    return np.array([np.nanmedian(band) for band in flux_err.T])


def checked_weights(weight: ArrayLike, count: int, *, signed: bool = False) -> FloatArray:
    """Return `weight` as `count` finite float64 values, which are negative only if `signed`."""
    values = np.ma.filled(np.ma.asarray(weight, dtype=np.float64), np.nan)
    if values.shape != (count,):
        raise InputError(f"it needs shape ({count},), not {values.shape}", key="weight")
    if bad := np.sum(~np.isfinite(values)):
        raise InputError(f"{bad:,} are not finite. Leave those rows out.", key="weight")
    if not signed and (bad := np.sum(values < 0)):
        raise InputError(f"{bad:,} are negative. Use cancel_negative_weights first.", key="weight")
    return values


def _usable_photometry(flux: ArrayLike, flux_err: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Return both with NaN wherever a band is unobserved. No galaxy is dropped in silence."""
    values, errors = checked_photometry(flux, flux_err)
    if values.shape[1] > MAX_BANDS:
        raise InputError(f"it needs shape (galaxies, bands), not {values.shape}", key="flux")
    observed = observed_bands(values, errors)
    if observed.all():
        return values, errors
    if blank := np.sum(~observed.any(axis=1)):
        raise InputError(
            f"{blank:,} galaxies have no band with a finite flux and a positive error. "
            "Leave those rows out.",
            key="flux",
        )
    return np.where(observed, values, np.nan), np.where(observed, errors, np.nan)


def _train(
    deep: DeepGalaxies,
    shape: tuple[int, int],
    options: DeepMapOptions,
    seed: int,
    label: int,
    stream: int,
    threads: int | None,
    device: Device,
    assigned: DeepGalaxies | None = None,
) -> DeepMap:
    """`seed` chooses the training galaxies, and `stream` fixes the training."""
    physical, z = np.flatnonzero(_physical(deep, options.min_colour)), deep.redshifts.point
    rows = physical[lowest_ranks(deep.row[physical], options.training_rows, seed)]
    train = partial(SOM.train, shape=shape, seed=stream, metric=options.metric)
    unassigned, unphysical = np.empty(0, dtype=np.int32), len(z) - len(physical)
    if options.redshift_weight == 0:
        som = train(deep.flux[rows], deep.flux_err[rows], bands=deep.bands)
        trained = DeepMap(som, unassigned, options, seed, label, unphysical)
    else:
        weight = options.redshift_weight
        band = RedshiftBand.fit(deep.flux, deep.flux_err, z, weight, options.metric)
        som = train(*band.append(deep.flux[rows], deep.flux_err[rows], z[rows]))
        real = without_redshift(som, deep.bands)
        trained = DeepMap(real, unassigned, options, seed, label, unphysical)
        if options.redshift_in == "assignment":
            trained = replace(trained, band=band, with_redshift=som)
    deep = assigned or deep
    cell = trained.assign(
        deep.flux, deep.flux_err, deep.redshifts.point, threads=threads, device=device
    )
    return replace(trained, cell=cell)


def _physical(deep: DeepGalaxies, min_colour: float | None) -> BoolArray:
    if min_colour is not None:
        blocks = (slice(n, n + BLOCK_ROWS) for n in range(0, len(deep.flux), BLOCK_ROWS))
        physical = np.concatenate(
            [physical_colours(deep.flux[b], deep.flux_err[b], min_colour) for b in blocks]
        )
        if np.mean(~physical) <= MAX_COLOUR_CUT:
            return physical
    return np.ones(len(deep.flux), dtype=bool)


def _deep_shapes(n_redshifts: int, options: DeepMapOptions) -> list[tuple[int, int]]:
    side = min(math.isqrt(n_redshifts // REDSHIFTS_PER_DEEP_CELL), options.largest_side)
    sides = {max(round(side * factor), MIN_SIDE) for factor in SHRINK_FACTORS}
    return [(side, side) for side in sorted(sides, reverse=True)]
