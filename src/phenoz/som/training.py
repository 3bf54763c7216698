"""How a map is trained: the usable galaxies, the first cells, and the schedule of the steps.

The steps themselves are taken by a back end in `kernels`.
"""

import math
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.photometry import observed_bands, physical_colours
from phenoz.som.metrics import SOMF, Chi2, Metric, Shape

IMPOSSIBLE_SNR = -5.0
"""Noise does not take a flux this far below zero, so the map does not learn from one that is."""

MIN_STEPS = 10_000
MIN_STEPS_PER_CELL = 16

MIN_LEARNING = 1e-3
"""A cell that would learn a smaller fraction than this does not move."""

LOW_SNR = 2.0
"""Under SOMF, a band does not move where both galaxy and cell have a lower S/N."""

SOMF_RATE = (0.5, 0.1)
SOMF_WIDTH = (30.0, 1.0)
CHI2_FINAL_RATE = 0.1


def seeded_rng(seed: int) -> np.random.Generator:
    """Return the random numbers of a training."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be an integer of at least 0, not {seed!r}.")
    return np.random.default_rng(int(seed))


def training_sample(
    flux: FloatArray, flux_err: FloatArray, metric: Metric, min_colour: float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the galaxies to learn from, with a NaN flux in every band that is left out.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), in any one unit of flux.
    metric
        It sets how many observed bands a galaxy needs.
    min_colour
        The limit for `physical_colours` in magnitudes, or None for no cut.

    Returns
    -------
    flux, flux_err : FloatArray
        Shape (usable galaxies, bands).

    Raises
    ------
    InputError
        If no galaxy is usable, or a band is never observed.
    """
    usable = observed_bands(flux, flux_err) & (flux / IMPOSSIBLE_SNR <= flux_err)
    if min_colour is not None:
        usable &= physical_colours(flux, flux_err, min_colour)[:, None]
    if not usable.all():
        keep = usable.sum(axis=1) >= metric.min_bands
        flux, flux_err, usable = np.where(usable, flux, np.nan)[keep], flux_err[keep], usable[keep]
    if len(flux) == 0:
        raise InputError(
            f"No galaxy to train on: none has {metric.min_bands} or more bands with a finite flux "
            "and a positive error" + ("." if min_colour is None else ", and physical colours.")
        )
    for band in range(flux.shape[1]):
        if not usable[:, band].any():
            raise InputError(
                f"No training galaxy is observed in band {band} (counting from 0). "
                "Check its columns, or leave the band out."
            )
    return flux, flux_err


def with_softening(metric: Metric, flux: FloatArray, flux_err: FloatArray) -> Metric:
    """Return `metric`, with any unset softening at the sample's median error in each band.

    Parameters
    ----------
    metric
        Only a `Chi2` without a softening is changed.
    flux, flux_err
        Shape (galaxies, bands), from `training_sample`.

    Returns
    -------
    Metric
        One that is ready to use.
    """
    if not isinstance(metric, Chi2) or metric.softening is not None:
        return metric
    median = np.nanmedian(np.where(np.isnan(flux), np.nan, flux_err), axis=0)
    return replace(metric, softening=tuple(median))


def initial_weights(
    flux: FloatArray, flux_err: FloatArray, n_cells: int, rng: np.random.Generator
) -> FloatArray:
    """Return cells that are random galaxies, with each flux raised to at least its error.

    A band that the galaxy lacks comes from a random galaxy that has it.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands), from `training_sample`.
    n_cells
        The number of cells.
    rng
        Chooses the galaxies.

    Returns
    -------
    FloatArray
        Shape (cells, bands): positive fluxes.
    """
    rows = rng.choice(len(flux), n_cells, replace=len(flux) < n_cells)
    weights = np.maximum(flux[rows], flux_err[rows])
    for band in np.flatnonzero(np.isnan(weights).any(axis=0)):
        lacking = np.isnan(weights[:, band])
        donors = rng.choice(np.flatnonzero(~np.isnan(flux[:, band])), lacking.sum())
        weights[lacking, band] = np.maximum(flux[donors, band], flux_err[donors, band])
    return weights


def presentation_order(n_galaxies: int, n_cells: int, rng: np.random.Generator) -> IntArray:
    """Return one shuffled pass over the rows, or as many as a small sample needs to converge.

    Parameters
    ----------
    n_galaxies, n_cells
        The sizes of the sample and of the map.
    rng
        Shuffles each pass.

    Returns
    -------
    IntArray
        Shape (steps,): the row that each step presents.
    """
    passes = math.ceil(max(MIN_STEPS, MIN_STEPS_PER_CELL * n_cells) / n_galaxies)
    return rng.permuted(np.tile(np.arange(n_galaxies), (passes, 1)), axis=1).ravel()


class Schedule(NamedTuple):
    """The steps of a training.

    At each step a cell at grid distance D from the winner learns ``rate * exp(-falloff * D**2)``
    from the galaxy in row ``order``. All three have shape (steps,).
    """

    order: IntArray
    rate: FloatArray
    falloff: FloatArray


def make_schedule(order: IntArray, shape: Shape, metric: Metric) -> Schedule:
    """Return the schedule that presents the rows in `order`.

    Under SOMF the reciprocals of rate and width vary linearly, as in the DES code. Under Chi2
    both fall geometrically (Campos et al. 2024, Eq 3, 5 and 7).

    Parameters
    ----------
    order
        Shape (steps,): the galaxy's row at each step.
    shape
        Rows and columns of the grid.
    metric
        It decides which rule is used.

    Returns
    -------
    Schedule
        The rate and the width of the neighbourhood at each step.
    """
    time = np.arange(len(order)) / max(len(order), 1)
    if isinstance(metric, SOMF):
        rate = 1 / ((1 - time) / SOMF_RATE[0] + time / SOMF_RATE[1])
        falloff = 0.5 * ((1 - time) / SOMF_WIDTH[0] + time / SOMF_WIDTH[1]) ** 2
    else:
        rate = CHI2_FINAL_RATE**time
        falloff = max(max(shape) / 2, 1.0) ** (2 * (time - 1))
    return Schedule(np.ascontiguousarray(order, dtype=np.int64), rate, falloff)
