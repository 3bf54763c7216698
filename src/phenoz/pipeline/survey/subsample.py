"""The first pass over the wide sample: a fair subsample of each bin, to train maps on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.catalog import Chunk, Galaxies, RowCounts
from phenoz.errors import InputError
from phenoz.pipeline.config.schema import Config, TomographyConfig
from phenoz.pipeline.config.types import MAX_BINS
from phenoz.pipeline.survey.labels import LABEL, all_labels
from phenoz.pipeline.survey.lens_selection import learn_cleaning
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.pipeline.workers import Workers
from phenoz.selection import Cleaning


@dataclass(frozen=True, eq=False)
class Subsample:
    """Wide galaxies in row order, the labels of the run's pairs of maps, and any cleaning."""

    galaxies: Galaxies
    labels: list[int]
    cleaning: Cleaning | None = None

    def of(self, label: int) -> Galaxies:
        """Return the galaxies of one pair of maps."""
        return self.galaxies.take(self.galaxies.extra[LABEL] == label)


def row_hash(row: IntArray, seed: int) -> NDArray[np.uint64]:
    """Return a random rank for each row that depends only on its number and the seed.

    This is the SplitMix64 generator's output at step `row`, so no two rows share a rank.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = start + row.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def lowest_ranks(row: IntArray, size: int, seed: int) -> IntArray:
    """Return the increasing indices of a fair choice of at most `size` rows."""
    if len(row) <= size:
        return np.arange(len(row))
    return np.sort(np.argpartition(row_hash(row, seed), size)[:size])


def draw_subsample(
    reader: SurveyReader, workers: Workers, *, size: int, seed: int, chunk_rows: int
) -> Subsample:
    """Keep the `size` galaxies of lowest rank under each label."""
    chunks = reader.catalog.table.chunks(chunk_rows)
    # Ranks above a label's ceiling can no longer be kept, so workers need not send them.
    ceiling = np.full(MAX_BINS + 1, np.iinfo(np.uint64).max, dtype=np.uint64)

    def tasks() -> Iterator[Callable[[], Galaxies]]:
        for chunk in chunks:
            yield partial(_candidates, reader, chunk, ceiling.copy(), seed)

    parts: list[Galaxies] = []
    counts, waiting = RowCounts(0, {}), 0
    for part in workers.map("Sampling the wide catalogue", tasks(), len(chunks), gradually=True):
        parts.append(part)
        counts, waiting = counts + part.counts, waiting + len(part)
        if waiting > size:
            parts, waiting = [_thin(parts, size, seed, ceiling)], 0
    galaxies = replace(_thin(parts, size, seed, ceiling), counts=counts)
    if not len(galaxies):
        raise InputError(f"wide: no galaxy is left of {counts.read:,} rows; {why_dropped(counts)}")
    require_bands(galaxies, reader.bands, key="wide")
    if not galaxies.weight.any():
        raise InputError("wide.weight: every selected galaxy has a weight of zero")
    return Subsample(galaxies, _labels(galaxies, reader.tomography))


def clean(subsample: Subsample, config: Config) -> Subsample:
    """Train the configured cleaning, and apply it to the subsample."""
    assert config.selection.cleaning is not None
    galaxies = subsample.galaxies
    # The lowest ranks of all labels together are among the lowest of each, and are a fair sample.
    pooled = galaxies.take(lowest_ranks(galaxies.row, config.som.training_rows, config.seed))
    cleaning = learn_cleaning(config.selection.cleaning, pooled, config.wide.bands, config.seed)
    galaxies = galaxies.take(~cleaning.removes(galaxies.flux, galaxies.flux_err))
    return Subsample(galaxies, _labels(galaxies, config.tomography), cleaning)


def _labels(galaxies: Galaxies, rule: TomographyConfig) -> list[int]:
    return all_labels(np.unique(galaxies.extra[LABEL][galaxies.weight > 0]).tolist(), rule)


def why_dropped(counts: RowCounts) -> str:
    """List the reasons that rows were dropped, for a message."""
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in counts.dropped.items())
    return f"dropped: {reasons or 'none'}"


def _candidates(
    reader: SurveyReader, chunk: Chunk, ceiling: NDArray[np.uint64], seed: int
) -> Galaxies:
    galaxies = reader.read(chunk)
    kept = galaxies.take(row_hash(galaxies.row, seed) <= ceiling[galaxies.extra[LABEL]])
    return replace(kept, id=None, counts=galaxies.counts)


def _thin(parts: list[Galaxies], size: int, seed: int, ceiling: NDArray[np.uint64]) -> Galaxies:
    """Join `parts`, keep the lowest ranks under each label, and lower `ceiling` in place."""
    galaxies = Galaxies.concatenate(parts)
    kept = np.zeros(len(galaxies), dtype=bool)
    for label in np.unique(galaxies.extra[LABEL]):
        members = np.flatnonzero(galaxies.extra[LABEL] == label)
        members = members[lowest_ranks(galaxies.row[members], size, seed)]
        kept[members] = True
        if len(members) == size:
            ceiling[label] = row_hash(galaxies.row[members], seed).max()
    return galaxies.take(kept)


def require_bands(galaxies: Galaxies, bands: Sequence[str], *, key: str) -> None:
    """Raise `InputError` if a band was observed for no galaxy."""
    for band, flux in zip(bands, galaxies.flux.T, strict=True):
        if not np.isfinite(flux).any():
            raise InputError(
                f"{key}: no selected galaxy has a usable flux and error in band {band}. Check "
                f"its columns, or take it out of {key}.bands."
            )
