"""The n(z) table of a CosmoSIS two-point FITS file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution
from phenoz.nz.summaries import midpoints

#: The bytes in a line of a FITS header, and in the blocks that a file is made of.
CARD, BLOCK = 80, 2880


def write_nz(
    path: Path,
    nz: RedshiftDistribution,
    *,
    name: str,
    per_bin: Mapping[str, Sequence[float]] | None = None,
    others: Mapping[str, RedshiftDistribution] | None = None,
) -> None:
    """Write the table `name`, such as ``nz_source``, and after it one for each of `others`.

    `per_bin` holds header values by prefix: ``{"NGAL": ...}`` writes ``NGAL_1``, ``NGAL_2``...
    The other tables are called `name`, an underscore and their key.
    """
    tables = [nz_table(nz, name=name)]
    for prefix, values in (per_bin or {}).items():
        tables[0].header.update({f"{prefix}_{n}": value for n, value in enumerate(values, start=1)})
    tables += [nz_table(other, name=f"{name}_{key}") for key, other in (others or {}).items()]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path, overwrite=True)


def nz_table(nz: RedshiftDistribution, *, name: str) -> fits.BinTableHDU:
    """Return the FITS extension that holds `nz`."""
    return _table(nz.z_edges, nz.density, name)


def write_tables(
    path: Path, z_edges: FloatArray, densities: FloatArray, names: Sequence[str]
) -> None:
    """Write a table for each of `names`, from `densities` of shape (tables, bins, n_z).

    astropy takes milliseconds for each extension, so it makes one header, and the rest are copies.
    """
    table = _table(z_edges, densities[0], names[0])
    header = table.header.tostring().encode("ascii")
    start = table.header.index("EXTNAME") * CARD
    rows = np.empty((len(z_edges) - 1, 3 + densities.shape[1]), dtype=">f8")
    rows[:, :3] = np.transpose([z_edges[:-1], midpoints(z_edges), z_edges[1:]])
    with path.open("wb") as file:
        file.write(fits.PrimaryHDU().header.tostring().encode("ascii"))
        for name, density in zip(names, densities, strict=True):
            rows[:, 3:] = density.T
            card = f"EXTNAME = '{name:8}'".ljust(CARD).encode("ascii")
            file.write(header[:start] + card + header[start + CARD :])
            file.write(rows.tobytes() + bytes(-rows.nbytes % BLOCK))


def _table(z_edges: FloatArray, density: FloatArray, name: str) -> fits.BinTableHDU:
    columns = {"Z_LOW": z_edges[:-1], "Z_MID": midpoints(z_edges), "Z_HIGH": z_edges[1:]}
    columns |= {f"BIN{number}": row for number, row in enumerate(density, start=1)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(title, format="D", array=values) for title, values in columns.items()]
    )
    table.header["EXTNAME"] = name  # Not name=, which would put it in upper case.
    table.header.update(NZDATA=True, NBIN=len(density), NZ=len(z_edges) - 1)
    return table


def read_nz(path: Path, *, name: str | int = 1) -> RedshiftDistribution:
    """Read the n(z) table `name`, by default the file's first."""
    table = fits.getdata(path, name)
    z_edges = np.append(table["Z_LOW"], table["Z_HIGH"][-1])
    n_bins = sum(title.upper().startswith("BIN") for title in table.names)
    density = np.array([table[f"BIN{number + 1}"] for number in range(n_bins)])
    return RedshiftDistribution(z_edges, density * np.diff(z_edges))
