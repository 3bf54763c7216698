"""A run's checks: what each looks for, its limit, and a message that stands by itself.

The science gives the figures, and here they are judged. A check that cannot be made, or that speaks
only when something is wrong, gives no outcome. `Pricing` says how far each fault could move a mean.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration.failed_redshifts import COUNTED, DESERT
from phenoz.calibration.labels import compare_labels
from phenoz.calibration.map_pairs import CalibratedPair, stacked_nz
from phenoz.calibration.maps import MAX_UNCOVERED
from phenoz.calibration.postprocessing import Postprocessing
from phenoz.calibration.recipes import SampleKind
from phenoz.calibration.redshifts import merge, quality
from phenoz.catalog import Catalog, RowCounts
from phenoz.clustering.posterior import Clustered
from phenoz.config.options import ModesConfig
from phenoz.config.samples import DeepConfig, InjectionConfig
from phenoz.config.schema import Config
from phenoz.diagnostics import Diagnosis, Mismatch
from phenoz.nz import Ensemble
from phenoz.pipeline.blending import blending_checks
from phenoz.pipeline.compress import ModesResult, modes_mean_error
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.offsets import offset_check
from phenoz.pipeline.pricing import NOMINAL_ERROR, Pricing
from phenoz.pipeline.reader import STEPS
from phenoz.pipeline.refusals import PLACED_ROWS, describe_pile
from phenoz.pipeline.stages import Estimate, FinalNz
from phenoz.pipeline.wide import BinnedSample, WeightSums
from phenoz.results.summary import Check
from phenoz.seeds import lowest_ranks
from phenoz.uncertainty.redshift_bias import ASSUMED_SCATTER
from phenoz.uncertainty.terms import ErrorSource

#: The errors hold uncalibrated weight up to this share of a bin, and no more.
MAX_UNCALIBRATED = 0.5
#: Past this share, wrong redshifts are a fault of the file, and unlike the right ones.
MAX_WRONG = 0.04
#: Blends may leave this share of the injections unlike their deep galaxies.
MAX_BLENDED = 0.02
MAX_UNMATCHED = 0.05
MAX_WEIGHT_SCATTER = 0.1
MIN_COMPARED = 30
#: Against spectra, over 1 + z. Catalogues fit to calibrate with are well inside these.
MAX_BIAS, MAX_OUTLIERS = 0.02, 0.12
MAX_STAR_SHARE, MIN_STAR_SAMPLE = 0.2, 10_000
#: A difference between cells matters if it is this large beyond chance, and this significant.
MAX_EXCESS, MIN_SIGNIFICANCE = 0.1, 8.0
#: An offset within cells matters from this share of the scatter there.
MAX_OFFSET = 0.05
#: Halves differ if they are this many errors apart, and further than `NOMINAL_ERROR`.
MAX_PULL = 4.0
SPLITS = {"field": "by field", "position": "on the sky", "random": "at random"}
MIN_P_VALUE, MAX_TENSION, MIN_BIAS = 0.001, 3.5, 0.4
#: The share of the error on a mean that the modes should hold.
MIN_HELD = 0.5


def run_checks(
    config: Config, inputs: Inputs, estimate: Estimate, diagnoses: list[Diagnosis], final: FinalNz
) -> list[Check]:
    """Return the outcome of every check that applies, in the order in which they are shown."""
    pairs, deep, wide = estimate.pairs, estimate.deep, estimate.wide
    of_bin = [f" of bin {n + 1}" * config.tomography.own_maps for n in range(len(pairs))]
    errors = final.uncertainty
    pricing = (
        Pricing(estimate.nz, errors.ensemble, errors.budget) if errors else Pricing(estimate.nz)
    )
    checks = [
        _uncalibrated_weight(pairs, pricing),
        _wrong_redshifts(config, estimate, pricing),
        _failed_redshifts(config, estimate, pricing),
        _wrong_links(estimate, pricing),
        _unmatched_injections(deep.injections.counts, pricing),
        _unweighted_injections(config, wide.sums.cells, pricing),
        None
        if inputs.injections
        else _unfollowed_cuts(inputs.wide.catalog, wide.sums.counts, pricing),
        _unlike_column(config, estimate, pricing),
        _redshift_feature(pairs, pricing),
    ]
    for index, catalog in enumerate(config.calibrators.catalogs):
        checks += _redshift_piles(config.calibrators, index, estimate, pricing)
        checks += [
            Check("redshift_catalogs", False, f'The redshift catalogue "{catalog.title}" {fault}')
            for fault in _catalog_faults(estimate, index, pricing)
        ]
    if config.selection.stars is not None:
        checks += [Check("star_cut", False, message) for message in _star_faults(wide)]
    checks += [
        None if config.spectra else _occupancy(diagnoses, of_bin, pricing),
        _resemblance(pairs, diagnoses, deep.bands, of_bin, pricing),
        offset_check(config, estimate.offsets, pricing),
        _halves(diagnoses, pricing),
        _pile_up(config.calibration.postprocessing, estimate, Pricing(final.nz, final.ensemble)),
    ]
    for index, column in enumerate(config.wide.regions):
        checks.append(
            _region(column, index, wide, diagnoses, of_bin, pricing, bool(config.spectra))
        )
    if final.clustered and errors:
        checks += clustering_checks(errors.ensemble, final.clustered)
    if final.blended and inputs.simulations:
        checks += blending_checks(final.blended, inputs.simulations.nz)
    if final.compressed and final.ensemble and config.modes:
        checks.append(_modes(final.compressed, config.modes, final.ensemble, config.sample_kind))
    return [check for check in checks if check]


def clustering_checks(before: Ensemble, clustered: Clustered) -> list[Check]:
    """Return whether the model fits the cross-correlations, and whether photometry agrees."""
    fit = min(clustered.fits, key=lambda fit: fit.p_value)
    whose = f"bin {fit.bins[0]}, the worst" if len(clustered.fits) > 1 else "all bins"
    figures = f"χ² = {fit.chi2:.1f} for the {fit.points} points of {whose} (p = {fit.p_value:.2g})"
    fits = fit.p_value >= MIN_P_VALUE
    shift = clustered.ensemble.summary_mean[0] - before.summary_mean[0]
    priced = Pricing(clustered.nz, clustered.ensemble).moves(shift, "Clustering moves")
    fit_message = (
        f"The model fits the cross-correlations: {figures}."
        if fits
        else f"The model does not fit the cross-correlations: {figures}. The n(z) after "
        "clustering, and its errors, cannot be trusted. Check the scales and the covariance, or "
        "allow more in clustering.systematics."
    )
    tension = np.abs(clustered.tension(before))
    moved = f"Clustering moves the mean of bin {tension.argmax() + 1} by {tension.max():.1f} times"
    agree = bool(tension.max() <= MAX_TENSION)
    tension_message = f"{moved} the amount that the errors expect" + (
        ", and no bin by more."
        if agree
        else ". Photometry and clustering disagree, so one of them has a fault that the errors "
        "do not hold."
    )
    return [
        Check("clustering_fit", fits, fit_message + priced),
        Check("clustering_tension", agree, tension_message),
        *_bias_check(clustered.bias[0], clustered.bias[1], priced),
    ]


def _dilution(estimate: Estimate, share: float | FloatArray) -> FloatArray:
    """Return how far the means have moved, if a `share` of the redshifts are random galaxies'."""
    return share / np.maximum(1 - share, 0.1) * (np.nanmean(estimate.deep.point) - estimate.nz.mean)


