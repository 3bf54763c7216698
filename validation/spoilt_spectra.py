"""Surveys made from four catalogues whose redshifts are all known, and ways to spoil their spectra.

Half of a catalogue is the wide sample, in griz with added noise. The other half is the deep field,
in all its bands, and is injected with the same noise. A trial then hides most of the deep field's
redshifts, in one of the ways that real samples of spectra are made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import h5py
import numpy as np
import pyarrow.csv
from astropy.io import fits
from harness import DATA
from scipy.stats import rankdata

WIDE_BANDS = "griz"
#: The wide survey's added noise in a band is the median galaxy's flux there, over this.
WIDE_SNR = 12
MOST_GALAXIES, REPEATS = 16_000, 3
#: The share of the deep field that is targeted, and the least number.
TARGETED, FEWEST = 0.25, 1200
#: Past this redshift the [O II] doublet leaves an optical spectrograph.
DESERT = 1.4


@dataclass(frozen=True)
class Galaxies:
    """Fluxes and errors at zero point 30, of shape (galaxies, bands), and true redshifts."""

    bands: str
    flux: np.ndarray
    flux_err: np.ndarray
    z: np.ndarray

    def take(self, rows):
        return Galaxies(self.bands, self.flux[rows], self.flux_err[rows], self.z[rows])

    def magnitude(self, band):
        column = self.bands.index(band)
        return 30 - 2.5 * np.log10(np.fmax(self.flux[:, column], self.flux_err[:, column]))


def from_magnitudes(bands, mag, err, z):
    """A magnitude of 99 is a flux of zero, with the band's typical error at the faint end."""
    measured = (mag > 0) & (mag < 40) & (err > 0) & (err < 10)
    flux = np.where(measured, 10 ** (0.4 * (30 - np.where(measured, mag, 30))), np.nan)
    flux_err = flux * err * 0.4 * np.log(10)
    undetected = mag == 99
    flux_err = np.where(undetected, np.nanmedian(flux_err, axis=0), flux_err)
    return Galaxies(bands, np.where(undetected, 0, flux), flux_err, z.astype(float))


def zcosmos():
    table = pyarrow.csv.read_csv(DATA / "zcosmos/zcosmost_bright20k.csv")
    mag, err = (
        np.column_stack([table[f"{prefix}{band}_photzi25"].to_numpy() for band in "ugrizjk"])
        for prefix in ("", "e")
    )
    return from_magnitudes("ugrizjk", mag, err, table["zpec"].to_numpy())


def deep2():
    table = fits.getdata(DATA / "deep2/deep2_3dhst_ugrizy.fits")
    mag, err = (np.column_stack([table[b + end] for b in "ugrizy"]) for end in ("", "err"))
    return from_magnitudes("ugrizy", mag.astype(float), err.astype(float), table["redshift"])


def dc2(part="validation"):
    with h5py.File(DATA / f"dc2/test_dc2_{part}_9816.hdf5") as file:
        table = {name: column[:] for name, column in file["photometry"].items()}
    mag, err = (
        np.column_stack([table[f"{prefix}_{band}_lsst"] for band in "ugrizy"]).astype(float)
        for prefix in ("mag", "mag_err")
    )
    return from_magnitudes("ugrizy", mag, err, table["redshift"])


def cardinal():
    with h5py.File(DATA / "cardinal/deep_0.hdf5_5000.hdf5") as file:
        flux, err = (
            np.column_stack([file[f"{prefix}_{band}"] for band in "UGRIZYJHF"]).astype(float)
            for prefix in ("FLUX", "FLUX_ERR")
        )
        z = file["z"][:].astype(float)
    scale = np.where(err == 999, np.nan, 1000)  # From nanomaggies.
    return Galaxies("ugrizyjhf", flux * scale, err * scale, z)


CATALOGS = {"zCOSMOS": zcosmos, "DEEP2 and 3D-HST": deep2, "DC2": dc2, "Cardinal": cardinal}


@cache
def catalog(name):
    """Return the galaxies that have a redshift and all the wide bands."""
    galaxies = CATALOGS[name]()
    wide = [galaxies.bands.index(band) for band in WIDE_BANDS]
    usable = (
        np.isfinite(galaxies.flux[:, wide]).all(axis=1) & (galaxies.z > 0.002) & (galaxies.z < 9)
    )
    return galaxies.take(usable)


