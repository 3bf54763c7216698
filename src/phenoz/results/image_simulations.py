"""Files of image simulations' measurements: our own .npz layout, and DES Y6's HDF5."""

from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.runtime.disk import read_arrays
from phenoz.uncertainty.blending import ImageSimulations

ARRAYS = ("z_edges", "nz", "bin", "z_low", "z_high", "response", "covariance")
MAX_BYTES = 500_000_000


def read_image_simulations(path: str | PathLike[str]) -> ImageSimulations:
    """Read image simulations' measurements of blending.

    Parameters
    ----------
    path
        DES Y6's HDF5 file, or an .npz file with `z_edges`, the densities `nz`, and the other
        attributes of `ImageSimulations`.

    Returns
    -------
    phenoz.uncertainty.ImageSimulations
        What `phenoz.uncertainty.correct_blending` takes.

    Raises
    ------
    InputError
        If an array is missing, of the wrong shape or impossible.
    """
    path = Path(path)
    try:
        is_des = h5py.is_hdf5(path)
        return _decode(_des_arrays(path) if is_des else read_arrays(path, max_bytes=MAX_BYTES))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _decode(arrays: dict[str, Any]) -> ImageSimulations:
    for name in ARRAYS:
        if name not in arrays or np.asarray(arrays[name]).dtype.kind not in "iuf":
            raise InputError(f'it has no array of numbers "{name}". It needs {", ".join(ARRAYS)}.')
    z_edges, density, *measured = (arrays[name].astype(np.float64) for name in ARRAYS)
    if density.ndim != 2 or z_edges.shape != (density.shape[1] + 1,):
        raise InputError(
            f"nz has shape {density.shape} and z_edges {z_edges.shape}. They need (bins, "
            "intervals) and (intervals + 1,)."
        )
    if not 0 <= z_edges.min() <= z_edges.max() <= 20:
        raise InputError("z_edges must be redshifts from 0 to 20")
    return ImageSimulations(RedshiftDistribution(z_edges, density * np.diff(z_edges)), *measured)


def _des_arrays(path: Path) -> dict[str, Any]:
    """DES numbers each measurement's slice and bin. Slice -1 holds every redshift."""
    try:
        with h5py.File(path, "r") as file:
            slices, bins = file["shear/mean_params"][()].T
            z_low, z_high = np.transpose([file[f"alpha/bin{number}"][()] for number in slices])
            return {
                "z_edges": file["redshift/zedges"][()],
                "nz": np.array([file[f"redshift/bin{n}"][()] for n in range(bins.max() + 1)]),
                "bin": bins,
                "z_low": z_low,
                "z_high": z_high,
                "response": file["shear/mean"][()],
                "covariance": file["shear/cov"][()],
            }
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"it does not have the layout of DES Y6's measurements: {error}. Write others as .npz."
        ) from None
