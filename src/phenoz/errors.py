"""The error that bad input raises, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(ValueError):
    """Input that cannot give a valid answer. The message names the cause and the remedy."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return `` Did you mean "x"?`` for the known name nearest to `name`, or an empty string."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""


def require_extra(extra: str, *modules: str) -> None:
    """Raise `InputError`, naming the extra to install, unless all its `modules` are there."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"this needs {module}, which is not installed. "
                f'In phenoz\'s source folder, run: pip install ".[{extra}]"'
            )
