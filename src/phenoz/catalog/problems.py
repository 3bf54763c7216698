"""Gathering the faults of an input, so that one message lists them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from phenoz.errors import InputError

_MAX_LISTED = 40


class Problems:
    """The messages of the `InputError` raised under `collecting`."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._messages.append(str(error))

    def raise_any(self) -> None:
        """Raise one `InputError` with a line for each problem, if there are any."""
        messages = list(dict.fromkeys(self._messages))
        if len(messages) > _MAX_LISTED:
            messages[_MAX_LISTED:] = [f"... and {len(messages) - _MAX_LISTED:,} more problems."]
        if messages:
            raise InputError("\n".join(messages))
