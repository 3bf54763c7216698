"""Users' ``.npz`` files."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.errors import InputError


def read_arrays(path: Path, *, max_bytes: int) -> dict[str, Any]:
    """Return a file's arrays. The messages of its errors follow the file's name and a colon."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= max_bytes:
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    except (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            "this is not an .npz file of plain arrays. Write it with numpy.savez."
        ) from None
    raise InputError(f"its arrays take over {max_bytes:,} bytes. Keep fewer, or smaller ones.")
