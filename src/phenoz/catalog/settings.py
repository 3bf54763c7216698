"""What the configuration says about a table or a catalogue.

Each key is described where it is declared, and the manual's configuration page lists them all.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from phenoz.catalog.formats import MemoryTable
from phenoz.errors import did_you_mean
from phenoz.photometry import MAX_BANDS, spelt_as
from phenoz.settings import Settings, is_recorded

ERROR_KEYS_OF = {"flux": ("flux_err", "flux_var", "flux_ivar"), "mag": ("mag_err", "depth")}
VALUE_KEYS = tuple(ERROR_KEYS_OF)
ERROR_KEYS = tuple(key for keys in ERROR_KEYS_OF.values() for key in keys)
_BY_BAND = ("vector_bands", "extinction", "softening", "depth")

FilePath = Annotated[
    str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)
]
BandColumns = str | list[str] | None
_FORMS = 'a "{band}" pattern, a list of columns in the order of `bands`, or one vector column.'


def _in_memory(table: Any, info: ValidationInfo) -> MemoryTable:
    if isinstance(table, str) and is_recorded(info):
        return MemoryTable(table)
    if isinstance(table, str | os.PathLike):
        raise ValueError("this takes columns in memory, from Python. Name a file under path")
    return MemoryTable.from_table(table)


def _file_or_table(path: Any, info: ValidationInfo) -> str | MemoryTable:
    if isinstance(path, GivenTable):
        return _in_memory(path.table, info)
    if isinstance(path, MemoryTable):
        return path
    if isinstance(path, str | os.PathLike) and os.fspath(path):
        return os.fspath(path)
    raise ValueError("name a file, a glob or a folder. A table in memory goes under table")


def _dump(path: str | MemoryTable) -> str:
    return path.description if isinstance(path, MemoryTable) else path


@dataclass(frozen=True)
class GivenTable:
    """What was given under ``table``, on its way to `TableSettings.path`."""

    table: Any


TablePath = Annotated[str | MemoryTable, PlainValidator(_file_or_table), PlainSerializer(_dump)]
AddedColumns = Annotated[MemoryTable, PlainValidator(_in_memory), PlainSerializer(_dump)]


class TableSettings(Settings):
    """Where a table is, and which of its rows and values count.

    From Python, ``table=`` may stand for ``path=``: a pandas or polars DataFrame, an Astropy or
    Arrow table, a structured array or a mapping of columns. `path` is then a `MemoryTable`.
    """

    other_keys: ClassVar[tuple[str, ...]] = ("table",)

    path: TablePath = Field(
        description="A file, a glob or a folder. From Python, `table` may stand in its place."
    )
    group: str | int | None = Field(
        default=None, description="The HDF5 group or FITS extension, if there are several tables."
    )
    index: str | None = Field(
        default=None,
        description='An HDF5 dataset that lists the rows to keep, such as DES\'s "index/select".',
    )
    columns: list[str] | FilePath | None = Field(
        default=None,
        description="Names for a text table whose header is absent or wrong: a list, or the path "
        "of a BPZ .columns file.",
    )
    select: str | None = Field(
        default=None, description='The rows to keep, such as "flags == 0 and mag_i < 24".'
    )
    missing: list[float] = Field(
        default=[],
        description="Values that mean no measurement, beyond NaN, -99 and the like. They apply to "
        "photometry, and to floating-point redshifts, weights and E(B-V).",
    )
    added_columns: AddedColumns | None = Field(
        default=None,
        description="From Python, further columns by name. Each needs a value for every row, "
        "selected or not, in the order in which the files are read. It replaces any "
        "stored column of its name.",
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_a_table(cls, content: Any) -> Any:
        if not isinstance(content, Mapping) or "table" not in content:
            return content
        others = {key: value for key, value in content.items() if key != "table"}
        if content["table"] is None:
            return others
        if content.get("path") is not None:
            raise ValueError("give either path, for files, or table, for a table in memory")
        return others | {"path": GivenTable(content["table"])}

    @model_serializer(mode="wrap")
    def _dump_a_table(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        renamed = {"path": "table"} if isinstance(self.path, MemoryTable) else {}
        return {renamed.get(key, key): value for key, value in dump(self).items()}

    @field_validator("missing", mode="before")
    @classmethod
    def _accept_one_marker(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float | str) else value


class ResponseSettings(Settings):
    """A table of shear response, spaced logarithmically in signal-to-noise and size ratio."""

    table: FilePath = Field(
        description="A .npy or text file: a row for each S/N step, a column for each size step. "
        "The steps are logarithmic. There is no interpolation, and values outside the "
        "ranges take the edge entry. It may take 64 MiB."
    )
    snr: str = Field(description="The column or expression that gives signal-to-noise.")
    size_ratio: str = Field(description="The column or expression that gives size over PSF size.")
    snr_range: tuple[FiniteFloat, FiniteFloat] = Field(
        default=(10.0, 300.0), description="The table's outer edges in signal-to-noise."
    )
    size_ratio_range: tuple[FiniteFloat, FiniteFloat] = Field(
        default=(0.5, 5.0), description="The table's outer edges in size ratio."
    )

    @field_validator("snr_range", "size_ratio_range")
    @classmethod
    def _check_range(cls, edges: tuple[float, float]) -> tuple[float, float]:
        if not 0 < edges[0] < edges[1]:
            raise ValueError("give two positive numbers, the smaller first")
        return edges


class CatalogSettings(TableSettings):
    """A table of galaxies: its photometry, identifiers and weights.

    Its arguments are the configuration's keys for any table and for any catalogue.
    """

    bands: list[str] = Field(min_length=1, max_length=MAX_BANDS, description="The bands to use.")
    flux: BandColumns = Field(default=None, description=f"Fluxes: {_FORMS}")
    flux_err: BandColumns = Field(default=None, description="One-sigma errors of `flux`.")
    flux_var: BandColumns = Field(default=None, description="Variances of `flux`.")
    flux_ivar: BandColumns = Field(default=None, description="Inverse variances of `flux`.")
    mag: BandColumns = Field(default=None, description=f"AB magnitudes: {_FORMS}")
    mag_err: BandColumns = Field(
        default=None, description="Errors of `mag`; at magnitude 99, the one-sigma limit."
    )
    depth: dict[str, Annotated[float, Field(gt=5, lt=40)]] | None = Field(
        default=None,
        description="In place of `mag_err`: each band's 5-sigma limiting magnitude, which gives "
        "all galaxies one flux error.",
    )
    mag_limit: BandColumns = Field(
        default=None,
        description="One-sigma limiting magnitudes, used where `mag` is 99: KiDS's MAG_LIM_{band}.",
    )
    softening: dict[str, Annotated[float, Field(gt=0, lt=1e-5)]] | None = Field(
        default=None,
        description="If `mag` holds luptitudes, each band's b in maggies: 1.4e-10 for SDSS u. "
        "Read as plain magnitudes, they overstate a flux f by a fraction (b/f)².",
    )
    nan_means: Literal["unobserved", "undetected"] = Field(
        default="unobserved",
        description="A NaN flux or magnitude is left out if `unobserved`. If `undetected`, it is "
        "a flux of 0 with the band's typical error.",
    )
    vector_bands: list[str] | None = Field(
        default=None, description="The bands in a vector column, in order, if not just `bands`."
    )
    zero_point: FiniteFloat | None = Field(
        default=None,
        gt=-100,
        lt=100,
        description="The AB magnitude of a flux of 1: 31.4 for nJy, 22.5 for nanomaggies. "
        "Defaults to the columns' unit in the file, if any. Magnitudes need none.",
    )
    check_photometry: bool = Field(
        default=True,
        description="Refuse fluxes that look like magnitudes, the reverse, and unsuitable units.",
    )
    id: str | None = Field(default=None, description="The column of identifiers.")
    weight: str | None = Field(default=None, description="A column or expression of weights.")
    response: str | ResponseSettings | None = Field(
        default=None,
        description="Shear response, which multiplies the weight: a column, expression or table.",
    )
    ebv: str | None = Field(default=None, description="The column of Galactic E(B-V).")
    extinction: dict[str, FiniteFloat] | None = Field(
        default=None, description="A / E(B-V) for each band, used with `ebv`."
    )

    @property
    def value_key(self) -> str:
        """``"flux"`` or ``"mag"``, whichever is set."""
        return "flux" if self.flux is not None else "mag"

    @property
    def error_key(self) -> str:
        """The key that gives the errors, such as ``"flux_ivar"`` or ``"depth"``."""
        return next(key for key in ERROR_KEYS_OF[self.value_key] if getattr(self, key) is not None)

    @field_validator("response", mode="before")
    @classmethod
    def _read_response_table(cls, value: Any) -> Any:
        # Left to the union, a fault in the mapping would also be reported as "not a string".
        return ResponseSettings.model_validate(value) if isinstance(value, Mapping) else value

    @field_validator("bands", "vector_bands")
    @classmethod
    def _refuse_repeated_bands(cls, bands: list[str] | None) -> list[str] | None:
        if bands and len(set(bands)) < len(bands):
            raise ValueError(f'band "{max(bands, key=bands.count)}" is listed more than once')
        return bands

    @field_validator(*_BY_BAND)
    @classmethod
    def _spell_as_bands(cls, given: Any, info: ValidationInfo) -> Any:
        bands = info.data.get("bands", [])
        if given is None:
            return None
        spellings = {spelt_as(given, band): band for band in bands}
        names = [spellings.get(name, name) for name in given]
        return dict(zip(names, given.values(), strict=True)) if isinstance(given, dict) else names

    @model_validator(mode="after")
    def _check_photometry_keys(self) -> Self:
        if (self.flux is None) == (self.mag is None):
            raise ValueError("set exactly one of flux and mag")
        allowed = ERROR_KEYS_OF[self.value_key]
        given = [key for key in ERROR_KEYS if getattr(self, key) is not None]
        if len(given) != 1 or given[0] not in allowed:
            raise ValueError(
                f"{self.value_key} needs its errors in one key, {' or '.join(allowed)}; "
                f"found {' and '.join(given) or 'none'}"
            )
        for key in (self.value_key, self.error_key, "mag_limit"):
            columns = getattr(self, key)
            if isinstance(columns, list) and len(columns) != len(self.bands):
                raise ValueError(f"{key} lists {len(columns)} columns for {len(self.bands)} bands")
        return self

    @model_validator(mode="after")
    def _check_band_tables(self) -> Self:
        if (self.ebv is None) != (self.extinction is None):
            raise ValueError("ebv and extinction go together: set both or neither")
        if self.softening is not None and self.mag is None:
            raise ValueError("softening is for luptitudes, named under mag")
        if self.mag_limit is not None and self.mag_err is None:
            raise ValueError("mag_limit goes with mag and mag_err")
        for key in _BY_BAND:
            known = getattr(self, key)
            for band in self.bands:
                if known is not None and band not in known:
                    raise ValueError(f'{key} lacks band "{band}".{did_you_mean(band, known)}')
        return self
