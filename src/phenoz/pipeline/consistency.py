"""Refusing catalogues that cannot belong together, before the long work starts."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.likeness import brightness, largest_gap, noise_ratio
from phenoz.catalog import Galaxies
from phenoz.errors import InputError
from phenoz.pipeline.config import Config, InjectionConfig
from phenoz.pipeline.deep_sample import TIMES, DeepSample
from phenoz.pipeline.inputs import Inputs, shared_bands
from phenoz.pipeline.maps import typical_errors
from phenoz.pipeline.subsample import lowest_ranks

#: Errors off by the first factor are refused if the fluxes are off too, by the second always.
NOISE_FACTORS = (1.35, 2.5)
FLUX_FACTOR = 1.2
#: Kolmogorov-Smirnov distances in brightness: beyond noise in the weights, and plainly unlike.
SMALL_GAP, LARGE_GAP = 0.02, 0.15
COMPARED_ROWS = 200_000


def refuse_mismatch(config: Config, inputs: Inputs, wide: Galaxies, sample: DeepSample) -> None:
    """Raise `InputError` unless the injections can stand for the `wide` subsample."""
    found = sample.injections
    found = found.take(lowest_ranks(found.row, COMPARED_ROWS, config.seed))
    wide = wide.take(lowest_ranks(wide.row, COMPARED_ROWS, config.seed))
    if not isinstance(config.injections, InjectionConfig):
        declared = inputs.wide.catalog.zero_point is not None
        _refuse_unlike_deep(config, wide, sample.deep, found, declared=declared)
        return
    if config.injections.check_photometry:
        refuse_other_units(found, (wide.flux, wide.flux_err), config.wide.bands, key="injections")
    stated = (config.injections.times_injected, config.deep.times_injected)
    if stated == (None, None):
        _refuse_detections_only(found, wide)


def refuse_other_units(
    found: Galaxies, wide: tuple[FloatArray, FloatArray], bands: list[str], *, key: str
) -> None:
    """Raise `InputError` unless `found` has the units and depth of the `wide` fluxes and errors."""
    for index, band in enumerate(bands):
        flux, wide_flux = found.flux[:, index], wide[0][:, index]
        noise = noise_ratio(flux, found.flux_err[:, index], (wide_flux, wide[1][:, index]))
        if np.isnan(noise):
            continue
        scale = np.nanmedian(np.abs(flux)) / max(np.nanmedian(np.abs(wide_flux)), 1e-300)
        factor, along = (noise, scale) if noise > 1 else (1 / noise, 1 / max(scale, 1e-300))
        if factor > NOISE_FACTORS[1] or (factor > NOISE_FACTORS[0] and along > FLUX_FACTOR):
            raise InputError(
                f"{key}: in band {band}, errors are {noise:.3g} times the wide sample's and fluxes "
                f"{scale:.3g} times. Either the flux units differ: give each catalogue its "
                "zero_point. Or this is not the wide survey's photometry: name the columns that "
                "are. To go on as it is, set its check_photometry to false."
            )


def _refuse_detections_only(found: Galaxies, wide: Galaxies) -> None:
    noise = typical_errors(wide)
    own, other = brightness(found.flux, noise), brightness(wide.flux, noise)
    by_rows = largest_gap(own, found.weight, other, wide.weight)
    equal = largest_gap(own, found.weight * found.extra[TIMES], other, wide.weight)
    if by_rows > max(2 * equal, equal + SMALL_GAP):
        raise InputError(
            "injections: the file seems to hold only detections, so its rows do not count how "
            "often each galaxy was injected. Set injections.times_injected to a column of that "
            "count, or to one number if it is the same for all."
        )


def _refuse_unlike_deep(
    config: Config, wide: Galaxies, deep: Galaxies, found: Galaxies, *, declared: bool
) -> None:
    noise = typical_errors(wide)
    gap = largest_gap(
        brightness(found.flux, noise),
        np.ones(len(found)),
        brightness(wide.flux, noise),
        np.ones(len(wide)),
    )
    chance = 2 / np.sqrt(min(len(wide), len(deep)))
    if not declared and gap > LARGE_GAP + chance:
        raise InputError(
            "injections: synthesize needs deep and wide fluxes in one unit, and their "
            "distributions are far apart. Give each catalogue its zero_point."
        )
    bands = shared_bands(config)
    for band, own, index in zip(config.wide.bands, range(len(bands)), bands, strict=True):
        deep_band = deep.flux[:, index], deep.flux_err[:, index]
        ratio = noise_ratio(*deep_band, (wide.flux[:, own], wide.flux_err[:, own]))
        if ratio > NOISE_FACTORS[1]:
            raise InputError(
                f"injections: synthesize needs a deep catalogue that is deeper than the wide one, "
                f"and in band {band} its errors are {ratio:.3g} times as large. Check each "
                "catalogue's zero_point, or leave that band out of wide.bands."
            )
