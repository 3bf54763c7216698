"""Running independent tasks on threads or a cluster, in order and with progress."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from threadpoolctl import threadpool_limits

from phenoz.catalog import Chunk, Table
from phenoz.config.options import ComputeConfig
from phenoz.errors import require_extra
from phenoz.parallel import Item, Map, Progress, no_progress
from phenoz.runtime.cluster import Cluster, Engine, checked, executor_engine, remove_shared
from phenoz.runtime.on_mpi import rank_pool, refuse_copies
from phenoz.simd.devices import Device, uses_gpu

T = TypeVar("T")

#: A cluster may grow, so it is asked for its size again after this many tasks.
RECOUNT_TASKS = 16
#: The science's tasks differ in length, so each thread may be this many ahead of the slowest.
LEAD = 4


@dataclass(frozen=True)
class Workers:
    """Threads or a cluster, how many tasks and rows they take at once, and where progress goes.

    A task must pickle, and may be run twice. Values that tasks share should be arguments of a
    `functools.partial`, which a cluster's workers receive once.
    """

    executor: Executor | Cluster
    count: int
    chunk_rows: int
    progress: Progress = no_progress

    @property
    def threads(self) -> int:
        """The threads that a task may use if it runs alone."""
        return 1 if isinstance(self.executor, Cluster) else self.count

    def map(
        self,
        description: str,
        tasks: Iterable[Callable[[], T]],
        total: int,
        *,
        gradually: bool = False,
        lead: int = 1,
    ) -> Iterator[T]:
        """Yield the tasks' results in order, taking only a few tasks ahead of the consumer.

        `gradually` takes hardly more ahead than are done, for results that start large and shrink.
        On threads it takes `lead` for each, so that one long task need not leave the others idle.
        """
        executor = self.executor
        series = (
            executor.series() if isinstance(executor, Cluster) else nullcontext(executor.submit)
        )
        pending: deque[Future[T]] = deque()
        remaining, most = iter(tasks), lead * self.count + 1
        self.progress(description, 0, total)
        try:
            with series as submit:
                for done in range(total):
                    if isinstance(executor, Cluster) and done % RECOUNT_TASKS == 0:
                        most = 2 * executor.engine.size()
                    ahead = min(most, done + 4) if gradually else most
                    while len(pending) < ahead and (task := next(remaining, None)):
                        pending.append(submit(task))
                    yield pending.popleft().result()
                    self.progress(description, done + 1, total)
        finally:
            for future in pending:
                future.cancel()

    def read_and_map(
        self,
        description: str,
        read: Callable[[Chunk], Item],
        work: Callable[[Chunk, Item], T],
        chunks: Sequence[Chunk],
    ) -> Iterator[T]:
        """Yield ``work(chunk, read(chunk))`` for each of the `chunks`, in order.

        On one machine, further threads read the next chunk while the workers are busy.
        """
        if isinstance(self.executor, Cluster):
            tasks = (partial(_read_and_work, read, work, chunk) for chunk in chunks)
            yield from self.map(description, tasks, len(chunks))
            return
        with ThreadPoolExecutor(self.count) as readers:
            tasks = (partial(_work, work, each, readers.submit(read, each)) for each in chunks)
            yield from self.map(description, tasks, len(chunks))

    def mapper(self, description: str) -> Map:
        """Return a `map` for the science to share out its work with, shown as `description`."""

        def mapped(function: Callable[[Item], T], items: Iterable[Item], /) -> Iterable[T]:
            tasks = [partial(function, item) for item in items]
            return self.map(description, tasks, len(tasks), lead=LEAD) if tasks else ()

        return mapped

    def run(self, description: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Return the results of a short list of tasks."""
        return list(self.map(description, tasks, len(tasks)))

    def run_or_share(self, description: str, tasks: Sequence[Callable[..., T]]) -> list[T]:
        """Do as `run`, but give a lone task ``map=``, with which to share out its own work."""
        if len(tasks) == 1:
            return [tasks[0](map=self.mapper(description))]
        return self.run(description, tasks)


def _read_and_work(
    read: Callable[[Chunk], Item], work: Callable[[Chunk, Item], T], chunk: Chunk
) -> T:
    return work(chunk, read(chunk))


def _work(work: Callable[[Chunk, Item], T], chunk: Chunk, reading: Future[Item]) -> T:
    return work(chunk, reading.result())


def take_role(compute: ComputeConfig, executor: Executor | None) -> None:
    """Return only in the process that leads the run. Call this before opening any catalogue."""
    if executor is not None:
        return
    if compute.engine == "mpi":
        rank_pool()
    else:
        refuse_copies(compute.engine)


@contextmanager
def start_workers(
    compute: ComputeConfig,
    executor: Executor | None,
    progress: Progress,
    output: Path | None = None,
    tables: Sequence[Table] = (),
) -> Iterator[Workers]:
    """Use the caller's executor, or the configured engine, for a job that holds `output`.

    A cluster's workers must see `output` and `tables`. On one machine threads are enough, since
    the kernels and readers release the GIL.
    """
    with ExitStack() as stack:
        output = output or Path(stack.enter_context(TemporaryDirectory()))
        remove_shared(output)
        # One thread for linear algebra: more would fight the workers, and change sums' last digits.
        stack.enter_context(threadpool_limits(1, "blas"))
        if (starting := _engine(compute, executor)) is None:
            executor = executor or stack.enter_context(ThreadPoolExecutor(compute.worker_count))
            yield Workers(executor, compute.worker_count, compute.chunk_rows, progress)
        else:
            ends = [path for table in tables for path in (*table.files[:1], *table.files[-1:])]
            cluster = stack.enter_context(checked(starting, output, ends))
            yield Workers(cluster, cluster.engine.size(), compute.chunk_rows, progress)


def _engine(
    compute: ComputeConfig, executor: Executor | None
) -> AbstractContextManager[Engine] | None:
    if isinstance(executor, ThreadPoolExecutor):
        return None
    if executor is not None:
        return executor_engine(executor, compute.worker_count)
    if compute.engine == "dask":
        require_extra("dask", "distributed")
        from phenoz.runtime.on_dask import dask_engine

        return dask_engine(compute)
    if compute.engine == "mpi" and (pool := rank_pool()):
        return executor_engine(*pool)
    return None


def check_device(device: Device, workers: Workers) -> None:
    """Ask the workers, since the process that leads a cluster needs no GPU of its own."""
    if device == "gpu":
        workers.run("Looking for a GPU", [partial(uses_gpu, device)] * workers.count)
