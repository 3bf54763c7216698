"""The first pass over the wide sample: a fair subsample of each bin, to train maps on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from phenoz.catalog import Chunk, Galaxies, RowCounts
from phenoz.catalog.galaxies import why_dropped
from phenoz.config.schema import Config, TomographyConfig
from phenoz.config.types import MAX_BINS
from phenoz.errors import InputError
from phenoz.pipeline.survey.labels import LABEL, all_labels
from phenoz.pipeline.survey.lens_selection import learn_cleaning
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks, row_hash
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
        raise InputError(
            f"no galaxy is left of {counts.read:,} rows; {why_dropped(counts)}", key="wide"
        )
    require_bands(galaxies, reader.bands, key="wide")
    if not galaxies.weight.any():
        raise InputError("every selected galaxy has a weight of zero", key="wide.weight")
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
                f"no selected galaxy has a usable flux and error in band {band}. Check "
                f"its columns, or take it out of {key}.bands.",
                key=key,
            )
