"""Drafting the keys of the wide sample and the injections, and those that all catalogues share.

Each ``write_`` function adds keys to the page, with the reasons for its guesses. The ``find_``
functions compare two files, to learn how the injections relate to the others.
"""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenoz.calibration.likeness import noise_ratio
from phenoz.catalog import Galaxies
from phenoz.catalog.catalog import sample_windows
from phenoz.catalog.columns import Array
from phenoz.catalog.fluxes import is_undetected
from phenoz.catalog.matching import NO_MATCH, find_ids
from phenoz.commands.init.conventions import wavelength
from phenoz.commands.init.photometry_columns import BandSet
from phenoz.commands.init.roles import InputFile, in_expression
from phenoz.commands.init.yaml_page import YamlPage
from phenoz.config.loading import EDIT_ME
from phenoz.config.samples import DEFAULT_BINS
from phenoz.photometry import spelt_as

_LAYOUT = {
    "group": "One of several tables in the file.",
    "index": "Only the rows that this dataset lists are used.",
    "columns": "As you gave them.",
}
_ERRORS = {
    "flux_var": "Variances, by the name.",
    "flux_ivar": "Inverse variances, by the name.",
    "depth": "The file has no errors. Give each band's 5-sigma limiting magnitude.",
    "mag_limit": "The one-sigma limits of non-detections.",
}
_ZERO_POINT = "The AB magnitude of a flux of 1: 30 for DES, 31.4 for nJy, 22.5 for nanomaggies."


#: The deep file, when it serves as the wide one, keeps up to four bands. It takes those
#: nearest these wavelengths in nanometres first: i, r, z, g.
TYPICAL_WAVELENGTHS = (770, 630, 890, 475)
#: Errors within this factor of the wide sample's are taken to be the wide survey's own.
SAME_DEPTH = 1.2
#: A file whose errors are smaller by more than this is a deep sample, even in the wide bands.
CLEARLY_DEEPER = 1.5
MIN_MATCHED = 0.2
MAX_TRIED_IDS = 3


def path_from(folder: Path, file: InputFile) -> str:
    """Return a file's path as a configuration in `folder` must give it."""
    given = file.preview.path
    path = given.parent.resolve() / given.name
    relative = os.path.relpath(path, folder.resolve())
    only_root_shared = os.path.commonpath([path, folder.resolve()]) == path.anchor
    return str(path) if only_root_shared or relative.startswith("~") else relative


def write_place(page: YamlPage, file: InputFile, folder: Path) -> None:
    """Write the path, and what else the file needs to be read."""
    page.set("path", path_from(folder, file), f"{file.preview.table.n_rows:,} rows")
    for key, value in file.preview.layout.items():
        page.guess(key, value, _LAYOUT[key])


def write_bands(page: YamlPage, photometry: BandSet, *, by_name: bool = False) -> None:
    """Write the bands, from blue to red. They may have to match another file's `by_name`."""
    bands = list(photometry.bands)
    if photometry.is_vector and by_name:
        why = f"List the names of the {len(bands)} bands in {photometry.description}, in order."
        page.set("bands", EDIT_ME, why)
        return
    if photometry.is_vector:
        why = f"The file does not name the bands in {photometry.description}. Taken as blue to red."
    elif all(map(wavelength, bands)):
        why = "From blue to red, by their names."
    else:
        why = "In the file's order, since their names are unfamiliar. Put them from blue to red."
    if photometry.left_out:
        why += " Left out: " + ", ".join(f"{b} ({r})" for b, r in photometry.left_out.items()) + "."
    page.guess("bands", bands, why)


def write_columns(page: YamlPage, file: InputFile, photometry: BandSet) -> None:
    """Write the columns of the values and their errors."""
    (key, values), *errors = photometry.columns.items()
    why = "AB magnitudes, by their values." if photometry.is_mag else "Fluxes, by their values."
    if photometry.is_mag and re.search("lup", photometry.description, re.IGNORECASE):
        why = "Luptitudes, read as magnitudes, which they equal in all but faint detections."
    if known := photometry.known_as:
        why = f"{why} Named as in {known.survey}. {known.note}".strip()
    first = photometry.first.pair
    if others := [o for o in file.photometries if all(b.pair != first for b in o.bands.values())]:
        why += " The file also has " + ", ".join(each.description for each in others[:6]) + "."
    page.guess(key, values, why)
    for key, columns in errors:
        (page.guess if key in _ERRORS else page.set)(key, columns, _ERRORS.get(key, ""))
    undetected = any(is_undetected(band.value).any() for band in photometry.bands.values())
    if known and known.limit and undetected and "mag_limit" not in photometry.columns:
        why = f"Add {known.limit} to the file; or write null, and a 99 counts as unobserved."
        page.set("mag_limit", EDIT_ME, f"{_ERRORS['mag_limit']} {why}")


def has_scale(file: InputFile, photometry: BandSet) -> bool:
    """Return whether the fluxes' zero point is known."""
    known = photometry.is_mag or _zero_point(photometry)
    return bool(known or photometry.open(file.preview).zero_point)