def _uncalibrated_weight(pairs: list[CalibratedPair], pricing: Pricing) -> Check:
    share = np.concatenate([pair.calibration.uncalibrated_fraction for pair in pairs])
    worst, dropped = int(share.argmax()), pairs[0].estimator.drops_uncalibrated
    held = (
        "" if dropped or share[worst] > MAX_UNCALIBRATED else pricing.held(ErrorSource.UNCALIBRATED)
    )
    priced = held or pricing.misweighted(share)
    if share[worst] < MAX_UNCOVERED:
        message = f"At most {share[worst]:.2%} of any bin's weight has no redshifts of its own."
        return Check("uncalibrated_weight", True, message + priced)
    fate = "is left out of n(z)" if dropped else "takes the nearest cells' redshifts"
    message = (
        f"{share[worst]:.1%} of bin {worst + 1}'s weight is fainter than the redshifts reach, or "
        f"in cells without them, which summary.json lists. It {fate}."
    )
    advice = "" if held else " Add redshifts, or cut the sample."
    return Check("uncalibrated_weight", bool(held), message + priced + advice)


def _wrong_redshifts(config: Config, estimate: Estimate, pricing: Pricing) -> Check | None:
    deep, measured = config.calibrators, estimate.pairs[0].assessment.catalogs
    stated = [(f'"{each.title}"', each.wrong_fraction) for each in deep.catalogs]
    stated.append((f"{deep.key}.redshift_pdf", deep.wrong_fraction))
    tested = [index for index, each in enumerate(measured) if each.outliers is not None]
    if not tested:
        return None
    index = max(tested, key=lambda index: (measured[index].least, measured[index].share))
    wrong, (title, fraction) = measured[index], stated[index]
    weight = estimate.deep.share_of(estimate.pairs, index)
    priced = pricing.moves(_dilution(estimate, weight * wrong.share))
    message = (
        f"In {title}, {wrong.share:.1%} ± {wrong.error:.1%} of the redshifts are ruled out by "
        "their galaxies' photometry" + ", the most of any catalogue" * (len(tested) > 1)
    )
    if wrong.least > MAX_WRONG + (fraction or 0):
        return Check(
            "wrong_redshifts",
            False,
            f"{message}. That is too many for a correction to be trusted.{priced} Check its "
            "column and its matching, and select only secure redshifts of galaxies.",
        )
    if config.calibration.recipe.trust_redshifts:
        return Check(
            "wrong_redshifts", wrong.least == 0, f"{message}. None is corrected for.{priced}"
        )
    if fraction is not None:
        priced = pricing.moves(
            _dilution(estimate, weight * abs(wrong.share - fraction)), "The difference could move"
        )
        return Check(
            "wrong_redshifts", True, f"{message}. The stated {fraction:.1%} is used.{priced}"
        )
    priced = pricing.held(ErrorSource.WRONG_REDSHIFTS) or pricing.moves(
        _dilution(estimate, weight * wrong.error), "What remains could move"
    )
    return Check("wrong_redshifts", True, f"{message}. The n(z) is corrected for them.{priced}")


