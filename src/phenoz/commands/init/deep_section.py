"""The keys that only the deep sample or the spectra have: their redshifts and their area."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from phenoz.commands.init.roles import InputFile, in_expression
from phenoz.commands.init.sections import path_from
from phenoz.commands.init.yaml_page import YamlPage
from phenoz.config.loading import EDIT_ME

#: Stars are a small share of a galaxy survey's spectra. More zeros than this mean "unknown".
MAX_STARS = 0.2
FAINTER_CHANCE = 1e-3
MAX_FIELDS = 20
AREA = (
    "The area that these galaxies cover in square degrees, which sets the sample variance; or .inf "
    "if they are drawn from the whole of the wide sample's sky."
)


def deep_redshift(deep: InputFile, catalogs: Sequence[InputFile]) -> str | None:
    """Return the deep file's redshift column, unless it is a truth that `catalogs` stand in for."""
    name = deep.redshift
    return None if catalogs and deep.kind_of(name) == "true_redshift" else name


def zeros_are_unknown(file: InputFile, name: str | None) -> bool:
    """Return whether redshifts of exactly 0 are too many to be stars, or faint, as failures are."""
    share = _zero_share(file, name)
    if name is None or not 0 < share <= MAX_STARS:
        return share > 0
    z, fluxes = file.preview.numbers(name), file.photometry.fluxes()
    flux = fluxes[len(fluxes) // 2]
    zeros, others = (flux[rows & np.isfinite(flux)] for rows in (z == 0, z > 0))
    if not (len(zeros) and len(others)):
        return False
    return bool(stats.mannwhitneyu(zeros, others, alternative="less").pvalue < FAINTER_CHANCE)


def star_cut(deep: InputFile, name: str | None) -> tuple[str | None, str]:
    """Return the cut that removes objects at a redshift of exactly 0, and the reason for it."""
    share = _zero_share(deep, name)
    if name is None or not share or zeros_are_unknown(deep, name):
        return None, ""
    why = f"{share:.1%} of the redshifts are exactly 0, and are taken to be stars."
    return f"{in_expression(name)} != 0", why


def write_redshifts(
    page: YamlPage, deep: InputFile, catalogs: Sequence[InputFile], folder: Path
) -> None:
    """Write the redshift column, or the list of catalogues."""
    name = deep_redshift(deep, catalogs)
    if not catalogs and not (name and deep.secure_cut()):
        page.guess("redshift", name or EDIT_ME, _why_redshift(deep, name))
        if name and (cut := deep.grade_cut()):
            why = f"Every one is trusted. If {cut} marks the secure ones, keep only those."
            entry = {"redshift": name, "kind": "spectroscopic", "select": cut}
            page.suggest("redshift", [entry], why)
            page.report(f"{page.name}.redshift: {why}")
        return
    entries = [_matched_entry(file, deep, folder) for file in catalogs]
    entries += [_entry(deep, name)] if name else []
    page.begin_list("redshift", "Best first: each galaxy takes the first redshift that it has.")
    for entry, why in sorted(entries, key=lambda each: each[0]["kind"] != "spectroscopic"):
        ask = f"Set kind of {entry.get('path', name)} to spectroscopic or photometric. "
        page.item(entry, ask * (entry["kind"] == EDIT_ME) + why)
        place = entry.get("path", f"the {page.name} file")
        page.report(f"{page.name}.redshift: {entry['redshift']} in {place}. {why}")


def write_sky(page: YamlPage, file: InputFile, field: str | None) -> None:
    """Write the column of the `field`, if it names a few, and the position or else the area."""
    names = np.unique(file.preview.whole(field)[0] if field else [])
    if has_fields := names.dtype.kind != "f" and 1 < len(names) <= MAX_FIELDS:
        page.guess("field", field, f"Taken to name {len(names)} fields, each with its own sky.")
    if file.position:
        page.guess("position", file.position, "The sky that they cover sets the sample variance.")
    else:
        areas = dict.fromkeys(names.tolist(), EDIT_ME) if has_fields else EDIT_ME
        page.set("area_deg2", areas, AREA)


def write_targeted(page: YamlPage, spectra: InputFile) -> None:
    """Write which rows' redshifts were attempted, if a column says so."""
    if flag := spectra.first("targeted"):
        why = "By its name. Those of these rows that have no redshift are failures."
        page.guess("targeted", f"{in_expression(flag)} > 0", why)
    else:
        page.suggest("complete", True, "If no redshift failed for reasons that depend on redshift.")


def _zero_share(file: InputFile, name: str | None) -> float:
    """Return the share of a column's redshifts that are exactly 0."""
    return float(np.mean(file.known_redshifts(name) == 0)) if name else 0.0


def _why_redshift(file: InputFile, name: str | None) -> str:
    others = [
        f"{other} ({fault or 'also possible'})"
        for other, fault in file.redshift_verdicts.items()
        if other != name
    ]
    passed_over = f" Passed over: {', '.join(others)}." if others else ""
    if name is None:
        return f"The column of true redshifts, of which none was found.{passed_over}"
    z, rows = file.known_redshifts(name), len(file.preview.values(name))
    doubt = " Make sure that it is not a photo-z." * (file.kind_of(name) == "plain_redshift")
    doubt += " It is named as a simulation's truth." * (file.kind_of(name) == "true_redshift")
    known = f"Known for {len(z) / rows:.0%} of rows, from {z.min():.2f} to {z.max():.2f}."
    return known + doubt + passed_over


def _kind(file: InputFile, name: str | None) -> str:
    kind, file_name = file.kind_of(name), file.preview.name.lower()
    if kind != "spectroscopic" and (kind == "photo_z" or "phot" in file_name):
        return "photometric"
    return "spectroscopic" if kind == "spectroscopic" or "spec" in file_name else EDIT_ME


def _entry(file: InputFile, name: str | None) -> tuple[dict[str, Any], str]:
    entry, why = {"redshift": name or EDIT_ME, "kind": _kind(file, name)}, _why_redshift(file, name)
    if name and (cut := file.secure_cut()):
        return entry | {"select": cut}, f"{why} Only those that the survey calls secure are used."
    if cut := file.grade_cut():
        why += f' If it marks the secure ones, add select: "{cut}".'
    return entry, why


def _matched_entry(file: InputFile, deep: InputFile, folder: Path) -> tuple[dict[str, Any], str]:
    name = file.listed_redshift
    entry, why = _entry(file, name)
    entry = {"path": path_from(folder, file), **file.preview.layout, **entry}
    link = file.first("deep_id")
    if file.position and deep.position and not (link and deep.ids):
        entry["position"] = file.position
    elif deep.ids and (link := link or file.first("id")):
        entry["id"] = link
        why += f" Its {link} is taken to be the deep file's {deep.ids[0]}."
    else:
        entry["id"] = EDIT_ME
        why += " Match it by id, a column of deep IDs, or by position: [RA, DEC]."
    if _zero_share(file, name):
        entry["missing"] = [0]
        why += " Redshifts of exactly 0 are not used."
    return entry, why
