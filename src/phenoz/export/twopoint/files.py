"""Read and write data vectors, n(z) and covariances, whatever their format."""

import tempfile
import warnings
from pathlib import Path
from typing import Literal

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import fits_format, sacc_format
from phenoz.export.twopoint.requirements import Format, checked, checked_covariance, opened
from phenoz.nz import RedshiftDistribution


def read_twopoint(
    path: Path | str, *, source_name: str | None = None, lens_name: str | None = None
) -> TwoPoint:
    """Read twopoint FITS or sacc, told apart by content. Points keep the file's order.

    Parameters
    ----------
    source_name, lens_name
        The n(z) table, or sacc tracers' prefix, of each sample; by default the one that the data
        refer to. Where they refer to several, this chooses whose points to keep.
    """
    with opened(Path(path)) as (kind, plain):
        return _read(kind, plain, {"source": source_name, "lens": lens_name})


def _read(kind: Format, path: Path, names: dict[str, str | None]) -> TwoPoint:
    if kind == "fits":
        return checked(fits_format.read(path, names))
    if kind in ("sacc-fits", "sacc-hdf5"):
        return checked(sacc_format.read(path, names, hdf5=kind == "sacc-hdf5"))
    raise InputError("it is neither twopoint FITS nor sacc")


def write_twopoint(path: Path | str, data: TwoPoint) -> None:
    """Write sacc if the name ends in ``.sacc``, and otherwise twopoint FITS.

    Twopoint FITS keeps each statistic together, so it regroups points that are interleaved.
    """
    path = Path(path)
    write = sacc_format.write if path.suffix.lower() == ".sacc" else fits_format.write
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            write(Path(folder, path.name), data)
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def read_nz_file(path: Path | str, sample: Literal["source", "lens"]) -> RedshiftDistribution:
    """Read a sample's n(z) from a run's output folder, a FITS file with n(z) tables, or sacc."""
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
    """Read a `size` × `size` covariance from .npy, text, a FITS image or a two-point file."""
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
