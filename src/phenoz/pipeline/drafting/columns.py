"""The columns of a file other than its photometry: redshifts, IDs, positions and flags."""

import keyword
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.pipeline.deep.redshift_catalogs import HIGHEST_REDSHIFT
from phenoz.pipeline.drafting.photometry import Photometry, find_photometry
from phenoz.pipeline.drafting.sample import Sample, squashed

# Patterns of names, for `Sample.named`.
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


@dataclass(frozen=True, eq=False)
class File:
    """One of the user's files, and what its columns seem to be."""

    sample: Sample
    photometries: list[Photometry]

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Find the photometry."""
        return cls(sample, find_photometry(sample))

    @property
    def photometry(self) -> Photometry:
        """The likeliest set of bands."""
        return self.photometries[0]

    def first(self, *patterns: str) -> str | None:
        """Return the column that best matches, if any."""
        return next(iter(self.sample.named(*patterns)), None)

    def known_redshifts(self, name: str) -> FloatArray:
        """Return the sampled values that a run would take as redshifts."""
        z = self.sample.numbers(name)
        return z[(z >= 0) & (z < HIGHEST_REDSHIFT)]

    @cached_property
    def redshift_verdicts(self) -> dict[str, str | None]:
        """Each column named like a redshift, best first, with any reason not to use it."""
        bands = {band.pair.value for each in self.photometries for band in each.bands.values()}
        names = self.sample.named(SPECTROSCOPIC, PLAIN_REDSHIFT, TRUE_REDSHIFT, PHOTO_Z)
        return {name: self._fault(name) for name in names if name not in bands}

    @property
    def redshift(self) -> str | None:
        """The column of true redshifts, if there seems to be one."""
        return next((name for name, fault in self.redshift_verdicts.items() if not fault), None)

    def _fault(self, name: str) -> str | None:
        known, z = self.known_redshifts(name), self.sample.numbers(name)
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
        return [name for name in self.sample.named(*ID) if self._is_unique(name)]

    def _is_unique(self, name: str) -> bool:
        values = self.sample.values(name)
        exact = values.dtype.kind != "f" or np.all((values % 1 == 0) & (np.spacing(values) <= 1))
        return bool(exact) and len(np.unique(values)) == len(values)

    @cached_property
    def position(self) -> list[str] | None:
        """The columns of RA and Dec, if their values can only be degrees."""
        ra, dec = self.first(RA), self.first(DEC)
        if ra is None or dec is None:
            return None
        across, up = np.abs(self.sample.numbers(ra)), np.abs(self.sample.numbers(dec))
        on_sky = (across <= 360) & (up <= 90)
        could_be_radians = (across <= 2 * np.pi) & (up <= np.pi / 2)
        return [ra, dec] if on_sky.mean() > 0.5 and not could_be_radians[on_sky].all() else None

    def cuts(self) -> list[str]:
        """Return the usual cuts on stars and flags that would keep most rows, but not all."""
        found = []
        for pattern, form in CUTS.items():
            for name in filter(_can_be_quoted, self.sample.named(pattern)):
                cut = form.format(in_expression(name))
                values = {name: self.sample.numbers(name)}
                if 0.3 < self.sample.table.expression(cut, key="select").holds(values).mean() < 1:
                    found.append(cut)
        return found


def is_like(name: str, pattern: str) -> bool:
    """Say whether a column's name matches one of the patterns above."""
    return bool(re.fullmatch(pattern, squashed(name).lower()))


def in_expression(name: str) -> str:
    """Spell a column's name for use within an expression."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"`{name}`"


def _can_be_quoted(name: str) -> bool:
    return "`" not in name
