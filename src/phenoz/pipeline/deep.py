"""The deep galaxies that a run uses, with their injections and the redshift chosen for each."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, renumbered
from phenoz.calibration.failed_redshifts import Tail, chance_from_fluxes
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.maps import DeepGalaxies, typical_errors
from phenoz.calibration.negative_weights import cancel_negative_weights
from phenoz.calibration.redshifts import (
    HIGHEST_REDSHIFT,
    NO_CATALOG,
    Redshifts,
    merge,
    redshift_grid,
)
from phenoz.calibration.sample import Injections
from phenoz.catalog import NO_MATCH, Catalog, Galaxies, RowCounts, Table, as_numbers, find_ids
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.matching import refuse_repeated_ids
from phenoz.catalog.weights import refuse_outlying_weights
from phenoz.errors import InputError
from phenoz.photometry import ZERO_POINT, to_magnitude
from phenoz.pipeline.injections import InjectedGalaxies, InjectionCatalog, Synthesis
from phenoz.pipeline.reader import require_bands
from phenoz.pipeline.redshift_catalogs import (
    DeepRows,
    Matched,
    RedshiftCatalog,
    RedshiftSources,
    refuse_one_value,
)
from phenoz.runtime.memory import release_memory
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.redshift_bias import measure_bias


@dataclass(frozen=True)
class DeepCatalog:
    """The deep catalogue, and the catalogues of its redshifts.

    Attributes
    ----------
    catalog
        Opened with the further columns that fill `DeepRows`.
    redshifts
        Best first.
    targets
        Its table, cut by ``deep.targeted``.
    field_names
        The deep fields, in the order of ``deep.area_deg2``. Empty if their column alone names them.
    magnitude_band
        The index of the band that stands for brightness.
    density_range
        The redshifts of the first and last nodes of each whole p(z), if there are any.
    spectra_first
        Whether a spectrum takes precedence over a whole p(z).
    least_bands
        The observed bands that a galaxy needs, to be placed on the deep map.
    """

    catalog: Catalog
    redshifts: list[RedshiftCatalog]
    targets: Table | None
    field_names: list[str]
    magnitude_band: int
    density_range: tuple[float, float] | None
    spectra_first: bool
    least_bands: int

    @property
    def key(self) -> str:
        """Its section of the configuration: "deep" or "spectra"."""
        return self.catalog.table.key


@dataclass(frozen=True)
class RedshiftOptions:
    """How redshifts are put on the grid. `z_step` is its step, and the rest are a `Recipe`'s."""

    z_step: float
    first_edge: float
    linear: bool
    subtract_bias: bool


@dataclass(frozen=True, eq=False)
class BinSubset:
    """The part of the deep sample that belongs to the pair of maps with this `label`.

    Attributes
    ----------
    galaxies, injections
        Increasing indices in the deep sample.
    redshifts, source
        Of those galaxies: the redshift, and the catalogue that gave it or `NO_CATALOG`. Whole p(z)
        count as one more catalogue, after the last.
    """

    label: int
    galaxies: IntArray
    injections: IntArray
    redshifts: Redshifts
    source: IntArray


