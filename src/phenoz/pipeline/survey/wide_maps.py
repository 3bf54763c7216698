"""The wide maps of a run, as one table of cells."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.pipeline.survey.labels import LABEL
from phenoz.simd.devices import Device
from phenoz.som import SOM


@dataclass(frozen=True, eq=False)
class WideMaps:
    """The wide map of each label. Across maps, cells are numbered one map after another."""

    labels: list[int]
    maps: list[SOM]

    @property
    def starts(self) -> IntArray:
        """Where each map's cells start in that numbering, and lastly their total."""
        return np.cumsum([0, *(som.n_cells for som in self.maps)])

    def split(self, values: FloatArray) -> list[FloatArray]:
        """Split values by cell, in that numbering, into one array per map."""
        return np.split(values, self.starts[1:-1])

    def assign(self, galaxies: Galaxies, device: Device) -> tuple[IntArray, IntArray]:
        """Return each galaxy's map and its cell there. Every label must have a map."""
        map_index = galaxies.extra[LABEL] - self.labels[0]
        cell = np.empty(len(galaxies), dtype=np.int32)
        for index, som in enumerate(self.maps):
            rows = map_index == index if len(self.maps) > 1 else slice(None)
            flux, flux_err = galaxies.flux[rows], galaxies.flux_err[rows]
            cell[rows] = som.assign(flux, flux_err, threads=1, device=device)
        return map_index, cell

    def within(self, galaxies: Galaxies) -> Galaxies:
        """Drop the galaxies whose label has no map."""
        label = galaxies.extra[LABEL]
        outside = (label < self.labels[0]) | (label > self.labels[-1])
        return galaxies.drop(outside, "outside_tomographic_bins")
