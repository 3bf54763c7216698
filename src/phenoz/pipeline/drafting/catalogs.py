"""The keys that every catalogue's section has: where it is, its photometry and its cuts."""

import os
import re
from pathlib import Path

from phenoz.pipeline.config.salvage import EDIT_ME
from phenoz.pipeline.drafting.columns import File
from phenoz.pipeline.drafting.filters import wavelength
from phenoz.pipeline.drafting.page import Page
from phenoz.pipeline.drafting.photometry import Photometry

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


def write_place(page: Page, file: File, folder: Path) -> None:
    """Write the path, and what else the file needs to be read."""
    page.set("path", path_from(folder, file), f"{file.sample.table.n_rows:,} rows")
    for key, value in file.sample.layout.items():
        page.guess(key, value, _LAYOUT[key])


def write_bands(page: Page, found: Photometry, *, by_name: bool = False) -> None:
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


def write_columns(page: Page, file: File, found: Photometry) -> None:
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


def write_zero_point(page: Page, file: File, found: Photometry, *, needed: bool) -> None:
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


def write_missing(page: Page, found: Photometry, *, zero_redshifts: bool = False) -> None:
    """Write the markers that a run would not know by itself."""
    if markers := found.markers() + [0.0] * zero_redshifts:
        why = "Too many rows have exactly this for it to be a measurement, so it means unknown."
        page.guess("missing", markers, why)


def write_cuts(page: Page, file: File, made: str | None = None, why: str = "") -> None:
    """Write a cut that is `made`, and suggest those on stars and flags."""
    if made:
        page.guess("select", made, why)
    if cuts := file.cuts():
        instead = ", in place of the line above" if made else ""
        cut = " and ".join([made, *cuts] if made else cuts)
        page.suggest("select", cut, f"To cut what the file flags as stars or bad rows{instead}:")
