"""Find and read the n(z) tables of a FITS file."""

import re
from collections.abc import Sequence

import numpy as np
from astropy.io import fits
from scipy.integrate import cumulative_trapezoid

from phenoz.arrays import FloatArray
from phenoz.errors import InputError, did_you_mean
from phenoz.nz import RedshiftDistribution

FINEST_STEP, COARSEST_STEP = 0.001, 0.01


def is_even(grid: FloatArray) -> bool:
    """Tell whether the steps are equal, to the rounding of single precision."""
    steps = np.diff(grid)
    return bool(np.ptp(steps) < 1e-3 * steps.mean())


def from_points(curves: Sequence[tuple[FloatArray, FloatArray]]) -> RedshiftDistribution:
    """Return the histograms of each bin's (z, density).

    One even grid for all bins is read as a histogram's centres. Otherwise each density is
    linear between its points, and is integrated over the intervals of a common grid.
    """
    for number, (z, density) in enumerate(curves, start=1):
        if len(z) < 2 or not np.all(np.diff(z) > 0):
            raise InputError(f"the n(z) of bin {number} needs two or more increasing redshifts")
        if not (np.isfinite(z).all() and np.isfinite(density).all()):
            raise InputError(f"the n(z) of bin {number} is not finite")
    z = curves[0][0]
    if is_even(z) and all(np.array_equal(z, other) for other, _ in curves):
        half = (z[-1] - z[0]) / (len(z) - 1) / 2
        edges = np.linspace(z[0] - half, z[-1] + half, len(z) + 1)
        return RedshiftDistribution(edges, np.array([density for _, density in curves]))
    edges = even_edges([z for z, _ in curves])
    return RedshiftDistribution(edges, np.array([_integrate(*curve, edges) for curve in curves]))


def even_edges(grids: Sequence[FloatArray]) -> FloatArray:
    """Return even edges that span all the grids and resolve the finest."""
    step = np.clip(min(np.diff(z).min() for z in grids), FINEST_STEP, COARSEST_STEP)
    low, high = min(z[0] for z in grids), max(z[-1] for z in grids)
    if high - low > 100:
        raise InputError(f"the n(z) runs from z = {low:g} to {high:g}, which is not plausible")
    return np.linspace(low, high, max(round((high - low) / step), 2) + 1)


def _integrate(z: FloatArray, density: FloatArray, edges: FloatArray) -> FloatArray:
    nodes = np.union1d(z, np.clip(edges, z[0], z[-1]))
    below = cumulative_trapezoid(np.interp(nodes, z, density), nodes, initial=0)
    return np.diff(np.interp(edges, nodes, below))


_WORDS = {
    "source": re.compile(r"source|src|shear|metacal|wl", re.IGNORECASE),
    "lens": re.compile(r"lens(?!ing)|redmagic|maglim|density|gc", re.IGNORECASE),
}


def sample_called(name: str) -> str | None:
    """Return "source" or "lens" if a table's or tracer's name says which it is."""
    return next((sample for sample, words in _WORDS.items() if words.search(name)), None)


def nz_tables(extensions: fits.HDUList) -> dict[str, fits.BinTableHDU]:
    """Return the n(z) tables by lower-case name."""
    return {
        table.name.lower() or f"extension {number}": table
        for number, table in enumerate(extensions)
        if isinstance(table, fits.BinTableHDU | fits.TableHDU)
        and (table.header.get("NZDATA") or {"Z_LOW", "Z_MID"} & set(column_names(table)))
    }


def column_names(table: fits.BinTableHDU) -> list[str]:
    """Return the columns' names in upper case, without reading the data."""
    return [str(title).upper() for title in table.header["TTYPE*"].values()]


def named_table(tables: dict[str, fits.BinTableHDU], name: str) -> fits.BinTableHDU:
    """Return the table `name`, with or without its ``nz_``."""
    for candidate in (name.lower(), f"nz_{name.lower()}"):
        if candidate in tables:
            return tables[candidate]
    raise InputError(f'it has no n(z) table "{name}".{did_you_mean(name, tables)}')


def sample_table(tables: dict[str, fits.BinTableHDU], sample: str) -> fits.BinTableHDU:
    """Return the table whose name says that it is `sample`'s, or the only one that could be."""
    if f"nz_{sample}" in tables:
        return tables[f"nz_{sample}"]
    names = [name for name in tables if not re.search(r"reali[sz]ation", name)]
    if not names:
        raise InputError("it has no n(z) table, with columns Z_LOW, Z_MID, Z_HIGH, BIN1...")
    possible = [name for name in names if sample_called(name) == sample]
    possible = possible or [name for name in names if sample_called(name) is None]
    if len(possible) != 1:
        fault = "several n(z) that could be a" if possible else "no n(z) of a"
        raise InputError(
            f"it has {fault} {sample} sample. Its tables are {', '.join(names)}; "
            f"call the right one nz_{sample}"
        )
    return tables[possible[0]]


def read_table(table: fits.BinTableHDU) -> RedshiftDistribution:
    """Read a histogram. Where the edges do not fit Z_MID, follow Z_MID, as CosmoSIS does.

    Negative densities are kept: clipping them would move the mean.
    """
    names, where = column_names(table), f"the n(z) table {table.name}".rstrip()
    numbers = sorted(int(name[3:]) for name in names if re.fullmatch(r"BIN\d+", name))
    if not numbers or numbers != list(range(1, len(numbers) + 1)):
        raise InputError(f"{where} needs columns BIN1, BIN2... and has {', '.join(names)}")
    has_edges = {"Z_LOW", "Z_HIGH"} <= set(names)
    if not len(table.data) or not (has_edges or "Z_MID" in names):
        raise InputError(f"{where} needs rows with Z_MID, or with Z_LOW and Z_HIGH")
    z = {name: np.array(table.data[name], dtype=float) for name in names if name[:2] == "Z_"}
    density = np.array([table.data[f"BIN{number}"] for number in numbers], dtype=float)
    if has_edges:
        low, high = z["Z_LOW"], z["Z_HIGH"]
        middle = z.setdefault("Z_MID", (low + high) / 2)
        misfit = np.append(low[1:] - high[:-1], middle - (low + high) / 2)
        if np.all(low < high) and np.abs(misfit).max() < 1e-5:
            edges = np.append(low, high[-1])
            return RedshiftDistribution(edges, density * np.diff(edges))
    return from_points([(z["Z_MID"], row) for row in density])
