"""The cross-correlations of a run's bins with its reference samples, measured or read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk, RowCounts, Table, TableSettings
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.points import ColumnReader, Rows, position_columns
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS, OpenTables
from phenoz.clustering.counting import PairSettings, cross_correlate
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.clustering.posterior import Clustered, CombineOptions, combine, importance_sample
from phenoz.clustering.sky import RANDOMS_PER_GALAXY, Footprint, Objects, refuse_sparse
from phenoz.config.clustering import ClusteringConfig, RandomsConfig, ReferenceConfig
from phenoz.errors import InputError, Problems, blaming
from phenoz.nz import RedshiftDistribution
from phenoz.parallel import Progress
from phenoz.pipeline.wide import BinnedSample
from phenoz.results.assignments import final_bins, read_part
from phenoz.results.cross_correlations import MAX_POINTS, read_measurement
from phenoz.runtime.workers import Workers
from phenoz.simd.devices import Device
from phenoz.uncertainty.ensemble import ErrorModel, Uncertainty

#: If more of a sample than this lies away from its random points, they are not its own.
MAX_AWAY = 0.02


@dataclass(frozen=True, eq=False)
class ReferenceCatalogs:
    """The checked columns of all that the measurement with one reference sample reads."""

    key: str
    settings: ReferenceConfig
    z_edges: FloatArray
    reference: ColumnReader
    randoms: ColumnReader
    wide: ColumnReader
    wide_randoms: ColumnReader | None

    def galaxies(self) -> Rows:
        """Return the reference galaxies, if every slice has enough."""
        rows = _read_points(self.reference, z_edges=self.z_edges)
        try:
            refuse_sparse(rows["redshift"], self.z_edges)
        except InputError as error:
            raise InputError(f"{error} {_tally(rows)}", key=f"{self.key}.slices") from None
        return rows


#: A reference sample's catalogues, or its measurements as they were read from a file.
Reference = ReferenceCatalogs | CrossCorrelation


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each reference's cross-correlations. `rows` counts those that the run measured, by table."""

    data: list[CrossCorrelation]
    rows: dict[str, dict[str, RowCounts]]


def open_references(
    section: ClusteringConfig, wide: TableSettings, n_bins: int | None, tables: OpenTables
) -> list[Reference]:
    """Check every reference's files as far as can be before training, listing all their faults."""
    problems, references = Problems(), list[Reference]()
    for index, settings in enumerate(section.references):
        key = f"clustering.references[{index}]"
        with problems.collecting():
            if settings.measurements is None:
                references.append(_open_catalogs(section, settings, key, wide, tables))
                continue
            with blaming(f"{key}.measurements"):
                path, prefix = Path(settings.measurements), settings.prefix
                data = read_measurement(path, name=settings.name, prefix=prefix, bins=n_bins)
            references.append(_with_priors(data, settings))
    if n_bins is not None:
        with problems.collecting():
            section.require_bins(n_bins)
    problems.raise_any()
    return references


def measure_references(
    references: list[Reference], wide: BinnedSample, joint: bool, seed: int, *, workers: Workers
) -> Measurements:
    """Cross-correlate the `wide` sample's bins with each reference that is not measured yet."""
    data, rows = [], {}
    for index, reference in enumerate(references):
        if isinstance(reference, ReferenceCatalogs):
            measured, rows[reference.settings.name] = _measure(
                reference, wide, joint, seed, workers
            )
            data.append(_with_priors(measured, reference.settings))
        elif len(reference.w) == wide.n_bins:
            data.append(reference)
        else:
            raise InputError(
                f"w has {len(reference.w)} tomographic bins, and the run has {wide.n_bins}. "
                "The measurements must be of the run's own bins.",
                key=f"clustering.references[{index}].measurements",
            )
    if (points := sum(each.w.size for each in data)) > MAX_POINTS:
        raise InputError(
            f"they make {points:,} measurements, and the limit is {MAX_POINTS:,}. "
            "Use wider slices or fewer references.",
            key="clustering.references",
        )
    return Measurements(data, rows)


def combine_options(section: ClusteringConfig, joint: bool, seed: int) -> CombineOptions:
    """Return how the measurements are to be set against the ensemble."""
    priors = section.systematics, section.magnification, section.bias_errors
    return CombineOptions(joint, *priors, section.effective_samples, seed)


