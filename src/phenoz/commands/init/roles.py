"""What the columns of each of the user's files seem to be, and so which role the file has.

The roles are the wide sample, the deep sample, the injections, and any lists of redshifts. Spectra
in the wide bands have the deep sample's role.
"""

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.redshifts import HIGHEST_REDSHIFT
from phenoz.commands.init.photometry_columns import BandSet, find_pairs, find_photometry
from phenoz.commands.init.preview import Preview, squashed
from phenoz.errors import InputError

# Patterns of names, for `Preview.named`.
SPECTROSCOPIC = r"(z|redshift)s?pec(tro)?(best)?|spec(tro)?(z|redshift)|zsp?"
PLAIN_REDSHIFT = r"z|redshift(hp)?|z(helio|cmb|obs|best)|bestz"
TRUE_REDSHIFT = r"(z|redshift)tru(e|th)|tru(e|th)(z|redshift)"
PHOTO_Z = (
    r"(z|redshift)phot[oz]?|photo?(z|redshift)|z(p|b|mean|mode|median|peak|mc)"
    r"|(dnf|bpz|eazy|ez|lp|lephare)z(mean|best|phot|pdf)?(sof|mof)?"
)
DEEP_LINK = r"(deep|true|truth|input)(object|gal|galaxy)?id|id(deep|true|truth|input)"
ID = (r"(coadd)?(obj|objects?|gal|galaxy|source|target)?id|number", r"id.+|.+(?<!gr)(?<!centro)id")
RA = r"(coord)?(ra|alpha)(j?2000|deg)?|rightascension"
DEC = r"(coord)?(dec|decl|de|delta)(j?2000|deg)?|declination"
TIMES_INJECTED = r"timesinjected|(n|num)inj(ect(ed|ions)?)?|injectioncounts?"
REDSHIFT_QUALITY = r"cc|n?q(op|z|f)?|z(spec)?(flag|q|quality|warn|warning|conf)|(flag|quality)z?"
#: Cuts that are often wanted, by the column that they need.
CUTS = {
    r"classstar": "{} < 0.9",
    r"(ref)?extendedness": "{} > 0.5",
    r"(is)?star(flag)?": "{} == 0",
    r"(detect)?isprimary": "{} == 1",
    r"flags?(gold|foreground|badregions?)?|(flag)?mask.*": "{} == 0",
}
MIN_DISTINCT_REDSHIFTS = 5


ROLES = ("deep", "wide", "injections")
REDSHIFTS, SPECTRA = "redshifts", "spectra"
_FILE_NAMES = {
    "wide": "wide|source|lens|shear|target",
    "deep": "deep|spec|train|calib",
    "injections": "inject|balrog",
}
STATED = "you said so"


@dataclass(frozen=True, eq=False)
class InputFile:
    """One of the user's files, and what its columns seem to be."""

    preview: Preview
    photometries: list[BandSet]

    @classmethod
    def from_preview(cls, preview: Preview) -> Self:
        """Search the columns for photometry, which reads a sample of their rows."""
        return cls(preview, find_photometry(preview))

    @property
    def photometry(self) -> BandSet:
        """The likeliest set of bands."""
        return self.photometries[0]

    def first(self, *patterns: str) -> str | None:
        """Return the column that best matches, if any."""
        return next(iter(self.preview.named(*patterns)), None)

    def known_redshifts(self, name: str) -> FloatArray:
        """Return a column's sampled values that a run would take as redshifts."""
        z = self.preview.numbers(name)
        return z[(z >= 0) & (z < HIGHEST_REDSHIFT)]

    @cached_property
    def redshift_verdicts(self) -> dict[str, str | None]:
        """Each column named like a redshift, best first, with any reason not to use it."""
        bands = {band.pair.value for each in self.photometries for band in each.bands.values()}
        names = self.preview.named(SPECTROSCOPIC, PLAIN_REDSHIFT, TRUE_REDSHIFT, PHOTO_Z)
        return {name: self._fault(name) for name in names if name not in bands}

    @property
    def redshift(self) -> str | None:
        """The column of true redshifts, if there seems to be one."""
        return next((name for name, fault in self.redshift_verdicts.items() if not fault), None)

    def _fault(self, name: str) -> str | None:
        known, z = self.known_redshifts(name), self.preview.numbers(name)
        distinct = np.unique(known)
        if len(distinct) == 1:
            return f"all {distinct[0]:g}"
        if len(distinct) < max(MIN_DISTINCT_REDSHIFTS, len(np.unique(z[z >= HIGHEST_REDSHIFT]))):
            return "its values are not redshifts"
        if np.all(distinct == np.rint(distinct)):
            return "whole numbers"
        return "a photo-z" if is_like(name, PHOTO_Z) else None

    @cached_property
    def ids(self) -> list[str]:
        """The columns that could identify a row, best first."""
        return [name for name in self.preview.named(*ID) if self._is_unique(name)]

    def _is_unique(self, name: str) -> bool:
        values = self.preview.values(name)
        exact = values.dtype.kind != "f" or np.all((values % 1 == 0) & (np.spacing(values) <= 1))
        return bool(exact) and len(np.unique(values)) == len(values)

    @cached_property
    def position(self) -> list[str] | None:
        """The columns of RA and Dec, if their values can only be degrees."""
        ra, dec = self.first(RA), self.first(DEC)
        if ra is None or dec is None:
            return None
        across, up = np.abs(self.preview.numbers(ra)), np.abs(self.preview.numbers(dec))
        on_sky = (across <= 360) & (up <= 90)
        could_be_radians = (across <= 2 * np.pi) & (up <= np.pi / 2)
        return [ra, dec] if on_sky.mean() > 0.5 and not could_be_radians[on_sky].all() else None

    def cuts(self) -> dict[str, str]:
        """Return, by column, the usual cuts on stars and flags that keep most rows but not all."""
        cuts = {}
        for pattern, form in CUTS.items():
            for name in filter(_can_be_quoted, self.preview.named(pattern)):
                cut = form.format(in_expression(name))
                values = {name: self.preview.numbers(name)}
                if 0.3 < self.preview.table.expression(cut, key="select").holds(values).mean() < 1:
                    cuts[name] = cut
        return cuts


