"""Refusing a wide sample that holds a galaxy twice, in memory that does not follow its size.

Chunks of integers whose ranges do not overlap need no search. Otherwise each chunk's IDs are
hashed, sorted and put on disk. One range of the hashes at a time is then gathered from all the
chunks. Only hashes that repeat are traced back to their IDs.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.catalog import Table
from phenoz.catalog.columns import Array
from phenoz.catalog.matching import comparable_ids
from phenoz.errors import InputError
from phenoz.parallel import Map
from phenoz.results.assignments import read_part, to_numpy
from phenoz.seeds import row_hash

#: The hashes that one worker holds at once.
HELD_IDS = 1 << 22
#: Of each range, this many repeated hashes are traced back. Chance repeats far fewer.
TRACED = 100

Hashes = NDArray[np.uint64]


def distinct_range(ids: Array | None) -> tuple[int, int] | None:
    """Return the least and greatest of some `ids`, if they are integers and none repeats."""
    if ids is None or ids.dtype.kind not in "iu":
        return None
    if not (ids[1:] > ids[:-1]).all():
        ids = np.sort(ids)
    return (int(ids[0]), int(ids[-1])) if (ids[1:] > ids[:-1]).all() else None


def are_apart(ranges: Sequence[tuple[int, int] | None]) -> bool:
    """Say whether each chunk's `distinct_range` shows that no ID repeats."""
    known = sorted(each for each in ranges if each is not None)
    return len(known) == len(ranges) and all(a[1] < b[0] for a, b in pairwise(known))


def refuse_repeats(parts: Sequence[Path], table: Table, *, map: Map = map) -> None:
    """Raise `InputError` if two galaxies in the `parts` of a pass over a `table` share an ID."""
    key = f"{table.key}.id"
    as_text = not all(pa.types.is_integer(pq.read_schema(p).field("id").type) for p in parts)
    read = partial(_read_ids, key, as_text)
    with TemporaryDirectory(dir=parts[0].parent) as scratch:
        save = partial(_save_hashes, read, Path(scratch))
        n_ranges = 1 + sum(map(save, parts)) // HELD_IDS
        paths = [Path(scratch, part.stem + ".npy") for part in parts]
        counts, hashes = zip(*map(partial(_repeats, paths, n_ranges), range(n_ranges)), strict=True)
    if not sum(counts):
        return
    traced = map(partial(_with_hashes, read, np.concatenate(hashes)), parts)
    row, ids = (np.concatenate(each) for each in zip(*traced, strict=True))
    _, first, which = np.unique(ids, return_index=True, return_inverse=True)
    for again in np.flatnonzero(first[which] != np.arange(len(ids)))[:1]:
        places = (_place(table, row[index]) for index in (first[which[again]], again))
        raise InputError(
            f"the ID {ids[again]} is on {' and on '.join(places)} ({sum(counts):,} repeats in "
            "all). A galaxy that is there twice would count twice: remove the copy or, if "
            "different galaxies share these IDs, name another column or leave id out.",
            key=key,
        )


def _read_ids(key: str, as_text: bool, part: Path) -> tuple[IntArray, Array, Hashes]:
    """Return the rows that have an ID, those IDs, and their hashes."""
    table = read_part(part, ["row", "id"])
    ids = table["id"]
    # Arrow spells 12.0 as "12", so a number is the same ID in a file of any type.
    ids = ids.cast(pa.string()) if as_text and pa.types.is_floating(ids.type) else ids
    ids, present = comparable_ids(to_numpy(ids), key, as_text=as_text)
    present &= ids != "nan" if as_text else True
    ids = number = ids[present]
    if as_text:
        letters = ids.view(np.uint32).reshape(len(ids), ids.itemsize // 4)
        number = np.zeros(len(ids), dtype=np.uint64)
        for column, factor in zip(letters.T, row_hash(np.arange(letters.shape[1]), 0), strict=True):
            number += column * factor
    return table["row"].to_numpy()[present], ids, row_hash(number, 0)


def _save_hashes(read: partial[tuple[IntArray, Array, Hashes]], folder: Path, part: Path) -> int:
    hashes = np.sort(read(part)[2])
    np.save(folder / f"{part.stem}.npy", hashes)
    return len(hashes)


def _repeats(paths: Sequence[Path], n_ranges: int, index: int) -> tuple[int, Hashes]:
    """Return how many hashes of one range repeat, and the first few."""
    low, high = (2**64 * end // n_ranges for end in (index, index + 1))
    pieces = []
    for path in paths:
        stored = np.load(path, mmap_mode="r")
        start = stored.searchsorted(np.uint64(low))
        pieces.append(np.array(stored[start : stored.searchsorted(np.uint64(high - 1), "right")]))
    hashes = np.sort(np.concatenate(pieces))
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    return len(repeated), np.unique(repeated[:TRACED])


def _with_hashes(
    read: partial[tuple[IntArray, Array, Hashes]], wanted: Hashes, part: Path
) -> tuple[IntArray, Array]:
    row, ids, hashes = read(part)
    found = np.flatnonzero(np.isin(hashes, wanted))[: 2 * len(wanted)]
    return row[found], ids[found]


def _place(table: Table, row: int) -> str:
    index = bisect_right(table.source_starts, row) - 1
    return f"row {row - table.source_starts[index] + 1:,} of {table.sources[index].name}"
