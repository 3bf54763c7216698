"""Reading a catalogue of redshifts, and matching its rows to the deep galaxies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.likeness import best_rank_correlation
from phenoz.catalog import Galaxies, RowCounts, Table, TableSettings, as_numbers
from phenoz.catalog.matching import NO_MATCH, SkyIndex, find_ids
from phenoz.config.samples import DeepConfig, RedshiftCatalogConfig
from phenoz.errors import InputError

RA, DEC = "deep.position[0]", "deep.position[1]"
#: Catalogues mark a failed redshift with 9, 9.99 or 99, and no survey galaxy is so far.
HIGHEST_REDSHIFT = 9.0
#: Two redshifts of one galaxy further apart than this, over 1 + z, cannot both be right.
AGREEMENT = 0.005
#: Moved by this many degrees, a catalogue matches only by chance, and must then match far less.
DECOY_SHIFT, MAX_CHANCE_SHARE = 0.01, 0.5
#: More distinct impossible values than this are not markers.
MAX_MARKERS = 10
#: This many redshifts of one catalogue cannot all be equal.
MIN_VARYING = 5
#: Among this many galaxies, true redshifts correlate at least this well with some flux or colour.
MIN_TESTED, MIN_CORRELATION, MAX_TESTED = 500, 0.2, 50_000


@dataclass(frozen=True, eq=False)
class Matched:
    """A catalogue's redshift for each deep galaxy, NaN where it has none, and its rows' fates."""

    z: FloatArray
    counts: RowCounts


@dataclass(frozen=True)
class RedshiftCatalog:
    """A catalogue whose columns have been checked."""

    settings: RedshiftCatalogConfig
    table: Table
    z_key: str
    columns: dict[str, str]

    @classmethod
    def open(cls, deep: DeepConfig, index: int) -> Self:
        """Open one of the catalogues that the deep sample's settings name."""
        settings, key = deep.catalogs[index], deep.catalog_key(index)
        layout = settings.model_dump(include=set(TableSettings.model_fields))
        if settings.path is None:
            layout |= deep.model_dump(include={"path", "group", "columns"})
        layout["missing"] = [*deep.missing, *settings.missing]
        table = Table.open(TableSettings(**layout), key=key)
        z_key = f"{key}.redshift" if isinstance(deep.redshift, list) else key
        columns = {z_key: settings.redshift}
        columns |= {f"{key}.id": settings.id} if settings.id else {}
        columns |= {f"{key}.position[{n}]": c for n, c in enumerate(settings.position or ())}
        for name, text in columns.items():
            table.expression(text, key=name)
        table.selection()
        return cls(settings, table, z_key, columns)

    def match(self, deep: Galaxies) -> Matched:
        """Read the catalogue. Redshifts of `HIGHEST_REDSHIFT` or more come back as infinite."""
        row, values, counts = self.table.read_all(self.columns)
        key, section = self.z_key, self.table.key
        z = as_numbers(values[key], what=key)
        if z.ndim != 1:
            raise InputError("this column must hold one number per row", key=key)
        impossible = (z >= HIGHEST_REDSHIFT) & np.isfinite(z)
        valid = (z >= 0) & (z < HIGHEST_REDSHIFT)
        if valid.sum() >= MIN_VARYING:
            refuse_one_value(z[valid], key)
        if len(np.unique(z[impossible])) > max(valid.sum(), MAX_MARKERS):
            raise InputError(
                f"most values are {HIGHEST_REDSHIFT:g} or more. If they are velocities, "
                f'write "{self.settings.redshift} / 299792.458".',
                key=key,
            )

        if self.settings.position is not None:
            names = (f"{section}.position[{axis}]" for axis in (0, 1))
            ra, dec = (as_numbers(values[name], what=f"{name}, in degrees") for name in names)
            galaxy = self._match_on_sky(ra, dec, deep)
        elif self.settings.id is not None and deep.id is not None:
            galaxy = find_ids(values[f"{section}.id"], deep.id, keys=(f"{section}.id", "deep.id"))
        else:
            galaxy = find_ids(row, deep.row, keys=(key, "deep"))
        matched = galaxy != NO_MATCH
        found, repeats = _one_per_galaxy(galaxy[valid & matched], z[valid & matched], len(deep))
        if self.settings.path is not None:
            self._refuse_false_matches(found, deep)

        found[np.isin(np.arange(len(deep)), galaxy[impossible]) & np.isnan(found)] = np.inf
        dropped = {"no_redshift": np.sum(~valid), "no_deep_galaxy": np.sum(valid & ~matched)}
        return Matched(found, counts + RowCounts(0, dropped | repeats))

    def _match_on_sky(self, ra: FloatArray, dec: FloatArray, deep: Galaxies) -> IntArray:
        key, radius = f"{self.table.key}.position", self.settings.radius
        known = SkyIndex(deep.numbers(RA), deep.numbers(DEC), "deep.position")
        moved = dec - np.copysign(DECOY_SHIFT, dec)

        def count(declination: FloatArray, within: float) -> int:
            found = known.find(ra, declination, key, radius=within)
            return int(np.sum(found != NO_MATCH))

        galaxy = known.find(ra, dec, key, radius=radius)
        matches, chance = int(np.sum(galaxy != NO_MATCH)), count(moved, radius)
        advice = "Check that both positions are RA and Dec in degrees, on the same astrometry."
        if chance > MAX_CHANCE_SHARE * matches:
            raise InputError(
                f"{matches:,} rows lie within {radius:g} arcseconds of a deep galaxy, and "
                f"{chance:,} would by chance. {advice}",
                key=key,
            )
        if (wider := count(dec, 2 * radius)) - count(moved, 2 * radius) > 2 * (matches + 5):
            raise InputError(
                f"{matches:,} rows lie within {radius:g} arcseconds of a deep galaxy, but "
                f"{wider:,} within twice that. {advice} Or widen its radius.",
                key=key,
            )
        return galaxy

    def _refuse_false_matches(self, z: FloatArray, deep: Galaxies) -> None:
        key, way = self.table.key, "id" if self.settings.id else "position"
        known = np.isfinite(z)
        if not known.any():
            raise InputError(
                f"no selected row of {self.settings.path} has both a redshift and a deep "
                f"galaxy. Check its {way} and redshift columns, or take it off the list.",
                key=key,
            )
        if known.sum() >= MIN_TESTED:
            correlation = colour_correlation(z, deep)
            if correlation < MIN_CORRELATION:
                raise InputError(
                    f"its redshifts are unrelated to the colours of the galaxies that they "
                    f"match (rank correlation {correlation:.2f}). Check its redshift column, and "
                    f"that its {way} means the same as deep.{way}.",
                    key=key,
                )


