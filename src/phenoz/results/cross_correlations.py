"""``clustering/*.npz``: cross-correlations, under the key names of the DES Y6 working files.

Users supply the same format, so the reader checks every array and names what is wrong.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.errors import InputError, did_you_mean
from phenoz.runtime.disk import atomic, read_arrays

FORMAT_VERSION = 1
MAX_BYTES = 500_000_000
#: The most bins times slices, of one reference and of all together.
MAX_POINTS = 3000
#: These may stand without the prefix, for all the references in a file.
BIN_MAGNIFICATION = ("alpha_bin_prior", "alpha_lens_prior", "alpha_source_prior")
KEYS = (
    *("format_version", "z_ref", "z_low", "z_high", "w", "cov", "cov_full", "b_ref", "b_ref_err"),
    *("scales", "z_nz", "nz", "nz_sompz", "sys_sigma", "alpha_ref_prior", "alpha_ref"),
    *BIN_MAGNIFICATION,
)


def write_measurement(path: Path, data: CrossCorrelation) -> None:
    """Write `data` to `path`, as a file that `read_measurement` gives back unchanged."""
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "z_ref": data.z,
        "z_low": data.z_low,
        "z_high": data.z_high,
        "w": data.w,
        "cov_full": data.covariance,
        "b_ref": data.bias,
        "b_ref_err": data.bias_err,
        "scales": data.scales,
        "z_nz": data.slice_z,
        "nz": data.slice_density,
        "sys_sigma": data.systematics,
        "alpha_ref_prior": data.reference_magnification,
        "alpha_bin_prior": data.magnification,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **{key: each for key, each in arrays.items() if each is not None})


def read_measurement(
    path: Path, *, name: str = "reference", prefix: str = "", bins: int | None = None
) -> CrossCorrelation:
    """Read the cross-correlations with one reference sample.

    Parameters
    ----------
    path
        An .npz file, which may hold several references.
    name
        What to call the reference.
    prefix
        The start of its arrays' names.
    bins
        The number of tomographic bins that it must have, if that is known.

    Raises
    ------
    InputError
        If an array is missing, unknown, of the wrong shape or not finite.
    """
    try:
        data = _decode(_Arrays.from_stored(read_arrays(path, max_bytes=MAX_BYTES), prefix), name)
        if bins not in (None, len(data.w)):
            raise InputError(
                f"{prefix}w has {len(data.w)} tomographic bins, and the run has {bins}. "
                "The measurements must be of the run's own bins."
            )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return data


@dataclass(frozen=True)
class _Arrays:
    """One reference's arrays, by their names without the prefix."""

    stored: dict[str, Any]
    prefix: str

    @classmethod
    def from_stored(cls, everything: dict[str, Any], prefix: str) -> "_Arrays":
        if not np.array_equal(version := everything.get("format_version", 1), FORMAT_VERSION):
            raise InputError(f"its format_version is {version!s:.20}. Upgrade phenoz to read it.")
        prefixes = [key.removesuffix("z_ref") for key in everything if key.endswith("z_ref")]
        if prefix not in prefixes:
            others = ", ".join(f'"{each}"' for each in prefixes[:20])
            remedy = (
                f"Set prefix to one of {others}." if others else "It holds the slices' centres."
            )
            raise InputError(f'there is no array "{prefix}z_ref". {remedy}')
        longer = tuple(each for each in prefixes if len(each) > len(prefix))
        keys = [key for key in everything if key.startswith(prefix) and not key.startswith(longer)]
        stored = {key: everything[key] for key in BIN_MAGNIFICATION if key in everything}
        stored |= {key.removeprefix(prefix): everything[key] for key in keys}
        for key in stored:
            if key not in KEYS:
                hint = did_you_mean(key, KEYS) or f" The names: {', '.join(KEYS)}."
                raise InputError(f'the array "{prefix}{key}" is not part of the format.{hint}')
        return cls(stored, prefix)

    def __contains__(self, key: str) -> bool:
        return key in self.stored

    def get(self, key: str, *shape: int | str) -> FloatArray:
        """Return finite numbers of this shape, in which a word stands for any length."""
        if key not in self:
            raise InputError(f'there is no array "{self.prefix}{key}".')
        values, name = np.asarray(self.stored[key]), self.prefix + key
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise InputError(f"{name} must hold only finite numbers.")
        pairs = zip(shape, values.shape, strict=False)
        fits = all(isinstance(wanted, str) or wanted == size for wanted, size in pairs)
        if values.ndim != len(shape) or not fits or not values.size:
            expected = ", ".join(map(str, shape))
            raise InputError(f"{name} must have the shape ({expected}), not {values.shape}.")
        return values.astype(np.float64)

    def optional(self, key: str, *shape: int | str) -> FloatArray | None:
        return self.get(key, *shape) if key in self else None