@dataclass(frozen=True, eq=False)
class DeepSample:
    """The deep galaxies that have selected injections, and those injections.

    Attributes
    ----------
    bands, noise
        The deep bands, and the galaxies' typical flux error in each.
    sources, catalog_counts
        What the redshift catalogues offer, and what became of each one's rows.
    targeted
        Shape (galaxies, catalogues + 1): which each catalogue targeted, and lastly which
        ``deep.targeted`` marks.
    subsets
        One for each pair of maps.
    whole_tail
        Of all the catalogue's redshifts, used or not, if its magnitudes are known.
    areas
        In square degrees, of the fields that `sources` names or else that `patch` numbers. Until
        positions have measured it, an area that was not stated is NaN.
    wide_rows
        In a direct run, the rows in the wide catalogue of the galaxies that follow the spectra.
    patch
        Where positions give the fields of the sample variance, each galaxy's index in `areas`.
    """

    galaxies: DeepRows
    injections: InjectedGalaxies
    bands: tuple[str, ...]
    noise: FloatArray
    sources: RedshiftSources
    catalog_counts: list[RowCounts]
    targeted: BoolArray
    subsets: list[BinSubset]
    whole_tail: Tail | None
    areas: Sequence[float] = ()
    wide_rows: IntArray | None = None
    patch: IntArray | None = None

    @property
    def appended(self) -> BoolArray | None:
        """In a direct run, which galaxies are from the wide sample."""
        if self.wide_rows is None:
            return None
        return np.arange(len(self.galaxies)) >= len(self.galaxies) - len(self.wide_rows)

    def with_injections(self, injections: InjectedGalaxies, labels: list[int]) -> Self:
        """Return the sample with some of its injections, under these `labels` and new weights.

        Either the labels are as they were, or there was only one.
        """
        injections = injections.drop(injections.weight == 0, "zero_weight")
        used, galaxy = renumbered(injections.galaxy, len(self.galaxies))
        subsets = []
        for label, old in zip(labels, cycle(self.subsets)):
            rows = np.flatnonzero(injections.label == label)
            members = np.flatnonzero(np.bincount(galaxy[rows]))
            place = np.searchsorted(old.galaxies, used[members])
            subsets.append(
                BinSubset(label, members, rows, old.redshifts.take(place), old.source[place])
            )
        unused, sources = ~np.isin(np.arange(len(self.galaxies)), used), self.sources
        lost = np.isfinite(sources.z[unused]).sum(axis=0)
        return replace(
            self,
            galaxies=self.galaxies.drop(unused, "no_selected_injection"),
            injections=replace(injections, galaxy=galaxy),
            sources=replace(
                sources,
                z=sources.z[used],
                magnitude=sources.magnitude[used],
                field=sources.field[used],
            ),
            catalog_counts=[
                counts + RowCounts(0, {"no_selected_injection": min(count, counts.used)})
                for counts, count in zip(self.catalog_counts, lost, strict=True)
            ],
            targeted=self.targeted[used],
            subsets=subsets,
        )

    def without_injected_fluxes(self) -> Self:
        """Return the sample with injections that have no bands, which frees their memory."""
        none = np.empty((len(self.injections), 0))
        return replace(self, injections=replace(self.injections, flux=none, flux_err=none))

    @property
    def point(self) -> FloatArray:
        """Each galaxy's redshift in the first pair of maps that gives it one, or NaN."""
        point = np.full(len(self.galaxies), np.nan)
        for subset in reversed(self.subsets):
            known = subset.redshifts.known
            point[subset.galaxies[known]] = subset.redshifts.point[known]
        return point

    @property
    def source(self) -> IntArray:
        """The catalogue that gives each galaxy its `point`, or `NO_CATALOG`."""
        source = np.full(len(self.galaxies), NO_CATALOG)
        for subset in reversed(self.subsets):
            known = subset.redshifts.known
            source[subset.galaxies[known]] = subset.source[known]
        return source

    def galaxies_of(self, subset: BinSubset) -> DeepGalaxies:
        """Return one `subset`'s galaxies, with no copy if they are all of them."""
        rows, field = self.galaxies, self.sources.field if self.patch is None else self.patch
        if len(subset.galaxies) < len(rows):
            rows, field = rows.take(subset.galaxies), field[subset.galaxies]
        appended = None if self.appended is None else self.appended[subset.galaxies]
        return DeepGalaxies(
            rows.flux,
            rows.flux_err,
            subset.redshifts,
            field,
            rows.row,
            self.noise,
            self.bands,
            appended,
        )

    def weight_of(self, subset: BinSubset) -> FloatArray:
        """Return the summed weight of the injections of each of one `subset`'s galaxies."""
        galaxy, weight = self.injections.galaxy, self.injections.weight
        weight = weight if self.appended is None else weight * self.appended
        total = np.bincount(
            galaxy[subset.injections], weight[subset.injections], len(self.galaxies)
        )
        return total[subset.galaxies].astype(np.float64)

    def share_of(
        self,
        pairs: Sequence[CalibratedPair],
        catalog: int | None = None,
        among: BoolArray | None = None,
    ) -> FloatArray:
        """Return the share of each bin's n(z) from one `catalog`, or `among` some galaxies."""
        shares = []
        for subset, pair in zip(self.subsets, pairs, strict=True):
            counted = np.full(len(subset.source), catalog is None) | (subset.source == catalog)
            counted &= True if among is None else among[subset.galaxies]
            shares.append(counted @ pair.calibration.galaxy_weight)
        return np.concatenate(shares)

    def injections_of(self, subset: BinSubset, wide_cell: IntArray) -> Injections:
        """Return one `subset`'s injections, given the `wide_cell` of all the sample's."""
        rows, injected = subset.injections, self.injections
        if len(rows) == len(injected):
            return Injections(injected.galaxy, wide_cell, injected.weight, injected.times)
        galaxy = renumbered(injected.galaxy[rows], len(self.galaxies))[1]
        return Injections(galaxy, wide_cell[rows], injected.weight[rows], injected.times[rows])


