"""A run's maps: trained on its samples, or imported from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.maps import (
    ONE_BIN_DEEP_SIDE,
    SHARED_DEEP_SIDE,
    DeepGalaxies,
    DeepMap,
    DeepMapOptions,
    train_deep_map,
    train_wide_map,
    wide_map_shape,
)
from phenoz.catalog import Galaxies
from phenoz.config.som import SomConfig, WeightsFile
from phenoz.errors import blaming
from phenoz.photometry import ZERO_POINT, band_places, flux_ratio
from phenoz.pipeline.deep import DeepSample
from phenoz.pipeline.reader import WideGalaxies
from phenoz.pipeline.wide import Subsample, WideMaps
from phenoz.runtime.workers import Workers
from phenoz.simd.devices import Device
from phenoz.som import DES_ASSIGNMENT, SOM, SOMF, Chi2

MapRole = Literal["wide", "deep"]


@dataclass(frozen=True, eq=False)
class ImportedMap:
    """A map of ``som.weights``, as `som` in its catalogue's units and order of bands."""

    role: MapRole
    settings: WeightsFile
    som: SOM

    @classmethod
    def read(
        cls, role: MapRole, settings: WeightsFile, bands: list[str], max_snr: float | None
    ) -> Self:
        """Read the map for a catalogue with these `bands`, to be assigned with this `max_snr`."""
        with blaming(f"som.weights.{role}"):
            stored = settings.read()
        weights = stored.weights[:, band_places(settings.bands, bands)]
        if settings.zero_point is not None:
            weights = weights * flux_ratio(np.array(ZERO_POINT - settings.zero_point))
        metric = DES_ASSIGNMENT if settings.assignment == "des" else SOMF(max_snr=max_snr)
        return cls(role, settings, SOM(weights, shape=stored.shape, metric=metric, bands=bands))


def imported_for(maps: Sequence[ImportedMap], role: MapRole, labels: list[int]) -> list[SOM | None]:
    """Return the one of the `maps` that serves each of the `labels` in this `role`, or None."""
    served = {each.settings.bin: each.som for each in maps if each.role == role}
    return [served.get(label, served.get(None)) for label in labels]


def map_metric(settings: SomConfig, magnitude_band: int | None) -> SOMF | Chi2:
    """Return the configured metric. A χ² map without a `magnitude_band` has only colours."""
    if settings.metric == "chi2":
        return Chi2(magnitude_band=magnitude_band)
    return SOMF(max_snr=settings.max_snr)


def deep_map_options(settings: SomConfig, *, one_bin: bool) -> DeepMapOptions:
    """Return how a deep map is trained, which serves `one_bin` or all of them."""
    return DeepMapOptions(
        metric=map_metric(settings, None),
        shape=settings.deep.shape,
        largest_side=ONE_BIN_DEEP_SIDE if one_bin else SHARED_DEEP_SIDE,
        min_colour=settings.min_colour,
        training_rows=settings.training_rows,
        redshift_weight=settings.deep.redshift_weight,
        redshift_in=settings.deep.redshift_in,
    )


def wide_shapes(
    settings: SomConfig, subsample: Subsample, deep: DeepSample, n_bins: int
) -> list[tuple[int, int]]:
    """Return each label's configured shape, or else one whose cells its injections fill."""
    label = subsample.galaxies.label
    return [
        settings.wide.shape
        or wide_map_shape(int(np.sum(label == subset.label)), len(subset.injections), n_bins)
        for subset in deep.subsets
    ]


def make_deep_maps(
    samples: list[DeepGalaxies],
    weights: list[FloatArray],
    labels: list[int],
    imported: list[SOM | None],
    options: DeepMapOptions,
    seed: int,
    device: Device,
    *,
    workers: Workers,
) -> list[DeepMap]:
    """Train a deep map for each label that has none `imported`, and assign its galaxies."""
    make = partial(_deep_map, options, seed, max(1, workers.threads // len(labels)), device)
    tasks = [partial(make, *each) for each in zip(samples, weights, labels, imported, strict=True)]
    return workers.run(
        "Training the deep map" if samples[0].appended is None else "Mapping the spectra", tasks
    )


def make_wide_maps(
    subsample: Subsample,
    shapes: list[tuple[int, int]],
    imported: list[SOM | None],
    metric: SOMF | Chi2,
    bands: Sequence[str],
    seed: int,
    *,
    workers: Workers,
) -> WideMaps:
    """Train a wide map for each label that has none `imported`."""
    tasks = [
        partial(_wide_map, metric, bands, seed, subsample.with_label(label), label, shape, som)
        for label, shape, som in zip(subsample.labels, shapes, imported, strict=True)
    ]
    return WideMaps(subsample.labels, workers.run("Training the wide map", tasks))


def assign_injections(
    injections: WideGalaxies, maps: WideMaps, device: Device, *, workers: Workers
) -> IntArray:
    """Return each injection's cell on the wide map of its label."""
    starts = range(0, len(injections), workers.chunk_rows)
    chunks = (injections.take(slice(start, start + starts.step)) for start in starts)
    tasks = (partial(maps.assign, chunk, device) for chunk in chunks)
    return np.concatenate(
        [c for _, c in workers.map("Assigning the calibration sample", tasks, len(starts))]
    )


def _deep_map(
    options: DeepMapOptions,
    seed: int,
    threads: int,
    device: Device,
    deep: DeepGalaxies,
    weight: FloatArray,
    label: int,
    imported: SOM | None,
) -> DeepMap:
    if imported is not None:
        cell = imported.assign(deep.flux, deep.flux_err, threads=threads, device=device)
        return DeepMap(imported, cell, options, seed, label)
    return train_deep_map(
        deep, weight, options=options, seed=seed, label=label, threads=threads, device=device
    )


def _wide_map(
    metric: SOMF | Chi2,
    bands: Sequence[str],
    seed: int,
    wide: Galaxies,
    label: int,
    shape: tuple[int, int],
    imported: SOM | None,
) -> SOM:
    if imported is not None:
        return imported
    return train_wide_map(
        wide.flux, wide.flux_err, shape, metric=metric, bands=bands, seed=seed, label=label
    ).som
