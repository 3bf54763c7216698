"""The bin of every row of a wide catalogue, dropped rows too, read a range at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Chunk
from phenoz.errors import InputError

#: The most rows in a range that has no file.
GAP_ROWS = 1 << 18


def row_ranges(folder: Path, n_rows: int) -> list[tuple[Chunk, Path | None]]:
    """Split a catalogue's `n_rows` into ranges, each with any file in `folder`'s assignments."""
    ranges: list[tuple[Chunk, Path | None]] = []
    done = 0
    for part in [*sorted(folder.glob("assignments/part-*[0-9]-*[0-9].parquet")), None]:
        start, stop = map(int, part.stem.split("-")[1:]) if part else (n_rows, n_rows)
        ranges += [(Chunk(n, min(n + GAP_ROWS, start)), None) for n in range(done, start, GAP_ROWS)]
        ranges += [(Chunk(start, stop), part)] if part else []
        done = stop
    return ranges


def bins_of_rows(chunk: Chunk, part: Path | None) -> tuple[IntArray, FloatArray]:
    """Return the bin, from 1 with 0 for none, and the weight of each row of such a range."""
    number, weight = np.zeros(len(chunk), dtype=np.int64), np.zeros(len(chunk))
    if part is not None:
        try:
            with pq.ParquetFile(part, page_checksum_verification=True) as file:
                table = file.read(["row", "bin", "weight"], use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{part} cannot be read: {error}") from None
        place = table["row"].to_numpy() - chunk.start
        number[place], weight[place] = table["bin"].to_numpy(), table["weight"].to_numpy()
    return number, weight
