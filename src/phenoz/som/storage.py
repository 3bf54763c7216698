"""The files that hold a map, with no pickle: our archive, and the DES code's bare weights."""

import hashlib
import json
import os
import uuid
import zipfile
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.som.metrics import SOMF, Chi2, Metric, Shape

FORMAT_VERSION = 1
MAX_WEIGHTS_BYTES = 1 << 27
_METRICS: dict[str, type[Metric]] = {"somf": SOMF, "chi2": Chi2}


def write_map(
    path: str | os.PathLike[str],
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    bands: tuple[str, ...] | None,
) -> None:
    """Write a map to exactly `path`, which never holds a partial file."""
    header = {
        "format_version": FORMAT_VERSION,
        "shape": shape,
        "bands": bands,
        "metric": next(name for name, kind in _METRICS.items() if isinstance(metric, kind)),
        "settings": asdict(metric),
    }
    text = json.dumps(header, default=lambda number: number.item())
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            np.savez(file, weights=weights, header=np.array(text))
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write the map to {target}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def read_map(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arguments of `SOM` that `write_map` stored."""
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return _arguments(json.loads(str(archive["header"])), archive["weights"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read the map {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or is not a map written by SOM.save. "
            "For a .npy file of weights, use SOM.from_des."
        ) from error


def read_weights(path: str | os.PathLike[str]) -> FloatArray:
    """Return the cells' fluxes in a ``.npy`` file: (cells, bands) or (rows, columns, bands)."""
    try:
        weights = np.lib.format.open_memmap(_weights_file(path), mode="r")
    except InputError:
        raise
    except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path} is damaged, or is not a .npy file of numbers. A pickle is never opened: "
            'where it was made, write its weights with numpy.save("som.npy", som.weights).'
        ) from error
    if weights.dtype.kind not in "fiu" or weights.ndim not in (2, 3):
        raise InputError(
            f"{path} holds {weights.dtype} of shape {weights.shape}, and a map's weights are "
            "numbers of shape (cells, bands)."
        )
    return np.array(weights, dtype=np.float64)


def weights_digest(path: str | os.PathLike[str]) -> str:
    """Return the SHA-256 of a file of weights."""
    try:
        return hashlib.sha256(_weights_file(path).read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the map {path}: {error.strerror}.") from error


def _weights_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"Cannot read the map {path}: there is no such file.")
    if file.stat().st_size > MAX_WEIGHTS_BYTES:
        raise InputError(f"{path} is over {MAX_WEIGHTS_BYTES:,} bytes, too large for a map.")
    return file


def _arguments(header: dict[str, Any], weights: FloatArray) -> dict[str, Any]:
    if header["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"the map has format version {header['format_version']}, and this phenoz reads "
            f"version {FORMAT_VERSION}. Upgrade phenoz, or train the map again."
        )
    return {
        "weights": weights,
        "shape": header["shape"],
        "metric": _METRICS[header["metric"]](**header["settings"]),
        "bands": header["bands"],
    }
