"""Refusing catalogues and maps that cannot belong together, before the long work starts."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.assessment import Assessment
from phenoz.calibration.direct import measure_overlap
from phenoz.calibration.likeness import brightness, largest_gap, measure_wrong_links, noise_ratio
from phenoz.calibration.map_pairs import MapPair
from phenoz.calibration.maps import typical_errors
from phenoz.calibration.piles import PILE_WIDTH, Pile, false_piles
from phenoz.calibration.redshifts import OUTLIER, merge, quality
from phenoz.calibration.wrong_redshifts import WrongShare
from phenoz.catalog import Galaxies
from phenoz.config.samples import DeepConfig, InjectionConfig
from phenoz.config.schema import Config
from phenoz.config.som import WeightsFile
from phenoz.diagnostics import Occupancy, mismatch
from phenoz.errors import InputError
from phenoz.photometry import band_places, main_band, to_luptitude
from phenoz.pipeline.deep import DeepSample
from phenoz.pipeline.injections import InjectedGalaxies
from phenoz.pipeline.inputs import Inputs, shared_bands
from phenoz.pipeline.reader import WideGalaxies, describe_label, require_bands
from phenoz.pipeline.wide import Subsample
from phenoz.runtime.store import RunStage
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks
from phenoz.som import check_fit

#: Errors off by the first factor are refused if the fluxes are off too, by the second always.
NOISE_FACTORS = (1.35, 2.5)
FLUX_FACTOR = 1.2
#: Kolmogorov-Smirnov distances in brightness: beyond noise in the weights, and plainly unlike.
SMALL_GAP, LARGE_GAP = 0.02, 0.15
#: Cuts on swapped colours keep other galaxies, so it is enough that a swap shrinks a gap by this.
PLAIN_SWAP = 0.5
COMPARED_ROWS, PLACED_ROWS = 200_000, 60_000
#: Cells differ by 200% where only one of two samples fills them.
HOPELESS_EXCESS, HOPELESS_SIGNIFICANCE = 1.1, 20.0
MIN_COLOURS = 20
#: The least share of the wide sample that spectra must resemble.
MIN_OVERLAP = 0.1
LINKED_ROWS = 20_000
MIN_DENSITIES = 10
#: A marker on up to this share of a catalogue may be a few stars, and is left to a check.
MAX_MARKED = 0.01


@dataclass(frozen=True, eq=False)
class Faults:
    """What a run refuses if it is gross, and otherwise prices in its checks.

    Attributes
    ----------
    piles, row
        Each redshift catalogue's false piles, among the deep galaxies that have these rows.
    links
        The injections that are tied to the wrong deep galaxy, if that was tested.
    """

    piles: list[list[Pile]]
    row: IntArray
    links: WrongShare | None


def find_faults(config: Config, deep: DeepSample, run_stage: RunStage, workers: Workers) -> Faults:
    """Look for false piles of redshifts, and for wrong links."""
    tested = deep.sources.z, deep.galaxies.flux, deep.noise
    piles = run_stage("piles", find_piles, *tested, workers=workers)
    linked = isinstance(config.injections, InjectionConfig) and config.injections.check_photometry
    return Faults(piles, deep.galaxies.row, _wrong_links(config, deep) if linked else None)


def find_piles(
    z: FloatArray, flux: FloatArray, noise: FloatArray, *, workers: Workers
) -> list[list[Pile]]:
    """Return the false piles of each catalogue, whose redshifts are a column of `z`."""
    return list(workers.mapper("Looking for false redshifts")(partial(_piles, flux, noise), z.T))


def _piles(flux: FloatArray, noise: FloatArray, z: FloatArray) -> list[Pile]:
    return list(false_piles(z, flux, noise))


def refuse_mismatch(
    config: Config, inputs: Inputs, wide: WideGalaxies, sample: DeepSample, faults: Faults
) -> None:
    """Raise `InputError` unless the deep sample can stand for the `wide` subsample."""
    _refuse_other_maps(inputs, wide, sample)
    for index, (z, piles) in enumerate(zip(sample.sources.z.T, faults.piles, strict=True)):
        _refuse_marker_redshifts(z, piles, config.calibrators.catalog_key(index))
    _refuse_misread_densities(sample, f"{config.calibrators.key}.redshift_pdf")
    injected = sample.injections
    injected = injected.take(lowest_ranks(injected.row, COMPARED_ROWS, config.seed))
    wide = wide.take(lowest_ranks(wide.row, COMPARED_ROWS, config.seed))
    if config.spectra:
        if config.spectra.check_photometry:
            _refuse_unlike_spectra(config.wide.bands, injected, wide)
        return
    if not isinstance(config.injections, InjectionConfig):
        declared = inputs.wide.catalog.zero_point is not None
        _refuse_unlike_deep(config, wide, sample.galaxies, injected, declared=declared)
        return
    if config.injections.check_photometry:
        require_bands(injected, config.wide.bands, key="injections")
        for refuse in (refuse_other_units, refuse_swapped_bands):
            refuse(injected, (wide.flux, wide.flux_err), config.wide.bands, key="injections")
    if faults.links is not None:
        _refuse_unrelated_links(faults.links)
    stated = (config.injections.times_injected, config.calibrators.times_injected)
    if stated == (None, None):
        _refuse_detections_only(injected, wide)


def refuse_uncalibrated_bins(sample: DeepSample, config: Config) -> None:
    """Raise `InputError` if a bin has no redshift. Call it after `refuse_mismatch`."""
    whose = "spectra" if config.spectra else "injections"
    lack = "spectrum" if config.spectra else "injection of a deep galaxy with a redshift"
    for number, subset in enumerate(sample.subsets, start=1):
        if not subset.redshifts.known.any():
            raise InputError(
                f"bin {number} ({describe_label(subset.label, config.tomography)}) has no {lack}. "
                f"Check that the {whose} have each band's right column, and the same column for "
                "the bins as the wide sample, or choose other edges.",
                key="tomography",
            )


def refuse_unrelated_redshifts(assessment: Assessment, deep: DeepConfig) -> None:
    """Raise `InputError` if the photometry predicts a catalogue little better than if shuffled."""
    keys = [deep.catalog_key(index) for index in range(len(deep.catalogs))] + [
        f"{deep.key}.redshift_pdf"
    ]
    for key, wrong in zip(keys, assessment.catalogs, strict=True):
        if wrong.unrelated:
            raise InputError(
                "its redshifts are unrelated to the colours of their galaxies: outliers are "
                f"{wrong.outliers:.0%} as common as if they were shuffled. Check that the column "
                "holds redshifts, and that any id or position means the same in both "
                "files.",
                key=key,
            )


def refuse_other_colours(subsample: Subsample, pairs: list[MapPair], seed: int) -> None:
    """Raise `InputError` if the injections and the wide sample lie in different parts of a map."""
    for label, pair in zip(subsample.labels, pairs, strict=True):
        wide, som = subsample.with_label(label), pair.wide_map.som
        wide = wide.take(lowest_ranks(wide.row, PLACED_ROWS // len(pairs), seed))
        cell = som.assign(wide.flux, wide.flux_err, device="cpu")
        sums = [np.bincount(cell, wide.weight**power, som.n_cells) * 1.0 for power in (1, 2)]
        if sums[0].any():
            refuse_other_cells(
                Occupancy.from_injections(pair.sample), Occupancy.from_sums(*sums), key="injections"
            )


def refuse_other_units(
    galaxies: Galaxies, wide: tuple[FloatArray, FloatArray], bands: list[str], *, key: str
) -> None:
    """Raise `InputError` unless `galaxies` have the units and depth of the `wide` photometry."""
    for index, band in enumerate(bands if len(galaxies) else []):
        flux, wide_flux = galaxies.flux[:, index], wide[0][:, index]
        seen, wide_seen = np.isfinite(flux).mean(), np.isfinite(wide_flux).mean()
        if abs(seen - wide_seen) > LARGE_GAP + 1 / np.sqrt(min(len(flux), len(wide_flux))):
            raise InputError(
                f"band {band} is observed for {seen:.0%} of these galaxies, and for "
                f"{wide_seen:.0%} of the wide sample. Check its columns, or leave the band out.",
                key=key,
            )
        noise = noise_ratio(flux, galaxies.flux_err[:, index], (wide_flux, wide[1][:, index]))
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


def refuse_other_cells(filled: Occupancy, wide: Occupancy, *, key: str) -> None:
    """Raise `InputError` if a catalogue fills other parts of a map than the `wide` sample."""
    unlike = mismatch(filled, wide, np.zeros((len(wide.share), 0)))
    if unlike.excess > HOPELESS_EXCESS and unlike.significance > HOPELESS_SIGNIFICANCE:
        raise InputError(
            f"these galaxies lie in other parts of the wide map than the wide sample does "
            f"(cells differ by {unlike.excess:.0%} beyond chance). Check that each band has the "
            "right column and zero point, and that both have the same selection. To go on as "
            "it is, set its check_photometry to false.",
            key=key,
        )


def refuse_swapped_bands(
    galaxies: Galaxies, wide: tuple[FloatArray, FloatArray], bands: list[str], *, key: str
) -> None:
    """Raise `InputError` if a colour is unlike the `wide` sample's, and its negative is like it."""
    noise = np.full(len(bands), np.nanmedian(wide[1]))  # One for all, so that a swap only negates.
    levels = [to_luptitude(flux, noise) for flux in (galaxies.flux[:PLACED_ROWS], wide[0])]
    swaps = []
    for first, second in combinations(range(len(bands)), 2):
        colours = (level[:, first] - level[:, second] for level in levels)
        own, other = (colour[np.isfinite(colour)] for colour in colours)
        if min(len(own), len(other)) < MIN_COLOURS:
            continue
        rest = np.ones(len(own)), other, np.ones(len(other))
        gap, chance = largest_gap(own, *rest), 2 / np.sqrt(min(len(own), len(other)))
        alike = np.clip(SMALL_GAP + chance, gap - PLAIN_SWAP, gap / 2)
        if gap > LARGE_GAP + chance and (negated := largest_gap(-own, *rest)) < alike:
            swaps.append((negated / gap, first, second))
    if swaps:
        _, first, second = min(swaps)
        raise InputError(
            f"bands {bands[first]} and {bands[second]} seem to be swapped: their "
            "colour is the opposite of the wide sample's. Check that each band has the right "
            "columns and zero point. To go on as it is, set its check_photometry to false.",
            key=key,
        )


