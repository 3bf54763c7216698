"""FITS tables. Astropy reads the layout, and the rows come from the file a block at a time."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits

from phenoz.catalog.columns import Array, as_numbers, hide
from phenoz.catalog.formats.cursors import read_bytes
from phenoz.catalog.formats.source import Column, FileSource, Stamp, choose_table, native
from phenoz.errors import InputError

_BLOCK_BYTES = 1 << 22
#: The tables of a FITS_LDAC file that describe its images, and not its objects.
_LDAC_METADATA = ("LDAC_IMHEAD", "FIELDS")


def open_fits(stamp: Stamp, extension: str | int | None) -> FileSource:
    """Read the layout of a FITS file's only table, or of the `extension` named or numbered."""
    with warnings.catch_warnings():
        # Truncation, the one warning that matters, is refused below or when the rows are read.
        warnings.simplefilter("ignore")
        try:
            with stamp.path.open("rb") as stream, fits.open(stream, memmap=False) as file:
                source = _describe(stamp, _choose_table(file, extension))
        except InputError:
            raise
        except (fits.VerifyError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"has a damaged FITS header: {error}") from error
    if not stamp.compression and stamp.size < source.end:
        raise InputError(f"is truncated: it has {stamp.size:,} bytes of {source.end:,}.")
    return source


@dataclass(frozen=True)
class _Field:
    """How one column's stored values become physical ones."""

    code: str
    repeat: int
    spelt_out: bool
    scale: float
    zero: float
    null: int | str | None

    def decode(self, stored: Array, name: str) -> Array:
        if self.code == "A":
            return native(_before_nul(stored))
        if self.code == "X":
            bits = np.unpackbits(stored.reshape(len(stored), -1), axis=1, count=self.repeat)
            return native(bits.astype(bool))
        values = native(stored)
        if self.code == "L":
            return hide(values == ord("T"), values == 0)
        absent = np.zeros(values.shape, dtype=bool)
        if self.spelt_out:
            absent = (values == "") | (values == str(self.null).strip())
            words = np.where(absent, "0", np.char.replace(values, "D", "E"))
            what = f'has a column "{name}" that'
            numbers = as_numbers(words, what=what)
            values = words.astype(np.int64) if self.code == "I" else numbers
        elif self.null is not None and values.dtype.kind in "iu":
            absent = values == self.null
        return hide(self._rescale(values), absent)

    def _rescale(self, values: Array) -> Array:
        if (self.scale, self.zero) == (1, 0):
            return values
        bits = 8 * values.dtype.itemsize
        if self.scale == 1 and values.dtype.kind == "i" and self.zero == 2 ** (bits - 1):
            return values.view(f"uint{bits}") + 2 ** (bits - 1)
        return values.astype(np.float64) * self.scale + self.zero


@dataclass(frozen=True)
class _FitsSource(FileSource):
    """A FITS table, whose rows of type `row` begin `offset` bytes into the file."""

    offset: int
    row: np.dtype[Any]
    fields: dict[str, _Field]

    @property
    def end(self) -> int:
        return self.offset + self.n_rows * self.row.itemsize

    def read_stored(self, start: int, stop: int, names: Sequence[str]) -> dict[str, list[Array]]:
        pieces: dict[str, list[Array]] = {name: [] for name in names}
        step = max(1, _BLOCK_BYTES // self.row.itemsize)
        for first in range(start, stop, step):
            offset = self.offset + first * self.row.itemsize
            count = min(step, stop - first) * self.row.itemsize
            data = read_bytes(self.stamp, offset, count, end=self.end, keep_from=offset + count)
            rows = np.frombuffer(data, self.row)
            for name in names:
                pieces[name].append(self.fields[name].decode(rows[name], name))
        return pieces


def _before_nul(text: Array) -> Array:
    """Cut each string at its first NUL, after which the standard leaves the bytes undefined."""
    codes = text.copy()[..., None].view(np.uint8)
    return (codes * np.logical_and.accumulate(codes != 0, axis=-1)).view(text.dtype)[..., 0]


def _choose_table(file: fits.HDUList, extension: str | int | None) -> Any:
    kinds = (fits.BinTableHDU, fits.TableHDU)
    names = {number: hdu.name for number, hdu in enumerate(file) if type(hdu) in kinds}
    if not names:
        raise InputError("holds no FITS table. It may be an image, or truncated.")
    if extension is None:
        names = {n: name for n, name in names.items() if name not in _LDAC_METADATA} or names
    return file[choose_table(names, extension)]


def _describe(stamp: Stamp, hdu: Any) -> _FitsSource:
    spelt_out = isinstance(hdu, fits.TableHDU)
    columns, fields = {}, {}
    for column in hdu.columns:
        code = column.format.format
        readable = code in "LXBIJKAEDF"
        problem = None if readable else f"has the FITS format {column.format}, which is not read"
        columns[column.name] = Column(unit=column.unit or None, problem=problem)
        scale, zero = column.bscale or 1, column.bzero or 0
        repeat = 1 if spelt_out else column.format.repeat
        fields[column.name] = _Field(code, repeat, spelt_out, scale, zero, column.null)
    stored = hdu.columns.dtype.newbyteorder(">").fields
    row = np.dtype(
        {
            "names": list(stored),
            "formats": [field[0] for field in stored.values()],
            "offsets": [field[1] for field in stored.values()],
            "itemsize": hdu.header["NAXIS1"],
        }
    )
    return _FitsSource(hdu.header["NAXIS2"], columns, stamp, hdu.fileinfo()["datLoc"], row, fields)