def _wrong_links(estimate: Estimate, pricing: Pricing) -> Check | None:
    if (links := estimate.faults.links) is None or links.least <= MAX_BLENDED:
        return None
    shift = _dilution(estimate, links.share)
    return Check(
        "wrong_links",
        bool(pricing.sigmas(shift).max() <= 1),
        f"{links.share:.1%} ± {links.error:.1%} of the injections have fluxes that their deep "
        f"galaxies' rule out.{pricing.moves(shift)} Check that deep_id and deep.id number the "
        "galaxies in the same way. If blends are the cause, set injections.check_photometry to "
        "false.",
    )


def _redshift_piles(
    section: DeepConfig, index: int, estimate: Estimate, pricing: Pricing
) -> Iterator[Check]:
    deep, z = estimate.deep, estimate.deep.sources.z[:, index]
    for found in estimate.faults.piles[index]:
        # Bins by galaxy and gold weights may since have dropped some of the galaxies.
        members = np.isin(deep.galaxies.row, estimate.faults.row[found.members]) & np.isfinite(z)
        if not members.any():
            continue
        pile = replace(found, members=members)
        shift = deep.share_of(estimate.pairs, index, pile.members) * (pile.likely - pile.value)
        fault, advice = describe_pile(pile, z, section.key)
        message = f'In "{section.catalogs[index].title}", {fault}{pricing.moves(shift)} {advice}'
        yield Check("redshift_piles", bool(pricing.sigmas(shift).max() <= 1), message)


