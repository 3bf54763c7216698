"""``ensemble.npz`` and ``modes.npz``: each value's arrays, under the names of its attributes."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.errors import InputError
from phenoz.modes import Modes
from phenoz.nz import Ensemble

FORMAT_VERSION = 1


def write_ensemble(path: Path, ensemble: Ensemble) -> None:
    """Write the ensemble, with its quantile bands."""
    np.savez(path, format_version=FORMAT_VERSION, bands=ensemble.bands(), **_arrays(ensemble))


def read_ensemble(path: Path) -> Ensemble:
    """Read what `write_ensemble` wrote."""
    with _opened(path) as stored:
        arrays = {field.name: stored[field.name] for field in fields(Ensemble)}
        return Ensemble(size=int(arrays.pop("size")), **arrays)


def write_modes(path: Path, modes: Modes) -> None:
    """Write the modes."""
    np.savez_compressed(path, format_version=FORMAT_VERSION, **_arrays(modes))


def read_modes(path: Path) -> Modes:
    """Read what `write_modes` wrote."""
    with _opened(path) as stored:
        return Modes(**{field.name: stored[field.name] for field in fields(Modes)})


def _arrays(value: Ensemble | Modes) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Yield the file's arrays. Failing to read one in the block raises `InputError`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if (version := int(stored["format_version"])) == FORMAT_VERSION:
                yield stored
                return
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged. Delete it and repeat `phenoz run`.") from error
    raise InputError(f"{path} has format version {version}. Upgrade phenoz.")
