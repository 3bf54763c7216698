"""The keys that only the deep sample or the spectra have: their redshifts and their area."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from phenoz.arrays import FloatArray, unit_vectors
from phenoz.catalog import as_numbers
from phenoz.catalog.columns import Array
from phenoz.commands.init.roles import InputFile, in_expression
from phenoz.commands.init.sections import path_from
from phenoz.commands.init.yaml_page import YamlPage
from phenoz.config.loading import EDIT_ME

MIN_POSITIONS, MAX_POSITIONS = 100, 50_000
NEIGHBOURS = 4
#: A stray position counts for no more than this many times a typical one's share of the sky.
MAX_SHARE = 10
WHOLE_SKY_DEG2 = 41253.0


#: Stars are a small share of a galaxy survey's spectra. More zeros than this mean "unknown".
MAX_STARS = 0.2
FAINTER_CHANCE = 1e-3
MAX_FIELDS = 20
AREA = (
    "The deep field's area in square degrees, which sets the sample variance; or .inf if its "
    "galaxies are drawn from the whole of the wide sample's sky."
)
SPECTRA_AREA = (
    "The area that the spectra cover in square degrees, which sets the sample variance; or .inf if "
    "they are drawn from the whole of the wide sample's sky."
)


def covered_area(ra: FloatArray, dec: FloatArray) -> float | None:
    """Estimate the area of sky that a catalogue covers.

    Among random points, the circle out to a point's k-th neighbour holds k points' share of the
    area on average. The sum of those shares follows any outline, and leaves out holes and the gaps
    between fields. Edges make it too large by about 1.5 / sqrt(points).

    Parameters
    ----------
    ra, dec
        Shape (rows,), in degrees. Repeated and impossible positions are left out.

    Returns
    -------
    float | None
        In square degrees, or None if the positions are too few to tell.
    """
    rows = np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MAX_POSITIONS), replace=False)
    ra, dec = np.unique(np.column_stack([ra[rows], dec[rows]]), axis=0).T
    if len(ra) < MIN_POSITIONS:
        return None
    points = unit_vectors(ra, dec)
    chord, _ = KDTree(points).query(points, k=[NEIGHBOURS + 1])
    share = np.pi * np.degrees(chord) ** 2 / NEIGHBOURS
    return min(float(np.minimum(share, MAX_SHARE * np.median(share)).sum()), WHOLE_SKY_DEG2)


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
    if not catalogs and not (name and deep.secure_cut(name)):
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


def write_area(page: YamlPage, deep: InputFile) -> None:
    """Write the position, any fields, and the area that the positions cover."""
    field, labels, fields = _fields(deep, "field")
    areas: list[float | None] = [None] * max(len(fields), 1)
    if deep.position:
        page.set("position", deep.position, "RA and Dec, in degrees.")
        ra, dec = (as_numbers(each, what="position") for each in deep.preview.whole(*deep.position))
        members = [labels == name for name in fields] or [np.ones(len(ra), dtype=bool)]
        areas = [covered_area(ra[rows], dec[rows]) for rows in members]
    values = [float(f"{area:.3g}") if area else EDIT_ME for area in areas]
    why = f"Estimated from the positions: replace it if you know it. {AREA}" if all(areas) else AREA
    if fields:
        page.set("field", field, f"{len(fields)} deep fields.")
    page.guess("area_deg2", dict(zip(fields, values, strict=True)) if fields else values[0], why)


def write_sky(page: YamlPage, spectra: InputFile) -> None:
    """Write the spectra's position and any surveys, or ask for their area."""
    if not spectra.position:
        page.set("area_deg2", EDIT_ME, SPECTRA_AREA)
        return
    why = "RA and Dec, in degrees. The sky that they cover sets the sample variance."
    page.guess("position", spectra.position, why)
    field, _, fields = _fields(spectra, "survey", "field")
    if fields:
        page.guess("field", field, f"Taken to name {len(fields)} surveys, each with its own sky.")


def write_targeted(page: YamlPage, spectra: InputFile) -> None:
    """Write which rows' redshifts were attempted, if a column says so."""
    if flag := spectra.first("targeted"):
        why = "By its name. Those of these rows that have no redshift are failures."
        page.guess("targeted", f"{in_expression(flag)} > 0", why)
    else:
        page.suggest("complete", True, "If no redshift failed for reasons that depend on redshift.")


def _fields(file: InputFile, *kinds: str) -> tuple[str | None, Array, list[Any]]:
    """Return the column that names the fields, its values, and the names if there are a few."""
    field = file.first(*kinds)
    labels = file.preview.whole(field)[0] if field else np.zeros(0)
    names = np.unique(labels) if labels.dtype.kind != "f" else labels[:0]
    return field, labels, names.tolist() if 1 < len(names) <= MAX_FIELDS else []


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
    if name and (cut := file.secure_cut(name)):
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
