"""Testing the redshifts against the photometry, before any map: which are wrong, and which missing.

`assess_redshifts` learns p(z | photometry) once for the whole deep sample, and `pair_maps` hands
what it found to the estimate and its errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.direct import selection_shifts
from phenoz.calibration.failed_redshifts import (
    Tail,
    chance_from_fluxes,
    missing_tail_shift,
    place_failures,
)
from phenoz.calibration.maps import DeepGalaxies
from phenoz.calibration.redshift_model import ONE_SIGMA, TrainedModel, learn_redshifts
from phenoz.calibration.redshifts import Redshifts
from phenoz.calibration.wrong_redshifts import WrongRedshifts, WrongShare, measure_wrong_share
from phenoz.errors import InputError
from phenoz.parallel import Map
from phenoz.photometry import main_band
from phenoz.seeds import Stream, stream_seed

#: Where a tail is missing, the grid reaches at least this far, so that draws can be stretched.
STRETCHED_TOP = 3.5
#: Fluxes that vary by less than this many errors cannot test a redshift.
LEAST_SPREAD = 2.0
WRONG_LEVELS = np.linspace(0, 1, 501)
BLOCK_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the photometry says of a deep sample's redshifts. `assess_redshifts` makes one.

    Attributes
    ----------
    proxies
        Shape (galaxies, 2): the predicted ln(1 + z) and a magnitude, on which bins are balanced.
    wrong
        The wrong redshifts that are corrected for.
    catalogs
        What was measured in each catalogue, even where its share was stated.
    placed
        Shape (galaxies,): the redshifts in the tail that failed targets were given, or NaN.
    shifts
        Shape (galaxies, 3). A bin's weighted means of these are independent errors of its mean
        redshift, from redshifts that failed.
    failures
        The number of failed targets.
    tail
        The highest redshifts, if they were tested for unmarked failures.
    z_top
        The redshift that the grid must reach, for those failures.
    selection
        Shape (galaxies,), in direct calibration: `phenoz.calibration.direct.selection_shifts`.
    """

    proxies: FloatArray
    wrong: WrongRedshifts
    catalogs: list[WrongShare]
    placed: FloatArray
    shifts: FloatArray
    failures: int
    tail: Tail | None
    z_top: float
    selection: FloatArray | None = None

    def take(self, which: BoolArray | IntArray) -> Self:
        """Return the part for the galaxies, such as a lens bin's, in `which`: a mask or indices."""
        every = np.arange(len(self.placed))
        if np.array_equal(every[which], every):
            return self
        wrong = replace(self.wrong, share=self.wrong.share[which], error=self.wrong.error[which])
        arrays = {name: getattr(self, name)[which] for name in ("proxies", "placed", "shifts")}
        selection = None if self.selection is None else self.selection[which]
        return replace(self, wrong=wrong, selection=selection, **arrays)

    def uncorrected(self) -> Self:
        """Return what was measured, with nothing to change in the estimate or its errors."""
        none = np.zeros(len(self.placed))
        wrong = replace(self.wrong, share=none, error=none)
        return replace(self, wrong=wrong, placed=np.nan * none, shifts=0 * self.shifts, z_top=0.0)

    def completed(self, redshifts: Redshifts) -> Redshifts:
        """Return these galaxies' `redshifts` with the `placed` ones, on a grid that holds them."""
        return redshifts.with_points(self.placed, self.z_top) if self.z_top else redshifts


