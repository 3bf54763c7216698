"""A catalogue of the wide survey, read as selected galaxies with their tomographic labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phenoz.catalog import Catalog, CatalogSettings, Chunk, Galaxies
from phenoz.pipeline.config.schema import Config, TomographyConfig
from phenoz.pipeline.survey.labels import BIN_COLUMN, LABEL, labels_of


@dataclass(frozen=True)
class SurveyReader:
    """Reads the wide sample and the injections alike, so that one selection holds for both."""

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
        label = np.full(len(galaxies), 1)
        if self.tomography.column is not None:
            label = labels_of(galaxies.extra[BIN_COLUMN], self.tomography)
        galaxies = replace(galaxies, extra={**galaxies.extra, LABEL: label})
        return galaxies.drop(label < 0, "outside_tomographic_bins")
