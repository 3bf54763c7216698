"""The areas that set the sample variance: stated, checked against positions, or measured."""

from math import isinf, isnan, nan

import numpy as np

from phenoz.arrays import IntArray, unit_vectors
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.config.samples import DeepConfig, SpectraConfig
from phenoz.errors import InputError, blaming
from phenoz.pipeline.deep import DeepSample
from phenoz.results.summary import PatchSummary
from phenoz.seeds import lowest_ranks
from phenoz.uncertainty.footprints import MIN_PATCH, measure_footprints

#: A stated area may be this many times the measured one, since masks and clustering lower that,
#: or this many times smaller, which only adds to the errors.
MAX_OVERSTATED, MAX_UNDERSTATED = 3.0, 10.0
MEASURED_ROWS = 10_000


def field_areas(settings: DeepConfig, deep: DeepSample, seed: int) -> list[float]:
    """Return each field's area in square degrees. `measure_patches` measures those of spectra."""
    areas = [settings.areas.get(name, nan) for name in deep.sources.field_names]
    if settings.position is None or isinstance(settings, SpectraConfig):
        return areas
    return [
        area if isinf(area) else _deep_area(deep, index, area, seed)
        for index, area in enumerate(areas)
    ]


def _deep_area(deep: DeepSample, field: int, stated: float, seed: int) -> float:
    """Return the `stated` area if the positions bear it out, or theirs if it is NaN."""
    galaxies, names = deep.galaxies, deep.sources.field_names
    if not len(rows := np.flatnonzero(deep.sources.field == field)):
        return np.inf if isnan(stated) else stated  # No galaxy has its variance.
    rows = rows[lowest_ranks(galaxies.row[rows], MEASURED_ROWS, seed)]
    assert galaxies.ra is not None and galaxies.dec is not None
    whose = f' of "{names[field]}"' * (len(names) > 1)
    try:
        found = measure_footprints(galaxies.ra[rows], galaxies.dec[rows], seed=seed)
    except InputError as error:
        if not isnan(stated):
            return stated
        raise InputError(
            f"{error}. Check the columns, or state the area_deg2{whose}.", key="deep.position"
        ) from None
    measured = float(found.area_deg2.sum())
    if stated > MAX_OVERSTATED * measured or measured > MAX_UNDERSTATED * stated:
        raise InputError(
            f"the area{whose} is given as {stated:g} square degrees, but the positions cover about "
            f"{measured:.3g}. Leave it out to have it measured, or check that deep.position is RA "
            "and Dec in degrees. For galaxies drawn from the wide sample's own sky, write .inf.",
            key="deep.area_deg2",
        )
    return measured if isnan(stated) else stated


def measure_patches(spectra: DeepSample, seed: int) -> tuple[IntArray | None, list[float]]:
    """Return each spectrum's patch of sky, if positions give any, and the areas in square degrees.

    A stated field keeps its area if that is infinite, or if its spectra lack positions. Those
    fields follow the measured patches.
    """
    ra, dec, sources = spectra.galaxies.ra, spectra.galaxies.dec, spectra.sources
    if ra is None or dec is None:
        return None, list(spectra.areas)
    stated, placed = np.array(spectra.areas), np.isfinite(ra) & (np.abs(dec) <= 90)
    count, n_placed = (np.bincount(sources.field, w, len(stated)) for w in (None, placed))
    kept = np.isinf(stated) | np.isfinite(stated) & (n_placed < MIN_PATCH)
    for index in np.flatnonzero(~kept & (count > 0) & (n_placed == 0)):
        raise InputError(
            f'no spectrum of "{sources.field_names[index]}" has an RA and a Dec in degrees. '
            "Check the columns, or state spectra.area_deg2.",
            key="spectra.position",
        )
    if not (rows := ~kept[sources.field]).any():
        return None, list(spectra.areas)
    # Failed targets have no catalogue, and trace their own footprint.
    catalog = spectra.source + sources.field * (spectra.targeted.shape[1] + 1)
    with blaming("spectra.position"):
        found = measure_footprints(
            ra[rows], dec[rows], catalog=catalog[rows], magnitude=sources.magnitude[rows], seed=seed
        )
    patch = len(found.area_deg2) + np.cumsum(kept)[sources.field] - 1
    patch[rows] = found.index
    return patch, [*found.area_deg2.tolist(), *stated[kept].tolist()]


def summarise_patches(
    settings: DeepConfig, deep: DeepSample, pairs: list[CalibratedPair]
) -> list[PatchSummary]:
    """Describe the patches that `measure_patches` measured."""
    ra, dec = deep.galaxies.ra, deep.galaxies.dec
    if deep.patch is None or ra is None or dec is None:
        return []
    names, label = deep.sources.field_names, deep.sources.field
    if settings.field is None:
        names, label = [*(each.title for each in settings.catalogs), "p(z)"], deep.source
    known, patches = np.isfinite(deep.point), list[PatchSummary]()
    for number, area in enumerate(deep.areas):
        inside = deep.patch == number
        placed = inside & np.isfinite(ra) & (np.abs(dec) <= 90)
        if np.isinf(area) or (area in settings.areas.values() and placed.sum() < MIN_PATCH):
            break  # The rest are stated fields.
        x, y, z = unit_vectors(ra[placed], dec[placed]).mean(axis=0)
        patches.append(
            {
                "area_deg2": area,
                "ra": float(np.degrees(np.arctan2(y, x)) % 360),
                "dec": float(np.degrees(np.arctan2(z, np.hypot(x, y)))),
                "n_spectra": int(np.sum(inside & known)),
                "catalogs": [names[index] for index in np.unique(label[inside & known])],
                "share": deep.share_of(pairs, among=inside).tolist(),
            }
        )
    return patches
