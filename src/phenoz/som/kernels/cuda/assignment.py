"""Feeding galaxies to the GPU, and checking a sample of its answers on the CPU."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.photometry import observed_bands
from phenoz.simd.cuda import DeviceArray, as_device_array, cuda, download, launch
from phenoz.simd.devices import refuse_difference
from phenoz.som.kernels import cpu, reference
from phenoz.som.kernels.cuda import chi2, somf
from phenoz.som.kernels.cuda.kernel import assignment_kernel, take_rows
from phenoz.som.kernels.cuda.screening import CENTRE, EXTENT, LOWEST, SOFTENING, WORD
from phenoz.som.metrics import SNR_CEILING, SOMF, TIE, Metric, Shape

BATCH_ROWS = 1 << 17
BATCHES_IN_FLIGHT = 3
"""One is being filled or copied while the others are searched."""

CHECKED_ROWS = 256
TIE_PER_SNR = 1e-13
"""Float64 rounding in the square root of a distance, for each unit of S/N."""


class DeviceMap(NamedTuple):
    """The search for a map's metric, and its arguments, as `somf.nearest` describes them."""

    nearest: Callable[..., int]
    table: FloatArray
    exact: FloatArray
    band_stats: FloatArray
    options: tuple[float, ...]

    @classmethod
    def from_weights(cls, weights: FloatArray, metric: Metric) -> Self:
        """Lay out weights of shape (cells, bands)."""
        band_stats = np.zeros((4, weights.shape[1]))
        if isinstance(metric, SOMF):
            nearest, features, options = somf.nearest, np.log(weights), somf.settings(metric)
        else:
            nearest, features, options = (
                chi2.nearest,
                metric.luptitude(weights),
                chi2.settings(metric),
            )
            band_stats[SOFTENING] = metric.softening
        band_stats[CENTRE] = np.median(features, axis=0)
        exact = np.ascontiguousarray(features - band_stats[CENTRE])
        band_stats[LOWEST], band_stats[EXTENT] = exact.min(axis=0), np.abs(exact).max(axis=0)
        # The padding repeats the last cell, so it is never the first of the nearest.
        table = np.pad(exact, ((0, -len(exact) % WORD), (0, 0)), mode="edge").astype(np.float32)
        return cls(nearest, table, exact, band_stats, options)


def assign(
    weights: FloatArray, shape: Shape, metric: Metric, flux: FloatArray, flux_err: FloatArray
) -> IntArray:
    """Return the nearest cells of galaxies in host memory, overlapping copies with searches."""
    layout, size = _uploaded(weights.tobytes(), len(weights), metric), (BATCH_ROWS, flux.shape[1])
    out = np.empty(len(flux), dtype=np.int32)
    busy: deque[tuple[_Channel, slice]] = deque()

    def finish_oldest() -> None:
        channel, rows = busy.popleft()
        channel.finish(out[rows])
        _IDLE[size].append(channel)

    for start in range(0, len(flux), BATCH_ROWS):
        if len(busy) == BATCHES_IN_FLIGHT:
            finish_oldest()
        try:
            channel = _IDLE[size].pop()
        except IndexError:
            channel = _Channel(*size)
        rows = slice(start, start + BATCH_ROWS)
        channel.start(layout, flux[rows], flux_err[rows])
        busy.append((channel, rows))
    while busy:
        finish_oldest()
    step = len(flux) // CHECKED_ROWS + 1
    _check(weights, shape, metric, flux[::step], flux_err[::step], out[::step])
    return out


def assign_resident(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: DeviceArray,
    flux_err: DeviceArray,
    columns: list[int],
) -> DeviceArray:
    """Return, on the GPU, the cells of galaxies that are there. `columns` hold the map's bands."""
    (n_rows, n_bands), stream = flux.shape, cuda.stream()
    out = cuda.device_array(n_rows, dtype=np.int32)
    if n_rows == 0:
        return out
    layout = _uploaded(weights.tobytes(), len(weights), metric)
    step = n_rows // CHECKED_ROWS + 1
    sample = cuda.device_array((len(range(0, n_rows, step)), 2 * n_bands + 1), dtype=np.float64)
    cuda.synchronize()  # Not every library says which stream is still writing its arrays.
    _search(layout, flux, flux_err, columns, out, stream)
    launch(take_rows, len(sample), stream, flux, flux_err, out, step, sample)
    values, errors, cells = np.hsplit(download(sample, stream), [n_bands, 2 * n_bands])
    _check(weights, shape, metric, values[:, columns], errors[:, columns], cells[:, 0].astype(int))
    return out