def write_zero_point(page: YamlPage, file: InputFile, photometry: BandSet, *, needed: bool) -> None:
    """Write what is known of the units. It is `needed` if another catalogue's are known."""
    if photometry.is_mag:
        return
    if photometry.open(file.preview).zero_point:
        page.comment("The zero point follows from the unit that the file declares.")
    elif assumed := _zero_point(photometry):
        page.guess("zero_point", assumed, "The survey's own, since the file gives no unit.")
    elif needed:
        page.set("zero_point", EDIT_ME, f"The file gives no unit. {_ZERO_POINT}")
    else:
        page.suggest("zero_point", 30, f"Needed if the catalogues' units differ. {_ZERO_POINT}")


def write_missing(page: YamlPage, photometry: BandSet, *, zero_redshifts: bool = False) -> None:
    """Write the markers that a run would not know by itself."""
    if markers := photometry.markers() + [0.0] * zero_redshifts:
        why = "Too many rows have exactly this for it to be a measurement, so it means unknown."
        page.guess("missing", markers, why)


def write_cuts(page: YamlPage, file: InputFile, made: str | None = None, why: str = "") -> None:
    """Write a cut that is `made`, and suggest those on stars and flags."""
    if made:
        page.guess("select", made, why)
    if cuts := list(file.cuts().values()):
        instead = ", in place of the line above" if made else ""
        cut = " and ".join([made, *cuts] if made else cuts)
        page.suggest("select", cut, f"To cut what the file flags as stars or bad rows{instead}:")


def fewer_bands(photometry: BandSet) -> BandSet:
    """Return the bands that a wide survey would have."""
    left, kept = list(photometry.bands), set()
    if photometry.is_vector:
        return photometry.only(left[1:5] if len(left) > 2 else left)
    for wanted in TYPICAL_WAVELENGTHS[: max(2, len(left) - 1)]:
        nearest = min(left, key=lambda band: abs(math.log((wavelength(band) or wanted) / wanted)))
        kept.add(left.pop(left.index(nearest)))
    return photometry.only([band for band in photometry.bands if band in kept])


def weight_columns(file: InputFile) -> dict[str, str]:
    """Return the columns whose names leave no doubt that they are the weight or the response."""
    return {key: name for key in ("weight", "response") if (name := file.first(key))}


def write_weights(page: YamlPage, file: InputFile) -> None:
    """Write the weights and what else describes a survey."""
    used = weight_columns(file)
    for key, column in used.items():
        page.guess(key, column, "By its name. Remove this for an n(z) without it.")
    if "weight" not in used and (name := file.first("any_weight")):
        page.suggest("weight", name, "Galaxies count equally. To weight them:")
        page.report(f"wide.weight: none is used, although the file has {name}.")
    if len(shapes := file.preview.named("shapes")) == 2:
        page.suggest("shapes", shapes, "For each bin's shape noise.")
    if name := file.first("ebv"):
        page.comment(f"The file has {name}. If it is not yet dereddened, set ebv and extinction.")


def write_lacking(page: YamlPage, spectra: InputFile, wide: InputFile, *, has_cut: bool) -> None:
    """Switch off each key of the wide sample, set or suggested, whose column the spectra lack."""
    named = weight_columns(wide)
    columns: dict[str, list[str | None]] = {
        "weight": [named.get("weight") or wide.first("any_weight")],
        "response": [named.get("response")],
        "select": [] if has_cut else list(wide.cuts()),
        "ebv": [wide.first("ebv")],
    }
    for key, names in columns.items():
        if lacking := [name for name in names if name and name not in spectra.preview.columns]:
            why = f"This file has no {' or '.join(lacking)}."
            (page.guess if key in named else page.set)(key, None, why)


def write_tomography(page: YamlPage, wide: InputFile, calibrators: InputFile | None) -> None:
    """Write the bins. A column can make them if the `calibrators` have it too."""
    page.section("tomography")
    page.set("count", DEFAULT_BINS, "Bins of equal numbers. Or give edges: [0, 0.5, 1, 3].")
    page.guess("by", "galaxy", "Bin each galaxy by its own photo-z. DES uses by: cell.")
    for kind, why in (
        ("bin", "For the files' own bins, in place of count and by."),
        ("photo_z", "For bins by this photo-z: with edges, in place of count and by."),
    ):
        for name in wide.preview.named(kind):
            if calibrators is None or name in calibrators.preview.columns:
                page.suggest("column", name, why)


def in_bands_of(wide: BandSet, photometry: BandSet) -> BandSet | None:
    """Return `photometry` in the wide bands and under their names, if it has them all."""
    spelt = {name: spelt_as(photometry.bands, name) for name in wide.bands}
    kept = {name: photometry.bands[own] for name, own in spelt.items() if own in photometry.bands}
    return replace(photometry, bands=kept, left_out={}) if len(kept) == len(spelt) else None


