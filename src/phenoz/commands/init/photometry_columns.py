"""Finding the fluxes or magnitudes among a file's columns.

A survey's are found by its conventions, and others are paired with their errors by name. Pairs
whose names differ only in a band make a set, and its values tell fluxes from magnitudes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import Catalog, CatalogSettings
from phenoz.catalog.fluxes import NON_DETECTION, BandSample, find_fluxes, find_magnitudes, to_flux
from phenoz.catalog.units import MAGNITUDE, column_size, rescaled
from phenoz.commands.init.conventions import (
    TABLE,
    WORD,
    WORDS,
    SurveyPhotometry,
    filter_of,
    squashed,
    wavelength,
)
from phenoz.commands.init.preview import Preview
from phenoz.config.loading import EDIT_ME
from phenoz.photometry import spelt_as

MAX_BAND_WORDS = 4
#: Stands for errors that a file lacks, while its magnitudes are judged.
NOMINAL_ERROR = 0.1
#: A band is left out if it is measured less than this often, relative to the fullest band.
MIN_COVERAGE = 0.5
MARKER_SHARE, MIN_MARKERS = 0.005, 10


@dataclass(frozen=True)
class ColumnPair:
    """A column, those of its errors and limits if it has any, and the errors' key as a flux."""

    value: str
    error: str = ""
    error_key: str = "flux_err"
    limit: str = ""


@dataclass(frozen=True)
class BandValues:
    """One band's sampled values. `element` is its place in a vector column."""

    pair: ColumnPair
    value: FloatArray
    error: FloatArray
    limit: FloatArray | None = None
    element: int | None = None

    @property
    def measured(self) -> BandSample:
        """The rows that are measurements, whether these are fluxes or magnitudes."""
        return BandSample.from_columns(self.pair.value, self.value, self.error, ())


@dataclass(frozen=True)
class BandSet:
    """Bands measured in one way. `left_out` gives the reason for each that is not used."""

    bands: dict[str, BandValues]
    is_mag: bool
    left_out: dict[str, str]
    known_as: SurveyPhotometry | None = None

    @property
    def first(self) -> BandValues:
        """The bluest band."""
        return next(iter(self.bands.values()))

    @property
    def error_key(self) -> str:
        """The setting that names the errors."""
        return "mag_err" if self.is_mag else self.first.pair.error_key

    @property
    def is_vector(self) -> bool:
        """Whether one column holds every band, so that the file does not name them."""
        return self.first.element is not None

    @property
    def columns(self) -> dict[str, Any]:
        """The settings that name the values, the errors and any limits."""
        pairs = [band.pair for band in self.bands.values()]
        names = zip(*((pair.value, pair.error, pair.limit) for pair in pairs), strict=True)
        keys = "mag" if self.is_mag else "flux", self.error_key, "mag_limit"
        found: dict[str, Any] = {
            key: each[0] if self.is_vector else _as_pattern(each, list(self.bands))
            for key, each in zip(keys, names, strict=True)
            if all(each)
        }
        return found if len(found) > 1 else found | {"depth": dict.fromkeys(self.bands, EDIT_ME)}

    @property
    def description(self) -> str:
        """The values' pattern, or their first column."""
        values = next(iter(self.columns.values()))
        return values if isinstance(values, str) else values[0]

    def only(self, names: Sequence[str]) -> Self:
        """Return some of the bands."""
        return replace(self, bands={name: self.bands[name] for name in names}, left_out={})

    def fluxes(self) -> FloatArray:
        """Return the fluxes, NaN where not measured, with shape (bands, rows)."""
        convert = partial(to_flux, error_key=self.error_key, missing=())
        return np.array([convert(b.value, b.error, limit=b.limit)[0] for b in self.bands.values()])

    def observed(self) -> FloatArray:
        """Return 1 where a band is measured and 0 where not, with shape (bands, rows)."""
        return np.isfinite(self.fluxes()) * 1.0

    def markers(self) -> list[float]:
        """Return round values, at either end of a band's range, that would pass as measured."""
        markers = set()
        for band, observed in zip(self.bands.values(), self.observed(), strict=True):
            values = band.value[observed > 0]
            values = values[values < NON_DETECTION[0]] if self.is_mag else values
            for end in (values.min(), values.max()) if len(values) else ():
                count, others = np.sum(values == end), values[values != end]
                common = count >= max(MIN_MARKERS, MARKER_SHARE * len(values))
                alone = len(np.unique(others)) > len(others) / 10  # Not a coarse rounding.
                if end and end == round(end) and common and alone:
                    markers.add(float(end))
        return sorted(markers)

    def open(self, preview: Preview, **more: Any) -> Catalog:
        """Open the file as a run would, which is left to refuse a unit of the wrong kind."""
        given = {"path": preview.table.settings.path, **preview.layout, **self.columns, **more}
        given["check_photometry"] = False
        if self.is_vector:
            width = preview.values(self.description).shape[1]
            given["vector_bands"] = list(map(str, range(width)))
        bands = [name if b.element is None else str(b.element) for name, b in self.bands.items()]
        return Catalog.open(CatalogSettings(bands=bands, **given), key=preview.name)


