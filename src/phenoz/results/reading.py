"""A finished run, read from its output folder."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from phenoz.arrays import FloatArray
from phenoz.calibration.redshift_model import RedshiftModel
from phenoz.errors import InputError
from phenoz.export.cosmosis import read_nz
from phenoz.modes import Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.results.assignments import read_assignment_table
from phenoz.results.ensembles import read_ensemble, read_modes
from phenoz.results.exports import EXPORTS
from phenoz.results.map_files import read_cells, read_cleaning, read_maps, read_wide_photometry
from phenoz.results.opening import naming_damage, read_parquet
from phenoz.results.per_galaxy import PerGalaxy, read_per_galaxy
from phenoz.results.summary import Summary, read_summary
from phenoz.results.text_tables import bin_rows, describe_sample
from phenoz.results.verdict import ASSUMES, failed_nz_checks, run_verdict
from phenoz.runtime.job_notes import with_paths_found
from phenoz.selection import Cleaning
from phenoz.som import SOM

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

#: The names that a run may write in its output folder, the summary first.
OUTPUTS = (
    *("summary.json", *EXPORTS, "ensemble.npz", "modes.npz", "regions.parquet"),
    *("photometric_ensemble.npz", "clustering"),
    *("report.html", "figures", "assignments", "maps"),
)

#: ``Results[Path]`` are on the disk, and ``Results[None]`` in memory alone.
Folder = TypeVar("Folder", bound=Path | None, covariant=True)


@dataclass(frozen=True, repr=False)
class Results(Generic[Folder]):
    """What a run found. Each part is read when it is first used.

    A part whose file is missing or damaged raises `InputError`.

    Attributes
    ----------
    folder
        The output folder, or None if the results are in memory alone, as with ``output: None``.
    summary
        The content of ``summary.json``.
    """

    folder: Folder
    summary: Summary

    @staticmethod
    def open(folder: str | PathLike[str]) -> "Results[Path]":
        """Return the finished run in the output `folder`, or raise `InputError` if it has none."""
        summary = read_summary(Path(folder), needs="bins")
        if "verdict" not in summary:  # Release 0.1.0 wrote none.
            summary["verdict"] = {"usable": not failed_nz_checks(summary["checks"]), "assumes": []}
        return Results(Path(folder), summary)

    @classmethod
    def in_memory(cls, folder: str | PathLike[str]) -> "Results[None]":
        """Return the run in `folder` with every part read, so that the folder may be deleted."""
        on_disk = cls.open(folder)
        results = Results(None, on_disk.summary)
        parts = [name for name, part in vars(Results).items() if isinstance(part, cached_property)]
        vars(results).update({name: getattr(on_disk, name) for name in parts})
        return results

    @cached_property
    def config(self) -> dict[str, Any]:
        """The summary's ``config`` with absolute paths, which `run` takes from any folder."""
        return with_paths_found(self.summary["config"], self._path(""))

    @cached_property
    def nz(self) -> RedshiftDistribution:
        """Each bin's final n(z), after any clustering and blending."""
        with naming_damage(path := self._path("nz.fits")):
            return read_nz(path)

    @cached_property
    def ensemble(self) -> Ensemble | None:
        """The uncertainty of the n(z), if the run has one."""
        if "uncertainty" not in self.summary:
            return None
        return read_ensemble(self._path("ensemble.npz"), blended="blending" in self.summary)

    @cached_property
    def photometric_ensemble(self) -> Ensemble | None:
        """The `ensemble` before any clustering or blending."""
        if not {"clustering", "blending"} & self.summary.keys():
            return self.ensemble
        return read_ensemble(self._path("photometric_ensemble.npz"))

    @cached_property
    def modes(self) -> Modes | None:
        """The ensemble's modes, if the run made them."""
        made = "n_modes" in self.summary["bins"][0]
        return read_modes(self._path("modes.npz")) if made else None

    @cached_property
    def shift_stretch(self) -> ShiftStretch | None:
        """The prior on a shift and a stretch of each bin of `nz`, if the run has an ensemble."""
        if not (prior := self.summary.get("shift_stretch")):
            return None
        mean = np.array([prior["shift"], prior["stretch"]])
        return ShiftStretch(mean, np.array(prior["covariance"]))

    @cached_property
    def regions(self) -> pa.Table | None:
        """With ``wide.regions``, n(z) as `density` at `z_mid` by `column`, `region` and `bin`."""
        return read_parquet(self._path("regions.parquet")) if "regions" in self.summary else None

    @cached_property
    def wide_maps(self) -> list[SOM]:
        """The wide map, or one for each lens bin."""
        return read_maps(self._path("maps"), "wide", len(self.summary["maps"]))

    @cached_property
    def deep_maps(self) -> list[SOM]:
        """The deep map, or one for each lens bin."""
        return read_maps(self._path("maps"), "deep", len(self.summary["maps"]))

    @cached_property
    def wide_cells(self) -> pa.Table:
        """A row for each cell of each wide map: its galaxies, redshifts, weight and bin."""
        return read_cells(self._path("maps"), "wide")

    @cached_property
    def deep_cells(self) -> pa.Table:
        """A row for each cell of each deep map: its galaxies and redshifts."""
        return read_cells(self._path("maps"), "deep")

    @cached_property
    def wide_photometry(self) -> tuple[FloatArray, FloatArray]:
        """A few wide galaxies' fluxes and errors, (galaxies, bands), in the wide maps' units."""
        return read_wide_photometry(self._path("maps"))

    @cached_property
    def cleaning(self) -> Cleaning | None:
        """A lens sample's frozen SOM cleaning, if it had one."""
        cleaned = "cleaning" in self.summary.get("selection", ())
        return read_cleaning(self._path("maps")) if cleaned else None

    @cached_property
    def per_galaxy(self) -> PerGalaxy:
        """Any learnt p(z), rule for bins by galaxy and gold maps."""
        return read_per_galaxy(self._path("maps"), self.summary)

    @property
    def photo_z_model(self) -> RedshiftModel | None:
        """The learnt p(z), if the run has one. It takes fluxes in the wide maps' units."""
        return self.per_galaxy.trained.model if self.per_galaxy.trained else None

    def assignments(self) -> pa.Table:
        """Return the cell and bin of every wide galaxy that was used.

        This holds them all in memory. For a larger survey, read ``assignments/`` file by file.

        Returns
        -------
        pyarrow.Table
            In the catalogue's order: `row`, the galaxy's place in it, from 0; `id`, if it has
            one; `wide_cell`; `bin`, from 1, with 0 for none; and `weight`. With photo-z there
            are `z_photo`, `z_low` and `z_high` too, and with a gold sample `gold`.
        """
        return self._assignments

    @cached_property
    def _assignments(self) -> pa.Table:
        return read_assignment_table(self._path(""), expected=self.summary["rows"]["wide"]["used"])

    def plot(self) -> "Figure":
        """Draw each bin's n(z) and its mean, with 68% and 95% bands if the run has errors.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it. pyplot does not know of it.
        """
        from phenoz.plotting import figure_style, nz_figure

        with figure_style():
            return nz_figure(self.nz, self.ensemble)

    def table(self) -> "Table":
        """Return the bins as a table for a paper.

        Returns
        -------
        astropy.table.Table
            A row for each bin, and a column for each single value in ``summary["bins"]``, with
            its format, unit and description. Its ``write("bins.tex")`` gives LaTeX.
        """
        from phenoz.results.bin_table import bin_table

        return bin_table(self.summary)

    def __repr__(self) -> str:
        means = ", ".join(f"{entry['mean_z']:.3f}" for entry in self.summary["bins"])
        place = "memory" if self.folder is None else repr(str(self.folder))
        warning = "" if self.summary["verdict"]["usable"] else "; not usable"
        return f"<Results in {place}: {describe_sample(self.summary)}; mean z {means}{warning}>"

    def _repr_html_(self) -> str:
        verdict = run_verdict(self.summary)
        header, rows = bin_rows(self.summary)
        lines = [_html_row("th", header), *(_html_row("td", row) for row in rows)]
        assumed = "".join(f"<li>{escape(sentence)}</li>" for sentence in verdict.assumes)
        return (
            f"<table><caption>{escape(describe_sample(self.summary))}</caption>{''.join(lines)}"
            f"</table><p><strong>{escape(verdict.lead)}</strong> {escape(verdict.message)}</p>"
        ) + (assumed and f"<p>{ASSUMES}</p><ul>{assumed}</ul>")

    def _path(self, name: str) -> Path:
        if self.folder is None:
            raise InputError("these results have no folder. Make them with Results.in_memory.")
        return Path(self.folder, name)


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
