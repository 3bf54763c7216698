"""What the columns of each of the user's files seem to be, and so which role the file has.

The roles are the wide sample, the deep sample, the injections, and any lists of redshifts. Spectra
in the wide bands have the deep sample's role.
"""

import json
import keyword
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.calibration.redshifts import HIGHEST_REDSHIFT
from phenoz.catalog.columns import Array, is_text
from phenoz.commands.init.conventions import TABLE, WORDS
from phenoz.commands.init.photometry_columns import BandSet, find_pairs
from phenoz.commands.init.preview import Preview, numbers_or_nan
from phenoz.errors import InputError

MIN_DISTINCT_REDSHIFTS = 5
#: Two columns hold the same redshifts if they typically differ by less than this, times 1 + z.
SAME_REDSHIFT = 0.002
REDSHIFT_KINDS = ("spectroscopic", "plain_redshift", "true_redshift", "photo_z")
ROLES = ("deep", "wide", "injections")
REDSHIFTS, SPECTRA = "redshifts", "spectra"
STATED, PHOTO_Z = "you said so", "a photo-z"


@dataclass(frozen=True, eq=False)
class InputFile:
    """One of the user's files, and what its columns seem to be."""

    preview: Preview
    photometries: list[BandSet]

    @property
    def photometry(self) -> BandSet:
        """The likeliest set of bands."""
        return self.photometries[0]

    def first(self, *kinds: str) -> str | None:
        """Return the likeliest column of one of these `kinds` of the table's names, if any."""
        return next(iter(self.preview.named(*kinds)), None)

    def kind_of(self, name: str | None) -> str | None:
        """Return what a redshift's name says of it. Any sign of a photo-z outweighs the others."""
        kinds = ("photo_z", "spectroscopic", "true_redshift", "plain_redshift")
        return next((kind for kind in kinds if name in self.preview.named(kind)), None)

    def known_redshifts(self, name: str) -> FloatArray:
        """Return a column's sampled values that a run would take as redshifts."""
        z = self.preview.numbers(name)
        return z[(z >= 0) & (z < HIGHEST_REDSHIFT)]

    @cached_property
    def redshift_verdicts(self) -> dict[str, str | None]:
        """Each column named like a redshift, best first, with any reason not to use it."""
        bands = {band.pair.value for each in self.photometries for band in each.bands.values()}
        names = self.preview.named(*REDSHIFT_KINDS)
        return {name: self._fault(name) for name in names if name not in bands}

    @property
    def redshift(self) -> str | None:
        """The column of true redshifts, if there seems to be one."""
        return next((name for name, fault in self.redshift_verdicts.items() if not fault), None)

    @property
    def listed_redshift(self) -> str | None:
        """The column that the file offers as a list of redshifts, which may be a photo-z."""
        photo_z = (name for name, fault in self.redshift_verdicts.items() if fault == PHOTO_Z)
        return self.redshift or next(photo_z, None)

    def _fault(self, name: str) -> str | None:
        known, z = self.known_redshifts(name), self.preview.numbers(name)
        distinct = np.unique(known)
        if len(distinct) == 1:
            return f"all {distinct[0]:g}"
        if len(distinct) < max(MIN_DISTINCT_REDSHIFTS, len(np.unique(z[z >= HIGHEST_REDSHIFT]))):
            return "its values are not redshifts"
        if np.all(distinct == np.rint(distinct)):
            return "whole numbers"
        if self.kind_of(name) != "plain_redshift":
            return PHOTO_Z if self.kind_of(name) == "photo_z" else None
        for other in self.preview.named("spectroscopic", "true_redshift"):
            better = self.preview.numbers(other)
            both = np.isin(z, known) & np.isin(better, self.known_redshifts(other)) & (better > 0)
            if not both.any() or np.median(abs(z - better)[both] / (1 + z[both])) > SAME_REDSHIFT:
                return f"perhaps a photo-z, since it is not {other}"
        return None

    @cached_property
    def ids(self) -> list[str]:
        """The columns that could identify a row, best first."""
        return [name for name in self.preview.named("id") if self._is_unique(name)]

    def _is_unique(self, name: str) -> bool:
        values = self.preview.values(name)
        exact = values.dtype.kind != "f" or np.all((values % 1 == 0) & (np.spacing(values) <= 1))
        return bool(exact) and len(np.unique(values)) == len(values)

    @cached_property
    def position(self) -> list[str] | None:
        """The columns of RA and Dec, if they declare their units or can only be in degrees."""
        ra, dec = self.first("ra"), self.first("dec")
        if ra is None or dec is None:
            return None
        if all(None not in self.preview.table.units(name) for name in (ra, dec)):
            return [ra, dec]
        across, up = np.abs(self.preview.numbers(ra)), np.abs(self.preview.numbers(dec))
        on_sky = (across <= 360) & (up <= 90)
        could_be_radians = (across <= 2 * np.pi) & (up <= np.pi / 2)
        return [ra, dec] if on_sky.mean() > 0.5 and not could_be_radians[on_sky].all() else None

    def cuts(self) -> dict[str, str]:
        """Return, by column, the usual cuts on stars and flags that keep most rows but not all."""
        cuts = self._cuts(TABLE["cuts"], self.preview.values)
        return {name: cut for name, cut, kept in cuts if 0.3 < kept.mean() < 1}

    def secure_cut(self) -> str | None:
        """Return the survey's own cut on the quality of redshifts, if any row at all fails it."""
        cuts = self._cuts(self.preview.conventions.secure, lambda n: self.preview.whole(n)[0])
        return next((cut for _, cut, kept in cuts if not kept.all()), None)

    def grade_cut(self) -> str | None:
        """Return the cut that would keep secure redshifts, if a column seems to grade them."""
        return next((cut for _, cut, _ in self._cuts(TABLE["grades"], self.preview.values)), None)

    def _cuts(
        self, forms: Mapping[str, str], read: Callable[[str], Array]
    ) -> Iterator[tuple[str, str, BoolArray]]:
        for pattern, form in forms.items():
            for name in (name for name in self.preview.matching(pattern) if "`" not in name):
                values, cut = read(name), form.format(in_expression(name))
                holds = self.preview.table.expression(cut, key="select").holds
                if is_text(values):
                    flags = {w: TABLE["truth"].get(w.lower(), np.nan) for w in np.unique(values)}
                    if kept := [w for w, flag in flags.items() if holds({name: np.r_[flag]})[0]]:
                        yield (
                            name,
                            f"{in_expression(name)} in {json.dumps(kept)}",
                            np.isin(values, kept),
                        )
                        continue
                yield name, cut, holds({name: numbers_or_nan(values)})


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


