"""Files that a library opens as one table: VOTable, and NumPy's records and archives.

Records are mapped into memory, so only the rows of a chunk are read. The others are read whole by
each process that needs them, which keeps the last few.
"""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from zipfile import BadZipFile

import numpy as np
from astropy.io import votable

from phenoz.catalog.columns import Array
from phenoz.catalog.formats.memory import as_source
from phenoz.catalog.formats.source import FileSource, Source, Stamp, choose_table
from phenoz.errors import InputError

MAX_WHOLE_BYTES = 1 << 28
"""The limit on the content of a file that is read whole."""

_KEPT_TABLES = 3
_NUMPY_HEADER_BYTES = 1 << 20
#: Astropy would fetch the address of a stream, which a document's own definitions could also set.
_LINK = re.compile(rb"<(?:(?:[\w.-]+:)?STREAM\s[^<]*?href\s*=|!ENTITY|!ATTLIST)")


def open_votable(stamp: Stamp, group: str | int | None) -> FileSource:
    """Read a VOTable's only table, or the one that `group` names or numbers from 1."""
    return _describe(stamp, partial(_read_votable, group=group))


def open_npy(stamp: Stamp) -> FileSource:
    """Read the layout of a structured array that ``numpy.save`` wrote."""
    return _describe(stamp, _map_records)


def open_npz(stamp: Stamp) -> FileSource:
    """Read what ``numpy.savez`` wrote: an array for each column, or one structured array."""
    return _describe(stamp, _read_arrays)


@dataclass(frozen=True)
class _LoadedSource(FileSource):
    """A file, and the function that gives its table."""

    load: Callable[[Stamp], Source]

    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        return self.load(self.stamp).read(start, stop, names)


def _describe(stamp: Stamp, load: Callable[[Stamp], Source]) -> FileSource:
    try:
        table = load(stamp)
    except InputError:
        raise
    except (ValueError, BadZipFile) as error:
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                "holds pickled Python objects, which can run code when they are loaded. Save "
                'text with a type such as "U20", or save the table as Parquet.'
            ) from None
        raise InputError(f"cannot be read, and may be truncated or damaged: {error}") from error
    return _LoadedSource(table.n_rows, table.columns, stamp, load)


def _check_size(size: int) -> None:
    if size > MAX_WHOLE_BYTES:
        raise InputError(
            f"has to be read whole, and holds more than the limit of {MAX_WHOLE_BYTES:,} bytes. "
            "Save it as Parquet or FITS, which are read in parts, or split it into several files."
        )


@lru_cache(maxsize=_KEPT_TABLES)
def _read_votable(stamp: Stamp, group: str | int | None) -> Source:
    _check_size(stamp.size)
    with stamp.open() as stream:
        content = stream.read(MAX_WHOLE_BYTES + 1)
    _check_size(len(content))
    if _LINK.search(content):
        raise InputError(
            "is a VOTable that links to its content, and links are not followed. Download the "
            "table itself, as FITS, or as a VOTable of TABLEDATA or BINARY2."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Few archives keep to every rule of the standard.
        document = votable.parse(io.BytesIO(content), verify="ignore")
        tables = {n: table for n, table in enumerate(document.iter_tables(), 1) if len(table.array)}
        if not tables:
            raise InputError("has no rows. If an archive sent it, it may hold an error message.")
        names = {number: table.name or table.ID or "" for number, table in tables.items()}
        return as_source(tables[choose_table(names, group)].to_table(use_names_over_ids=True))


def _map_records(stamp: Stamp) -> Source:
    records = np.load(stamp.path, "r", allow_pickle=False, max_header_size=_NUMPY_HEADER_BYTES)
    if not records.dtype.names or records.ndim != 1:
        raise InputError(
            "is a NumPy array without named columns. Save a structured array, with one record "
            "for each galaxy."
        )
    return as_source(records)


@lru_cache(maxsize=_KEPT_TABLES)
def _read_arrays(stamp: Stamp) -> Source:
    with (
        stamp.open() as stream,
        np.load(stream, allow_pickle=False, max_header_size=_NUMPY_HEADER_BYTES) as archive,
    ):
        _check_size(sum(member.file_size for member in archive.zip.infolist()))
        arrays = {name: np.asarray(array) for name, array in archive.items()}
    first, *others = arrays.values()
    return as_source(first if first.dtype.names and not others else arrays)
