"""A figure is drawn only if what it shows has changed, and is the same whoever draws it."""

import logging
import os
from functools import partial

import pytest
from matplotlib.figure import Figure

from phenoz.pipeline.painting import Painter
from phenoz.report.page import Drawing
from phenoz.runtime.second_process import SecondProcess
from phenoz.runtime.store import Store


def blank(width):
    return Figure(figsize=(width, 1))


def pictures(folder, widths, second=None):
    drawings = [Drawing(partial(blank, width), "nz", "", n) for n, width in enumerate(widths)]
    with Painter(Store(folder), second) as painter:
        found = painter.finish(drawings)
    return [found[drawing] for drawing in drawings]


def test_only_changed_figures_are_drawn_again(tmp_path, caplog):
    before = pictures(tmp_path, [1, 2])
    with caplog.at_level(logging.INFO, "phenoz.runtime.store"):
        after = pictures(tmp_path, [1, 3])
    assert sorted(caplog.messages) == ["figure: computed", "figure: reused"]
    assert after[0] == before[0] == Drawing(partial(blank, 1), "nz", "", 0).render()
    assert after[1] != before[1]


@pytest.mark.parametrize("widths", [[1], [1, 2]])
def test_the_job_draws_what_a_dead_second_process_cannot(tmp_path, widths):
    with SecondProcess() as second:
        second.submit(partial(os._exit, 1)).exception()
        assert pictures(tmp_path / "a", widths, second) == pictures(tmp_path / "b", widths)