def in_expression(name: str) -> str:
    """Spell a column's name for use within an expression."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"


def _is_only_wide(
    file: InputFile, stated: Mapping[InputFile, str], redshifts: Sequence[InputFile]
) -> bool:
    return file.redshift is None and not redshifts and file not in stated


def _evidence(role: str, file: InputFile, catalogs: Sequence[InputFile]) -> dict[str, float]:
    """Return the signs that a file has this role, with the weight of each."""
    others = [other for other in catalogs if other is not file]
    bands, rows = len(file.photometry.bands), file.preview.table.n_rows
    signs: dict[str, float] = {}
    if others and (word := WORDS[role].search(file.preview.name)):
        signs[f'its name has "{word[0]}"'] = 3
    if role == "injections" and (link := file.first("deep_id")):
        signs[f"it has {link}"] = 6
    if role == "wide" and others and file.redshift is None:
        signs["it has no redshifts"] = 1
    if role == "wide" and all(rows > other.preview.table.n_rows for other in others):
        signs["it has the most rows" if others else "it has no redshifts"] = 0.5
    if role == "deep" and file.redshift:
        signs["it has redshifts"] = 1 if file.kind_of(file.redshift) == "true_redshift" else 4
    if role == "deep" and others and file.kind_of(file.redshift) == "spectroscopic":
        signs["they are named as spectroscopic"] = 1
    if role == "deep" and others and all(bands > len(o.photometry.bands) for o in others):
        signs["it has the most bands"] = 4
    return signs


def _refuse_lone_injections(catalogs: Sequence[InputFile], stated: Mapping[InputFile, str]) -> None:
    for file in catalogs if len(catalogs) < len(ROLES) else ():
        named = WORDS["injections"].search(file.preview.name)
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
        f"{path}: found no fluxes or magnitudes in two or more bands"
        + (f" (only {paired} with errors)" if paired else "")
        + f". Fluxes need errors. Colours cannot stand in. Its columns are: {listed}. If they have "
        "unusual names, list them in a configuration of your own, as in flux: [a, b, c]."
    )
