"""The n(z) table of a CosmoSIS two-point FITS file.

Their trapezoids halve the first and the last point, and some continue the slope at each end.
So the points start and finish with zeros.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.modes.prior import Modes
from phenoz.nz import RedshiftDistribution, midpoints, rebinning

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


#: It takes two zeros to leave no slope.
EMPTY_POINTS, NEGLIGIBLE_MASS = 2, 1e-10
#: The share of a grid's length that is added, so that a shift or stretch keeps the last interval.
HEADROOM = 0.2


def with_headroom(nz: RedshiftDistribution) -> FloatArray:
    """Return the edges, continued with empty intervals unless they already end in some."""
    edges = nz.z_edges
    if np.abs(nz.mass[:, -EMPTY_POINTS:]).max() < NEGLIGIBLE_MASS:
        return edges
    added = 1 + np.arange(max(HEADROOM * len(edges), EMPTY_POINTS))
    return np.append(edges, edges[-1] + (edges[-1] - edges[-2]) * added)


def density_on(z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray) -> FloatArray:
    """Return the density on `z_edges` of `mass`, whose last axis lies on `own_edges`.

    Mass outside them joins the end intervals.
    """
    if not np.array_equal(z_edges[: len(own_edges)], own_edges):
        mass = mass @ rebinning(own_edges, z_edges)
    density = np.zeros((*mass.shape[:-1], len(z_edges) - 1))
    density[..., : mass.shape[-1]] = mass
    density /= np.diff(z_edges)
    return density


def points_on(
    z_edges: FloatArray, own_edges: FloatArray, mass: FloatArray, *, empty: int = 1
) -> FloatArray:
    """Return `density_on` even `z_edges`, with zeros at the first `empty` points.

    The grid cannot continue below z = 0, so their probability moves up to the next point, and a
    share of the rest moves down one interval. That keeps the area and the mean. An n(z) with too
    little beyond those points to balance them stays as it is.
    """
    points = density_on(z_edges, own_edges, mass)
    first, rest = points[..., :empty], points[..., empty + 1 :]
    raised = (first @ (empty - np.arange(first.shape[-1])))[..., None]
    available = rest.sum(axis=-1, keepdims=True)
    movable = np.abs(raised) < available
    lowered = rest * np.divide(raised, available, out=np.zeros_like(raised), where=movable)
    rest -= lowered
    points[..., empty:-1] += lowered
    points[..., empty : empty + 1] += movable * first.sum(axis=-1, keepdims=True)
    first *= ~movable
    return points


def mode_points(z_edges: FloatArray, modes: Modes, *, empty: int = 1) -> FloatArray:
    """Return what a unit amplitude of each mode adds to `points_on` of the mean."""
    moved = points_on(z_edges, modes.z_edges, modes.mean + modes.decoder, empty=empty)
    return moved - points_on(z_edges, modes.z_edges, modes.mean, empty=empty)


FLOOR = 1e-9


def factorable(covariance: FloatArray) -> FloatArray:
    """Return the covariance with a negligible floor, since few draws can leave it singular."""
    return covariance + np.diag(FLOOR * np.diag(covariance) + FLOOR**2)


def write_text(path: Path, nz: RedshiftDistribution) -> None:
    """Write each interval's centre, then each bin's density."""
    titles = " ".join(["z_mid", *(f"bin_{number + 1}" for number in range(nz.n_bins))])
    np.savetxt(path, np.column_stack([nz.z_mid, *nz.density]), fmt="%.10g", header=titles)
