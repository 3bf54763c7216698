"""Sizing and training the maps of a run, unless they are imported."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.config.schema import Config
from phenoz.photometry import main_band
from phenoz.pipeline.deep.injections import GALAXY
from phenoz.pipeline.deep.sample import BinSubset, DeepSample
from phenoz.pipeline.imported_maps import imported_map
from phenoz.seeds import Stream, lowest_ranks, stream_seed
from phenoz.simd.devices import Device
from phenoz.som import SOM, SOMF, Chi2, physical_colours
from phenoz.som.redshift_band import RedshiftBand, without_redshift
from phenoz.som.rescaling import assign_rescaled

INJECTIONS_PER_WIDE_CELL = 20
REDSHIFTS_PER_DEEP_CELL = 10
#: The papers' sizes are the largest defaults.
WIDE_SIDE, SOURCE_DEEP_SIDE, LENS_DEEP_SIDE = 32, 64, 12
MIN_SIDE = 4
#: The share of weight that may lie in deep cells without redshifts (Giannini et al. 2025, 3.1.1).
MAX_UNCOVERED = 0.01
SHRINK_FACTORS = (1.0, 0.8, 0.64, 0.5)
#: Bands out of order, or on different zero points, make far more colours than this look unphysical.
MAX_COLOUR_CUT = 0.05
#: How much a step in magnitude counts, beside a step in colour, in finding a cell's neighbours.
MAGNITUDE_SCALE = 0.3
BLOCK_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class DeepMap:
    """A deep map, the cells of its galaxies, and how many the colour cut kept out of training.

    Where redshift is a feature in assignment too, `with_redshift` is the map with `band`.
    """

    som: SOM
    cell: IntArray
    unphysical: int
    band: RedshiftBand | None = None
    with_redshift: SOM | None = None

    def assign(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray, *, threads: int, device: Device
    ) -> IntArray:
        """Return the cells of galaxies whose redshift `z` is NaN where unknown."""
        som, flux, flux_err = self._features(flux, flux_err, z)
        return som.assign(flux, flux_err, threads=threads, device=device)

    def assign_rescaled(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray, ratios: FloatArray
    ) -> IntArray:
        """Return the cells, of shape (sets, galaxies), with the bands times each set of ratios."""
        if self.band is not None:
            ratios = np.column_stack([ratios, ratios[:, self.band.reference]])
        return assign_rescaled(*self._features(flux, flux_err, z), ratios)

    def _features(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray
    ) -> tuple[SOM, FloatArray, FloatArray]:
        """Return the map that assigns, and the fluxes and errors that it takes."""
        if self.band is None or self.with_redshift is None:
            return self.som, flux, flux_err
        return self.with_redshift, *self.band.append(flux, flux_err, z)


def wide_shape(config: Config, n_wide: int, n_injections: int) -> tuple[int, int]:
    """Return the configured shape, or one whose cells the injections fill."""
    side = wide_side(n_wide, n_injections, config.tomography.count or 0)
    return config.som.wide.shape or (side, side)


def wide_side(n_wide: int, n_injections: int, n_bins: int = 0) -> int:
    """Return the side of a wide map whose cells the injections fill."""
    side = math.isqrt(min(n_wide, n_injections // INJECTIONS_PER_WIDE_CELL))
    finest_bins = math.ceil(math.sqrt(10 * n_bins))
    return min(max(side, finest_bins, MIN_SIDE), WIDE_SIDE)


def train_wide_map(config: Config, galaxies: Galaxies, shape: tuple[int, int], label: int) -> SOM:
    """Train one wide map on its subsample, unless one is imported."""
    bands = list(config.wide.bands)
    return imported_map(config, "wide", label) or SOM.train(
        galaxies.flux,
        galaxies.flux_err,
        shape=shape,
        seed=stream_seed(config.seed, Stream.WIDE_MAP, label),
        metric=_metric(config, main_band(bands, config.som.magnitude_band)),
        bands=bands,
    )


def train_deep_map(
    config: Config, sample: DeepSample, members: BinSubset, *, threads: int
) -> DeepMap:
    """Train one deep map on its members, unless one is imported, and assign them.

    Unless its shape is configured, it shrinks until cells without redshifts hold under 1% of the
    weight. If even half the side does not get there, a part of colour space lacks redshifts, and
    the full size is kept so that this shows.
    """
    deep, known = members.of(sample.deep), members.redshifts.known
    if som := imported_map(config, "deep", members.label):
        cell = som.assign(deep.flux, deep.flux_err, threads=threads, device=config.compute.device)
        return DeepMap(som, cell, unphysical=0)
    found, rows = sample.injections, members.injections
    weight = np.bincount(found.extra[GALAXY][rows], found.weight[rows], len(sample.deep))
    weight = weight[members.galaxies]
    seed = stream_seed(config.seed, Stream.DEEP_MAP, members.label)

    tried = []
    for shape in _deep_shapes(config, int(known.sum())):
        tried.append(
            fit_deep_map(config, deep, members.redshifts.point, shape, seed, threads=threads)
        )
        cell = tried[-1].cell
        if np.average(~np.isin(cell, cell[known]), weights=weight) < MAX_UNCOVERED:
            return tried[-1]
    return tried[0]


def fit_deep_map(
    config: Config,
    deep: Galaxies,
    z: FloatArray,
    shape: tuple[int, int],
    seed: int,
    *,
    threads: int,
) -> DeepMap:
    """Train a deep map of a given shape on galaxies, and assign them."""
    settings, metric = config.som.deep, _metric(config, None)
    physical = np.flatnonzero(_physical(deep, config.som.min_colour))
    rows = physical[lowest_ranks(deep.row[physical], config.som.training_rows, config.seed)]
    train = partial(SOM.train, shape=shape, seed=seed, metric=metric)
    unassigned, unphysical = np.empty(0, dtype=np.int32), len(deep) - len(physical)
    if settings.redshift_weight == 0:
        som = train(deep.flux[rows], deep.flux_err[rows], bands=config.deep.bands)
        trained = DeepMap(som, unassigned, unphysical)
    else:
        band = RedshiftBand.fit(deep.flux, deep.flux_err, z, settings.redshift_weight, metric)
        som = train(*band.append(deep.flux[rows], deep.flux_err[rows], z[rows]))
        trained = DeepMap(without_redshift(som, config.deep.bands), unassigned, unphysical)
        if settings.redshift_in == "assignment":
            trained = replace(trained, band=band, with_redshift=som)
    cell = trained.assign(
        deep.flux, deep.flux_err, z, threads=threads, device=config.compute.device
    )
    return replace(trained, cell=cell)


def cell_positions(som: SOM, galaxies: Galaxies) -> FloatArray:
    """Place each cell by its colours and, counting less, its magnitude."""
    level = np.arcsinh(som.weights / (2 * typical_errors(galaxies)))
    return level - (1 - MAGNITUDE_SCALE) * level.mean(axis=1, keepdims=True)


def typical_errors(galaxies: Galaxies) -> FloatArray:
    """Return each band's median error."""
    return np.array([np.nanmedian(band) for band in galaxies.flux_err.T])


def _metric(config: Config, magnitude_band: int | None) -> SOMF | Chi2:
    if config.som.metric == "chi2":
        return Chi2(magnitude_band=magnitude_band)
    return SOMF(max_snr=config.som.max_snr)


def _physical(deep: Galaxies, min_colour: float | None) -> BoolArray:
    if min_colour is not None:
        blocks = (deep.take(slice(n, n + BLOCK_ROWS)) for n in range(0, len(deep), BLOCK_ROWS))
        physical = np.concatenate(
            [physical_colours(b.flux, b.flux_err, min_colour) for b in blocks]
        )
        if np.mean(~physical) <= MAX_COLOUR_CUT:
            return physical
    return np.ones(len(deep), dtype=bool)


def _deep_shapes(config: Config, n_redshifts: int) -> list[tuple[int, int]]:
    if config.som.deep.shape is not None:
        return [config.som.deep.shape]
    largest = LENS_DEEP_SIDE if config.is_lens else SOURCE_DEEP_SIDE
    side = min(math.isqrt(n_redshifts // REDSHIFTS_PER_DEEP_CELL), largest)
    sides = {max(round(side * factor), MIN_SIDE) for factor in SHRINK_FACTORS}
    return [(side, side) for side in sorted(sides, reverse=True)]
