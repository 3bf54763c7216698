"""The .npz files that come with HSC Y3's data vector: its n(z) from DESI, and the PSF's terms."""

from itertools import count, takewhile
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference import PsfTerms
from phenoz.errors import InputError, blaming
from phenoz.export.twopoint.requirements import from_points
from phenoz.nz import RedshiftDistribution
from phenoz.runtime.disk import read_arrays

MAX_BYTES = 100_000_000
#: A bin's n(z): the mean of Choppin de Janvry et al.'s splines, corrected for magnification.
DENSITY = "{}/nz_mean_mu"


def read_spline_nz(path: Path) -> RedshiftDistribution:
    """Read an n(z) from the arrays ``z``, ``1/nz_mean_mu``, ``2/nz_mean_mu`` and so on."""
    with blaming(str(path)):
        arrays = read_arrays(path, max_bytes=MAX_BYTES)
        z = _numbers(arrays, "z")
        further = takewhile(arrays.__contains__, map(DENSITY.format, count(2)))
        names = [DENSITY.format(1), *further]
        return from_points([(z, _numbers(arrays, name, z.shape)) for name in names])


def read_psf_terms(templates: Path, prior: Path) -> PsfTerms:
    """Read the PSF's `templates` and the `prior` on their amplitudes, as CosmoSIS has them."""
    with blaming(str(prior)):
        arrays = read_arrays(prior, max_bytes=MAX_BYTES)
        mean = _numbers(arrays, "center")
        root = _numbers(arrays, "jacobian", 2 * mean.shape)
    with blaming(str(templates)):
        arrays = read_arrays(templates, max_bytes=MAX_BYTES)
        angle = _numbers(arrays, "r")
        if len(angle) < 2 or np.any(np.diff(angle, prepend=0) <= 0):
            raise InputError("r must be two or more increasing angles, in arcminutes")
        # One array for each component of shear. Their last term is a mean shear, held at zero.
        shape = (len(mean) + 1, len(mean) + 1, len(angle))
        both = _numbers(arrays, "sys1", shape) + _numbers(arrays, "sys2", shape)
    return PsfTerms(angle, both[:-1, :-1].T, mean, root @ root.T)


def _numbers(
    arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...] | None = None
) -> FloatArray:
    """Return the array `name`, which has this `shape`, or by default one axis."""
    if name not in arrays:
        raise InputError(f'it has no array "{name}"')
    values = np.asarray(arrays[name])
    shape = shape or (values.size,)
    if values.shape != shape or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise InputError(f'"{name}" must be finite numbers, of shape {shape}')
    return values.astype(np.float64)