def _failed_redshifts(config: Config, estimate: Estimate, pricing: Pricing) -> Check | None:
    assessment = estimate.pairs[0].assessment
    sentences, tail = [], assessment.tail
    if assessment.failures:
        sentences.append(f"{assessment.failures:,} targets have no redshift.")
    if thin := tail is not None and tail.is_thin:
        sentences.append(
            f"Only {tail.observed:,} redshifts lie past z = {COUNTED}, where galaxies of these "
            f"magnitudes would give about {tail.expected:,.0f}, so the means may be too low. Add "
            "near-infrared spectra or many-band photo-z, or mark the failures with targeted. If "
            "the sample truly has no such tail, set complete: true."
        )
    if not sentences:
        return None
    missing = assessment.failures + (tail.expected - tail.observed if tail and thin else 0)
    share = missing / (missing + np.isfinite(estimate.deep.point).sum())
    shift = share * np.maximum(DESERT - estimate.nz.mean, estimate.nz.sigma68)
    rough = pricing.moves(shift, "Roughly, this could move")
    if config.calibration.recipe.trust_redshifts:
        sentences.append("This estimator makes no allowance for that.")
        return Check("failed_redshifts", False, " ".join(sentences) + rough)
    if assessment.z_top and assessment.failures:
        sentences.insert(1, "The estimate puts some of them beyond the spectra's range.")
    held = pricing.held(ErrorSource.FAILED_REDSHIFTS)
    return Check("failed_redshifts", bool(held or not thin), " ".join(sentences) + (held or rough))


def _unmatched_injections(counts: RowCounts, pricing: Pricing) -> Check | None:
    unmatched = counts.dropped.get("no_deep_galaxy", 0)
    if unmatched <= MAX_UNMATCHED * (counts.used + unmatched):
        return None
    return Check(
        "unmatched_injections",
        False,
        f"{unmatched:,} of {counts.used + unmatched:,} selected injections have no usable deep "
        "galaxy. n(z) holds only if the deep galaxies that remain are a fair sample."
        + pricing.misweighted(unmatched / (counts.used + unmatched)),
    )


def _unweighted_injections(config: Config, sums: WeightSums, pricing: Pricing) -> Check | None:
    real = [config.injections] if isinstance(config.injections, InjectionConfig) else []
    weighted = real and any(each.weight or each.response for each in (*real, config.calibrators))
    if weighted or config.spectra or not (config.wide.weight or config.wide.response):
        return None
    between_cells = ratio(sums.weight.total**2, sums.count.total).sum()
    scatter = np.sqrt(max(sums.weight_squared.total.sum() / between_cells - 1, 0))
    if scatter < MAX_WEIGHT_SCATTER:
        return None
    return Check(
        "unweighted_injections",
        False,
        f"The wide weights vary by {scatter:.0%} within cells, and the injections have none. "
        "n(z) holds only if the weights do not depend on redshift at fixed photometry."
        + pricing.misweighted(scatter),
    )


def _unfollowed_cuts(catalog: Catalog, counts: RowCounts, pricing: Pricing) -> Check | None:
    """Only synthesized injections need this."""
    selection = catalog.table.selection()
    fluxes = {name.lower() for name in catalog.photometry_columns}
    others = [
        name for name in (selection.columns if selection else ()) if name.lower() not in fluxes
    ]
    if not others:
        return None
    cut = counts.dropped.get("not_selected", 0)
    return Check(
        "unfollowed_cuts",
        False,
        f"wide.select uses {', '.join(others)}, which synthesized injections lack. n(z) holds only "
        "if that cut does not depend on redshift at fixed photometry."
        + pricing.misweighted(cut / (cut + counts.used)),
    )


