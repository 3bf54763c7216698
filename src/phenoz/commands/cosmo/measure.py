"""Measuring xi±, gamma_t and w(theta) in the bins of finished runs.

A run's assignments say which rows are in which bin, and give any gold weights. Their positions,
weights and shapes are read from its wide catalogue, which must be as it was, or by ID from a table
of shapes.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Catalog, MemoryTable, ResponseSettings, RowCounts, Table
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.matching import NO_MATCH
from phenoz.catalog.points import ColumnReader, Rows, drop_bad_weights, position_columns
from phenoz.config.clustering import RandomsConfig
from phenoz.config.cosmo import LensesConfig, MeasureConfig, ShearedConfig, SourcesConfig
from phenoz.config.loading import validate
from phenoz.config.samples import WideConfig
from phenoz.cosmology.footprint import DEG2, annulus_area, with_counted_pairs
from phenoz.cosmology.pairs import Points, Sources, correlate, measured_survey, selection_response
from phenoz.cosmology.twopoint import STATISTIC_NAMES, Layout, Survey, TwoPoint
from phenoz.errors import InputError, Problems, blaming
from phenoz.parallel import Progress, no_progress
from phenoz.pipeline.provenance import has_fingerprint
from phenoz.results.assignments import read_assignments
from phenoz.results.cosmo_summary import (
    MeasuredBin,
    MeasuredLenses,
    MeasuredSourceBin,
    MeasuredSources,
    MeasurementSummary,
)
from phenoz.results.reading import Results
from phenoz.results.summary import AssignedSummary, RowSummary
from phenoz.runtime.job_notes import origins, recall_digests

SOURCES, LENSES, RANDOMS = "measure.sources", "measure.lenses", "measure.lenses.randoms"
COPIES = ("plus_1", "minus_1", "plus_2", "minus_2")
READING = "Reading catalogues"


@dataclass(frozen=True, eq=False)
class Measured:
    """A measurement.

    Attributes
    ----------
    data
        The values and the runs' n(z), without a covariance.
    survey
        The area, densities and shape noise; None if the area is unknown.
    summary
        The rows read, used and dropped, and each bin's response and mean shear.
    """

    data: TwoPoint
    survey: Survey | None
    summary: MeasurementSummary


@dataclass(frozen=True, eq=False)
class MeasuredSample:
    """A finished run, with a reader of its galaxies' positions, weights and shapes.

    `key` is the sample's section of the configuration, and `wide` the run's own settings.
    """

    key: str
    run: Results
    wide: WideConfig
    reader: ColumnReader

    @classmethod
    def open(cls, settings: SourcesConfig | LensesConfig) -> Self:
        """Check the run and the columns, before the long work."""
        key = SOURCES if isinstance(settings, SourcesConfig) else LENSES
        with blaming(f"{key}.run.path"):
            run = Results.open(settings.run.path)
        wide = validate(WideConfig, run.config["wide"], Path.cwd(), recorded=True)
        wanted = position_columns(settings.position, key)
        weight = (settings if "weight" in settings.model_fields_set else wide).weight
        wanted |= {} if weight is None else {"weight": (f"{key}.weight", weight)}
        if isinstance(settings, SourcesConfig):
            return cls(key, run, wide, _shape_reader(settings, run, wide, wanted))
        return cls(key, run, wide, ColumnReader.open(_wide_table(run, wide, key), wanted))

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return len(self.run.summary["bins"])

    def galaxies(self) -> Rows:
        """Return the run's usable galaxies. The counts include the rows that the run dropped."""
        before, by_id = self.run.summary["rows"]["wide"], self.reader.selects
        key, names = f"{self.key}.run.path", ["gold"] + ["id"] * by_id
        rows = read_assignments(self.run.folder, names, expected=before["used"], key=key)
        rows = replace(rows, counts=rows.counts + _dropped_before(before))
        return self._usable(self._matched(rows, key) if by_id else rows, self.key)

    def sheared_copy(self, folder: Path, *, key: str, own_weights: bool) -> Rows:
        """Return the galaxies in a sheared copy's bins, with their unsheared columns.

        The gold weight is a selection on photometry, so it is always the copy's own.
        """
        before = self._assigned(folder, key)
        names = ["id"] * (self.reader.id is not None) + ["weight" if own_weights else "gold"]
        rows = read_assignments(folder, names, expected=before["used"], key=key)
        rows = replace(rows, counts=rows.counts + _dropped_before(before))
        if "id" in rows.columns:
            rows = self._matched(rows, key)
        elif self.reader.selects or before["read"] != self.reader.table.n_rows:
            raise InputError(
                f"the copy in {folder} has no IDs, and its {before['read']:,} rows are not "
                "those of the table of shapes. Set wide.id, so that they can be matched.",
                key=key,
            )
        if not own_weights:
            return self._usable(rows, key)
        rows.columns["own_weight"] = rows.columns.pop("weight")
        rows = self._usable(drop_bad_weights(rows, "own_weight"), key)
        return replace(rows, columns=rows.columns | {"weight": rows["own_weight"]})

    def _assigned(self, folder: Path, key: str) -> RowSummary:
        """Return a copy's row counts, after checking that it was assigned by this run."""
        try:
            content: AssignedSummary = json.loads((folder / "assigned.json").read_bytes())
            run, bins, counts = Path(content["run"]), len(content["bins"]), content["rows"]["wide"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder} has no readable assigned.json. Write it with `phenoz assign`.", key=key
            ) from None
        places = [(origin / run).resolve() for origin in origins(folder)]
        if self.run.folder.resolve() not in places or bins != self.n_bins:
            raise InputError(
                f"{folder} was assigned to the {bins} bins of {run}, not to the "
                f"{self.n_bins} of {self.run.folder}. Run `phenoz assign` again.",
                key=key,
            )
        return counts

    def _matched(self, rows: Rows, key: str) -> Rows:
        matched = self.reader.find(rows.columns.pop("id"), key=key)
        rows = replace(rows, columns=rows.columns | {"row": matched})
        return rows.drop(matched == NO_MATCH, "id_not_found")

    def _usable(self, rows: Rows, key: str) -> Rows:
        rows = self.reader.usable(rows)
        if "gold" in rows.columns:
            rows.columns["weight"] = rows["weight"] * rows.columns.pop("gold")
            rows = drop_bad_weights(rows, "weight")
        empty = np.flatnonzero(np.bincount(rows["bin"], minlength=self.n_bins + 1)[1:] == 0)
        if empty.size:
            raise InputError(
                f"no galaxy is left in bin {empty[0] + 1}; {why_dropped(rows.counts)}", key=key
            )
        return rows


