"""Running independent tasks on an executor, in order and with progress."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

from phenoz.pipeline.config.compute import ComputeConfig

T = TypeVar("T")

#: Called with a description, the tasks done and the tasks in all.
Progress = Callable[[str, int, int], None]


def no_progress(description: str, done: int, total: int) -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Workers:
    """An executor, how many tasks it runs at once, and where to report progress."""

    executor: Executor
    count: int
    progress: Progress = no_progress

    def map(self, description: str, tasks: Iterable[Callable[[], T]], total: int) -> Iterator[T]:
        """Yield the tasks' results in order, taking only a few tasks ahead of the consumer."""
        pending: deque[Future[T]] = deque()
        remaining = iter(tasks)
        self.progress(description, 0, total)
        try:
            for done in range(1, total + 1):
                while len(pending) <= self.count and (task := next(remaining, None)):
                    pending.append(self.executor.submit(task))
                yield pending.popleft().result()
                self.progress(description, done, total)
        finally:
            for future in pending:
                future.cancel()

    def run(self, description: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Return the results of a short list of tasks."""
        return list(self.map(description, tasks, len(tasks)))


@contextmanager
def start_workers(
    compute: ComputeConfig, executor: Executor | None, progress: Progress
) -> Iterator[Workers]:
    """Use the caller's executor, or else threads: the kernels and readers release the GIL."""
    # One thread for linear algebra: more would fight the workers, and change sums' last digits.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(compute.worker_count) as threads:
        yield Workers(executor or threads, compute.worker_count, progress)
