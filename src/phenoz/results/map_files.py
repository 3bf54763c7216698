"""``maps/`` and ``regions.parquet``: a run's sample cell by cell, and region by region.

``maps/`` holds the maps, a table of their cells, and what ``phenoz assign`` needs beside them.
The maps state their own format's version. The other files share that of ``summary.json``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.sample import CellRedshifts
from phenoz.nz import RedshiftDistribution
from phenoz.results.opening import naming_damage, read_npz, read_parquet
from phenoz.selection import Cleaning
from phenoz.som import SOM

MapKind = Literal["deep", "wide"]


@dataclass(frozen=True, eq=False)
class MapCells:
    """A map, and what its cells hold.

    Attributes
    ----------
    som
        The map.
    n_galaxies
        Shape (cells,): the deep or the wide galaxies in each.
    redshifts
        The redshifts in each.
    """

    som: SOM
    n_galaxies: IntArray
    redshifts: CellRedshifts


def write_maps(
    folder: Path,
    deep: Sequence[MapCells],
    wide: Sequence[MapCells],
    *,
    wide_weight: FloatArray,
    cell_bin: IntArray,
    photometry: tuple[FloatArray, FloatArray],
    cleaning: Cleaning | None = None,
) -> None:
    """Make the folder ``maps/``, and write all its files.

    Parameters
    ----------
    folder
        Its path.
    deep, wide
        One map of each kind for sources, or one for each lens bin.
    wide_weight, cell_bin
        Shape (cells of all the wide maps,): the summed weight of each cell's wide galaxies, and
        its tomographic bin, from 1, with 0 for none.
    photometry
        The fluxes and errors of a few wide galaxies, each of shape (galaxies, bands), in the
        maps' units. ``phenoz assign`` checks a further catalogue's units and bands against them.
    cleaning
        A lens sample's SOM cleaning.
    """
    folder.mkdir()
    for kind, maps in (("deep", deep), ("wide", wide)):
        for number, cells in enumerate(maps, start=1):
            cells.som.save(folder / f"{kind}_{number}.npz")
    pq.write_table(_cell_table(deep), folder / "deep_cells.parquet")
    table = _cell_table(wide).append_column("weight", [wide_weight])
    pq.write_table(table.append_column("bin", [cell_bin]), folder / "wide_cells.parquet")
    np.savez(folder / "wide_photometry.npz", flux=photometry[0], flux_err=photometry[1])
    if cleaning is not None:
        cleaning.som.save(folder / "cleaning.npz")
        cell = np.arange(len(cleaning.score))
        table = pa.table({"cell": cell, "score": cleaning.score, "removed": cleaning.removed})
        pq.write_table(table, folder / "cleaning_cells.parquet")


def read_maps(folder: Path, kind: MapKind, count: int) -> list[SOM]:
    """Read the `count` maps of one `kind` in `folder`."""
    return [_read_map(folder / f"{kind}_{number}.npz") for number in range(1, count + 1)]


def read_cells(folder: Path, kind: MapKind) -> pa.Table:
    """Read the table in `folder` that has a row for each cell of each map of one `kind`."""
    return read_parquet(folder / f"{kind}_cells.parquet")


def read_wide_photometry(folder: Path) -> tuple[FloatArray, FloatArray]:
    """Read the wide galaxies that are kept with the maps.

    Parameters
    ----------
    folder
        The path of ``maps/``.

    Returns
    -------
    flux, flux_err
        Shape (galaxies, bands), in the maps' units.
    """
    arrays = read_npz(folder / "wide_photometry.npz", ["flux", "flux_err"])
    return arrays["flux"], arrays["flux_err"]


def read_cleaning(folder: Path) -> Cleaning:
    """Read the SOM cleaning in `folder`."""
    cells = read_parquet(folder / "cleaning_cells.parquet")
    score, removed = (cells[name].to_numpy() for name in ("score", "removed"))
    return Cleaning(_read_map(folder / "cleaning.npz"), score, removed)


def write_regions(
    path: Path, regions: Iterable[tuple[str, str, Sequence[RedshiftDistribution | None]]]
) -> None:
    """Write a row for each column, region, bin and redshift interval, if there are any.

    Parameters
    ----------
    path
        That of ``regions.parquet``.
    regions
        For each: the column that splits the survey, the region's name, and for each tomographic
        bin an n(z) of that one bin, or None where the region has no weight in it.
    """
    tables = [
        pa.table(
            {"column": [column] * len(nz.z_mid), "region": [name] * len(nz.z_mid)}
            | {"bin": np.full(len(nz.z_mid), number), "z_mid": nz.z_mid, "density": nz.density[0]}
        )
        for column, name, bins in regions
        for number, nz in enumerate(bins, start=1)
        if nz
    ]
    if tables:
        pq.write_table(pa.concat_tables(tables), path)


def _read_map(path: Path) -> SOM:
    with naming_damage(path):
        return SOM.load(path)


def _cell_table(maps: Sequence[MapCells]) -> pa.Table:
    return pa.concat_tables(
        pa.table(
            {
                "map": np.full(cells.som.n_cells, number),
                "cell": np.arange(cells.som.n_cells),
                "n_galaxies": cells.n_galaxies.astype(np.int64),
                "n_redshifts": cells.redshifts.count,
                "mean_z": cells.redshifts.mean,
                "sigma_z": cells.redshifts.sigma,
            }
        )
        for number, cells in enumerate(maps, start=1)
    )
