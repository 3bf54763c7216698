"""The n(z) table of a CosmoSIS two-point FITS file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.nz import RedshiftDistribution


def write_nz(
    path: Path,
    nz: RedshiftDistribution,
    *,
    name: str,
    per_bin: Mapping[str, Sequence[float]] | None = None,
) -> None:
    """Write the table `name`, such as ``nz_source``.

    `per_bin` holds header values by prefix: ``{"NGAL": ...}`` writes ``NGAL_1``, ``NGAL_2``...
    """
    table = nz_table(nz, name=name)
    for prefix, values in (per_bin or {}).items():
        table.header.update({f"{prefix}_{n}": value for n, value in enumerate(values, start=1)})
    fits.HDUList([fits.PrimaryHDU(), table]).writeto(path, overwrite=True)


def nz_table(nz: RedshiftDistribution, *, name: str) -> fits.BinTableHDU:
    """Return the FITS extension that holds `nz`."""
    columns = {"Z_LOW": nz.z_edges[:-1], "Z_MID": nz.z_mid, "Z_HIGH": nz.z_edges[1:]}
    columns |= {f"BIN{number}": row for number, row in enumerate(nz.density, start=1)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(title, format="D", array=values) for title, values in columns.items()]
    )
    table.header["EXTNAME"] = name  # Not name=, which would put it in upper case.
    table.header.update(NZDATA=True, NBIN=nz.n_bins, NZ=len(nz.z_mid))
    return table


def read_nz(path: Path, *, name: str | int = 1) -> RedshiftDistribution:
    """Read the n(z) table `name`, by default the file's first."""
    table = fits.getdata(path, name)
    z_edges = np.append(table["Z_LOW"], table["Z_HIGH"][-1])
    n_bins = sum(title.upper().startswith("BIN") for title in table.names)
    density = np.array([table[f"BIN{number + 1}"] for number in range(n_bins)])
    return RedshiftDistribution(z_edges, density * np.diff(z_edges))
