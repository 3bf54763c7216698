"""Reading and writing data vectors, n(z) and covariances, whatever their format.

A file's format is told from its content, and any file may be gzipped. Every fault in reading
comes out as an `InputError` that names the file.
"""

import gzip
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from phenoz.arrays import FloatArray
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.errors import InputError
from phenoz.export.conventions import as_points
from phenoz.export.twopoint import fits_format, sacc_format
from phenoz.export.twopoint.requirements import checked, checked_covariance, even_edges, is_even
from phenoz.nz import RedshiftDistribution

_Format = Literal["fits", "sacc-fits", "sacc-hdf5", "npy", "other"]


def read_twopoint(
    path: Path | str, *, source_name: str | None = None, lens_name: str | None = None
) -> TwoPoint:
    """Read a data vector from twopoint FITS or sacc, told apart by content.

    Nothing is unpickled. A sacc file may be FITS or HDF5.

    | | Twopoint FITS (CosmoSIS) | sacc |
    |---|---|---|
    | Statistic | `QUANT1` and `QUANT2`, whatever the table's name | The data types below |
    | Samples | The tables that `KERNEL_1` and `KERNEL_2` name | Tracers that share a prefix |
    | Bins | `BIN1` and `BIN2`, from 1 | The tracers' order by number, as in `src0` or `z0.25` |
    | Angles | `ANG`, in arcsec, arcmin, deg or rad | `theta`, in arcmin or the tag `theta_unit` |
    | Edges | `ANGLEMIN` and `ANGLEMAX` | A top-hat window, or tags `theta_min` and `theta_max` |
    | Covariance | `COVMAT`, matched by `NAME_n` and `STRT_n` | Full, block-diagonal or diagonal |

    **Correlation functions** in sacc are `galaxy_shear_xi_plus`, `galaxy_shear_xi_minus`,
    `galaxy_shearDensity_xi_t` and `galaxy_density_xi`. gamma_t may be stored either way round.
    Other statistics, such as COSEBIs, B modes and CMB lensing, are passed over, together with their
    rows of the covariance.

    **Angular spectra** in sacc are `galaxy_shear_cl_ee`, `galaxy_shearDensity_cl_e` and
    `galaxy_density_cl`. The generic `cl_ee`, `cl_0e`, `cl_e0` and `cl_00` are read too, if their
    tracers have the quantities `galaxy_shear` and `galaxy_density`. In twopoint FITS the quantities
    are `GEF` for shear and `GPF` for positions. The values must be C_l itself, with the noise
    subtracted. Scale cuts judge a point by its `ell` or `ANG`. The theory of a point depends on
    what the file gives:

    - With a bandpower window, it is the mean with those weights, normalised as in Firecrown.
    - With a top-hat window, it is the mean between the ends, flat in l, or in ln l for a
      logarithmic window.
    - With only edges (`ell_min` and `ell_max`, or `ANGLEMIN` and `ANGLEMAX`), it is the mean over
      the band's modes.
    - With none of these, it is C_l at the point's multipole, and no covariance can be computed.

    **Missing edges** of angular bins are recovered from three or more centres that are evenly
    spaced in angle or in its logarithm, and a warning gives the range. A logarithmic bin's centre
    may be the geometric mean, the mean over the annulus or the midpoint, which differ by up to 0.9%
    for DES's bins. The convention that puts both ends on round numbers is taken. Failing that,
    exactly regular centres are taken as geometric, and scattered ones as measured means of the
    logarithm.

    **A covariance** that is asymmetric by up to 0.05 in correlation is averaged with its transpose,
    with a warning. KiDS-1000's is asymmetric by 0.02. A covariance that is more asymmetric, is a
    triangle or has the wrong size is refused. So is a file with NaN values, repeated points, more
    bins than its n(z) has, or more than 20,000 points.

    Parameters
    ----------
    path
        The file, which may be gzipped.
    source_name, lens_name
        The n(z) table, or sacc tracers' prefix, of each sample; by default the one that the data
        refer to. Where they refer to several, this chooses whose points to keep.

    Returns
    -------
    TwoPoint
        The points in the file's order, with angles in arcminutes and bins counted from 0, and any
        windows, covariance and n(z) that the file has. A warning names any statistics that are
        passed over.

    Raises
    ------
    InputError
        If the file cannot be read, or has no statistic that can be modelled, or a faulty value.
    """
    with opened(Path(path)) as (kind, plain):
        return _read(kind, plain, {"source": source_name, "lens": lens_name})


