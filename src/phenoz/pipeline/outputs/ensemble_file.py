"""``ensemble.npz``: an ensemble's arrays, under the names of its attributes."""

import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np

from phenoz.errors import InputError
from phenoz.nz import Ensemble

FORMAT_VERSION = 1


def write_ensemble(path: Path, ensemble: Ensemble) -> None:
    """Write the ensemble, with its quantile bands."""
    arrays = {field.name: getattr(ensemble, field.name) for field in fields(ensemble)}
    np.savez(path, format_version=FORMAT_VERSION, bands=ensemble.bands(), **arrays)


def read_ensemble(path: Path) -> Ensemble:
    """Read what `write_ensemble` wrote."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            content = dict(arrays)
        if content["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {content['format_version']}. Upgrade phenoz."
            )
        content["size"] = int(content["size"])
        return Ensemble(**{field.name: content[field.name] for field in fields(Ensemble)})
    except (KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged. Delete it and repeat `phenoz run`.") from error