def measure(
    settings: MeasureConfig, *, threads: int = 1, progress: Progress = no_progress
) -> Measured:
    """Read the samples that `settings` names, and correlate them on so many `threads`."""
    source, lens, random = open_samples(settings)
    source_nz, lens_nz = (sample.run.nz if sample else None for sample in (source, lens))

    summary: MeasurementSummary = {}
    sources: list[Sources] = []
    lenses: list[Points] = []
    randoms = None
    progress(READING, 0, 1)
    if source and settings.sources:
        sources, summary["sources"] = _read_sources(source, settings.sources)
    if lens and random:
        lenses, summary["lenses"] = _read_lenses(lens)
        randoms, counts = read_randoms(random, RANDOMS)
        summary["randoms"] = {"rows": counts.as_dict()}
    progress(READING, 1, 1)

    edges = settings.angles.edges
    layout = Layout.of(edges, sources=len(sources), lenses=len(lenses))
    shares = np.empty(len(layout))
    values = correlate(
        edges,
        sources=sources,
        lenses=lenses,
        randoms=randoms,
        bin_slop=settings.bin_slop,
        threads=threads,
        progress=partial(progress, "Counting pairs"),
        shares=shares,
    )
    _refuse_empty_bins(layout, values)
    areas = [(settings.area_deg2 or s.wide.area_deg2) if s else None for s in (source, lens)]
    survey = measured_survey(sources, lenses, *areas)
    if survey is None:
        layout = with_counted_pairs(layout, shares)
    else:  # Each sample's density refers to its own area.
        own = np.array([area or survey.area_deg2 for area in areas])[layout.is_lens.astype(int)]
        shares *= own.prod(axis=1) / survey.area_deg2 * DEG2
        layout = replace(layout, pairs_kept=shares / annulus_area(layout))
    summary["area_deg2"] = survey.area_deg2 if survey else None
    return Measured(TwoPoint(layout, values, None, source_nz, lens_nz), survey, summary)


