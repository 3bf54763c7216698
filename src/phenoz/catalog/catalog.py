"""A table of galaxies, handed out as fluxes, errors and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, row_blocks
from phenoz.catalog.bands import (
    BandColumn,
    declared_zero_points,
    find_band_columns,
    find_zero_points,
    limits_in_errors,
    refuse_flux_units,
    refuse_lookalikes,
    refuse_shared_columns,
)
from phenoz.catalog.columns import Array, Columns, as_numbers, join, with_every_digit
from phenoz.catalog.expression import Expression
from phenoz.catalog.fluxes import BandSample, find_fluxes, find_magnitudes, to_flux
from phenoz.catalog.galaxies import Galaxies, Kind, RowCounts
from phenoz.catalog.settings import CatalogSettings, ResponseSettings
from phenoz.catalog.shear_response import ResponseTable
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS, Chunk, Table
from phenoz.catalog.units import MAGNITUDE, rescaled, term_size
from phenoz.catalog.weights import NegativeMarkers
from phenoz.errors import InputError, Problems
from phenoz.photometry import ZERO_POINT, flux_ratio
from phenoz.seeds import lowest_ranks

_SAMPLE_WINDOWS = 4
_SAMPLE_WINDOW_ROWS = 5_000
_SAMPLE_REACH = 1_000_000
_CACHED_ROWS = 1 << 15  # few enough for the passes over them to stay in the processor's cache
_POSSIBLE_EBV = (-1.0, 90.0)
_WEIGHTS = ("weight", "response")


@dataclass(frozen=True)
class FurtherColumn:
    """A column to read beside a catalogue's photometry.

    Attributes
    ----------
    text
        Its name, or an expression.
    key
        What messages call it.
    numeric
        Whether it is read as float64, with NaN where absent. Otherwise it keeps its own type.
    """

    text: str
    key: str
    numeric: bool = False


FurtherColumns = Mapping[str, FurtherColumn | tuple[FurtherColumn | None, ...] | None]


@dataclass(frozen=True, eq=False)
class Catalog:
    """A checked catalogue. `Catalog.open` makes one.

    It can be pickled, and read from many threads at once.

    Attributes
    ----------
    table
        Its rows, as they are stored.
    settings
        Which columns hold what.

    Notes
    -----
    **Bands.** There may be up to 256. Their names match in any letter case, and an exact match
    comes first, so y and Y can be two bands.

    **Zero points.** Magnitudes, and fluxes of known zero point, become fluxes at zero point 30.
    Other fluxes are left as they are. A run refuses a known zero point for the wide sample but not
    for the injections, or the reverse. The injections take the wide sample's `zero_point`, and are
    refused if their file declares another unit; ``zero_point: null`` makes them use that unit.

    **Units.** Letter case, plurals and common spellings do not matter, so ``NJY``, ``km/sec`` and
    ``arc min`` are understood. A label that names no unit, such as ``redshift``, is ignored. Fluxes
    may be in any multiple of the jansky or the maggy. Magnitudes, their errors and limits, and
    E(B-V) may be in multiples such as mmag, but not Vega or ST magnitudes. A flux's error must have
    the flux's unit, and all of a catalogue's files must agree. Positions may be in any angle, or in
    hours. An expression is never converted, so ``1 * ebv`` overrules a refused unit, and ``ra *
    15`` reads hours that the file does not declare. Whether fluxes look like magnitudes is judged
    from up to 20,000 fixed rows of the first million.

    **Non-detections.** A magnitude from 90 to 100 is a flux of 0, if it has a one-sigma limit
    between 10 and 40, whose flux becomes the error. The limit comes from `mag_limit` or `depth`.
    Without those it comes from the error column, as in BPZ's and RAIL's files, provided that most
    of the band's non-detections have a limit there. With ``nan_means: undetected``, the error is
    the band's median, and a row with no measured band is still dropped.

    **Unobserved bands.** These values leave a band out:

    - a magnitude of 99 without a limit, of 0 or less, or of 100 or more;
    - a magnitude error of 99 or 999;
    - a NaN, infinite, empty or masked value, or a flux of -99, -99.9, -999, -9999 and the like;
    - an error of 99, 999 or 9999 beside a flux of 0 or of the same value;
    - an error that is zero, negative, under 1e-38, or under 1e-12 of the flux;
    - a value listed under `missing`, which is compared with the value as it is stored.

    **Weights.** A negative weight or response keeps its sign, in the sums by cell and in the
    assignments. A cell whose sum is negative counts as empty. A negative value is instead a marker,
    whose row is dropped, in any of three cases. To find these, the columns are read in full when
    the catalogue is opened.

    - It is whole, or like -9.99, and is not just one step of a rounded column.
    - In a continuous or rounded column, it occurs over three times as often as the values next to
      it, and beyond chance.
    - It repeats, and is over three times as large as any positive value, or the positive values are
      all the same.

    A catalogue is refused if a minority of its rows stands far above the others, by a factor of 32
    to 64 or more, and holds over 5% of the weight, as a fill value of 1e20 would.

    **IDs.** The wide sample's IDs are compared through a temporary file of 8 bytes a row, so memory
    does not grow with their number.

    Examples
    --------
    >>> columns = {"bands": ["g", "r"], "flux": "f_{band}", "flux_err": "e_{band}"}
    >>> catalog = Catalog.open(CatalogSettings(path="wide.fits", **columns), key="wide")
    >>> for chunk in catalog.table.chunks(1_000_000):
    ...     galaxies = catalog.read(chunk)
    """

    table: Table
    settings: CatalogSettings
    _values: list[BandColumn]
    _errors: list[BandColumn]
    _limits: list[BandColumn]
    _zero_points: list[float] | None
    _terms: dict[str, Expression]
    _columns: FurtherColumns
    _further: dict[FurtherColumn, Expression]
    _response: ResponseTable | None
    _ebv_size: float
    _markers: NegativeMarkers
    _undetected_errors: FloatArray | None = None

    @classmethod
    def open(cls, settings: CatalogSettings, *, key: str) -> "Catalog":
        """Check every column in every file, and a sample of rows, listing all that is wrong.

        The columns of the weight and the response are read in full, to find their markers.

        Parameters
        ----------
        settings
            Where the catalogue is, and which columns hold what.
        key
            What messages call it: its section of the configuration, such as ``"wide"``.

        Returns
        -------
        Catalog
            Ready to `read`.
        """
        return cls.from_table(Table.open(settings, key=key), settings)

    @classmethod
    def from_table(
        cls, table: Table, settings: CatalogSettings, columns: FurtherColumns = MappingProxyType({})
    ) -> "Catalog":
        """Do as `open`, on a table that is open already.

        Parameters
        ----------
        table
            Opened with the same `settings`.
        settings
            Which columns hold what.
        columns
            What `read_as` is to read too, by the name of the field of `Galaxies` that takes it.

        Returns
        -------
        Catalog
            Ready to `read`.
        """
        key = table.key
        problems = Problems()
        terms, extras, response = {}, {}, None
        with problems.collecting():
            values = find_band_columns(table, settings, settings.value_key)
        with problems.collecting():
            errors = find_band_columns(table, settings, settings.error_key)
        with problems.collecting():
            limits = find_band_columns(table, settings, "mag_limit") if settings.mag_limit else []
        for name, text in _term_texts(settings).items():
            with problems.collecting():
                terms[name] = table.expression(text, key=f"{key}.{name}")
        for column in _listed(columns):
            with problems.collecting():
                extras[column] = table.expression(column.text, key=column.key)
        if isinstance(settings.response, ResponseSettings):
            with problems.collecting():
                response = ResponseTable.load(settings.response, key=f"{key}.response")
        problems.raise_any()

        refuse_shared_columns(table, values, errors)
        refuse_lookalikes(table, values, extras.values())
        if settings.flux and settings.check_photometry:
            refuse_flux_units(table, settings, values, errors)
        zero_points = find_zero_points(table, settings, values) if settings.flux else None
        ebv_size = (
            term_size(table, settings.ebv, MAGNITUDE, key=f"{key}.ebv") if settings.ebv else 1
        )
        catalog = cls(
            table,
            settings,
            values,
            errors,
            limits,
            zero_points,
            terms,
            dict(columns),
            extras,
            response,
            ebv_size,
            NegativeMarkers.find(table, [terms[name] for name in _WEIGHTS if name in terms]),
        )
        sample = catalog._check_sample()
        if settings.mag_err and not limits:
            catalog = replace(catalog, _limits=limits_in_errors(values, errors, sample))
        if settings.nan_means == "undetected":
            return replace(catalog, _undetected_errors=catalog._typical_errors())
        return catalog

    @property
    def bands(self) -> list[str]:
        """The names of the bands, in the order of the columns of `Galaxies.flux`."""
        return list(self.settings.bands)

    @property
    def photometry_columns(self) -> list[str]:
        """The columns that hold the fluxes or magnitudes, and their errors."""
        return [column.name for column in (*self._values, *self._errors, *self._limits)]

    @property
    def zero_point(self) -> float | None:
        """The zero point of the fluxes handed out; None if they are in undeclared units."""
        return ZERO_POINT if self.settings.mag or self._zero_points else None

    @property
    def overruled_zero_points(self) -> set[float]:
        """The zero points that the files declare, and that the settings replace."""
        given = self.settings.zero_point if self.settings.flux else None
        return set() if given is None else declared_zero_points(self.table, self._values) - {given}

    def fingerprint(self) -> str:
        """Return a digest of everything read from disk: the table and the response table."""
        response = "" if self._response is None else self._response.fingerprint()
        return self.table.fingerprint() + response

    def read(self, chunk: Chunk) -> Galaxies:
        """Return the usable galaxies of a `chunk` of the table, with a count of the others."""
        return self._read(Galaxies, chunk, {})

    def read_as(self, kind: type[Kind], chunk: Chunk, among: BoolArray | None = None) -> Kind:
        """Read a chunk with its further columns.

        Parameters
        ----------
        kind
            A class of `Galaxies` that has fields for those columns.
        chunk
            The rows to read.
        among
            Shape (rows,): if given, the rows that it does not mark count as not selected.

        Returns
        -------
        Galaxies
            Of that `kind`.
        """
        return self._read(kind, chunk, self._columns, among)

    def without(self, *fields: str) -> "Catalog":
        """Return a copy that does not read these `fields`. Each is ``id`` or a further column."""
        terms = {name: term for name, term in self._terms.items() if name not in fields}
        columns = {name: each for name, each in self._columns.items() if name not in fields}
        further = {column: self._further[column] for column in _listed(columns)}
        return replace(self, _terms=terms, _columns=columns, _further=further)

    def read_all(self) -> Galaxies:
        """Return every usable galaxy. Memory follows the size of the catalogue."""
        return Galaxies.concatenate(map(self.read, self.table.chunks(WHOLE_TABLE_CHUNK_ROWS)))

    def sample(self, size: int, seed: int) -> Galaxies:
        """Read a fair sample of the usable galaxies, in memory that does not follow their number.

        Parameters
        ----------
        size
            The most galaxies to keep.
        seed
            Fixes the choice, which is that of a run with this seed.

        Returns
        -------
        Galaxies
            In the catalogue's order, with the counts of all its rows.
        """
        kept: list[Galaxies] = []
        for chunk in self.table.chunks(WHOLE_TABLE_CHUNK_ROWS):
            galaxies = Galaxies.concatenate([*kept, self.read(chunk)])
            kept = [galaxies.take(lowest_ranks(galaxies.row, size, seed))]
        return kept[0]

    def _read(
        self,
        kind: type[Kind],
        chunk: Chunk,
        further: FurtherColumns,
        among: BoolArray | None = None,
    ) -> Kind:
        rows, columns = self._read_selected(chunk, among)
        flux, flux_err = self._photometry(columns, len(rows))
        weight, marked = self._weight(columns, len(rows))
        galaxies = kind(
            row=rows,
            flux=flux,
            flux_err=flux_err,
            weight=weight,
            id=self._identifiers(columns),
            **{name: self._further_values(each, columns) for name, each in further.items()},
            counts=RowCounts(len(chunk), {"not_selected": len(chunk) - len(rows)}),
        )
        if "ebv" in self._terms:
            ebv = rescaled(self._numbers("ebv", columns), self._ebv_size)
            galaxies = self._deredden(galaxies, ebv)
        unobserved = np.logical_and.reduce([np.isnan(band) for band in galaxies.flux.T])
        galaxies = galaxies.drop(unobserved, "no_usable_band")
        galaxies = galaxies.drop(~np.isfinite(galaxies.weight), "non_finite_weight")
        return galaxies.drop(np.isin(galaxies.row, rows[marked]), "negative_weight")

    def _further_values(
        self, column: FurtherColumn | tuple[FurtherColumn | None, ...] | None, columns: Columns
    ) -> Any:
        if isinstance(column, tuple):
            return tuple(self._further_values(each, columns) for each in column)
        if column is None:
            return None
        values = self.table.evaluate(self._further[column], columns)
        return as_numbers(values, what=column.key) if column.numeric else values

    def _read_selected(
        self, chunk: Chunk, among: BoolArray | None = None
    ) -> tuple[IntArray, Columns]:
        terms = [term for name, term in self._terms.items() if name != "select"]
        names = self.photometry_columns
        names += [name for term in (*terms, *self._further.values()) for name in term.columns]
        return self.table.read_rows(chunk, names, self._terms.get("select"), among)

    def _photometry(self, columns: Columns, n_rows: int) -> tuple[FloatArray, FloatArray]:
        flux, flux_err = (np.empty((n_rows, len(self._values))) for _ in range(2))
        scales = flux_ratio(
            ZERO_POINT - np.array(self._zero_points or [ZERO_POINT] * flux.shape[1])
        )
        for rows in row_blocks(n_rows, _CACHED_ROWS):
            block = {name: values[rows] for name, values in columns.items()}
            for band, (value, error) in enumerate(zip(self._values, self._errors, strict=True)):
                converted = to_flux(
                    value.extract(block),
                    error.extract(block),
                    error_key=self.settings.error_key,
                    missing=self.settings.missing,
                    softening=(self.settings.softening or {}).get(self.settings.bands[band]),
                    limit=self._limits[band].extract(block) if self._limits else None,
                )
                np.multiply(converted[0], scales[band], out=flux[rows, band])
                np.multiply(converted[1], scales[band], out=flux_err[rows, band])
            if self._undetected_errors is not None:
                blank = np.column_stack([np.isnan(value.extract(block)) for value in self._values])
                blank &= np.isfinite(flux[rows]).any(axis=1, keepdims=True)  # Else it is no object.
                np.copyto(flux[rows], 0.0, where=blank)
                np.copyto(flux_err[rows], self._undetected_errors, where=blank)
        return flux, flux_err

    def _typical_errors(self) -> FloatArray:
        """Return each band's median error in fixed rows, so that no chunk or cut changes it."""
        windows = sample_windows(self.table.n_rows)
        parts = (self.table.read(window, self.photometry_columns) for window in windows)
        errors = np.concatenate(
            [
                self._photometry(part, len(each))[1]
                for part, each in zip(parts, windows, strict=True)
            ]
        )
        for band, error in zip(self.bands, errors.T, strict=True):
            if np.isnan(error).all():
                raise InputError(
                    f"band {band} has no measurement in {len(error):,} sampled rows, so it has no "
                    "typical error to give its non-detections. Take it out of the bands.",
                    key=f"{self.table.key}.nan_means",
                )
        return np.nanmedian(errors, axis=0)

    def _deredden(self, galaxies: Kind, ebv: FloatArray) -> Kind:
        """Brighten freshly read fluxes and errors in place, and drop rows of unknown E(B-V)."""
        known = (ebv > _POSSIBLE_EBV[0]) & (ebv < _POSSIBLE_EBV[1])
        coefficients = [(self.settings.extinction or {})[band] for band in self.bands]
        scale = flux_ratio(np.outer(np.where(known, ebv, 0), coefficients))
        galaxies.flux[...] *= scale
        galaxies.flux_err[...] *= scale
        return galaxies.drop(~known, "missing_ebv")

    def _weight(self, columns: Columns, n_rows: int) -> tuple[FloatArray, BoolArray]:
        """Return weight times response, and where either is a negative marker."""
        factors: list[FloatArray] = [np.ones(n_rows)]
        marked = np.zeros(n_rows, dtype=bool)
        for name in (name for name in _WEIGHTS if name in self._terms):
            factors.append(self._numbers(name, columns))
            marked |= self._markers.rows(self._terms[name], factors[-1], columns)
        if self._response is not None:
            snr = self._numbers("response.snr", columns)
            size_ratio = self._numbers("response.size_ratio", columns)
            factors.append(self._response.look_up(snr, size_ratio))
        with np.errstate(all="ignore"):
            return reduce(np.multiply, factors), marked

    def _numbers(self, name: str, columns: Columns) -> FloatArray:
        term = self._terms[name]
        values = _one_a_row(term, self.table.evaluate(term, columns))
        return as_numbers(values, what=f'{term.key}: "{term.text}"')

    def _identifiers(self, columns: Columns) -> Array | None:
        term = self._terms.get("id")
        if term is None:
            return None
        ids = columns[term.columns[0]] if term.is_column else term.evaluate(columns)
        if ids.dtype.kind == "f" and np.any(np.abs(ids) > 2.0 ** (np.finfo(ids.dtype).nmant + 1)):
            raise InputError(
                f'"{term.text}" holds identifiers as floating-point numbers, which have lost '
                "their last digits. Save them again from the source, as integers or text.",
                key=term.key,
            )
        return _one_a_row(term, with_every_digit(ids))

    def _check_sample(self) -> Columns:
        """Return fixed rows, having sought faults that the names of the columns do not show."""
        parts = [self._read_selected(window)[1] for window in sample_windows(self.table.n_rows)]
        what = f"{self.table.key}: a column"
        columns = {name: join([part[name] for part in parts], what=what) for name in parts[0]}

        problems = Problems()
        for column in (*self._values, *self._errors, *self._limits):
            with problems.collecting():
                column.extract(columns)
        for name in sorted(self._terms.keys() - {"select", "id"}):
            with problems.collecting():
                self._numbers(name, columns)
        for term in self._further.values():
            with problems.collecting():
                term.evaluate(columns)
        with problems.collecting():
            self._identifiers(columns)
        problems.raise_any()
        if self.settings.check_photometry:
            self._check_kind_of_photometry(columns)
        return columns

    def _check_kind_of_photometry(self, columns: Columns) -> None:
        missing, key = self.settings.missing, self.table.key
        bands = [
            BandSample.from_columns(v.name, v.extract(columns), e.extract(columns), missing)
            for v, e in zip(self._values, self._errors, strict=True)
        ]
        if self.settings.flux:
            suspect, kind, keys = find_magnitudes(bands), "magnitudes", "mag"
        else:
            suspect, kind, keys = find_fluxes(bands), "fluxes", "flux"
        if suspect is not None:
            raise InputError(
                f"column {suspect.describe()} in "
                f"{self.settings.path}, and looks like {kind}. Name {kind} under {keys} and "
                f"{keys}_err or, if the settings are right, set {key}.check_photometry to false.",
                key=f"{key}.{self.settings.value_key}",
            )


