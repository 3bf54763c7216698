"""The time, memory and disk that a run will take, from rates fitted to measured runs.

benchmarks/scale.md has the large run. What follows the bins and the grid is fitted to small runs.
"""

import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from phenoz.catalog import Catalog
from phenoz.catalog.catalog import sample_windows
from phenoz.config.samples import DEFAULT_BINS
from phenoz.config.schema import Config
from phenoz.pipeline.injections import MAX_REPEATS, SYNTHESIZED_ROWS
from phenoz.pipeline.inputs import Inputs
from phenoz.runtime.folder import nearest_existing
from phenoz.runtime.memory import machine_memory
from phenoz.uncertainty.streaming import STORED_DRAWS

#: Each triple is CPU seconds, bytes of memory and bytes of disk. First, what any run takes.
FIXED = (2.5, 0.35e9, 5e6)
#: One interval of one bin of one stored draw, with its part in the modes, exports and figures.
STORED_VALUE = (2e-6, 80, 31)
#: What follows the deep map's size, which grows about as the root of the rows, up to `FULL_MAP`.
MAPS, FULL_MAP = (6.0, 0.2e9, 50e6), 300_000
#: One band of a deep galaxy or an injection, and the share of its time that one core must do.
HELD_BAND, SERIAL_SHARE = (1.4e-6, 47, 25), 0.45
#: CPU seconds to read and assign one band of a wide row, and to write and sum the row.
WIDE_BAND, WIDE_ROW = 0.12e-6, 0.18e-6
#: Bytes of memory for one band of a chunk's row; of disk for a row's assignment.
CHUNK_BAND, WIDE_DISK = 60, 12
#: CPU seconds for a draw of one bin, on the largest default map.
DRAW = {"response": 4e-6, "3sdir": 51e-6}
#: Where the grid is taken to end, since the redshifts are yet to be read.
USUAL_Z_MAX = 3.0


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
    """What the cost follows.

    `held` counts each band of each deep galaxy and injection in use, and `stored` each interval of
    each bin of the draws that are kept.
    """

    wide_rows: int
    wide_bands: int
    deep_rows: float
    held: float
    stored: float
    workers: int
    chunk_rows: int
    draw_seconds: float


def measure_sizes(config: Config, inputs: Inputs) -> Sizes:
    """Count the rows of a run's `inputs`, and judge from a sample how many are selected."""
    deep, bands, errors = _selected(inputs.deep.catalog), len(config.wide.bands), config.uncertainty
    synthesized = min(deep * MAX_REPEATS, max(deep, SYNTHESIZED_ROWS))
    injections = _selected(inputs.injections.reader.catalog) if inputs.injections else synthesized
    bins = config.tomography.n_bins or DEFAULT_BINS
    intervals = USUAL_Z_MAX / config.calibration.z_step
    return Sizes(
        wide_rows=inputs.wide.catalog.table.n_rows,
        wide_bands=bands,
        deep_rows=deep,
        held=deep * len(config.calibrators.bands) + injections * bands,
        stored=min(errors.realizations, STORED_DRAWS) * bins * intervals,
        workers=config.compute.worker_count,
        chunk_rows=config.compute.chunk_rows,
        draw_seconds=errors.realizations * bins * DRAW[errors.method],
    )


def _selected(catalog: Catalog) -> float:
    counts = [catalog.read(window).counts for window in sample_windows(catalog.table.n_rows)]
    return catalog.table.n_rows * sum(c.used for c in counts) / sum(c.read for c in counts)


def estimate_cost(sizes: Sizes) -> Cost:
    """Return the cost of a run, apart from any clustering redshifts."""
    maps = math.sqrt(min(sizes.deep_rows / FULL_MAP, 1))
    seconds, memory, disk = (
        fixed + maps * per_map + sizes.stored * per_value
        for fixed, per_map, per_value in zip(FIXED, MAPS, STORED_VALUE, strict=True)
    )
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
