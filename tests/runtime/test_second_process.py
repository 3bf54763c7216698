"""The second process does its tasks elsewhere, and says so plainly if it cannot."""

import os
from functools import partial

import numpy as np
import pytest

from phenoz.runtime.second_process import MAX_TASK_BYTES, SecondProcess


def test_tasks_run_in_a_process_that_ends_with_its_block():
    with SecondProcess() as second:
        assert second.map(print, ["this is no result"]) == [None]
        with pytest.raises(ChildProcessError, match="too large"):
            second.map(len, [np.zeros(MAX_TASK_BYTES + 1, np.uint8)])
        other = second.submit(os.getpid).result()
    assert other != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(other, 0)


def test_a_failure_leaves_that_task_and_all_later_ones_to_the_caller():
    with SecondProcess() as second:
        futures = [second.submit(partial(int, text)) for text in ("1", "one", "2")]
        assert futures[0].result() == 1
        assert all(isinstance(each.exception(), ChildProcessError) for each in futures[1:])