def _unlike_column(config: Config, estimate: Estimate, pricing: Pricing) -> Check | None:
    if not (rule := config.tomography).by_column:
        return None
    own, wide = estimate.deep.injections, estimate.subsample.galaxies
    z, first = estimate.deep.point[own.galaxy], estimate.subsample.labels[0]
    own, z = own.take(np.isfinite(z)), z[np.isfinite(z)]
    wide = estimate.wide.maps.within(wide.take(lowest_ranks(wide.row, PLACED_ROWS, config.seed)))
    test = compare_labels(
        (own.flux, own.label - first, z), (wide.flux, wide.label - first), estimate.subsample.noise
    )
    suspect = not rule.out_of_fold and config.wide.truth != rule.column
    if test.excess:
        fault = (
            f"{test.excess:.0%} more of them are in another bin than wide galaxies of the same "
            "photometry, so it may have been trained on them, or come from deeper photometry."
        ) + pricing.misweighted(test.excess)
    elif suspect and test.exact:
        fault = "it puts every one in the bin of its redshift, so it may be that redshift."
    elif suspect and test.too_good and pricing.sigmas(test.shift).max() > 1:
        fault = (
            "its bins fit the redshifts better than the photometry allows, so it may have been "
            f"trained on them.{pricing.moves(test.shift)} If it only used more than wide.bands, "
            "set tomography.out_of_fold."
        )
    else:
        return None
    return Check(
        "unlike_column",
        False,
        f"{rule.column} is not the same photo-z for the galaxies with redshifts: {fault} Make it "
        "for them as for the wide sample, without their redshifts, or use tomography.by: galaxy.",
    )


def _redshift_feature(pairs: list[CalibratedPair], pricing: Pricing) -> Check | None:
    if pairs[0].deep_map.with_redshift is None:
        return None
    if all(pair.deep.redshifts.known.all() for pair in pairs):
        return None
    return Check(
        "redshift_feature",
        False,
        "som.deep.redshift_in: assignment places galaxies with redshifts by another rule than "
        "the rest, so they do not stand for their cells, and n(z) is biased."
        + pricing.misweighted(np.array([1 - pair.deep.redshifts.known.mean() for pair in pairs])),
    )


def _catalog_faults(estimate: Estimate, index: int, pricing: Pricing) -> Iterator[str]:
    sample, weight = estimate.deep, estimate.deep.share_of(estimate.pairs, index)
    if sample.catalog_counts[index].used == 0:
        yield "gives no redshift within its limits by field, magnitude and bin."
        return
    if not any(np.any(subset.source == index) for subset in sample.subsets):
        return
    if (bias_map := sample.sources.bias_maps[index]) and not bias_map.measured:
        yield (
            "shares too few galaxies with spectra for its bias to be measured. The errors assume "
            f"that it is within {ASSUMED_SCATTER:g} (1 + z)."
            + pricing.moves(weight * ASSUMED_SCATTER * (1 + estimate.nz.mean))
        )
    z = sample.sources.z[:, index]
    others = sample.sources.is_spectroscopic & (np.arange(len(sample.catalog_counts)) != index)
    compared = quality(z, merge(sample.sources.z, others)[0])
    if not compared or compared.matches < MIN_COMPARED:
        return
    if abs(compared.bias) > MAX_BIAS or compared.outlier_rate > MAX_OUTLIERS:
        shift = weight * abs(compared.bias) * (1 + estimate.nz.mean)
        shift += np.abs(_dilution(estimate, weight * compared.outlier_rate))
        yield (
            f"disagrees with the spectra of {compared.matches:,} of its galaxies: its bias is "
            f"{compared.bias:+.3f} (1 + z), with {compared.outlier_rate:.0%} outliers. One of "
            f"them is wrong.{pricing.moves(shift)} Check their columns, and select only secure "
            "spectra."
        )


def _star_faults(wide: BinnedSample) -> Iterator[str]:
    removed = wide.sums.removed[STEPS.index("star_cut"), wide.maps.labels]
    kept = wide.by_bin(wide.sums.cells.count)
    share = removed / (removed + kept)
    advice = "Check that w1_mag is an AB magnitude (Vega + 2.699), and the lines."
    if share.max() > MAX_STAR_SHARE:
        yield f"The star cut removes {share.max():.0%} of bin {share.argmax() + 1}. {advice}"
    elif not removed.any() and kept.sum() >= MIN_STAR_SAMPLE:
        yield f"The star cut removes nothing. {advice}"


def _differs(mismatch: Mismatch) -> bool:
    return mismatch.excess > MAX_EXCESS and mismatch.significance > MIN_SIGNIFICANCE


