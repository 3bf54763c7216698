"""The base of every section of the configuration, which lists all of a section's faults at once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from phenoz.errors import did_you_mean

#: The entry of pydantic's context that `is_recorded` reads.
RECORDED = "recorded"
#: The type of pydantic's error for a key that its section does not have.
UNKNOWN_KEY = "unknown_key"
#: The keys whose text is a path, which starts from the configuration's folder.
PATH_KEYS = ("path", "table", "output", "measurements", "scheduler_file", "columns", "from_run")

Section = TypeVar("Section", bound="Settings")


class Settings(BaseModel):
    """Frozen settings that refuse an unknown key and suggest the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    #: Keys that are not fields, since a validator turns them into one.
    other_keys: ClassVar[tuple[str, ...]] = ()

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_a_switch_for_a_number(
        cls, given: Any, validate: Callable[[Any], Any], info: ValidationInfo
    ) -> Any:
        """pydantic would take ``smoothing: true`` for a window of 1."""
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError(f"{info.field_name} takes a number, not {str(given).lower()}")
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_known_keys(cls, content: Any, build: Callable[[Any], Self]) -> Self:
        try:
            return build(content)
        except ValidationError as error:
            faults = _with_suggestions(error.errors(), [*cls.model_fields, *cls.other_keys])
            raise ValidationError.from_exception_data(error.title, faults) from None


@dataclass(frozen=True)
class Origin:
    """The `folder` that a configuration's paths start from, and each absolute one as `written`."""

    folder: Path = field(default_factory=Path.cwd, compare=False)
    written: dict[str, str] = field(default_factory=dict, compare=False)

    def as_written(self, content: Any) -> Any:
        """Return dumped settings with their paths as the user wrote them."""
        if isinstance(content, dict):
            return {key: self.as_written(value) for key, value in content.items()}
        if isinstance(content, list | tuple):
            return list(map(self.as_written, content))
        return self.written.get(content, content) if isinstance(content, str) else content


class Document(Settings):
    """A whole configuration, which remembers how its paths were written."""

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        """Where its paths start, and how they were written."""
        return self._origin

    def with_origin(self, origin: Origin) -> Self:
        """Return a copy that has this `origin`."""
        copy = self.model_copy()
        copy._origin = origin
        return copy


def narrowed(settings: Section, base: type[Section]) -> Section:
    """Return only the keys that `settings` has from its `base`, so no stage is keyed on more."""
    return base.model_construct(**{key: getattr(settings, key) for key in base.model_fields})


def is_recorded(info: ValidationInfo) -> bool:
    """Say whether the keys are a finished run's, which only describe what it had in memory."""
    return bool(info.context and info.context.get(RECORDED))


def _with_suggestions(faults: list[ErrorDetails], known: list[str]) -> list[InitErrorDetails]:
    """Reword a section's unknown keys. A required key that was only misspelt is not missing."""
    hints = {
        fault["loc"]: did_you_mean(str(fault["loc"][0]), known)
        for fault in faults
        if fault["type"] in ("extra_forbidden", "invalid_key")
    }
    misspelt = [(key,) for key in known if did_you_mean(key, [key]) in hints.values()]
    reworded: list[InitErrorDetails] = []
    for fault in faults:
        kind, place, message = fault["type"], fault["loc"], fault["msg"]
        if place in hints:
            hint = hints[place] or f" The keys are: {', '.join(known)}."
            kind, message = UNKNOWN_KEY, f'unknown key "{place[0]}".{hint}'
        elif kind == "missing" and place in misspelt:
            continue
        error = PydanticCustomError(kind, message, fault.get("ctx"))
        reworded.append({"type": error, "loc": place, "input": fault["input"]})
    return reworded
