"""The keys that every catalogue's section has: where it is, its photometry and its cuts."""

import math
import os
import re
from pathlib import Path

import numpy as np

from phenoz.calibration.likeness import noise_ratio
from phenoz.catalog import Galaxies
from phenoz.catalog.columns import Array
from phenoz.catalog.matching import NO_MATCH, find_ids
from phenoz.commands.init.photometry_columns import Photometry, wavelength
from phenoz.commands.init.preview import windows
from phenoz.commands.init.roles import DEEP_LINK, ID, PHOTO_Z, TIMES_INJECTED, File, in_expression
from phenoz.commands.init.yaml_page import YamlPage
from phenoz.config.loading import EDIT_ME
from phenoz.pipeline.calibrating import DEFAULT_BINS

RUBIN_ZERO_POINT = 31.4
_LAYOUT = {
    "group": "One of several tables in the file.",
    "index": "Only the rows that this dataset lists are used.",
    "columns": "As you gave them.",
}
_ERRORS = {"flux_var": "Variances, by the name.", "flux_ivar": "Inverse variances, by the name."}
_ZERO_POINT = "The AB magnitude of a flux of 1: 30 for DES, 31.4 for nJy, 22.5 for nanomaggies."


def path_from(folder: Path, file: File) -> str:
    """Return a file's path as a configuration in `folder` must give it."""
    given = Path(file.sample.table.settings.path)
    path = given.parent.resolve() / given.name
    relative = os.path.relpath(path, folder.resolve())
    only_root_shared = os.path.commonpath([path, folder.resolve()]) == path.anchor
    return str(path) if only_root_shared or relative.startswith("~") else relative


def write_place(page: YamlPage, file: File, folder: Path) -> None:
    """Write the path, and what else the file needs to be read."""
    page.set("path", path_from(folder, file), f"{file.sample.table.n_rows:,} rows")
    for key, value in file.sample.layout.items():
        page.guess(key, value, _LAYOUT[key])


def write_bands(page: YamlPage, found: Photometry, *, by_name: bool = False) -> None:
    """Write the bands, from blue to red. They may have to match another file's `by_name`."""
    bands = list(found.bands)
    if found.is_vector and by_name:
        why = f"The names of the {len(bands)} bands in {found.description}, in order, as a list."
        page.set("bands", EDIT_ME, why)
        return
    if found.is_vector:
        why = f"The file does not name the bands in {found.description}. Taken as blue to red."
    elif all(map(wavelength, bands)):
        why = "From blue to red, by their names."
    else:
        why = "In the file's order, since their names are unfamiliar. Put them from blue to red."
    if found.left_out:
        why += " Left out: " + ", ".join(f"{b} ({r})" for b, r in found.left_out.items()) + "."
    page.guess("bands", bands, why)


def write_columns(page: YamlPage, file: File, found: Photometry) -> None:
    """Write the columns of the values and their errors."""
    (key, values), (error_key, errors) = found.columns.items()
    why = "AB magnitudes, by their values." if found.is_mag else "Fluxes, by their values."
    if found.is_mag and re.search("lup", found.description, re.IGNORECASE):
        why = "Luptitudes, read as magnitudes, which they equal in all but faint detections."
    others = [each for each in file.photometries if each.first.pair != found.first.pair]
    others = [
        each for each in others if found.first.pair not in (b.pair for b in each.bands.values())
    ]
    if others:
        why += " The file also has " + ", ".join(each.description for each in others[:6]) + "."
    page.guess(key, values, why)
    (page.guess if error_key in _ERRORS else page.set)(
        error_key, errors, _ERRORS.get(error_key, "")
    )


def assumed_zero_point(file: File, found: Photometry) -> float | None:
    """Return the zero point that the columns' names imply, where the file declares none."""
    rubin = "objectId" in file.sample.columns and found.description.endswith("Flux")
    return RUBIN_ZERO_POINT if rubin else None


def has_scale(file: File, found: Photometry) -> bool:
    """Say whether the fluxes' zero point is known."""
    return bool(assumed_zero_point(file, found) or found.open(file.sample).zero_point)


def write_zero_point(page: YamlPage, file: File, found: Photometry, *, needed: bool) -> None:
    """Write what is known of the units. It is `needed` if another catalogue's are known."""
    if found.is_mag:
        return
    if found.open(file.sample).zero_point:
        page.comment("The zero point follows from the unit that the file declares.")
    elif assumed := assumed_zero_point(file, found):
        page.guess("zero_point", assumed, "Named like a Rubin object table, whose fluxes are nJy.")
    elif needed:
        page.set("zero_point", EDIT_ME, f"The file gives no unit. {_ZERO_POINT}")
    else:
        page.suggest("zero_point", 30, f"Needed if the catalogues' units differ. {_ZERO_POINT}")


