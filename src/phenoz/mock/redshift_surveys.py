"""A mock's catalogues of redshifts.

The deep galaxies have spectra, and photo-z from many bands. The wide tiles have a reference sample
with spectra, for clustering redshifts. A compilation has spectra in the wide bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.mock.columns import (
    GALAXY,
    QUASAR,
    STAR,
    Columns,
    clipped_magnitude,
    concatenate,
    stream,
    take,
)
from phenoz.mock.density import Patch, Placer
from phenoz.mock.objects import BATCH, draw_objects
from phenoz.mock.observation import DEPTH_LEVELS, observe
from phenoz.mock.presets import Effects, Preset, ReferenceSurvey, SpectroscopicSurvey

SPECTRA = "spectra"
#: The error of a photo-z catalogue's positions along each axis.
POSITION_ERROR_ARCSEC = 0.1
#: How many times as often as a galaxy a quasar is an outlier.
QUASAR_OUTLIERS = 10
#: The range of the many-band photo-z.
LOWEST_PHOTO_Z, HIGHEST_PHOTO_Z = 0.005, 3.5
#: Noise brings targets from no further than this beyond a survey's limit, in magnitudes.
TARGET_MARGIN = 0.7
#: A survey is refused if its cuts keep none of this many batches of objects.
EMPTY_BATCHES = 3


@dataclass(frozen=True)
class ManyBandSurvey:
    """A photo-z catalogue of the first deep field. Errors are in (z_photo - z) / (1 + z)."""

    name: str
    #: The limit in true i magnitude.
    faintest: float
    #: The values at i = 22.5 and z = 0.7.
    bias: float
    scatter: float
    outliers: float
    #: Whether it has positions in place of the deep catalogue's IDs.
    on_sky: bool


#: Best first: one like PAUS+COSMOS, and one like COSMOS2020.
MANY_BAND_SURVEYS = (
    ManyBandSurvey("narrow_band", 23.0, bias=-0.001, scatter=0.005, outliers=0.015, on_sky=False),
    ManyBandSurvey("many_band", np.inf, bias=0.003, scatter=0.012, outliers=0.02, on_sky=True),
)


def redshift_catalogs(
    deep: Columns, preset: Preset, effects: Effects, seed: int
) -> dict[str, Columns]:
    """Return the deep galaxies' redshift catalogues by name, best first.

    Parameters
    ----------
    deep
        The true objects with their `id`, `ra`, `dec` and `field` name.
    preset, effects
        They choose the catalogues, and their faults.
    seed
        The mock's seed.

    Returns
    -------
    dict[str, Columns]
        Each has `z`, either `id` or `ra` and `dec` in degrees, and `deep_row`, the true match.
        With `Effects.redshift_failures` the spectra have `targeted`, and a failure's `z` is NaN.
    """
    catalogs = {SPECTRA: _spectra(deep, preset, effects, seed)}
    if preset.redshifts != "surveys":
        return catalogs
    i, in_field = clipped_magnitude(deep["i"]), deep["field"] == preset.fields[0].name
    for survey in MANY_BAND_SURVEYS:
        rng = stream(seed, survey.name)
        # Drawn for every row, so that a galaxy's errors do not depend on which others are there.
        z, (east, north) = _faulty_redshifts(rng, survey, deep, i), rng.normal(size=(2, len(i)))
        rows = np.flatnonzero(in_field & (i < survey.faintest))
        catalog = _exact(deep, rows)
        if effects.photo_z_faults:
            catalog["z"] = z[rows]
        if survey.on_sky:
            del catalog["id"]
            error, dec = POSITION_ERROR_ARCSEC / 3600, deep["dec"][rows]
            catalog["ra"] = (deep["ra"][rows] + error * east[rows] / np.cos(np.radians(dec))) % 360
            catalog["dec"] = dec + error * north[rows]
        catalogs[survey.name] = catalog
    return catalogs


def survey_spectra(
    survey: SpectroscopicSurvey, patch: Patch, preset: Preset, effects: Effects
) -> Columns:
    """Return one survey of a compilation.

    Parameters
    ----------
    survey, patch
        The survey, and its sky.
    preset, effects
        The wide survey that measures its targets, and the spectra's faults.

    Returns
    -------
    Columns
        `ra` and `dec` in degrees, `survey`, `z`, the wide catalogue's measured columns, and the
        truth. With `Effects.redshift_failures` there is `targeted`, and a failure's `z` is NaN.
    """
    streams = partial(stream, patch.seed, *patch.key)
    placer = Placer([patch], preset.galaxy_bias if effects.sample_variance else 0.0)
    targets = _observed_targets(survey, patch, preset, effects, placer.shell_density())
    z, kind, rows = targets["z_true"], targets["kind"], np.arange(survey.targets)
    chance = targets.pop("chance") if effects.incomplete_spectra else 1.0
    succeeded = streams("success").random(survey.targets) < chance
    ra, dec = placer.to_sky(*placer.place(streams("places"), np.where(kind == GALAXY, z, 0)))
    catalog = {"ra": ra, "dec": dec, "survey": np.full(len(z), survey.field.name), "z": z.copy()}
    return _with_faults(catalog | targets, succeeded, kind, rows, preset, effects, streams)


def reference_galaxies(
    survey: ReferenceSurvey, tiles: Sequence[Patch], effects: Effects
) -> Columns:
    """Return `ra`, `dec` and `z` of galaxies that follow the tiles' density fields."""
    groups = [tiles] if effects.tile_variance else [[tile] for tile in tiles]
    return concatenate(
        [_reference_points(survey, group, "galaxies", 1, survey.bias) for group in groups]
    )


