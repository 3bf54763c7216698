"""The time, memory and disk that a run will take, from the rates in docs/scale.md."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from phenoz.catalog import Catalog
from phenoz.pipeline.checking.destination import nearest_existing
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.deep.injections import MAX_REPEATS, SYNTHESIZED_ROWS
from phenoz.pipeline.drafting.sample import windows
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.limits import machine_memory

#: CPU seconds for a wide row: in each band, to read and assign it; and to write and sum it.
WIDE_BAND, WIDE_ROW = 0.28e-6, 0.50e-6
#: CPU seconds for one band of a deep galaxy or an injection, and the part that is not shared out.
DEEP_BAND, SERIAL_SHARE = 7.2e-6, 130 / 230
#: CPU seconds for a draw of all the bins: on the largest default map, so at most.
DRAW = {"response": 17e-6, "3sdir": 204e-6}
#: Seconds to load the libraries, find the modes and draw the report.
FIXED_SECONDS = 10.0
#: Bytes in memory: at the start, for one band of a held galaxy, and for one band of a chunk's row.
FIXED_MEMORY, HELD_BAND, CHUNK_BAND = 0.45e9, 55, 60
#: Bytes on disk: for any run, for a wide row's assignment and its stored copy, and for a held band.
FIXED_DISK, WIDE_DISK, HELD_DISK = 20e6, 25, 25


@dataclass(frozen=True)
class Cost:
    """Estimates for a run from scratch: seconds on `workers` cores, and bytes."""

    seconds: float
    workers: int
    memory: float
    disk: float


@dataclass(frozen=True)
class Sizes:
    """What the cost follows. `held` counts each band of each deep galaxy and injection in use."""

    wide_rows: int
    wide_bands: int
    held: float
    workers: int
    chunk_rows: int
    draw_seconds: float

    @classmethod
    def of(cls, config: Config, inputs: Inputs) -> Self:
        """Count the rows, and judge from a sample how many are selected."""
        deep, bands, errors = _selected(inputs.deep), len(config.wide.bands), config.uncertainty
        made = min(deep * MAX_REPEATS, max(deep, SYNTHESIZED_ROWS))
        injections = _selected(inputs.injections.catalog) if inputs.injections else made
        return cls(
            wide_rows=inputs.wide.catalog.table.n_rows,
            wide_bands=bands,
            held=deep * len(config.deep.bands) + injections * bands,
            workers=config.compute.worker_count,
            chunk_rows=config.compute.chunk_rows,
            draw_seconds=errors.realizations * DRAW[errors.method],
        )


def _selected(catalog: Catalog) -> float:
    counts = [catalog.read(window).counts for window in windows(catalog.table)]
    return catalog.table.n_rows * sum(c.used for c in counts) / sum(c.read for c in counts)


def estimate(sizes: Sizes) -> Cost:
    """Return the cost of a run, apart from any clustering redshifts."""
    wide = sizes.wide_rows * (WIDE_ROW + WIDE_BAND * sizes.wide_bands)
    deep = sizes.held * DEEP_BAND
    shared = wide + sizes.draw_seconds + deep * (1 - SERIAL_SHARE)
    in_hand = min(sizes.wide_rows, sizes.workers * sizes.chunk_rows) * sizes.wide_bands
    return Cost(
        seconds=FIXED_SECONDS + deep * SERIAL_SHARE + shared / sizes.workers,
        workers=sizes.workers,
        memory=FIXED_MEMORY + HELD_BAND * sizes.held + CHUNK_BAND * in_hand,
        disk=FIXED_DISK + WIDE_DISK * sizes.wide_rows + HELD_DISK * sizes.held,
    )


def shortages(cost: Cost, output: Path) -> list[str]:
    """Say where this machine has less than the estimate."""
    available = {
        "memory": (cost.memory, machine_memory()),
        "free disk": (cost.disk, shutil.disk_usage(nearest_existing(output)).free),
    }
    return [
        f"This machine has only {have / 1e9:.3g} GB of {name}, which may not be enough."
        for name, (need, have) in available.items()
        if need > have
    ]
