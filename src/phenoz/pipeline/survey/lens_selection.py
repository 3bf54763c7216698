"""The configured lens selection, applied to galaxies of the wide survey."""

import math
from dataclasses import dataclass

import numpy as np

from phenoz.arrays import BoolArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.config.samples import CleaningConfig, SelectionConfig
from phenoz.config.types import MAX_BINS
from phenoz.photometry import to_magnitude
from phenoz.pipeline.survey.labels import BIN_COLUMN, LABEL
from phenoz.selection import (
    Cleaning,
    CleaningRule,
    is_star,
    train_cleaning,
    within_magnitude_limits,
)
from phenoz.som import SOM

W1 = "selection.stars.w1_mag"
PHOTO_Z_ERR, SECOND_PHOTO_Z = "selection.cleaning.photo_z_err", "selection.cleaning.second_photo_z"
#: The reasons under which the steps count their rows, in order.
STEPS = ("magnitude_cut", "star_cut", "som_cleaning")
#: A W1 magnitude outside these, such as 99 or 0, marks an object without one.
POSSIBLE_MAGNITUDES = (1.0, 40.0)
CLEANING_SIDE, GALAXIES_PER_CLEANING_CELL = 32, 50


@dataclass(frozen=True)
class LensSelection:
    """The cuts. `cleaning` is None until it has been trained, or if it is not wanted."""

    settings: SelectionConfig
    bands: tuple[str, ...]
    cleaning: Cleaning | None = None

    def apply(self, galaxies: Galaxies) -> tuple[Galaxies, IntArray]:
        """Return the galaxies that pass, and how many each step removed under each label."""
        removed = np.zeros((len(STEPS), MAX_BINS + 1), dtype=np.int64)
        for index, step in enumerate((self._too_bright_or_faint, self._stars, self._unreliable)):
            if (fails := step(galaxies)) is not None:
                removed[index] = np.bincount(galaxies.extra[LABEL][fails], minlength=MAX_BINS + 1)
                galaxies = galaxies.drop(fails, STEPS[index])
        return galaxies, removed

    def _too_bright_or_faint(self, galaxies: Galaxies) -> BoolArray | None:
        if (cut := self.settings.magnitude) is None:
            return None
        magnitude = to_magnitude(galaxies.flux[:, self.bands.index(cut.band)])
        limits = cut.model_dump(exclude={"band"})
        return ~within_magnitude_limits(magnitude, galaxies.numbers(BIN_COLUMN), **limits)

    def _stars(self, galaxies: Galaxies) -> BoolArray | None:
        if (cut := self.settings.stars) is None:
            return None
        r, z = (to_magnitude(galaxies.flux[:, self.bands.index(band)]) for band in cut.bands)
        w1 = galaxies.numbers(W1)
        w1 = np.where((w1 > POSSIBLE_MAGNITUDES[0]) & (w1 < POSSIBLE_MAGNITUDES[1]), w1, np.nan)
        lines = np.array(cut.lines).take(galaxies.extra[LABEL] - 1, axis=0, mode="clip")
        return is_star(r, z, w1, lines)

    def _unreliable(self, galaxies: Galaxies) -> BoolArray | None:
        if self.cleaning is None:
            return None
        return self.cleaning.removes(galaxies.flux, galaxies.flux_err)


def learn_cleaning(
    settings: CleaningConfig, galaxies: Galaxies, bands: list[str], seed: int
) -> Cleaning:
    """Train the cleaning on a fair sample of all the bins, after the other cuts."""
    side = min(max(math.isqrt(len(galaxies) // GALAXIES_PER_CLEANING_CELL), 1), CLEANING_SIDE)
    shape = settings.shape or (side, side)
    som = SOM.train(galaxies.flux, galaxies.flux_err, shape=shape, seed=seed, bands=bands)
    given = {
        name: np.where(galaxies.numbers(key) >= 0, galaxies.numbers(key), np.nan)
        for name, key in (("photo_z_err", PHOTO_Z_ERR), ("second_photo_z", SECOND_PHOTO_Z))
        if key in galaxies.extra
    }
    return train_cleaning(
        som,
        som.assign(galaxies.flux, galaxies.flux_err, device="cpu"),
        galaxies.numbers(BIN_COLUMN),
        rule=CleaningRule(settings.threshold, settings.max_fraction, settings.min_galaxies),
        **given,
    )
