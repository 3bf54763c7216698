"""The sources, lenses and random points of a measurement, from runs and their catalogues."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import ResponseSettings, RowCounts, Table
from phenoz.cosmology.pairs import Points, Sources
from phenoz.errors import InputError
from phenoz.pipeline.column_reader import ColumnReader, Rows, drop_bad_weights, position_columns
from phenoz.pipeline.config.loading import validate
from phenoz.pipeline.config.references import RandomsConfig
from phenoz.pipeline.config.schema import WideConfig
from phenoz.pipeline.cosmo.measure_assignments import read_assignments
from phenoz.pipeline.cosmo.measure_config import LensesConfig, ShearedConfig, SourcesConfig
from phenoz.pipeline.matching import NO_MATCH
from phenoz.pipeline.outputs.results import Results
from phenoz.pipeline.survey.subsample import why_dropped

SOURCES, LENSES, RANDOMS = "measure.sources", "measure.lenses", "measure.lenses.randoms"
COPIES = ("plus_1", "minus_1", "plus_2", "minus_2")


@dataclass(frozen=True, eq=False)
class Sample:
    """A finished run, with a reader of its galaxies' positions, weights and shapes."""

    key: str
    run: Results
    wide: WideConfig
    reader: ColumnReader

    @classmethod
    def open(cls, settings: SourcesConfig | LensesConfig) -> Self:
        """Check the run and the columns, without reading any row."""
        key = SOURCES if isinstance(settings, SourcesConfig) else LENSES
        try:
            run = Results.open(settings.run.path)
        except InputError as error:
            raise InputError(f"{key}.run.path: {error}") from None
        wide = validate(WideConfig, run.summary["config"]["wide"], Path.cwd())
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
        key = f"{self.key}.run.path"
        rows = read_assignments(self.run.folder, ["id"] * by_id, expected=before["used"], key=key)
        rows = replace(rows, counts=rows.counts + _dropped_before(before))
        return self._usable(self._matched(rows, key) if by_id else rows, self.key)

    def sheared_copy(self, folder: Path, *, key: str, own_weights: bool) -> Rows:
        """Return the galaxies in a sheared copy's bins, with their unsheared columns."""
        before = self._assigned(folder, key)
        names = ["id"] * (self.reader.id is not None) + ["weight"] * own_weights
        rows = read_assignments(folder, names, expected=before["used"], key=key)
        rows = replace(rows, counts=rows.counts + _dropped_before(before))
        if "id" in rows.columns:
            rows = self._matched(rows, key)
        elif self.reader.selects or before["read"] != self.reader.table.n_rows:
            raise InputError(
                f"{key}: the copy in {folder} has no IDs, and its {before['read']:,} rows are not "
                "those of the table of shapes. Set wide.id, so that they can be matched."
            )
        if not own_weights:
            return self._usable(rows, key)
        rows.columns["own_weight"] = rows.columns.pop("weight")
        rows = self._usable(drop_bad_weights(rows, "own_weight"), key)
        return replace(rows, columns=rows.columns | {"weight": rows["own_weight"]})

    def _assigned(self, folder: Path, key: str) -> dict[str, Any]:
        """Return a copy's row counts, after checking that it was assigned by this run."""
        try:
            content = json.loads((folder / "assigned.json").read_bytes())
            run, bins, counts = Path(content["run"]), len(content["bins"]), content["rows"]["wide"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{key}: {folder} has no readable assigned.json. Write it with `phenoz assign`."
            ) from None
        if run.resolve() != self.run.folder.resolve() or bins != self.n_bins:
            raise InputError(
                f"{key}: {folder} was assigned to the {bins} bins of {run}, not to the "
                f"{self.n_bins} of {self.run.folder}. Run `phenoz assign` again."
            )
        return counts

    def _matched(self, rows: Rows, key: str) -> Rows:
        found = self.reader.find(rows.columns.pop("id"), key=key)
        rows = replace(rows, columns=rows.columns | {"row": found})
        return rows.drop(found == NO_MATCH, "id_not_found")

    def _usable(self, rows: Rows, key: str) -> Rows:
        rows = self.reader.usable(rows)
        empty = np.flatnonzero(np.bincount(rows["bin"], minlength=self.n_bins + 1)[1:] == 0)
        if empty.size:
            raise InputError(
                f"{key}: no galaxy is left in bin {empty[0] + 1}; {why_dropped(rows.counts)}"
            )
        return rows


def read_sources(sample: Sample, settings: SourcesConfig) -> tuple[list[Sources], dict[str, Any]]:
    """Return each bin's calibrated sources, and their summary."""
    sign = np.where([settings.flip_e1, settings.flip_e2], -1.0, 1.0)
    summary: dict[str, Any] = {"run": str(sample.run.folder)}
    selection: FloatArray = np.zeros((sample.n_bins, 2))
    if settings.sheared is not None:
        selection, summary["sheared_rows"] = _selection_response(sample, settings.sheared)
        selection *= sign
    rows = sample.galaxies()
    bins, entries = [], []
    for number, selected in enumerate(selection, 1):
        inside = rows["bin"] == number
        ra, dec, weight, *shapes = (rows[n][inside] for n in ("ra", "dec", "weight", "e1", "e2"))
        own = 1.0
        if "response" in rows.columns:
            own = float(np.average(rows["response"][inside], weights=weight))
        response = own + float(selected.mean())
        if not response > 0:
            raise InputError(
                f"{SOURCES}: the response of bin {number} is not positive: {own:.3g} from the "
                f"shapes and {selected.mean():.3g} from the selection. Check response and sheared."
            )
        ellipticity = sign[:, None] * shapes
        bins.append(Sources(ra, dec, weight, ellipticity, response, settings.subtract_mean))
        entries.append(
            _numbers_of(bins[-1])
            | {"shear_response": own, "selection_response": selected.tolist(), "response": response}
            | {"mean_shear": bins[-1].mean_shear.tolist(), "shape_noise": bins[-1].shape_noise}
        )
    return bins, summary | {"rows": rows.counts.as_dict(), "bins": entries}


