"""Refusing catalogues that cannot belong together, before the long work starts."""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray
from phenoz.calibration import CalibrationSample
from phenoz.calibration.likeness import best_rank_correlation, brightness, largest_gap, noise_ratio
from phenoz.catalog import Galaxies
from phenoz.config.schema import Config, InjectionConfig
from phenoz.diagnostics import Occupancy, mismatch
from phenoz.errors import InputError
from phenoz.photometry import to_luptitude
from phenoz.pipeline.deep.injections import GALAXY, TIMES
from phenoz.pipeline.deep.sample import DeepSample
from phenoz.pipeline.imported_maps import refuse_other_maps
from phenoz.pipeline.inputs import Inputs, shared_bands
from phenoz.pipeline.maps import typical_errors
from phenoz.pipeline.survey.subsample import Subsample, require_bands
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.seeds import lowest_ranks

#: Errors off by the first factor are refused if the fluxes are off too, by the second always.
NOISE_FACTORS = (1.35, 2.5)
FLUX_FACTOR = 1.2
#: Kolmogorov-Smirnov distances in brightness: beyond noise in the weights, and plainly unlike.
SMALL_GAP, LARGE_GAP = 0.02, 0.15
COMPARED_ROWS, PLACED_ROWS = 200_000, 60_000
#: Cells differ by 200% where only one of two samples fills them.
HOPELESS_EXCESS, HOPELESS_SIGNIFICANCE = 1.1, 20.0
MIN_COLOURS = 20
MIN_LINKS, LINKED_ROWS = 100, 5000
MIN_CORRELATION = 0.4
MIN_REPEATS, MARKER_SHARE = 10, 0.002
#: Of objects that truly share a redshift, this share have another as their nearest in colour.
MIN_ALIKE = 0.3


def refuse_mismatch(config: Config, inputs: Inputs, wide: Galaxies, sample: DeepSample) -> None:
    """Raise `InputError` unless the deep sample can stand for the `wide` subsample."""
    refuse_other_maps(config, inputs, wide, sample)
    for index, z in enumerate(sample.candidates.z.T):
        _refuse_marker_redshifts(z, sample.deep, config.deep.catalog_key(index))
    found = sample.injections
    found = found.take(lowest_ranks(found.row, COMPARED_ROWS, config.seed))
    wide = wide.take(lowest_ranks(wide.row, COMPARED_ROWS, config.seed))
    if not isinstance(config.injections, InjectionConfig):
        declared = inputs.wide.catalog.zero_point is not None
        _refuse_unlike_deep(config, wide, sample.deep, found, declared=declared)
        return
    if config.injections.check_photometry:
        require_bands(found, config.wide.bands, key="injections")
        refuse_other_units(found, (wide.flux, wide.flux_err), config.wide.bands, key="injections")
        _refuse_wrong_links(found, sample.deep)
    stated = (config.injections.times_injected, config.deep.times_injected)
    if stated == (None, None):
        _refuse_detections_only(found, wide)


def refuse_other_units(
    found: Galaxies, wide: tuple[FloatArray, FloatArray], bands: list[str], *, key: str
) -> None:
    """Raise `InputError` unless `found` has the units and depth of the `wide` fluxes and errors."""
    for index, band in enumerate(bands if len(found) else []):
        flux, wide_flux = found.flux[:, index], wide[0][:, index]
        seen, wide_seen = np.isfinite(flux).mean(), np.isfinite(wide_flux).mean()
        if abs(seen - wide_seen) > LARGE_GAP + 1 / np.sqrt(min(len(flux), len(wide_flux))):
            raise InputError(
                f"band {band} is observed for {seen:.0%} of these galaxies, and for "
                f"{wide_seen:.0%} of the wide sample. Check its columns, or leave the band out.",
                key=key,
            )
        noise = noise_ratio(flux, found.flux_err[:, index], (wide_flux, wide[1][:, index]))
        if np.isnan(noise):
            continue
        scale = np.nanmedian(np.abs(flux)) / max(np.nanmedian(np.abs(wide_flux)), 1e-300)
        factor, along = (noise, scale) if noise > 1 else (1 / noise, 1 / max(scale, 1e-300))
        if factor > NOISE_FACTORS[1] or (factor > NOISE_FACTORS[0] and along > FLUX_FACTOR):
            raise InputError(
                f"in band {band}, errors are {noise:.3g} times the wide sample's and fluxes "
                f"{scale:.3g} times. Either the flux units differ: give each catalogue its "
                "zero_point. Or this is not the wide survey's photometry: name the columns that "
                "are. To go on as it is, set its check_photometry to false.",
                key=key,
            )


def _refuse_detections_only(found: Galaxies, wide: Galaxies) -> None:
    noise = typical_errors(wide)
    own, other = brightness(found.flux, noise), brightness(wide.flux, noise)
    by_rows = largest_gap(own, found.weight, other, wide.weight)
    equal = largest_gap(own, found.weight * found.extra[TIMES], other, wide.weight)
    if by_rows > max(2 * equal, equal + SMALL_GAP):
        raise InputError(
            "the file seems to hold only detections, so its rows do not count how "
            "often each galaxy was injected. Set injections.times_injected to a column of that "
            "count, or to one number if it is the same for all.",
            key="injections",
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
            "synthesize needs deep and wide fluxes in one unit, and their "
            "distributions are far apart. Give each catalogue its zero_point.",
            key="injections",
        )
    bands = shared_bands(config)
    for band, own, index in zip(config.wide.bands, range(len(bands)), bands, strict=True):
        deep_band = deep.flux[:, index], deep.flux_err[:, index]
        ratio = noise_ratio(*deep_band, (wide.flux[:, own], wide.flux_err[:, own]))
        if ratio > NOISE_FACTORS[1]:
            raise InputError(
                f"synthesize needs a deep catalogue that is deeper than the wide one, "
                f"and in band {band} its errors are {ratio:.3g} times as large. Check each "
                "catalogue's zero_point, or leave that band out of wide.bands.",
                key="injections",
            )


