"""Measuring true objects. The wide catalogue and the injections share every step."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from phenoz.arrays import BoolArray, FloatArray
from phenoz.mock import photo_z
from phenoz.mock.columns import (
    Columns,
    clipped_magnitude,
    concatenate,
    flux_of_magnitude,
    normal,
    stream,
    take,
    uniform,
)
from phenoz.mock.contaminants import draw_quasars
from phenoz.mock.population import GalaxyPopulation
from phenoz.mock.presets import Band, Effects, LensCuts, WideSurvey
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE

#: A tile has this many pointings along a side, each of one depth.
POINTINGS = 32
#: The pointings' depths in standard deviations. Every tile has the same ones, in its own order.
DEPTH_LEVELS = ndtri((np.arange(POINTINGS**2) + 0.5) / POINTINGS**2).astype(np.float32)

#: The least signal-to-noise in riz together, and the least measured size of a source galaxy.
MIN_SNR, MIN_SIZE = 10.0, 0.5
#: The ellipticity dispersion per component.
SHAPE_NOISE = 0.26
#: How far the lens catalogue reaches beyond the MagLim cuts, in magnitudes and in photo-z.
CATALOGUE_MARGINS = (0.2, 0.04)
#: The share of objects with no W1 measurement.
LACKING_INFRARED = 0.02
#: The photo-z's training set, which is the same for every seed.
TRAINING_GALAXIES, TRAINING_QUASARS = 200_000, 3_000


def measure(
    rng: np.random.Generator,
    objects: Columns,
    bands: Iterable[Band],
    noise_scale: FloatArray | float,
    error_floor: float,
) -> Columns:
    """Add Gaussian noise to true fluxes.

    The quoted error takes its floor from the measured flux, so that it does not betray the truth.

    Parameters
    ----------
    rng
        The source of the noise.
    objects
        The true flux under each band's name.
    bands
        The bands to measure, whose depths set the sky noise.
    noise_scale
        A factor on the sky noise: one number, or shape (objects,).
    error_floor
        The fractional error of bright fluxes.

    Returns
    -------
    Columns
        ``flux_{band}`` and ``flux_err_{band}``, on a zero point of 30.
    """
    columns = {}
    for band in bands:
        true = objects[band.name]
        sky_variance = (_sky_noise(band) * noise_scale) ** 2
        flux = true + np.sqrt(sky_variance + (error_floor * true) ** 2) * normal(rng, len(true))
        columns[f"flux_{band.name}"] = flux
        columns[f"flux_err_{band.name}"] = np.sqrt(sky_variance + (error_floor * flux) ** 2)
    return columns


def observe(
    rng: np.random.Generator,
    objects: Columns,
    depth_level: FloatArray,
    survey: WideSurvey,
    effects: Effects,
) -> Columns:
    """Measure and select objects as the wide survey does.

    Parameters
    ----------
    rng
        The source of the noise.
    objects
        True objects, from `draw_objects`.
    depth_level
        Shape (objects,): each object's entry of `DEPTH_LEVELS`.
    survey, effects
        The survey, and whether its depth and weights vary.

    Returns
    -------
    Columns
        The wide catalogue's measured columns for every object, and whether each is `detected`.
    """
    deeper = depth_level * (survey.depth_scatter if effects.depth_variation else 0.0)
    noise_scale = np.exp(-LN_FLUX_PER_MAGNITUDE * deeper) * np.sqrt((1 + objects["size"]) / 2)
    seen = measure(rng, objects, survey.bands, noise_scale, survey.error_floor)
    seen["depth"] = deeper + next(band.depth for band in survey.bands if band.name == "i")
    snr = np.sqrt(sum(np.maximum(seen[f"flux_{b}"] / seen[f"flux_err_{b}"], 0) ** 2 for b in "riz"))
    i, (bright, faint) = clipped_magnitude(seen["flux_i"]), survey.magnitudes
    detected = (snr > MIN_SNR) & (i > bright) & (i < faint)
    fluxes = [seen[f"flux_{band}"] for band in photo_z.BANDS]
    seen["z_photo"], error, neighbour = trained_photo_z(survey).estimate(fluxes)

    if survey.lens:
        seen |= {"z_photo_err": error, "z_neighbour": neighbour}
        seen["mag_w1"] = _infrared_magnitude(rng, objects, survey.infrared)
        detected &= near_lens_cuts(survey.lens, i, seen["z_photo"], CATALOGUE_MARGINS)
        weights = {"weight": np.exp(-0.2 * deeper + 0.03 * normal(rng, len(i)))}
    else:
        inverse_snr = 1 / np.maximum(snr, 1)
        size = objects["size"] * np.exp(2 * inverse_snr * normal(rng, len(i)))
        detected &= size > MIN_SIZE
        response = 0.95 * size / (size + 0.25) / (1 + (6 * inverse_snr) ** 2)
        shape_error = 1.5 * inverse_snr * (1 + 1 / size)
        weights = {"weight": 1 / (1 + (shape_error / SHAPE_NOISE) ** 2), "response": response}
    for name, value in weights.items():
        seen[name] = value if effects.weights else np.ones_like(value)
    return seen | {"detected": detected}


def near_lens_cuts(
    cuts: LensCuts, i: FloatArray, z_photo: FloatArray, margins: tuple[float, float]
) -> BoolArray:
    """Return which objects pass the lens cuts once these are loosened.

    Parameters
    ----------
    cuts
        The cuts.
    i, z_photo
        Shape (objects,): i magnitudes and point photo-z.
    margins
        How far to loosen them, in magnitudes and in photo-z.

    Returns
    -------
    BoolArray
        Shape (objects,); True for those that pass.
    """
    in_magnitude, in_z = margins
    limit = cuts.intercept + cuts.slope * np.minimum(z_photo, cuts.edges[-1])
    return (
        (i > cuts.bright - in_magnitude)
        & (i < limit + in_magnitude)
        & (z_photo > cuts.edges[0] - in_z)
        & (z_photo < cuts.edges[-1] + in_z)
    )


@lru_cache(maxsize=4)
def trained_photo_z(survey: WideSurvey) -> photo_z.PhotoZ:
    """Return the survey's photo-z, trained on a magnitude-limited set that no mock contains."""
    rng, faintest = stream(0, "photo-z training"), survey.magnitudes[1]
    by_name = {band.name: band for band in survey.bands}
    bands = [by_name[name] for name in photo_z.BANDS]
    filters = {band.name: band.filter for band in bands}
    galaxies = GalaxyPopulation(filters["i"], faintest).draw(rng, TRAINING_GALAXIES, filters)
    objects = concatenate([galaxies, draw_quasars(rng, TRAINING_QUASARS, filters, faintest)])
    order = rng.permutation(TRAINING_GALAXIES + TRAINING_QUASARS)
    objects = take(objects, order)
    training = objects | measure(rng, objects, bands, 1.0, survey.error_floor)
    softening = [_sky_noise(band) for band in bands]
    return photo_z.PhotoZ(training, order < TRAINING_GALAXIES, softening, survey.photo_z_bias)


def _infrared_magnitude(rng: np.random.Generator, objects: Columns, band: Band) -> FloatArray:
    """Return forced photometry, no fainter than the one-sigma limit, or NaN where there is none."""
    flux = measure(rng, objects, [band], 1.0, 0.05)[f"flux_{band.name}"]
    magnitude = clipped_magnitude(np.maximum(flux, _sky_noise(band)))
    magnitude[uniform(rng, len(flux)) < LACKING_INFRARED] = np.nan
    return magnitude


def _sky_noise(band: Band) -> float:
    return float(flux_of_magnitude(band.depth)) / 10