def write_missing(page: YamlPage, found: Photometry, *, zero_redshifts: bool = False) -> None:
    """Write the markers that a run would not know by itself."""
    if markers := found.markers() + [0.0] * zero_redshifts:
        why = "Too many rows have exactly this for it to be a measurement, so it means unknown."
        page.guess("missing", markers, why)


def write_cuts(page: YamlPage, file: File, made: str | None = None, why: str = "") -> None:
    """Write a cut that is `made`, and suggest those on stars and flags."""
    if made:
        page.guess("select", made, why)
    if cuts := file.cuts():
        instead = ", in place of the line above" if made else ""
        cut = " and ".join([made, *cuts] if made else cuts)
        page.suggest("select", cut, f"To cut what the file flags as stars or bad rows{instead}:")


#: A stand-in wide survey has up to four bands, those nearest these wavelengths first: i, r, z, g.
TYPICAL_WAVELENGTHS = (770, 630, 890, 475)
_FACTORS = {"weight": r"weight|w", "response": r"(shear)?response"}


def fewer_bands(found: Photometry) -> Photometry:
    """Return the bands that a wide survey would have."""
    left, kept = list(found.bands), set()
    if found.is_vector:
        return found.only(left[1:5] if len(left) > 2 else left)
    for wanted in TYPICAL_WAVELENGTHS[: max(2, len(left) - 1)]:
        nearest = min(left, key=lambda band: abs(math.log((wavelength(band) or wanted) / wanted)))
        kept.add(left.pop(left.index(nearest)))
    return found.only([band for band in found.bands if band in kept])


def weight_columns(file: File) -> dict[str, str]:
    """Return the columns whose names leave no doubt that they are the weight or the response."""
    return {key: name for key, pattern in _FACTORS.items() if (name := file.first(pattern))}


def write_weights(page: YamlPage, file: File) -> None:
    """Write the weights and what else describes a survey."""
    used = weight_columns(file)
    for key, column in used.items():
        page.guess(key, column, "By its name. Remove this for an n(z) without it.")
    if "weight" not in used and (name := file.first(r".*(weight|wgt).*")):
        page.suggest("weight", name, "Galaxies count equally. To weight them:")
        page.tell(f"wide.weight: none is used, although the file has {name}.")
    if len(shapes := file.sample.named("e1", "e2")) == 2:
        page.suggest("shapes", shapes, "For each bin's shape noise.")
    if name := file.first(r"e\(?b-?v\)?(sfd(98)?)?"):
        page.comment(f"The file has {name}. If it is not yet dereddened, set ebv and extinction.")


def write_tomography(page: YamlPage, wide: File) -> None:
    """Write the bins."""
    page.section("tomography")
    page.set("count", DEFAULT_BINS, "Bins of equal numbers. Or give edges: [0, 0.5, 1, 3].")
    if name := wide.first(r"(tomo|z)(bin)?(?<!z)|bin"):
        page.suggest("column", name, "For the file's own bins, in place of count.")
    elif name := wide.first(PHOTO_Z):
        page.suggest("column", name, "For lens bins by photo-z: with edges, in place of count.")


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
    named = injections.sample.named(DEEP_LINK)
    candidates = named or injections.sample.named(*ID)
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


def write_counting(
    page: YamlPage, file: File, found: Photometry, deep: File, link: str | None
) -> None:
    """Write which rows are detections, and how often each galaxy was injected."""
    undetected = not found.observed().any(axis=0).all()
    if flag := file.first(r"(is|was)?(detected|found|recovered)"):
        page.guess("detected", f"{in_expression(flag)} > 0", "By its name.")
        undetected |= not np.all(file.sample.numbers(flag) > 0)
    if count := file.first(TIMES_INJECTED):
        page.guess("times_injected", count, "By its name.")
    elif link is None or deep.first(TIMES_INJECTED):
        return
    elif undetected or np.ptp(np.unique(file.sample.whole(link)[0], return_counts=True)[1]) == 0:
        page.comment("Each galaxy's rows are taken to be all its injections, detected or not.")
    else:
        why = (
            "The file seems to hold only detections. Give the column that counts each galaxy's "
            "injections, or one number if that is the same for all, or null if no row is left out."
        )
        page.set("times_injected", EDIT_ME, why)
