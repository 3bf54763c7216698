"""The deep galaxies' redshifts, from the columns that the configuration names."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration import Redshifts, redshift_grid
from phenoz.catalog import Galaxies
from phenoz.errors import InputError
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.inputs import DENSITY, REDSHIFT

#: Catalogues mark a failed redshift with 9, 9.99 or 99, and no survey galaxy is so far.
HIGHEST_REDSHIFT = 9.0


def read_redshifts(config: Config, deep: Galaxies) -> tuple[Redshifts, dict[str, int]]:
    """Put the redshifts on a grid that reaches the highest, and count those known and not."""
    point = np.full(len(deep), np.nan)
    if REDSHIFT in deep.extra:
        point = _numbers(deep, REDSHIFT, ndim=1)
    impossible = (point >= HIGHEST_REDSHIFT) & np.isfinite(point)
    point = np.where((point >= 0) & (point < HIGHEST_REDSHIFT), point, np.nan)

    pdf = config.deep.redshift_pdf
    z_top = max(np.nanmax(point, initial=0), pdf.z_range[1] if pdf else 0)
    step, as_des = config.calibration.z_step, config.calibration.estimator == "des"
    z_edges = redshift_grid(z_top, step, first_edge=-step / 2 if as_des else 0)
    redshifts = Redshifts.from_points(point, z_edges, linear=not as_des)
    if pdf is not None:
        density = _numbers(deep, DENSITY, ndim=2)
        given = np.flatnonzero(np.all(density >= 0, axis=1) & np.isfinite(density).all(axis=1))
        given = given[density[given].any(axis=1)]
        nodes = np.linspace(*pdf.z_range, density.shape[1])
        redshifts = redshifts.with_densities(given, nodes, density[given])

    _refuse_markers(redshifts.point[redshifts.known])
    counts = {
        "known": int(redshifts.known.sum()),
        "unknown": int(np.sum(~redshifts.known & ~impossible)),
        "impossible": int(np.sum(~redshifts.known & impossible)),
    }
    return redshifts, counts


def _numbers(deep: Galaxies, key: str, *, ndim: int) -> FloatArray:
    values = deep.numbers(key)
    if values.ndim != ndim:
        expected = "one number" if ndim == 1 else "a vector of numbers"
        raise InputError(f"{key}: this column must hold {expected} per row")
    return values


def _refuse_markers(z: FloatArray) -> None:
    if not z.size:
        raise InputError(
            f"{REDSHIFT}: no deep galaxy with a selected injection has a redshift between 0 and "
            f"{HIGHEST_REDSHIFT:g}"
        )
    if z.size > 1 and z.min() == z.max():
        raise InputError(f"{REDSHIFT}: every redshift is {z[0]:g}. Name the column of redshifts.")
