"""HDF5 files for LSST DESC's tools, written block by block: tables, and qp's histograms."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import FloatArray
from phenoz.calibration.photo_z import QUANTILES
from phenoz.calibration.redshift_model import RedshiftPDFs

#: Arrays that share their first axis, by their datasets' paths.
Block = Mapping[str, NDArray[Any]]
STORED_CHUNK_BYTES = 1 << 16


def write_blocks(
    path: Path,
    blocks: Iterable[Block],
    *,
    z_edges: FloatArray | None = None,
    warning: str | None = None,
) -> int:
    """Write `blocks` end to end in an HDF5 file, holding one at a time.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    blocks
        For ``qp.read`` they hold densities under ``data/pdfs``, and columns under ``ancil/``.
    z_edges
        Shape (intervals + 1,). With these the file is a qp ensemble of histograms.
    warning
        A line for the file's attribute ``warning``.

    Returns
    -------
    int
        The rows written.
    """
    done = 0
    # HDF5 crashes the process if the disk is full as it empties its cache of chunks.
    with h5py.File(path, "w", locking=False, rdcc_nbytes=0) as file:
        if z_edges is not None:
            file["meta/pdf_name"], file["meta/pdf_version"] = np.array([b"hist"]), np.array([0])
            file["meta/bins"] = z_edges[None]
        if warning:
            file.attrs["warning"] = warning
        for block in blocks:
            start = done
            for name, values in block.items():
                done = start + len(values)
                _append(file, name, values)
    return done


def pz_density(pdfs: RedshiftPDFs, z_edges: FloatArray) -> FloatArray:
    """Return p(z) per unit redshift, (galaxies, intervals). Its tails join the end intervals."""
    mass = np.diff(pdfs.cumulative(z_edges[1:-1]), axis=1, prepend=0, append=1)
    return (np.maximum(mass, 0) / np.diff(z_edges)).astype(np.float32)


def pz_points(pdfs: RedshiftPDFs) -> dict[str, FloatArray]:
    """Return each galaxy's median and 68% interval, under their names in the assignments."""
    levels = zip(("z_photo", "z_low", "z_high"), QUANTILES, strict=True)
    return {name: pdfs.quantile(level).astype(np.float32) for name, level in levels}


def _append(file: h5py.File, name: str, values: NDArray[Any]) -> None:
    if values.dtype.kind in "UOT":
        values = np.array(values.tolist(), dtype=h5py.string_dtype())
    elif values.dtype.kind in "iu" and values.itemsize < 8:  # A later file's IDs may be longer.
        values = values.astype(np.int64)
    if name not in file:
        row = values.shape[1:]
        rows = max(1, STORED_CHUNK_BYTES // (values.itemsize * int(np.prod(row))))
        file.create_dataset(name, data=values, maxshape=(None, *row), chunks=(rows, *row))
    else:
        dataset = file[name]
        dataset.resize(len(dataset) + len(values), axis=0)
        dataset[len(dataset) - len(values) :] = values
