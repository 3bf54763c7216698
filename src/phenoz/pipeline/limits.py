"""Refusing samples that cannot fit in memory, and maps that they cannot fill, before any work."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from phenoz.catalog import Chunk, Table
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.pipeline.inputs import Inputs

#: The transfer function's indices are 32-bit integers.
MAX_ROWS = 2_000_000_000
#: The least that is held as chunks are joined: twice over, a row's number, weight and ID, and a
#: band's flux and error.
BYTES_PER_ROW, BYTES_PER_BAND = 48, 32
#: Training takes time as the square of the cells, so a larger map must have a row for each.
MAX_UNFILLED_CELLS = 128 * 128
SAMPLES, SAMPLED_ROWS = 16, 5000


def refuse_oversized(config: Config, inputs: Inputs) -> None:
    """Raise `InputError` if a map, or a catalogue that is held whole, is past the limits."""
    _refuse_unfilled(config.som.wide.shape, inputs.wide.catalog.table)
    _refuse_unfilled(config.som.deep.shape, inputs.deep.table)
    catalogs = [inputs.deep, *([inputs.injections.catalog] if inputs.injections else [])]
    held = [(catalog.table, len(catalog.bands)) for catalog in catalogs]
    memory = machine_memory()
    for table, bands in [*held, *((catalog.table, 0) for catalog in inputs.redshifts)]:
        row_bytes = BYTES_PER_ROW + BYTES_PER_BAND * bands
        most = min(MAX_ROWS, memory / row_bytes)
        if table.n_rows > most and (rows := _selected_rows(table)) > most:
            raise InputError(
                f"about {rows:,} rows of {table.settings.path} are selected. They "
                f"are held in memory, in at least {rows * row_bytes / 1e9:,.1f} GB, and the limit "
                f"on this machine is {int(most):,} rows. Keep a random part of the galaxies with "
                "select, or use a machine with more memory.",
                key=table.key,
            )


def machine_memory() -> float:
    """Return the bytes of this machine's memory, or the limit of its container or batch job."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # With no limit, the file is absent or says "max".
                limits.append(int(Path("/sys/fs/cgroup", level, "memory.max").read_text()))
    return min(limits)


def _refuse_unfilled(shape: tuple[int, int] | None, table: Table) -> None:
    if shape is not None and (cells := math.prod(shape)) > max(MAX_UNFILLED_CELLS, table.n_rows):
        raise InputError(
            f"{cells:,} cells are more than the {table.n_rows:,} rows of "
            f"{table.key}, and over the limit of {MAX_UNFILLED_CELLS:,} for such a map. Choose a "
            "smaller shape, or leave it out.",
            key=f"som.{table.key}.shape",
        )


def _selected_rows(table: Table) -> int:
    """Estimate the number from a few ranges, spread over the table."""
    size, selection = min(SAMPLED_ROWS, table.n_rows), table.selection()
    starts = np.linspace(0, table.n_rows - size, SAMPLES).astype(np.int64).tolist()
    kept = sum(len(table.read_rows(Chunk(n, n + size), [], selection)[0]) for n in starts)
    return table.n_rows * kept // (SAMPLES * size)