def read_deep_sample(
    deep: DeepCatalog,
    injector: InjectionCatalog | Synthesis,
    labels: list[int],
    options: RedshiftOptions,
    *,
    workers: Workers,
) -> DeepSample:
    """Read the deep catalogue, its injections and its redshifts, and split them by `labels`."""
    galaxies = _read_galaxies(deep, workers)
    if galaxies.field is not None and not deep.field_names:
        deep = replace(deep, field_names=list(map(str, np.unique(galaxies.field))))
    # These threads are the leader's own, since it alone holds the galaxies.
    with ThreadPoolExecutor(workers.threads) as threads:
        matching = [threads.submit(catalog.match, galaxies) for catalog in deep.redshifts]
        injections = injector.inject(galaxies, workers)
        matched = [each.result() for each in matching]
    release_memory()
    z = np.reshape([each.z for each in matched], (len(matched), len(galaxies))).T
    best = merge(z)[0]
    injections = _weighted(injections, galaxies, best, labels, injector.key)
    whole_tail = _whole_tail(deep.catalog, galaxies, best)
    used, galaxy = renumbered(injections.galaxy, len(galaxies))
    galaxies = galaxies.drop(~np.isin(np.arange(len(galaxies)), used), "no_selected_injection")
    release_memory()
    sources = _redshift_sources(deep, galaxies, z[used])
    z = sources.corrected() if options.subtract_bias else sources.z
    z_top = max(float(np.max(z, where=np.isfinite(z), initial=0)), *deep.density_range or [0])
    z_edges = redshift_grid(z_top, options.z_step, first_edge=options.first_edge * options.z_step)
    subsets, serving = [], np.zeros(z.shape, dtype=bool)
    for number, label in enumerate(labels, start=1):
        allowed = np.reshape([c.allows(sources, number) for c in deep.redshifts], z.T.shape).T > 0
        serving |= allowed
        rows = np.flatnonzero(injections.label == label)
        members = np.flatnonzero(np.bincount(galaxy[rows]))
        point, source = merge(z[members], allowed[members])
        redshifts = Redshifts.from_points(point, z_edges, linear=options.linear)
        subset = BinSubset(label, members, rows, redshifts, source)
        subsets.append(_with_densities(subset, deep, galaxies, sources))
    targeted = [each.targeted[used] & serving[:, index] for index, each in enumerate(matched)]
    targeted.append(np.isin(galaxies.row, deep.targets.read_all({})[0] if deep.targets else []))
    sample = DeepSample(
        replace(galaxies, field=None, density=None, times_injected=None, binned_by=None),
        replace(injections, galaxy=galaxy),
        tuple(deep.catalog.bands),
        typical_errors(galaxies.flux_err),
        sources,
        _catalog_counts(matched, np.isfinite(sources.z), serving),
        np.column_stack(targeted),
        subsets,
        whole_tail,
    )
    _require_redshifts(sample, deep)
    return sample


def _read_galaxies(deep: DeepCatalog, workers: Workers) -> DeepRows:
    chunks = deep.catalog.table.chunks(workers.chunk_rows)
    tasks = [partial(deep.catalog.read_as, DeepRows, chunk) for chunk in chunks]
    rows = Galaxies.concatenate(workers.run(f"Reading the {deep.key} catalogue", tasks))
    release_memory()
    if rows.id is not None:
        refuse_repeated_ids(rows.id, f"{deep.key}.id")
    rows = rows.drop(np.isfinite(rows.flux).sum(axis=1) < deep.least_bands, "no_colour")
    if not len(rows):
        raise InputError(f"no galaxy is left; {why_dropped(rows.counts)}", key=deep.key)
    require_bands(rows, deep.catalog.bands, key=deep.key)
    refuse_outlying_weights(rows.weight, deep.key)
    return rows


def _whole_tail(catalog: Catalog, galaxies: DeepRows, z: FloatArray) -> Tail | None:
    if catalog.zero_point is None or not (known := np.isfinite(z)).any():
        return None
    errors = (band[np.isfinite(band)] for band in galaxies.flux_err[known].T)
    noise = np.array([np.median(band) if len(band) else np.nan for band in errors])
    chance = chance_from_fluxes(galaxies.flux[known], noise, catalog.bands, ZERO_POINT)
    return None if chance is None else Tail.from_redshifts(z[known], chance)