def read_lenses(sample: Sample) -> tuple[list[Points], dict[str, Any]]:
    """Return each bin's lenses, and their summary."""
    rows = sample.galaxies()
    members = (rows["bin"] == number for number in range(1, sample.n_bins + 1))
    bins = [Points(*(rows[n][inside] for n in ("ra", "dec", "weight"))) for inside in members]
    summary = {"run": str(sample.run.folder), "rows": rows.counts.as_dict()}
    return bins, summary | {"bins": list(map(_numbers_of, bins))}


def open_randoms(settings: RandomsConfig) -> ColumnReader:
    """Check the columns of the random points."""
    wanted = position_columns(settings.position, RANDOMS)
    wanted |= {} if settings.weight is None else {"weight": (f"{RANDOMS}.weight", settings.weight)}
    return ColumnReader.open(Table.open(settings, key=RANDOMS), wanted)


def read_randoms(reader: ColumnReader) -> tuple[Points, dict[str, Any]]:
    """Return the random points, and their summary."""
    selected, _, counts = reader.table.read_all({})
    rows = reader.usable(Rows({"row": selected}, counts))
    if not rows.counts.used:
        raise InputError(f"{RANDOMS}: no point is left; {why_dropped(rows.counts)}")
    return Points(rows["ra"], rows["dec"], rows["weight"]), {"rows": rows.counts.as_dict()}


def _selection_response(
    sample: Sample, settings: ShearedConfig
) -> tuple[FloatArray, dict[str, Any]]:
    """Return how the mean unsheared shape moves with the shear that selects it, as (bins, 2)."""
    folders = [Path(getattr(settings, name).path) for name in COPIES]
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError(f"{SOURCES}.sheared: two copies have the same folder. Give each its own.")
    means, counts = [], {}
    for name, folder in zip(COPIES, folders, strict=True):
        key = f"{SOURCES}.sheared.{name}.path"
        rows = sample.sheared_copy(folder, key=key, own_weights=settings.own_weights)
        bins, weight = rows["bin"] - 1, rows["weight"]
        means.append(np.bincount(bins, weight * rows[f"e{name[-1]}"]) / np.bincount(bins, weight))
        counts[name] = rows.counts.as_dict()
    change = np.column_stack([means[0] - means[1], means[2] - means[3]])
    return change / (2 * settings.step), counts


def _shape_reader(
    settings: SourcesConfig, run: Results, wide: WideConfig, wanted: dict[str, tuple[str, str]]
) -> ColumnReader:
    shapes = settings.shapes or wide.shapes
    if shapes is None:
        raise InputError(
            f"{SOURCES}.shapes: the run has no wide.shapes. Name the two ellipticity columns here."
        )
    wanted = wanted | {f"e{n + 1}": (f"{SOURCES}.shapes[{n}]", shapes[n]) for n in range(2)}
    own_response = "response" in settings.model_fields_set
    response, key = (settings if own_response else wide).response, f"{SOURCES}.response"
    wanted |= {"response": (key, response)} if isinstance(response, str) else {}
    grid = (key, response) if isinstance(response, ResponseSettings) else None
    if settings.catalog is None:
        table = _wide_table(run, wide, SOURCES)
        wanted |= {} if wide.id is None else {"id": (f"{SOURCES}: the run's wide.id", wide.id)}
    elif wide.id is None:
        raise InputError(f"{SOURCES}.catalog: the run has no IDs. Set wide.id, and run it again.")
    else:
        table = Table.open(settings.catalog, key=f"{SOURCES}.catalog")
        wanted |= {"id": (f"{SOURCES}.catalog.id", settings.catalog.id)}
    reader = ColumnReader.open(table, wanted, response=grid, selects=settings.catalog is not None)
    inherited = None if own_response else reader.response_table
    if inherited and not run.summary["inputs"]["wide"].endswith(inherited.fingerprint()):
        raise InputError(f"{key}: the response table has changed since the run. Run it again.")
    return reader


def _wide_table(run: Results, wide: WideConfig, key: str) -> Table:
    table = Table.open(wide, key=f"{key}: the run's wide")
    if not run.summary["inputs"]["wide"].startswith(table.fingerprint()):
        raise InputError(
            f"{key}.run.path: {wide.path} has been edited or replaced since the run in "
            f"{run.folder}, so its rows may no longer be the run's. Repeat `phenoz run`."
        )
    return table


def _dropped_before(counts: dict[str, Any]) -> RowCounts:
    return RowCounts(counts["read"] - counts["used"], counts["dropped"])


def _numbers_of(points: Points) -> dict[str, Any]:
    return {"n_galaxies": len(points.ra), "effective_count": points.effective_count}
