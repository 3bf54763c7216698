"""A Dask cluster: one started on this machine, or the one that the configuration names."""

import json
import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from phenoz.config.options import ComputeConfig
from phenoz.errors import InputError
from phenoz.runtime.cluster import Engine, Task, importing, software

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
WORKER_SECONDS = 600
RESUME = "Run again to resume."


@contextmanager
def dask_engine(compute: ComputeConfig) -> Iterator[Engine]:
    """Yield the engine. A cluster that was joined is left running."""
    with ExitStack() as stack:
        if compute.scheduler or compute.scheduler_file:
            client = stack.enter_context(_connect(compute))
            _await_cluster(client, compute.workers or 1)
        else:
            cluster = stack.enter_context(local_cluster(compute.worker_count))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        try:
            # Dask's own futures, unlike its executor's, leave a result on its worker until it is
            # wanted, and outlive that worker.
            submit = partial(client.submit, pure=False)
            on_each = partial(_on_reachable, client)
            yield Engine(submit, lambda: max(1, sum(client.nthreads().values())), on_each)
        except KilledWorker:
            raise InputError(
                "several Dask workers died on one task, most likely for lack of memory. "
                f"Give each more, or lower compute.chunk_rows. {RESUME}",
                key="compute",
            ) from None
        except (CancelledError, CommClosedError):
            _close_quietly(client)
            raise InputError(f"the Dask cluster was lost. {RESUME}", key="compute") from None


def _on_reachable(client: Client, task: Task) -> None:
    """Run `task` on every worker but those that are lost, which the scheduler may not yet know."""
    for outcome in client.run(task, on_error="return").values():
        if isinstance(outcome, BaseException) and not isinstance(outcome, OSError):
            raise outcome


def _close_quietly(client: Client) -> None:
    """Close a client that is trying to reconnect, which would log a traceback."""
    log = logging.getLogger("distributed.client")
    was, log.disabled = log.disabled, True
    try:
        client.close()
    finally:
        log.disabled = was


def local_cluster(count: int) -> LocalCluster:
    """Start `count` processes of one thread, with every port on the loopback interface."""
    # Nannies notice a death at once, so silence from a busy machine need not count as one.
    settings = {
        "distributed.scheduler.worker-ttl": None,
        "distributed.worker.profile.enabled": False,
    }
    try:
        with dask.config.set(settings):
            return LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host=LOOPBACK,
                # Other users of this machine can reach loopback, but lack these one-off keys.
                security=True,
                # The scheduler serves HTTP even without a dashboard, by default on port 8787.
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                # Dask would count the mapped arrays, which the workers share, against each.
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
    except RuntimeError as error:
        raise InputError(
            f"Dask's workers did not start ({error}). A script must call phenoz "
            'under `if __name__ == "__main__":`.',
            key="compute.engine",
        ) from None


def _connect(compute: ComputeConfig) -> Client:
    key, address = "scheduler", compute.scheduler
    if compute.scheduler_file:
        key, address = "scheduler_file", _address_in(Path(compute.scheduler_file))
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot join a Dask scheduler at {address} ({error}). Start it first, "
            "or leave this key out for a cluster on this machine.",
            key=f"compute.{key}",
        ) from None


def _address_in(path: Path) -> str:
    # Dask would wait for a missing file without end.
    try:
        with path.open("rb") as file:
            return str(json.loads(file.read(1 << 24))["address"])
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except (ValueError, KeyError, TypeError):
        problem = "names no address"
    raise InputError(
        f"{path} {problem}. `dask scheduler --scheduler-file` writes it.",
        key="compute.scheduler_file",
    )


def _await_cluster(client: Client, count: int) -> None:
    with importing("the Dask scheduler"):  # It unpickles every task.
        client.run_on_scheduler(software)
    if len(client.nthreads()) < count:
        logging.getLogger(__name__).warning("Waiting for the Dask cluster's workers")
    demand = client.submit(os.getpid, pure=False)  # An adaptive cluster has no workers without it.
    try:
        client.wait_for_workers(count, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"the Dask cluster has {len(client.nthreads())} workers of {count} "
            f"after {WORKER_SECONDS} seconds. Start them with `dask worker`, or wait for fewer.",
            key="compute.workers",
        ) from None
    demand.cancel()
