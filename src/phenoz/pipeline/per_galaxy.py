"""Learning what a run gives each galaxy from its own photometry: a photo-z, a bin, a gold weight.

The wide sample gets them from the finished model. An injection gets them from the model without
its deep galaxy, since a bin chosen with a galaxy's own redshift would look better than it is.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.gold import GoldMaps, train_gold
from phenoz.calibration.maps import typical_errors
from phenoz.calibration.photo_z import GalaxyBins, PhotoZQuality, photo_z_quality
from phenoz.calibration.redshift_model import TrainedModel, learn_redshifts
from phenoz.config.schema import Config
from phenoz.cosmology.best_bins import BestBins
from phenoz.cosmology.surveys import PlannedSurvey
from phenoz.errors import InputError
from phenoz.photometry import main_band
from phenoz.pipeline.deep import DeepSample
from phenoz.pipeline.forecasting import SLICED_ROWS, choose_bins
from phenoz.pipeline.reader import all_labels, with_gold, with_photo_z
from phenoz.pipeline.refusals import refuse_uncalibrated_bins
from phenoz.pipeline.wide import Subsample
from phenoz.results.per_galaxy import PerGalaxy
from phenoz.runtime.store import RunStage
from phenoz.runtime.workers import Workers
from phenoz.seeds import flux_hash, lowest_ranks, row_hash

#: Fewer galaxies with redshifts cannot teach a p(z).
MIN_REDSHIFTS = 20
TESTED_GALAXIES = 50_000


@dataclass(frozen=True, eq=False)
class TestedPhotoZ:
    """One injection of each of some galaxies with redshifts. Arrays have shape (galaxies,).

    Attributes
    ----------
    row
        Increasing: each one's row in the deep catalogue.
    z, median, level
        Its redshift and, out of fold, its photo-z and that redshift's level in its p(z).
    """

    row: IntArray
    z: FloatArray
    median: FloatArray
    level: FloatArray

    def quality(self, weight: FloatArray | None = None) -> PhotoZQuality:
        """Return their figures, with each one's `weight` or all alike."""
        weight = np.ones(len(self.z)) if weight is None else weight
        return photo_z_quality(self.z, self.median, self.level, weight)


@dataclass(frozen=True, eq=False)
class Samples:
    """The wide subsample and the deep sample, with their final labels and weights."""

    subsample: Subsample
    deep: DeepSample
    learnt: PerGalaxy
    tested: TestedPhotoZ | None
    best_bins: BestBins | None


def learn_per_galaxy(
    config: Config,
    subsample: Subsample,
    deep: DeepSample,
    given: PerGalaxy,
    survey: PlannedSurvey | None,
    run_stage: RunStage,
    workers: Workers,
) -> Samples:
    """Learn what the configuration asks for and no other run has `given`, and apply it."""
    rule, wide, injected = config.tomography, subsample.galaxies, deep.injections
    trained, bins, gold, tested, best = given.trained, given.bins, given.gold, None, None
    if config.writes_photo_z or config.spectra:
        number, z = flux_hash(deep.galaxies.flux)[injected.galaxy], deep.point[injected.galaxy]
        if trained is None:
            band = main_band(config.wide.bands, config.som.magnitude_band)
            sample = injected.flux, z, typical_errors(wide.flux_err), band, number
            trained = run_stage("photo_z", learn_photo_z, *sample, config.seed, workers=workers)
        rows = _one_with_redshift_each(deep)[:TESTED_GALAXIES]
        rows = rows[np.argsort(injected.galaxy[rows])]
        pdfs = trained.photo_z(injected.flux[rows], number[rows])
        place = deep.galaxies.row[injected.galaxy[rows]]
        tested = TestedPhotoZ(place, z[rows], pdfs.quantile(0.5), pdfs.level_of(z[rows]))
    if trained is not None and rule.by == "galaxy":
        if bins is None and rule.edges is None:
            median = with_photo_z(wide, trained.model.photo_z, None).z_photo
            assert median is not None and rule.n_bins is not None
            if rule.optimise and survey and tested:
                part = wide.take(lowest_ranks(wide.row, SLICED_ROWS, config.seed))
                best = run_stage(
                    "best_bins", choose_bins, survey, config.sample_kind.is_lens, rule.n_bins,
                    trained.model, (part.flux, part.weight), (tested.z, tested.median),
                    progress=workers.progress,
                )  # fmt: skip
            bins = GalaxyBins.from_shares(median, best.shares if best else np.ones(rule.n_bins))
        bins = bins or GalaxyBins(np.array(rule.edges))
        wide = with_photo_z(wide, trained.model.photo_z, bins)
        labels = all_labels(np.unique(wide.label[wide.weight > 0]).tolist(), rule)
        subsample = replace(subsample, galaxies=wide, labels=labels)
        deep = deep.with_injections(with_photo_z(injected, trained.photo_z, bins, number), labels)
    refuse_uncalibrated_bins(deep, config)
    if not config.gold:
        return Samples(subsample, deep, PerGalaxy(trained, bins), tested, best)

    if gold is None:
        known = deep.injections.take(_one_with_redshift_each(deep))
        parts = [
            (wide.take(wide.label == n), known.take(known.label == n)) for n in subsample.labels
        ]
        photometry = [[(each.flux, each.flux_err) for each in pair] for pair in parts]
        gold = run_stage(
            "gold",
            learn_gold,
            photometry,
            subsample.labels,
            config.wide.bands,
            config.seed,
            workers=workers,
        )
    subsample = replace(subsample, galaxies=with_gold(wide, gold))
    deep = deep.with_injections(with_gold(deep.injections, gold), subsample.labels)
    refuse_uncalibrated_bins(deep, config)
    return Samples(subsample, deep, PerGalaxy(trained, bins, gold), tested, best)


def learn_photo_z(
    flux: FloatArray,
    z: FloatArray,
    noise: FloatArray,
    band: int,
    galaxy: IntArray,
    seed: int,
    *,
    workers: Workers,
) -> TrainedModel:
    """Run `learn_redshifts` on the injections."""
    if (count := len(np.unique(galaxy[np.isfinite(z)]))) < MIN_REDSHIFTS:
        raise InputError(
            f"only {count} selected galaxies have a redshift and photometry of their own, and "
            f"learning p(z) takes at least {MIN_REDSHIFTS}. Check the redshift column and the cuts."
        )
    task = partial(learn_redshifts, flux, z, noise, band, galaxy=galaxy, seed=seed)
    return workers.run("Learning the photo-z", [task])[0]


def learn_gold(
    photometry: list[list[tuple[FloatArray, FloatArray]]],
    labels: list[int],
    bands: list[str],
    seed: int,
    *,
    workers: Workers,
) -> dict[str, GoldMaps]:
    """Train each label's gold maps on the `photometry` of its wide galaxies and its redshifts."""
    mapper = workers.mapper("Training the gold maps")
    return {
        str(label): train_gold(wide, spectra, bands=bands, seed=seed, label=label, map=mapper)
        for label, (wide, spectra) in zip(labels, photometry, strict=True)
    }


def _one_with_redshift_each(deep: DeepSample) -> IntArray:
    """Return an injection of each galaxy that has a redshift, in an order that looks random."""
    galaxy = deep.injections.galaxy
    rows = np.flatnonzero(np.isfinite(deep.point)[galaxy])
    rows = rows[np.unique(galaxy[rows], return_index=True)[1]]
    return rows[np.argsort(row_hash(deep.galaxies.row[galaxy[rows]], 0))]
