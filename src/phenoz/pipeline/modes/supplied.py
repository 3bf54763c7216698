"""A Jacobian and covariance from another code, in an ``.npz`` file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance import whitening
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.nz.rebinning import rebinning, share_below
from phenoz.pipeline.array_files import read_arrays
from phenoz.pipeline.modes.fisher import Fisher

NAMES = ("z_edges", "jacobian", "covariance")
MAX_BYTES = 2_000_000_000
#: The share of a bin that may lie beyond the file's grid, and count as in its end intervals.
MAX_OUTSIDE = 0.02


@dataclass(frozen=True, eq=False)
class SuppliedJacobian:
    """`whitened` has shape (points, bins, intervals of `z_edges`)."""

    path: Path
    z_edges: FloatArray
    whitened: FloatArray

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, and check it."""
        where = f"modes.jacobian: {path}"
        z_edges, jacobian, covariance = _arrays(path, where)
        if z_edges.ndim != 1 or len(z_edges) < 2 or not np.all(np.diff(z_edges) > 0):
            raise InputError(f"{where}: z_edges must be a list that increases")
        white = whitening(covariance, what=f"{where}: its covariance")
        if jacobian.ndim != 3 or jacobian.shape[::2] != (len(white), len(z_edges) - 1):
            raise InputError(
                f"{where}: jacobian has shape {jacobian.shape}, and covariance and z_edges call "
                f"for ({len(white)} points, bins, {len(z_edges) - 1} intervals)"
            )
        if not jacobian.any():
            raise InputError(f"{where}: jacobian is zero everywhere")
        return cls(path, z_edges, np.tensordot(white, jacobian, 1))

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many bins."""
        if self.whitened.shape[1] != bins:
            raise InputError(
                f"modes.jacobian: {self.path} has {self.whitened.shape[1]} bins, and this run has "
                f"{bins}. Give the derivatives by this sample's bins alone."
            )

    def fisher(self, nz: RedshiftDistribution) -> Fisher:
        """Return the response on the grid of `nz`."""
        where, edges = f"modes.jacobian: {self.path}", nz.z_edges
        self.require_bins(nz.n_bins)
        below = share_below(edges, self.z_edges[[0, -1]])
        outside = nz.mass @ (1 - below[:, -1] + below[:, 0])
        if outside.max() > MAX_OUTSIDE:
            raise InputError(
                f"{where}: z_edges run from {self.z_edges[0]:g} to {self.z_edges[-1]:g}, which "
                f"leaves out {outside.max():.1%} of bin {outside.argmax() + 1}. Extend them."
            )
        description = f"the Jacobian and covariance in {self.path.name}"
        return Fisher(description, self.whitened @ rebinning(edges, self.z_edges).T, None)


def _arrays(path: Path, where: str) -> list[FloatArray]:
    needs = "Save jacobian, covariance and z_edges with numpy.savez."
    try:
        stored = read_arrays(path, max_bytes=MAX_BYTES)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for name in NAMES:
        if name not in stored:
            raise InputError(f"{where} has no {name}. {needs}")
        if np.asarray(stored[name]).dtype.kind not in "biuf":
            raise InputError(f"{where} is not an .npz file of real numbers. {needs}")
        if not np.isfinite(stored[name]).all():
            raise InputError(f"{where}: {name} is not finite")
    return [stored[name].astype(np.float64) for name in NAMES]
