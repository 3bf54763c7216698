"""A finished run, read from its output folder."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.export.cosmosis import read_nz
from phenoz.modes import Modes, ShiftStretch, shift_stretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.results.ensembles import read_ensemble, read_modes
from phenoz.results.exports import EXPORTS
from phenoz.results.summary import read_summary
from phenoz.selection import Cleaning
from phenoz.som import SOM


@dataclass(frozen=True)
class Results:
    """What a run wrote.

    Attributes
    ----------
    folder
        The output folder.
    summary
        The content of ``summary.json``.
    """

    folder: Path
    summary: dict[str, Any]

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Self:
        """Read the output folder of a finished run."""
        return cls(Path(folder), read_summary(Path(folder), needs="bins"))

    @cached_property
    def nz(self) -> RedshiftDistribution:
        """The estimate of each bin's n(z)."""
        return read_nz(self._file("nz.fits"))

    @cached_property
    def ensemble(self) -> Ensemble | None:
        """The uncertainty of the n(z), if the run has one."""
        return read_ensemble(self._file("ensemble.npz")) if "uncertainty" in self.summary else None

    @cached_property
    def modes(self) -> Modes | None:
        """The ensemble's modes, if the run made them."""
        made = "n_modes" in self.summary["bins"][0]
        return read_modes(self._file("modes.npz")) if made else None

    @cached_property
    def shift_stretch(self) -> ShiftStretch | None:
        """The prior on a shift and a stretch of each bin of `nz`, if the run has an ensemble."""
        if stored := self.summary.get("shift_stretch"):
            mean = np.array([stored["shift"], stored["stretch"]])
            return ShiftStretch(mean, np.array(stored["covariance"]))
        if self.ensemble is None:
            return None
        return shift_stretch(self.ensemble.z_edges, self.ensemble.draws, self.nz.mass)

    @cached_property
    def photometric_ensemble(self) -> Ensemble | None:
        """The same before clustering."""
        if "clustering" not in self.summary:
            return self.ensemble
        return read_ensemble(self._file("photometric_ensemble.npz"))

    @cached_property
    def wide_maps(self) -> list[SOM]:
        """The wide map, or one for each lens bin."""
        return self._maps("wide")

    @cached_property
    def deep_maps(self) -> list[SOM]:
        """The deep map, or one for each lens bin."""
        return self._maps("deep")

    @cached_property
    def wide_cells(self) -> pa.Table:
        """A row for each cell of each wide map: its galaxies, redshifts and bin."""
        return pq.read_table(self._file("maps/wide_cells.parquet"))

    @cached_property
    def wide_photometry(self) -> tuple[FloatArray, FloatArray]:
        """The fluxes and errors of a few wide galaxies, in the units of the wide maps."""
        with np.load(self._file("maps/wide_photometry.npz"), allow_pickle=False) as arrays:
            return arrays["flux"], arrays["flux_err"]

    @cached_property
    def cleaning(self) -> Cleaning | None:
        """A lens sample's frozen SOM cleaning, if it had one."""
        if "cleaning" not in self.summary.get("selection", {}):
            return None
        cells = pq.read_table(self._file("maps/cleaning_cells.parquet"))
        score, removed = (cells[name].to_numpy() for name in ("score", "removed"))
        return Cleaning(SOM.load(self._file("maps/cleaning.npz")), score, removed)

    def _maps(self, kind: str) -> list[SOM]:
        numbers = range(1, len(self.summary["maps"]) + 1)
        return [SOM.load(self._file(f"maps/{kind}_{number}.npz")) for number in numbers]

    def _file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise InputError(f"{self.folder / name} is missing. `phenoz run` writes it again.")
        return self.folder / name


#: The names that a run may write in its output folder, the summary first.
OUTPUTS = (
    *("summary.json", *EXPORTS, "ensemble.npz", "modes.npz", "regions.parquet"),
    *("photometric_ensemble.npz", "clustering"),
    *("report.html", "figures", "assignments", "maps"),
)
