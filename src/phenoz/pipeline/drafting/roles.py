"""Which file is the wide sample, the deep sample, the injections or a list of redshifts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from phenoz.errors import InputError
from phenoz.pipeline.drafting.band_names import find_pairs
from phenoz.pipeline.drafting.columns import DEEP_LINK, SPECTROSCOPIC, TRUE_REDSHIFT, File, is_like

ROLES = ("deep", "wide", "injections")
REDSHIFTS = "redshifts"
_FILE_NAMES = {
    "wide": "wide|source|lens|shear|target",
    "deep": "deep|spec|train|calib",
    "injections": "inject|balrog",
}
STATED = "you said so"


@dataclass(frozen=True)
class Roles:
    """The catalogues by role, the reasons for each, and the files that hold only redshifts."""

    files: dict[str, File]
    reasons: dict[str, str]
    redshifts: list[File]


def assign_roles(files: Sequence[File], stated: Mapping[File, str]) -> Roles:
    """Give each file the role that the user `stated` or else, taken together, the likeliest."""
    redshifts = [
        f for f in files if stated.get(f) == REDSHIFTS or not (f.photometries or f in stated)
    ]
    catalogs = [file for file in files if file not in redshifts]
    for file in files:
        if not (file.redshift_verdicts and catalogs if file in redshifts else file.photometries):
            raise InputError(_unusable(file, as_redshifts=stated.get(file) == REDSHIFTS))
    if len(catalogs) > len(ROLES):
        raise InputError(
            f"{len(catalogs)} files hold photometry, and a run takes up to three catalogues. Give "
            "one that is in many files as its folder or a quoted glob, and one that serves only "
            f"for its redshifts as {REDSHIFTS}=FILE."
        )
    options = [dict(zip(ROLES, order, strict=False)) for order in permutations(catalogs)]
    if len(catalogs) == 1 and (
        stated.get(catalogs[0]) == "wide" or _is_only_wide(catalogs[0], stated, redshifts)
    ):
        options = [{"wide": catalogs[0]}]
    options = [each for each in options if all(stated.get(f, r) == r for r, f in each.items())]
    _refuse_lone_injections(catalogs, stated)
    if not options:
        raise InputError("give each of wide=, deep= and injections= to one file at most")

    def evidence(role: str, file: File) -> dict[str, float]:
        return {STATED: 0} if file in stated else _evidence(role, file, catalogs)

    best = max(options, key=lambda each: sum(sum(evidence(*i).values()) for i in each.items()))
    reasons = {role: "; ".join(evidence(role, f)) or "it is left over" for role, f in best.items()}
    return Roles(best, reasons, redshifts)


def _is_only_wide(file: File, stated: Mapping[File, str], redshifts: Sequence[File]) -> bool:
    return file.redshift is None and not redshifts and file not in stated


def _evidence(role: str, file: File, catalogs: Sequence[File]) -> dict[str, float]:
    """Return the signs that a file has this role, with the weight of each."""
    others = [other for other in catalogs if other is not file]
    bands, rows = len(file.photometry.bands), file.sample.table.n_rows
    found: dict[str, float] = {}
    if others and (word := re.search(_FILE_NAMES[role], file.sample.name, re.IGNORECASE)):
        found[f'its name has "{word[0]}"'] = 3
    if role == "injections" and (link := file.first(DEEP_LINK)):
        found[f"it has {link}"] = 6
    if role == "wide" and others and file.redshift is None:
        found["it has no redshifts"] = 1
    if role == "wide" and all(rows > other.sample.table.n_rows for other in others):
        found["it has the most rows" if others else "it has no redshifts"] = 0.5
    if role == "deep" and file.redshift:
        found["it has redshifts"] = 1 if is_like(file.redshift, TRUE_REDSHIFT) else 4
    if role == "deep" and others and file.redshift and is_like(file.redshift, SPECTROSCOPIC):
        found["they are named as spectroscopic"] = 1
    if role == "deep" and others and all(bands > len(o.photometry.bands) for o in others):
        found["it has the most bands"] = 4
    return found


def _refuse_lone_injections(catalogs: Sequence[File], stated: Mapping[File, str]) -> None:
    for file in catalogs if len(catalogs) < len(ROLES) else ():
        named = re.search(_FILE_NAMES["injections"], file.sample.name, re.IGNORECASE)
        if stated.get(file, "injections" if named else None) == "injections":
            raise InputError(
                f"{file.sample.name} seems to hold injections, which need a wide and a deep "
                "catalogue beside them. Give all three, or write wide= or deep= before its name."
            )


def _unusable(file: File, *, as_redshifts: bool) -> str:
    columns, path = file.sample.columns, file.sample.table.settings.path
    listed = ", ".join(columns[:40]) + ", ..." * (len(columns) > 40)
    if as_redshifts:
        return f"{path} has no column named like a redshift. Its columns are: {listed}."
    paired = ", ".join(pair.value for pair in find_pairs(columns)[:10])
    return (
        f"{path}: found no fluxes or magnitudes, with errors, in two or more bands"
        + (f" (only {paired} with errors)" if paired else "")
        + f". Colours cannot stand in for them. Its columns are: {listed}. If they are there "
        "under unusual names, list them in a configuration of your own, as in flux: [a, b, c]."
    )
