"""Reading the wide survey's catalogues as selected galaxies, each with its label and regions.

A label says which pair of maps a galaxy belongs to. Where the bins are made of map cells, every
galaxy has the label 1. Where they come from a column or from the learnt p(z), a galaxy has its
bin's number from 1 or, if the catalogue numbers the bins itself, that number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from phenoz.arrays import BoolArray, FloatArray, IntArray, row_blocks
from phenoz.calibration.gold import GoldMaps
from phenoz.calibration.photo_z import QUANTILES as PHOTO_Z
from phenoz.calibration.photo_z import GalaxyBins
from phenoz.calibration.redshift_model import RedshiftModel, RedshiftPDFs
from phenoz.calibration.tomography import bins_by_edges
from phenoz.catalog import Catalog, Chunk, Galaxies, as_numbers, find_ids
from phenoz.catalog.columns import Array
from phenoz.config.samples import SelectionConfig, TomographyConfig
from phenoz.config.types import MAX_BINS
from phenoz.errors import InputError
from phenoz.photometry import band_places, main_band, to_magnitude
from phenoz.results.per_galaxy import PerGalaxy
from phenoz.selection import Cleaning, is_star, within_magnitude_limits

BIN_COLUMN = "tomography.column"
#: The reasons under which the steps of the lens selection count their rows, in order.
STEPS = ("magnitude_cut", "star_cut", "som_cleaning")
#: A W1 magnitude outside these, such as 99 or 0, marks an object without one.
POSSIBLE_MAGNITUDES = (1.0, 40.0)
MAX_REGIONS = 48
QUANTILES = (0.25, 0.5, 0.75)
#: The p(z) of this many galaxies fit in the processor's cache.
PHOTO_Z_ROWS = 4096

Labelled = TypeVar("Labelled", bound="WideGalaxies")


@dataclass(frozen=True, eq=False)
class SurveyRows(Galaxies):
    """Rows of the wide sample or of the injections. A column that was not asked for is None.

    Attributes
    ----------
    binned_by
        The values of ``tomography.column``, in their own type.
    w1, photo_z_err, second_photo_z
        What the lens selection takes: an AB magnitude, and two measures of the photo-z's quality.
    e1, e2, shear_weight
        The ellipticity, and the weight without the response.
    regions
        The values of each of ``wide.regions``.
    deep_id, times_injected
        Of an injection: its deep galaxy's ID, and how often that galaxy was injected.
    """

    binned_by: Array | None = None
    w1: FloatArray | None = None
    photo_z_err: FloatArray | None = None
    second_photo_z: FloatArray | None = None
    e1: FloatArray | None = None
    e2: FloatArray | None = None
    shear_weight: FloatArray | None = None
    regions: tuple[Array | None, ...] = ()
    deep_id: Array | None = None
    times_injected: FloatArray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class WideGalaxies(SurveyRows):
    """The rows that are in a bin and pass the selection, each with its `label`.

    Attributes
    ----------
    z_photo, z_low, z_high
        The median and the 68% interval of the learnt p(z), if that was asked for.
    gold
        The gold weight, if that was asked for. It is already in `weight` and `shear_weight`.
    """

    label: IntArray
    z_photo: FloatArray | None = None
    z_low: FloatArray | None = None
    z_high: FloatArray | None = None
    gold: FloatArray | None = None

    @property
    def photo_z(self) -> FloatArray:
        """The column that makes the bins, as numbers, where it is a photo-z."""
        assert self.binned_by is not None
        return as_numbers(self.binned_by, what=BIN_COLUMN)


@dataclass(frozen=True)
class SurveyReader:
    """Reads the wide sample and the injections alike, so that one selection holds for both.

    Attributes
    ----------
    catalog
        Opened with the further columns that fill `SurveyRows`.
    bands
        The wide sample's, in the order in which the fluxes are handed out.
    column_bins
        The tomography if a column makes the bins, and otherwise None.
    selection, cleaning
        The lens cuts, and their cleaning once it has been trained.
    model, galaxy_bins, gold
        What gives each galaxy a photo-z, a bin and a gold weight, once they have been learnt.
    """

    catalog: Catalog
    bands: tuple[str, ...]
    column_bins: TomographyConfig | None
    selection: SelectionConfig
    cleaning: Cleaning | None = None
    model: RedshiftModel | None = None
    galaxy_bins: GalaxyBins | None = None
    gold: dict[str, GoldMaps] | None = None

    def after_learning(self, cleaning: Cleaning | None, learnt: PerGalaxy, photo_z: bool) -> Self:
        """Return the reader with a run's `cleaning` and what it `learnt`, the `photo_z` or not."""
        model = learnt.trained.model if photo_z and learnt.trained else None
        return replace(
            self, cleaning=cleaning, model=model, galaxy_bins=learnt.bins, gold=learnt.gold
        )

    def read(self, chunk: Chunk, among: BoolArray | None = None) -> WideGalaxies:
        """Return a `chunk`'s selected galaxies, of all its rows or only those `among` marks."""
        return self._selected(self.catalog.read_as(SurveyRows, chunk, among))[0]

    def read_and_tally(self, chunk: Chunk) -> tuple[WideGalaxies, IntArray]:
        """Return the same, and how many each of `STEPS` removed: shape (steps, labels from 0)."""
        return self._selected(self.catalog.read_as(SurveyRows, chunk))

    def _selected(self, rows: SurveyRows) -> tuple[WideGalaxies, IntArray]:
        if tuple(self.catalog.bands) != self.bands:
            order = band_places(self.catalog.bands, self.bands)
            rows = replace(rows, flux=rows.flux[:, order], flux_err=rows.flux_err[:, order])
        label = np.full(len(rows), 1)
        if self.column_bins is not None and rows.binned_by is not None:
            label = column_labels(rows.binned_by, self.column_bins)
        galaxies = WideGalaxies(**vars(rows), label=label)
        galaxies = galaxies.drop(label < 0, "outside_tomographic_bins")
        removed = np.zeros((len(STEPS), MAX_BINS + 1), dtype=np.int64)
        for index, step in enumerate((self._too_bright_or_faint, self._stars, self._unreliable)):
            if (fails := step(galaxies)) is not None:
                removed[index] = np.bincount(galaxies.label[fails], minlength=MAX_BINS + 1)
                galaxies = galaxies.drop(fails, STEPS[index])
        if self.model is not None:
            galaxies = with_photo_z(galaxies, self.model.photo_z, self.galaxy_bins)
        return (with_gold(galaxies, self.gold) if self.gold else galaxies), removed

    def _too_bright_or_faint(self, galaxies: WideGalaxies) -> BoolArray | None:
        if (cut := self.selection.magnitude) is None:
            return None
        magnitude = to_magnitude(galaxies.flux[:, main_band(self.bands, cut.band)])
        limits = cut.model_dump(exclude={"band"})
        return ~within_magnitude_limits(magnitude, galaxies.photo_z, **limits)

    def _stars(self, galaxies: WideGalaxies) -> BoolArray | None:
        if (cut := self.selection.stars) is None or (w1 := galaxies.w1) is None:
            return None
        r, z = to_magnitude(galaxies.flux[:, band_places(self.bands, cut.bands)]).T
        w1 = np.where((w1 > POSSIBLE_MAGNITUDES[0]) & (w1 < POSSIBLE_MAGNITUDES[1]), w1, np.nan)
        return is_star(r, z, w1, np.array(cut.lines).take(galaxies.label - 1, axis=0, mode="clip"))

    def _unreliable(self, galaxies: WideGalaxies) -> BoolArray | None:
        if self.cleaning is None:
            return None
        return self.cleaning.removes(galaxies.flux, galaxies.flux_err)


