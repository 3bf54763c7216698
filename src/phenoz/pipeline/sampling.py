"""A fair sample of each label of the wide catalogue, read from a part of it where that is as good.

Every row has a random rank, and the lowest are kept. A large catalogue is cut into stretches of
rows, and one random block of each is read first. That sample stands if it is as precise as one of
single rows. Otherwise every row is ranked. All depends only on the rows' numbers and the seed.

The blocks are a sixteenth of the rows. They must hold enough of each label to fill its sample, and
must not raise by over half the variance of the share above the median, in any flux, error, colour
or weight. They fail if the catalogue is sorted by magnitude or by bin, if its depth changes from
block to block, if a column numbers the bins, or if a label has under about a fifth of the rows of a
catalogue of DES's size. The catalogue is then read twice, but only the rows that may be kept are
converted.

The sample trains the wide maps, and serves every step that compares the calibration sample with the
survey. Above 5 million galaxies it also sets the edges of bins of equal numbers, so that the
assignments are written once, unless that changes a bin's share by over 0.003.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from phenoz.catalog import Chunk, Galaxies, RowCounts
from phenoz.config.types import MAX_BINS
from phenoz.pipeline.reader import SurveyReader, WideGalaxies
from phenoz.runtime.workers import Workers
from phenoz.seeds import row_hash

#: Blocks are tried only in a catalogue with more rows than this.
SMALL_ROWS = 5_000_000
#: A stretch has this many blocks. There are at least so many stretches, and so many rows at most
#: in a block.
BLOCKS_PER_STRETCH, LEAST_STRETCHES, MOST_BLOCK_ROWS = 16, 256, 1 << 15
#: A label's galaxies must be enough to fill this many of the blocks that are read. Then no stretch
#: holds much of it, and the scatter between blocks is well measured.
LEAST_FILLED_BLOCKS = 50
#: Blocks may multiply the variance of a share of the sample by this: Kish's design effect.
MAX_DESIGN_EFFECT = 1.5
_HIGHEST_RANK = np.iinfo(np.uint64).max


def fair_sample(reader: SurveyReader, size: int, seed: int, workers: Workers) -> WideGalaxies:
    """Return up to `size` galaxies of each label, in row order, without their IDs and shapes.

    Their `counts` say why rows were dropped only if no galaxy is left.
    """
    reader = replace(reader, catalog=reader.catalog.without("id", "e1", "e2"))
    table, labels = reader.catalog.table, _known_labels(reader)
    draw = partial(_lowest_of, reader, labels or range(MAX_BINS + 1), size, seed, workers)
    if labels and table.n_rows > max(SMALL_ROWS, BLOCKS_PER_STRETCH * size):
        length = min(table.n_rows // (LEAST_STRETCHES * BLOCKS_PER_STRETCH), MOST_BLOCK_ROWS)
        blocks = _random_blocks(table.n_rows, length, seed)
        step = max(1, workers.chunk_rows // length)
        galaxies = draw([blocks[n : n + step] for n in range(0, len(blocks), step)])
        by_label = (galaxies.take(galaxies.label == label) for label in labels)
        if all(len(each) == size and _is_precise(each, length, seed) for each in by_label):
            return galaxies
        del galaxies
    return draw([[chunk] for chunk in table.chunks(workers.chunk_rows)])


def _known_labels(reader: SurveyReader) -> range | None:
    """Return every label, unless the catalogue numbers its own bins and any row may add one."""
    if (rule := reader.column_bins) is None:
        return range(1, 2)
    if rule.edges is not None:
        return range(1, len(rule.edges))
    return None if rule.labels is None else range(1, len(rule.labels) + 1)


def _random_blocks(n_rows: int, length: int, seed: int) -> list[Chunk]:
    """Return one block of each stretch, so that every row has the same chance."""
    first = np.arange(0, n_rows, length * BLOCKS_PER_STRETCH)
    chosen = row_hash(n_rows + first, seed) % np.uint64(BLOCKS_PER_STRETCH)  # No row's own rank.
    starts = (first + length * chosen.astype(np.int64)).tolist()
    return [Chunk(start, min(start + length, n_rows)) for start in starts if start < n_rows]


def _is_precise(galaxies: WideGalaxies, length: int, seed: int) -> bool:
    """Say whether one label's `galaxies` come from many blocks of `length` rows, all alike.

    Blocks are compared by their shares above the median of each flux, error, colour and weight.
    """
    n_ranked = len(galaxies) * 2.0**64 / float(row_hash(galaxies.row, seed).max())
    if n_ranked < LEAST_FILLED_BLOCKS * length:
        return False
    block, flux = galaxies.row // (length * BLOCKS_PER_STRETCH), galaxies.flux.T
    colours = np.arctan2(flux[1:], flux[:-1])
    for values in (*flux, *galaxies.flux_err.T, *colours, galaxies.weight):
        values = np.nan_to_num(values)
        side = np.sign(values - np.median(values))
        excess = side - side.mean()
        if np.sum(np.bincount(block, excess) ** 2) > MAX_DESIGN_EFFECT * np.sum(excess**2):
            return False
    return True


def _lowest_of(
    reader: SurveyReader,
    labels: range,
    size: int,
    seed: int,
    workers: Workers,
    groups: Sequence[Sequence[Chunk]],
) -> WideGalaxies:
    """Keep the `size` lowest ranks of each of the `labels`. A task reads one of the `groups`."""
    # Ranks above a label's ceiling can no longer be kept, so workers need not convert them.
    ceiling = np.zeros(MAX_BINS + 1, dtype=np.uint64)
    ceiling[labels] = _HIGHEST_RANK
    tasks = (partial(_candidates, reader, group, ceiling.copy(), seed) for group in groups)
    parts: list[WideGalaxies] = []
    waiting = 0
    for part in workers.map("Sampling the wide catalogue", tasks, len(groups), gradually=True):
        parts.append(part)
        if (waiting := waiting + len(part)) > size:
            parts, waiting = [_thin(parts, size, seed, ceiling)], 0
    galaxies = _thin(parts, size, seed, ceiling)
    return replace(galaxies, counts=RowCounts(len(galaxies))) if len(galaxies) else galaxies


def _candidates(
    reader: SurveyReader, chunks: Sequence[Chunk], ceiling: NDArray[np.uint64], seed: int
) -> WideGalaxies:
    parts = []
    for chunk in chunks:
        rank = row_hash(np.arange(chunk.start, chunk.stop), seed)
        galaxies = reader.read(chunk, among=rank <= ceiling.max())
        kept = rank[galaxies.row - chunk.start] <= ceiling[galaxies.label]
        parts.append(galaxies if kept.all() else galaxies.take(kept))
    return Galaxies.concatenate(parts)


def _thin(
    parts: list[WideGalaxies], size: int, seed: int, ceiling: NDArray[np.uint64]
) -> WideGalaxies:
    """Keep the lowest ranks of each label in the `parts`, and lower `ceiling` in place."""
    rank = row_hash(np.concatenate([part.row for part in parts]), seed)
    label = np.concatenate([part.label for part in parts])
    for each in np.flatnonzero(np.bincount(label) >= size):
        ceiling[each] = np.partition(rank[label == each], size - 1)[size - 1]
    return Galaxies.concatenate(
        part.take(np.flatnonzero(row_hash(part.row, seed) <= ceiling[part.label])) for part in parts
    )
