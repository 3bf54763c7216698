"""Histograms of n(z) as tables: in the layout of CosmoSIS's FITS files, and as text.

A FITS table has a row for each redshift interval, with the columns ``Z_LOW``, ``Z_MID`` and
``Z_HIGH``, and each bin's probability per unit redshift in ``BIN1``, ``BIN2`` and so on.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.nz import RedshiftDistribution, midpoints

#: The bytes in a line of a FITS header, and in the blocks that a file is made of.
CARD, BLOCK = 80, 2880


def write_nz(
    path: Path,
    nz: RedshiftDistribution,
    *,
    name: str,
    per_bin: Mapping[str, Sequence[float]] | None = None,
    others: Mapping[str, RedshiftDistribution] | None = None,
    warning: str | None = None,
) -> None:
    """Write n(z) as a FITS file of CosmoSIS's tables, with the histograms unchanged.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    nz
        The n(z) of the first table.
    name
        That table's name, such as ``nz_source``.
    per_bin
        Values for its header, by prefix: ``{"NGAL": ...}`` writes ``NGAL_1``, ``NGAL_2``...
    others
        Further n(z). Their tables are called `name`, an underscore and their key.
    warning
        A line of ASCII for the keyword ``WARNING`` of every header.

    Notes
    -----
    A table has a row for each interval, with the columns ``Z_LOW``, ``Z_MID`` and ``Z_HIGH``, and
    each bin's density in ``BIN1``, ``BIN2`` and so on. CosmoSIS reads such a table with a quarter
    of the first interval and half of the last missing, unless ``upsampling = 10`` is set. Give it
    the files of `write_cosmosis_folder` instead.
    """
    tables = [nz_table(nz, name=name)]
    for prefix, values in (per_bin or {}).items():
        tables[0].header.update({f"{prefix}_{n}": value for n, value in enumerate(values, start=1)})
    tables += [nz_table(other, name=f"{name}_{key}") for key, other in (others or {}).items()]
    extensions = fits.HDUList([fits.PrimaryHDU(), *tables])
    for extension in extensions:
        _marked(extension.header, warning)
    extensions.writeto(path, overwrite=True)


def read_nz(path: Path, *, name: str | int = 1) -> RedshiftDistribution:
    """Read a table that `write_nz` wrote. For other files, use `twopoint.read_nz_file`.

    Parameters
    ----------
    path
        The FITS file.
    name
        The table's name or number; by default the first table.

    Returns
    -------
    RedshiftDistribution
        The histogram of each bin.
    """
    table = fits.getdata(path, name)
    z_edges = np.append(table["Z_LOW"], table["Z_HIGH"][-1])
    n_bins = sum(title.upper().startswith("BIN") for title in table.names)
    density = np.array([table[f"BIN{number + 1}"] for number in range(n_bins)])
    return RedshiftDistribution(z_edges, density * np.diff(z_edges))


def write_text(path: Path, nz: RedshiftDistribution, *, warning: str | None = None) -> None:
    """Write n(z) as text, with a row for each redshift interval.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    nz
        The columns are its intervals' centres, then each bin's probability per unit redshift.
    warning
        A line for a second comment. The titles stay first, where readers of tables look for them.
    """
    titles = " ".join(["z_mid", *(f"bin_{number + 1}" for number in range(nz.n_bins))])
    header = f"{titles}\nWARNING: {warning}" if warning else titles
    np.savetxt(path, np.column_stack([nz.z_mid, *nz.density]), fmt="%.10g", header=header)


def nz_table(nz: RedshiftDistribution, *, name: str) -> fits.BinTableHDU:
    """Return the FITS extension that holds `nz`."""
    return _table(nz.z_edges, nz.density, name)


def write_tables(
    path: Path,
    z_edges: FloatArray,
    densities: FloatArray,
    names: Sequence[str],
    *,
    warning: str | None = None,
) -> None:
    """Write a FITS file of many n(z) tables on one grid.

    astropy takes milliseconds for each extension, so it makes one header, and the rest are copies.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    z_edges
        Shape (n_z + 1,).
    densities
        Shape (tables, bins, n_z): the probability per unit redshift.
    names
        One for each table.
    warning
        A line of ASCII for the keyword ``WARNING`` of every header.
    """
    table = _table(z_edges, densities[0], names[0])
    header = _marked(table.header, warning).tostring().encode("ascii")
    start = table.header.index("EXTNAME") * CARD
    rows = np.empty((len(z_edges) - 1, 3 + densities.shape[1]), dtype=">f8")
    rows[:, :3] = np.transpose([z_edges[:-1], midpoints(z_edges), z_edges[1:]])
    with path.open("wb") as file:
        file.write(_marked(fits.PrimaryHDU().header, warning).tostring().encode("ascii"))
        for name, density in zip(names, densities, strict=True):
            rows[:, 3:] = density.T
            card = f"EXTNAME = '{name:8}'".ljust(CARD).encode("ascii")
            file.write(header[:start] + card + header[start + CARD :])
            file.write(rows.tobytes() + bytes(-rows.nbytes % BLOCK))


def _marked(header: fits.Header, warning: str | None) -> fits.Header:
    """Add any `warning` at the end of `header`, where it may take several cards."""
    if warning:
        header.append(("WARNING", warning), end=True)
    return header


def _table(z_edges: FloatArray, density: FloatArray, name: str) -> fits.BinTableHDU:
    columns = {"Z_LOW": z_edges[:-1], "Z_MID": midpoints(z_edges), "Z_HIGH": z_edges[1:]}
    columns |= {f"BIN{number}": row for number, row in enumerate(density, start=1)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(title, format="D", array=values) for title, values in columns.items()]
    )
    table.header["EXTNAME"] = name  # Not name=, which would put it in upper case.
    table.header.update(NZDATA=True, NBIN=len(density), NZ=len(z_edges) - 1)
    return table
