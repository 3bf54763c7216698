"""Drawing a run's figures: only those that have changed, and in two processes if there are two."""

import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Self

from phenoz.parallel import Map
from phenoz.report.page import Drawing, Picture
from phenoz.runtime.second_process import SecondProcess
from phenoz.runtime.store import Store

#: With more figures than this left to draw, the job gains by loading Matplotlib to draw some too.
MOST_LEFT_TO_SECOND = 6


class Painter:
    """Makes each figure a stage of the `store`. None is still being made once its block ends."""

    def __init__(self, store: Store, second: SecondProcess | None) -> None:
        self._store = store
        self._second = second
        self._begun: dict[tuple[str, int | None], Future[Picture]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        wait([future for future in self._begun.values() if not future.cancel()])

    def begin(self, drawings: Iterable[Drawing]) -> None:
        """Hand the second process those of the `drawings` that it has not had."""
        if self._second is None:
            return
        for drawing in drawings:
            if (name := (drawing.kind, drawing.number)) not in self._begun:
                stage = partial(self._stage, drawing, self._second.map)
                self._begun[name] = self._second.submit_user(stage)

    def finish(self, drawings: Sequence[Drawing]) -> dict[Drawing, Picture]:
        """Return each one's picture, working from the last to meet the second process."""
        self.begin(drawings)
        left = sum(not future.done() for future in self._begun.values())
        if left <= MOST_LEFT_TO_SECOND and "matplotlib.figure" not in sys.modules:
            wait(self._begun.values())
        return {drawing: self._finish(drawing) for drawing in reversed(drawings)}

    def _finish(self, drawing: Drawing) -> Picture:
        future = self._begun.get((drawing.kind, drawing.number))
        if future and not future.cancel():
            with suppress(ChildProcessError):
                return future.result()
        return self._stage(drawing, map)

    def _stage(self, drawing: Drawing, map: Map) -> Picture:
        return self._store.run("figure", paint, drawing, map=map)


def paint(drawing: Drawing, *, map: Map) -> Picture:
    """Return the picture of a `drawing`, made wherever `map` works."""
    (picture,) = map(Drawing.render, [drawing])
    return picture
