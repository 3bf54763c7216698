"""How slow science shares out its work, and reports on it, without knowing of workers."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
#: Called with a description, the tasks done and the tasks in all.
Progress = Callable[[str, int, int], None]


class Map(Protocol):
    """Applies a function to each item and gives the results in order.

    The built-in `map` is one, and so is the `map` of any `concurrent.futures.Executor`. phenoz
    passes only functions and items that pickle, and no result depends on which `Map` is used.
    """

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterable[Result]: ...


if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock by which, before Python 3.12, all of a class's objects take turns."""

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def no_progress(description: str, done: int, total: int) -> None:
    """Show nothing."""


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
