"""Writing files so that a kill, a power cut or a full disk leaves none half-written unnoticed."""

import errno
import hashlib
import json
import os
import re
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
_SHORT_WRITE = re.compile(r"\d+ requested and \d+ written")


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
    """Turn a failure for lack of space under `folder`, or at ``ulimit -f``, into `InputError`."""
    try:
        yield
    except (OSError, RuntimeError, InputError) as error:
        if (shortage := _shortage(error, folder)) is None:
            raise
        raise InputError(
            f"{shortage} and repeat the command. A run resumes where it stopped.", key="output"
        ) from None


def _shortage(error: BaseException | None, folder: Path) -> str | None:
    """NumPy, Astropy and HDF5 report a short write in their own words, with no error number."""
    if isinstance(error, InputError):
        return _shortage(error.__cause__, folder)
    if error is None:
        return None

    def reports(number: int) -> bool:
        return getattr(error, "errno", None) == number or os.strerror(number) in str(error)

    full = folder.is_dir() and shutil.disk_usage(folder).free < LEAST_FREE_BYTES
    if full or reports(errno.ENOSPC) or reports(errno.EDQUOT):
        return f"the disk that holds {folder} is full, or over its quota. Free some space"
    if reports(errno.EFBIG) or (_SHORT_WRITE.search(str(error)) and _limits_file_size()):
        return (
            "a file would be larger than `ulimit -f`, or the file system, allows. Raise that limit"
        )
    return None


def _limits_file_size() -> bool:
    if os.name != "posix":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY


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
