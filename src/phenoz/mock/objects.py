"""The true objects that a survey could select. Wide and deep catalogues both draw from here."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.mock import photo_z
from phenoz.mock.columns import (
    GALAXY,
    QUASAR,
    STAR,
    Columns,
    clipped_magnitude,
    concatenate,
    normal,
    stream,
    take,
)
from phenoz.mock.contaminants import draw_quasars, draw_stars
from phenoz.mock.observation import near_lens_cuts, trained_photo_z
from phenoz.mock.population import GalaxyPopulation
from phenoz.mock.presets import Band, Effects, Preset, WideSurvey

#: A lens mock holds no galaxy fainter than MagLim's limit at its true redshift by more than this.
LENS_REACH = 1.4
#: Nor any object whose noiseless photometry misses the cuts by more than this, in magnitudes and in
#: photo-z.
LENS_MARGINS = (0.6, 0.12)
BATCH = 1 << 15


def draw_objects(
    preset: Preset,
    effects: Effects,
    seed: int,
    key: tuple[str | int, ...],
    count: int,
    extra_bands: tuple[Band, ...] = (),
    shell_density: FloatArray | None = None,
) -> Columns:
    """Draw true objects, in random order.

    Contaminants take the place of galaxies, so that the other rows are the same without them.

    Parameters
    ----------
    preset, effects
        The survey, and whether it has contaminants.
    seed, key
        The mock's seed, and the name of this draw's random streams.
    count
        How many to draw.
    extra_bands
        Bands besides the wide survey's.
    shell_density
        Shape (shells,): 1 + overdensity in each redshift shell. By default it is 1.

    Returns
    -------
    Columns
        `z_true`, `kind`, `size`, and the true flux under each band's name, on a zero point of 30.
        `size` is the object's area over the point-spread function's.
    """
    survey = preset.wide
    bands = (*extra_bands, *survey.bands, *([survey.infrared] if survey.lens else []))
    filters = {band.name: band.filter for band in bands}
    population, rng = _population(survey), stream(seed, *key, "galaxies")
    objects = _selectable(
        lambda n: population.draw(rng, n, filters, shell_density), rng, count, survey
    )
    objects["kind"] = np.full(count, GALAXY, np.int8)
    if effects.contaminants:
        _contaminate(objects, stream(seed, *key, "contaminants"), preset, filters)
    ln_size = 0.1 - 0.15 * (clipped_magnitude(objects["i"]) - 22.5) - 0.15 * objects["z_true"]
    objects["size"] = np.exp(ln_size + 0.45 * normal(stream(seed, *key, "sizes"), count))
    return objects


def _contaminate(
    objects: Columns, rng: np.random.Generator, preset: Preset, filters: Mapping[str, str]
) -> None:
    shares = np.cumsum([preset.stars, preset.quasars])
    which = np.searchsorted(shares, rng.random(len(objects["kind"])), side="right")
    for index, (kind, draw) in enumerate([(STAR, draw_stars), (QUASAR, draw_quasars)]):
        rows = np.flatnonzero(which == index)
        if len(rows):

            def source(count: int, draw: Callable[..., Columns] = draw) -> Columns:
                return draw(rng, count, filters, preset.wide.faintest)

            objects["kind"][rows] = kind
            for name, column in _selectable(source, rng, len(rows), preset.wide).items():
                objects[name][rows] = column


def _selectable(
    draw: Callable[[int], Columns], rng: np.random.Generator, count: int, survey: WideSurvey
) -> Columns:
    """Draw until `count` objects are within reach of the survey's cuts, and shuffle them."""
    batches, kept, drawn = [], 0, 0
    while kept < count:
        size = min(BATCH, int(1.02 * (count - kept) * (drawn + 1) / (kept + 1)) + 100)
        batch = draw(size)
        if survey.lens:
            z = trained_photo_z(survey).rough([batch[band] for band in photo_z.BANDS])
            near = near_lens_cuts(survey.lens, clipped_magnitude(batch["i"]), z, LENS_MARGINS)
            batch = take(batch, np.flatnonzero(near))
        batches.append(batch)
        kept, drawn = kept + len(batch["i"]), drawn + size
        if not kept and drawn > 10 * BATCH:
            raise InputError("no object comes near these cuts. Loosen them.", key="wide.lens")
    return take(concatenate(batches), rng.permutation(kept)[:count])


@lru_cache(maxsize=4)
def _population(survey: WideSurvey) -> GalaxyPopulation:
    i_filter = next(band.filter for band in survey.bands if band.name == "i")
    at_z0 = survey.lens.intercept + LENS_REACH if survey.lens else np.inf
    return GalaxyPopulation(i_filter, survey.faintest, at_z0)
