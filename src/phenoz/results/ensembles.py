"""``ensemble.npz`` and ``modes.npz``: each value's arrays, under the names of its attributes."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.modes import Modes
from phenoz.nz import Ensemble
from phenoz.results.opening import read_npz

FORMAT_VERSION = 1


def write_ensemble(path: Path, ensemble: Ensemble) -> None:
    """Write `ensemble`, with its quantile bands, to `path`."""
    np.savez(path, format_version=FORMAT_VERSION, bands=ensemble.bands(), **_arrays(ensemble))


def read_ensemble(path: Path, *, blended: bool = False) -> Ensemble:
    """Read what `write_ensemble` wrote to `path`, with m if `blended`, or raise `InputError`."""
    names = [field.name for field in fields(Ensemble) if blended or field.name != "m"]
    arrays = read_npz(path, names, version=FORMAT_VERSION)
    return Ensemble(size=int(arrays.pop("size")), **arrays)


def write_modes(path: Path, modes: Modes) -> None:
    """Write `modes` to `path`."""
    np.savez_compressed(path, format_version=FORMAT_VERSION, **_arrays(modes))


def read_modes(path: Path) -> Modes:
    """Read what `write_modes` wrote to `path`, or raise `InputError`."""
    return Modes(**read_npz(path, [field.name for field in fields(Modes)], version=FORMAT_VERSION))


def _arrays(value: Ensemble | Modes) -> dict[str, Any]:
    return {name: array for name, array in vars(value).items() if array is not None}
