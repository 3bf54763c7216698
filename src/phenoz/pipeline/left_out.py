"""The stage that leaves out each catalogue's and each field's redshifts in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.recipes import Recipe
from phenoz.calibration.redshifts import NO_CATALOG, Redshifts, merge
from phenoz.calibration.sample import CalibrationSample
from phenoz.config.schema import Config
from phenoz.parallel import Map
from phenoz.pipeline.deep import BinSubset, DeepCatalog, DeepSample
from phenoz.results.summary import LeftOutSummary
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.factored import scale_rows
from phenoz.uncertainty.left_out import Baseline, MeanShifts
from phenoz.uncertainty.response import FixedBins, fix_bins

Kind = Literal["catalogue", "field", "patch"]


@dataclass(frozen=True, eq=False)
class _Changes:
    """The ways in which one pair of maps' redshifts are left out.

    Attributes
    ----------
    lost
        For each way, the indices of the galaxies that lose their redshift.
    falls_back
        For each way, whether they may then take another catalogue's.
    source
        Shape (galaxies,): the catalogue that gives each one's redshift.
    next_z, next_source
        Shape (galaxies,): the next catalogue's redshift or NaN, and that catalogue.
    linear
        How redshifts are put on the grid, as for `Redshifts.from_points`.
    """

    lost: list[IntArray]
    falls_back: list[bool]
    source: IntArray
    next_z: FloatArray
    next_source: IntArray
    linear: bool

    def applied(self, sample: CalibrationSample, way: int) -> CalibrationSample:
        """Return the `sample` as one `way` leaves it."""
        old, wrong, rows = sample.redshifts, sample.wrong, self.lost[way]
        kept, z = np.ones(len(old.point), dtype=bool), np.full(len(old.point), np.nan)
        kept[rows], z[rows] = False, self.next_z[rows] if self.falls_back[way] else np.nan
        new = Redshifts.from_points(z, old.z_edges, linear=self.linear)
        mass = scale_rows(1.0 * kept, old.mass) + new.mass
        if wrong is not None and new.known.any():
            share = np.zeros(max(self.source.max(), self.next_source.max()) + 2)
            share[self.source] = wrong.share
            wrong = replace(wrong, share=np.where(kept, wrong.share, share[self.next_source]))
        redshifts = Redshifts(old.z_edges, np.where(kept, old.point, z), mass)
        return replace(sample, redshifts=redshifts, wrong=wrong)


def leave_each_out(
    config: Config,
    catalog: DeepCatalog,
    deep: DeepSample,
    pairs: list[CalibratedPair],
    mean_z: FloatArray,
    store: Store,
    workers: Workers,
) -> list[LeftOutSummary]:
    """Return what becomes of `mean_z` without each catalogue or field, if there are several."""
    names, lost = _cases(catalog, deep, pairs)
    if not names:
        return []
    changes = _changes(config.calibration.recipe, catalog, deep, names, lost)
    fixed = fix_bins(pairs, deep.areas, config.calibrators.galaxy_bias)
    found = store.run(
        "left_out", shift_means, fixed, changes, config.calibration.z_max, workers=workers
    )
    shift, error = np.hstack([f.shift for f in found]), np.hstack([f.error for f in found])
    entries = list[LeftOutSummary]()
    for case, (kind, name) in enumerate(names):
        shares = [
            pair.calibration.galaxy_weight[rows[case]].sum(axis=0)
            for pair, rows in zip(pairs, lost, strict=True)
        ]
        entries.append(
            {
                "kind": kind,
                "name": name,
                "share": np.concatenate(shares).tolist(),
                "mean_z": _numbers(mean_z + shift[case]),
                "shift": _numbers(shift[case]),
                "shift_err": _numbers(error[case]),
            }
        )
    return entries


def shift_means(
    fixed: list[FixedBins], changes: list[_Changes], z_max: float | None, *, workers: Workers
) -> list[MeanShifts]:
    """Find the shifts of each pair of maps."""
    tasks = [partial(_shifts, *each, z_max) for each in zip(fixed, changes, strict=True)]
    return workers.run_or_share("Leaving out redshifts", tasks)


def _shifts(bins: FixedBins, changes: _Changes, z_max: float | None, map: Map = map) -> MeanShifts:
    # A copy, so that what it caches is freed with this task.
    compare = partial(_compare, Baseline.from_bins(replace(bins), z_max), changes)
    return MeanShifts.from_rows(map(compare, range(len(changes.lost))), bins.n_bins)


def _compare(baseline: Baseline, changes: _Changes, way: int) -> FloatArray:
    return baseline.compare(changes.applied(baseline.bins.sample, way))


def _changes(
    recipe: Recipe,
    catalog: DeepCatalog,
    deep: DeepSample,
    names: list[tuple[Kind, str]],
    lost: list[list[IntArray]],
) -> list[_Changes]:
    """Return what the `_cases` do to each pair of maps."""
    falls_back = [kind == "catalogue" for kind, _ in names]
    z = deep.sources.corrected() if recipe.subtract_bias else deep.sources.z
    changes = []
    for number, (subset, rows) in enumerate(zip(deep.subsets, lost, strict=True), start=1):
        allowed = np.zeros((len(subset.galaxies), z.shape[1]), dtype=bool)
        for index, each in enumerate(catalog.redshifts):
            allowed[:, index] = each.allows(deep.sources, number)[subset.galaxies]
            allowed[subset.source == index, index] = False
        following = merge(z[subset.galaxies], allowed)
        changes.append(_Changes(rows, falls_back, subset.source, *following, recipe.linear))
    return changes


def _cases(
    catalog: DeepCatalog, deep: DeepSample, pairs: Sequence[CalibratedPair]
) -> tuple[list[tuple[Kind, str]], list[list[IntArray]]]:
    """Name what can be left out, and list by pair and then by case the galaxies that it serves."""
    titles = [*(each.settings.title for each in catalog.redshifts), "p(z)"]
    subsets, fields = deep.subsets, deep.sources.field
    divisions: dict[Kind, tuple[list[str], list[IntArray]]] = {
        "catalogue": (titles, [_with_failures(each, deep.targeted) for each in subsets]),
        "field": (deep.sources.field_names, [fields[each.galaxies] for each in subsets]),
    }
    if deep.patch is not None:
        numbers = [str(number + 1) for number in range(len(deep.areas))]
        divisions["patch"] = numbers, [deep.patch[each.galaxies] for each in subsets]
    known = [np.flatnonzero(pair.sample.has_redshift) for pair in pairs]
    single = np.isfinite(deep.sources.z).sum(axis=1).max(initial=0) < 2
    names, lost, seen = list[tuple[Kind, str]](), list[list[IntArray]](), set[bytes]()
    for kind, (labels, owners) in divisions.items():
        for index, label in enumerate(labels):
            rows = [k[owner[k] == index] for k, owner in zip(known, owners, strict=True)]
            content = np.concatenate(rows).tobytes()
            falls_back = kind == "catalogue" and not single
            count = sum(map(len, rows))
            if count and (falls_back or count < sum(map(len, known))) and content not in seen:
                names.append((kind, label))
                lost.append(rows)
                seen |= set() if falls_back else {content}
    return names, [list(by_case) for by_case in zip(*lost, strict=True)]


def _with_failures(subset: BinSubset, targeted: BoolArray) -> IntArray:
    """Return each galaxy's catalogue, with failed targets in the first that tried them.

    Failures may have been given redshifts in the tail, which must go when their catalogue does.
    Those that only the section's own ``targeted`` marks are in that of the success before them.
    """
    source, tried = subset.source, targeted[subset.galaxies]
    last = np.maximum.accumulate(np.where(source != NO_CATALOG, np.arange(len(source)), 0))
    first = tried.argmax(axis=1)
    owner = np.where(first < tried.shape[1] - 1, first, source[last])
    return np.where((source == NO_CATALOG) & tried.any(axis=1), owner, source)


def _numbers(values: FloatArray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