def _refuse_unlike_spectra(bands: list[str], spectra: Galaxies, wide: Galaxies) -> None:
    """Raise `InputError` unless `spectra` have the `wide` sample's bands, depth and colours."""
    require_bands(spectra, bands, key="spectra")
    band = main_band(bands, None)
    overlap = measure_overlap(spectra.flux, wide.flux, typical_errors(wide.flux_err), band)
    if overlap.share < MIN_OVERLAP:
        worst = int(np.argmax(np.abs(overlap.offset) / overlap.scatter))
        words = ("bluer", "redder") if worst else ("brighter", "fainter")
        where = f"{bands[worst - 1]} - {bands[worst]}" if worst else bands[band]
        raise InputError(
            f"they hardly overlap the wide sample in {'colour' if worst else 'magnitude'}: only "
            f"{overlap.share:.0%} of the wide galaxies resemble any of them, and they are "
            f"{abs(overlap.offset[worst]):.2f} mag {words[int(overlap.offset[worst] > 0)]} in "
            f"{where}. Check that no bands are swapped, and each one's column and zero_point. If "
            "those are right, these spectra cannot calibrate this sample: add others, or cut it "
            "with wide.select.",
            key="spectra",
        )
    refuse_swapped_bands(spectra, (wide.flux, wide.flux_err), bands, key="spectra")
    for name, flux, flux_err, *survey in zip(
        bands, spectra.flux.T, spectra.flux_err.T, wide.flux.T, wide.flux_err.T, strict=True
    ):
        if (ratio := noise_ratio(flux, flux_err, (survey[0], survey[1]))) > NOISE_FACTORS[1]:
            raise InputError(
                f"in band {name} their errors are {ratio:.3g} times the wide sample's, so they "
                "would scatter between bins far more than it does. Check each catalogue's "
                "zero_point, or leave that band out of wide.bands.",
                key="spectra",
            )


