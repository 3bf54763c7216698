"""A self-organizing map of galaxy fluxes (Campos et al. 2024), and a test of how well one fits.

A map is a grid of cells, each with a flux in every band. Its metric places a galaxy in the nearest
cell, so a cell gathers galaxies of one phenotype.
"""

import math
import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.parallel import core_count
from phenoz.photometry import checked_bands, checked_photometry, observed_bands
from phenoz.simd.devices import USE_THE_CPU, Device, uses_gpu
from phenoz.som import storage, training
from phenoz.som.kernels import get_backend, reference
from phenoz.som.metrics import (
    SOMF,
    Chi2,
    Metric,
    Shape,
    check_metric,
    checked_cells,
    checked_shape,
    squared_distance,
)
from phenoz.som.training import make_schedule

_DEFAULT_METRIC = SOMF()

MIN_GPU_ROWS = 50_000
"""Fewer galaxies would leave most of a GPU idle, so "auto" gives them to the CPU."""

MAX_GPU_CELLS, MAX_GPU_BANDS = 1 << 14, 64
"""Each of a GPU's threads needs a bit for every cell, and about 100 bytes for every band."""

#: Maps of the right galaxies give about 1. Two bands exchanged, or nJy taken for a zero point
#: of 30, give 1.3 or more.
MAX_MISFIT = 1.2
MISFIT_SIGMAS = 3.0
MISFIT_MIN_ROWS, MISFIT_TESTED_ROWS, MISFIT_TRAINING_ROWS = 10, 1000, 20_000
#: Steps fine enough to stand for a continuous s, which is much slower in the plain code.
_FINE_STEPS = SOMF(scale_steps=481)