def refuse_one_value(z: FloatArray, key: str) -> None:
    """Raise `InputError` if several redshifts are all the same."""
    if z.size > 1 and z.min() == z.max():
        raise InputError(f"every redshift is {z[0]:g}. Name the column of redshifts.", key=key)


def colour_correlation(z: FloatArray, deep: Galaxies) -> float:
    """Return the largest rank correlation, of either sign, of finite `z` with a flux or colour."""
    known = np.flatnonzero(np.isfinite(z))
    known = known[:: len(known) // MAX_TESTED + 1]
    level = np.arcsinh(deep.flux[known] / np.nanmedian(deep.flux_err[known], axis=0))
    features = np.hstack([level, np.diff(level, axis=1)])
    return best_rank_correlation(np.outer(z[known], [1, -1]), features)


def _one_per_galaxy(
    galaxy: IntArray, z: FloatArray, n_galaxies: int
) -> tuple[FloatArray, dict[str, int]]:
    """Take the middle of a galaxy's repeated redshifts if they agree, and none if not."""
    low, high = np.full(n_galaxies, np.nan), np.full(n_galaxies, np.nan)
    np.fmin.at(low, galaxy, z)
    np.fmax.at(high, galaxy, z)
    agreed = high - low <= AGREEMENT * (1 + low)
    conflicting = int(np.sum(~agreed[galaxy]))
    repeats = {"conflicting": conflicting, "repeated": len(z) - conflicting - int(agreed.sum())}
    return np.where(agreed, (low + high) / 2, np.nan), repeats
