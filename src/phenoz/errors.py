"""The error that bad input raises, and help in gathering and wording its problems."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Self

MAX_LISTED = 40


@dataclass(frozen=True)
class Problem:
    """One fault of an input.

    Attributes
    ----------
    message
        The cause and the remedy.
    key
        The setting or argument at fault, such as ``"wide.flux[2]"``, if there is just one.
    """

    message: str
    key: str | None = None

    def __str__(self) -> str:
        return self.message if self.key is None else f"{self.key}: {self.message}"


class InputError(ValueError):
    """Input that cannot give a valid answer. Its text has a line for each problem.

    Parameters
    ----------
    message
        The cause and the remedy.
    key
        The setting or argument at fault, such as ``"wide.flux[2]"``.

    Attributes
    ----------
    problems
        Every fault found, each with its own `key` and `message`.
    """

    def __init__(self, message: str, *, key: str | None = None) -> None:
        self.problems: tuple[Problem, ...] = (Problem(message, key),)
        super().__init__(str(self.problems[0]))

    @classmethod
    def listing(cls, problems: Iterable[Problem]) -> Self:
        """Return one error for several `problems`, without repeats."""
        distinct = tuple(dict.fromkeys(problems))
        lines = list(map(str, distinct))
        if len(lines) > MAX_LISTED:
            lines[MAX_LISTED:] = [f"... and {len(lines) - MAX_LISTED:,} more problems."]
        error = cls("\n".join(lines))
        error.problems = distinct
        return error

    @property
    def key(self) -> str | None:
        """The key of the first problem."""
        return self.problems[0].key


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Give `key` to the problems of any `InputError` that the block raises.

    Science and file readers do not know which setting their input came from, and their callers do.
    """
    try:
        yield
    except InputError as error:
        problems = (replace(each, message=str(each), key=key) for each in error.problems)
        raise InputError.listing(problems) from error.__cause__


class Problems:
    """Gathers the faults of an input, so that one error lists them all."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep the problems of any `InputError` that the block raises, and go on after it."""
        try:
            yield
        except InputError as error:
            self.found += error.problems

    def raise_any(self) -> None:
        """Raise one `InputError` for the problems found, if there are any."""
        if self.found:
            raise InputError.listing(self.found)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return `` Did you mean "x"?`` for the `known` name nearest to `name`, or an empty string."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""


def require_extra(extra: str, *modules: str) -> None:
    """Raise `InputError`, naming the `extra` to install, unless all its `modules` are there."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"this needs {module}, which is not installed. "
                f'In phenoz\'s source folder, run: pip install ".[{extra}]"'
            )
