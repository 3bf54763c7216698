"""Running the diagnostics on a finished calibration."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.diagnostics import (
    HalfTest,
    Mismatch,
    Occupancy,
    RegionEstimate,
    cross_calibrate,
    estimate_region,
    mismatch,
    shell_patterns,
)
from phenoz.nz import midpoints
from phenoz.pipeline.deep.redshift_catalogs import RA
from phenoz.pipeline.products import Products, estimator_for
from phenoz.pipeline.survey.regions import Regions
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sample_variance import shell_covariance

#: Regions may differ as much as patches of this area do through large-scale structure.
REGION_AREA_DEG2 = 2.0


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The diagnostics of one pair of maps.

    Attributes
    ----------
    occupancy
        Of the injections against the wide sample.
    reweighting_shift
        How far the weights on the redshifts moved each bin's mean.
    regions
        By column and region, with None for a region that has no galaxy here.
    """

    occupancy: Mismatch
    reweighting_shift: FloatArray
    halves: HalfTest | None
    regions: list[list[RegionEstimate | None]]


def diagnose(products: Products, store: Store, workers: Workers) -> list[Diagnosis]:
    """Return the diagnostics of each pair of maps."""
    tasks = [partial(_diagnose, products, index) for index in range(len(products.pairs))]
    deep = products.config.deep
    depends_on = [products.stage, deep.areas, deep.galaxy_bias]
    stage = store.stage(
        "diagnostics", list[Diagnosis], depends_on, lambda _: workers.run("Checking", tasks)
    )
    return stage.value


def _diagnose(products: Products, index: int) -> Diagnosis:
    config, pair, deep = products.config, products.pairs[index], products.deep.deep
    sample, estimator = pair.sample, estimator_for(config.calibration)
    wide = Occupancy.of(products.by_map("weight")[index], products.by_map("weight_squared")[index])
    variance = pair.fields.combined_variance(products.deep.z_edges[-1], sample.galaxy_weight)
    ra = deep.extra[RA][pair.members.galaxies] if RA in deep.extra else None
    return Diagnosis(
        mismatch(Occupancy.of_injections(sample), wide, shell_patterns(sample, variance)),
        _reweighting_shift(products.fixed_bins()[index], pair.resemblance.weight),
        cross_calibrate(
            sample, pair.calibration.cell_bin, estimator, pair.fields, ra=ra, seed=config.seed
        ),
        [_regions(products, index, regions, wide) for regions in products.regions],
    )


def _reweighting_shift(bins: FixedBins, weight: FloatArray | None) -> FloatArray:
    """Return the shift that the weights make, or would if they were applied."""
    if weight is None:
        return np.zeros(bins.n_bins)
    after, before = (
        replace(bins, sample=replace(bins.sample, redshift_weight=each)).mass
        for each in (weight, None)
    )
    return (after - before) @ midpoints(bins.sample.redshifts.z_edges)


def _regions(
    products: Products, index: int, regions: Regions, whole: Occupancy
) -> list[RegionEstimate | None]:
    pair, config = products.pairs[index], products.config
    injections, own = products.deep.injections, pair.members.injections
    injected_in = regions.of(injections)[own] if regions.key in injections.extra else None
    variance = np.diag(shell_covariance(float(products.deep.z_edges[-1]), REGION_AREA_DEG2))
    patterns = shell_patterns(pair.sample, config.deep.galaxy_bias**2 * variance)
    sums = [
        products.wide_cells.value.by_region(regions, name) for name in ("weight", "weight_squared")
    ]
    estimates: list[RegionEstimate | None] = []
    for region, rows in enumerate(zip(*sums, strict=True)):
        weight, squared = (products.wide_maps.split(row)[index] for row in rows)
        if not weight.any():
            estimates.append(None)
            continue
        local = None if injected_in is None else pair.sample.with_injections(injected_in == region)
        estimates.append(
            estimate_region(
                pair.sample,
                local,
                pair.calibration,
                estimator_for(config.calibration),
                region=Occupancy.of(weight, squared),
                whole=whole,
                patterns=patterns,
            )
        )
    return estimates