def temper_ensemble(
    estimate: RedshiftDistribution,
    errors: Uncertainty,
    data: list[CrossCorrelation],
    options: CombineOptions,
    *,
    progress: Progress,
) -> Clustered:
    """Sample the posterior by tempering."""
    progress("Combining with clustering", 0, 1)
    clustered = combine(estimate, errors, data, options)
    progress("Combining with clustering", 1, 1)
    return clustered


def weigh_ensemble(
    make_model: Callable[..., ErrorModel],
    errors: Uncertainty,
    data: list[CrossCorrelation],
    options: CombineOptions,
    device: Device,
    *,
    workers: Workers,
) -> Clustered:
    """Sample the posterior by importance."""
    model = make_model(map=workers.mapper("Modelling the errors"))
    weighing = workers.mapper("Weighing n(z)")
    return importance_sample(model, errors, data, options, device=device, map=weighing)


def _open_catalogs(
    section: ClusteringConfig,
    settings: ReferenceConfig,
    key: str,
    wide: TableSettings,
    tables: OpenTables,
) -> ReferenceCatalogs:
    assert settings.randoms and settings.slices
    problems, mask = Problems(), None
    with problems.collecting():
        reference = _open_points(tables, settings, key)
    with problems.collecting():
        randoms = _open_points(tables, settings.randoms, f"{key}.randoms")
    with problems.collecting():
        positions = _open_positions(tables.open(wide, "wide"), section.position, "clustering")
    if section.randoms is not None:
        with problems.collecting():
            mask = _open_points(tables, section.randoms, "clustering.randoms")
    problems.raise_any()
    z_edges = settings.slices.edges
    catalogs = ReferenceCatalogs(key, settings, z_edges, reference, randoms, positions, mask)
    catalogs.galaxies()
    return catalogs


def _measure(
    catalogs: ReferenceCatalogs, sample: BinnedSample, joint: bool, seed: int, workers: Workers
) -> tuple[CrossCorrelation, dict[str, RowCounts]]:
    """Cut the samples to the sky that they share. Only the wide galaxies there are held."""
    key, settings, rng = catalogs.key, catalogs.settings, np.random.default_rng(seed)
    randoms = _read_points(catalogs.randoms, z_edges=catalogs.z_edges)
    footprint = _footprint(randoms, f"{key}.randoms", rng)
    galaxies = _covered(catalogs.galaxies(), footprint, f"{key}.randoms")
    read = partial(_read_part, sample.shared_cell_bin, catalogs.wide, footprint)
    wide = _joined(workers.mapper("Reading positions")(read, sample.parts))
    bins, wide_randoms, counts = _members(wide, sample.n_bins, key), None, {}
    if catalogs.wide_randoms is None:
        shared = _footprint(wide, "clustering.position", rng)
    else:
        points = _read_points(catalogs.wide_randoms, inside=footprint)
        shared = _footprint(points, "clustering.randoms", rng)
        wide = _covered(wide, shared, "clustering.randoms")
        bins = _members(wide, sample.n_bins, key)
        wide_randoms = _objects_of(points).thinned(RANDOMS_PER_GALAXY * max(map(len, bins)), rng)
        counts["wide_randoms"] = points.counts
    galaxies, randoms = (
        _within(rows, shared, "outside_wide_footprint") for rows in (galaxies, randoms)
    )
    with blaming(key):
        data = cross_correlate(
            bins,
            _objects_of(galaxies),
            _objects_of(randoms),
            catalogs.z_edges,
            PairSettings(
                scales=settings.scales,
                patches=settings.patches,
                joint=joint,
                bias=settings.bias,
                seed=seed,
            ),
            name=settings.name,
            wide_randoms=wide_randoms,
            progress=partial(workers.progress, f"Counting pairs with {settings.name}"),
        )
    read_counts = {"reference": galaxies.counts, "randoms": randoms.counts, "wide": wide.counts}
    return data, read_counts | counts


def _with_priors(data: CrossCorrelation, settings: ReferenceConfig) -> CrossCorrelation:
    ones = np.ones(len(data.z))
    if settings.bias is not None:
        data = replace(data, bias=settings.bias[0] * ones, bias_err=settings.bias[1] * ones)
    if settings.magnification is not None:
        data = replace(data, reference_magnification=np.outer(ones, settings.magnification))
    return data


