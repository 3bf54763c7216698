"""The configuration of where the work runs."""

import os
from typing import Literal

from pydantic import Field

from phenoz.settings import Settings


class ComputeConfig(Settings):
    """Where the work runs. No result depends on this."""

    engine: Literal["local"] = Field(default="local", description="Threads on this machine.")
    device: Literal["auto", "cpu", "gpu"] = Field(
        default="auto", description="Where kernels run. `auto` takes a GPU if a worker has one."
    )
    workers: int | None = Field(
        default=None, ge=1, le=4096, description="By default, one per core."
    )
    chunk_rows: int = Field(
        default=250_000, ge=1, le=10_000_000, description="The rows that a worker holds at a time."
    )

    @property
    def worker_count(self) -> int:
        """The number of tasks to run at once."""
        if self.workers is None and hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return self.workers or os.cpu_count() or 1