def open_samples(
    settings: MeasureConfig,
) -> tuple[MeasuredSample | None, MeasuredSample | None, ColumnReader | None]:
    """Check the sources, the lenses and their random points, before the long work."""
    problems = Problems()
    with problems.collecting():
        source = MeasuredSample.open(settings.sources) if settings.sources else None
    with problems.collecting():
        lens = MeasuredSample.open(settings.lenses) if settings.lenses else None
    with problems.collecting():
        random = open_randoms(settings.lenses.randoms, RANDOMS) if settings.lenses else None
    problems.raise_any()
    return source, lens, random


def _read_sources(
    sample: MeasuredSample, settings: SourcesConfig
) -> tuple[list[Sources], MeasuredSources]:
    """Return each bin's calibrated sources, and their summary."""
    sign = np.where([settings.flip_e1, settings.flip_e2], -1.0, 1.0)
    selection: FloatArray = np.zeros((sample.n_bins, 2))
    sheared_rows = None
    if settings.sheared is not None:
        selection, sheared_rows = _selection_response(sample, settings.sheared)
        selection *= sign
    rows = sample.galaxies()
    bins, entries = [], list[MeasuredSourceBin]()
    for number, of_selection in enumerate(selection, 1):
        inside = rows["bin"] == number
        ra, dec, weight, *shapes = (rows[n][inside] for n in ("ra", "dec", "weight", "e1", "e2"))
        of_shapes = 1.0
        if "response" in rows.columns:
            of_shapes = float(np.average(rows["response"][inside], weights=weight))
        response = of_shapes + float(of_selection.mean())
        if not response > 0:
            raise InputError(
                f"the response of bin {number} is not positive: {of_shapes:.3g} from the shapes "
                f"and {of_selection.mean():.3g} from the selection. Check response and sheared.",
                key=SOURCES,
            )
        sources = Sources(ra, dec, weight, sign[:, None] * shapes, response, settings.subtract_mean)
        bins.append(sources)
        entries.append(
            {
                **_numbers_of(sources),
                "shear_response": of_shapes,
                "selection_response": of_selection.tolist(),
                "response": response,
                "mean_shear": sources.mean_shear.tolist(),
                "shape_noise": sources.shape_noise,
            }
        )
    run, counts = str(sample.run.folder), rows.counts.as_dict()
    if sheared_rows is None:
        return bins, MeasuredSources(run=run, rows=counts, bins=entries)
    return bins, MeasuredSources(run=run, sheared_rows=sheared_rows, rows=counts, bins=entries)


def _read_lenses(sample: MeasuredSample) -> tuple[list[Points], MeasuredLenses]:
    """Return each bin's lenses, and their summary."""
    rows = sample.galaxies()
    members = (rows["bin"] == number for number in range(1, sample.n_bins + 1))
    bins = [Points(*(rows[n][inside] for n in ("ra", "dec", "weight"))) for inside in members]
    entries = list(map(_numbers_of, bins))
    return bins, {"run": str(sample.run.folder), "rows": rows.counts.as_dict(), "bins": entries}


def open_randoms(settings: RandomsConfig, key: str) -> ColumnReader:
    """Check the columns of the random points that `settings` names under `key`."""
    wanted = position_columns(settings.position, key)
    wanted |= {} if settings.weight is None else {"weight": (f"{key}.weight", settings.weight)}
    return ColumnReader.open(Table.open(settings, key=key), wanted)


def read_randoms(reader: ColumnReader, key: str) -> tuple[Points, RowCounts]:
    """Return the random points of `reader`, which are named under `key`, and their counts."""
    selected, _, counts = reader.table.read_all({})
    rows = reader.usable(Rows({"row": selected}, counts))
    if not rows.counts.used:
        raise InputError(f"no point is left; {why_dropped(rows.counts)}", key=key)
    return Points(rows["ra"], rows["dec"], rows["weight"]), rows.counts


def _selection_response(
    sample: MeasuredSample, settings: ShearedConfig
) -> tuple[FloatArray, dict[str, RowSummary]]:
    """Return the selection response, of shape (bins, 2), and each sheared copy's row counts."""
    folders = [Path(getattr(settings, name).path) for name in COPIES]
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError(
            "two copies have the same folder. Give each its own.", key=f"{SOURCES}.sheared"
        )
    counts = {}

    def selections() -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        for name, folder in zip(COPIES, folders, strict=True):
            key = f"{SOURCES}.sheared.{name}.path"
            rows = sample.sheared_copy(folder, key=key, own_weights=settings.own_weights)
            counts[name] = rows.counts.as_dict()
            yield rows["bin"] - 1, rows["weight"], rows[f"e{name[-1]}"]

    return selection_response(selections(), settings.step), counts