def shared_bands(wide: BandSet, spectra: InputFile) -> tuple[BandSet, BandSet] | None:
    """Return the two files' photometry in the bands that both have, if there are two or more."""
    options = []
    for photometry in spectra.photometries:
        names = [name for name in wide.bands if in_bands_of(wide.only([name]), photometry)]
        if len(names) > 1 and (theirs := in_bands_of(wide.only(names), photometry)):
            options.append(theirs)
    if not options:
        return None
    theirs = max(options, key=lambda each: (len(each.bands), each.first.pair == wide.first.pair))
    lacking = [name for name in wide.bands if name not in theirs.bands]
    left_out = wide.left_out | dict.fromkeys(lacking, f"not in {spectra.preview.name}")
    return replace(wide.only(list(theirs.bands)), left_out=left_out), theirs


def is_as_shallow(file: InputFile, wide: InputFile) -> bool:
    """Return whether a file has no more bands than the wide sample, and is not clearly deeper."""
    shared = shared_bands(wide.photometry, file)
    if shared is None or len(file.photometry.bands) > len(wide.photometry.bands):
        return False
    if has_scale(wide, shared[0]) != has_scale(file, shared[1]):
        return True  # Their errors cannot be compared.
    return not _noise_ratio(file, shared[1], wide, shared[0]) < 1 / CLEARLY_DEEPER


def find_overlap(wide: InputFile, deep: InputFile) -> tuple[BandSet | None, float]:
    """Return the deep file's photometry whose errors are the wide survey's, and their ratio."""
    ratios = [
        (photometry, _noise_ratio(deep, photometry, wide, wide.photometry))
        for each in deep.photometries
        if (photometry := in_bands_of(wide.photometry, each))
        and has_scale(deep, photometry) == has_scale(wide, wide.photometry)
    ]
    ratios = [(photometry, ratio) for photometry, ratio in ratios if ratio > 0]
    photometry, ratio = min(ratios, key=lambda each: abs(np.log(each[1])), default=(None, np.nan))
    return (photometry if abs(np.log(ratio)) < np.log(SAME_DEPTH) else None), ratio


def find_link(injections: InputFile, deep: InputFile) -> tuple[str | None, str | None]:
    """Return the injections' column of deep IDs, and the deep file's column that it refers to."""
    named = injections.preview.named("deep_id")
    candidates = named or injections.preview.named("id")
    # A column that numbers the injections themselves has no repeats.
    candidates.sort(key=lambda name: name in injections.ids)
    for deep_id in deep.ids[:MAX_TRIED_IDS]:
        known = np.unique(deep.preview.whole(deep_id)[0])
        for name in candidates:
            if _share_matched(injections.preview.values(name), known) > MIN_MATCHED:
                return name, deep_id
    return None, next(iter(deep.ids), None)


def write_counting(
    page: YamlPage, file: InputFile, photometry: BandSet, deep: InputFile, link: str | None
) -> None:
    """Write which rows are detections, and how often each galaxy was injected."""
    undetected = not photometry.observed().any(axis=0).all()
    if flag := file.first("detected"):
        page.guess("detected", f"{in_expression(flag)} > 0", "By its name.")
        undetected |= not np.all(file.preview.numbers(flag) > 0)
    if count := file.first("times_injected"):
        page.guess("times_injected", count, "By its name.")
    elif link is None or deep.first("times_injected"):
        return
    elif undetected or np.ptp(np.unique(file.preview.whole(link)[0], return_counts=True)[1]) == 0:
        page.comment("Each galaxy's rows are taken to be all its injections, detected or not.")
    else:
        why = (
            "The file seems to hold only detections. Give the column that counts each galaxy's "
            "injections, or one number if that is the same for all, or null if no row is left out."
        )
        page.set("times_injected", EDIT_ME, why)


def _zero_point(photometry: BandSet) -> float | None:
    """Return the zero point that the fluxes have in their survey."""
    return photometry.known_as.zero_point if photometry.known_as and not photometry.is_mag else None


def _noise_ratio(file: InputFile, photometry: BandSet, wide: InputFile, bands: BandSet) -> float:
    if "depth" in photometry.columns | bands.columns:
        return np.nan
    ours, other = _galaxies(file, photometry), _galaxies(wide, bands)
    ratios = [
        noise_ratio(ours.flux[:, n], ours.flux_err[:, n], (other.flux[:, n], other.flux_err[:, n]))
        for n in range(len(photometry.bands))
    ]
    return float(np.nanmedian(ratios)) if np.isfinite(ratios).any() else np.nan


def _galaxies(file: InputFile, photometry: BandSet) -> Galaxies:
    catalog = photometry.open(file.preview)
    if not catalog.zero_point:
        catalog = photometry.open(file.preview, zero_point=_zero_point(photometry))
    return Galaxies.concatenate(map(catalog.read, sample_windows(catalog.table.n_rows)))


def _share_matched(wanted: Array, known: Array) -> float:
    if wanted.dtype.kind == "f":
        wanted = np.where((wanted % 1 == 0) & (np.spacing(wanted) <= 1), wanted, np.nan)
    return float(np.mean(find_ids(wanted, known, keys=("deep_id", "id")) != NO_MATCH))