def _read_part(
    cell_bin: IntArray | None, reader: ColumnReader, inside: Footprint, path: Path
) -> Rows:
    """Return one file's galaxies in a bin and in the footprint, with the weights of their n(z)."""
    table = read_part(path, ["row", "wide_cell", "bin", "weight"])
    row, bins = table["row"].to_numpy(), final_bins(table, cell_bin).astype(np.int64)
    columns = {"row": row, "bin": bins, "own_weight": table["weight"].to_numpy()}
    rows = Rows(columns, RowCounts(len(row)))
    rows = reader.usable(rows.drop(rows["bin"] == 0, "in_no_bin"))
    rows.columns["weight"] = rows.columns.pop("own_weight").astype(np.float64)
    del rows.columns["row"]
    return _within(rows.drop(rows["weight"] == 0, "zero_weight"), inside)


def _open_positions(table: Table, position: tuple[str, str], key: str, **more: str) -> ColumnReader:
    """Check the columns of a position, and `more`, which are named as their keys are."""
    wanted = position_columns(position, key)
    return ColumnReader.open(table, wanted | {n: (f"{key}.{n}", text) for n, text in more.items()})


def _open_points(
    tables: OpenTables, settings: ReferenceConfig | RandomsConfig, key: str
) -> ColumnReader:
    """Check a catalogue of reference galaxies or random points, without reading any row."""
    table = tables.open(settings, key)
    table.selection()
    more = {name: getattr(settings, name, None) for name in ("weight", "redshift")}
    given = {name: text for name, text in more.items() if text is not None}
    return _open_positions(table, settings.position, key, **given)


def _read_points(
    reader: ColumnReader, *, z_edges: FloatArray | None = None, inside: Footprint | None = None
) -> Rows:
    """Return the usable rows that are within the slices, and the reference's footprint."""
    chunks = reader.table.chunks(WHOLE_TABLE_CHUNK_ROWS)
    return _joined(_read_chunk(reader, chunk, z_edges, inside) for chunk in chunks)


def _objects_of(rows: Rows) -> Objects:
    """Return the rows' positions, weights and any redshifts."""
    return Objects(rows["ra"], rows["dec"], rows["weight"], rows.columns.get("redshift"))


def _within(rows: Rows, footprint: Footprint, reason: str = "outside_reference_footprint") -> Rows:
    """Return the rows in a footprint, counting the others under `reason`."""
    return rows.drop(~footprint.holds(_objects_of(rows)), reason)


def _read_chunk(
    reader: ColumnReader, chunk: Chunk, z_edges: FloatArray | None, inside: Footprint | None
) -> Rows:
    selected, _ = reader.table.read_rows(chunk, [], reader.table.selection())
    counts = RowCounts(len(chunk), {"not_selected": len(chunk) - len(selected)})
    rows = reader.usable(Rows({"row": selected}, counts))
    del rows.columns["row"]
    if z_edges is not None and "redshift" in rows.columns:
        rows = rows.drop(~np.isfinite(rows["redshift"]), "no_redshift")
        z = rows["redshift"]
        rows = rows.drop((z < z_edges[0]) | (z >= z_edges[-1]), "outside_slices")
    return rows if inside is None else _within(rows, inside)


def _joined(parts: Iterable[Rows]) -> Rows:
    held = list(parts)
    columns = {name: np.concatenate([part[name] for part in held]) for name in held[0].columns}
    return Rows(columns, sum((part.counts for part in held), RowCounts()))


def _footprint(rows: Rows, key: str, rng: np.random.Generator) -> Footprint:
    try:
        return Footprint(_objects_of(rows), rng)
    except InputError as error:
        raise InputError(f"{error} {_tally(rows)}", key=key) from None


def _covered(rows: Rows, footprint: Footprint, key: str) -> Rows:
    kept = _within(rows, footprint, "away_from_randoms")
    if (share := 1 - kept.counts.used / rows.counts.used) > MAX_AWAY:
        raise InputError(
            f"{share:.0%} of the galaxies lie away from these random points. Give points "
            "that cover the sample's whole footprint, with RA and Dec in degrees.",
            key=key,
        )
    return kept


def _members(wide: Rows, count: int, key: str) -> list[Objects]:
    galaxies = _objects_of(wide)
    members = [galaxies[wide["bin"] == number] for number in range(1, count + 1)]
    for number, each in enumerate(members, 1):
        if not len(each):
            raise InputError(
                f"no galaxy of bin {number} lies in this reference's footprint. Check "
                f"clustering.position, which is RA and Dec in degrees. {_tally(wide)}",
                key=key,
            )
    return members


def _tally(rows: Rows) -> str:
    return f"Rows read: {rows.counts.read:,}; {why_dropped(rows.counts)}."