def _occupancy(diagnoses: list[Diagnosis], of_bin: list[str], pricing: Pricing) -> Check:
    mismatches = [diagnosis.occupancy for diagnosis in diagnoses]
    worst = max(
        range(len(mismatches)), key=lambda n: (_differs(mismatches[n]), mismatches[n].excess)
    )
    if not _differs(mismatches[worst]):
        return Check("occupancy", True, "The injections fill the wide map as the wide sample does.")
    priced = pricing.misweighted(np.array([each.excess * _differs(each) for each in mismatches]))
    return Check(
        "occupancy",
        False,
        f"The injections do not fill the wide map{of_bin[worst]} as the wide sample does: cells "
        f"differ by {mismatches[worst].excess:.0%} beyond shot noise and sample variance.{priced} "
        "Check that both have the same selection, weights, depth and zero points.",
    )


def _resemblance(
    pairs: list[CalibratedPair],
    diagnoses: list[Diagnosis],
    bands: Sequence[str],
    of_bin: list[str],
    pricing: Pricing,
) -> Check:
    tests = [pair.resemblance for pair in pairs]
    sizes = np.array(
        [
            (each.weight is not None) * np.abs(each.offset) / each.scatter.clip(1e-9)
            for each in tests
        ]
    )
    worst, feature = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
    if sizes.max() <= MAX_OFFSET:
        message = "Galaxies with redshifts resemble the rest of their cells."
        return Check("redshift_sample", True, message)

    offset = tests[worst].offset[feature]
    if feature:
        how = f"{'redder' if offset > 0 else 'bluer'} in {bands[feature - 1]} - {bands[feature]}"
    else:
        how = "fainter" if offset > 0 else "brighter"
    shifts = np.concatenate([diagnosis.reweighting_shift for diagnosis in diagnoses])
    largest = int(np.abs(shifts).argmax())
    reweighted = pairs[worst].sample.reweighting is not None
    remedy = "They were reweighted, which leaves" if reweighted else ""
    message = (
        f"Galaxies with redshifts are {abs(offset):.3f} mag {how} than the rest of their "
        f"cells{of_bin[worst]}. {remedy or 'Reweighting is off. It would leave'} "
        f"{abs(tests[worst].offset_after[feature]):.3f} mag, with means moved by up to "
        f"{shifts[largest]:+.4f} (bin {largest + 1})."
    )
    held = pricing.held(ErrorSource.REWEIGHTING) if reweighted else ""
    return Check("redshift_sample", bool(held), message + (held or pricing.moves(shifts)))


def _halves(diagnoses: list[Diagnosis], pricing: Pricing) -> Check | None:
    tests = {
        index: diagnosis.halves for index, diagnosis in enumerate(diagnoses) if diagnosis.halves
    }
    if not tests:
        return None
    bins = [
        (index + n + 1, test.split) for index, test in tests.items() for n in range(len(test.own))
    ]
    own, other, error = np.hstack([[test.own, test.other, test.error] for test in tests.values()])
    difference = np.nan_to_num(other - own)
    limit = np.fmax(MAX_PULL * error, NOMINAL_ERROR * (1 + np.nan_to_num(own)))
    worst = int(np.argmax(np.abs(difference) / limit))
    differs, (number, split) = bool(abs(difference[worst]) > limit[worst]), bins[worst]
    verdict = "does not calibrate" if differs else "calibrates"
    shift = np.zeros(pricing.nz.n_bins)
    shift[[number - 1 for number, _ in bins]] = difference / 2
    priced = pricing.moves(shift, "Leaving out either half could move")
    remedy = f"{priced} Check each field's zero points and redshift catalogues." * differs
    return Check(
        "halves",
        not differs,
        f"One half of the deep sample, split {SPLITS[split]}, {verdict} the other. The means "
        f"differ most in bin {number}, by {difference[worst]:+.4f} ± {error[worst]:.4f}.{remedy}",
    )


