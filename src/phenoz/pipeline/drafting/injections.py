"""How deep galaxies look in the wide survey: from a file, from an overlap, or synthesized."""

import numpy as np

from phenoz.calibration.likeness import noise_ratio
from phenoz.catalog import Galaxies
from phenoz.catalog.columns import Array
from phenoz.pipeline.config.salvage import EDIT_ME
from phenoz.pipeline.drafting import columns
from phenoz.pipeline.drafting.catalogs import assumed_zero_point, has_scale
from phenoz.pipeline.drafting.columns import File, in_expression
from phenoz.pipeline.drafting.page import Page
from phenoz.pipeline.drafting.photometry import Photometry
from phenoz.pipeline.drafting.sample import windows
from phenoz.pipeline.matching import NO_MATCH, find_ids

#: Errors within this factor of the wide sample's are taken to be the wide survey's own.
SAME_DEPTH = 1.2
MIN_MATCHED = 0.2
MAX_TRIED_IDS = 3


def in_bands_of(wide: Photometry, found: Photometry) -> Photometry | None:
    """Return `found` in the wide bands and under their names, if it has them all."""
    by_lower_case = {name.lower(): band for name, band in found.bands.items()}
    bands = {name: found.bands.get(name) or by_lower_case.get(name.lower()) for name in wide.bands}
    kept = {name: band for name, band in bands.items() if band}
    return Photometry(kept, found.is_mag, {}) if len(kept) == len(bands) else None


def find_overlap(wide: File, deep: File) -> tuple[Photometry | None, float]:
    """Return the deep file's photometry whose errors are the wide survey's, and their ratio."""
    ratios = [
        (found, _noise_ratio(deep, found, wide))
        for each in deep.photometries
        if (found := in_bands_of(wide.photometry, each))
        and has_scale(deep, found) == has_scale(wide, wide.photometry)
    ]
    ratios = [(found, ratio) for found, ratio in ratios if ratio > 0]
    found, ratio = min(ratios, key=lambda each: abs(np.log(each[1])), default=(None, np.nan))
    return (found if abs(np.log(ratio)) < np.log(SAME_DEPTH) else None), ratio


def _noise_ratio(file: File, found: Photometry, wide: File) -> float:
    own, other = _galaxies(file, found), _galaxies(wide, wide.photometry)
    ratios = [
        noise_ratio(own.flux[:, n], own.flux_err[:, n], (other.flux[:, n], other.flux_err[:, n]))
        for n in range(len(found.bands))
    ]
    return float(np.nanmedian(ratios)) if np.isfinite(ratios).any() else np.nan


def _galaxies(file: File, found: Photometry) -> Galaxies:
    catalog = found.open(file.sample, zero_point=assumed_zero_point(file, found))
    return Galaxies.concatenate(map(catalog.read, windows(catalog.table)))


def find_link(injections: File, deep: File) -> tuple[str | None, str | None]:
    """Return the injections' column of deep IDs, and the deep file's column that it refers to."""
    named = injections.sample.named(columns.DEEP_LINK)
    candidates = named or injections.sample.named(*columns.ID)
    # A column that numbers the injections themselves has no repeats.
    candidates.sort(key=lambda name: name in injections.ids)
    for own in deep.ids[:MAX_TRIED_IDS]:
        known = np.unique(deep.sample.whole(own)[0])
        for name in candidates:
            if _share_matched(injections.sample.values(name), known) > MIN_MATCHED:
                return name, own
    return None, next(iter(deep.ids), None)


def _share_matched(wanted: Array, known: Array) -> float:
    if wanted.dtype.kind == "f":
        wanted = np.where((wanted % 1 == 0) & (np.spacing(wanted) <= 1), wanted, np.nan)
    return float(np.mean(find_ids(wanted, known, keys=("deep_id", "id")) != NO_MATCH))


def write_counting(page: Page, file: File, found: Photometry, deep: File, link: str | None) -> None:
    """Write which rows are detections, and how often each galaxy was injected."""
    undetected = not found.observed().any(axis=0).all()
    if flag := file.first(r"(is|was)?(detected|found|recovered)"):
        page.guess("detected", f"{in_expression(flag)} > 0", "By its name.")
        undetected |= not np.all(file.sample.numbers(flag) > 0)
    if count := file.first(columns.TIMES_INJECTED):
        page.guess("times_injected", count, "By its name.")
    elif link is None or deep.first(columns.TIMES_INJECTED):
        return
    elif undetected or np.ptp(np.unique(file.sample.whole(link)[0], return_counts=True)[1]) == 0:
        page.comment("Each galaxy's rows are taken to be all its injections, detected or not.")
    else:
        why = (
            "The file seems to hold only detections. Give the column that counts each galaxy's "
            "injections, or one number if that is the same for all, or null if no row is left out."
        )
        page.set("times_injected", EDIT_ME, why)
