"""Tell a file's format from its content, and turn its faults into messages that name it."""

import gzip
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from phenoz.errors import InputError

Format = Literal["fits", "sacc-fits", "sacc-hdf5", "npy", "other"]


@contextmanager
def opened(path: Path) -> Iterator[tuple[Format, Path]]:
    """Yield the format and an uncompressed file. Errors in the block come out naming `path`."""
    try:
        if not path.is_file():
            raise InputError("this is a folder, not a file" if path.is_dir() else "no such file")
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            plain = path
            if _start(path).startswith(b"\x1f\x8b"):
                plain = Path(folder, "uncompressed")
                with gzip.open(path) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            kind = _format(plain)
            misleading = {"sacc-fits": (".hdf5", ".gz"), "sacc-hdf5": (".fits", ".gz")}
            if plain.suffix in misleading.get(kind, ()):  # The sacc library trusts the suffix.
                plain = Path(shutil.copyfile(plain, Path(folder, "renamed")))
            yield kind, plain
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{path}: permission to read it is denied") from error
    except Exception as error:  # astropy, h5py and sacc raise all kinds on a damaged file.
        raise InputError(
            f"{path}: cannot be read, and may be damaged or truncated "
            f"({type(error).__name__}: {error})"
        ) from error


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _format(path: Path) -> Format:
    start = _start(path)
    if not start:
        raise InputError("the file is empty")
    if start.startswith(b"\x89HDF"):
        return "sacc-hdf5"
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if not start.startswith(b"SIMPLE"):
        return "other"
    with fits.open(path, lazy_load_hdus=False) as extensions:
        last, size = extensions[-1].fileinfo(), path.stat().st_size
        if size != last["datLoc"] + last["datSpan"]:
            raise InputError(f"the file is truncated or damaged, at {size:,} bytes. Copy it again")
        is_sacc = any("SACCTYPE" in extension.header for extension in extensions)
    return "sacc-fits" if is_sacc else "fits"