def _pile_up(finish: Postprocessing, estimate: Estimate, pricing: Pricing) -> Check | None:
    if finish.z_max is None:
        return None
    fall = finish.smoothed(stacked_nz(estimate.pairs)).mean - estimate.nz.mean
    passed = bool(pricing.sigmas(fall).max() <= 1)
    message = pricing.moves(fall, f"Piling the tail at calibration.z_max = {finish.z_max:g} lowers")
    return Check(
        "z_max", passed, message.lstrip() + " Raise z_max, or leave it out." * (not passed)
    )


def _region(
    column: str,
    index: int,
    wide: BinnedSample,
    diagnoses: list[Diagnosis],
    of_bin: list[str],
    pricing: Pricing,
    direct: bool,
) -> Check:
    """A `direct` run has no injections to say how a region should look, so it only reports."""
    names = wide.regions[index].names
    counts = wide.by_region(wide.sums.regions[index].count)
    if counts.any(axis=1).sum() < 2:
        return Check(
            "regions", False, f"{column} does not split the survey: all galaxies share one value."
        )
    unlike = [
        (estimate.mismatch.excess, name, number, estimate.own_injections)
        for number, diagnosis in enumerate(diagnoses)
        for name, estimate in zip(names, diagnosis.regions[index], strict=True)
        if estimate and _differs(estimate.mismatch)
    ]
    if not unlike:
        return Check("regions", True, f"No region of {column} has unexpected colours.")
    excess, name, number, own = max(unlike)
    cause = "its own injections predict" if own else "the whole survey does"
    share = excess * counts[list(names).index(name)].sum() / counts.sum()
    priced = pricing.misweighted(share * (np.arange(len(diagnoses)) == number))
    remedy = "" if own else " If depth is the cause, give the injections that column too."
    remedy = " Another depth alone would do that." if direct else remedy
    return Check(
        "regions",
        direct,
        f'The region "{name}" of {column} fills the wide map{of_bin[number]} otherwise '
        f"than {cause}: cells differ by {excess:.0%} beyond chance.{priced} Check its zero "
        f"points and selection.{remedy}",
    )


def _bias_check(bias: FloatArray, error: FloatArray, priced: str) -> list[Check]:
    worst = int(np.argmin(bias + 3 * error))
    if bias[worst] + 3 * error[worst] >= MIN_BIAS:
        return []
    message = (
        f"The cross-correlations give bin {worst + 1} a bias of {bias[worst]:.2f} ± "
        f"{error[worst]:.2f}, which no galaxies have. Check the positions, the order of the bins "
        "and the sign of w: the n(z) after clustering cannot be trusted."
    )
    return [Check("clustering_bias", False, message + priced)]


def _modes(
    result: ModesResult, settings: ModesConfig, ensemble: Ensemble, sample: SampleKind
) -> Check:
    if (compression := result.compression) is None:
        return Check("modes", False, f"There are no modes: {result.description}.")
    curve, limit = compression.discarded, settings.max_chi2
    kind, values = ("linear", curve.linear) if curve.true is None else ("true", curve.true)
    chi2 = float(values[curve.counts.tolist().index(compression.count)])
    kept = f"{compression.count} {'in all' if compression.modes.joint else 'for each bin'}"
    message = f"The modes ({kept}) discard a {kind} χ² of {chi2:.3g} in {result.description}."
    if chi2 >= limit:
        chosen = settings.count or (compression.reached and settings.criterion == "linear")
        cause = "Keep more modes" if chosen else "No number of modes tried does better"
        message += f" That is over {limit:g}. {cause}; the ensemble's own draws lose nothing."
    if unknown := sample.is_lens and kind == "linear":
        message += " For lenses the true χ² can be 100 times more; modes.data measures it."
    passed = chi2 < limit and not unknown
    held = modes_mean_error(compression.modes) / (ensemble.summary_err[0] + 1e-12)
    if held.min() >= MIN_HELD:
        return Check("modes", passed, message)
    message += f" They hold only {held.min():.0%} of the error on bin {held.argmin() + 1}'s mean z"
    if settings.jacobian:  # With a user's own Jacobian, this may be a slip.
        advice = ". Check that the Jacobian is per unit of probability in each interval."
        return Check("modes", False, message + advice)
    advice = ", as that analysis cannot see the rest. A more precise one needs its own modes."
    return Check("modes", passed, message + advice)
