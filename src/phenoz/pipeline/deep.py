"""The deep galaxies that a run uses, with their injections and the redshift chosen for each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.maps import DeepGalaxies, typical_errors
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
from phenoz.errors import InputError
from phenoz.photometry import to_magnitude
from phenoz.pipeline.injections import InjectedGalaxies, InjectionCatalog, Synthesis
from phenoz.pipeline.reader import require_bands
from phenoz.pipeline.redshift_catalogs import (
    DeepRows,
    Matched,
    RedshiftCatalog,
    RedshiftSources,
    refuse_one_value,
)
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.redshift_bias import measure_bias

FIELD, DENSITY = "deep.field", "deep.redshift_pdf.column"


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
        The deep fields, in the order of ``deep.area_deg2``.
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
    """

    galaxies: DeepRows
    injections: InjectedGalaxies
    bands: tuple[str, ...]
    noise: FloatArray
    sources: RedshiftSources
    catalog_counts: list[RowCounts]
    targeted: BoolArray
    subsets: list[BinSubset]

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
        rows, field = self.galaxies, self.sources.field
        if len(subset.galaxies) < len(rows):
            rows, field = rows.take(subset.galaxies), field[subset.galaxies]
        return DeepGalaxies(
            rows.flux, rows.flux_err, subset.redshifts, field, rows.row, self.noise, self.bands
        )

    def weight_of(self, subset: BinSubset) -> FloatArray:
        """Return the summed weight of the injections of each of one `subset`'s galaxies."""
        galaxy, weight = self.injections.galaxy, self.injections.weight
        total = np.bincount(
            galaxy[subset.injections], weight[subset.injections], len(self.galaxies)
        )
        return total[subset.galaxies].astype(np.float64)

    def injections_of(self, subset: BinSubset, wide_cell: IntArray) -> Injections:
        """Return one `subset`'s injections, given the `wide_cell` of all the sample's."""
        rows, injected = subset.injections, self.injections
        galaxy = np.searchsorted(subset.galaxies, injected.galaxy[rows])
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
    injections = _weighted(injector.inject(galaxies, workers), galaxies, labels)
    matched = [catalog.match(galaxies) for catalog in deep.redshifts]
    used, galaxy = np.unique(injections.galaxy, return_inverse=True)
    galaxies = galaxies.drop(~np.isin(np.arange(len(galaxies)), used), "no_selected_injection")
    z = np.reshape([each.z[used] for each in matched], (len(matched), len(used))).T
    sources = _redshift_sources(deep, galaxies, z)
    z = sources.corrected() if options.subtract_bias else sources.z
    z_top = max(float(np.max(z, where=np.isfinite(z), initial=0)), *deep.density_range or [0])
    z_edges = redshift_grid(z_top, options.z_step, first_edge=options.first_edge * options.z_step)
    subsets, serving = [], np.zeros(z.shape, dtype=bool)
    for number, label in enumerate(labels, start=1):
        allowed = np.reshape([c.allows(sources, number) for c in deep.redshifts], z.T.shape).T > 0
        serving |= allowed
        rows = np.flatnonzero(injections.label == label)
        members = np.unique(galaxy[rows])
        point, source = merge(z[members], allowed[members])
        redshifts = Redshifts.from_points(point, z_edges, linear=options.linear)
        subset = BinSubset(label, members, rows, redshifts, source)
        subsets.append(_with_densities(subset, deep, galaxies, sources))
    targeted = [each.targeted[used] & serving[:, index] for index, each in enumerate(matched)]
    targeted.append(np.isin(galaxies.row, deep.targets.read_all({})[0] if deep.targets else []))
    sample = DeepSample(
        replace(galaxies, field=None, density=None, times_injected=None),
        replace(injections, galaxy=galaxy),
        tuple(deep.catalog.bands),
        typical_errors(galaxies.flux_err),
        sources,
        _catalog_counts(matched, np.isfinite(sources.z), serving),
        np.column_stack(targeted),
        subsets,
    )
    _require_redshifts(sample, deep.redshifts)
    return sample


def _read_galaxies(deep: DeepCatalog, workers: Workers) -> DeepRows:
    chunks = deep.catalog.table.chunks(workers.chunk_rows)
    tasks = [partial(deep.catalog.read_as, DeepRows, chunk) for chunk in chunks]
    rows = Galaxies.concatenate(workers.run("Reading the deep catalogue", tasks))
    if rows.id is not None:
        refuse_repeated_ids(rows.id, "deep.id")
    rows = rows.drop(np.isfinite(rows.flux).sum(axis=1) < deep.least_bands, "no_colour")
    if not len(rows):
        raise InputError(f"no galaxy is left; {why_dropped(rows.counts)}", key="deep")
    require_bands(rows, deep.catalog.bands, key="deep")
    return rows


def _weighted(injections: InjectedGalaxies, deep: DeepRows, labels: list[int]) -> InjectedGalaxies:
    """Keep the injections that have a pair of maps, each times its deep galaxy's weight."""
    injections = injections.drop(~np.isin(injections.label, labels), "outside_tomographic_bins")
    weight = injections.weight * deep.weight[injections.galaxy]
    injections = replace(injections, weight=weight).drop(weight == 0, "zero_weight")
    if not len(injections):
        raise InputError(f"none is left; {why_dropped(injections.counts)}", key="injections")
    return injections


def _redshift_sources(deep: DeepCatalog, galaxies: DeepRows, z: FloatArray) -> RedshiftSources:
    """Find each galaxy's field, and measure each catalogue of photo-z against the spectra."""
    field: IntArray = np.zeros(len(galaxies), dtype=np.int64)
    if galaxies.field is not None:
        field = find_ids(galaxies.field, np.array(deep.field_names), keys=(FIELD, "deep.area_deg2"))
        if np.any(field == NO_MATCH):
            name = galaxies.field[field == NO_MATCH][0]
            raise InputError(f'it lacks the field "{name}"', key="deep.area_deg2")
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
    density, source = as_numbers(galaxies.density[subset.galaxies], what=DENSITY), subset.source
    if density.ndim != 2:
        raise InputError("this column must hold a vector of numbers per row", key=DENSITY)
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


def _require_redshifts(sample: DeepSample, catalogs: list[RedshiftCatalog]) -> None:
    point = sample.point
    if np.isnan(point).all():
        raise InputError(
            "no deep galaxy with a selected injection has a redshift between 0 and "
            f"{HIGHEST_REDSHIFT:g}, within any limits by field, magnitude and bin",
            key="deep.redshift",
        )
    refuse_one_value(point[np.isfinite(point)], "deep.redshift")
    for catalog in catalogs:
        if max(catalog.settings.bins or [0]) > (count := len(sample.subsets)):
            raise InputError(f"there are only {count} bins", key=f"{catalog.table.key}.bins")
