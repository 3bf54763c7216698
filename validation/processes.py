"""The processes among which a check shares its trials."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context


def fresh_processes(count=None):
    """Return a pool of `count` new interpreters, or of one for each core."""
    return ProcessPoolExecutor(count, mp_context=get_context("spawn"))


#: One pool serves all of a check's trials, since a new process takes seconds to import them.
trial_pool = cache(fresh_processes)
