"""The Parquet files that hold each wide galaxy's cell."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import IntArray
from phenoz.pipeline.storage.files import atomic
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.pipeline.workers import Workers


def write_assignments(
    parts: list[Path], maps: WideMaps, cell_bin: IntArray, workers: Workers, folder: Path
) -> None:
    """Copy the pass's files to `folder`, with each galaxy's bin from its cell's."""
    folder.mkdir(exist_ok=True)
    tasks = (partial(_add_bins, part, maps.starts, cell_bin, folder) for part in parts)
    for _ in workers.map("Writing assignments", tasks, len(parts)):
        pass


def _add_bins(part: Path, starts: IntArray, cell_bin: IntArray, folder: Path) -> None:
    with pq.ParquetFile(part) as file:
        table = file.read(use_threads=False)
    place = starts[table["map"].to_numpy()] + table["wide_cell"].to_numpy()
    bins = pa.array(cell_bin[place].astype(np.int16))
    write_part(table.set_column(table.column_names.index("map"), "bin", bins), folder / part.name)


def write_part(table: pa.Table, path: Path) -> None:
    """Write one chunk's rows."""
    # Differences pack integers tighter than dictionaries and Snappy do, in half the time.
    packed = {f.name: "DELTA_BINARY_PACKED" for f in table.schema if pa.types.is_integer(f.type)}
    codecs = {name: "none" if name in packed else "snappy" for name in table.column_names}
    with atomic(path) as partial_path:
        pq.write_table(
            table, partial_path, use_dictionary=False, column_encoding=packed, compression=codecs
        )