class SOM:
    """A trained map, which does not change.

    Parameters
    ----------
    weights
        The cells' fluxes, in the units of the galaxies to be assigned. Shape (cells, bands) with
        cells row by row, or (rows, columns, bands).
    shape
        Rows and columns of the grid.
    metric
        The distance between a galaxy and a cell.
    bands
        Names of the bands, in the order of the columns of `weights`.
    """

    def __init__(
        self,
        weights: ArrayLike,
        *,
        shape: Sequence[int],
        metric: Metric = _DEFAULT_METRIC,
        bands: Sequence[str] | None = None,
    ) -> None:
        self._shape = checked_shape(shape)
        self._weights = _checked_weights(weights, self._shape, metric)
        self._metric = metric
        self._bands = checked_bands(bands, self._weights.shape[1])

    @classmethod
    def train(
        cls,
        flux: ArrayLike,
        flux_err: ArrayLike,
        *,
        shape: Sequence[int] = (32, 32),
        seed: int = 0,
        metric: Metric = _DEFAULT_METRIC,
        bands: Sequence[str] | None = None,
        min_colour: float | None = None,
        backend: str = "cpu",
    ) -> Self:
        """Train a map on galaxies (Campos et al. 2024, Sections 3.1 and 4.1).

        Cells start as random galaxies, with each flux raised to at least its error. The galaxies
        are then presented in shuffled order as t runs from 0 to 1. That takes one pass, or as many
        as make 10,000 steps and 16 steps for each cell, so the sample may be smaller than the map.
        At each step, a cell at grid distance D from the nearest cell moves a fraction h of the way
        to the galaxy, unless h is under 0.001. Each step depends on the last, so training uses one
        thread.

        Under `SOMF` the rule is the DES code's: h = a exp(-D² / 2w²). The rate a falls from 0.5 to
        0.1 and the width w from 30 cells to 1, with 1/a and 1/w linear in t. A cell's log flux
        moves towards the galaxy's, raised to its error, except in bands where both have a
        signal-to-noise ratio under 2.

        Under `Chi2` the luptitudes move, with h = a exp(-D² / w²) (Eq 3-7). The rate falls
        geometrically from 1 to 0.1, and the width from half the longer side to 1. The paper leaves
        the final rate and the first width open, so those two values are ours.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in any one unit of flux. A band is left out where its flux
            is not finite or is over five errors below zero, or its error is not finite and
            positive.
        shape, metric, bands
            As for `SOM`.
        seed
            Fixes the first cells and the order of the galaxies, and so the map.
        min_colour
            If given, train only on galaxies that pass `physical_colours` with this limit.
        backend
            "cpu", or "reference" for the plain NumPy code that defines the answer.

        Returns
        -------
        SOM
            The trained map. The same galaxies and seed give the same map.

        Raises
        ------
        InputError
            If the arrays' shapes differ, no galaxy is usable, or a band is never observed.
        """
        kernels = get_backend(backend)
        rng = training.seeded_rng(seed)
        shape = checked_shape(shape)
        values, errors = checked_photometry(flux, flux_err)
        bands = checked_bands(bands, values.shape[1])
        check_metric(metric, values.shape[1])

        values, errors = training.training_sample(values, errors, metric, min_colour)
        metric = training.with_softening(metric, values, errors)
        start = training.initial_weights(values, errors, shape[0] * shape[1], rng)
        order = training.presentation_order(len(values), len(start), rng)
        schedule = make_schedule(order, shape, metric)
        weights = kernels.train(start, shape, metric, values, errors, schedule)
        return cls(weights, shape=shape, metric=metric, bands=bands)

    def assign(
        self,
        flux: ArrayLike,
        flux_err: ArrayLike,
        *,
        threads: int | None = None,
        bands: Sequence[str] | None = None,
        backend: str = "cpu",
        device: Device = "auto",
    ) -> IntArray:
        """Return each galaxy's nearest cell (Campos et al. 2024, Eq 1).

        `NO_CELL` is -1, which is a valid NumPy index, so remove those rows before indexing with
        cells. Without `bands`, the columns must be in the map's order. Distances within one part in
        10¹⁰ are a tie, which the lowest cell number wins. A GPU gives the same cells as the CPU.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in the units of the map. A band is left out of the distance
            where its flux is not finite, or its error is not finite and positive.
        threads
            By default, every core that the process may use. The cells do not depend on it.
        bands
            Names of the columns, which are then matched to the map's by name.
        backend
            "cpu" for compiled kernels, or "reference" for the NumPy code that defines the answer.
        device
            Where the compiled kernels run: "cpu", "gpu", or "auto" for a GPU if there is one and
            the galaxies are many. Arrays that are on a GPU stay there, and so do their cells.

        Returns
        -------
        IntArray
            Shape (galaxies,), int32. Cells are numbered row by row. A galaxy with fewer than
            ``metric.min_bands`` observed bands gets `NO_CELL`.

        Raises
        ------
        InputError
            If the bands are not the map's, or `device` is "gpu" and none can be used.

        Notes
        -----
        A GPU takes maps of up to 16,384 cells and 64 bands. Beyond that, "auto" uses the CPU and
        "gpu" is refused. It reads any float32 or float64 array with ``__cuda_array_interface__`` in
        place, and returns a Numba device array, which ``cupy.asarray`` wraps. Arrays on the host
        are sent in batches of 131,072 rows. Several threads may call at once. The GPU kernels have
        run only in a simulator.
        """
        kernels, threads = get_backend(backend), _thread_count(threads)
        if _is_on_gpu(flux) or _is_on_gpu(flux_err):
            return self._assign_resident(flux, flux_err, bands, backend, device)
        values, errors = checked_photometry(flux, flux_err)
        columns = self._columns(bands, values.shape[1])
        if columns != sorted(columns):
            values, errors = values.take(columns, axis=1), errors.take(columns, axis=1)
        if device == "auto" and len(values) < MIN_GPU_ROWS:
            device = "cpu"
        if self._takes_gpu(backend, device):
            from phenoz.som.kernels.cuda import assignment

            return assignment.assign(self._weights, self._shape, self._metric, values, errors)
        return kernels.assign(self._weights, self._shape, self._metric, values, errors, threads)

    def grid_distance(self, cells_a: ArrayLike, cells_b: ArrayLike) -> FloatArray:
        """Return the distance between cells on the grid, the short way round if it is periodic.

        Parameters
        ----------
        cells_a, cells_b
            Numbers of cells, which broadcast against each other. `NO_CELL` is refused.

        Returns
        -------
        FloatArray
            Of the broadcast shape, in units of the spacing of the cells.
        """
        first, second = (checked_cells(cells, self._shape) for cells in (cells_a, cells_b))
        return np.sqrt(squared_distance(first, second, self._shape, periodic=self.periodic))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map, with its bands and metric, as a NumPy ``.npz`` archive.

        It holds no pickle: only ``weights``, and a JSON ``header`` with the format's version, the
        shape, the bands and the metric.

        Parameters
        ----------
        path
            The file to write or replace. No suffix is added.
        """
        storage.write_map(path, self._weights, self._shape, self._metric, self._bands)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a map that `save` wrote.

        Parameters
        ----------
        path
            Its file. Nothing in it is unpickled.

        Returns
        -------
        SOM
            The map, with its bands and metric.

        Raises
        ------
        InputError
            If the file is missing, damaged, or from a later format.
        """
        arguments = storage.read_map(path)
        try:
            return cls(**arguments)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def from_des(
        cls,
        path: str | os.PathLike[str],
        *,
        bands: Sequence[str],
        shape: Sequence[int] | None = None,
        metric: SOMF = _DEFAULT_METRIC,
    ) -> Self:
        """Read the ``.npy`` weights of a map that the DES code trained, in their own units.

        The file names neither bands nor units, so test the map with `check_fit`.

        Parameters
        ----------
        path
            A file of fluxes, of shape (cells, bands) or (rows, columns, bands).
        bands
            The band of each column of the file.
        shape
            Rows and columns. By default the file's, or else a square.
        metric
            `DES_ASSIGNMENT` gives the DES code's cells.

        Returns
        -------
        SOM
            The map.

        Raises
        ------
        InputError
            If the file is not an array of positive fluxes of that shape.
        """
        weights = storage.read_weights(path)
        side = math.isqrt(len(weights))
        if shape is None and weights.ndim == 2 and side**2 != len(weights):
            raise InputError(f"{path}: its {len(weights):,} cells make no square. Give its shape.")
        if shape is None:
            shape = weights.shape[:2] if weights.ndim == 3 else (side, side)
        try:
            return cls(weights, shape=shape, metric=metric, bands=bands)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @property
    def weights(self) -> FloatArray:
        """The cells' fluxes, under either metric: shape (cells, bands), read-only."""
        return self._weights

    @property
    def shape(self) -> Shape:
        """Rows and columns of the grid."""
        return self._shape

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self._weights)

    @property
    def bands(self) -> tuple[str, ...] | None:
        """Names of the bands, if they were given."""
        return self._bands

    @property
    def metric(self) -> Metric:
        """The distance between a galaxy and a cell."""
        return self._metric

    @property
    def periodic(self) -> bool:
        """Whether the grid wraps round at its edges."""
        return self._metric.periodic

    def __repr__(self) -> str:
        return f"SOM(shape={self._shape}, bands={self._bands}, metric={self._metric})"

    def _takes_gpu(self, backend: str, device: Device) -> bool:
        fits = self.n_cells <= MAX_GPU_CELLS and self._weights.shape[1] <= MAX_GPU_BANDS
        if device == "gpu" and backend == "reference":
            raise InputError(f'backend="reference" does not run on a GPU. {USE_THE_CPU}')
        if device == "gpu" and not fits:
            raise InputError(
                f"A GPU takes maps of up to {MAX_GPU_CELLS:,} cells and {MAX_GPU_BANDS} bands, "
                f"not {self.n_cells:,} and {self._weights.shape[1]}. {USE_THE_CPU}"
            )
        return uses_gpu(device) and fits and backend != "reference"

    def _assign_resident(
        self, flux: Any, flux_err: Any, bands: Sequence[str] | None, backend: str, device: Device
    ) -> IntArray:
        on_gpu = _is_on_gpu(flux) and _is_on_gpu(flux_err)
        if not (on_gpu and self._takes_gpu(backend, "gpu" if device == "auto" else device)):
            raise InputError(
                'Put flux and flux_err both on the GPU, or both on the host for device="cpu".'
            )
        from phenoz.som.kernels.cuda import assignment

        values, errors = assignment.checked_device_photometry(flux, flux_err)
        columns = self._columns(bands, values.shape[1])
        return assignment.assign_resident(
            self._weights, self._shape, self._metric, values, errors, columns
        )

    def _columns(self, bands: Sequence[str] | None, n_columns: int) -> list[int]:
        """Return the column of the input that holds each of the map's bands."""
        n_bands = self._weights.shape[1]
        if n_columns != n_bands:
            raise InputError(
                f"flux has {n_columns} bands, but the map has {n_bands}. "
                "Give NaN for a band that was not observed."
            )
        names = checked_bands(bands, n_columns)
        if names is None:
            return list(range(n_bands))
        if self._bands is None:
            raise InputError(
                "The map's bands have no names to match. Give bands= when making the map, "
                "or leave it out here."
            )
        if set(names) != set(self._bands):
            raise InputError(f"The bands are {names}, but the map was made with {self._bands}.")
        return [names.index(band) for band in self._bands]


