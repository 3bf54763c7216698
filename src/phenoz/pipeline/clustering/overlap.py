"""A reference catalogue and the run's bins, cut to the sky that they share."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog import Table
from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.points import ColumnReader, Rows
from phenoz.clustering.sky import RANDOMS_PER_GALAXY, Footprint, Objects, refuse_sparse
from phenoz.config.references import ReferenceConfig
from phenoz.config.schema import Config
from phenoz.errors import InputError, Problems
from phenoz.pipeline.clustering.positions import (
    objects_of,
    open_points,
    open_positions,
    read_bins,
    read_points,
    within,
)
from phenoz.pipeline.products import Products
from phenoz.runtime.workers import Workers

#: If more of a sample than this lies away from its random points, they are not its own.
MAX_UNCOVERED = 0.02


@dataclass(frozen=True, eq=False)
class Overlap:
    """The samples to correlate, and the counts of the rows dropped from each."""

    bins: list[Objects]
    reference: Objects
    randoms: Objects
    wide_randoms: Objects | None
    counts: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Catalogs:
    """The checked columns of all that one reference's measurement reads."""

    key: str
    z_edges: FloatArray
    reference: ColumnReader
    randoms: ColumnReader
    wide: ColumnReader
    wide_randoms: ColumnReader | None

    @classmethod
    def open(cls, config: Config, settings: ReferenceConfig, key: str) -> Self:
        """Check every column, without reading any row."""
        section = config.clustering
        assert section and settings.randoms and settings.slices
        problems = Problems()
        with problems.collecting():
            reference = open_points(settings, key)
        with problems.collecting():
            randoms = open_points(settings.randoms, f"{key}.randoms")
        with problems.collecting():
            wide = open_positions(
                Table.open(config.wide, key="wide"), section.position, "clustering"
            )
        with problems.collecting():
            mask = open_points(section.randoms, "clustering.randoms") if section.randoms else None
        problems.raise_any()
        return cls(key, settings.slices.edges, reference, randoms, wide, mask)

    def fingerprint(self) -> list[str]:
        """Return digests that change with any of the files."""
        readers = (self.reference, self.randoms, self.wide, self.wide_randoms)
        return [reader.table.fingerprint() for reader in readers if reader]

    def galaxies(self) -> Rows:
        """Return the reference galaxies, if every slice has enough."""
        rows = read_points(self.reference, z_edges=self.z_edges)
        try:
            refuse_sparse(rows["redshift"], self.z_edges)
        except InputError as error:
            raise InputError(f"{error} {_tally(rows)}", key=f"{self.key}.slices") from None
        return rows

    def overlap(self, products: Products, workers: Workers, rng: np.random.Generator) -> Overlap:
        """Read the samples. Only the wide galaxies in the reference's footprint are held."""
        randoms = read_points(self.randoms, z_edges=self.z_edges)
        footprint = _footprint(randoms, f"{self.key}.randoms", rng)
        galaxies = _covered(self.galaxies(), footprint, f"{self.key}.randoms")
        wide, counts = read_bins(products, self.wide, footprint, workers), {}
        members = _members(wide, int(products.cell_bin.max()), self.key)
        wide_randoms = None
        if self.wide_randoms is None:
            shared = _footprint(wide, "clustering.position", rng)
        else:
            points = read_points(self.wide_randoms, inside=footprint)
            shared = _footprint(points, "clustering.randoms", rng)
            wide = _covered(wide, shared, "clustering.randoms")
            members = _members(wide, len(members), self.key)
            wide_randoms = objects_of(points).thinned(
                RANDOMS_PER_GALAXY * max(map(len, members)), rng
            )
            counts["wide_randoms"] = points.counts.as_dict()
        galaxies, randoms = (
            within(rows, shared, "outside_wide_footprint") for rows in (galaxies, randoms)
        )
        read = {"reference": galaxies, "randoms": randoms, "wide": wide}
        counts = {name: rows.counts.as_dict() for name, rows in read.items()} | counts
        return Overlap(members, objects_of(galaxies), objects_of(randoms), wide_randoms, counts)


def _footprint(rows: Rows, key: str, rng: np.random.Generator) -> Footprint:
    try:
        return Footprint(objects_of(rows), rng)
    except InputError as error:
        raise InputError(f"{error} {_tally(rows)}", key=key) from None


def _covered(rows: Rows, footprint: Footprint, key: str) -> Rows:
    kept = within(rows, footprint, "away_from_randoms")
    if (share := 1 - kept.counts.used / rows.counts.used) > MAX_UNCOVERED:
        raise InputError(
            f"{share:.0%} of the galaxies lie away from these random points. Give points "
            "that cover the sample's whole footprint, with RA and Dec in degrees.",
            key=key,
        )
    return kept


def _members(wide: Rows, count: int, key: str) -> list[Objects]:
    galaxies = objects_of(wide)
    members = [galaxies[wide["bin"] == number] for number in range(1, count + 1)]
    for number, each in enumerate(members, 1):
        if not len(each):
            raise InputError(
                f"no galaxy of bin {number} lies in this reference's footprint. Check "
                f"clustering.position, which is RA and Dec in degrees. {_tally(wide)}",
                key=key,
            )
    return members


def _tally(rows: Rows) -> str:
    return f"Rows read: {rows.counts.read:,}; {why_dropped(rows.counts)}."
