"""Small hand-built calibration samples."""

import numpy as np

from phenoz.calibration import CalibrationSample, Injections, Redshifts, redshift_grid


def line(n_cells):
    """Positions of cells in a row."""
    return np.arange(n_cells, dtype=float)[:, None]


def overlap_sample(z, deep_cell, wide_cell, *, weight=None, n_deep=None, n_wide=None, repeats=1):
    """A sample in which each deep galaxy is injected `repeats` times into one wide cell."""
    z, deep_cell, wide_cell = np.asarray(z, float), np.asarray(deep_cell), np.asarray(wide_cell)
    weight = np.ones(len(z)) if weight is None else np.asarray(weight, float)
    galaxy = np.repeat(np.arange(len(z)), repeats)
    return CalibrationSample(
        deep_cell,
        Redshifts.from_points(z, redshift_grid(np.nanmax(z), 0.01)),
        Injections(galaxy, wide_cell[galaxy], weight[galaxy] / repeats),
        line(n_deep or deep_cell.max() + 1),
        line(n_wide or wide_cell.max() + 1),
    )