def _refuse_detections_only(galaxies: InjectedGalaxies, wide: Galaxies) -> None:
    noise = typical_errors(wide.flux_err)
    own, other = brightness(galaxies.flux, noise), brightness(wide.flux, noise)
    by_rows = largest_gap(own, galaxies.weight, other, wide.weight)
    equal = largest_gap(own, galaxies.weight * galaxies.times, other, wide.weight)
    if by_rows > max(2 * equal, equal + SMALL_GAP):
        raise InputError(
            "the file seems to hold only detections, so its rows do not count how "
            "often each galaxy was injected. Set injections.times_injected to a column of that "
            "count, or to one number if it is the same for all.",
            key="injections",
        )


def _refuse_unlike_deep(
    config: Config, wide: Galaxies, deep: Galaxies, galaxies: Galaxies, *, declared: bool
) -> None:
    noise = typical_errors(wide.flux_err)
    gap = largest_gap(
        brightness(galaxies.flux, noise),
        np.ones(len(galaxies)),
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


def _wrong_links(config: Config, sample: DeepSample) -> WrongShare:
    """Return `measure_wrong_links` for a fair part of the injections."""
    injected = sample.injections
    injected = injected.take(lowest_ranks(injected.row, LINKED_ROWS, config.seed))
    noise, deep_flux = typical_errors(injected.flux_err), sample.galaxies.flux[injected.galaxy]
    shared = band_places(sample.bands, config.wide.bands)
    same_bands = len(shared) == len(noise)
    deep_flux = deep_flux[:, shared] if same_bands else deep_flux
    return measure_wrong_links(injected.flux, noise, deep_flux, same_bands=same_bands)


def _refuse_unrelated_links(links: WrongShare) -> None:
    if links.unrelated:
        raise InputError(
            "the injections' fluxes are unrelated to their deep galaxies': outliers are "
            f"{links.outliers:.0%} as common as if they were shuffled. Check that deep_id and "
            "deep.id number the galaxies in the same way.",
            key="injections.deep_id",
        )


def describe_pile(pile: Pile, z: FloatArray, section: str) -> tuple[str, str]:
    """Return what is wrong with a `pile` among the `z` of a `section`, and what to do."""
    where = "exactly" if pile.exact else f"within {PILE_WIDTH / 2:g} of"
    why = "the highest, as if clipped" if pile.clipped else "which their colours do not bear out"
    remedy = f"list the catalogue under {section}.redshift with a select that rejects them"
    if pile.exact:
        remedy = f"set {section}.missing to [{pile.value:g}]"
    stars = f" If they are stars, leave them out with {section}.select."
    return (
        f"{pile.members.sum():,} of {np.isfinite(z).sum():,} redshifts are {where} "
        f"{pile.value:g}, {why}.",
        f"If they failed, {remedy}, and mark them with targeted.{stars * (not pile.clipped)}",
    )


def _refuse_marker_redshifts(z: FloatArray, piles: list[Pile], key: str) -> None:
    """Raise `InputError` if one value, exactly or all but, stands in for many unknown redshifts."""
    for pile in piles:
        if not pile.clipped and pile.members.sum() > MAX_MARKED * np.isfinite(z).sum():
            raise InputError(" ".join(describe_pile(pile, z, key.partition(".")[0])), key=key)


def _refuse_misread_densities(deep: DeepSample, key: str) -> None:
    """Raise `InputError` if whole p(z) lie far from the same galaxies' point redshifts."""
    point = merge(deep.sources.z)[0]
    for subset in deep.subsets:
        whole = subset.source == len(deep.catalog_counts)
        compared = quality(subset.redshifts.moment(1)[whole], point[subset.galaxies[whole]])
        if compared and compared.matches >= MIN_DENSITIES and abs(compared.bias) > OUTLIER:
            raise InputError(
                f"the means of these p(z) are off from their galaxies' point redshifts by "
                f"{compared.bias:+.2f} (1 + z). Their entries must be evenly spaced in z, from "
                "one end of z_range to the other.",
                key=key,
            )


def _refuse_other_maps(inputs: Inputs, wide: WideGalaxies, sample: DeepSample) -> None:
    """Raise `InputError` unless each imported map fits the galaxies that it will serve."""
    subsets = {subset.label: subset for subset in sample.subsets}
    for role, catalog in (("wide", inputs.wide.catalog), ("deep", inputs.deep.catalog)):
        files = [each.settings for each in inputs.imported_maps if each.role == role]
        _require_match(role, files, catalog.zero_point, list(subsets))
    for imported in inputs.imported_maps:
        served: Galaxies = wide if imported.role == "wide" else sample.galaxies
        if (label := imported.settings.bin) is not None:
            is_wide = imported.role == "wide"
            served = served.take(wide.label == label if is_wide else subsets[label].galaxies)
        try:
            if imported.settings.check_fit:
                check_fit(imported.som, served.flux, served.flux_err)
        except InputError as error:
            raise InputError(
                f"{imported.settings.title}: {error} If these are right, it was trained on other "
                "galaxies: leave it out to train a new one, or set its check_fit to false.",
                key=f"som.weights.{imported.role}",
            ) from error


def _require_match(
    role: str, files: list[WeightsFile], zero_point: float | None, labels: list[int]
) -> None:
    bins = sorted(file.bin for file in files if file.bin is not None)
    if bins and bins != labels:
        raise InputError(
            f"these maps are for bins {bins}, and the run has {labels}. "
            "Give one map for each, or a single one with no bin.",
            key=f"som.weights.{role}",
        )
    for file in files:
        if file.zero_point is None and file.is_ours:
            continue  # A run's maps are in the unit that every run converts to.
        if (file.zero_point is None) != (zero_point is None):
            absent = role if zero_point is None else f"som.weights.{role}"
            raise InputError(
                f"this is needed to put {file.title} and the {role} "
                "catalogue in one unit, since the other's zero point is known",
                key=f"{absent}.zero_point",
            )
