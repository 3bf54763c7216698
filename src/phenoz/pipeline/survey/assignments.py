"""The Parquet files that hold each wide galaxy's cell."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import IntArray
from phenoz.errors import InputError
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
    table = read_part(part)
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
            table,
            partial_path,
            use_dictionary=False,
            column_encoding=packed,
            compression=codecs,
            write_page_checksum=True,
        )


def is_whole(path: Path) -> bool:
    """Return whether a chunk's file is there up to its end, as after a power cut it may not be."""
    try:
        return pq.read_metadata(path).num_rows > 0
    except (OSError, pa.ArrowException):
        return False


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read a chunk's file in the store. A damaged one is deleted, for the next run to redo."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        path.unlink(missing_ok=True)
        raise InputError(
            f"output: {path} was damaged ({error}). Repeat the command, which makes it again."
        ) from None