def _shape_reader(
    settings: SourcesConfig, run: Results, wide: WideConfig, wanted: dict[str, tuple[str, str]]
) -> ColumnReader:
    shapes = settings.shapes or wide.shapes
    if shapes is None:
        raise InputError(
            "the run has no wide.shapes. Name the two ellipticity columns here.",
            key=f"{SOURCES}.shapes",
        )
    wanted = wanted | {f"e{n + 1}": (f"{SOURCES}.shapes[{n}]", shapes[n]) for n in range(2)}
    names_response = "response" in settings.model_fields_set
    response, key = (settings if names_response else wide).response, f"{SOURCES}.response"
    wanted |= {"response": (key, response)} if isinstance(response, str) else {}
    grid = (key, response) if isinstance(response, ResponseSettings) else None
    if settings.catalog is None:
        table = _wide_table(run, wide, SOURCES)
        wanted |= {} if wide.id is None else {"id": (f"{SOURCES}: the run's wide.id", wide.id)}
    elif wide.id is None:
        raise InputError(
            "the run has no IDs. Set wide.id, and run it again.", key=f"{SOURCES}.catalog"
        )
    else:
        table = Table.open(settings.catalog, key=f"{SOURCES}.catalog")
        wanted |= {"id": (f"{SOURCES}.catalog.id", settings.catalog.id)}
        if grid is not None and not names_response:
            _require_same_response(run, wide)
    return ColumnReader.open(table, wanted, response=grid, selects=settings.catalog is not None)


def _wide_table(run: Results, wide: WideConfig, key: str) -> Table:
    """Open a run's wide catalogue, whose rows must still be those that were assigned."""
    if _was_in_memory(wide):
        remedy = "Save it as a file, and repeat `phenoz run` on that."
        if key == SOURCES and wide.id is not None:
            remedy = f"Name a table of its IDs, positions and shapes under {SOURCES}.catalog."
        raise InputError(
            f"the run in {run.folder} had its wide catalogue in memory, so it cannot be opened "
            f"again. {remedy}",
            key=f"{key}.run.path",
        )
    catalog = Catalog.open(wide, key=f"{key}: the run's wide")
    recall_digests(run.folder)
    if not has_fingerprint(catalog, run.summary["inputs"]["wide"]):
        files = str(wide.path) + " or its response table" * isinstance(
            wide.response, ResponseSettings
        )
        raise InputError(
            f"{files} has been edited or replaced since the run in "
            f"{run.folder}, so its rows may no longer be the run's. Repeat `phenoz run`.",
            key=f"{key}.run.path",
        )
    return catalog.table


def _require_same_response(run: Results, wide: WideConfig) -> None:
    """Check the run's response table, which has one fingerprint with its wide catalogue."""
    try:
        _wide_table(run, wide, SOURCES)
    except InputError as error:
        raise InputError(
            "the run's response table may have changed: it is checked with the wide catalogue, "
            "and one of the two was in memory or is no longer as it was. Name the response here.",
            key=f"{SOURCES}.response",
        ) from error


def _was_in_memory(wide: WideConfig) -> bool:
    return isinstance(wide.path, MemoryTable) or wide.added_columns is not None


def _dropped_before(counts: RowSummary) -> RowCounts:
    return RowCounts(counts["read"] - counts["used"], counts["dropped"])


def _numbers_of(points: Points) -> MeasuredBin:
    return {"n_galaxies": len(points.ra), "effective_count": points.effective_count}


def _refuse_empty_bins(layout: Layout, values: FloatArray) -> None:
    empty = layout.take(np.isnan(values))
    if not len(empty):
        return
    remedy = "Use fewer angular bins, or a narrower range"
    if empty.is_lens[0].any():
        remedy += ", and check that the samples and the random points share their sky"
    raise InputError(
        f"{STATISTIC_NAMES[empty.statistic[0]]} of bins {empty.first[0] + 1} and "
        f"{empty.second[0] + 1} has no pairs from {empty.angle_min[0]:.3g} to "
        f"{empty.angle_max[0]:.3g} arcmin ({len(empty)} of {len(layout)} points have none). "
        f"{remedy}.",
        key="measure.angles",
    )
