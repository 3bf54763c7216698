"""A spectroscopic reference sample over the wide tiles, and its random points."""

from collections.abc import Sequence

import numpy as np

from phenoz.mock.columns import Columns, concatenate
from phenoz.mock.density import Patch, Placer
from phenoz.mock.presets import ReferenceSurvey
from phenoz.mock.streams import stream


def reference_galaxies(survey: ReferenceSurvey, tiles: Sequence[Patch]) -> Columns:
    """Return `ra`, `dec` and `z` of galaxies that follow the tiles' density fields."""
    return concatenate([_draw(survey, tile, "galaxies", 1, survey.bias) for tile in tiles])


def reference_randoms(survey: ReferenceSurvey, tiles: Sequence[Patch]) -> Columns:
    """Return the same columns for points that are spread evenly."""
    return concatenate([_draw(survey, tile, "randoms", survey.randoms, 0.0) for tile in tiles])


def _draw(survey: ReferenceSurvey, tile: Patch, kind: str, times: int, bias: float) -> Columns:
    rng = stream(tile.seed, "reference", kind, *tile.key)
    count = times * max(1, round(survey.per_deg2 * tile.area_deg2))
    z = rng.uniform(survey.z_min, survey.z_max, count)
    ra, dec = tile.to_sky(*Placer([tile], bias).place(rng, z)[1])
    return {"ra": ra, "dec": dec, "z": np.asarray(z)}
