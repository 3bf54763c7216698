"""Labels, which say which pair of maps a galaxy belongs to.

A source has the label 1. A lens has its bin's number from 1 or, where the catalogue numbers the
bins itself, that number.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.calibration.tomography import bins_by_edges
from phenoz.catalog.matching import find_ids
from phenoz.config.schema import TomographyConfig
from phenoz.config.types import MAX_BINS
from phenoz.errors import InputError

BIN_COLUMN = "tomography.column"
#: The entry of `Galaxies.extra` that holds the label.
LABEL = "label"


def labels_of(values: NDArray[Any], rule: TomographyConfig) -> IntArray:
    """Return each lens galaxy's label, or -1 for none."""
    if rule.labels is not None:
        index = find_ids(values, np.array(rule.labels), keys=(BIN_COLUMN, "tomography.labels"))
    elif values.ndim != 1 or values.dtype.kind not in "iuf":
        raise InputError(
            f'"{rule.column}" does not hold one number per row. If it names the '
            "bins, list them in order under tomography.labels.",
            key=BIN_COLUMN,
        )
    elif rule.edges is not None:
        index = bins_by_edges(values, np.array(rule.edges))
    else:
        numbers = np.where(values >= 0, values, -1.0)
        if np.any((numbers != np.rint(numbers)) | (numbers > MAX_BINS)):
            raise InputError(
                f'"{rule.column}" does not hold bin numbers up to {MAX_BINS}. '
                "If it is a photo-z, add tomography.edges.",
                key=BIN_COLUMN,
            )
        return numbers.astype(np.int64)
    return np.where(index >= 0, index + 1, -1)


def all_labels(seen: list[int], rule: TomographyConfig) -> list[int]:
    """Return every bin's label, given those that occur. None may be empty."""
    if rule.column is None:
        return [1]
    count = len(rule.labels or []) or len(rule.edges or [0]) - 1
    labels = list(range(1, count + 1) if count else range(min(*seen, 1), max(seen) + 1))
    for number, label in enumerate(labels, start=1):
        if label not in seen:
            raise InputError(
                f"bin {number} of {len(labels)} is empty: no wide galaxy with "
                f"{describe(label, rule)} has any weight. Change the edges or the labels.",
                key="tomography",
            )
    return labels


def describe(label: int, rule: TomographyConfig) -> str:
    """Say which galaxies have this lens bin's label."""
    if rule.edges is not None:
        return f"{rule.edges[label - 1]:g} <= {rule.column} < {rule.edges[label]:g}"
    return f"{rule.column} = {rule.labels[label - 1] if rule.labels else label}"
