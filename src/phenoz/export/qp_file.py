"""Histogram ensembles in the HDF5 layout of ``qp.write_dict``."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np

from phenoz.export.grids import density_on
from phenoz.nz import Ensemble, RedshiftDistribution


def write_qp(
    path: Path,
    sample: str,
    nz: RedshiftDistribution,
    others: Mapping[str, RedshiftDistribution],
    ensemble: Ensemble | None,
) -> None:
    """Write a group for each bin, whose rows are `nz`, then `others`, then the draws.

    The ancillary column ``kind`` names each row, and ``is_draw`` picks out the draws.
    """
    named = {"fiducial": nz, **others}
    parts = [density_on(nz.z_edges, one.z_edges, one.mass[None]) for one in named.values()]
    if ensemble is not None:
        parts.append(density_on(nz.z_edges, ensemble.z_edges, ensemble.draws))
    count = sum(len(part) for part in parts)
    kind = np.array([*named, *["draw"] * (count - len(named))], dtype="S")
    content = BytesIO()  # HDF5 crashes the process if the disk fills up under it.
    with h5py.File(content, "w", track_order=True) as file:
        for index in range(nz.n_bins):
            group = file.create_group(f"{sample}_{index}")
            group["meta/pdf_name"] = np.array([b"hist"])
            group["meta/pdf_version"] = np.array([0])
            group["meta/bins"] = nz.z_edges[None]
            group["data/pdfs"] = np.concatenate([part[:, index] for part in parts])
            group["ancil/kind"] = kind
            group["ancil/is_draw"] = kind == b"draw"
    path.write_bytes(content.getbuffer())
