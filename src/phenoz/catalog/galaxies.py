"""The galaxies that a catalogue hands out, and the count of the rows that it dropped."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypedDict, TypeVar

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog.columns import Array, join

Kind = TypeVar("Kind", bound="Galaxies")


class RowSummary(TypedDict):
    """What became of a catalogue's rows.

    Attributes
    ----------
    read, used
        Numbers of rows.
    dropped
        The rest, by the reason.
    """

    read: int
    used: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class RowCounts:
    """How many rows were read, and how many were dropped. Those of two chunks add with ``+``.

    Attributes
    ----------
    read
        The number of rows read.
    dropped
        The number dropped for each reason.
    """

    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # One order and no zeros, so that the record does not depend on the chunking.
        dropped = {reason: int(count) for reason, count in sorted(self.dropped.items()) if count}
        object.__setattr__(self, "dropped", dropped)
        object.__setattr__(self, "read", int(self.read))

    @property
    def used(self) -> int:
        """The rows that were read and not dropped."""
        return self.read - sum(self.dropped.values())

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(self.read + other.read, Counter(self.dropped) + Counter(other.dropped))

    def as_dict(self) -> RowSummary:
        """Return the counts as ``summary.json`` holds them."""
        return {"read": self.read, "used": self.used, "dropped": dict(self.dropped)}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """Usable rows of a catalogue.

    A subclass declares further columns as fields, each an array, None or a tuple of those.
    `Catalog.read_as` fills them, and the methods here keep them in step.

    Attributes
    ----------
    row
        Shape (galaxies,): each one's place in the input, from 0.
    flux, flux_err
        Shape (galaxies, bands), float64. Both are NaN where a band is unobserved.
    weight
        Shape (galaxies,): weight times response; ones if the catalogue has neither. Noise may
        have made it negative.
    id
        Shape (galaxies,): the user's identifiers, if any.
    counts
        The rows read to obtain these galaxies, and the rows dropped.
    """

    row: IntArray
    flux: FloatArray
    flux_err: FloatArray
    weight: FloatArray
    id: Array | None = None
    counts: RowCounts = field(default_factory=RowCounts)

    def __len__(self) -> int:
        return len(self.row)

    def take(self, which: BoolArray | IntArray | slice) -> Self:
        """Return the galaxies that `which` picks: a mask, indices or a slice. `counts` is kept."""
        if isinstance(which, slice):
            return _by_column([self], lambda _, columns: columns[0][which], self.counts)
        rows = np.arange(len(self))[which]  # `take` copies short rows faster than indexing does.
        return _by_column([self], lambda _, columns: columns[0].take(rows, axis=0), self.counts)

    def drop(self, mask: BoolArray, reason: str) -> Self:
        """Return the galaxies outside the boolean `mask`, counting the others under `reason`."""
        mask = np.asarray(mask, dtype=bool)
        if not mask.any():
            return self
        counts = self.counts + RowCounts(0, {reason: int(mask.sum())})
        return replace(self.take(np.flatnonzero(~mask)), counts=counts)

    @staticmethod
    def concatenate(parts: Iterable[Kind]) -> Kind:
        """Return one or more `parts` of a catalogue as one, with their counts added."""
        parts = list(parts)
        counts = sum((part.counts for part in parts), RowCounts())
        return _by_column(parts, lambda name, each: join(each, what=f"The {name} column"), counts)


def why_dropped(counts: RowCounts) -> str:
    """List the reasons that rows were dropped, for a message."""
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in counts.dropped.items())
    return f"dropped: {reasons or 'none'}"


def _by_column(
    parts: list[Kind], combine: Callable[[str, list[Array]], Array], counts: RowCounts
) -> Kind:
    """Return galaxies in which each column is `combine` of that column's name and its parts."""

    def column(name: str, values: list[Any]) -> Any:
        if isinstance(values[0], tuple):
            return tuple(column(name, list(each)) for each in zip(*values, strict=True))
        return None if values[0] is None else combine(name, values)

    names = [each.name for each in fields(parts[0]) if each.name != "counts"]
    columns = {name: column(name, [getattr(part, name) for part in parts]) for name in names}
    return type(parts[0])(**columns, counts=counts)
