"""The mock's galaxies: how many there are, and their fluxes through any filter.

Evolving red and blue luminosity functions give counts in cells of redshift, type and apparent i
magnitude, from which galaxies are drawn directly. A galaxy's type runs from 0 (old and red) to 1 (a
starburst) and sets its mean mixture of templates. Each then gets its own mixture, dust and colour
scatter.

The templates come from kcorrect (Blanton and Roweis 2007) and filter curves from astro-sedpy.
Spectra, a quasar's among them, are f_nu on a grid even in ln(wavelength), where a redshift is a
shift of the index.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

from phenoz import matter
from phenoz.arrays import FloatArray, IntArray
from phenoz.mock.columns import Columns, flux_of_magnitude, normal, uniform
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE

Z_MAX = 3.0
#: The step in ln(wavelength) and in ln(1 + z).
STEP = 0.001
#: In Angstrom.
WAVELENGTH = 700 * np.exp(STEP * np.arange(4100))
REDSHIFT = np.expm1(STEP * np.arange(round(np.log1p(Z_MAX) / STEP) + 1))

#: Templates have f_nu = 1 through this filter at rest, so luminosities are in the B band.
REST_FILTER = "bessell_B"
TEMPLATE_FILE = "kcorrect/data/templates/kcorrect-default-v4.fits"

#: Wavelength and effective optical depth at z = 0 of the Lyman series (Madau 1995).
LYMAN_SERIES = ((1216, 3.6e-3), (1026, 1.7e-3), (973, 1.2e-3), (950, 9.3e-4))
LYMAN_LIMIT = 912

#: Wavelength, equivalent width and Gaussian width, in Angstrom, of a typical quasar's lines.
QUASAR_LINES = (
    (1033, 10, 8),
    (1216, 90, 19),
    (1398, 9, 12),
    (1549, 35, 15),
    (1906, 22, 23),
    (2500, 60, 250),
    (2800, 40, 35),
    (3300, 90, 300),
    (4346, 13, 20),
    (4862, 55, 40),
    (5008, 18, 7),
    (6565, 230, 48),
)


#: The cells of `galaxy_counts`: their widths in redshift and in magnitude, and how many types.
Z_STEP, MAGNITUDE_STEP, TYPES = 0.01, 0.1, 20
Z_CELLS = round(Z_MAX / Z_STEP)
BRIGHTEST = 16.0

#: Each kcorrect template's share of the B-band light, at evenly spaced types.
MIXTURES = np.array(
    [
        [0.050, 0.001, 0.05, 0.85, 0.05],
        [0.040, 0.008, 0.22, 0.58, 0.15],
        [0.060, 0.040, 0.30, 0.30, 0.30],
        [0.030, 0.120, 0.30, 0.13, 0.42],
        [0.010, 0.280, 0.25, 0.05, 0.41],
        [0.003, 0.600, 0.12, 0.02, 0.26],
    ]
)
#: The scatter in the logarithm of each share.
MIXTURE_SCATTER = 0.45
#: The scatter, in magnitudes, of the extinction at 5500 Angstrom about the templates' own, for the
#: reddest and the bluest type. It falls as 1 / wavelength.
DUST_SCATTER = (0.08, 0.2)
#: Independent scatter in each band, in magnitudes, for the variety that five templates lack.
BAND_SCATTER = 0.035


@dataclass(frozen=True)
class LuminosityFunction:
    """A Schechter function of the rest-frame B-band AB magnitude, and its galaxies' types."""

    #: Per Mpc^3 at z = 0, and its fall in dex per unit redshift.
    phi_star: float
    thinning: float
    #: M* is `m_star - brightening * tanh(z / 1.3)`.
    m_star: float
    brightening: float
    alpha: float
    #: The mean type at M* and z = 0, its rise per magnitude and per unit redshift, and the scatter.
    mean_type: float
    type_per_magnitude: float
    type_per_redshift: float
    type_scatter: float

    def density(self, absolute: FloatArray, z: FloatArray, types: FloatArray) -> FloatArray:
        """Return the number density of galaxies.

        Parameters
        ----------
        absolute, z, types
            Rest-frame B-band AB magnitudes, redshifts and types, which broadcast.

        Returns
        -------
        FloatArray
            Of the broadcast shape, per comoving Mpc^3, magnitude and unit of type.
        """
        fainter = absolute - (self.m_star - self.brightening * np.tanh(z / 1.3))
        luminosity = np.exp(-LN_FLUX_PER_MAGNITUDE * fainter)
        phi_star = self.phi_star * 10 ** (-self.thinning * z)
        schechter = (
            LN_FLUX_PER_MAGNITUDE * phi_star * luminosity ** (self.alpha + 1) * np.exp(-luminosity)
        )
        shift = self.type_per_magnitude * np.clip(fainter, -2, 4) + self.type_per_redshift * z
        mean, scatter = np.minimum(self.mean_type + shift, 0.95), self.type_scatter
        gaussian = np.exp(-0.5 * ((types - mean) / scatter) ** 2) / np.sqrt(2 * np.pi) / scatter
        return schechter * gaussian / (ndtr((1 - mean) / scatter) - ndtr(-mean / scatter))