@dataclass(frozen=True, eq=False)
class Regions:
    """A region for each of a column's few `values`, or else between its inner `edges`.

    One more region, the last, takes whatever fits no other.
    """

    values: NDArray[Any] | None
    edges: FloatArray | None

    @classmethod
    def from_sample(cls, column: Array) -> Self:
        """Choose the regions from a fair sample of a `column`: its values, or its quartiles."""
        if column.ndim != 1:
            raise InputError("this column must hold one value per row")
        column = _comparable(column)
        is_text = column.dtype.kind == "U"
        column = column if is_text else column[np.isfinite(column)]
        values = np.unique(column)
        if len(values) <= MAX_REGIONS:
            return cls(values, None)
        if is_text:
            raise InputError(f"this names {len(values):,} regions; the limit is {MAX_REGIONS}")
        return cls(None, np.unique(np.quantile(column, QUANTILES)))

    @property
    def names(self) -> list[str]:
        """Describe each region."""
        if self.values is not None:
            names = [v if isinstance(v, str) else f"{v:.12g}" for v in self.values.tolist()]
        else:
            edges = [f"{edge:.4g}" for edge in np.asarray(self.edges)]
            inner = [f"{low} to {high}" for low, high in pairwise(edges)]
            names = [f"below {edges[0]}", *inner, f"from {edges[-1]}"]
        return [*names, "other"]

    def locate(self, column: Array) -> IntArray:
        """Return the region, from 0, of each value of the `column`."""
        column, other = _comparable(column), len(self.names) - 1
        known = np.asarray(self.edges) if self.values is None else self.values
        if not len(known) or column.ndim != 1 or column.dtype.kind != known.dtype.kind:
            return np.full(len(column), other)
        if self.values is None:
            passed = sum((column >= edge).view(np.int8) for edge in known)
            return np.where(np.isfinite(column), passed, np.int64(other))
        place = np.searchsorted(known, column).clip(max=other - 1)
        return np.where(known[place] == column, place, other)


