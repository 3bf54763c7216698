"""The catalogues of redshifts: reading them, and matching their rows to the deep galaxies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.redshifts import HIGHEST_REDSHIFT, merge
from phenoz.catalog import NO_MATCH, Galaxies, RowCounts, SkyIndex, Table, as_numbers, find_ids
from phenoz.catalog.columns import Array
from phenoz.catalog.points import position_columns
from phenoz.catalog.units import ANGLE, REDSHIFT, converted
from phenoz.config.samples import RedshiftCatalogConfig
from phenoz.errors import InputError
from phenoz.uncertainty.redshift_bias import BiasMap

#: Two redshifts of one galaxy further apart than this, over 1 + z, cannot both be right.
AGREEMENT = 0.005
#: Moved by this many degrees, a catalogue matches only by chance, and must then match far less.
DECOY_SHIFT, MAX_CHANCE_SHARE = 0.01, 0.5
#: More distinct impossible values than this are not markers.
MAX_MARKERS = 10
#: This many redshifts of one catalogue cannot all be equal.
MIN_VARYING = 5


@dataclass(frozen=True, eq=False)
class DeepRows(Galaxies):
    """Rows of the deep catalogue. A column that was not asked for is None.

    Attributes
    ----------
    ra, dec
        In degrees.
    field
        The name of each one's deep field.
    density
        Shape (galaxies, nodes): a whole p(z).
    times_injected
        How often each was injected.
    binned_by
        The values of ``tomography.column``, for synthesized injections.
    """

    ra: FloatArray | None = None
    dec: FloatArray | None = None
    field: Array | None = None
    density: Array | None = None
    times_injected: FloatArray | None = None
    binned_by: Array | None = None


@dataclass(frozen=True, eq=False)
class RedshiftSources:
    """What the catalogues offer for each deep galaxy, and what their limits are set by.

    Attributes
    ----------
    z
        Shape (galaxies, catalogues): NaN where there is none, and infinite where it is impossible.
    magnitude
        Shape (galaxies,), in ``deep.magnitude_band``.
    field, field_names
        Each galaxy's deep field, as an index of those names.
    bias_maps
        For each catalogue of photo-z, its bias against the spectra; None for spectra.
    """

    z: FloatArray
    magnitude: FloatArray
    field: IntArray
    field_names: list[str]
    bias_maps: list[BiasMap | None]

    @property
    def is_spectroscopic(self) -> BoolArray:
        """Shape (catalogues,): which hold spectra."""
        return np.array([bias_map is None for bias_map in self.bias_maps], dtype=bool)

    @property
    def spectra(self) -> FloatArray:
        """Shape (galaxies,): the best spectroscopic redshift, whatever the limits, or NaN."""
        return merge(self.z, self.is_spectroscopic)[0]

    def corrected(self) -> FloatArray:
        """Return `z`, less the bias of each catalogue of photo-z."""
        z = self.z.copy()
        for column, bias_map in zip(z.T, self.bias_maps, strict=True):
            if bias_map is not None:
                rows = np.flatnonzero(np.isfinite(column))
                column[rows] = bias_map.corrected(self.magnitude[rows], column[rows])
        return z


@dataclass(frozen=True, eq=False)
class Matched:
    """A catalogue's redshift for each deep galaxy, NaN where it has none, and its rows' fates.

    `targeted` marks the galaxies whose redshifts it says were attempted.
    """

    z: FloatArray
    targeted: BoolArray
    counts: RowCounts


@dataclass(frozen=True)
class RedshiftCatalog:
    """A catalogue whose columns have been checked. `targets` is its table, cut by `targeted`."""

    settings: RedshiftCatalogConfig
    table: Table
    z_key: str
    columns: dict[str, str]
    targets: Table | None

    @classmethod
    def from_table(cls, table: Table, settings: RedshiftCatalogConfig, z_key: str) -> Self:
        """Check the columns of a `table`. Messages call its redshift column `z_key`."""
        columns = {z_key: converted(table, settings.redshift, REDSHIFT, key=z_key)}
        columns |= {f"{table.key}.id": settings.id} if settings.id else {}
        for name, text in position_columns(settings.position, table.key).values():
            columns[name] = converted(table, text, ANGLE, key=name)
        for name, text in columns.items():
            table.expression(text, key=name)
        table.selection()
        key = f"{table.key}.targeted"
        targets = table.with_selection(settings.targeted, key=key) if settings.targeted else None
        return cls(settings, table, z_key, columns, targets)

    @property
    def owner(self) -> str:
        """The section that lists it: "deep" or "spectra"."""
        return self.z_key.partition(".")[0]

    def allows(self, sources: "RedshiftSources", number: int) -> BoolArray:
        """Return for which deep galaxies it may be used, in the lens bin of this `number`."""
        settings = self.settings
        allowed = np.full(len(sources.field), settings.bins is None or number in settings.bins)
        if settings.fields is not None:
            if absent := set(map(str, settings.fields)) - set(sources.field_names):
                raise InputError(f'no galaxy is in "{min(absent)}"', key=f"{self.table.key}.fields")
            indices = [sources.field_names.index(str(name)) for name in settings.fields]
            allowed &= np.isin(sources.field, indices)
        if settings.magnitude is not None:
            low, high = settings.magnitude
            allowed &= (sources.magnitude >= low) & (sources.magnitude < high)
        return allowed

    def match(self, deep: DeepRows) -> Matched:
        """Read the catalogue. Redshifts of `HIGHEST_REDSHIFT` or more come back as infinite."""
        row, values, counts = self.table.read_all(self.columns)
        key = self.z_key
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

        galaxy = self._galaxies(row, values, deep)
        matched = galaxy != NO_MATCH
        found, repeats = _one_per_galaxy(galaxy[valid & matched], z[valid & matched], len(deep))
        if self.settings.path is not None:
            self._require_matches(found)

        marked = galaxy[impossible & matched]
        found[marked[np.isnan(found[marked])]] = np.inf
        dropped = {"no_redshift": np.sum(~valid), "no_deep_galaxy": np.sum(valid & ~matched)}
        targeted = np.zeros(len(deep), dtype=bool)
        if self.targets is not None:
            targets = self._galaxies(*self.targets.read_all(self.columns)[:2], deep)
            targeted[targets[targets != NO_MATCH]] = True
        return Matched(found, targeted, counts + RowCounts(0, dropped | repeats))

    def _galaxies(self, row: IntArray, values: dict[str, Array], deep: DeepRows) -> IntArray:
        """Return each row's deep galaxy, or `NO_MATCH`."""
        section = self.table.key
        if self.settings.position is not None:
            names = (f"{section}.position[{axis}]" for axis in (0, 1))
            ra, dec = (as_numbers(values[name], what=f"{name}, in degrees") for name in names)
            return self._match_on_sky(ra, dec, deep)
        if self.settings.id is not None and deep.id is not None:
            return find_ids(
                values[f"{section}.id"], deep.id, keys=(f"{section}.id", f"{self.owner}.id")
            )
        return find_ids(row, deep.row, keys=(self.z_key, self.owner))

    def _match_on_sky(self, ra: FloatArray, dec: FloatArray, deep: DeepRows) -> IntArray:
        key, radius = f"{self.table.key}.position", self.settings.radius
        assert deep.ra is not None and deep.dec is not None
        margin, possible = DECOY_SHIFT + 2 * radius / 3600, np.abs(dec) <= 90
        span = (
            dec.min(where=possible, initial=90) - margin,
            dec.max(where=possible, initial=-90) + margin,
        )
        known = SkyIndex(deep.ra, deep.dec, f"{self.owner}.position", declinations=span)
        galaxy, apart = known.nearest(ra, dec, key, radius=2 * radius)
        moved = dec - np.copysign(DECOY_SHIFT, dec)
        decoys = known.nearest(ra, moved, key, radius=2 * radius)[1]
        matches, chance = np.sum(apart < radius), np.sum(decoys < radius)
        advice = "Check that both positions are RA and Dec in degrees, on the same astrometry."
        if chance > MAX_CHANCE_SHARE * matches:
            raise InputError(
                f"{matches:,} rows lie within {radius:g} arcseconds of a deep galaxy, and "
                f"{chance:,} would by chance. {advice}",
                key=key,
            )
        if (wider := np.isfinite(apart).sum()) - np.isfinite(decoys).sum() > 2 * (matches + 5):
            raise InputError(
                f"{matches:,} rows lie within {radius:g} arcseconds of a deep galaxy, but "
                f"{wider:,} within twice that. {advice} Or widen its radius.",
                key=key,
            )
        return np.where(apart < radius, galaxy, NO_MATCH)

    def _require_matches(self, z: FloatArray) -> None:
        key, way = self.table.key, "id" if self.settings.id else "position"
        if not np.isfinite(z).any():
            raise InputError(
                f"no selected row of {self.settings.path} has both a redshift and a deep "
                f"galaxy. Check its {way} and redshift columns, or take it off the list.",
                key=key,
            )


def refuse_one_value(z: FloatArray, key: str) -> None:
    """Raise `InputError` if several redshifts are all the same, or all whole numbers."""
    if z.size > 1 and z.min() == z.max():
        raise InputError(f"every redshift is {z[0]:g}. Name the column of redshifts.", key=key)
    if z.size >= MIN_VARYING and np.all(z == np.rint(z)):
        raise InputError(
            "every redshift is a whole number, as a flag is. Name the column of redshifts.", key=key
        )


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
