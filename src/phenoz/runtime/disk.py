"""Writing files so that a kill, a power cut or a full disk leaves none half-written unnoticed."""

import errno
import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.errors import InputError

#: Holds the lock on a folder that phenoz writes to, and the list of the files that it wrote.
MARKER = ".phenoz"
FOOTER_BYTES = 1 << 14
#: With less space than this, a disk is taken to be the cause of a library's failure to write.
LEAST_FREE_BYTES = 1 << 16


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete the temporary files that killed processes left under `folder`."""
    for partial in folder.rglob(".partial-*"):
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON."""
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def strict_json(content: Any) -> Any:
    """Return JSON values, with infinities as text, which the schemas read back."""
    return json.loads(json.dumps(content), parse_constant=str)


def flush(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, would survive a power cut."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems cannot.
            raise
    finally:
        os.close(descriptor)


def content_digest(path: Path) -> str:
    """Return a digest that a copy shares and an edited or truncated file does not.

    Parquet files are as large as the survey, so their size and their footer stand for them.
    """
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if path.suffix == ".parquet":
            stream.seek(max(size - FOOTER_BYTES, 0))
        return f"{size}-{hashlib.file_digest(stream, 'sha256').hexdigest()[:20]}"


@contextmanager
def naming_full_disk(folder: Path) -> Iterator[None]:
    """Turn a failure that comes of a lack of space under `folder` into an `InputError`."""
    try:
        yield
    except (OSError, RuntimeError, InputError) as error:
        if not _lacks_space(error, folder):
            raise
        raise InputError(
            f"the disk that holds {folder} is full, or over its quota. Free some space "
            "and repeat the command. A run resumes where it stopped.",
            key="output",
        ) from None


def _lacks_space(error: BaseException | None, folder: Path) -> bool:
    """NumPy, Astropy and HDF5 report a short write in their own words, with no error number."""
    if isinstance(error, InputError):
        return _lacks_space(error.__cause__, folder)
    return error is not None and (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))
        or shutil.disk_usage(folder).free < LEAST_FREE_BYTES
    )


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
