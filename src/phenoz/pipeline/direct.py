"""A direct run's calibration sample: the spectra, followed by a fair part of the wide sample."""

from dataclasses import replace

import numpy as np

from phenoz.calibration.direct import with_survey_gaps, with_survey_noise
from phenoz.calibration.redshifts import NO_CATALOG
from phenoz.catalog import Galaxies, RowCounts
from phenoz.photometry import to_magnitude
from phenoz.pipeline.areas import measure_patches
from phenoz.pipeline.deep import BinSubset, DeepSample
from phenoz.pipeline.injections import InjectedGalaxies
from phenoz.pipeline.redshift_catalogs import DeepRows
from phenoz.pipeline.wide import Subsample
from phenoz.seeds import Stream, flux_hash, lowest_ranks, stream_seed

#: The most wide galaxies that are appended. The wide map carries the rest of the survey's weight.
APPENDED_ROWS = 200_000
#: Rows with equal fluxes are one galaxy only if it was detected in this many bands.
IDENTIFYING_BANDS = 2
#: The name of the appended galaxies' field, which has no sample variance.
WIDE_FIELD = "wide sample"


def observed_like_survey(spectra: DeepSample, wide: Galaxies, band: int, seed: int) -> DeepSample:
    """Keep once each galaxy that has a redshift or was targeted, as the survey would see it."""
    rng = np.random.default_rng(stream_seed(seed, Stream.SURVEY_NOISE))
    own, used = spectra.injections, np.isfinite(spectra.point) | spectra.targeted.any(axis=1)
    own = own.drop(~used[own.galaxy], "no_redshift")
    order = np.argsort(np.isnan(spectra.point[own.galaxy]), kind="stable")
    first = order[np.unique(flux_hash(own.flux[order]), return_index=True)[1]]
    distinctive = np.count_nonzero(np.nan_to_num(own.flux), axis=1) >= IDENTIFYING_BANDS
    own = own.drop(distinctive & ~np.isin(np.arange(len(own)), first), "repeated")
    # A field or a catalogue may have its own depth. Failed targets go with the field's first.
    catalog = spectra.source.clip(min=0) + spectra.sources.field * spectra.targeted.shape[1]
    flux, flux_err = with_survey_noise(
        (own.flux, own.flux_err),
        (wide.flux, wide.flux_err),
        catalog[own.galaxy],
        rng,
    )
    hidden, surplus = with_survey_gaps(flux, wide.flux, band, rng)
    flux[hidden] = flux_err[hidden] = np.nan
    own = replace(own, flux=flux, flux_err=flux_err).drop(surplus, "lacks_a_wide_band")
    labels = [subset.label for subset in spectra.subsets]
    return spectra.with_injections(own, labels)


def with_wide_rows(spectra: DeepSample, subsample: Subsample, band: int, seed: int) -> DeepSample:
    """Append wide galaxies, without redshifts. Each galaxy is its own one injection."""
    wide, own, count = subsample.galaxies, spectra.injections, len(spectra.galaxies)
    kept = [np.flatnonzero((wide.label == n) & (wide.weight > 0)) for n in subsample.labels]
    kept = [rows[lowest_ranks(wide.row[rows], APPENDED_ROWS // len(kept), seed)] for rows in kept]
    wide = wide.take(np.sort(np.concatenate(kept)))
    total, rows, sources = count + len(wide), spectra.galaxies, spectra.sources

    def padded(values: np.ndarray, fill: float) -> np.ndarray:
        return np.concatenate([values, np.full((len(wide), *values.shape[1:]), fill, values.dtype)])

    row = np.append(rows.row, rows.row[-1] + 1 + wide.row)
    flux, flux_err = np.vstack([own.flux, wide.flux]), np.vstack([own.flux_err, wide.flux_err])
    label, weight = np.append(own.label, wide.label), np.append(own.weight, wide.weight)
    ra, dec = (None if each is None else padded(each, np.nan) for each in (rows.ra, rows.dec))
    patch, areas = measure_patches(spectra, seed)
    subsets = []
    for subset in spectra.subsets:
        members = np.flatnonzero(label == subset.label)
        source = np.append(subset.source, np.full(len(members) - len(subset.source), NO_CATALOG))
        redshifts = subset.redshifts.with_unknown(len(members) - len(subset.source))
        subsets.append(BinSubset(subset.label, members, members, redshifts, source))
    return replace(
        spectra,
        galaxies=DeepRows(row, flux, flux_err, weight, counts=own.counts, ra=ra, dec=dec),
        injections=InjectedGalaxies(
            row, flux, flux_err, weight, label=label, galaxy=np.arange(total), times=np.ones(total)
        ),
        noise=subsample.noise,
        sources=replace(
            sources,
            z=padded(sources.z, np.nan),
            magnitude=np.append(sources.magnitude, to_magnitude(wide.flux[:, band])),
            field=padded(sources.field, len(sources.field_names)),
            field_names=[*sources.field_names, WIDE_FIELD],
        ),
        areas=[*areas, np.inf],
        catalog_counts=list(map(_as_spectra, spectra.catalog_counts)),
        targeted=padded(spectra.targeted, False),
        subsets=subsets,
        wide_rows=wide.row,
        patch=None if patch is None else padded(patch, len(areas)),
    )


def _as_spectra(counts: RowCounts) -> RowCounts:
    """Give a redshift catalogue's dropped rows the names that suit a run without a deep field."""
    names = {
        "no_deep_galaxy": "not_selected_or_no_photometry",
        "no_selected_injection": "not_selected_as_wide",
    }
    return RowCounts(counts.read, {names.get(why, why): n for why, n in counts.dropped.items()})