def reference_randoms(survey: ReferenceSurvey, tiles: Sequence[Patch]) -> Columns:
    """Return the same columns for points that are spread evenly."""
    return concatenate(
        [_reference_points(survey, [tile], "randoms", survey.randoms, 0.0) for tile in tiles]
    )


def _exact(deep: Columns, rows: IntArray) -> Columns:
    return {"id": deep["id"][rows], "z": deep["z_true"][rows], "deep_row": rows}


def _spectra(deep: Columns, preset: Preset, effects: Effects, seed: int) -> Columns:
    if preset.redshifts == "surveys":
        rows, succeeded = _survey_targets(deep, preset, effects, stream(seed, SPECTRA))
    else:
        rows = _random_rows(deep, preset, stream(seed, "redshifts"))
        succeeded = np.ones(len(rows), dtype=bool)
    streams = partial(stream, seed)
    return _with_faults(_exact(deep, rows), succeeded, deep["kind"], rows, preset, effects, streams)


def _observed_targets(
    survey: SpectroscopicSurvey,
    patch: Patch,
    preset: Preset,
    effects: Effects,
    shell_density: FloatArray,
) -> Columns:
    """Return the targets as the wide survey sees them, with each one's `chance` of success."""
    wide, parent, batches = preset.wide, preset, list[Columns]()
    if effects.incomplete_spectra:
        reach = min(wide.faintest, survey.faintest + TARGET_MARGIN)
        parent = replace(preset, wide=replace(wide, faintest=reach))
    while (kept := sum(len(batch["kind"]) for batch in batches)) < survey.targets:
        if not kept and len(batches) == EMPTY_BATCHES:
            raise InputError(f"{survey.field.name} has no target. Loosen it.", key="compilation")
        key = (*patch.key, len(batches))
        objects = draw_objects(parent, effects, patch.seed, key, BATCH, shell_density=shell_density)
        rng = stream(patch.seed, *key, "noise")
        seen = observe(rng, objects, rng.choice(DEPTH_LEVELS, BATCH), wide, effects)
        chosen = seen.pop("detected")
        if effects.incomplete_spectra:
            chosen &= clipped_magnitude(seen["flux_i"]) < survey.faintest
            chosen &= seen["z_photo"] >= survey.lowest_photo_z
            seen["chance"] = _chance_of_success(objects, survey.depth)
        batches.append(take(seen | {name: objects[name] for name in ("z_true", "kind")}, chosen))
    return take(concatenate(batches), slice(survey.targets))


def _with_faults(
    catalog: Columns,
    succeeded: BoolArray,
    kind: IntArray,
    rows: IntArray,
    preset: Preset,
    effects: Effects,
    streams: Callable[[str], np.random.Generator],
) -> Columns:
    """Make some spectra fail by redshift, and some wrong. The targets are `rows` of `kind`."""
    z, galaxy, objects = catalog["z"], kind[rows] == GALAXY, len(kind)
    # Drawn for every row, so that a galaxy's fate does not depend on the other targets.
    if effects.redshift_failures:
        limit = streams("redshift failures").logistic(size=objects)[rows]
        succeeded &= ~galaxy | (z < preset.failure_z + preset.failure_width * limit)
    if effects.wrong_spectra:
        rng = streams("wrong spectra")
        wrong = rng.random(objects)[rows] < preset.wrong_fraction
        z[succeeded & galaxy] = _mistaken(rng, z[succeeded & galaxy], wrong[succeeded & galaxy])
    if not effects.redshift_failures:
        return take(catalog, succeeded)
    z[~succeeded] = np.nan
    return catalog | {"targeted": np.ones(len(rows), dtype=bool)}


