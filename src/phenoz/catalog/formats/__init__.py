"""The readers of tables in memory, and of Parquet, FITS, HDF5 and text, told apart by content."""

import gzip
import shlex
from pathlib import Path

from phenoz.catalog.formats.fits import open_fits
from phenoz.catalog.formats.hdf5 import open_hdf5
from phenoz.catalog.formats.memory import JoinedSource, MemoryTable
from phenoz.catalog.formats.parquet import open_parquet
from phenoz.catalog.formats.source import Column, Source, Stamp, naming_file
from phenoz.catalog.formats.text import open_text
from phenoz.errors import InputError

__all__ = ["Column", "JoinedSource", "MemoryTable", "Source", "Stamp", "naming_file", "open_source"]

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512, 1024, 2048)
_PICKLE_SIGNATURES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_UNSUPPORTED = {
    b"PK\x03\x04": "is a zip archive or a spreadsheet. Unpack it, or save it as CSV.",
    b"BZh": "is compressed with bzip2. Unpack it, or compress it with gzip.",
    b"\xfd7zXZ": "is compressed with xz. Unpack it, or compress it with gzip.",
    b"\x93NUMPY": "is a NumPy array. Save it as Parquet, FITS, HDF5 or CSV.",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the table with: git lfs pull",
    b"<": "is XML or HTML. Save the table as Parquet, FITS, HDF5 or CSV.",
}


def open_source(
    path: Path | MemoryTable,
    *,
    group: str | int | None,
    index: str | None,
    columns: list[str] | str | None,
) -> Source:
    """Read the layout of one file or table. Call it under `naming_file`.

    Parameters
    ----------
    path
        The file, whose format is told from its content, or a table in memory.
    group, index, columns
        As in `TableSettings`.

    Returns
    -------
    Source
        Its columns and its number of rows, ready to be read.
    """
    if isinstance(path, MemoryTable):
        _refuse_unused_keys("not a file", group, index, columns)
        return path.open()
    stamp = Stamp.from_path(path)
    with gzip.open(path) if stamp.gzipped else path.open("rb") as stream:
        head = stream.read(4096)
    form = _identify(head, path)
    _refuse_unused_keys(form, group, index, columns)
    if stamp.gzipped and form in ("Parquet", "HDF5"):
        raise InputError(f"is gzipped {form}, which cannot be read in parts. Unpack it.")
    if form == "Parquet":
        return open_parquet(stamp)
    if form == "FITS":
        return open_fits(stamp, group)
    if form == "HDF5":
        return open_hdf5(stamp, group, index)
    return open_text(stamp, columns)


def _refuse_unused_keys(form: str, group: object, index: object, columns: object) -> None:
    if columns is not None and form != "text":
        raise InputError(f"is {form}, so it names its own columns. Remove columns.")
    if group is not None and form not in ("FITS", "HDF5"):
        raise InputError(f"is {form}, so it has no groups. Remove group.")
    if index is not None and form != "HDF5":
        raise InputError(f"is {form}, and only HDF5 has an index. Remove index.")


def _identify(head: bytes, path: Path) -> str:
    if not head:
        raise InputError("is empty.")
    if head.startswith(b"PAR1"):
        return "Parquet"
    if head.startswith(b"SIMPLE  ="):
        return "FITS"
    if any(head.startswith(_HDF5_SIGNATURE, offset) for offset in _HDF5_OFFSETS):
        return "HDF5"
    if head.startswith(_PICKLE_SIGNATURES):
        code = "import pandas, sys; pandas.read_pickle(sys.argv[1]).to_parquet(sys.argv[2])"
        converted = path.with_name(f"{path.stem}_table.parquet")
        raise InputError(
            "is a pickle, which can run code when it is loaded. If you trust it, convert it: "
            + shlex.join(["python", "-c", code, str(path), str(converted)])
        )
    for signature, problem in _UNSUPPORTED.items():
        if head.startswith(signature):
            raise InputError(problem)
    if b"\0" in head:
        raise InputError("is not Parquet, FITS, HDF5 or UTF-8 text. Save it as one of those.")
    return "text"