def assess_redshifts(
    deep: DeepGalaxies,
    *,
    catalog: IntArray | None = None,
    wrong_fractions: Sequence[float | None] = (None,),
    failed: BoolArray | None = None,
    complete: bool = False,
    zero_point: float | None = None,
    has_tail: bool = True,
    whole_tail: Tail | None = None,
    magnitude_band: str | None = None,
    seed: int = 1,
    map: Map = map,
) -> Assessment:
    """Learn p(z | photometry), count the wrong redshifts, and allow for those that failed.

    Parameters
    ----------
    deep
        The deep galaxies of all the bins.
    catalog
        Shape (galaxies,): the catalogue, from 0, that gives each redshift. By default, one.
    wrong_fractions
        For each catalogue, the share of its redshifts that are wrong, or None to measure it.
    failed
        Shape (galaxies,): which were targeted, and have no redshift.
    complete
        Whether no others failed for reasons that depend on redshift.
    zero_point
        The AB magnitude of a flux of one. Without it and a band named i, no tail can be tested.
    has_tail
        False for a sample, such as lenses, whose selection leaves out galaxies past z = 1.4.
    whole_tail
        That of the whole catalogue, if edges on a photo-z left part of it out. Unless it is thin
        too, those edges are why these galaxies have less of a tail.
    magnitude_band
        The band that stands for brightness: by default i, or the middle one.
    seed
        Fixes the model, and the redshifts given to failures.
    map
        Shares out the predictions, as the `map` of an executor does.

    Returns
    -------
    Assessment
        What `pair_maps` takes.

    Notes
    -----
    **Wrong redshifts.** In each catalogue, it takes the 40% of galaxies whose p(z) is narrowest,
    and counts those whose ln(1 + z) is over 0.15 from the prediction. It divides their share by the
    share that shuffled redshifts would give, and subtracts what the scatter of right redshifts
    explains. Whole p(z) count as one more catalogue. A run refuses a catalogue that the photometry
    predicts little better than a shuffled one, which catches a flag given as the redshift, and IDs
    that match the wrong galaxies.

    The same outliers give the distribution g(z) of the wrong values. Each counts as one over the
    chance that such a value stands out, and the catalogue's own n(z) is a prior that counts as 15
    of them. So if 2% are wrong, g is mostly the prior with 500 redshifts, and mostly measured with
    10,000. The share is then rescaled by how often values from g stand out.

    A misidentified line multiplies 1 + z by a fixed ratio, and a photo-z outlier often lies near
    the truth. Correcting for such values would move the end bins too far apart. So the outliers are
    regressed on their predictions. Any part that clearly follows them is not corrected for, and
    half of it counts as an error.

    **Failed redshifts.** The share of galaxies past z = 1.4 is taken to be ``0.32 / (1 + exp((23.8
    - i) / 0.5))``, at a mean colour of 0.33 over g - r, r - i and i - z. Such galaxies are blue,
    since their 4000 Angstrom break lies beyond those bands, so the odds fall by a factor of e for
    each 0.15 redder. Past i = 24 a red galaxy keeps half of the odds, since it may be passive.

    As many marked failures as the tail lacks are given redshifts in it, which fall exponentially
    from 1.4 with a scale of 0.5. Where that law cannot be used, 30% of the failures are put beyond
    the spectra's range. The errors allow for the range of that number, and for a shift of the other
    failures by the scatter of the predictions. With no marks, or marks that show no failure, the
    tail is thin if it has under half of the law's galaxies past z = 1.6, and the errors then allow
    for the missing galaxies.

    These errors stretch each bin's redshifts in the draws, by a lognormal factor whose mean is one.
    So they give the mean its error, but no draw has a tail that the estimate lacks.
    """
    z, known = deep.redshifts.point, deep.redshifts.known
    catalog = np.zeros(len(z), dtype=np.int64) if catalog is None else np.asarray(catalog)
    failed = np.zeros(len(z), dtype=bool) if failed is None else np.asarray(failed, dtype=bool)
    for key, values in (("catalog", catalog), ("failed", failed)):
        if values.shape != z.shape:
            raise InputError(f"it needs shape {z.shape}, not {values.shape}", key=key)
    band = main_band(deep.bands or [""] * len(deep.noise), magnitude_band)
    trained = learn_redshifts(deep.flux, z, deep.noise, band, seed=seed)
    mean, median, width = np.hstack(
        list(map(partial(_predictions, trained, deep.flux, known), range(0, len(z), BLOCK_ROWS)))
    )
    proxies = np.column_stack([mean, trained.model.features.brightness(deep.flux)])

    catalogs, share, error = [], np.zeros(len(z)), np.zeros(len(z))
    spread = np.ones(len(z))
    for index, stated in enumerate(wrong_fractions):
        rows = known & (catalog == index)
        bands = _colour_bands(deep.flux[rows], deep.flux_err[rows]) if rows.any() else 0
        wrong, spread[rows] = measure_wrong_share(z[rows], median[rows], width[rows], bands)
        share[rows], error[rows] = wrong.diluting if stated is None else (stated, 0)
        catalogs.append(wrong)
    doubt = (spread * (share + error))[known] + 1e-12
    quantiles = np.quantile(z[known], WRONG_LEVELS, weights=doubt, method="inverted_cdf")

    chance = (
        chance_from_fluxes(deep.flux, deep.noise, deep.bands or (), zero_point)
        if has_tail
        else np.zeros(len(z))
    )
    if chance is not None and whole_tail is not None and not whole_tail.is_thin:
        chance = chance * whole_tail.share_kept(Tail.from_redshifts(z, chance))
    placed, shifts, failed = np.full(len(z), np.nan), np.zeros((len(z), 3)), failed & ~known
    if failed.any():
        rng = np.random.default_rng(stream_seed(seed, Stream.FAILURES))
        placed, shifts[:, :2] = place_failures(z, failed, mean, chance, rng)
    tail, z_top = None, float(np.nan_to_num(placed).max())
    if not complete and has_tail and chance is not None:
        z = np.fmax(z, placed)
        tail = Tail.from_redshifts(z, chance)
        if tail.is_thin:
            shifts[:, 2], z_top = missing_tail_shift(z, chance, tail), max(z_top, STRETCHED_TOP)
    wrong_redshifts = WrongRedshifts(share, error, quantiles)
    failures = int(failed.sum())
    selection = None
    if deep.appended is not None:
        selection = selection_shifts(deep.flux, deep.flux_err, deep.appended, trained.model)
    return Assessment(
        proxies, wrong_redshifts, catalogs, placed, shifts, failures, tail, z_top, selection
    )


def _predictions(
    trained: TrainedModel, flux: FloatArray, known: BoolArray, start: int
) -> FloatArray:
    """Return the mean, median and 68% half-width of p(ln(1 + z)) for a block of galaxies.

    The shape is (3, galaxies). Only the mean is needed of those whose redshift is not `known`.
    """
    flux, known = flux[start : start + BLOCK_ROWS], known[start : start + BLOCK_ROWS]
    found = np.full((3, len(flux)), np.nan)
    photo_z = trained.photo_z(flux[known], start + np.flatnonzero(known))
    low, high, median = np.log1p([photo_z.quantile(level) for level in (*ONE_SIGMA, 0.5)])
    found[:, known] = photo_z.log_mean, median, (high - low) / 2
    found[0, ~known] = trained.model.outputs(flux[~known])[:, 0]
    return found


def _colour_bands(flux: FloatArray, flux_err: FloatArray) -> int:
    """Return the number of bands, or one if the galaxies differ by no more than their noise."""
    spread = np.ma.masked_invalid(flux).std(axis=0) / np.ma.masked_invalid(flux_err).mean(axis=0)
    return flux.shape[1] if np.any(spread.filled(0) > LEAST_SPREAD) else 1
