"""One GPU thread's code, compiled for the CPU, against the CPU's own on full-sized problems.

The simulator is too slow for these, and works with Python's numbers rather than Numba's.
"""

from functools import cache

import numpy as np
from astropy.io import fits
from gpu_problems import random_problem
from harness import DATA, table
from numba import njit
from som.galaxies import assert_nearest, spoil

from phenoz.clustering.gpu_kernels import log_likelihood, make_draw, normalise
from phenoz.clustering.importance import TILE
from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels.cuda.assignment import DeviceMap
from phenoz.som.kernels.cuda.screening import WORD
from phenoz.som.kernels.cuda.somf import ERROR, FLUX, TERMS

DES_FLUX_TO_MAP = 0.1  # The galaxies' zero point is 32.5, and the map's 30.
DRAWS, MAX_LOG_DIFFERENCE, MAX_Z_DIFFERENCE = 20_000, 1e-3, 1e-6


@cache
def looped(nearest):
    @njit(error_model="numpy", boundscheck=True)
    def assign(rounded, exact, band_stats, options, flux, flux_err):
        terms = np.empty((TERMS, flux.shape[1]))
        rough, lines = terms.astype(np.float32), terms[:2].astype(np.float32)
        marks = np.empty(len(rounded) // WORD, np.uint32)
        cells = np.empty(len(flux), np.int32)
        for row in range(len(flux)):
            for band in range(flux.shape[1]):
                terms[FLUX, band], terms[ERROR, band] = flux[row, band], flux_err[row, band]
            cells[row] = nearest(rounded, exact, band_stats, options, (terms, rough, lines, marks))
        return cells

    return assign


@njit(error_model="numpy", boundscheck=True)
def weighed(problem, numbers):
    _, n_slices, n_rows = problem.terms.shape
    normal, mass = np.empty(n_slices + TILE, np.float32), np.empty(n_slices, np.float32)
    design, gram = np.empty(n_rows), np.empty(n_rows * (n_rows + 1) // 2)
    log_weight = np.empty((len(numbers), len(problem.data)))
    mean_z = np.empty((len(numbers), problem.first_bin[-1]))
    for draw, number in enumerate(numbers):
        make_draw(problem, number, normal, np.empty(TILE, np.float32), mass)
        for index in range(mean_z.shape[1]):
            mean_z[draw, index] = normalise(problem, index, mass)
        for group in range(len(problem.data)):
            log_weight[draw, group] = log_likelihood(problem, group, mass, design, gram)
    return log_weight, mean_z


def compare_draws():
    """Return whether six lens bins' draws agree with their NumPy twin, and a sentence."""
    problem = random_problem(np.random.default_rng(0), [31] * 6, list(range(7)), 35, 7)
    numbers = 2**32 - DRAWS + 3 * np.arange(DRAWS)
    pairs = zip(weighed(problem, numbers), problem.evaluate(numbers), strict=True)
    log_weight, mean_z = (np.abs(ours - theirs).max() for ours, theirs in pairs)
    return log_weight < MAX_LOG_DIFFERENCE and mean_z < MAX_Z_DIFFERENCE, (
        f"Over {DRAWS:,} synthetic draws of six lens bins, ln L is within {log_weight:.0e} of the "
        f"NumPy twin's, and mean z within {mean_z:.0e}."
    )


def samples():
    """Yield a name, a map's weights and shape, and fluxes with their errors."""
    des = fits.getdata(DATA / "des_wide/des_bfd_10k.fits")
    flux = np.column_stack([des[f"Mf_{band}"] for band in "griz"])
    flux_err = np.column_stack([des[f"cov_Mf_{band}"] for band in "griz"]) ** 0.5
    weights = np.load(DATA / "des_wide/som_wide_32_32_1e7_y6preliminary.npy")
    yield "DES galaxies", weights, (32, 32), flux * DES_FLUX_TO_MAP, flux_err * DES_FLUX_TO_MAP
    wide, deep = (np.load(DATA / f"golden/somf_{name}.npz") for name in ("wide", "deep"))
    yield "Faint galaxies", wide["weights"], (32, 32), wide["flux"], wide["err"]
    spoiled = spoil(np.random.default_rng(0), wide["flux"][:2000], wide["err"][:2000])
    yield "Missing and extreme values", wide["weights"], (32, 32), *spoiled
    som = SOM.train(deep["train_flux"], deep["train_err"], shape=(64, 64))
    yield "Eight bands, 64 x 64", som.weights, som.shape, deep["flux"], deep["err"]


def compare(som, flux, flux_err):
    """Return how many cells differ from the CPU kernel's, and how many of those are no tie."""
    flux, flux_err = (np.ascontiguousarray(each, dtype=np.float64) for each in (flux, flux_err))
    nearest, *arguments = DeviceMap.from_weights(som.weights, som.metric)
    cells = looped(nearest)(*arguments, flux, flux_err)
    differing, wrong = np.flatnonzero(cells != som.assign(flux, flux_err, device="cpu")), 0
    for row in differing:
        try:
            assert_nearest(som, flux[[row]], flux_err[[row]], cells[[row]])
        except AssertionError:
            wrong += 1
    return len(differing), wrong


def main():
    rows, (passed, draws) = [], compare_draws()
    for name, weights, shape, flux, flux_err in samples():
        softening = tuple(np.nanmedian(flux_err, axis=0).tolist())
        rows.append([name, f"{len(flux):,}"])
        for metric in SOMF(), SOMF(None, 41), Chi2(None, softening), Chi2(0, softening):
            differing, wrong = compare(SOM(weights, shape=shape, metric=metric), flux, flux_err)
            rows[-1].append(f"{wrong}" + f" ({differing - wrong} ties)" * (differing > wrong))
            passed &= wrong == 0
    header = ["Wrong cells among", "Rows", "SOMF", "SOMF as in DES", "Chi2", "Chi2, magnitude"]
    return passed, [table(header, rows), draws]
