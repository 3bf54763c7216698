"""The processes among which a check shares its trials."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

#: A new process takes seconds to import the trials, but an old one holds more and more memory.
TRIALS_PER_POOL = 200


def fresh_processes(count=None):
    """Return a pool of `count` new interpreters, or of one for each core."""
    return ProcessPoolExecutor(count, mp_context=get_context("spawn"))


class LastingPool:
    """A process for each core, which serves one map after another."""

    def __init__(self):
        self.executor, self.trials = None, 0

    def map(self, function, arguments):
        self.executor = self.executor or fresh_processes()
        results = list(self.executor.map(function, arguments))
        self.trials += len(results)
        if self.trials >= TRIALS_PER_POOL:
            self.close()
        return results

    def close(self):
        if self.executor:
            self.executor.shutdown(cancel_futures=True)
        self.executor, self.trials = None, 0


POOL = LastingPool()
