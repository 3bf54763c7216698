"""The injections, read or synthesized, each tied to its deep galaxy."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.synthesis import synthesize
from phenoz.catalog import NO_MATCH, Chunk, Galaxies, RowCounts, find_ids
from phenoz.errors import InputError
from phenoz.pipeline.reader import SurveyReader, WideGalaxies
from phenoz.pipeline.redshift_catalogs import DeepRows
from phenoz.runtime.workers import Workers

DEEP_ID = "injections.deep_id"
SYNTHESIZED_ROWS = 400_000
MAX_REPEATS = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class InjectedGalaxies(WideGalaxies):
    """Selected injections, whose `weight` includes one over the `times` that their galaxy had.

    `galaxy` is the index of that deep galaxy.
    """

    galaxy: IntArray
    times: FloatArray


@dataclass(frozen=True)
class InjectionCatalog:
    """A catalogue of injections.

    Attributes
    ----------
    reader
        It selects the detected rows that pass the wide sample's cuts.
    deep_id, detected, times_injected
        Those keys of ``injections``.
    """

    reader: SurveyReader
    deep_id: str | None
    detected: str | None
    times_injected: str | int | None

    def inject(self, deep: DeepRows, workers: Workers) -> InjectedGalaxies:
        """Read the selected injections of the `deep` galaxies."""
        chunks = self.reader.catalog.table.chunks(workers.chunk_rows)
        tasks = [partial(self.reader.read, chunk) for chunk in chunks]
        rows = Galaxies.concatenate(workers.run("Reading the injections", tasks))
        owner = self._owner_of_each_row(deep)
        if np.all(owner == NO_MATCH):
            raise InputError(
                f'no value of "{self.deep_id}" is the deep.id of a usable deep galaxy', key=DEEP_ID
            )
        rows = rows.drop(owner[rows.row] == NO_MATCH, "no_deep_galaxy")
        times = self._times(rows, deep, owner)
        return InjectedGalaxies(
            rows.row,
            rows.flux,
            rows.flux_err,
            rows.weight / times,
            counts=self._count_undetected(rows.counts, chunks),
            regions=rows.regions,
            label=rows.label,
            galaxy=owner[rows.row],
            times=times,
        )

    def _owner_of_each_row(self, deep: DeepRows) -> IntArray:
        """Return the deep galaxy of every row of the injections, dropped or not."""
        table = self.reader.catalog.table
        if self.deep_id is None or deep.id is None:
            return find_ids(np.arange(table.n_rows), deep.row, keys=(DEEP_ID, "deep.id"))
        ids = table.read_column(table.expression(self.deep_id, key=DEEP_ID))
        return find_ids(ids, deep.id, keys=(DEEP_ID, "deep.id"))

    def _times(self, rows: WideGalaxies, deep: DeepRows, owner: IntArray) -> FloatArray:
        galaxy, key = owner[rows.row], "injections.times_injected"
        if deep.times_injected is not None:
            times, key = deep.times_injected[galaxy], "deep.times_injected"
        elif rows.times_injected is not None:
            times = rows.times_injected
        elif self.times_injected is not None:
            times = np.full(len(rows), self.times_injected)
        else:
            times = np.bincount(owner[owner != NO_MATCH], minlength=len(deep))[galaxy] * 1.0
        if times.ndim != 1:
            raise InputError("this column must hold one number per row", key=key)
        impossible = ~(np.isfinite(times) & (times >= 1))
        if impossible.any():
            raise InputError(
                f"{impossible.sum():,} detected injections have a count under 1 or not finite, "
                f"first on row {rows.row[impossible][0]} of the injections",
                key=key,
            )
        return times.astype(np.float64)

    def _count_undetected(self, counts: RowCounts, chunks: list[Chunk]) -> RowCounts:
        """Split the undetected rows off from those that the selection dropped."""
        if self.detected is None:
            return counts
        table = self.reader.catalog.table
        detected = table.expression(self.detected, key="injections.detected")
        undetected = table.n_rows - sum(len(table.read_rows(c, [], detected)[0]) for c in chunks)
        unselected = counts.dropped.get("not_selected", 0) - undetected
        split = {"undetected": undetected, "not_selected": unselected}
        return RowCounts(counts.read, counts.dropped | split)


@dataclass(frozen=True, eq=False)
class Synthesis:
    """What injections are synthesized from.

    Attributes
    ----------
    wide
        A fair subsample, whose noise and selection they take.
    bands
        Where each wide band is among the deep bands.
    seed
        Fixes their noise.
    """

    wide: Galaxies
    bands: list[int]
    seed: int

    def inject(self, deep: DeepRows, workers: Workers) -> InjectedGalaxies:
        """Observe the `deep` galaxies as the wide survey would."""
        repeats = int(np.clip(SYNTHESIZED_ROWS // len(deep), 1, MAX_REPEATS))
        made = synthesize(
            (deep.flux[:, self.bands], deep.flux_err[:, self.bands]),
            (self.wide.flux, self.wide.flux_err),
            self.wide.weight,
            repeats=repeats,
            rng=np.random.default_rng([self.seed, 1]),
        )
        n_made, n_kept = len(deep) * repeats, len(made.galaxy)
        return InjectedGalaxies(
            np.arange(n_kept),
            made.flux,
            made.flux_err,
            made.weight,
            counts=RowCounts(n_made, {"not_selected": n_made - n_kept}),
            label=np.full(n_kept, 1),
            galaxy=made.galaxy,
            times=np.full(n_kept, float(repeats)),
        )
