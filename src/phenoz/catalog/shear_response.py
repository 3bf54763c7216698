"""The shear response, looked up by signal-to-noise and size ratio."""

import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog.settings import ResponseSettings
from phenoz.errors import InputError

MAX_TABLE_BYTES = 1 << 26


@dataclass(frozen=True, eq=False)
class ResponseTable:
    """Responses in cells spaced logarithmically, with shape (S/N steps, size steps)."""

    grid: FloatArray
    snr_range: tuple[float, float]
    size_ratio_range: tuple[float, float]

    @classmethod
    def load(cls, settings: ResponseSettings, *, key: str) -> "ResponseTable":
        """Read the file that `settings` name. Messages name their section by `key`."""
        path = Path(settings.table)
        try:
            grid = _read_grid(path)
        except (OSError, EOFError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} cannot be read as numbers: {error}", key=f"{key}.table"
            ) from None
        if grid.ndim != 2 or not grid.size or not np.isfinite(grid).all():
            raise InputError(f"{path} must be a 2-D table of finite numbers.", key=f"{key}.table")
        return cls(grid, settings.snr_range, settings.size_ratio_range)

    def fingerprint(self) -> str:
        """Return a digest of the responses."""
        return hashlib.sha256(repr(self.grid.shape).encode() + self.grid.tobytes()).hexdigest()

    def look_up(self, snr: FloatArray, size_ratio: FloatArray) -> FloatArray:
        """Return the entry of each galaxy's cell or, outside the table, of the nearest.

        Parameters
        ----------
        snr, size_ratio
            Each of shape (galaxies,): signal-to-noise, and size over the PSF's size.

        Returns
        -------
        FloatArray
            Shape (galaxies,); NaN where either is NaN.
        """
        row = _step(snr, self.snr_range, self.grid.shape[0])
        column = _step(size_ratio, self.size_ratio_range, self.grid.shape[1])
        return np.where(np.isnan(snr) | np.isnan(size_ratio), np.nan, self.grid[row, column])


def _read_grid(path: Path) -> FloatArray:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_TABLE_BYTES:,} bytes")
    content = path.read_bytes()
    if content.startswith(b"\x93NUMPY"):
        return np.load(path, allow_pickle=False).astype(np.float64)
    lines = content.decode("utf-8-sig", "replace").splitlines()
    rows = [row for line in lines if (row := line.partition("#")[0].strip())]
    with warnings.catch_warnings(action="ignore"):  # an empty table is refused by the caller
        return np.loadtxt(rows, delimiter="," if "," in "".join(rows) else None, ndmin=2)


def _step(values: FloatArray, limits: tuple[float, float], steps: int) -> IntArray:
    inner_edges = np.geomspace(*limits, steps + 1)[1:-1]
    return np.searchsorted(inner_edges, values, side="right")
