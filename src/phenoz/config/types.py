"""Kinds of value that several sections of the configuration share."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from phenoz.settings import Settings

MAX_BINS = 64
MAX_SIDE = 512

Numbers = TypeVar("Numbers", bound=Sequence[float])


class PathSettings(Settings):
    """A section whose one required key is `path`, and which is easily mistaken for that path."""

    @model_validator(mode="before")
    @classmethod
    def _ask_for_a_mapping(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise ValueError(f"write {{path: {data}}}")
        return data


def increasing(values: Numbers) -> Numbers:
    """Return `values`, or raise `ValueError` unless each is above the last."""
    if not all(low < high for low, high in pairwise(values)):
        raise ValueError(f"edges must increase, and {list(values)} do not")
    return values


def by_kind(value: Any) -> str:
    """Name the branch of a union that a YAML value is meant for."""
    if isinstance(value, Mapping | Settings):
        return "[mapping]"
    return "[list]" if isinstance(value, list | tuple) else "[scalar]"


Area = Annotated[float, Field(gt=0)]
Edges = Annotated[
    list[float], Field(min_length=2, max_length=MAX_BINS + 1), AfterValidator(increasing)
]
Interval = Annotated[tuple[float, float], AfterValidator(increasing)]
#: The name of a file in the package, the path of the user's own, or that file's keys.
Preset = Annotated[
    Annotated[str, Field(min_length=1), Tag("[scalar]")]
    | Annotated[dict[str, Any], Tag("[mapping]")],
    Discriminator(by_kind),
]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