def write_twopoint(path: Path | str, data: TwoPoint) -> None:
    """Write a data vector as sacc if the name ends in ``.sacc``, and otherwise as twopoint FITS.

    A sacc file is written as FITS, with a bandpower window for every band of multipoles.

    Parameters
    ----------
    path
        The file. An existing one is replaced only once the new one is whole.
    data
        The points, with any covariance and n(z). Interleaved points are regrouped, by statistic
        and in sacc by pair of bins too. The n(z) are adapted to CosmoSIS's trapezoids.

    Raises
    ------
    InputError
        If the file cannot be written, or is twopoint FITS and the bands have windows.
    """
    path = Path(path)
    write = sacc_format.write if path.suffix.lower() == ".sacc" else fits_format.write
    data = replace(data, sources=_as_points(data.sources), lenses=_as_points(data.lenses))
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            write(Path(folder, path.name), data)
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def read_nz_file(path: Path | str, sample: Literal["source", "lens"]) -> RedshiftDistribution:
    """Read a sample's n(z) from a run's output folder, a FITS file with n(z) tables, or sacc.

    If `Z_LOW` and `Z_HIGH` do not fit `Z_MID`, then `Z_MID` sets the redshifts, as in CosmoSIS.
    Tables of realisations are ignored. sacc tracers on one even grid are read as histograms with
    those centres. On other grids each tracer is taken as linear between its points, and all are
    integrated onto one grid.

    Parameters
    ----------
    path
        The folder or file.
    sample
        Which n(z) to take: the one that the file's data use for this sample, or else the one that
        is named for it.

    Returns
    -------
    RedshiftDistribution
        The histogram of each bin. Negative densities are kept, since clipping would move the mean.

    Raises
    ------
    InputError
        If the file cannot be read, or has no such n(z), or several.
    """
    path = Path(path)
    if path.is_dir():
        if not (path / "nz.fits").exists():
            raise InputError(f"{path}: this folder has no nz.fits. Give a finished run's folder")
        path = path / "nz.fits"
    with opened(path) as (kind, plain):
        if kind == "fits":
            return fits_format.read_nz(plain, sample)
        if kind in ("sacc-fits", "sacc-hdf5"):
            return sacc_format.read_nz(plain, sample, hdf5=kind == "sacc-hdf5")
        raise InputError("it is neither FITS nor sacc, nor a run's output folder")


def read_covariance(path: Path | str, size: int) -> FloatArray:
    """Read a covariance from .npy, text, a FITS image or a two-point file.

    Parameters
    ----------
    path
        The file.
    size
        The number of points in the data vector. The matrix's rows must be in their order, which
        cannot be checked.

    Returns
    -------
    FloatArray
        Shape (size, size), in float64 and exactly symmetric.

    Raises
    ------
    InputError
        If the file cannot be read, or its matrix has another size or is not finite and symmetric.
    """
    with opened(Path(path)) as (kind, plain):
        matrix: FloatArray | None = None
        if kind == "npy":
            matrix = _read_npy(plain)
        elif kind == "other":
            matrix = _read_text(plain)
        elif kind == "fits":
            matrix = fits_format.read_lone_image(plain)
        if matrix is None:
            matrix = _read(kind, plain, {"source": None, "lens": None}).covariance
        if matrix is None:
            raise InputError("it has no covariance")
        return checked_covariance(matrix, size)


def _as_points(nz: RedshiftDistribution | None) -> RedshiftDistribution | None:
    return nz and as_points(nz if is_even(nz.z_edges) else nz.rebin(even_edges([nz.z_edges])))


def _read(kind: _Format, path: Path, names: dict[str, str | None]) -> TwoPoint:
    if kind == "fits":
        return checked(fits_format.read(path, names))
    if kind in ("sacc-fits", "sacc-hdf5"):
        return checked(sacc_format.read(path, names, hdf5=kind == "sacc-hdf5"))
    raise InputError("it is neither twopoint FITS nor sacc")


def _read_npy(path: Path) -> FloatArray:
    try:
        matrix: FloatArray = np.load(path, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError("it holds pickled objects, which are never loaded. Save floats") from error
    if matrix.dtype.kind not in "fiu":
        raise InputError(f"it holds {matrix.dtype}, and a covariance needs real numbers")
    return matrix


def _read_text(path: Path) -> FloatArray:
    try:
        with path.open(encoding="utf-8-sig") as lines, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # No rows: refused for its size.
            return np.loadtxt((line.replace(",", " ") for line in lines), ndmin=2)
    except UnicodeDecodeError as error:
        raise InputError("it is not .npy, text, FITS or sacc") from error
    except ValueError as error:
        raise InputError(f"it is not a matrix of numbers ({str(error).split(';')[0]})") from error


@contextmanager
def opened(path: Path) -> Iterator[tuple[_Format, Path]]:
    """Yield the format and an uncompressed file. Errors in the block come out naming `path`."""
    try:
        if not path.is_file():
            raise InputError("this is a folder, not a file" if path.is_dir() else "no such file")
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            plain = path
            if _start(path).startswith(b"\x1f\x8b"):
                plain = Path(folder, "uncompressed")
                with gzip.open(path) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            kind = _format(plain)
            misleading = {"sacc-fits": (".hdf5", ".gz"), "sacc-hdf5": (".fits", ".gz")}
            if plain.suffix in misleading.get(kind, ()):  # The sacc library trusts the suffix.
                plain = Path(shutil.copyfile(plain, Path(folder, "renamed")))
            yield kind, plain
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path}: permission to read it is denied") from error
    except Exception as error:  # astropy, h5py and sacc raise all kinds on a damaged file.
        raise InputError(
            f"{path}: cannot be read, and may be damaged or truncated "
            f"({type(error).__name__}: {error})"
        ) from error


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _format(path: Path) -> _Format:
    start = _start(path)
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"\x89HDF"):
        return "sacc-hdf5"
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if not start.startswith(b"SIMPLE"):
        return "other"
    with fits.open(path, lazy_load_hdus=False) as extensions:
        last, size = extensions[-1].fileinfo(), path.stat().st_size
        if size != last["datLoc"] + last["datSpan"]:
            raise InputError(f"the file is truncated or damaged, at {size:,} bytes. Copy it again")
        is_sacc = any("SACCTYPE" in extension.header for extension in extensions)
    return "sacc-fits" if is_sacc else "fits"
