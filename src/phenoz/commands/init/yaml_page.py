"""Commented YAML, in which nothing from a user's file can be more than text."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import yaml

from phenoz.config.loading import EDIT_ME

WIDTH, COMMENT_COLUMN = 100, 32
_PLAIN = re.compile(r"[A-Za-z_/][\w./+-]*|\.\./[\w./+-]+", re.ASCII)


@dataclass
class YamlPage:
    """The lines so far, what was guessed, and the keys that the user must fill in.

    `name` is that of the section which is being written.
    """

    lines: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    name: str = ""

    @property
    def text(self) -> str:
        """The whole file."""
        return "\n".join(self.lines) + "\n"

    def section(self, name: str, why: str = "", value: Any = None) -> None:
        """Begin a top-level key, which holds `value` or else the keys that follow."""
        self.name = ""
        self.lines.append("")
        self.comment(why)
        self.lines.append(f"{name}:" if value is None else f"{name}: {_spell(value)}")
        self.name = name

    def comment(self, text: str, depth: int = 1) -> None:
        """Add lines that YAML passes over."""
        start = "  " * depth + "# " if self.name else "# "
        wrapped = textwrap.wrap(
            _printable(text), WIDTH - len(start), break_long_words=False, break_on_hyphens=False
        )
        self.lines += [start + line for line in wrapped]

    def set(self, key: str, value: Any, why: str = "") -> None:
        """Add a key, with the reason beside it or, if that is long, above it."""
        self._add(f"{key}: {_spell(value)}", why)
        if EDIT_ME in _spell(value):
            self.edits.append(_printable(f"{self.name}.{key}: {why}"))

    def item(self, value: dict[str, Any], why: str) -> None:
        """Add an entry to the list under the last key."""
        self.comment(why, depth=2)
        self._add(f"  - {_spell(value)}", "")
        if EDIT_ME in _spell(value):
            self.edits.append(_printable(f"{self.name}.redshift: {why}"))

    def begin_list(self, key: str, why: str) -> None:
        """Add a key whose entries follow."""
        self._add(f"{key}:", why)

    def guess(self, key: str, value: Any, why: str) -> None:
        """Add a key on which the result depends, so that the user is told of it too."""
        self.set(key, value, why)
        if EDIT_ME not in _spell(value):
            self.report(f"{self.name}.{key}: {_spell(value)}. {why}")

    def report(self, text: str) -> None:
        """Tell the user of a guess."""
        self.guesses.append(_printable(text))

    def suggest(self, key: str, value: Any, why: str) -> None:
        """Add a key that takes effect once its # is removed."""
        self._add(f"# {key}: {_spell(value)}", why)

    def _add(self, entry: str, why: str) -> None:
        line = "  " * bool(self.name) + entry
        beside = f"{line:<{COMMENT_COLUMN}}  # {_printable(why)}"
        if why and len(beside) <= WIDTH:
            self.lines.append(beside)
        else:
            self.comment(why)
            self.lines.append(line)


def _printable(text: str) -> str:
    """Escape line breaks and control characters."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _spell(value: Any) -> str:
    """Return a value as one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spell(k)}: {_spell(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spell, value)) + "]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if _PLAIN.fullmatch(value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', width=float("inf")).strip()
