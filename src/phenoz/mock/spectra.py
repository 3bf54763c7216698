"""Template spectra seen through filter curves, tabulated in redshift.

Galaxy templates come from kcorrect (Blanton and Roweis 2007) and filter curves from astro-sedpy.
Spectra are f_nu on a grid even in ln(wavelength), where a redshift is a shift of the index.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
from scipy.integrate import cumulative_trapezoid

from phenoz.arrays import FloatArray, IntArray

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


def redshift_index(z: FloatArray) -> IntArray:
    """Return the nearest entry of `REDSHIFT`."""
    return (np.log1p(z) / STEP + 0.5).astype(np.intp)


@cache
def galaxy_fluxes(filter_name: str) -> FloatArray:
    """Return the five templates' f_nu through a filter, of shape (5, len(REDSHIFT))."""
    return _through_filter(_galaxy_templates(), filter_name)


@cache
def quasar_fluxes(filter_name: str) -> FloatArray:
    """Return a typical quasar's f_nu through a filter at each of `REDSHIFT`."""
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
    """Return the share of light from redshift z that arrives at the `observed` wavelength.

    The forest is Madau's mean. Nothing escapes shortward of the Lyman limit.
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
