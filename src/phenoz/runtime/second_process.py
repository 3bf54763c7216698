"""A second Python process, for work that holds the GIL: compiling kernels and drawing figures.

It only saves time. Whatever it fails to do, the job does itself, and so meets any error there.
Unlike a worker of `multiprocessing`, it never imports the main script, and it ends once it finds
that a killed job has closed its pipe.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar, cast

from phenoz.parallel import Item

T = TypeVar("T")

#: A task with larger arrays is refused, since the second process would hold a copy of them.
MAX_TASK_BYTES = 1 << 25
#: The objects made between two searches for cycles. Python's 700 slows compiling and drawing.
COLLECTION_THRESHOLD = 200_000


class SecondProcess:
    """Does tasks one at a time. It is killed when its ``with`` block ends."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        with suppress(OSError), self._process:  # This closes the pipes, and waits.
            pass

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queue a `task` that pickles. Its future raises `ChildProcessError` if it is not done."""
        return self.submit_user(partial(self._call, task))

    def submit_user(self, user: Callable[[], T]) -> Future[T]:
        """Queue a function of this process, which may call `map` when its turn comes."""
        return self._thread.submit(user)

    def map(self, function: Callable[[Item], T], items: Iterable[Item], /) -> list[T]:
        """Apply `function` in the second process, or raise `ChildProcessError`."""
        return [self._call(partial(function, item)) for item in items]

    def _call(self, task: Callable[[], T]) -> T:
        arrays: list[pickle.PickleBuffer] = []
        pickle.dumps(task, 5, buffer_callback=arrays.append)
        if sum(memoryview(array).nbytes for array in arrays) > MAX_TASK_BYTES:
            raise ChildProcessError("the task is too large to send")
        tasks, results = self._process.stdin, self._process.stdout
        assert tasks and results
        try:
            tasks.write(pickle.dumps(task))
            tasks.flush()
            return cast(T, pickle.load(results))
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ChildProcessError("the second process has ended") from error


def _serve() -> None:
    """Do the tasks on standard input, until it ends or one fails."""
    gc.set_threshold(COLLECTION_THRESHOLD)
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # What a task prints must not mix with the results.
        while True:
            results.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))
            results.flush()


if __name__ == "__main__":
    _serve()
