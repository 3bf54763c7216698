"""The n(z) of each region of the wide survey, for the summary and ``regions.parquet``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.diagnosis import Diagnosis
from phenoz.pipeline.products import Products


@dataclass(frozen=True, eq=False)
class Region:
    """One region's galaxies and n(z) in each bin, or None in a bin that it has no weight in."""

    name: str
    n_galaxies: list[int]
    nz: list[RedshiftDistribution | None]
    own_injections: bool
    excess: float

    def summary(self) -> dict[str, Any]:
        """Return the region's entry in ``summary.json``."""
        return {
            "name": self.name,
            "n_galaxies": self.n_galaxies,
            "mean_z": [nz and float(nz.mean[0]) for nz in self.nz],
            "own_injections": self.own_injections,
            "excess": self.excess,
        }


def regions_by_column(products: Products, diagnoses: list[Diagnosis]) -> dict[str, list[Region]]:
    """Return the regions that hold galaxies, for each column of ``wide.regions``."""
    found: dict[str, list[Region]] = {}
    for index, column in enumerate(products.config.wide.regions):
        split, found[column] = products.regions[index], []
        counts = products.wide_cells.value.by_region(split, "count")
        for number, name in enumerate(split.names):
            estimates = [diagnosis.regions[index][number] for diagnosis in diagnoses]
            if not (present := [estimate for estimate in estimates if estimate]):
                continue
            rows = np.vstack(
                [
                    estimate.mass if estimate else np.zeros_like(pair.calibration.nz.mass)
                    for estimate, pair in zip(estimates, products.pairs, strict=True)
                ]
            )
            region = Region(
                name,
                np.bincount(products.cell_bin, counts[number])[1:].astype(int).tolist(),
                [products.finished(row) if row.any() else None for row in rows],
                all(estimate.own_injections for estimate in present),
                max(estimate.mismatch.excess for estimate in present),
            )
            found[column].append(region)
    return found


def write_regions(regions: dict[str, list[Region]], path: Path) -> None:
    """Write a row for each column, region, bin and redshift interval."""
    tables = [
        pa.table(
            {"column": [column] * len(nz.z_mid), "region": [region.name] * len(nz.z_mid)}
            | {"bin": np.full(len(nz.z_mid), number), "z_mid": nz.z_mid, "density": nz.density[0]}
        )
        for column, parts in regions.items()
        for region in parts
        for number, nz in enumerate(region.nz, start=1)
        if nz
    ]
    if tables:
        pq.write_table(pa.concat_tables(tables), path)