RED = LuminosityFunction(3.0e-3, 0.40, -20.35, 1.5, -0.5, 0.03, 0.02, 0.10, 0.08)
BLUE = LuminosityFunction(3.9e-3, 0.15, -20.35, 1.65, -1.3, 0.45, 0.065, 0.15, 0.14)


@lru_cache(maxsize=4)
def galaxy_counts(i_filter: str, faintest: float) -> FloatArray:
    """Return the number of galaxies in cells of redshift, type and apparent i magnitude.

    Parameters
    ----------
    i_filter
        The name of the i band's curve in astro-sedpy.
    faintest
        The magnitude at which the cells end.

    Returns
    -------
    FloatArray
        Shape (300, 20, magnitudes), per square degree. The cells are 0.01 wide from z = 0, 0.05
        wide from type 0, and 0.1 wide from i = 16. The first redshift cell is empty. The array is
        cached, so do not change it.
    """
    z = Z_STEP * (np.arange(Z_CELLS) + 0.5)
    types = (np.arange(TYPES) + 0.5) / TYPES
    steps = round((faintest - BRIGHTEST) / MAGNITUDE_STEP)
    magnitude = BRIGHTEST + MAGNITUDE_STEP * (np.arange(steps) + 0.5)
    distance = matter.comoving_distance(z)
    volume = distance**2 * matter.hubble_distance(z) * Z_STEP * np.radians(1) ** 2
    volume[0] = 0
    f_nu = galaxy_fluxes(i_filter)[:, redshift_index(z)].T @ _mixture(types)
    # The distance modulus and K-correction together: f = L (1 + z) / (4 pi D_L^2).
    dimming = 2.5 * np.log10(((1 + z) * (distance / 1e-5) ** 2)[:, None] / f_nu)
    absolute = magnitude - dimming[..., None]
    red, blue = (each.density(absolute, z[:, None, None], types[:, None]) for each in (RED, BLUE))
    return (red + blue) * volume[:, None, None] * MAGNITUDE_STEP / TYPES


