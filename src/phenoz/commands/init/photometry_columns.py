"""Finding the fluxes or magnitudes among a file's columns.

Columns are paired with their errors by name. Pairs whose names differ only in a band make a set,
and its values tell fluxes from magnitudes. A file may have several sets, which are ranked.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import Catalog, CatalogSettings
from phenoz.catalog.fluxes import NON_DETECTION, BandSample, find_fluxes, find_magnitudes, to_flux
from phenoz.commands.init.preview import Preview, squashed

#: In nanometres. They only put bands in order, so one value serves every telescope.
_WAVELENGTHS = {
    **{"fuv": 153, "nuv": 227, "u": 360, "b": 440, "g": 475, "v": 545, "r": 630, "vis": 715},
    **{"i": 770, "z": 890, "y": 1000, "j": 1250, "h": 1650, "k": 2200, "ks": 2150},
    **{"w1": 3400, "w2": 4600, "w3": 12_000, "w4": 22_000},
    **{"ch1": 3550, "ch2": 4500, "ch3": 5800, "ch4": 8000},
    **{"irac1": 3550, "irac2": 4500, "irac3": 5800, "irac4": 8000},
}
_ROMAN_F = 1840
_INSTRUMENT = (
    "(?:cfh12k|cfht|decam|des|euclid|galex|hsc|irim|lsst|megacam|ps1|roman|sdss|subaru|uvista"
    "|vista|wfcam|wircam)"
)
_VARIANT = re.compile(rf"{_INSTRUMENT}?([ubgvrizyjhk])(?:\d|[+*'cp]|star|prime|{_INSTRUMENT})?")
#: Space telescopes number their filters in nanometres or, in the infrared, in tens of them.
_NUMBERED = re.compile(r"f(\d{3})(?:w2?|m|n|lp)?")
_BLUEST_IN_NANOMETRES = 218
_WEBB = ("f250m", "f277w", "f300m", "f322w2", "f335m", "f356w", "f360m", "f410m", "f430m")
_WEBB_LONG = (*_WEBB, "f444w", "f460m", "f480m")
_NARROW = re.compile(r"(?:ia|ib|nb)(\d{3,4})")


#: What marks an error's name, by the key of `CatalogSettings` that it would go under.
_MARKS = {
    "flux_ivar": re.compile("ivar|invvar", re.IGNORECASE),
    "flux_var": re.compile("variance|var|cov", re.IGNORECASE),
    "flux_err": re.compile("errors?|errs?|uncertainty|unc|sigma|sig|^e|^d|e$", re.IGNORECASE),
}
_WORD = re.compile(r"[^_.\s/]+")
_GLUED = re.compile(r"(?:mag|flux)(.+)|(.+?)(?:mag|flux)", re.IGNORECASE)
_QUANTITY = re.compile(r"flux|mag|lup|true|aper|psf|model|auto|^[fm][_.]|\d[pm]$", re.IGNORECASE)
_COLOUR = re.compile(r"colou?r|minus", re.IGNORECASE)
LOOKS_PHOTOMETRIC = re.compile(r"flux|mag|lup|^f[_\d]", re.IGNORECASE)


#: A band is left out if it is measured less than this often, relative to the fullest band.
MIN_COVERAGE = 0.5
MARKER_SHARE, MIN_MARKERS = 0.005, 10
#: Each of these, in turn, decides between sets with as many bands.
_PREFERRED = ("dered", "cmodel|bdf|pgauss|gaap", "model", "flux")
_UNSUITED = re.compile(r"true|truth|psf|(1p|1m|2p|2m)$", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnPair:
    """A column, the column of its errors, and the kind of error: a key of `_MARKS`."""

    value: str
    error: str
    error_key: str


@dataclass(frozen=True)
class BandValues:
    """One band's sampled values. `element` is its place in a vector column."""

    pair: ColumnPair
    value: FloatArray
    error: FloatArray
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
        """The settings that name the values and the errors."""
        pairs, names = [band.pair for band in self.bands.values()], list(self.bands)
        values, errors = [pair.value for pair in pairs], [pair.error for pair in pairs]
        keys = "mag" if self.is_mag else "flux", self.error_key
        if self.is_vector:
            return dict(zip(keys, (values[0], errors[0]), strict=True))
        return dict(
            zip(keys, (_as_pattern(values, names), _as_pattern(errors, names)), strict=True)
        )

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
        fluxes = [
            to_flux(band.value, band.error, error_key=self.error_key, missing=())[0]
            for band in self.bands.values()
        ]
        return np.array(fluxes)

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
        """Open the file as a run would."""
        given = {"path": preview.table.settings.path, **preview.layout, **self.columns, **more}
        if self.is_vector:
            given["vector_bands"] = [
                str(n) for n in range(preview.values(self.description).shape[1])
            ]
        bands = [name if b.element is None else str(b.element) for name, b in self.bands.items()]
        return Catalog.open(CatalogSettings(bands=bands, **given), key=preview.name)


