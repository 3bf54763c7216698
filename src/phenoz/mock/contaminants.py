"""The stars and quasars that pass for galaxies."""

from collections.abc import Mapping

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.mock.columns import Columns, flux_of_magnitude, normal, uniform
from phenoz.mock.population import mean_wavelength, quasar_fluxes, redshift_index
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE

BRIGHTEST_CONTAMINANT = 17.0

#: An approximate stellar locus: AB magnitudes relative to i at these wavelengths (ugrizJHK and W1).
STELLAR_WAVELENGTHS = (3550, 4690, 6170, 7480, 8930, 12350, 16620, 21590, 33500)
STELLAR_LOCUS = np.array(
    [
        [0.10, -0.30, -0.15, 0, 0.15, 0.60, 1.05, 1.55, 2.40],  # a white dwarf
        [1.35, 0.35, 0.08, 0, 0.00, 0.17, 0.42, 0.84, 1.66],  # F5
        [2.05, 0.68, 0.17, 0, -0.05, 0.01, 0.16, 0.56, 1.37],  # G5
        [2.75, 0.95, 0.25, 0, -0.12, -0.17, -0.14, 0.24, 1.04],  # K1
        [3.80, 1.45, 0.40, 0, -0.21, -0.38, -0.48, -0.13, 0.65],  # K5
        [4.65, 2.07, 0.67, 0, -0.38, -0.67, -0.83, -0.54, 0.20],  # M0
        [5.05, 2.46, 1.00, 0, -0.56, -0.93, -1.05, -0.81, -0.10],  # M2
        [5.60, 3.00, 1.50, 0, -0.81, -1.32, -1.41, -1.21, -0.55],  # M4
        [6.30, 3.60, 2.00, 0, -1.10, -1.89, -2.01, -1.88, -1.25],  # M6
    ]
)
#: The share of stars between each pair of rows.
STELLAR_SHARES = (0.2, 0.14, 0.1, 0.08, 0.08, 0.08, 0.14, 0.18)
#: The slopes of the counts, in dex per magnitude.
STAR_SLOPE, QUASAR_SLOPE = 0.1, 0.35
#: Independent scatter in each band, in magnitudes.
STAR_SCATTER, QUASAR_SCATTER = 0.04, 0.04
QUASAR_REDSHIFTS = (0.5, 3.0)
#: The scatter of a quasar's spectral index.
QUASAR_TILT = 0.25


def draw_stars(
    rng: np.random.Generator, count: int, filters: Mapping[str, str], faintest: float
) -> Columns:
    """Draw unresolved pairs of stars, which is what those that look extended often are.

    Parameters
    ----------
    rng
        The source of randomness.
    count
        How many to draw.
    filters
        Each band's name, and that of its curve in astro-sedpy. One band must be "i".
    faintest
        The limit in true i magnitude.

    Returns
    -------
    Columns
        `z_true`, which is 0, and the true flux under each band's name, on a zero point of 30.
    """
    rows = np.arange(len(STELLAR_LOCUS))
    place = np.interp(rng.random((2, count)), np.cumsum([0, *STELLAR_SHARES]), rows)
    companion = uniform(rng, count) ** 2
    f_nu = {}
    for band, name in filters.items():
        ln_wavelength = np.log(mean_wavelength(name))
        locus = [np.interp(ln_wavelength, np.log(STELLAR_WAVELENGTHS), m) for m in STELLAR_LOCUS]
        first, second = np.exp(-LN_FLUX_PER_MAGNITUDE * np.interp(place, rows, locus))
        scatter = np.exp(LN_FLUX_PER_MAGNITUDE * STAR_SCATTER * normal(rng, count))
        f_nu[band] = (first + companion * second) * scatter
    return _scaled(np.zeros(count), f_nu, _magnitudes(rng, count, STAR_SLOPE, faintest))


def draw_quasars(
    rng: np.random.Generator, count: int, filters: Mapping[str, str], faintest: float
) -> Columns:
    """Draw quasars, each a typical spectrum with its own slope.

    Parameters
    ----------
    rng
        The source of randomness.
    count
        How many to draw.
    filters
        Each band's name, and that of its curve in astro-sedpy. One band must be "i".
    faintest
        The limit in true i magnitude.

    Returns
    -------
    Columns
        `z_true`, and the true flux under each band's name, on a zero point of 30.
    """
    lowest, highest = QUASAR_REDSHIFTS
    z = lowest + (highest - lowest) * rng.beta(2, 2.5, count)
    index, tilt = redshift_index(z), QUASAR_TILT * normal(rng, count)
    f_nu = {
        band: quasar_fluxes(name)[index]
        * (mean_wavelength(name) / 7800) ** tilt
        * np.exp(LN_FLUX_PER_MAGNITUDE * QUASAR_SCATTER * normal(rng, count))
        for band, name in filters.items()
    }
    return _scaled(z, f_nu, _magnitudes(rng, count, QUASAR_SLOPE, faintest))


def _magnitudes(rng: np.random.Generator, count: int, slope: float, faintest: float) -> FloatArray:
    growth = 10 ** (slope * (faintest - BRIGHTEST_CONTAMINANT))
    return BRIGHTEST_CONTAMINANT + np.log10(1 + (growth - 1) * uniform(rng, count)) / slope


def _scaled(z: FloatArray, f_nu: Columns, i_magnitude: FloatArray) -> Columns:
    scale = flux_of_magnitude(i_magnitude) / f_nu["i"]
    columns = {"z_true": z} | {band: scale * value for band, value in f_nu.items()}
    return {name: column.astype(np.float32) for name, column in columns.items()}
