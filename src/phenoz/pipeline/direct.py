"""A direct run's calibration sample: the spectra, followed by a fair part of the wide sample."""

from dataclasses import replace

import numpy as np

from phenoz.arrays import IntArray
from phenoz.calibration.direct import with_survey_noise
from phenoz.calibration.redshifts import NO_CATALOG
from phenoz.catalog import Galaxies
from phenoz.photometry import to_magnitude
from phenoz.pipeline.deep import BinSubset, DeepSample
from phenoz.pipeline.injections import InjectedGalaxies
from phenoz.pipeline.redshift_catalogs import DeepRows
from phenoz.pipeline.wide import Subsample
from phenoz.seeds import Stream, lowest_ranks, stream_seed

#: The most wide galaxies that are appended. The wide map carries the rest of the survey's weight.
APPENDED_ROWS = 200_000
#: The name of the appended galaxies' field, which has no sample variance.
WIDE_FIELD = "wide sample"


def observed_like_survey(spectra: DeepSample, wide: Galaxies, seed: int) -> DeepSample:
    """Keep the galaxies that have a redshift or were targeted, and give them the survey's noise."""
    own, used = spectra.injections, np.isfinite(spectra.point) | spectra.targeted.any(axis=1)
    own = own.drop(~used[own.galaxy], "no_redshift")
    # A field or a catalogue may have its own depth. Failed targets go with the field's first.
    catalog = spectra.source.clip(min=0) + spectra.sources.field * spectra.targeted.shape[1]
    flux, flux_err = with_survey_noise(
        (own.flux, own.flux_err),
        (wide.flux, wide.flux_err),
        catalog[own.galaxy],
        np.random.default_rng(stream_seed(seed, Stream.SURVEY_NOISE)),
    )
    labels = [subset.label for subset in spectra.subsets]
    return spectra.with_injections(replace(own, flux=flux, flux_err=flux_err), labels)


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
    field, names, areas = spectra_fields(spectra)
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
            field=padded(field, len(names)),
            field_names=[*names, WIDE_FIELD],
        ),
        areas=[*areas, np.inf],
        targeted=padded(spectra.targeted, False),
        subsets=subsets,
        wide_rows=wide.row,
    )


def spectra_fields(spectra: DeepSample) -> tuple[IntArray, list[str], list[float]]:
    """Return each spectrum's field, and the fields' names and areas in square degrees."""
    return spectra.sources.field, spectra.sources.field_names, spectra.areas
