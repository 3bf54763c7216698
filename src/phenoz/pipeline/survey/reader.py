"""A catalogue of the wide survey, read as selected galaxies with their tomographic labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phenoz.arrays import IntArray
from phenoz.catalog import Catalog, CatalogSettings, Chunk, Galaxies
from phenoz.config.schema import Config, TomographyConfig
from phenoz.errors import InputError
from phenoz.pipeline.survey.labels import BIN_COLUMN, LABEL, labels_of
from phenoz.pipeline.survey.lens_selection import W1, LensSelection
from phenoz.selection import Cleaning


@dataclass(frozen=True)
class SurveyReader:
    """Reads the wide sample and the injections alike, so that one selection holds for both."""

    catalog: Catalog
    tomography: TomographyConfig
    selection: LensSelection

    @classmethod
    def open(
        cls, settings: CatalogSettings, config: Config, *, key: str, extra: Mapping[str, str]
    ) -> Self:
        """Check the catalogue's columns, with any `extra` ones."""
        if config.tomography.column is not None:
            extra = {**extra, BIN_COLUMN: config.tomography.column}
        if config.selection.stars is not None:
            extra = {**extra, W1: config.selection.stars.w1_mag}
        catalog = Catalog.open(settings, key=key, extra=extra)
        if config.selection.bands and catalog.zero_point is None:
            raise InputError(
                "the selection needs it, to turn fluxes into magnitudes", key=f"{key}.zero_point"
            )
        return cls(
            catalog, config.tomography, LensSelection(config.selection, tuple(config.wide.bands))
        )

    @property
    def bands(self) -> tuple[str, ...]:
        """The wide sample's bands, in its order."""
        return self.selection.bands

    def cleaned_by(self, cleaning: Cleaning | None) -> Self:
        """Return the reader that also applies a trained cleaning."""
        return replace(self, selection=replace(self.selection, cleaning=cleaning))

    def fingerprint(self) -> list[Any]:
        """Return all that fixes the galaxies read, except for a trained cleaning."""
        by_column = self.tomography if self.tomography.column else None
        catalog = self.catalog
        return [
            catalog.fingerprint(),
            catalog.settings,
            by_column,
            self.selection.settings,
            self.bands,
        ]

    def read(self, chunk: Chunk) -> Galaxies:
        """Return a chunk's selected galaxies, with bands in the wide sample's order."""
        return self.read_and_tally(chunk)[0]

    def read_and_tally(self, chunk: Chunk) -> tuple[Galaxies, IntArray]:
        """Return the same, and what each step of the selection removed under each label."""
        galaxies = self.catalog.read(chunk)
        if tuple(self.catalog.bands) != self.bands:
            order = [list(self.catalog.bands).index(band) for band in self.bands]
            flux, flux_err = galaxies.flux[:, order], galaxies.flux_err[:, order]
            galaxies = replace(galaxies, flux=flux, flux_err=flux_err)
        label = np.full(len(galaxies), 1)
        if self.tomography.column is not None:
            label = labels_of(galaxies.extra[BIN_COLUMN], self.tomography)
        galaxies = replace(galaxies, extra={**galaxies.extra, LABEL: label})
        return self.selection.apply(galaxies.drop(label < 0, "outside_tomographic_bins"))
