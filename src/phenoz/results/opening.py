"""Opening the .npz and Parquet files of a run, so that a missing or damaged one is named."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.errors import InputError

#: What NumPy, Arrow and Astropy raise for a file that is cut short, overwritten or incomplete.
_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Raise `InputError`, with the remedy, if `path` is missing or the block cannot read it."""
    if not path.is_file():
        raise InputError(f"{path} is missing. `phenoz run` writes it again.")
    try:
        yield
    except (InputError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged. Delete it and repeat `phenoz run`.") from error


def read_npz(path: Path, names: Iterable[str], *, version: int | None = None) -> dict[str, Any]:
    """Read arrays from one of phenoz's own .npz files. Nothing is unpickled.

    Parameters
    ----------
    path, names
        The file, and the arrays that it must hold.
    version
        The ``format_version`` that it must state, if the format has one of its own.

    Returns
    -------
    dict
        The arrays, by name.

    Raises
    ------
    InputError
        If the file is missing, damaged or of another version.
    """
    with naming_damage(path), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        if version is not None and (stated := int(arrays["format_version"])) != version:
            raise InputError(f"{path} has format version {stated}. Upgrade phenoz.")
        return {name: arrays[name] for name in names}


def read_parquet(path: Path) -> pa.Table:
    """Read one of phenoz's own Parquet files, or raise `InputError` if it is missing or damaged."""
    with naming_damage(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read()
