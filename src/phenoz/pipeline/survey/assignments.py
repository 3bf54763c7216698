"""The Parquet files that hold each wide galaxy's cell."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from phenoz.arrays import IntArray
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.results.assignments import read_part, write_part
from phenoz.runtime.workers import Workers


def write_assignments(
    parts: list[Path], maps: WideMaps, cell_bin: IntArray, workers: Workers, folder: Path
) -> None:
    """Copy the pass's files to `folder`, with each galaxy's bin from its cell's."""
    folder.mkdir(exist_ok=True)
    tasks = (partial(_add_bins, part, maps.starts, cell_bin, folder) for part in parts)
    for _ in workers.map("Writing assignments", tasks, len(parts)):
        pass


def _add_bins(part: Path, starts: IntArray, cell_bin: IntArray, folder: Path) -> None:
    table = read_part(part)
    place = starts[table["map"].to_numpy()] + table["wide_cell"].to_numpy()
    bins = pa.array(cell_bin[place].astype(np.int16))
    write_part(table.set_column(table.column_names.index("map"), "bin", bins), folder / part.name)
