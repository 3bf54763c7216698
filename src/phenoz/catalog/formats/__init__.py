"""The readers of tables in memory and in files, whose formats are told apart by content."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from phenoz.catalog.formats.columnar import open_feather, open_parquet
from phenoz.catalog.formats.fits import open_fits
from phenoz.catalog.formats.hdf5 import open_hdf5
from phenoz.catalog.formats.memory import JoinedSource, MemoryTable
from phenoz.catalog.formats.source import Column, FileSource, Source, Stamp, naming_file
from phenoz.catalog.formats.text import open_text
from phenoz.catalog.formats.whole import open_npy, open_npz, open_votable
from phenoz.errors import InputError

__all__ = ["Column", "JoinedSource", "MemoryTable", "Source", "Stamp", "naming_file", "open_source"]

#: What the first bytes of each format match. HDF5 may follow a block of the user's own.
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "Feather": rb"ARROW1\0",
    "FITS": rb"SIMPLE  =",
    "HDF5": rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n",
    "NumPy records": rb"\x93NUMPY",
    "a NumPy archive": rb"PK\x03\x04.{26}[^\0]*\.npy",
    "VOTable": rb"(\xef\xbb\xbf)?\s*(?=<).*<(\w+:)?VOTABLE",
}
_HEAD_BYTES = 4096
_PICKLE_SIGNATURES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_UNSUPPORTED = {
    b"PK\x03\x04": "is a zip archive or a spreadsheet. Unpack it, or save it as CSV.",
    b"FEA1": "is Feather of version 1. Save it again with a current pandas or pyarrow.",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the table with: git lfs pull",
    b"<": "is HTML, or XML that is no VOTable. If it was downloaded, it may be an error page.",
}


def open_source(
    path: Path | MemoryTable,
    *,
    keys: Mapping[str, int | str | None],
    group: str | int | None,
    index: str | None,
    columns: list[str] | str | None,
) -> Source:
    """Read the layout of one file or table. Call it under `naming_file`.

    Parameters
    ----------
    path
        The file, whose format is told from its content, or a table in memory.
    keys
        The file's partition keys, which become columns.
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
    return _open_file(path, group, index, columns).with_implied(keys)


def _open_file(
    path: Path, group: str | int | None, index: str | None, columns: list[str] | str | None
) -> FileSource:
    stamp = Stamp.from_path(path)
    with stamp.open() as stream:
        form = _identify(stream.read(_HEAD_BYTES), path)
    _refuse_unused_keys(form, group, index, columns)
    if form == "text":
        return open_text(stamp, columns)
    if form == "FITS":
        return open_fits(stamp, group)
    if form == "VOTable":
        return open_votable(stamp, group)
    if stamp.compression:
        raise InputError(f"is {form} in a compressed file, so cannot be read in parts. Unpack it.")
    if form == "HDF5":
        return open_hdf5(stamp, group, index)
    openers = {
        "Parquet": open_parquet,
        "Feather": open_feather,
        "NumPy records": open_npy,
        "a NumPy archive": open_npz,
    }
    return openers[form](stamp)


def _refuse_unused_keys(form: str, group: object, index: object, columns: object) -> None:
    if columns is not None and form != "text":
        raise InputError(f"is {form}, so it names its own columns. Remove columns.")
    if group is not None and form not in ("FITS", "HDF5", "VOTable"):
        raise InputError(f"is {form}, so it has no groups. Remove group.")
    if index is not None and form != "HDF5":
        raise InputError(f"is {form}, and only HDF5 has an index. Remove index.")


def _identify(head: bytes, path: Path) -> str:
    if not head:
        raise InputError("is empty.")
    for form, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return form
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
        raise InputError(
            "holds a NUL byte, so is not UTF-8 text, and is in no other known format. "
            "Save it as Parquet, FITS or CSV."
        )
    return "text"
