"""The injections, read or synthesized, each tied to its deep galaxy."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.synthesis import synthesize
from phenoz.catalog import NO_MATCH, Chunk, Galaxies, RowCounts, find_ids
from phenoz.catalog.weights import refuse_outlying_weights
from phenoz.config.samples import TomographyConfig
from phenoz.errors import InputError
from phenoz.pipeline.reader import SurveyReader, WideGalaxies, column_labels
from phenoz.pipeline.redshift_catalogs import DeepRows
from phenoz.runtime.memory import release_memory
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

    @property
    def key(self) -> str:
        """Its section of the configuration: "injections", or "spectra" where they are their own."""
        return self.reader.catalog.table.key

    def inject(self, deep: DeepRows, workers: Workers) -> InjectedGalaxies:
        """Read the selected injections of the `deep` galaxies."""
        chunks = self.reader.catalog.table.chunks(workers.chunk_rows)
        tasks = [partial(self.reader.read, chunk) for chunk in chunks]
        rows = Galaxies.concatenate(workers.run(f"Reading the {self.key}", tasks))
        release_memory()
        owner = self._owner_of_each_row(deep)
        if np.all(owner == NO_MATCH):
            raise InputError(
                f'no value of "{self.deep_id}" is the deep.id of a usable deep galaxy', key=DEEP_ID
            )
        rows = rows.drop(owner[rows.row] == NO_MATCH, "no_deep_galaxy")
        refuse_outlying_weights(rows.weight, self.key)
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
    column_bins
        The tomography if a column makes the bins. Each injection then has its deep galaxy's value.
    """

    wide: WideGalaxies
    bands: list[int]
    seed: int
    column_bins: TomographyConfig | None
    key: str = "injections"

    def inject(self, deep: DeepRows, workers: Workers) -> InjectedGalaxies:
        """Observe the `deep` galaxies as the wide survey would."""
        repeats = int(np.clip(SYNTHESIZED_ROWS // len(deep), 1, MAX_REPEATS))
        label, rng = np.full(len(deep), 1), np.random.default_rng([self.seed, 1])
        if self.column_bins is not None and deep.binned_by is not None:
            label = column_labels(deep.binned_by, self.column_bins)
        parts = [
            self._inject(deep, np.flatnonzero(label == each), each, repeats, rng)
            for each in np.unique(self.wide.label).tolist()
        ]
        made, n_made = Galaxies.concatenate(parts), len(deep) * repeats
        counts = RowCounts(n_made, {"not_selected": n_made - len(made)})
        return replace(made, row=np.arange(len(made)), counts=counts)

    def _inject(
        self, deep: DeepRows, rows: IntArray, label: int, repeats: int, rng: np.random.Generator
    ) -> InjectedGalaxies:
        wide = self.wide.take(self.wide.label == label)
        photometry = deep.flux[rows][:, self.bands], deep.flux_err[rows][:, self.bands]
        made = synthesize(
            photometry, (wide.flux, wide.flux_err), wide.weight, repeats=repeats, rng=rng
        )
        return InjectedGalaxies(
            made.galaxy,
            made.flux,
            made.flux_err,
            made.weight,
            label=np.full(len(made.galaxy), label),
            galaxy=rows[made.galaxy],
            times=np.full(len(made.galaxy), float(repeats)),
        )