def sample_windows(n_rows: int) -> list[Chunk]:
    """Return a few ranges of rows, spread over the start of a table of `n_rows`."""
    reach = min(n_rows, _SAMPLE_REACH)
    step = max(_SAMPLE_WINDOW_ROWS, -(-reach // _SAMPLE_WINDOWS))
    return [Chunk(n, min(n + _SAMPLE_WINDOW_ROWS, reach)) for n in range(0, reach, step)]


def _listed(columns: FurtherColumns) -> list[FurtherColumn]:
    groups = (each if isinstance(each, tuple) else (each,) for each in columns.values())
    return [column for group in groups for column in group if column is not None]


def _term_texts(settings: CatalogSettings) -> dict[str, str]:
    """Return the settings that name a column or an expression."""
    texts = {
        name: getattr(settings, name) for name in ("select", "id", "weight", "response", "ebv")
    }
    if isinstance(settings.response, ResponseSettings):
        texts["response.snr"] = settings.response.snr
        texts["response.size_ratio"] = settings.response.size_ratio
    return {name: text for name, text in texts.items() if isinstance(text, str)}


def _one_a_row(term: Expression, values: Array) -> Array:
    if values.ndim > 1:
        raise InputError(
            f'"{term.text}" is a vector column. Pick an element, as in {term.text}[0].',
            key=term.key,
        )
    return values