def find_photometry(preview: Preview, *, errors: bool = True) -> list[BandSet]:
    """Return every set of two or more bands, the likeliest first: with `errors`, or magnitudes."""
    bare = [ColumnPair(name) for name in preview.columns if not WORDS["derived"].search(name)]
    pairs = find_pairs(preview.columns) if errors else bare
    known = preview.conventions.photometry
    series = [_survey_series(preview.columns, each) for each in known] + _find_series(pairs)
    vectors = [pair for pair in pairs if _may_hold_bands(pair)]
    used = [*vectors, *(pair for each in series for pair in each.values())]
    preview.load([name for pair in used for name in (pair.value, pair.error, pair.limit) if name])
    sets = [_scalar_bands(preview, each) for each in series]
    sets += [_vector_bands(preview, pair) for pair in vectors]
    judged = [_judged(bands, entry) for bands, entry in zip_longest(sets, known) if len(bands) > 1]
    usable = [each for each in judged if each and (errors or each.is_mag)]
    distinct: dict[str, BandSet] = {}
    for each in sorted(usable, key=_merit, reverse=True):
        values = {band.pair.value for band in each.bands.values()}
        if not any(values <= {b.pair.value for b in o.bands.values()} for o in distinct.values()):
            distinct.setdefault(each.description, each)
    return list(distinct.values())


def find_pairs(columns: Sequence[str]) -> list[ColumnPair]:
    """Return the columns that have errors, in the file's order."""
    exact = {squashed(name): name for name in columns}
    any_case = {text.lower(): name for text, name in exact.items()}
    ranked: dict[str, list[tuple[int, bool, ColumnPair]]] = defaultdict(list)
    for error in (name for name in columns if not WORDS["derived"].search(name)):
        for rank, text, key in _possible_values(squashed(error)):
            value = exact.get(text) or any_case.get(text.lower())
            if value is not None and value != error:
                ranked[value].append((rank, key != "flux_err", ColumnPair(value, error, key)))
                if value.lower() != "z":  # Which may be the redshift, and e_z belong to f_z.
                    break
    return [min(ranked[name], key=lambda each: each[:2])[2] for name in columns if name in ranked]


def _possible_values(error: str) -> Iterator[tuple[int, str, str]]:
    """Yield the name without its mark, and then with the mark standing for flux or magnitude."""
    for rank, replacement in enumerate(("", "flux", "mag", "f", "m")):
        for key in ("flux_ivar", "flux_var", "flux_err"):
            for match in WORDS[key].finditer(error):
                yield rank, error[: match.start()] + replacement + error[match.end() :], key


def _survey_series(columns: Sequence[str], known: SurveyPhotometry) -> dict[str, ColumnPair]:
    """Return a survey's pairs in the file, by band."""
    pattern = f"({known.band})".join(map(re.escape, known.value.split("{band}")))
    series = {}
    for match in filter(None, (re.fullmatch(pattern, name, re.IGNORECASE) for name in columns)):
        band = match[1]
        error, limit = (spelt_as(columns, n.format(band=band)) for n in (known.error, known.limit))
        if filter_of(band, strict=True) and error in columns:
            series[band] = ColumnPair(match[0], error, known.error_key, limit * (limit in columns))
    return _blue_to_red(series)


def _find_series(pairs: Sequence[ColumnPair]) -> list[dict[str, ColumnPair]]:
    """Group pairs whose names differ in one part, by that part: from blue to red, if bands."""
    groups: dict[tuple[str, str, str], dict[str, ColumnPair]] = defaultdict(dict)
    for pair in pairs:
        for start, stop in _parts(pair.value):
            pattern = pair.value[:start], pair.value[stop:], pair.error_key
            groups[pattern][pair.value[start:stop]] = pair
    series = [bands for group in groups.values() if len(bands := _one_a_filter(group)) > 1]
    unnamed = [
        {part: pair for part, pair in group.items() if _may_hold_bands(pair)}
        for group in groups.values()
    ]
    return series or [group for group in unnamed if len(group) > 2]