def _refuse_wrong_links(found: Galaxies, deep: Galaxies) -> None:
    _, first = np.unique(found.extra[GALAXY], return_index=True)
    found = found.take(first[:LINKED_ROWS])
    spread = np.subtract(*np.nanpercentile(found.flux, [84, 16], axis=0)) / 2
    if len(found) < MIN_LINKS or not np.any(spread > 2 * typical_errors(found)):
        return  # Too few, or all noise.
    correlation = best_rank_correlation(found.flux, deep.flux[found.extra[GALAXY]])
    if correlation < MIN_CORRELATION:
        raise InputError(
            "the injections' fluxes are unrelated to their deep galaxies' "
            f"(rank correlation {correlation:.2f}). Check that deep_id and deep.id number the "
            "galaxies in the same way.",
            key="injections.deep_id",
        )


def refuse_other_colours(
    config: Config, subsample: Subsample, wide_maps: WideMaps, samples: list[CalibrationSample]
) -> None:
    """Raise `InputError` if the injections and the wide sample lie in different parts of a map."""
    if not (isinstance(config.injections, InjectionConfig) and config.injections.check_photometry):
        return
    for label, som, sample in zip(wide_maps.labels, wide_maps.maps, samples, strict=True):
        wide = subsample.of(label)
        wide = wide.take(lowest_ranks(wide.row, PLACED_ROWS // len(samples), config.seed))
        cell = som.assign(wide.flux, wide.flux_err, device="cpu")
        sums = [np.bincount(cell, wide.weight**power, som.n_cells) * 1.0 for power in (1, 2)]
        if sums[0].any():
            refuse_other_cells(
                Occupancy.of_injections(sample), Occupancy.of(*sums), key="injections"
            )


def refuse_other_cells(found: Occupancy, wide: Occupancy, *, key: str) -> None:
    """Raise `InputError` if a catalogue fills other parts of a map than the `wide` sample."""
    unlike = mismatch(found, wide, np.zeros((len(wide.share), 0)))
    if unlike.excess > HOPELESS_EXCESS and unlike.significance > HOPELESS_SIGNIFICANCE:
        raise InputError(
            f"these galaxies lie in other parts of the wide map than the wide sample does "
            f"(cells differ by {unlike.excess:.0%} beyond chance). Check that each band has the "
            "right column and zero point, and that both have the same selection. To go on as "
            "it is, set its check_photometry to false.",
            key=key,
        )


def refuse_swapped_bands(
    found: Galaxies, wide: tuple[FloatArray, FloatArray], bands: list[str], *, key: str
) -> None:
    """Raise `InputError` if a colour is unlike the `wide` sample's, and its negative is like it."""
    noise = np.full(len(bands), np.nanmedian(wide[1]))  # One for all, so that a swap only negates.
    levels = [to_luptitude(flux, noise) for flux in (found.flux[:PLACED_ROWS], wide[0])]
    for first, second in combinations(range(len(bands)), 2):
        colours = (level[:, first] - level[:, second] for level in levels)
        own, other = (colour[np.isfinite(colour)] for colour in colours)
        if min(len(own), len(other)) < MIN_COLOURS:
            continue
        gap, negated = (
            largest_gap(sign * own, np.ones(len(own)), other, np.ones(len(other)))
            for sign in (1, -1)
        )
        chance = 2 / np.sqrt(min(len(own), len(other)))
        if gap > LARGE_GAP + chance and negated < min(SMALL_GAP + chance, gap / 2):
            raise InputError(
                f"bands {bands[first]} and {bands[second]} seem to be swapped: their "
                "colour is the opposite of the wide sample's. Check that each band has the right "
                "columns. To go on as it is, set its check_photometry to false.",
                key=key,
            )


def _refuse_marker_redshifts(z: FloatArray, deep: Galaxies, key: str) -> None:
    """Raise `InputError` if one value stands in for unknown redshifts.

    Many galaxies may truly share a value, as stars share 0, but then they share colours too.
    """
    known = np.isfinite(z)
    z, level = z[known], to_luptitude(deep.flux[known], typical_errors(deep))
    colours = np.nan_to_num(np.diff(level, axis=1) if level.shape[1] > 1 else level)
    values, counts = np.unique(z, return_counts=True)
    for value, count in zip(
        values[counts >= MIN_REPEATS], counts[counts >= MIN_REPEATS], strict=True
    ):
        nearby = counts[np.argsort(np.abs(values - value))[1:7]]
        if count < MARKER_SHARE * len(z) or len(nearby) < 6 or count < 10 * nearby.max():
            continue
        _, nearest = KDTree(colours).query(colours[z == value][:LINKED_ROWS], k=[2])
        if np.mean(z[nearest] == value) < MIN_ALIKE or count > len(z) / 5:
            raise InputError(
                f"{count:,} of {len(z):,} redshifts are exactly {value:g}. If that "
                f"means unknown, set deep.missing to [{value:g}]. If they are stars, leave them "
                "out of the deep catalogue with select.",
                key=key,
            )