def with_photo_z(
    galaxies: Labelled,
    predict: Callable[..., RedshiftPDFs],
    bins: GalaxyBins | None,
    *columns: Array,
) -> Labelled:
    """Give `galaxies` the photo-z that `predict` makes of their fluxes and any further `columns`.

    With `bins` they get new labels too, and those outside all the bins are dropped.
    """
    z, label = np.empty((len(PHOTO_Z), len(galaxies)), dtype=np.float32), galaxies.label.copy()
    for rows in row_blocks(len(galaxies), PHOTO_Z_ROWS):
        pdfs = predict(galaxies.flux[rows], *(column[rows] for column in columns))
        z[:, rows] = [pdfs.quantile(level) for level in PHOTO_Z]
        if bins is not None:
            label[rows] = bins.assign(pdfs) + 1
    galaxies = replace(galaxies, label=label, z_photo=z[0], z_low=z[1], z_high=z[2])
    return galaxies if bins is None else galaxies.drop(label < 1, "outside_tomographic_bins")


def with_gold(galaxies: Labelled, maps: dict[str, GoldMaps]) -> Labelled:
    """Multiply the weights of `galaxies` by their gold weights, on the `maps` of their labels."""
    gold = np.zeros(len(galaxies))
    for label, each in maps.items():
        rows = galaxies.label == int(label)
        gold[rows] = each.weight(galaxies.flux[rows], galaxies.flux_err[rows])
    shear = gold if galaxies.shear_weight is None else gold * galaxies.shear_weight
    return replace(galaxies, gold=gold, weight=gold * galaxies.weight, shear_weight=shear)


def all_labels(seen: list[int], rule: TomographyConfig | None) -> list[int]:
    """Return every bin's label, given those `seen` in a sample. None may be empty."""
    if rule is None:
        return [1]
    count = rule.n_bins
    labels = list(range(1, count + 1) if count else range(min(*seen, 1), max(seen) + 1))
    for number, label in enumerate(labels, start=1):
        if label not in seen:
            raise InputError(
                f"bin {number} of {len(labels)} is empty: no wide galaxy with "
                f"{describe_label(label, rule)} has any weight. Change the edges or the labels.",
                key="tomography",
            )
    return labels


def describe_label(label: int, rule: TomographyConfig) -> str:
    """Say which galaxies have this label, where each bin has its own."""
    if rule.by == "galaxy" and rule.edges is not None:
        return f"p(z) mostly from {rule.edges[label - 1]:g} to {rule.edges[label]:g}"
    if rule.by == "galaxy":
        return f"z_photo in part {label} of {rule.n_bins}"
    if rule.edges is not None:
        return f"{rule.edges[label - 1]:g} <= {rule.column} < {rule.edges[label]:g}"
    return f"{rule.column} = {rule.labels[label - 1] if rule.labels else label}"


def column_labels(values: Array, rule: TomographyConfig) -> IntArray:
    """Return each galaxy's label from its `values` of the `rule`'s column, or -1 for none."""
    if rule.labels is not None:
        index = find_ids(values, np.array(rule.labels), keys=(BIN_COLUMN, "tomography.labels"))
    elif values.ndim != 1 or values.dtype.kind not in "iuf":
        raise InputError(
            f'"{rule.column}" does not hold one number per row. If it names the '
            "bins, list them in order under tomography.labels.",
            key=BIN_COLUMN,
        )
    elif rule.edges is not None:
        index = bins_by_edges(values, np.array(rule.edges))
    else:
        numbers = np.where(values >= 0, values, -1.0)
        if np.any((numbers != np.rint(numbers)) | (numbers > MAX_BINS)):
            raise InputError(
                f'"{rule.column}" does not hold bin numbers up to {MAX_BINS}. '
                "If it is a photo-z, add tomography.edges.",
                key=BIN_COLUMN,
            )
        return numbers.astype(np.int64)
    return np.where(index >= 0, index + 1, -1)


def _comparable(column: Array) -> Array:
    if column.dtype.kind == "b":
        return np.where(column, "true", "false")
    if column.dtype.kind in "iuf":
        return column.astype(np.float64)
    return np.array(column.tolist(), dtype=str)


def require_bands(galaxies: Galaxies, bands: Sequence[str], *, key: str) -> None:
    """Raise `InputError` if a band was observed for no galaxy."""
    for band, flux in zip(bands, galaxies.flux.T, strict=True):
        if not np.isfinite(flux).any():
            raise InputError(
                f"no selected galaxy has a usable flux and error in band {band}. Check "
                f"its columns, or take it out of {'wide' if key == 'spectra' else key}.bands.",
                key=key,
            )
