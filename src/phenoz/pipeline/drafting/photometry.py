"""The sets of fluxes or magnitudes in a file, best first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import Catalog, CatalogSettings
from phenoz.catalog.photometry import NON_DETECTION, to_flux
from phenoz.catalog.plausibility import BandSample, find_fluxes, find_magnitudes
from phenoz.pipeline.drafting.band_names import (
    LOOKS_PHOTOMETRIC,
    Pair,
    as_pattern,
    find_pairs,
    find_series,
)
from phenoz.pipeline.drafting.sample import Sample

#: A band is left out if it is measured less than this often, relative to the fullest band.
MIN_COVERAGE = 0.5
MARKER_SHARE, MIN_MARKERS = 0.005, 10
#: Each of these, in turn, decides between sets with as many bands.
_PREFERRED = ("dered", "cmodel|bdf|pgauss|gaap", "model", "flux")
_UNSUITED = re.compile(r"true|truth|psf|(1p|1m|2p|2m)$", re.IGNORECASE)


@dataclass(frozen=True)
class Band:
    """One band's sampled values. `element` is its place in a vector column."""

    pair: Pair
    value: FloatArray
    error: FloatArray
    element: int | None = None

    @property
    def measured(self) -> BandSample:
        """The rows that are measurements, whether these are fluxes or magnitudes."""
        return BandSample.of(self.pair.value, self.value, self.error, ())


@dataclass(frozen=True)
class Photometry:
    """Bands measured in one way. `left_out` gives the reason for each that is not used."""

    bands: dict[str, Band]
    is_mag: bool
    left_out: dict[str, str]

    @property
    def first(self) -> Band:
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
        return dict(zip(keys, (as_pattern(values, names), as_pattern(errors, names)), strict=True))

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
        """Return 1 where a band is measured and 0 where not."""
        return np.isfinite(self.fluxes()) * 1.0

    def markers(self) -> list[float]:
        """Return round values, at either end of a band's range, that would pass as measured."""
        found = set()
        for band, observed in zip(self.bands.values(), self.observed(), strict=True):
            values = band.value[observed > 0]
            values = values[values < NON_DETECTION[0]] if self.is_mag else values
            for end in (values.min(), values.max()) if len(values) else ():
                count, others = np.sum(values == end), values[values != end]
                common = count >= max(MIN_MARKERS, MARKER_SHARE * len(values))
                alone = len(np.unique(others)) > len(others) / 10  # Not a coarse rounding.
                if end and end == round(end) and common and alone:
                    found.add(float(end))
        return sorted(found)

    def open(self, sample: Sample, **more: Any) -> Catalog:
        """Open the file as a run would."""
        given = {"path": sample.table.settings.path, **sample.layout, **self.columns, **more}
        if self.is_vector:
            given["vector_bands"] = [
                str(n) for n in range(sample.values(self.description).shape[1])
            ]
        bands = [name if b.element is None else str(b.element) for name, b in self.bands.items()]
        return Catalog.open(CatalogSettings(bands=bands, **given), key=sample.name)


def find_photometry(sample: Sample) -> list[Photometry]:
    """Return every set of two or more bands with errors, the likeliest first."""
    pairs = find_pairs(sample.columns)
    series = find_series(pairs)
    vectors = [pair for pair in pairs if LOOKS_PHOTOMETRIC.search(pair.value)]
    used = [*vectors, *(pair for each in series for pair in each.values())]
    sample.load([name for pair in used for name in (pair.value, pair.error)])
    sets = [_scalar_bands(sample, each) for each in series]
    sets += [_vector_bands(sample, pair) for pair in vectors]
    found = [each for bands in sets if len(bands) > 1 and (each := _judged(bands))]
    distinct: dict[str, Photometry] = {}
    for each in sorted(found, key=_merit, reverse=True):
        values = {band.pair.value for band in each.bands.values()}
        if not any(values <= {b.pair.value for b in o.bands.values()} for o in distinct.values()):
            distinct[each.description] = each
    return list(distinct.values())


def _scalar_bands(sample: Sample, series: dict[str, Pair]) -> dict[str, Band]:
    bands = {
        name: Band(pair, sample.numbers(pair.value), sample.numbers(pair.error))
        for name, pair in series.items()
    }
    return {name: band for name, band in bands.items() if band.value.ndim == band.error.ndim == 1}


def _vector_bands(sample: Sample, pair: Pair) -> dict[str, Band]:
    value, error = sample.numbers(pair.value), sample.numbers(pair.error)
    if value.ndim != 2 or value.shape != error.shape:
        return {}
    return {f"b{n}": Band(pair, value[:, n], error[:, n], n) for n in range(value.shape[1])}


def _judged(bands: dict[str, Band]) -> Photometry | None:
    """Tell magnitudes from fluxes, and leave out the bands that are nearly empty or neither."""
    filled = {name: band for name, band in bands.items() if len(band.measured.value)}
    in_range = {name: band for name, band in filled.items() if not find_fluxes([band.measured])}
    is_mag = 2 * len(in_range) > len(filled) and bool(
        find_magnitudes([band.measured for band in in_range.values()])
    )
    found = Photometry(bands, is_mag, {})
    if found.is_vector:
        return found if filled else None
    coverage = dict(zip(bands, found.observed().mean(axis=1), strict=True))
    left_out = {name: "not magnitudes" for name in filled if is_mag and name not in in_range}
    for name, share in coverage.items():
        if not share or share < MIN_COVERAGE * max(coverage.values()):
            left_out[name] = f"measured in {share:.0%} of rows"
    kept = {name: band for name, band in bands.items() if name not in left_out}
    return Photometry(kept, is_mag, left_out) if len(kept) > 1 else None


def _merit(found: Photometry) -> tuple[Any, ...]:
    name = found.first.pair.value
    preferred = [bool(re.search(pattern, name, re.IGNORECASE)) for pattern in _PREFERRED]
    length = len(name), sum(map(len, found.bands))
    return not _UNSUITED.search(name), len(found.bands), *preferred, -length[0], -length[1]
