"""n(z) as amounts of fixed shapes, one for each slice, and what they are on the redshift grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz.summaries import ONE_SIGMA_QUANTILES, midpoints
from phenoz.uncertainty.kernels.quantiles import mixture_quantiles


@dataclass(frozen=True, eq=False)
class Mixture:
    """The slices of every bin.

    Attributes
    ----------
    centre
        The mass that the draws scatter about.
    spreads
        For each bin, how each of its slices lies on the grid: rows that sum to one.
    """

    z_edges: FloatArray
    centre: FloatArray
    spreads: Sequence[FloatArray]

    @cached_property
    def parts(self) -> list[slice]:
        """Each bin's range of slices."""
        stops = np.cumsum([len(spread) for spread in self.spreads]).tolist()
        return [slice(stop - len(s), stop) for stop, s in zip(stops, self.spreads, strict=True)]

    def on_grid(self, mass: FloatArray) -> FloatArray:
        """Return slices' mass of shape (..., slices) as (..., bins, n_z)."""
        rows = [mass[..., part] @ s for part, s in zip(self.parts, self.spreads, strict=True)]
        return np.stack(rows, axis=-2)

    def summaries(self, mass: FloatArray) -> FloatArray:
        """Return each draw's means and widths, of shape (draws, 2, bins)."""
        found = np.empty((len(mass), 2, len(self.parts)))
        for index, (part, (z, cumulative)) in enumerate(zip(self.parts, self._tables, strict=True)):
            own = np.ascontiguousarray(mass[:, part], dtype=np.float32)
            low, high = mixture_quantiles(own, cumulative, self.z_edges, ONE_SIGMA_QUANTILES)
            found[:, 0, index], found[:, 1, index] = own @ z, (high - low) / 2
        return found

    @cached_property
    def _tables(self) -> list[tuple[FloatArray, FloatArray]]:
        """For each bin, its slices' mean redshifts and their mass below each edge."""
        z = midpoints(self.z_edges)
        below = [np.pad(np.cumsum(spread, axis=1), ((0, 0), (1, 0))).T for spread in self.spreads]
        return [
            ((spread @ z).astype(np.float32), np.ascontiguousarray(table, dtype=np.float32))
            for spread, table in zip(self.spreads, below, strict=True)
        ]
