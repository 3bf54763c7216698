"""Whether a map that was trained elsewhere describes a sample of galaxies."""

import numpy as np
from numpy.typing import ArrayLike

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.photometry import checked_photometry, observed_bands
from phenoz.som.kernels import reference
from phenoz.som.map import SOM
from phenoz.som.metrics import SOMF

#: Maps of the right galaxies give about 1. Two bands exchanged, or nJy taken for a zero point
#: of 30, give 1.3 or more.
MAX_MISFIT = 1.2
MISFIT_SIGMAS = 3.0
MIN_ROWS, TESTED_ROWS, TRAINING_ROWS = 10, 1000, 20_000
#: Steps fine enough to stand for a continuous s, which is much slower in the plain code.
_RULER = SOMF(scale_steps=481)


def misfit(som: SOM, flux: ArrayLike, flux_err: ArrayLike) -> tuple[float, float]:
    """Return how much worse `som` fits galaxies than a new map does, and that ratio's error.

    The new map has the same shape and is trained on some of the galaxies. The ratio is the
    geometric mean, over others, of one plus the SOMF distance to the nearest cell.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), in the units and order of the map.
    """
    values, errors = checked_photometry(flux, flux_err)
    rows = np.flatnonzero(observed_bands(values, errors).any(axis=1))
    if len(rows) < MIN_ROWS:
        raise InputError(f"Testing a map takes at least {MIN_ROWS} galaxies, not {len(rows)}.")
    rows = np.random.default_rng(0).permutation(rows)[: TESTED_ROWS + TRAINING_ROWS]
    tested, others = np.split(rows, [min(TESTED_ROWS, len(rows) // 3)])
    new = SOM.train(values[others], errors[others], shape=som.shape)
    given, best = (_log_distances(each, values[tested], errors[tested]) for each in (som, new))
    ratio = float(np.exp(np.mean(given - best)))
    return ratio, ratio * float(np.std(given - best) / np.sqrt(len(tested)))


def check_fit(som: SOM, flux: ArrayLike, flux_err: ArrayLike) -> None:
    """Raise `InputError` if the `misfit` of `som` is above `MAX_MISFIT`, and beyond chance."""
    ratio, error = misfit(som, flux, flux_err)
    if ratio > MAX_MISFIT and np.log(ratio) > MISFIT_SIGMAS * error / ratio:
        raise InputError(
            f"The map fits these galaxies {ratio:.3g} times worse than one trained on them, and "
            f"the limit is {MAX_MISFIT}. Check the order of its bands and its zero point."
        )


def _log_distances(som: SOM, flux: FloatArray, flux_err: FloatArray) -> FloatArray:
    cells = SOM(som.weights, shape=som.shape).assign(flux, flux_err, threads=1, device="cpu")
    nearest = zip(som.weights[cells, None], flux, flux_err, strict=True)
    return np.log1p([reference.distances(cell, _RULER, *galaxy)[0] for cell, *galaxy in nearest])