def checked_device_photometry(flux: Any, flux_err: Any) -> tuple[DeviceArray, DeviceArray]:
    """Return views of two GPU arrays of floats, of shape (galaxies, bands)."""
    values, errors = as_device_array(flux), as_device_array(flux_err)
    if len(values.shape) != 2 or tuple(errors.shape) != tuple(values.shape):
        raise InputError(
            f"flux and flux_err must both have shape (galaxies, bands), not {values.shape} and "
            f"{errors.shape}."
        )
    if not all(each.dtype in (np.float32, np.float64) for each in (values, errors)):
        raise InputError("On a GPU, flux and flux_err must be float32 or float64.")
    return values, errors


class _Channel:
    """A stream, with a batch's buffers in pinned host memory and on the device."""

    def __init__(self, rows: int, n_bands: int) -> None:
        self.stream = cuda.stream()
        kinds = [((rows, n_bands), np.float64)] * 2 + [((rows,), np.int32)]
        self.host = [cuda.pinned_array(shape, dtype=dtype) for shape, dtype in kinds]
        self.device = [cuda.device_array(shape, dtype=dtype) for shape, dtype in kinds]

    def start(self, layout: DeviceMap, flux: FloatArray, flux_err: FloatArray) -> None:
        """Queue a batch's copy to the device, its search and the copy back, without waiting."""
        host, device = ([each[: len(flux)] for each in side] for side in (self.host, self.device))
        for values, pinned, target in zip((flux, flux_err), host, device, strict=False):
            pinned[:] = values
            target.copy_to_device(pinned, stream=self.stream)
        _search(layout, device[0], device[1], range(flux.shape[1]), device[2], self.stream)
        device[2].copy_to_host(host[2], stream=self.stream)

    def finish(self, out: IntArray) -> None:
        """Wait for the batch, and write its cells to `out`."""
        self.stream.synchronize()
        out[:] = self.host[2][: len(out)]


# Pinning memory is slow, so channels are kept, by shape. A thread owns one from `pop` to `append`.
_IDLE: defaultdict[tuple[int, int], list[_Channel]] = defaultdict(list)


@lru_cache(maxsize=32)
def _uploaded(weights: bytes, n_cells: int, metric: Metric) -> DeviceMap:
    """Return a map on the GPU. Its bytes are the key, as each task may bring a copy of it."""
    nearest, *arrays, options = DeviceMap.from_weights(
        np.frombuffer(weights).reshape(n_cells, -1), metric
    )
    table, exact, band_stats = map(cuda.to_device, arrays)
    cuda.synchronize()
    return DeviceMap(nearest, table, exact, band_stats, options)


def _search(
    layout: DeviceMap,
    flux: DeviceArray,
    flux_err: DeviceArray,
    columns: Sequence[int],
    out: DeviceArray,
    stream: Any,
) -> None:
    kernel = assignment_kernel(layout.nearest, *layout.table.shape)
    launch(kernel, len(out), stream, *layout[1:], flux, flux_err, tuple(columns), out)


def _check(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    cells: IntArray,
) -> None:
    """Stop unless `cells` are the CPU's, or tie with them within float64 rounding."""
    flux, flux_err = np.ascontiguousarray(flux), np.ascontiguousarray(flux_err)
    expected = cpu.assign(weights, shape, metric, flux, flux_err, 1)
    for row in np.flatnonzero(cells != expected):
        pair = [cells[row], expected[row]]
        placed = min(pair) >= 0 and max(pair) < len(weights)
        if not (placed and _tie(weights[pair], metric, flux[row], flux_err[row])):
            raise refuse_difference(f"a galaxy's cell ({pair[0]} against {pair[1]})")


def _tie(pair: FloatArray, metric: Metric, flux: FloatArray, flux_err: FloatArray) -> bool:
    if isinstance(metric, SOMF):
        size, cap = np.abs(flux), metric.snr_cap
    else:
        size, cap = np.hypot(flux, 2 * np.array(metric.softening)), SNR_CEILING
    seen = observed_bands(flux, flux_err)
    snr = min(np.max(size[seen] / flux_err[seen]), cap)
    ours, theirs = np.sqrt(reference.distances(pair, metric, flux, flux_err))
    return bool(ours <= theirs * (1 + TIE) + snr * TIE_PER_SNR)
