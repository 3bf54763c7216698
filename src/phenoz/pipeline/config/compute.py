"""The configuration of where the work runs."""

from typing import Literal, Self

from pydantic import Field, model_validator

from phenoz.settings import Settings
from phenoz.som.kernels.devices import Device, core_count


class ComputeConfig(Settings):
    """Where the work runs. No result depends on this, except how a GPU resamples draws."""

    engine: Literal["local", "dask", "mpi"] = Field(
        default="local",
        description="Threads on this machine, a Dask cluster, or the ranks of an MPI job.",
    )
    scheduler: str | None = Field(
        default=None,
        min_length=1,
        description="The address of a Dask scheduler to join. By default, a cluster is started.",
    )
    scheduler_file: str | None = Field(
        default=None, description="The file in which a Dask scheduler wrote its address."
    )
    device: Device = Field(
        default="auto", description="Where kernels run. `auto` takes a GPU if a worker has one."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=4096,
        description="By default, one per core. With a scheduler, the number to wait for. "
        "MPI uses every rank.",
    )
    chunk_rows: int = Field(
        default=250_000, ge=1, le=10_000_000, description="The rows that a worker holds at a time."
    )

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if self.scheduler and self.scheduler_file:
            raise ValueError("give scheduler or scheduler_file, not both")
        if (self.scheduler or self.scheduler_file) and self.engine != "dask":
            raise ValueError(f"a scheduler needs engine: dask, not {self.engine}")
        return self

    @property
    def worker_count(self) -> int:
        """The number of tasks to run at once on this machine."""
        return self.workers or core_count()