def _may_hold_bands(pair: ColumnPair) -> bool:
    """Return whether columns that differ from this one, or its elements, may be unnamed bands."""
    in_one_filter = any(map(filter_of, WORD.findall(pair.value.lower())))
    photometric = pair.error and WORDS["photometric"].search(pair.value)
    return bool(photometric and not in_one_filter and not WORDS["aperture"].search(pair.value))


def _parts(name: str) -> Iterator[tuple[int, int]]:
    """Yield each span that could be a band: g in flux_g and in gmag, HSC_g in HSC_g_FLUX."""
    words = list(WORD.finditer(name))
    for place, word in enumerate(words):
        yield word.span()
        if glued := WORDS["glued_band"].fullmatch(word[0]):
            start, stop = glued.span(1 if glued[1] else 2)
            yield word.start() + start, word.start() + stop
        for last in words[place + 1 : place + MAX_BAND_WORDS]:
            if not WORDS["not_a_band"].search(name[word.start() : last.end()]):
                yield word.start(), last.end()


def _one_a_filter(group: dict[str, ColumnPair]) -> dict[str, ColumnPair]:
    """Keep the filters, but not a second measurement in one, such as flux_deep_g by flux_g."""
    parts: dict[str | None, str] = {}
    for part in sorted(group, key=lambda part: not WORD.fullmatch(part)):
        parts.setdefault(filter_of(part), part)
    return _blue_to_red({part: group[part] for name, part in parts.items() if name})


def _blue_to_red(series: dict[str, ColumnPair]) -> dict[str, ColumnPair]:
    """Put the bands in order, under short names."""
    parts = sorted(series, key=wavelength)
    return {WORDS["needless"].sub("", part): series[part] for part in parts}


def _as_pattern(names: Sequence[str], bands: Sequence[str]) -> str | list[str]:
    """Return the pattern that gives each band's column, or else the columns."""
    first, band = names[0], bands[0]
    for start in range(len(first)):
        pattern = first[:start] + "{band}" + first[start + len(band) :]
        if [pattern.replace("{band}", each) for each in bands] == list(names):
            return pattern
    return list(names)


def _scalar_bands(preview: Preview, series: dict[str, ColumnPair]) -> dict[str, BandValues]:
    bands = {name: _sampled(preview, pair) for name, pair in series.items()}
    return {name: band for name, band in bands.items() if band.value.ndim == band.error.ndim == 1}


def _vector_bands(preview: Preview, pair: ColumnPair) -> dict[str, BandValues]:
    whole = _sampled(preview, pair)
    if whole.value.ndim != 2 or whole.value.shape != whole.error.shape:
        return {}
    elements = enumerate(zip(whole.value.T, whole.error.T, strict=True))
    return {f"b{n}": BandValues(pair, value, error, element=n) for n, (value, error) in elements}


def _sampled(preview: Preview, pair: ColumnPair) -> BandValues:
    def read(name: str) -> FloatArray:
        size = column_size(preview.table, name, MAGNITUDE, key="init", remedy=None)
        return rescaled(preview.numbers(name), size)

    value = read(pair.value)
    error = read(pair.error) if pair.error else np.full(value.shape, NOMINAL_ERROR)
    return BandValues(pair, value, error, read(pair.limit) if pair.limit else None)


def _judged(bands: dict[str, BandValues], known_as: SurveyPhotometry | None) -> BandSet | None:
    """Tell magnitudes from fluxes, and leave out the bands that are nearly empty or neither."""
    filled = {name: band for name, band in bands.items() if len(band.measured.value)}
    in_range = {name: band for name, band in filled.items() if not find_fluxes([band.measured])}
    is_mag = 2 * len(in_range) > len(filled) and bool(
        find_magnitudes([band.measured for band in in_range.values()])
    )
    photometry = BandSet(bands, is_mag, {}, known_as)
    if photometry.is_vector:
        return photometry if filled else None
    coverage = dict(zip(bands, photometry.observed().mean(axis=1), strict=True))
    left_out = {name: "not magnitudes" for name in filled if is_mag and name not in in_range}
    for name, share in coverage.items():
        if not share or share < MIN_COVERAGE * max(coverage.values()):
            left_out[name] = f"measured in {share:.0%} of rows"
    kept = {name: band for name, band in bands.items() if name not in left_out}
    return BandSet(kept, is_mag, left_out, known_as) if len(kept) > 1 else None


def _merit(photometry: BandSet) -> tuple[Any, ...]:
    name, bands = photometry.first.pair.value, photometry.bands
    rank = -photometry.known_as.rank if photometry.known_as else -np.inf
    preferred = [bool(re.search(pattern, name, re.IGNORECASE)) for pattern in TABLE["preferred"]]
    brevity = -len(name), -sum(map(len, bands))
    return not WORDS["unsuited"].search(name), rank, len(bands), preferred, brevity