def find_photometry(preview: Preview) -> list[BandSet]:
    """Return every set of two or more bands with errors, the likeliest first."""
    pairs = find_pairs(preview.columns)
    series = _find_series(pairs)
    vectors = [pair for pair in pairs if LOOKS_PHOTOMETRIC.search(pair.value)]
    used = [*vectors, *(pair for each in series for pair in each.values())]
    preview.load([name for pair in used for name in (pair.value, pair.error)])
    sets = [_scalar_bands(preview, each) for each in series]
    sets += [_vector_bands(preview, pair) for pair in vectors]
    usable = [each for bands in sets if len(bands) > 1 and (each := _judged(bands))]
    distinct: dict[str, BandSet] = {}
    for each in sorted(usable, key=_merit, reverse=True):
        values = {band.pair.value for band in each.bands.values()}
        if not any(values <= {b.pair.value for b in o.bands.values()} for o in distinct.values()):
            distinct[each.description] = each
    return list(distinct.values())


def find_pairs(columns: Sequence[str]) -> list[ColumnPair]:
    """Return the columns that have errors, in the file's order."""
    exact = {squashed(name): name for name in columns}
    any_case = {text.lower(): name for text, name in exact.items()}
    ranked: dict[str, list[tuple[int, bool, ColumnPair]]] = defaultdict(list)
    for error in (name for name in columns if not _COLOUR.search(name)):
        for rank, text, key in _possible_values(squashed(error)):
            value = exact.get(text) or any_case.get(text.lower())
            if value is not None and value != error:
                ranked[value].append((rank, key != "flux_err", ColumnPair(value, error, key)))
                if value.lower() != "z":  # Which may be the redshift, and e_z belong to f_z.
                    break
    return [min(ranked[name], key=lambda each: each[:2])[2] for name in columns if name in ranked]


def wavelength(band: str) -> float | None:
    """Return a band's wavelength in nanometres, or None if its name is not a filter's."""
    name = band.lower()
    if band == "F":
        return _ROMAN_F
    if name in _WAVELENGTHS:
        return _WAVELENGTHS[name]
    if match := _VARIANT.fullmatch(name):
        return _WAVELENGTHS[match[1]] + 1  # Just after the plain band.
    if match := _NUMBERED.fullmatch(name):
        number = int(match[1])
        return number * (10 if number < _BLUEST_IN_NANOMETRES or name in _WEBB_LONG else 1)
    if match := _NARROW.fullmatch(name):
        return int(match[1])
    words = re.split(r"[_.\s/]", band)
    known = [nanometres for word in words if len(words) == 2 and (nanometres := wavelength(word))]
    return known[0] if len(known) == 1 else None


def _possible_values(error: str) -> Iterator[tuple[int, str, str]]:
    """Yield the name without its mark, and then with the mark standing for flux or magnitude."""
    for rank, replacement in enumerate(("", "flux", "mag", "f", "m")):
        for key, mark in _MARKS.items():
            for match in mark.finditer(error):
                yield rank, error[: match.start()] + replacement + error[match.end() :], key


