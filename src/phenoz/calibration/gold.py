"""Gold weights: the share of several maps on which redshifts cover a galaxy (Wright et al. 2025).

One map's empty cells depend much on chance, so several are trained and averaged. They are trained
on the wide galaxies as well as those with redshifts. Otherwise a colour that has no spectra would
have no cells of its own, and its galaxies would fall in a covered cell at the edge. A cell that
straddles the edge of the spectra's selection covers only the galaxies on their side of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.maps import MIN_SIDE, typical_errors
from phenoz.calibration.selection_function import SelectionFunction
from phenoz.parallel import Map
from phenoz.photometry import main_band
from phenoz.seeds import Stream, stream_seed
from phenoz.simd.devices import Device
from phenoz.som import SOM

MAPS = 10
#: With fewer, a fair sample would leave many cells empty. With more, cells would span a gap.
REDSHIFTS_PER_CELL, LARGEST_SIDE = 2.5, 40
#: A cell does not cover a galaxy that is this much less likely to have a redshift than any in it.
ODDS_FACTOR = 2
#: The most wide galaxies that train a map, for each of its cells.
TRAINING_PER_CELL = 20


@dataclass(frozen=True, eq=False)
class GoldMaps:
    """Maps of the wide bands, and what the redshifts in their cells cover. `train_gold` makes them.

    Attributes
    ----------
    maps
        They have one shape.
    selection
        The odds of having a redshift.
    least_odds
        Shape (maps, cells): the log odds from which a cell covers a galaxy. They are infinite if it
        has no redshift.
    """

    maps: list[SOM]
    selection: SelectionFunction
    least_odds: FloatArray

    def weight(self, flux: FloatArray, flux_err: FloatArray, device: Device = "cpu") -> FloatArray:
        """Return each galaxy's gold weight.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in the maps' unit; NaN where unobserved.
        device
            Where they are assigned, as for `SOM.assign`.

        Returns
        -------
        FloatArray
            Shape (galaxies,), from 0 to 1. It multiplies the shear weight.
        """
        count, odds = np.zeros(len(flux)), self.selection.log_odds(flux)
        for som, least in zip(self.maps, self.least_odds, strict=True):
            count += odds >= least[som.assign(flux, flux_err, threads=1, device=device)]
        return count / len(self.maps)


def train_gold(
    wide: tuple[FloatArray, FloatArray],
    spectra: tuple[FloatArray, FloatArray],
    *,
    bands: Sequence[str] | None = None,
    seed: int = 1,
    label: int = 1,
    map: Map = map,
) -> GoldMaps:
    """Train the maps of one tomographic bin, or of the whole sample.

    Parameters
    ----------
    wide, spectra
        Fluxes and errors of shape (galaxies, bands) in the wide bands, NaN where unobserved: of a
        fair subsample of the survey, and of each galaxy with a redshift as the survey sees it.
    bands
        The bands' names, by which the i band is found.
    seed, label
        Together they fix the maps.
    map
        Shares out the maps, as the `map` of an executor does.

    Returns
    -------
    GoldMaps
        With about `REDSHIFTS_PER_CELL` redshifts in a cell.

    Notes
    -----
    The maps are trained on the wide galaxies and the spectra together, with about 2.5 redshifts in
    a cell and at most 40 x 40 cells. A cell covers a galaxy if it holds a redshift, unless the
    galaxy is under half as likely to have one as any galaxy with a redshift in that cell. Each wide
    galaxy must be assigned to all ten maps.
    """
    side = min(max(round(math.sqrt(len(spectra[0]) / REDSHIFTS_PER_CELL)), MIN_SIDE), LARGEST_SIDE)
    seeds = [stream_seed(seed, Stream.GOLD_MAP, label, number) for number in range(MAPS)]
    maps, cells = zip(*map(partial(_train, wide, spectra, side, bands), seeds), strict=True)
    band = main_band(bands or [""] * wide[0].shape[1], None)
    selection = SelectionFunction.fit(spectra[0], wide[0], typical_errors(wide[1]), band)
    odds, least = selection.log_odds(spectra[0]), np.full((MAPS, side**2), np.inf)
    for row, cell in zip(least, cells, strict=True):
        np.minimum.at(row, cell, odds - np.log(ODDS_FACTOR))
    return GoldMaps(list(maps), selection, least)


def _train(
    wide: tuple[FloatArray, FloatArray],
    spectra: tuple[FloatArray, FloatArray],
    side: int,
    bands: Sequence[str] | None,
    seed: int,
) -> tuple[SOM, IntArray]:
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(wide[0]))[: TRAINING_PER_CELL * side**2]
    known = rng.permutation(len(spectra[0]))[: len(rows) // 4]  # They must not take most cells.
    flux, flux_err = (np.vstack([wide[n][rows], spectra[n][known]]) for n in (0, 1))
    som = SOM.train(flux, flux_err, shape=(side, side), seed=seed, bands=bands)
    return som, som.assign(*spectra, threads=1, device="cpu")