@dataclass(frozen=True)
class Kind:
    """One way of making the spectra.

    Attributes
    ----------
    chance
        From the deep galaxies to each one's relative chance of being targeted.
    success
        From a target's true redshift to the chance that it is measured.
    marked
        Whether the catalogue says which galaxies were targeted.
    count
        The targets, if not the usual number.
    wrong
        The share of the redshifts that belong to other galaxies.
    offset
        Magnitudes by which one band of the wide sample is off from the deep field's.
    """

    chance: Callable = lambda deep: np.ones(len(deep.z))
    success: Callable | None = None
    marked: bool = False
    count: int | None = None
    wrong: float = 0.0
    offset: float = 0.0

    @property
    def photometric(self):
        """Whether having a right redshift depends on nothing but the photometry."""
        return self.success is None and not self.wrong


def faintness(deep):
    return rankdata(deep.magnitude("i")) / len(deep.z)


def by_colour(deep):
    g, r, i = map(deep.magnitude, "gri")
    return np.where(r - i > 0.5 * (g - r) + 0.05, 1, 0.08) * np.exp(-1.5 * faintness(deep))


def before_desert(z):
    return 1.0 * (z < DESERT)


def falling(z):
    """From 98% at z = 0.5 to half at z = 1.3, and 15% at z = 2."""
    return 1 / (1 + (z / 1.3) ** 4)


KINDS = {
    "Fair": Kind(),
    "Only 500": Kind(count=500),
    "By magnitude": Kind(lambda deep: np.exp(-3.5 * faintness(deep))),
    "By colour": Kind(by_colour),
    "The brightest 70%": Kind(lambda deep: 1.0 * (faintness(deep) < 0.7)),
    "None past 1.4": Kind(success=before_desert),
    "None past 1.4, marked": Kind(success=before_desert, marked=True),
    "Fewer with z": Kind(success=falling),
    "Fewer with z, marked": Kind(success=falling, marked=True),
    "2% wrong": Kind(wrong=0.02),
    "0.03 mag off": Kind(offset=0.03),
}


def columns(galaxies):
    return {
        f"{prefix}_{band}": values[:, index]
        for index, band in enumerate(galaxies.bands)
        for prefix, values in (("flux", galaxies.flux), ("flux_err", galaxies.flux_err))
    }


def survey(name, kind, seed):
    """Return the columns of the wide sample, the deep field and its injections.

    The wide and deep columns have the truth in `z_true`. A seed gives the same galaxies and noise
    under every kind of spectra.
    """
    galaxies, rng = catalog(name), np.random.default_rng(seed)
    order = rng.permutation(len(galaxies.z))[:MOST_GALAXIES]
    deep, wide = map(galaxies.take, np.array_split(order, 2))
    return observed_survey(wide, deep, galaxies, kind, rng)


def observed_survey(wide, deep, typical, kind, rng):
    """Return what `survey` does for these galaxies, with noise set by the `typical` ones."""
    bands = [typical.bands.index(band) for band in WIDE_BANDS]
    noise = np.median(typical.flux[:, bands], axis=0) / WIDE_SNR

    def observed(rows, scale=1.0):
        flux = rng.normal(rows.flux[:, bands], noise) * scale
        return columns(Galaxies(WIDE_BANDS, flux, np.hypot(rows.flux_err[:, bands], noise), rows.z))

    ids = np.arange(len(deep.z))
    injections = {"deep_id": ids.repeat(REPEATS), **observed(deep.take(ids.repeat(REPEATS)))}
    shifted = np.arange(len(bands)) == rng.integers(len(bands))
    scale = 10 ** (-0.4 * kind.offset * rng.choice([-1, 1]) * shifted)
    wide_columns = {"z_true": wide.z, **observed(wide, scale)}
    targeted, z = spectra(deep, kind, rng)
    deep_columns = {"id": ids, "z": z, "z_true": deep.z, "targeted": targeted, **columns(deep)}
    return wide_columns, deep_columns, injections


def spectra(deep, kind, rng):
    """Return which deep galaxies were targeted, and their redshifts, NaN where there is none."""
    count = kind.count or max(FEWEST, int(TARGETED * len(deep.z)))
    chance = kind.chance(deep)
    targeted = np.zeros(len(deep.z), dtype=bool)
    targeted[rng.choice(len(chance), count, replace=False, p=chance / chance.sum())] = True
    measured = targeted & (rng.random(len(deep.z)) < (kind.success or np.ones_like)(deep.z))
    z = np.where(rng.random(len(deep.z)) < kind.wrong, rng.permutation(deep.z), deep.z)
    return targeted, np.where(measured, z, np.nan)