def _find_series(pairs: Sequence[ColumnPair]) -> list[dict[str, ColumnPair]]:
    """Group pairs whose names differ in one part, by that part: from blue to red, if bands."""
    groups: dict[tuple[str, str, str], dict[str, ColumnPair]] = defaultdict(dict)
    for pair in pairs:
        for start, stop in _parts(pair.value):
            pattern = pair.value[:start], pair.value[stop:], pair.error_key
            groups[pattern][pair.value[start:stop]] = pair
    series = [bands for group in groups.values() if len(bands := _known_bands(group)) > 1]
    unnamed = [
        {part: pair for part, pair in group.items() if LOOKS_PHOTOMETRIC.search(pair.value)}
        for group in groups.values()
    ]
    return series or [group for group in unnamed if len(group) > 2]


def _parts(name: str) -> Iterator[tuple[int, int]]:
    """Yield each span that could be a band: g in flux_g and in gmag, HSC_g in HSC_g_FLUX."""
    words = list(_WORD.finditer(name))
    for word, after in zip(words, [*words[1:], None], strict=False):
        yield word.span()
        if glued := _GLUED.fullmatch(word[0]):
            start, stop = glued.span(1 if glued[1] else 2)
            yield word.start() + start, word.start() + stop
        if after and not _QUANTITY.search(name[word.start() : after.end()]):
            yield word.start(), after.end()


def _known_bands(group: dict[str, ColumnPair]) -> dict[str, ColumnPair]:
    """Keep the filters, but not a second measurement in one, such as flux_deep_g by flux_g."""
    known = {part: nanometres for part in group if (nanometres := wavelength(part))}
    words = {part: nanometres for part, nanometres in known.items() if _WORD.fullmatch(part)}
    for part, nanometres in known.items():
        if nanometres not in words.values():
            words[part] = nanometres
    return {part: group[part] for part in sorted(words, key=words.__getitem__)}


def _as_pattern(names: Sequence[str], bands: Sequence[str]) -> str | list[str]:
    """Return the pattern that gives each band's column, or else the columns."""
    first, band = names[0], bands[0]
    for start in range(len(first)):
        pattern = first[:start] + "{band}" + first[start + len(band) :]
        if [pattern.replace("{band}", each) for each in bands] == list(names):
            return pattern
    return list(names)


def _scalar_bands(preview: Preview, series: dict[str, ColumnPair]) -> dict[str, BandValues]:
    bands = {
        name: BandValues(pair, preview.numbers(pair.value), preview.numbers(pair.error))
        for name, pair in series.items()
    }
    return {name: band for name, band in bands.items() if band.value.ndim == band.error.ndim == 1}


def _vector_bands(preview: Preview, pair: ColumnPair) -> dict[str, BandValues]:
    value, error = preview.numbers(pair.value), preview.numbers(pair.error)
    if value.ndim != 2 or value.shape != error.shape:
        return {}
    return {f"b{n}": BandValues(pair, value[:, n], error[:, n], n) for n in range(value.shape[1])}


def _judged(bands: dict[str, BandValues]) -> BandSet | None:
    """Tell magnitudes from fluxes, and leave out the bands that are nearly empty or neither."""
    filled = {name: band for name, band in bands.items() if len(band.measured.value)}
    in_range = {name: band for name, band in filled.items() if not find_fluxes([band.measured])}
    is_mag = 2 * len(in_range) > len(filled) and bool(
        find_magnitudes([band.measured for band in in_range.values()])
    )
    photometry = BandSet(bands, is_mag, {})
    if photometry.is_vector:
        return photometry if filled else None
    coverage = dict(zip(bands, photometry.observed().mean(axis=1), strict=True))
    left_out = {name: "not magnitudes" for name in filled if is_mag and name not in in_range}
    for name, share in coverage.items():
        if not share or share < MIN_COVERAGE * max(coverage.values()):
            left_out[name] = f"measured in {share:.0%} of rows"
    kept = {name: band for name, band in bands.items() if name not in left_out}
    return BandSet(kept, is_mag, left_out) if len(kept) > 1 else None


def _merit(photometry: BandSet) -> tuple[Any, ...]:
    name = photometry.first.pair.value
    preferred = [bool(re.search(pattern, name, re.IGNORECASE)) for pattern in _PREFERRED]
    length = len(name), sum(map(len, photometry.bands))
    return not _UNSUITED.search(name), len(photometry.bands), *preferred, -length[0], -length[1]
