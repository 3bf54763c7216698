"""All the faults of a configuration's keys, and as much of it as is sound.

A schema stops at a section's first fault. Here each fault is mended or cut out, and the rest is
validated again, so that later faults show and the files can be checked too.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Generic

from pydantic import BaseModel, ConfigDict, ValidationError

from phenoz.config.loading import PATH_KEYS, Model, load, validate
from phenoz.errors import InputError, Problems

#: What `phenoz init` writes for a value that it cannot know.
EDIT_ME = "EDIT_ME"
#: Values for required keys on which no check of the files depends.
STAND_INS = {"area_deg2": math.inf, "kind": "photometric", "model": "des-y6-3x2pt"}
#: Sections that may be in conflict with others, in the order in which they are given up.
DISPENSABLE = ("selection", "som", "uncertainty", "tomography")
MAX_ROUNDS = 12
_OF_WHOLE_INJECTIONS = re.compile(r"injections(\.bands)?: (?!unknown key|Input should)")

Place = tuple[str | int, ...]


class _Anything(BaseModel):
    model_config = ConfigDict(extra="allow")


def read_content(
    source: Mapping[str, Any] | str | PathLike[str], path_keys: tuple[str, ...] = PATH_KEYS
) -> dict[str, Any]:
    """Return a copy of a configuration's keys, whatever they are, with absolute paths."""
    return dict(load(_Anything, source, path_keys).model_extra or {})


@dataclass
class Salvage(Generic[Model]):
    """`config` is valid, or None. It is the user's own only if there are no `problems`."""

    content: dict[str, Any]
    config: Model | None = None
    problems: list[str] = field(default_factory=list)
    _changed: list[Place] = field(default_factory=list)

    def trusts(self, section: str) -> bool:
        """Say whether a top-level key still has the values that the user gave it."""
        return all(place[0] != section for place in self._changed)

    def raise_with(self, others: Problems) -> None:
        """Raise one `InputError` for these problems and `others`, of keys left as they were."""
        lines, changed = list(self.problems), set(map(_spell, self._changed))
        try:
            others.raise_any()
        except InputError as error:
            found = str(error).splitlines()
            lines += [line for line in found if line.partition(": ")[0] not in changed]
        if lines or self._changed:
            raise InputError("\n".join(dict.fromkeys(lines)))

    def mend(
        self, model: type[Model], folder: Path, path_keys: tuple[str, ...] = PATH_KEYS
    ) -> None:
        """Validate `content`, changing it until it is valid or nothing more can be done."""
        for place in list(_unedited(self.content)):
            self.problems.append(f"{_spell(place)}: replace {EDIT_ME}, as its comment says")
            self._cut(place, model)
        for _ in range(MAX_ROUNDS):
            try:
                self.config = validate(model, self.content, folder, path_keys)
                return
            except InputError as error:
                lines = str(error).splitlines()
                if any(line.startswith("wide: ") for line in lines):  # They would inherit from it.
                    lines = [line for line in lines if not _OF_WHOLE_INJECTIONS.match(line)]
                fresh = [line for line in lines if not self._follows(line)]
                self.problems += fresh if fresh or self.problems else [str(error)]
            if not self._mend_once(model):
                return

    def _follows(self, line: str) -> bool:
        """Say whether a complaint may be of our own making."""
        named, _, message = line.partition(": ")
        if message.startswith("unknown key"):
            return False
        if self._is_inherited(named):
            return True
        for place in self._changed:
            if f"{named}.".startswith((f"{_spell(place)}.", f"{_spell(place)}[")):
                return True
            twins = [place, ("injections", *place[1:])] if place[0] == "wide" else [place]
            for twin, depth in product(twins, range(len(place))):
                names = [step for step in twin[depth:] if isinstance(step, str)]
                if named == _spell(twin[:depth]) and any(name in message for name in names):
                    return True
        return False

    def _is_inherited(self, named: str) -> bool:
        """Say whether a key of the injections is really the wide sample's, and its fault too."""
        match = re.match(r"injections\.(\w+)", named)
        own, wide = self.content.get("injections"), self.content.get("wide")
        if not (match and isinstance(own, dict) and isinstance(wide, dict)):
            return False
        return match[1] not in own and match[1] != "path"

    def _mend_once(self, model: type[Model]) -> bool:
        try:
            model.model_validate(self.content)
        except ValidationError as error:
            mended = [self._mend(fault, model) for fault in error.errors()]
            return any(mended)
        return False

    def _mend(self, fault: Mapping[str, Any], model: type[Model]) -> bool:
        place, node = _follow(self.content, fault["loc"])
        message = str(fault.get("ctx", {}).get("error", ""))
        if message.startswith("unknown key"):
            return isinstance(node, dict) and _respell(node, message)
        if fault["type"] == "missing" and (key := fault["loc"][-1]) in STAND_INS:
            return self._cut((*place, key), model)
        if not place and fault["type"] == "missing":
            return False
        if not place:
            section = next((key for key in DISPENSABLE if key in self.content), None)
            return section is not None and self._cut((section,), model)
        return self._cut(place, model)

    def _cut(self, place: Place, model: type[Model]) -> bool:
        """Remove the key that holds a fault, unless it is a required section."""
        while len(place) > 1 and (isinstance(place[-1], int) or "area_deg2" in place[:-1]):
            place = place[:-1]
        _, parent = _follow(self.content, place[:-1])
        key, known = str(place[-1]), model.model_fields.get(str(place[0]))
        if not isinstance(parent, dict):
            return False
        if key in STAND_INS and place[0] not in ("wide", "modes"):
            parent[key] = {"": STAND_INS[key]} if parent.get("field") else STAND_INS[key]
        elif key in parent and not (len(place) == 1 and known and known.is_required()):
            del parent[key]
        else:
            return False
        self._changed.append(place)
        return True


def _unedited(node: Any, place: Place = ()) -> Iterator[Place]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _unedited(value, (*place, key))
    elif isinstance(node, str) and Path(node).name == EDIT_ME:
        yield place


def _follow(content: Any, steps: Place) -> tuple[Place, Any]:
    """Return the steps that exist, passing over the names of a union's branches, and their end."""
    place: Place = ()
    for step in steps:
        in_list = isinstance(content, list) and isinstance(step, int) and step < len(content)
        if in_list or (isinstance(content, dict) and step in content):
            place, content = (*place, step), content[step]
    return place, content


def _respell(section: dict[str, Any], message: str) -> bool:
    """Take up the message's suggestion for each unknown key, or else remove the key."""
    count = 0
    for key in list(section):
        pattern = rf'unknown key "{re.escape(str(key))}"\.(?: Did you mean "(\w+)"\?)?'
        if match := re.search(pattern, message):
            value, count = section.pop(key), count + 1
            if match[1]:
                section.setdefault(match[1], value)
    return count > 0


def _spell(place: Place) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return text.lstrip(".") or "configuration"
