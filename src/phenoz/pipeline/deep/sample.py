"""The deep galaxies that a run uses, with their redshifts and injections."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import Redshifts
from phenoz.catalog import Galaxies, RowCounts
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.matching import NO_MATCH, find_ids, refuse_repeated_ids
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.photometry import main_band, to_magnitude
from phenoz.pipeline.deep.injections import GALAXY, TIMES, read_injections, synthesize_injections
from phenoz.pipeline.deep.redshift_catalogs import DEC, RA, Matched
from phenoz.pipeline.deep.redshifts import (
    RedshiftSources,
    choose_redshifts,
    refuse_missing_redshifts,
)
from phenoz.pipeline.inputs import FIELD, Inputs
from phenoz.pipeline.survey.labels import LABEL, describe
from phenoz.pipeline.survey.regions import region_key
from phenoz.pipeline.survey.subsample import Subsample, require_bands
from phenoz.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class BinSubset:
    """The part of the deep sample that belongs to one pair of maps.

    Attributes
    ----------
    galaxies, injections
        Increasing indices in the deep sample.
    redshifts, source
        Of those galaxies: the redshift, and the catalogue that gave it or `NO_CATALOG`.
    """

    label: int
    galaxies: IntArray
    injections: IntArray
    redshifts: Redshifts
    source: IntArray

    def of(self, deep: Galaxies) -> Galaxies:
        """Return these of the deep galaxies, with no copy if they are all of them."""
        return deep if len(self.galaxies) == len(deep) else deep.take(self.galaxies)


@dataclass(frozen=True, eq=False)
class DeepSample:
    """The deep galaxies that have selected injections, and those injections.

    An injection's weight includes one over the times that its galaxy was injected.
    """

    deep: Galaxies
    injections: Galaxies
    candidates: RedshiftSources
    catalog_counts: list[RowCounts]
    members: list[BinSubset]

    @property
    def z_edges(self) -> FloatArray:
        """The redshift grid."""
        return self.members[0].redshifts.z_edges

    @property
    def point(self) -> FloatArray:
        """Each galaxy's redshift in the first pair of maps that gives it one, or NaN."""
        point = np.full(len(self.deep), np.nan)
        for part in reversed(self.members):
            known = part.redshifts.known
            point[part.galaxies[known]] = part.redshifts.point[known]
        return point


def read_deep_sample(
    config: Config, inputs: Inputs, subsample: Subsample, workers: Workers
) -> DeepSample:
    """Read the deep catalogue, its redshifts, and its injections or else synthesize them."""
    deep = _read_deep(config, inputs, workers)
    injections = _injections(config, inputs, deep, subsample, workers)
    matched = [catalog.match(deep) for catalog in inputs.redshifts]

    used, galaxy = np.unique(injections.extra[GALAXY], return_inverse=True)
    unused = ~np.isin(np.arange(len(deep)), used)
    deep = deep.drop(unused, "no_selected_injection")
    band = main_band(config.deep.bands, config.deep.magnitude_band)
    candidates = RedshiftSources.of(
        config.deep,
        z=np.reshape([m.z[used] for m in matched], (len(matched), len(used))).T,
        magnitude=to_magnitude(deep.flux[:, band]),
        field=_field_index(config, deep),
    )

    members = []
    for number, label in enumerate(subsample.labels, start=1):
        rows = np.flatnonzero(injections.extra[LABEL] == label)
        own = np.unique(galaxy[rows])
        members.append(
            BinSubset(label, own, rows, *choose_redshifts(config, deep, candidates, own, number))
        )
    kept = (LABEL, TIMES, *map(region_key, range(len(config.wide.regions))))
    extra = {key: values for key, values in injections.extra.items() if key in kept}
    sample = DeepSample(
        replace(deep, extra={key: deep.numbers(key) for key in (RA, DEC) if key in deep.extra}),
        replace(injections, id=None, extra=extra | {GALAXY: galaxy}),
        candidates,
        _catalog_counts(config, matched, candidates, len(members)),
        members,
    )
    _require_redshifts(config, sample)
    return sample


def _catalog_counts(
    config: Config, matched: list[Matched], candidates: RedshiftSources, n_pairs: int
) -> list[RowCounts]:
    """Count each catalogue's rows, with those that matched but can serve no bin."""
    known = np.isfinite(candidates.z)
    allowed = np.any([candidates.allowed(config.deep, n + 1) for n in range(n_pairs)], axis=0)
    counts = []
    for found, kept, inside in zip(
        matched, known.sum(axis=0), (known & allowed).sum(axis=0), strict=True
    ):
        dropped = {
            "no_selected_injection": found.counts.used - kept,
            "outside_limits": kept - inside,
        }
        counts.append(found.counts + RowCounts(0, dropped))
    return counts


def _read_deep(config: Config, inputs: Inputs, workers: Workers) -> Galaxies:
    chunks = inputs.deep.table.chunks(config.compute.chunk_rows)
    tasks = [partial(inputs.deep.read, chunk) for chunk in chunks]
    deep = Galaxies.concatenate(workers.run("Reading the deep catalogue", tasks))
    if deep.id is not None:
        refuse_repeated_ids(deep.id, "deep.id")
    needed = 2 if config.som.metric == "chi2" else 1  # The deep chi2 map has only colours.
    deep = deep.drop(np.isfinite(deep.flux).sum(axis=1) < needed, "no_colour")
    if not len(deep):
        raise InputError(f"no galaxy is left; {why_dropped(deep.counts)}", key="deep")
    require_bands(deep, config.deep.bands, key="deep")
    return deep


def _injections(
    config: Config, inputs: Inputs, deep: Galaxies, subsample: Subsample, workers: Workers
) -> Galaxies:
    if inputs.injections is None:
        injections = synthesize_injections(config, deep, subsample.galaxies)
    else:
        injections = read_injections(inputs.injections, deep, workers, config.compute.chunk_rows)
    unlabelled = ~np.isin(injections.extra[LABEL], subsample.labels)
    injections = injections.drop(unlabelled, "outside_tomographic_bins")
    weight = injections.weight * deep.weight[injections.extra[GALAXY]]
    injections = replace(injections, weight=weight).drop(weight == 0, "zero_weight")
    if not len(injections):
        raise InputError(f"none is left; {why_dropped(injections.counts)}", key="injections")
    return injections


def _field_index(config: Config, deep: Galaxies) -> IntArray:
    if config.deep.field is None:
        return np.zeros(len(deep), dtype=np.int64)
    names = np.array(list(config.deep.areas))
    index = find_ids(deep.extra[FIELD], names, keys=(FIELD, "deep.area_deg2"))
    if np.any(index == NO_MATCH):
        raise InputError(
            f'deep.area_deg2 lacks the field "{deep.extra[FIELD][index == NO_MATCH][0]}"'
        )
    return index


def _require_redshifts(config: Config, sample: DeepSample) -> None:
    point = sample.point
    refuse_missing_redshifts(point[np.isfinite(point)])
    for number, part in enumerate(sample.members, start=1):
        if not part.redshifts.known.any():
            raise InputError(
                f"bin {number} ({describe(part.label, config.tomography)}) has no "
                "injection of a deep galaxy with a redshift",
                key="tomography",
            )
    for index, catalog in enumerate(config.deep.catalogs):
        if max(catalog.bins or [0]) > len(sample.members):
            raise InputError(
                f"{config.deep.catalog_key(index)}.bins: there are only {len(sample.members)} bins"
            )
