"""The base of every section of the configuration."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from phenoz.errors import did_you_mean

RECORDED = "recorded"


def is_recorded(info: ValidationInfo) -> bool:
    """Say whether the keys are a finished run's, which only describe what it had in memory."""
    return bool(info.context and info.context.get(RECORDED))


class Settings(BaseModel):
    """Frozen settings that refuse an unknown key and suggest the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    #: Keys that may be given in place of a field, and the name of that field.
    other_keys: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()] + list(
            cls.other_keys
        )
        problems = [
            f'unknown key "{key}".'
            + (did_you_mean(str(key), known) or f" The keys are: {', '.join(known)}.")
            for key in data
            if key not in known
        ]
        if problems:
            raise ValueError(" ".join(problems))
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_switches_for_numbers(cls, data: Any, build: Callable[[Any], Self]) -> Self:
        """pydantic would take ``smoothing: true`` for a window of 1."""
        settings = build(data)
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if isinstance(value, bool) and type(getattr(settings, key, None)) in (int, float):
                raise ValueError(f"{key} takes a number, not {str(value).lower()}")
        return settings