@dataclass(frozen=True)
class Roles:
    """The catalogues by role, the reasons for each, and the files that hold only redshifts.

    `direct` is whether the deep file was stated to be spectra, or None if its role was guessed.
    """

    files: dict[str, InputFile]
    reasons: dict[str, str]
    redshifts: list[InputFile]
    direct: bool | None


def assign_roles(files: Sequence[InputFile], stated: Mapping[InputFile, str]) -> Roles:
    """Give each file the role that the user `stated` or else, taken together, the likeliest."""
    direct = True if SPECTRA in stated.values() else False if "deep" in stated.values() else None
    stated = {file: "deep" if role == SPECTRA else role for file, role in stated.items()}
    redshifts = [
        f for f in files if stated.get(f) == REDSHIFTS or not (f.photometries or f in stated)
    ]
    catalogs = [file for file in files if file not in redshifts]
    for file in files:
        if not (file.redshift_verdicts and catalogs if file in redshifts else file.photometries):
            raise InputError(_unusable(file, as_redshifts=stated.get(file) == REDSHIFTS))
    if direct and len(catalogs) != 2:
        raise InputError(
            f"{SPECTRA}= goes with a wide catalogue and no other photometry. Give spectra that are "
            "in several files as their folder or a quoted glob."
        )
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
        raise InputError("give each of wide=, deep=, spectra= and injections= to one file at most")

    def evidence(role: str, file: InputFile) -> dict[str, float]:
        return {STATED: 0} if file in stated else _evidence(role, file, catalogs)

    best = max(options, key=lambda each: sum(sum(evidence(*i).values()) for i in each.items()))
    reasons = {role: "; ".join(evidence(role, f)) or "it is left over" for role, f in best.items()}
    return Roles(best, reasons, redshifts, direct)


def is_like(name: str, pattern: str) -> bool:
    """Return whether a column's name matches one of the patterns above."""
    return bool(re.fullmatch(pattern, squashed(name).lower()))


def in_expression(name: str) -> str:
    """Spell a column's name for use within an expression."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"


def _can_be_quoted(name: str) -> bool:
    return "`" not in name


def _is_only_wide(
    file: InputFile, stated: Mapping[InputFile, str], redshifts: Sequence[InputFile]
) -> bool:
    return file.redshift is None and not redshifts and file not in stated


def _evidence(role: str, file: InputFile, catalogs: Sequence[InputFile]) -> dict[str, float]:
    """Return the signs that a file has this role, with the weight of each."""
    others = [other for other in catalogs if other is not file]
    bands, rows = len(file.photometry.bands), file.preview.table.n_rows
    signs: dict[str, float] = {}
    if others and (word := re.search(_FILE_NAMES[role], file.preview.name, re.IGNORECASE)):
        signs[f'its name has "{word[0]}"'] = 3
    if role == "injections" and (link := file.first(DEEP_LINK)):
        signs[f"it has {link}"] = 6
    if role == "wide" and others and file.redshift is None:
        signs["it has no redshifts"] = 1
    if role == "wide" and all(rows > other.preview.table.n_rows for other in others):
        signs["it has the most rows" if others else "it has no redshifts"] = 0.5
    if role == "deep" and file.redshift:
        signs["it has redshifts"] = 1 if is_like(file.redshift, TRUE_REDSHIFT) else 4
    if role == "deep" and others and file.redshift and is_like(file.redshift, SPECTROSCOPIC):
        signs["they are named as spectroscopic"] = 1
    if role == "deep" and others and all(bands > len(o.photometry.bands) for o in others):
        signs["it has the most bands"] = 4
    return signs


def _refuse_lone_injections(catalogs: Sequence[InputFile], stated: Mapping[InputFile, str]) -> None:
    for file in catalogs if len(catalogs) < len(ROLES) else ():
        named = re.search(_FILE_NAMES["injections"], file.preview.name, re.IGNORECASE)
        if stated.get(file, "injections" if named else None) == "injections":
            raise InputError(
                f"{file.preview.name} seems to hold injections, which need a wide and a deep "
                "catalogue beside them. Give all three, or write wide= or deep= before its name."
            )


def _unusable(file: InputFile, *, as_redshifts: bool) -> str:
    columns, path = file.preview.columns, file.preview.table.settings.path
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