def _weighted(
    injections: InjectedGalaxies, deep: DeepRows, z: FloatArray, labels: list[int], key: str
) -> InjectedGalaxies:
    """Keep the injections that have a pair of maps, each times its deep galaxy's weight."""
    injections = injections.drop(~np.isin(injections.label, labels), "outside_tomographic_bins")
    weight = injections.weight * deep.weight[injections.galaxy]
    rows = {"galaxy": injections.galaxy, "label": injections.label}
    cancelled = cancel_negative_weights(weight, deep.flux, deep.flux_err, redshift=z, **rows)
    injections = replace(injections, weight=cancelled).drop(weight < 0, "weight_cancelled")
    injections = injections.drop(injections.weight == 0, "zero_weight")
    if not len(injections):
        raise InputError(f"none is left; {why_dropped(injections.counts)}", key=key)
    return injections


def _redshift_sources(deep: DeepCatalog, galaxies: DeepRows, z: FloatArray) -> RedshiftSources:
    """Find each galaxy's field, and measure each catalogue of photo-z against the spectra."""
    field: IntArray = np.zeros(len(galaxies), dtype=np.int64)
    if galaxies.field is not None:
        keys = f"{deep.key}.field", f"{deep.key}.area_deg2"
        field = find_ids(galaxies.field, np.array(deep.field_names), keys=keys)
        if np.any(field == NO_MATCH):
            name = galaxies.field[field == NO_MATCH][0]
            raise InputError(f'it lacks the field "{name}"', key=keys[1])
    magnitude = to_magnitude(galaxies.flux[:, deep.magnitude_band])
    exact = np.array([c.settings.kind == "spectroscopic" for c in deep.redshifts], dtype=bool)
    spectra = merge(z, exact)[0]
    bias_maps = [
        None if is_exact else measure_bias(magnitude, column, spectra)
        for is_exact, column in zip(exact, z.T, strict=True)
    ]
    return RedshiftSources(z, magnitude, field, deep.field_names, bias_maps)


def _with_densities(
    subset: BinSubset, deep: DeepCatalog, galaxies: DeepRows, sources: RedshiftSources
) -> BinSubset:
    """Give the galaxies that have a whole p(z) that, in place of a point redshift."""
    if galaxies.density is None or deep.density_range is None:
        return subset
    key = f"{deep.key}.redshift_pdf.column"
    density, source = as_numbers(galaxies.density[subset.galaxies], what=key), subset.source
    if density.ndim != 2:
        raise InputError("this column must hold a vector of numbers per row", key=key)
    given = np.all(density >= 0, axis=1) & np.isfinite(density).all(axis=1) & density.any(axis=1)
    if deep.spectra_first:
        given &= (source == NO_CATALOG) | ~sources.is_spectroscopic[source]
    nodes = np.linspace(*deep.density_range, density.shape[1])
    redshifts = subset.redshifts.with_densities(np.flatnonzero(given), nodes, density[given])
    return replace(subset, redshifts=redshifts, source=np.where(given, len(deep.redshifts), source))


def _catalog_counts(
    matched: list[Matched], known: BoolArray, serving: BoolArray
) -> list[RowCounts]:
    """Count each catalogue's rows, with those that matched but can serve no bin."""
    counts = []
    for each, kept, inside in zip(
        matched, known.sum(axis=0), (known & serving).sum(axis=0), strict=True
    ):
        dropped = {
            "no_selected_injection": each.counts.used - kept,
            "outside_limits": kept - inside,
        }
        counts.append(each.counts + RowCounts(0, dropped))
    return counts


def _require_redshifts(sample: DeepSample, deep: DeepCatalog) -> None:
    point, key = sample.point, f"{deep.key}.redshift"
    if np.isnan(point).all():
        raise InputError(
            "no galaxy that the survey selects has a redshift between 0 and "
            f"{HIGHEST_REDSHIFT:g}, within any limits by field, magnitude and bin",
            key=key,
        )
    refuse_one_value(point[np.isfinite(point)], key)
    for catalog in deep.redshifts:
        if max(catalog.settings.bins or [0]) > (count := len(sample.subsets)):
            raise InputError(f"there are only {count} bins", key=f"{catalog.table.key}.bins")