class GalaxyPopulation:
    """The galaxies with ``i < min(faintest, faintest_at_z0 + 4 z)``, in true i and z.

    Parameters
    ----------
    i_filter
        The name of the i band's curve in astro-sedpy.
    faintest, faintest_at_z0
        The fixed limit and the intercept of the sliding one, in AB magnitudes.
    """

    def __init__(self, i_filter: str, faintest: float, faintest_at_z0: float = np.inf) -> None:
        cells = galaxy_counts(i_filter, faintest)
        z, step = np.arange(Z_CELLS)[:, None, None], np.arange(cells.shape[-1])
        inside = BRIGHTEST + MAGNITUDE_STEP * step < faintest_at_z0 + 4 * Z_STEP * z
        cumulative = np.cumsum(cells * inside)
        self._shape = cells.shape
        self._cumulative = cumulative / cumulative[-1]
        self._below_z = np.append(0, self._cumulative.reshape(Z_CELLS, -1)[:, -1])

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        filters: Mapping[str, str],
        shell_density: FloatArray | None = None,
    ) -> Columns:
        """Draw galaxies, in order of redshift cell.

        Parameters
        ----------
        rng
            The source of randomness.
        count
            How many to draw.
        filters
            Each band's name, and that of its curve in astro-sedpy. One band must be "i".
        shell_density
            Shape (shells,): 1 + overdensity in equal redshift shells from 0 to 3. The counts follow
            it.

        Returns
        -------
        Columns
            `z_true`, and the true flux under each band's name, on a zero point of 30.
        """
        quantile = np.sort(rng.random(count))
        if shell_density is not None:
            mean = self._below_z[:: Z_CELLS // len(shell_density)]
            actual = np.append(0, np.cumsum(np.diff(mean) * shell_density))
            quantile = np.interp(quantile, actual / actual[-1], mean)
        cell = np.searchsorted(self._cumulative[:-1], quantile, side="right")
        corner = np.array(np.unravel_index(cell, self._shape), np.float32)
        z, types, step = corner + uniform(rng, 3, count)
        z *= Z_STEP
        f_nu = _spectral_shapes(rng, z, types / TYPES, filters)
        scale = flux_of_magnitude(BRIGHTEST + MAGNITUDE_STEP * step) / f_nu["i"]
        return {"z_true": z} | {band: scale * value for band, value in f_nu.items()}


def redshift_index(z: FloatArray) -> IntArray:
    """Return the index of the nearest entry of `REDSHIFT` to each `z`, in the shape of `z`."""
    return (np.log1p(z) / STEP + 0.5).astype(np.intp)


@cache
def galaxy_fluxes(filter_name: str) -> FloatArray:
    """Return the five templates' f_nu through a filter.

    Parameters
    ----------
    filter_name
        The name of its curve in astro-sedpy.

    Returns
    -------
    FloatArray
        Shape (5, len(REDSHIFT)), relative to the rest-frame B band, with no dimming by distance.
    """
    return _through_filter(_galaxy_templates(), filter_name)


@cache
def quasar_fluxes(filter_name: str) -> FloatArray:
    """Return a typical quasar's f_nu through a filter.

    Parameters
    ----------
    filter_name
        The name of its curve in astro-sedpy.

    Returns
    -------
    FloatArray
        Shape (len(REDSHIFT),), in an arbitrary unit that all filters share.
    """
    continuum = (WAVELENGTH / 4400) ** 0.4
    hot_dust = 0.6 * (WAVELENGTH / 1e4) ** 1.7 * np.exp(-((8000 / WAVELENGTH) ** 2))
    lines = sum(
        strength * np.exp(-0.5 * ((WAVELENGTH - centre) / width) ** 2) / np.sqrt(2 * np.pi) / width
        for centre, strength, width in QUASAR_LINES
    )
    return _through_filter((continuum * (1 + lines) + hot_dust)[None], filter_name)[0]


@cache
def mean_wavelength(filter_name: str) -> float:
    """Return a filter's mean wavelength in Angstrom, taken in the logarithm."""
    return float(np.exp(_response(filter_name) @ np.log(WAVELENGTH)))


def igm_transmission(observed: FloatArray, z: FloatArray) -> FloatArray:
    """Return the share of a source's light that passes the intergalactic medium.

    The forest is Madau's mean. Nothing escapes shortward of the Lyman limit.

    Parameters
    ----------
    observed, z
        Observed wavelengths in Angstrom, and the source's redshifts. They broadcast.

    Returns
    -------
    FloatArray
        Of the broadcast shape, from 0 to 1.
    """
    rest = observed / (1 + z)
    depth = sum((rest < line) * tau * (observed / line) ** 3.46 for line, tau in LYMAN_SERIES)
    return np.exp(-depth) * (rest > LYMAN_LIMIT)


def _through_filter(spectra: FloatArray, filter_name: str) -> FloatArray:
    response = _response(filter_name)
    observed = np.flatnonzero(response)
    rest = np.maximum(observed - np.arange(len(REDSHIFT))[:, None], 0)
    weight = response[observed] * igm_transmission(WAVELENGTH[observed], REDSHIFT[:, None])
    return np.array([(spectrum[rest] * weight).sum(axis=1) for spectrum in spectra], np.float32)


@cache
def _response(filter_name: str) -> FloatArray:
    """Return photon-counting weights on `WAVELENGTH` that sum to one."""
    path = distribution("astro-sedpy").locate_file(f"sedpy/data/filters/{filter_name}.par")
    wavelength, throughput = np.loadtxt(str(path), usecols=(0, 1), unpack=True)
    order = np.argsort(wavelength)
    response = np.interp(WAVELENGTH, wavelength[order], throughput[order], left=0, right=0)
    response[response < 1e-3 * response.max()] = 0
    return response / response.sum()


@cache
def _galaxy_templates() -> FloatArray:
    from astropy.io import fits

    table = fits.getdata(str(distribution("kcorrect").locate_file(TEMPLATE_FILE)), "FLUX")
    wavelength = table["wave"][0].astype(np.float64)
    ln_wavelength = np.log(wavelength)
    # Differences of the integral keep the flux of lines narrower than a step.
    integrals = cumulative_trapezoid(table["flux"][0] * wavelength**2, ln_wavelength, initial=0)
    edges = np.log(WAVELENGTH[0]) + STEP * (np.arange(len(WAVELENGTH) + 1) - 0.5)
    spectra = np.diff([np.interp(edges, ln_wavelength, integral) for integral in integrals])
    return spectra / (spectra @ _response(REST_FILTER))[:, None]


def _spectral_shapes(
    rng: np.random.Generator, z: FloatArray, types: FloatArray, filters: Mapping[str, str]
) -> Columns:
    shares = _mixture(types) * np.exp(MIXTURE_SCATTER * normal(rng, MIXTURES.shape[1], len(z)))
    reddest, bluest = DUST_SCATTER
    dust = (reddest + (bluest - reddest) * types) * (1 + z) * normal(rng, len(z))
    index = redshift_index(z)
    f_nu = {}
    for band, name in filters.items():
        light = np.einsum("tn,tn->n", shares, galaxy_fluxes(name).take(index, axis=1))
        dimming = dust * (5500 / mean_wavelength(name)) + BAND_SCATTER * normal(rng, len(z))
        f_nu[band] = light * np.exp(-LN_FLUX_PER_MAGNITUDE * dimming)
    return f_nu


def _mixture(types: FloatArray) -> FloatArray:
    """Return the templates' shares, of shape (5, len(types)), from a table of 1,024 types."""
    nodes, fine = np.linspace(0, 1, len(MIXTURES)), np.linspace(0, 1, 1024)
    table = np.exp([np.interp(fine, nodes, np.log(shares)) for shares in MIXTURES.T])
    table = (table / table.sum(axis=0)).astype(np.float32)
    return table.take((1023 * types + 0.5).astype(np.intp), axis=1)
