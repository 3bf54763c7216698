"""Assigning the same galaxies under many sets of zero points."""

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import IntArray
from phenoz.errors import InputError
from phenoz.photometry import checked_photometry
from phenoz.som.map import SOM

#: The cells found at a time, which bounds the memory of those that need a search of their own.
BLOCK_CELLS = 1 << 19


def assign_rescaled(som: SOM, flux: ArrayLike, flux_err: ArrayLike, ratios: ArrayLike) -> IntArray:
    """Return ``som.assign(flux * ratio, flux_err * ratio)`` for each row of `ratios`.

    Under SOMF with a continuous scale, and ratios near one, this is much faster than those calls.
    It uses one thread.

    Parameters
    ----------
    som
        The map.
    flux, flux_err
        Shape (galaxies, bands), in the units and order of the map.
    ratios
        Shape (sets, bands): positive factors on the fluxes, a row for each set of zero points.

    Returns
    -------
    IntArray
        Shape (sets, galaxies), int32.
    """
    from phenoz.som.kernels import cpu  # Numba's kernels load at first use, as in `SOM`.

    values, errors = checked_photometry(flux, flux_err)
    scales, n_bands = np.asarray(ratios, dtype=np.float64), som.weights.shape[1]
    if values.shape[1] != n_bands or scales.shape[1:] != (n_bands,):
        raise InputError(
            f"flux has shape {values.shape} and ratios {scales.shape}, but each needs a column "
            f"for each of the map's {n_bands} bands."
        )
    if not np.all((scales > 0) & np.isfinite(scales)):
        raise InputError("ratios must all be finite and above zero.")
    assigned = np.empty((len(scales), len(values)), dtype=np.int32)
    step = max(BLOCK_CELLS // max(len(scales), 1), 1)
    for start in range(0, len(values), step):
        block = values[start : start + step], errors[start : start + step]
        cells = cpu.assign_shifted(som.weights, som.shape, som.metric, *block, np.log(scales))
        galaxy, row = np.nonzero(cells < 0)
        scaled = (each[galaxy] * scales[row] for each in block)
        cells[galaxy, row] = som.assign(*scaled, threads=1, device="cpu")
        assigned[:, start : start + step] = cells.T
    return assigned
