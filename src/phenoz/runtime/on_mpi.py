"""The ranks of an MPI job: the first leads the run, and the others are its workers."""

import logging
import os
import sys
from concurrent.futures import Executor
from functools import cache
from typing import cast

from phenoz.errors import InputError, require_extra

#: Where Open MPI, MPICH and its relatives, and Slurm's srun say how many ranks they started.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")

log = logging.getLogger(__name__)


def launched_ranks() -> int:
    """Return how many copies of this program were started together, without starting MPI."""
    if "SLURM_PTY_PORT" in os.environ:  # An interactive shell runs alone, whatever its step's size.
        return 1
    sizes = (os.environ.get(name, "") for name in SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def refuse_copies(engine: str) -> None:
    """Raise `InputError` if every rank of a job is about to make the same whole run."""
    if (ranks := launched_ranks()) == 1:
        return
    problem = f"compute.engine: {ranks} ranks were started, but the engine is {engine}"
    if "mpi4py.MPI" not in sys.modules:
        raise InputError(f"{problem}. Set it to mpi, or start one process for each run.")
    # A program that uses MPI itself decides which of its ranks come here.
    log.warning("%s, so the other ranks take no part in this run", problem)


@cache
def rank_pool() -> tuple[Executor, int] | None:
    """On the first rank, return the others' executor and their number, or None if it is alone.

    Any other rank works here until the first one's program ends, and then exits.
    """
    require_extra("mpi", "mpi4py")
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"mpi4py cannot load an MPI library ({str(error).splitlines()[0]}). "
            "Load your site's MPI module, or run: pip install mpich",
            key="compute.engine",
        ) from None
    if (size := MPI.COMM_WORLD.Get_size()) == 1:
        if (ranks := launched_ranks()) > 1:
            raise InputError(
                f"{ranks} ranks were started, but MPI sees each as a job of its "
                "own. Use the launcher of the MPI library that mpi4py loads, or srun's --mpi.",
                key="compute.engine",
            )
        log.warning(
            "compute.engine is mpi, but there is one rank, so the run uses this machine's "
            "threads. For more, start it with mpiexec or srun."
        )
        return None
    # The pool serves every run of this program; mpi4py shuts it down as the program ends.
    executor = MPICommExecutor(use_pkl5=True, main=False).__enter__()
    if executor is None:
        raise SystemExit(0)
    return cast(Executor, executor), size - 1  # Its stubs give the context manager's type.
