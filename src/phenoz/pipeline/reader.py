"""A catalogue of the wide survey, read as selected galaxies with their tomographic labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import IntArray
from phenoz.calibration.tomography import bins_by_edges
from phenoz.catalog import Catalog, CatalogSettings, Chunk, Galaxies
from phenoz.errors import InputError
from phenoz.pipeline.config import MAX_BINS, Config, TomographyConfig
from phenoz.pipeline.matching import find_ids

BIN_COLUMN = "tomography.column"
#: The entry of `Galaxies.extra` that says which pair of maps a galaxy belongs to.
LABEL = "label"


@dataclass(frozen=True)
class SurveyReader:
    """Reads the wide sample and the injections alike, so that one selection holds for both.

    A source has the label 1. A lens has its bin's number from 1 or, where the catalogue numbers
    the bins itself, that number.
    """

    catalog: Catalog
    tomography: TomographyConfig
    bands: tuple[str, ...]

    @classmethod
    def open(
        cls, settings: CatalogSettings, config: Config, *, key: str, extra: Mapping[str, str]
    ) -> Self:
        """Check the catalogue's columns, with any `extra` ones."""
        if config.tomography.column is not None:
            extra = {**extra, BIN_COLUMN: config.tomography.column}
        catalog = Catalog.open(settings, key=key, extra=extra)
        return cls(catalog, config.tomography, tuple(config.wide.bands))

    def fingerprint(self) -> list[Any]:
        """Return all that fixes the galaxies read."""
        by_column = self.tomography if self.tomography.column else None
        return [self.catalog.fingerprint(), self.catalog.settings, by_column, self.bands]

    def read(self, chunk: Chunk) -> Galaxies:
        """Return a chunk's selected galaxies, with bands in the wide sample's order."""
        galaxies = self.catalog.read(chunk)
        if tuple(self.catalog.bands) != self.bands:
            order = [list(self.catalog.bands).index(band) for band in self.bands]
            flux, flux_err = galaxies.flux[:, order], galaxies.flux_err[:, order]
            galaxies = replace(galaxies, flux=flux, flux_err=flux_err)
        by_column = self.tomography.column is not None
        label = self._labels(galaxies.extra[BIN_COLUMN]) if by_column else np.full(len(galaxies), 1)
        galaxies = replace(galaxies, extra={**galaxies.extra, LABEL: label})
        return galaxies.drop(label < 0, "outside_tomographic_bins")

    def _labels(self, values: NDArray[Any]) -> IntArray:
        rule = self.tomography
        if rule.labels is not None:
            index = find_ids(values, np.array(rule.labels), keys=(BIN_COLUMN, "tomography.labels"))
        elif values.ndim != 1 or values.dtype.kind not in "iuf":
            raise InputError(
                f'{BIN_COLUMN}: "{rule.column}" does not hold one number per row. If it names the '
                "bins, list them in order under tomography.labels."
            )
        elif rule.edges is not None:
            index = bins_by_edges(values, np.array(rule.edges))
        else:
            numbers = np.where(values >= 0, values, -1.0)
            if np.any((numbers != np.rint(numbers)) | (numbers > MAX_BINS)):
                raise InputError(
                    f'{BIN_COLUMN}: "{rule.column}" does not hold bin numbers up to {MAX_BINS}. '
                    "If it is a photo-z, add tomography.edges."
                )
            return numbers.astype(np.int64)
        return np.where(index >= 0, index + 1, -1)

    def all_labels(self, seen: list[int]) -> list[int]:
        """Return every bin's label, given those that occur. None may be empty."""
        rule = self.tomography
        if rule.column is None:
            return [1]
        count = len(rule.labels or []) or len(rule.edges or [0]) - 1
        labels = list(range(1, count + 1) if count else range(min(*seen, 1), max(seen) + 1))
        for number, label in enumerate(labels, start=1):
            if label not in seen:
                raise InputError(
                    f"tomography: bin {number} of {len(labels)} is empty: no wide galaxy has "
                    f"{self.describe(label)}. Change tomography.edges or tomography.labels."
                )
        return labels

    def describe(self, label: int) -> str:
        """Say which galaxies have this lens bin's label."""
        rule = self.tomography
        if rule.edges is not None:
            return f"{rule.edges[label - 1]:g} <= {rule.column} < {rule.edges[label]:g}"
        return f"{rule.column} = {rule.labels[label - 1] if rule.labels else label}"