def _mistaken(rng: np.random.Generator, z: FloatArray, wrong: BoolArray) -> FloatArray:
    """Return `z`, with each `wrong` one replaced by any other, at random."""
    if len(z) < 2:
        return z
    other = (np.arange(len(z)) + rng.integers(1, len(z), len(z))) % len(z)
    return np.where(wrong, z[other], z)


def _random_rows(deep: Columns, preset: Preset, rng: np.random.Generator) -> IntArray:
    rows = rng.permutation(len(deep["id"]))
    if preset.redshift_fields:
        rows = rows[np.isin(deep["field"][rows], preset.redshift_fields)]
    if not isinstance(preset.redshifts, str):
        if preset.redshifts > len(rows):
            raise InputError(
                f"{preset.redshifts} are wanted of only {len(rows)} deep galaxies. "
                "Ask for fewer, or raise deep_galaxies.",
                key="redshifts",
            )
        rows = rows[: preset.redshifts]
    return np.sort(rows)


def _survey_targets(
    deep: Columns, preset: Preset, effects: Effects, rng: np.random.Generator
) -> tuple[IntArray, BoolArray]:
    """Return the targets' deep rows, and whether each is bright and red enough to succeed."""
    chance = np.zeros(len(deep["id"]))
    for field, share in zip(preset.fields, preset.spectra_targeted, strict=False):
        chance[deep["field"] == field.name] = share
    luck = rng.random(len(chance))
    rows = np.flatnonzero(luck < chance)
    if effects.incomplete_spectra:
        chance *= _chance_of_success(deep, preset.spectra_depth)
    return rows, (luck < chance)[rows]


def _chance_of_success(objects: Columns, depth: float) -> FloatArray:
    """Return the chance that a spectrum gives a redshift, which is lower if faint or blue."""
    r, i = clipped_magnitude(objects["r"]), clipped_magnitude(objects["i"])
    return expit((depth + np.clip(r - i - 0.6, -0.6, 0.6) - i) / 0.5)


def _faulty_redshifts(
    rng: np.random.Generator, survey: ManyBandSurvey, deep: Columns, i: FloatArray
) -> FloatArray:
    z = deep["z_true"]
    # Errors have a floor, grow with faintness, and grow once the 4000 A break leaves the optical.
    worse = (0.5 + 0.5 * 10 ** (0.25 * (i - 22.5))) * (1 + 0.8 * expit((z - 1.4) / 0.1))
    bias = survey.bias * worse * (1 + np.sin(5 * (z - 0.7)))
    measured = z + (1 + z) * (bias + survey.scatter * worse * rng.standard_normal(len(z)))
    rate = survey.outliers * worse * np.where(deep["kind"] == QUASAR, QUASAR_OUTLIERS, 1)
    jump = rng.choice([-1, 1], len(z)) * (0.12 + rng.exponential(0.12, len(z)))
    outlier = np.expm1(np.abs(np.log1p(z) + jump))
    measured = np.where(rng.random(len(z)) < rate, outlier, measured)
    # Values past the top are reflected in ln(1 + z). Piled on it, they would look like a flag.
    top = HIGHEST_PHOTO_Z
    measured = np.where(measured > top, (1 + top) ** 2 / (1 + measured) - 1, measured)
    measured = np.maximum(measured, LOWEST_PHOTO_Z)
    return np.where(deep["kind"] == STAR, 0, measured).astype(np.float32)


def _reference_points(
    survey: ReferenceSurvey, tiles: Sequence[Patch], kind: str, times: int, bias: float
) -> Columns:
    """Return points that are even in redshift over all the `tiles` together."""
    rng = stream(tiles[0].seed, "reference", kind, *tiles[0].key)
    count = times * sum(max(1, round(survey.per_deg2 * tile.area_deg2)) for tile in tiles)
    z = rng.uniform(survey.z_min, survey.z_max, count)
    placer = Placer(tiles, bias)
    ra, dec = placer.to_sky(*placer.place(rng, z))
    return {"ra": ra, "dec": dec, "z": np.asarray(z)}
