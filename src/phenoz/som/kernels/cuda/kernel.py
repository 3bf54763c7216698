"""The kernels that give each galaxy a thread.

They cannot share a file with the host's code: while one runs, Numba's simulator replaces `cuda`
throughout its module, which would break the calls of other threads.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from phenoz.simd.cuda import BLOCK, DeviceArray, Kernel, cuda
from phenoz.som.kernels.cuda.screening import WORD
from phenoz.som.kernels.cuda.somf import ERROR, FLUX, TERMS

SHARED_BYTES = 48 << 10
"""A larger table is read through the L1 cache instead."""


@cache
def assignment_kernel(nearest: Callable[..., int], n_slots: int, n_bands: int) -> Kernel:
    """Return the kernel for a table of this shape, whose sizes it holds as constants."""
    fits = 4 * n_slots * n_bands <= SHARED_BYTES
    staged_slots, n_words = n_slots if fits else 1, n_slots // WORD

    def assign(
        table: DeviceArray,
        exact: DeviceArray,
        band_stats: DeviceArray,
        options: Any,
        flux: DeviceArray,
        flux_err: DeviceArray,
        columns: Any,
        out: DeviceArray,
    ) -> None:
        staged = cuda.shared.array((staged_slots, n_bands), np.float32)
        for slot in range(cuda.threadIdx.x, staged_slots, BLOCK):
            for band in range(n_bands):
                staged[slot, band] = table[slot, band]
        cuda.syncthreads()

        terms = cuda.local.array((TERMS, n_bands), np.float64)
        rough = cuda.local.array((TERMS, n_bands), np.float32)
        lines = cuda.local.array((2, n_bands), np.float32)
        marks = cuda.local.array(n_words, np.uint32)
        row = cuda.grid(1)
        if row < len(out):
            for band in range(n_bands):
                terms[FLUX, band] = flux[row, columns[band]]
                terms[ERROR, band] = flux_err[row, columns[band]]
            space = terms, rough, lines, marks
            out[row] = nearest(staged if fits else table, exact, band_stats, options, space)

    return assign


def take_rows(
    flux: DeviceArray, flux_err: DeviceArray, cells: DeviceArray, step: int, out: DeviceArray
) -> None:
    """Copy the fluxes, errors and cell of every `step`-th galaxy into the rows of `out`."""
    index, n_bands = cuda.grid(1), flux.shape[1]
    if index < len(out):
        for band in range(n_bands):
            out[index, band] = flux[index * step, band]
            out[index, n_bands + band] = flux_err[index * step, band]
        out[index, 2 * n_bands] = cells[index * step]