def misfit(som: SOM, flux: ArrayLike, flux_err: ArrayLike) -> tuple[float, float]:
    """Return how much worse `som` fits galaxies than a new map does, and that ratio's error.

    The new map has the same shape and is trained on some of the galaxies. The ratio is the
    geometric mean, over others, of one plus the SOMF distance to the nearest cell.

    Parameters
    ----------
    som
        The map to test, usually one that was trained elsewhere.
    flux, flux_err
        Shape (galaxies, bands), in the units and order of the map.

    Returns
    -------
    ratio, error : float
        The ratio, which is about 1 for a map of the right galaxies, and its standard error.

    Raises
    ------
    InputError
        If fewer than ten galaxies have an observed band.
    """
    values, errors = checked_photometry(flux, flux_err)
    rows = np.flatnonzero(observed_bands(values, errors).any(axis=1))
    if len(rows) < MISFIT_MIN_ROWS:
        raise InputError(
            f"Testing a map takes at least {MISFIT_MIN_ROWS} galaxies, not {len(rows)}."
        )
    rows = np.random.default_rng(0).permutation(rows)[: MISFIT_TESTED_ROWS + MISFIT_TRAINING_ROWS]
    tested, others = np.split(rows, [min(MISFIT_TESTED_ROWS, len(rows) // 3)])
    new = SOM.train(values[others], errors[others], shape=som.shape)
    given, best = (_log_distances(each, values[tested], errors[tested]) for each in (som, new))
    ratio = float(np.exp(np.mean(given - best)))
    return ratio, ratio * float(np.std(given - best) / np.sqrt(len(tested)))


def check_fit(som: SOM, flux: ArrayLike, flux_err: ArrayLike) -> None:
    """Refuse a map that does not describe a sample of galaxies.

    Parameters
    ----------
    som
        The map to test.
    flux, flux_err
        Shape (galaxies, bands), in the units and order of the map.

    Raises
    ------
    InputError
        If the `misfit` is above 1.2, and more than three standard errors above 1. The usual causes
        are bands in the wrong order and a wrong zero point.

    Notes
    -----
    The new map is trained on up to 20,000 of the galaxies, and up to 1,000 others are placed on
    both. On three maps that the DES code trained, exchanging two bands gave a misfit of 1.6 to 4.8.
    A zero point that was wrong by 1.4 mag gave 1.35 to 2.5, and by 0.7 mag, 1.08 to 1.48. So a
    small error can pass, and so can a larger one on a few hundred galaxies. The wide sample and the
    injections still share the map, whose cells are then coarser than they could be.
    """
    ratio, error = misfit(som, flux, flux_err)
    if ratio > MAX_MISFIT and np.log(ratio) > MISFIT_SIGMAS * error / ratio:
        raise InputError(
            f"The map fits these galaxies {ratio:.3g} times worse than one trained on them, and "
            f"the limit is {MAX_MISFIT}. Check the order of its bands and its zero point."
        )


def _checked_weights(weights: ArrayLike, shape: Shape, metric: Metric) -> FloatArray:
    """Return a read-only copy of `weights`, of shape (cells, bands)."""
    cells = np.array(weights, dtype=np.float64, order="C")
    n_cells = shape[0] * shape[1]
    if cells.shape[:-1] not in (shape, (n_cells,)) or cells.size == 0:
        raise InputError(
            f"weights has shape {cells.shape}, but a {shape[0]} x {shape[1]} map needs "
            f"({n_cells}, bands)."
        )
    cells = cells.reshape(n_cells, -1)
    check_metric(metric, cells.shape[1])
    if not np.isfinite(cells).all():
        raise InputError("weights must all be finite.")
    if isinstance(metric, SOMF) and (cells <= 0).any():
        raise InputError("weights must be positive fluxes: SOMF takes their logarithm.")
    if isinstance(metric, Chi2) and metric.softening is None:
        raise InputError("A Chi2 map made from weights needs Chi2(softening=...), one per band.")
    cells.flags.writeable = False
    return cells


def _is_on_gpu(values: object) -> bool:
    """The first name is every library's, and the second is all that Numba's simulator has."""
    return hasattr(values, "__cuda_array_interface__") or hasattr(values, "__cuda_ndarray__")


def _thread_count(threads: int | None) -> int:
    if threads is None:
        return core_count()
    if not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads must be None or an integer of at least 1, not {threads!r}.")
    return int(threads)


def _log_distances(som: SOM, flux: FloatArray, flux_err: FloatArray) -> FloatArray:
    cells = SOM(som.weights, shape=som.shape).assign(flux, flux_err, threads=1, device="cpu")
    nearest = zip(som.weights[cells, None], flux, flux_err, strict=True)
    return np.log1p(
        [reference.distances(cell, _FINE_STEPS, *galaxy)[0] for cell, *galaxy in nearest]
    )