def _decode(arrays: _Arrays, name: str) -> CrossCorrelation:
    z = arrays.get("z_ref", "slices")
    w = arrays.get("w", "bins", len(z))
    bins, slices = w.shape
    if w.size > MAX_POINTS:
        raise InputError(f"{arrays.prefix}w has over {MAX_POINTS:,} values. Use wider slices.")
    if "cov_full" in arrays:
        covariance = arrays.get("cov_full", w.size, w.size)
    else:
        covariance = block_diag(*arrays.get("cov", bins, slices, slices))
    slice_z = arrays.get("z_nz", "points") if "nz" in arrays else None
    scales = arrays.get("scales", 2).tolist() if "scales" in arrays else CrossCorrelation.scales
    magnification = [arrays.get(key, bins, 2) for key in BIN_MAGNIFICATION if key in arrays]
    if len(magnification) > 1:
        raise InputError(f"keep only one of {', '.join(BIN_MAGNIFICATION)}.")
    return CrossCorrelation(
        name,
        *_ends(arrays, z),
        w,
        covariance,
        bias=arrays.get("b_ref", slices),
        bias_err=arrays.get("b_ref_err", slices),
        scales=(scales[0], scales[1]),
        slice_z=slice_z,
        slice_density=None if slice_z is None else arrays.get("nz", slices, len(slice_z)),
        reference_magnification=_reference_magnification(arrays, z),
        magnification=magnification[0] if magnification else None,
        systematics=arrays.optional("sys_sigma", bins, "terms"),
    )


def _ends(arrays: _Arrays, z: FloatArray) -> tuple[FloatArray, FloatArray]:
    if "z_low" in arrays or "z_high" in arrays:
        low, high = arrays.get("z_low", len(z)), arrays.get("z_high", len(z))
        if np.any((z < low) | (z > high)):
            raise InputError(f"each {arrays.prefix}z_ref must lie between its z_low and z_high.")
        return low, high
    steps = np.diff(z)
    if not len(steps) or not np.allclose(steps, steps.mean(), rtol=1e-3, atol=0):
        raise InputError(
            f"{arrays.prefix}z_ref is not evenly spaced, so give the slices' z_low and z_high too."
        )
    return np.round(z - steps.mean() / 2, 10), np.round(z + steps.mean() / 2, 10)


def _reference_magnification(arrays: _Arrays, z: FloatArray) -> FloatArray | None:
    if "alpha_ref" in arrays:
        if "alpha_ref_prior" in arrays:
            raise InputError("keep only one of alpha_ref and alpha_ref_prior.")
        nodes, *columns = arrays.get("alpha_ref", "points", 3).T
        if np.any(np.diff(nodes) <= 0):
            raise InputError(f"the first column of {arrays.prefix}alpha_ref, z, must rise.")
        return np.column_stack([np.interp(z, nodes, column) for column in columns])
    if np.ndim(arrays.stored.get("alpha_ref_prior", 0)) == 1:
        return np.tile(arrays.get("alpha_ref_prior", 2), (len(z), 1))
    return arrays.optional("alpha_ref_prior", len(z), 2)
