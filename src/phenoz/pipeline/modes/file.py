"""``modes.npz``: the modes' arrays, under the names of their attributes."""

import zipfile
import zlib
from dataclasses import fields
from pathlib import Path

import numpy as np

from phenoz.errors import InputError
from phenoz.modes import Modes

FORMAT_VERSION = 1


def write_modes(path: Path, modes: Modes) -> None:
    """Write the modes."""
    arrays = {field.name: getattr(modes, field.name) for field in fields(modes)}
    np.savez_compressed(path, format_version=FORMAT_VERSION, **arrays)


def read_modes(path: Path) -> Modes:
    """Read what `write_modes` wrote."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if (version := int(arrays["format_version"])) == FORMAT_VERSION:
                return Modes(**{field.name: arrays[field.name] for field in fields(Modes)})
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged. Delete it and repeat `phenoz run`.") from error
    raise InputError(f"{path} has format version {version}. Upgrade phenoz.")
