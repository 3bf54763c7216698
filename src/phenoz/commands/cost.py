"""The time, memory and disk that a run will take, from rates fitted to measured runs.

docs/scale.md has the large run. The rates are for about four bins, on the default grid.
"""

import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from phenoz.catalog import Catalog
from phenoz.catalog.catalog import sample_windows
from phenoz.config.schema import Config
from phenoz.pipeline.injections import MAX_REPEATS, SYNTHESIZED_ROWS
from phenoz.pipeline.inputs import Inputs
from phenoz.runtime.folder import nearest_existing
from phenoz.runtime.memory import machine_memory

#: Each triple is CPU seconds, bytes of memory and bytes of disk. First, what any run takes.
FIXED = (4.0, 0.45e9, 10e6)
#: What follows the deep map's size, which grows about as the root of the rows, up to `FULL_MAP`.
MAPS, FULL_MAP = (6.0, 0.2e9, 80e6), 300_000
#: One band of a deep galaxy or an injection, and the share of its time that one core must do.
HELD_BAND, SERIAL_SHARE = (1.4e-6, 47, 25), 0.45
#: CPU seconds to read and assign one band of a wide row, and to write and sum the row.
WIDE_BAND, WIDE_ROW = 0.12e-6, 0.18e-6
#: Bytes of memory for one band of a chunk's row; of disk for a row's assignment.
CHUNK_BAND, WIDE_DISK = 60, 12
#: CPU seconds for a draw of all the bins, on the largest default map.
DRAW = {"response": 17e-6, "3sdir": 204e-6}


@dataclass(frozen=True)
class Cost:
    """Estimates for a run from scratch.

    Attributes
    ----------
    seconds
        The time that it takes.
    workers
        The number of cores assumed.
    memory, disk
        Its peak memory, and the space that its output folder takes, in bytes.
    """

    seconds: float
    workers: int
    memory: float
    disk: float


@dataclass(frozen=True)
class Sizes:
    """What the cost follows. `held` counts each band of each deep galaxy and injection in use."""

    wide_rows: int
    wide_bands: int
    deep_rows: float
    held: float
    workers: int
    chunk_rows: int
    draw_seconds: float


def measure_sizes(config: Config, inputs: Inputs) -> Sizes:
    """Count the rows of a run's `inputs`, and judge from a sample how many are selected."""
    deep, bands, errors = _selected(inputs.deep.catalog), len(config.wide.bands), config.uncertainty
    synthesized = min(deep * MAX_REPEATS, max(deep, SYNTHESIZED_ROWS))
    injections = _selected(inputs.injections.reader.catalog) if inputs.injections else synthesized
    return Sizes(
        wide_rows=inputs.wide.catalog.table.n_rows,
        wide_bands=bands,
        deep_rows=deep,
        held=deep * len(config.calibrators.bands) + injections * bands,
        workers=config.compute.worker_count,
        chunk_rows=config.compute.chunk_rows,
        draw_seconds=errors.realizations * DRAW[errors.method],
    )


def _selected(catalog: Catalog) -> float:
    counts = [catalog.read(window).counts for window in sample_windows(catalog.table.n_rows)]
    return catalog.table.n_rows * sum(c.used for c in counts) / sum(c.read for c in counts)


def estimate_cost(sizes: Sizes) -> Cost:
    """Return the cost of a run, apart from any clustering redshifts."""
    maps = math.sqrt(min(sizes.deep_rows / FULL_MAP, 1))
    seconds, memory, disk = (fixed + maps * more for fixed, more in zip(FIXED, MAPS, strict=True))
    held_seconds, held_memory, held_disk = (sizes.held * rate for rate in HELD_BAND)
    wide = sizes.wide_rows * (WIDE_ROW + WIDE_BAND * sizes.wide_bands)
    shared = wide + sizes.draw_seconds + held_seconds * (1 - SERIAL_SHARE)
    in_hand = min(sizes.wide_rows, sizes.workers * sizes.chunk_rows) * sizes.wide_bands
    return Cost(
        seconds=seconds + held_seconds * SERIAL_SHARE + shared / sizes.workers,
        workers=sizes.workers,
        memory=memory + held_memory + CHUNK_BAND * in_hand,
        disk=disk + held_disk + WIDE_DISK * sizes.wide_rows,
    )


def shortages(cost: Cost, output: str | None) -> list[str]:
    """Say where this machine has less than `cost`. Without an `output`, scratch space counts."""
    folder = nearest_existing(Path(output or tempfile.gettempdir()))
    available = {
        "memory": (cost.memory, machine_memory()),
        "free disk": (cost.disk, shutil.disk_usage(folder).free),
    }
    return [
        f"This machine has only {have / 1e9:.3g} GB of {name}, which may not be enough."
        for name, (need, have) in available.items()
        if need > have
    ]
