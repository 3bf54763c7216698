"""The galaxies that a catalogue hands out, and the count of the rows that it dropped."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog.columns import Array, as_numbers, join


@dataclass(frozen=True)
class RowCounts:
    """How many rows were read, and how many were dropped for each reason."""

    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # One order and no zeros, so that the record does not depend on the chunking.
        dropped = {reason: int(count) for reason, count in sorted(self.dropped.items()) if count}
        object.__setattr__(self, "dropped", dropped)
        object.__setattr__(self, "read", int(self.read))

    @property
    def used(self) -> int:
        return self.read - sum(self.dropped.values())

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(self.read + other.read, Counter(self.dropped) + Counter(other.dropped))

    def as_dict(self) -> dict[str, Any]:
        return {"read": self.read, "used": self.used, "dropped": dict(self.dropped)}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """Usable rows of a catalogue.

    Attributes
    ----------
    row
        Each galaxy's place in the input, from 0.
    flux, flux_err
        Shape (galaxies, bands), float64. Both are NaN where a band is unobserved.
    weight
        Weight times response; ones if the catalogue has neither.
    id
        The user's identifiers, if any.
    extra
        Further columns, by configuration key.
    counts
        The rows read to obtain these galaxies, and the rows dropped.
    """

    row: IntArray
    flux: FloatArray
    flux_err: FloatArray
    weight: FloatArray
    id: Array | None = None
    extra: dict[str, Array] = field(default_factory=dict)
    counts: RowCounts = field(default_factory=RowCounts)

    def __len__(self) -> int:
        return len(self.row)

    def numbers(self, key: str) -> FloatArray:
        """Return an extra column as float64 with NaN where absent, refusing one that is text."""
        return as_numbers(self.extra[key], what=key)

    def take(self, which: BoolArray | IntArray | slice) -> "Galaxies":
        """Return some of the galaxies, with `counts` unchanged."""
        return Galaxies(
            row=self.row[which],
            flux=self.flux[which],
            flux_err=self.flux_err[which],
            weight=self.weight[which],
            id=None if self.id is None else self.id[which],
            extra={key: values[which] for key, values in self.extra.items()},
            counts=self.counts,
        )

    def drop(self, mask: BoolArray, reason: str) -> "Galaxies":
        """Return the galaxies outside `mask`, counting the others under `reason`."""
        mask = np.asarray(mask, dtype=bool)
        if not mask.any():
            return self
        counts = self.counts + RowCounts(0, {reason: int(mask.sum())})
        return replace(self.take(np.flatnonzero(~mask)), counts=counts)

    @staticmethod
    def concatenate(parts: Iterable["Galaxies"]) -> "Galaxies":
        """Join one or more chunks of a catalogue, adding their counts."""
        parts = list(parts)
        ids = [part.id for part in parts if part.id is not None]
        return Galaxies(
            row=np.concatenate([part.row for part in parts]),
            flux=np.concatenate([part.flux for part in parts]),
            flux_err=np.concatenate([part.flux_err for part in parts]),
            weight=np.concatenate([part.weight for part in parts]),
            id=join(ids, what="The id column") if ids else None,
            extra={key: join([p.extra[key] for p in parts], what=key) for key in parts[0].extra},
            counts=sum((part.counts for part in parts), RowCounts()),
        )


def why_dropped(counts: RowCounts) -> str:
    """List the reasons that rows were dropped, for a message."""
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in counts.dropped.items())
    return f"dropped: {reasons or 'none'}"
